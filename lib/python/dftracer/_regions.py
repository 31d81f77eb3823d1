"""dft_fn: regions as context managers, decorators and loops."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Callable, TypeVar, overload

from dftracer_hooks import when_imported
from dftracer_hooks.guard import Guard
from dftracer_hooks.levels import Level, LooseLevel, depth
from dftracer_hooks.pairing import OpenRegions, callers

from . import _native
from ._decorate import decorate
from ._tags import EXHAUSTED, LOADER_CAT, Tags, make_tags

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

# How many calls of start() may wait for their stop() in one thread or task.
_STARTS_KEPT = 256


def position_of(tags: Tags) -> Tags:
    return {key: tags[key] for key in ("epoch", "step") if key in tags}


def shared_position(tags: Tags) -> Tags:
    """Where training stands is a fact about the process, so threads follow the main one in it."""
    return position_of(tags) if threading.get_ident() == threading.main_thread().ident else {}


class _ThreadState(threading.local):
    """Class attributes are the defaults. `updates` is replaced, never changed in place."""

    updates: Tags = {}
    since: int | None = None


class _OpenRegion:
    __slots__ = ("start", "level", "armed", "earlier_starts")

    def __init__(self, level: Level, earlier_starts: int = 0) -> None:
        self.level = level
        self.earlier_starts = earlier_starts
        self.armed = True
        self.start = _native.now()


class dft_fn:
    """Records regions of category `cat`. `name` defaults to the calling function's."""

    # For an instance that was made inside a compiled graph, and stays disabled.
    _initial: Tags = {}
    _position: Tags = {}
    _thread = _ThreadState()
    _open: OpenRegions[_OpenRegion] = OpenRegions()
    _created = 0

    def __init__(
        self,
        cat: str,
        name: str | None = None,
        epoch: int | None = None,
        step: int | None = None,
        image_idx: int | None = None,
        image_size: float | None = None,
        enable: bool = True,
    ) -> None:
        if _native.compiling():
            self._cat, self._name, self._enable = cat, name or cat, False
            return
        self._cat = cat
        self._name = name or sys._getframe(1).f_code.co_name
        self._enable = enable
        self._initial = make_tags(epoch, step, image_idx, image_size)
        self._position = {}
        self._thread = _ThreadState()
        self._open = OpenRegions()
        self._created = _native.now()

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker gets the tags of the thread that started it, as a forked one does."""
        return {**vars(self), "_initial": self._tags(), "_thread": None, "_open": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _thread=_ThreadState(), _open=OpenRegions())

    def _tags(self) -> Tags:
        return {**self._initial, **self._position, **self._thread.updates}

    def _apply(self, tags: Tags, position: Tags) -> None:
        thread = self._thread
        thread.updates = {**thread.updates, **tags}
        if position:
            self._position = {**self._position, **position}

    def update(
        self,
        epoch: int | None = None,
        step: int | None = None,
        image_idx: int | None = None,
        image_size: float | None = None,
        args: Mapping[str, Any] | None = None,
    ) -> dft_fn:
        """Sets tags for the regions that this thread ends from now on."""
        if not _native.compiling():
            tags = make_tags(epoch, step, image_idx, image_size, args)
            self._apply(tags, shared_position(tags))
        return self

    # A `with` block is known by its frame, which tells apart threads, tasks and generators alike.

    def __enter__(self) -> dft_fn:
        if not _native.compiling():
            self._begin(sys._getframe(1))
        return self

    def __exit__(self, *exception: object) -> None:
        if not _native.compiling():
            self._end(sys._getframe(1), exception)

    def _begin(self, frame: object) -> None:
        self._open.add(_OpenRegion(Level()), (frame, *callers()))

    def _find_open(self, frame: object) -> _OpenRegion | None:
        return self._open.find((frame, *callers()))

    def _end(self, key: object, exception: tuple[object, ...] = ()) -> None:
        if taken := self._open.take((key,)) or self._open.take(callers()):
            region = taken[0]
            region.level.close()
            if region.armed:
                empty = exception and exception[0] is StopIteration and self._cat == LOADER_CAT
                self._emit(
                    self._name, region.start, region.level.number, EXHAUSTED if empty else None
                )

    def _start(self) -> None:
        """A loader may leave its last start() open, and count on the next to take its place."""
        caller = callers()
        key = "start", caller
        earlier_starts = 0
        if earlier := self._open.find((key,)):
            earlier.level.close()
            earlier_starts = min(earlier.earlier_starts + 1, _STARTS_KEPT)
            if earlier.earlier_starts == _STARTS_KEPT:
                self._open.take((key,))
        self._open.add(_OpenRegion(LooseLevel(), earlier_starts), (key, *caller))

    def _stop(self) -> None:
        self._end(("start", callers()))

    def _emit(
        self, name: str, start: int, level: int, extra: Tags | None = None, end: int = 0
    ) -> None:
        if self._enable and _native.recording():
            end = end or _native.now()
            _native.emit(name, self._cat, start, end, level, {**self._tags(), **(extra or {})})

    def flush(self) -> dft_fn:
        """Records the region now; the end of its `with` block then adds nothing."""
        if _native.compiling():
            return self
        region = self._find_open(sys._getframe(1))
        if region is None:
            since = self._thread.since
            self._emit(self._name, self._created if since is None else since, depth() + 1)
        else:
            region.armed = False
            self._emit(self._name, region.start, region.level.number)
        return self

    def reset(self) -> dft_fn:
        """Starts the region again, also after `flush`."""
        if _native.compiling():
            return self
        region = self._find_open(sys._getframe(1))
        if region is None:
            self._thread.since = _native.now()
        else:
            region.armed, region.start = True, _native.now()
        return self

    @overload
    def log(self, func: F, name: str | None = None) -> F: ...
    @overload
    def log(self, func: None = None, name: str | None = None) -> Callable[[F], F]: ...
    def log(self, func: Any = None, name: str | None = None) -> Any:
        """Records each call, with the standard tags among `self`'s attributes and the arguments."""
        return self._decorator(func, name, attributes=True, parameters=True)

    @overload
    def log_init(self, init: F, name: str | None = None) -> F: ...
    @overload
    def log_init(self, init: None = None, name: str | None = None) -> Callable[[F], F]: ...
    def log_init(self, init: Any = None, name: str | None = None) -> Any:
        """Like `log`, for a constructor: `self` is not looked at, and `epoch` stays set."""
        return self._decorator(init, name, attributes=False, parameters=True)

    @overload
    def log_static(self, func: F, name: str | None = None) -> F: ...
    @overload
    def log_static(self, func: None = None, name: str | None = None) -> Callable[[F], F]: ...
    def log_static(self, func: Any = None, name: str | None = None) -> Any:
        """Like `log`, with the current tags only."""
        return self._decorator(func, name, attributes=False, parameters=False)

    def _decorator(self, func: Any, name: str | None, **sources: Any) -> Any:
        if func is None or isinstance(func, str):
            return lambda later: decorate(later, self, name or func, **sources)
        return decorate(func, self, name, **sources)

    def iter(self, func: Iterable[T], name: str = "loop", iter_name: str = "step") -> Iterator[T]:
        """Records each fetch as NAME.iter and each pass of the body as NAME.yield."""
        if _native.compiling():
            return iter(func)
        self._thread.updates = {}
        if threading.get_ident() == threading.main_thread().ident:
            self._position = {}
        return self._loop(func, f"{name}.iter", f"{name}.yield", iter_name)

    def _loop(
        self,
        items: Iterable[T],
        fetch_name: str | None,
        body_name: str | None,
        counter: str,
        late_fetch: bool = False,
    ) -> Iterator[T]:
        """With `late_fetch` a fetch is recorded after its body, and so has the tags set there."""
        # The first fetch includes iter(), which is where a DataLoader starts its workers.
        level = Level()
        try:
            start = _native.now()
            count = 0
            for item in items:
                fetched = _native.now()
                count += 1  # noqa: SIM113
                # The body may drop its batch to make room, so neither we nor enumerate() keep it.
                held = [item]
                del item
                tag: Tags = {counter: (0, count)}
                self._apply(tag, {})
                if fetch_name and not late_fetch:
                    self._emit(fetch_name, start, level.number, tag, fetched)
                try:
                    yield held.pop()
                finally:
                    if fetch_name and late_fetch:
                        self._emit(fetch_name, start, level.number, tag, fetched)
                    if body_name:
                        self._emit(body_name, fetched, level.number, tag)
                level.close()
                level = Level()
                start = _native.now()
        except Exception:
            # Only a failed fetch comes here: an error in the body reaches us as GeneratorExit.
            if fetch_name:
                self._emit(fetch_name, start, level.number)
            raise
        finally:
            level.close()

    def log_metadata(self, key: str, value: object) -> None:
        if self._enable and _native.recording():
            _native.emit_metadata(key, value)


@Guard("a region inside compiled code breaks its graph")
def _teach_dynamo() -> None:
    """A region cannot be timed inside a graph, and must not break it: Dynamo sees none."""
    from torch.compiler import substitute_in_graph

    @substitute_in_graph(_native.recording)
    def recording() -> bool:
        return False

    @substitute_in_graph(_native.compiling)
    def compiling() -> bool:
        return True


when_imported("torch._dynamo", _teach_dynamo)
