"""dft_fn: regions as context managers, decorators and loops."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Callable, TypeVar, overload

from dftracer_hooks import when_imported
from dftracer_hooks.guard import Guard

from . import _native
from ._decorate import decorate
from ._tags import EXHAUSTED, LOADER_CAT, Tags, make_tags

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


def position_of(tags: Tags) -> Tags:
    return {key: tags[key] for key in ("epoch", "step") if key in tags}


def shared_position(tags: Tags) -> Tags:
    """Where training stands is a fact about the process, so threads follow the main one in it."""
    return position_of(tags) if threading.get_ident() == threading.main_thread().ident else {}


class _ThreadState(threading.local):
    """Class attributes are the defaults. `updates` is replaced, never changed in place."""

    updates: Tags = {}
    since: int | None = None


class dft_fn:
    """Records regions of category `cat`. `name` defaults to the calling function's."""

    # For an instance that was made inside a compiled graph, and stays disabled.
    _initial: Tags = {}
    _position: Tags = {}
    _thread = _ThreadState()
    _open = _native.Blocks()
    _created = 0
    # The extension's copy of the switch and the tags. Whatever changes them sets this to None.
    _settings: object = None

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
        self._open = _native.Blocks()
        self._created = _native.now()

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker gets the tags of the thread that started it, as a forked one does."""
        left_behind = dict.fromkeys(["_thread", "_open", "_settings"])
        return {**vars(self), "_initial": self._tags(), **left_behind}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _thread=_ThreadState(), _open=_native.Blocks())

    def _tags(self) -> Tags:
        return {**self._initial, **self._position, **self._thread.updates}

    def _apply(self, tags: Tags, position: Tags) -> None:
        thread = self._thread
        thread.updates = {**thread.updates, **tags}
        if position:
            self._position = {**self._position, **position}
        self._settings = None

    def _switch(self, enable: bool) -> None:
        self._enable, self._settings = enable, None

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

    def __enter__(self) -> dft_fn:
        if not _native.compiling():
            self._open.enter(self, sys._getframe(1))
        return self

    def __exit__(self, kind: object = None, error: object = None, traceback: object = None) -> None:
        if not _native.compiling():
            tags = self._exhausted() if kind is StopIteration else None
            self._open.leave(self, sys._getframe(1), tags)

    def _exhausted(self) -> Tags:
        return EXHAUSTED if self._cat == LOADER_CAT else {}

    def _emit(self, name: str, start: int, end: int, level: int, tags: Tags) -> None:
        if _native.recording() and self._enable:
            current = self._initial, self._position, self._thread.updates
            _native.emit(name, self._cat, start, end, level, *current, tags)

    def flush(self) -> dft_fn:
        """Records the region now; the end of its `with` block then adds nothing."""
        if not (_native.compiling() or self._open.flush(self, sys._getframe(1))):
            start = self._thread.since or self._created
            self._emit(self._name, start, _native.now(), _native.depth() + 1, {})
        return self

    def reset(self) -> dft_fn:
        """Starts the region again, also after `flush`."""
        if not (_native.compiling() or self._open.reset(self, sys._getframe(1))):
            self._thread.since = _native.now()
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
        self._settings = None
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
        count = 1
        tag: Tags = {counter: (0, count)}
        region = _native.begin(self, fetch_name, tag)
        try:
            for item in items:
                # The body may drop its batch to make room, so neither we nor enumerate() keep it.
                held = [item]
                del item
                self._apply(tag, {})
                fetch = region.go_on(body_name, tag, not late_fetch)
                try:
                    yield held.pop()
                finally:
                    if fetch_name and late_fetch:
                        self._emit(fetch_name, *fetch, tag)
                    region.end(tag)
                count += 1
                tag = {counter: (0, count)}
                region = _native.begin(self, fetch_name, tag)
        except Exception:
            # Only a failed fetch comes here: an error in the body reaches us as GeneratorExit.
            region.end()
            raise
        finally:
            region.drop()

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
