"""Where the markers' regions go: to our extension, or to libdftracer in a Python without it."""

from __future__ import annotations

import os
from typing import Any

from .levels import Level


class _Extension:
    def __init__(self) -> None:
        from dftracer import _native

        self.native = _native

    def begin(self, name: str, category: str, source: str, numbers: dict[str, int]) -> object:
        tags: Any = {"source": (0, source)} if source else {}
        return self.native.begin(category, name, self._with(tags, numbers)), tags

    def end(self, region: Any, numbers: dict[str, int]) -> None:
        begun, tags = region
        begun.end(self._with(tags, numbers))

    @staticmethod
    def _with(tags: Any, numbers: dict[str, int]) -> Any:
        return {**tags, **{key: (0, each) for key, each in numbers.items()}} if numbers else tags


class _Library:
    SONAME = "libdftracer.so.1"

    def __init__(self) -> None:
        import ctypes
        import glob
        from ctypes import c_char_p, c_int, c_longlong, c_uint, c_ulonglong, c_void_p

        class Progress(ctypes.Structure):
            _fields_ = [("start_ns", c_ulonglong), ("state", c_void_p)]

        prefix = os.path.normpath(os.path.join(__file__, "../../../../.."))
        beside = sorted(glob.glob(os.path.join(glob.escape(prefix), "lib*", self.SONAME)))
        library = ctypes.PyDLL(beside[0] if beside else self.SONAME)

        def function(name: str, result: Any, *parameters: Any) -> Any:
            return ctypes.PYFUNCTYPE(result, *parameters)((name, library))

        self.open = function("dftracer_open", Progress, c_char_p, c_char_p, c_uint)
        self.tag = function("dftracer_tag_string", c_void_p, c_void_p, c_char_p, c_char_p, c_int)
        self.number = function("dftracer_tag_int", c_void_p, c_void_p, c_char_p, c_longlong, c_int)
        self.close = function(
            "dftracer_close", None, c_char_p, c_char_p, c_ulonglong, c_uint, c_void_p
        )

    def begin(self, name: str, category: str, source: str, numbers: dict[str, int]) -> object:
        texts = [text.encode(errors="backslashreplace") for text in (name, category, source)]
        level = Level()
        progress = self.open(texts[0], texts[1], level.number)
        if source and progress.start_ns:
            progress.state = self.tag(progress.state, b"source", texts[2], 0)
        self._add(progress, numbers)
        return texts, level, progress

    def end(self, region: Any, numbers: dict[str, int]) -> None:
        texts, level, progress = region
        level.close()
        self._add(progress, numbers)
        self.close(texts[0], texts[1], progress.start_ns, level.number, progress.state)

    def _add(self, progress: Any, numbers: dict[str, int]) -> None:
        for key, number in numbers.items() if progress.start_ns else ():
            progress.state = self.number(progress.state, key.encode(), number, 0)


try:
    _recorder: _Extension | _Library = _Extension()
except ImportError:
    _recorder = _Library()
begin, end = _recorder.begin, _recorder.end
