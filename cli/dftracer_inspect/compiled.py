"""Loads the C of the folder `native`. Without it, commands give the same answers more slowly."""

from __future__ import annotations

import ctypes
import os
from functools import cache
from pathlib import Path
from typing import Any


@cache
def library() -> ctypes.CDLL | None:
    """A wheel holds it. In a source tree, build/bin/dftracer-inspect says where it is."""
    path = Path(__file__).with_name("libinspect.so")
    path = Path(os.environ.get("DFTRACER_INSPECT_LIBRARY") or path)
    if not path.is_file():
        return None
    loaded, size, pointer = ctypes.CDLL(str(path)), ctypes.c_size_t, ctypes.c_void_p
    signatures: Any = (
        (loaded.scanner_size, size),
        (loaded.scan_lines, size, pointer, pointer, size, pointer, size),
        (loaded.write_example, size, pointer, ctypes.c_int, pointer),
        (loaded.join_spans, None, pointer, pointer, pointer, size, ctypes.c_char, pointer),
        (loaded.hash_spans, None, pointer, pointer, pointer, size, pointer),
        (loaded.add_cover, None, pointer, pointer, pointer, size, pointer, pointer, pointer),
    )
    for function, result, *parameters in signatures:
        function.restype, function.argtypes = result, parameters
    return loaded
