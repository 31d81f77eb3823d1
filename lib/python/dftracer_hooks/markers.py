"""Turns the ITT, NVTX and record_function ranges of an unmodified program into regions."""

from __future__ import annotations

import functools
import itertools
import os
import sys
import time
from array import array
from types import FrameType
from typing import Any, Callable
from weakref import WeakKeyDictionary

import torch

from . import collector, when_imported
from .guard import Guard
from .pairing import OpenRegions, callers

_LIBRARIES = {"torch", "dftracer", "dftracer_hooks", "contextlib"}
_FETCH = "enumerate(DataLoader)#"

_guard = Guard("markers are not recorded")
_installed = False
_loaders: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
_loader_numbers = itertools.count(1)
# By name, when each range began that PyTorch's profiler saw too, on the profiler's clock.
profiled_starts: dict[str, array[int]] = {}


def _calling_line() -> str:
    frame: FrameType | None = sys._getframe(1)
    while frame and (
        str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES
        or frame.f_code.co_filename == "<dftracer>"
    ):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else ""


def _fetching_loader() -> int:
    """Tells zipped loaders apart. A loader's sampler outlives the iterator of each epoch."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_name != "__next__":
        frame = frame.f_back
    iterator = frame.f_locals.get("self") if frame else None
    sampler = getattr(iterator, "_index_sampler", iterator)
    try:
        # Not its id, which the next loader may be given.
        return _loaders.setdefault(sampler, next(_loader_numbers))
    except TypeError:
        return id(sampler)


@functools.cache
def _recorder() -> Any:
    """Loading it may begin a recording, which a launcher that only imports PyTorch must not do."""
    from . import recorder

    return recorder


class _Range:
    # Of an ITT or NVTX range: the profiler's record of it, and its place among its own kind.
    annotation: object
    depth: int

    def __init__(self, name: str, category: str, annotated: bool = True) -> None:
        if annotated and torch.autograd.profiler._is_profiler_enabled:
            profiled_starts.setdefault(name, array("q")).append(time.time_ns())
        self.numbers = {"loader": _fetching_loader()} if name.startswith(_FETCH) else {}
        self.region = _recorder().begin(name, category, _calling_line(), self.numbers)

    def end(self) -> None:
        _recorder().end(self.region, self.numbers)


def _name(message: object) -> str:
    text = message.decode(errors="replace") if isinstance(message, bytes) else message
    return text if isinstance(text, str) else str(text)


def _rehearsing() -> bool:
    """Dynamo calls the NVTX functions once while it compiles, to see what they return."""
    return torch._guards.TracingContext.try_get() is not None


def _replace(owner: object, name: str, value: object) -> None:
    _guard.undo.append(functools.partial(setattr, owner, name, getattr(owner, name)))
    setattr(owner, name, value)


def _hook_ranges(module: Any, category: str, push: str, mark: str) -> list[tuple[Any, str]]:
    """Stands in for the native object that the module's functions call.

    Replacing the functions would miss those that the program has already imported by name.
    """
    native = getattr(module, f"_{category}")
    built_in = hasattr(torch._C, f"_{category}")
    ranges: OpenRegions[_Range] = OpenRegions()
    annotate = collector.unheard(torch.autograd._record_function_with_args_enter)

    @_guard
    def begin(message: object) -> int:
        if _rehearsing():
            return 0
        name, keys = _name(message), callers()
        # Not record_function's operator, which would end up in a graph that is being traced.
        annotation = annotate(name.encode(errors="backslashreplace"))
        outer, opened = ranges.find(keys[:1]), _Range(name, category)
        opened.annotation, opened.depth = annotation, outer.depth + 1 if outer else 0
        ranges.add(opened, keys)
        return opened.depth

    @_guard
    def end() -> int:
        taken = None if _rehearsing() else ranges.take(callers())
        if not taken:
            return 0
        taken[0].end()
        torch.autograd._record_function_with_args_exit(taken[0].annotation)
        return taken[0].depth

    @_guard
    def note(message: object) -> None:
        if not _rehearsing():
            _Range(_name(message), category, annotated=False).end()

    def hook(name: str, record: Callable[..., object]) -> Callable[..., Any]:
        function = getattr(native, name)
        if record is not end:
            function = collector.unheard(function)

        def call(*arguments: Any, **named: Any) -> Any:
            # A build without the library has a stub, which raises.
            result = function(*arguments, **named) if built_in else None
            depth = record(*arguments, *named.values())
            return result if built_in else depth

        return call

    class StandIn:
        def __getattr__(self, name: str) -> Any:
            return getattr(native, name)

    stand_in = StandIn()
    records = {push: begin, "rangePop": end, mark: note}
    vars(stand_in).update({name: hook(name, record) for name, record in records.items()})
    _replace(module, f"_{category}", stand_in)
    return [(stand_in, name) for name in records]


def _hook_record_function() -> list[tuple[Any, str]]:
    target: Any = torch.autograd.profiler.record_function
    enter, leave = target.__enter__, target.__exit__
    # Under emit_itt and emit_nvtx, PyTorch makes a range of each.
    enter_unheard = collector.unheard(enter)
    ranges: OpenRegions[_Range] = OpenRegions()

    def keys(annotation: object) -> tuple[object, ...]:
        # As a decorator, one instance serves every call of its function, on every thread.
        return (id(annotation), callers()), (id(annotation),)

    @_guard
    def begin(annotation: Any) -> None:
        ranges.add(_Range(_name(annotation.name), "record_function"), keys(annotation))

    @_guard
    def end(annotation: object, exception: tuple[object, ...]) -> None:
        if taken := ranges.take(keys(annotation)):
            if exception and exception[0] is StopIteration and "loader" in taken[0].numbers:
                taken[0].numbers["exhausted"] = 1
            taken[0].end()

    @functools.wraps(enter)
    def enter_region(self: Any) -> Any:
        result = enter_unheard(self)
        begin(self)
        return result

    @functools.wraps(leave)
    def leave_region(self: Any, *exception: Any, **named: Any) -> Any:
        end(self, exception)
        return leave(self, *exception, **named)

    _replace(target, "__enter__", enter_region)
    _replace(target, "__exit__", leave_region)
    return [(target, "__enter__"), (target, "__exit__")]


@_guard
def _hide_from_dynamo(hooks: list[tuple[Any, str]]) -> None:
    disable: Callable[[Any], Any] = torch.compiler.disable
    for owner, name in hooks:
        setattr(owner, name, disable(getattr(owner, name)))


@_guard
def install() -> None:
    global _installed
    if _installed or not _guard.admits_torch():
        return
    _installed = True
    if os.environ.get("DFTRACER_RUN") == "1":
        _recorder()
    hooks = _hook_ranges(torch.profiler.itt, "itt", "rangePush", "mark")
    hooks += _hook_ranges(torch.cuda.nvtx, "nvtx", "rangePushA", "markA")
    hooks += _hook_record_function()
    when_imported("torch._dynamo", lambda: _hide_from_dynamo(hooks))
