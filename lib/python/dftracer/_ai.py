"""DFTracerAI: regions that are named once and used again, in families."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Callable, TypeVar, overload

from . import _native
from ._decorate import decorate
from ._regions import dft_fn, shared_position
from ._session import dftracer
from ._tags import Tags, make_tags

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
Self = TypeVar("Self", bound="DFTracerAI")

ITER_COUNT_NAME = "count"
INIT_NAME = "init"
BLOCK_NAME = "block"
ITER_NAME = "iter"
CTX_SEPARATOR = "."
ROOT_NAME = ROOT_CAT = "ai_root"
START_METADATA_NAME = "start"
STOP_METADATA_NAME = "end"


def get_iter_block_name(name: str) -> str:
    return f"{name.removesuffix('.block')}.block"


def get_iter_handle_name(name: str) -> str:
    return f"{name.removesuffix('.iter')}.iter"


class DFTracerAI:
    """A named region that can be reused, with children that follow its tags and its switch."""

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
        self.profiler = dft_fn(cat, name or cat, epoch, step, image_idx, image_size, enable)
        self._children: dict[str, DFTracerAI] = {}

    @property
    def cat(self) -> str:
        return self.profiler._cat

    @property
    def name(self) -> str:
        return self.profiler._name

    @overload
    def __call__(self, fn: F, **options: Any) -> F: ...
    @overload
    def __call__(self, fn: None = None, **options: Any) -> DFTracerAI: ...
    def __call__(self, fn: Any = None, **options: Any) -> Any:
        """Decorates `fn`, or without it gives a variant of this region.

        The options are `enable` and those of `update`. They apply to the result alone.
        """
        if fn is None and _native.compiling():
            return self
        if fn is not None and not options:
            return decorate(fn, self.profiler, self.name)
        variant = _Variant(self, options.pop("enable", None), make_tags(**options))
        return variant if fn is None else variant(fn)

    def __enter__(self: Self) -> Self:
        if not _native.compiling():
            self.profiler._open.enter(self.profiler, sys._getframe(1))
        return self

    def __exit__(self, kind: object = None, error: object = None, traceback: object = None) -> None:
        if not _native.compiling():
            profiler = self.profiler
            tags = profiler._exhausted() if kind is StopIteration else None
            profiler._open.leave(profiler, sys._getframe(1), tags)

    def start(self, metadata: bool = False) -> None:
        """Opens the region, or with `metadata` only notes the time."""
        if metadata:
            self._note_time(START_METADATA_NAME)
        elif not _native.compiling():
            self.profiler._open.start(self.profiler)

    def stop(self, metadata: bool = False) -> None:
        if metadata:
            self._note_time(STOP_METADATA_NAME)
        elif not _native.compiling():
            self.profiler._open.stop(self.profiler)

    def _note_time(self, suffix: str) -> None:
        if _native.recording():
            self.profiler.log_metadata(f"{self.name}.{suffix}", self.get_time())

    def get_time(self) -> int:
        return dftracer.get_instance().get_time()

    def reset(self) -> None:
        self.profiler.reset()

    def iter(
        self,
        iterator: Iterable[T],
        *,
        include_block: bool = True,
        include_iter: bool = True,
        iter_name: str | None = None,
        block_name: str | None = None,
    ) -> Iterator[T]:
        """Records each fetch as NAME.iter and each pass of the body as NAME.block."""
        if _native.compiling():
            return iter(iterator)
        fetch = (iter_name or get_iter_handle_name(self.name)) if include_iter else None
        body = (block_name or get_iter_block_name(self.name)) if include_block else None
        return self.profiler._loop(iterator, fetch, body, ITER_COUNT_NAME, late_fetch=True)

    def _family(self) -> list[DFTracerAI]:
        family = [self]
        for member in family:
            family.extend(member._children.values())
        return family

    def update(
        self: Self,
        epoch: int | None = None,
        step: int | None = None,
        image_idx: int | None = None,
        image_size: float | None = None,
        args: Mapping[str, Any] | None = None,
    ) -> Self:
        if not _native.compiling():
            tags = make_tags(epoch, step, image_idx, image_size, args)
            position = shared_position(tags)
            for member in self._family():
                member.profiler._apply(tags, position)
        return self

    def enable(self) -> None:
        for member in self._family():
            member.profiler._switch(True)

    def disable(self) -> None:
        for member in self._family():
            member.profiler._switch(False)

    def _adopt(self, key: str, child: Self) -> Self:
        for member in child._family():
            member.profiler._initial = self.profiler._tags()
            member.profiler._switch(self.profiler._enable)
        self._children[key] = child
        return child

    def create_children(self, names: Mapping[str, str]) -> None:
        """Adds an attribute for each key, a child region named by its value."""
        for attribute, name in names.items():
            setattr(self, attribute, self._adopt(attribute, DFTracerAI(self.cat, name)))

    def derive(self, name: str) -> DFTracerAI:
        name = f"{self.name}.{name}"
        return self._children.get(name) or self._adopt(name, DFTracerAI(self.cat, name))

    @overload
    def init(self, fn: F, **options: Any) -> F: ...
    @overload
    def init(self, fn: None = None, **options: Any) -> DFTracerAI: ...
    def init(self, fn: Any = None, **options: Any) -> Any:
        return self.derive(INIT_NAME)(fn, **options)


class _Overlay(dft_fn):
    """Has tags and a switch of its own, and for the rest those that its origin has at the time."""

    def __init__(self, origin: dft_fn, enable: bool | None, tags: Tags) -> None:
        super().__init__(origin._cat, origin._name)
        self._origin, self._own_enable, self._own_tags = origin, enable, tags

    def __getstate__(self) -> dict[str, Any]:
        own = {**self._own_tags, **self._position, **self._thread.updates}
        return {**super().__getstate__(), "_own_tags": own}

    @property
    def _initial(self) -> Tags:
        return {**self._origin._tags(), **self._own_tags}

    @_initial.setter
    def _initial(self, tags: Tags) -> None:
        self._own_tags = tags

    @property
    def _enable(self) -> bool:
        return self._origin._enable if self._own_enable is None else self._own_enable

    @_enable.setter
    def _enable(self, enable: bool) -> None:
        self._own_enable = enable

    @property
    def _settings(self) -> object:
        """No copy is kept, since the origin does not say when it changes."""
        return None

    @_settings.setter
    def _settings(self, settings: object) -> None:
        pass


class _Variant(DFTracerAI):
    def __init__(self, origin: DFTracerAI, enable: bool | None, tags: Tags) -> None:
        self.profiler = _Overlay(origin.profiler, enable, tags)
        self._children = {}
