"""Where the markers' regions go: to our extension, or to libdftracer in a Python without it."""

from __future__ import annotations

import os
from typing import Any


class _Extension:
    def __init__(self) -> None:
        from dftracer import _native

        self.native = _native

    def begin(self, name: str, category: str, source: str, level: int) -> object:
        return name, category, source, level, self.native.now()

    def end(self, region: Any, numbers: dict[str, int]) -> None:
        name, category, source, level, start = region
        if self.native.recording():
            tags: Any = {"source": (0, source)} if source else {}
            for key, number in numbers.items():
                tags[key] = 0, number
            self.native.emit(name, category, start, self.native.now(), level, tags)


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

    def begin(self, name: str, category: str, source: str, level: int) -> object:
        texts = [text.encode(errors="backslashreplace") for text in (name, category, source)]
        progress = self.open(texts[0], texts[1], level)
        if source and progress.start_ns:
            progress.state = self.tag(progress.state, b"source", texts[2], 0)
        return texts, level, progress

    def end(self, region: Any, numbers: dict[str, int]) -> None:
        texts, level, progress = region
        if progress.start_ns:
            for key, number in numbers.items():
                progress.state = self.number(progress.state, key.encode(), number, 0)
        self.close(texts[0], texts[1], progress.start_ns, level, progress.state)


try:
    _recorder: _Extension | _Library = _Extension()
except ImportError:
    _recorder = _Library()
begin, end = _recorder.begin, _recorder.end
