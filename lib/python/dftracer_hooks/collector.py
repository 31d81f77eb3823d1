"""Keeps the markers layer from writing a range that the hooks write."""

from __future__ import annotations

import functools
import os
from typing import Any, Callable

_VARIABLES = ("NVTX_INJECTION64_PATH", "INTEL_LIBITTNOTIFY64")


@functools.cache
def _mute_function() -> Callable[[int], object] | None:
    for path in (os.environ.get(name, "") for name in _VARIABLES):
        if os.path.basename(path) == "libdftracer_markers.so":
            import ctypes

            try:
                return ctypes.PyDLL(path).dftracer_markers_mute
            except OSError:
                continue  # NVTX and ITT cannot load it either
    return None


def unheard(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same function, but our collector does not write the ranges that it begins."""
    mute = _mute_function()
    if mute is None:
        return function

    def call(*arguments: Any, **named: Any) -> Any:
        try:
            mute(1)
            return function(*arguments, **named)
        finally:
            mute(0)

    return call
