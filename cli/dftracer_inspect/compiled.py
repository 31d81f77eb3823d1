"""Loads the C of the folder `native`."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import InspectError


class Table(ctypes.Structure):
    """`struct table` of arrays.h, for an array of 64-bit cells that the caller keeps alive."""

    _fields_ = (("cells", ctypes.c_void_p), ("keys", ctypes.c_size_t))

    @classmethod
    def of(cls, array: NDArray[Any], axis: int = -1) -> Table:
        assert array.dtype == np.int64
        assert array.flags.c_contiguous
        return cls(array.ctypes.data, array.shape[axis])


def tables(found: Iterable[Table]) -> Any:
    """A struct that holds only tables."""
    listed = list(found)
    return (Table * len(listed))(*listed)


@cache
def library() -> ctypes.CDLL:
    """A wheel holds it. In a source tree, build/bin/dftracer-inspect says where it is."""
    path = Path(__file__).with_name("libinspect.so")
    path = Path(os.environ.get("DFTRACER_INSPECT_LIBRARY") or path)
    if not path.is_file():
        raise InspectError(
            f"{path} is missing. In a source tree, run make and then build/bin/dftracer-inspect"
        )
    loaded, size, pointer = ctypes.CDLL(str(path)), ctypes.c_size_t, ctypes.c_void_p
    table, flag, number = ctypes.POINTER(Table), ctypes.c_bool, ctypes.c_int64
    signatures: Any = (
        (loaded.scanner_size, size),
        (loaded.scan_lines, size, pointer, pointer, size, pointer, size),
        (loaded.write_example, size, pointer, ctypes.c_int, pointer),
        (loaded.take_plain_calls, size, pointer, table, size, table, number, pointer, pointer),
        (loaded.join_spans, None, pointer, pointer, pointer, size, ctypes.c_char, pointer),
        (loaded.hash_spans, None, pointer, pointer, pointer, size, pointer),
        (loaded.count_lines, size, pointer, size),
        (loaded.find_rare, ctypes.c_ssize_t, pointer, size, size, pointer),
        (loaded.add_files, None, pointer, pointer, pointer, size),
        (loaded.make_keys, None, pointer, size),
        (loaded.merge_calls, size, pointer, table, table, size, size),
        (loaded.add_cover, None, table, table),
        (loaded.add_batch, flag, pointer, table, size, flag, number),
        (loaded.end_sweep, None, pointer),
    )
    for function, result, *parameters in signatures:
        function.restype, function.argtypes = result, parameters
    return loaded
