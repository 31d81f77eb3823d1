"""Arrays with an entry for each file or call. Large ones live in $TMPDIR, and not in memory.

The kernel keeps their pages while it has room, and takes them back under a job's memory limit.
"""

from __future__ import annotations

import math
import os
import tempfile
from typing import Any

import numpy as np
from numpy.typing import NDArray

LARGE_BYTES = 8 << 20


def zeros(shape: int | tuple[int, ...], kind: Any = np.int64, alike: int = 1) -> NDArray[Any]:
    """It counts as large if `alike` such arrays together are."""
    size = (math.prod(shape) if isinstance(shape, tuple) else int(shape)) * np.dtype(kind).itemsize
    if size * alike < LARGE_BYTES:
        return np.zeros(shape, kind)
    with tempfile.TemporaryFile(prefix="dftracer-inspect-") as file:
        # On a full disk this is an error, where a later write to the mapping would be a crash.
        os.posix_fallocate(file.fileno(), 0, size)
        return np.asarray(np.memmap(file, kind, "r+", shape=shape))
