"""How deep a region lies: one more than the regions that are open around it.

Each thread and each task has a chain of them in a context variable, and a task begins with the
chain of the code that made it. Closing only marks a level, so any task or thread may do it.
"""

from __future__ import annotations

import itertools
from contextvars import ContextVar
from threading import get_ident
from typing import Any, Callable

# Beyond so many, the count that was taken when a region began is believed. That keeps the cost
# flat in a program that forgets to close its ranges.
_RECOUNTED = 32


class Level:
    """One region's place among the open ones, from its making until `close`."""

    __slots__ = ("number", "open", "dependents")

    def __init__(self) -> None:
        self.open = True
        self.dependents: set[Level] | None = None
        self.number = _push(self)

    def close(self) -> None:
        self.open = False
        pending = self.dependents
        while pending:
            level = pending.pop()
            level.open = False
            pending.update(level.dependents or ())
            level.dependents = None


class LooseLevel(Level):
    """For a region that may never be ended. It counts only while the region around it is open."""

    __slots__ = ("siblings",)

    def __init__(self) -> None:
        link = _innermost()
        self.siblings: set[Level] = {self}
        if link:
            self.siblings = link.level.dependents = link.level.dependents or set()
            self.siblings.add(self)
        super().__init__()

    def close(self) -> None:
        self.siblings.discard(self)
        super().close()


class _Link:
    __slots__ = ("level", "outer", "depth", "thread", "serial")

    level: Level
    outer: _Link | None
    depth: int
    thread: int
    serial: int


_chain: ContextVar[_Link | None] = ContextVar("dftracer_levels", default=None)
_serials = itertools.count()


def _innermost() -> _Link | None:
    link = _chain.get()
    # asyncio.to_thread hands its context on, but each thread counts from the top.
    if link is None or link.thread != get_ident():
        return None
    while link and not link.level.open:
        link = link.outer
    return link


def _count(link: _Link | None) -> int:
    """Takes the closed levels that it passes out of the chain."""
    count = 0
    while link:
        if count == _RECOUNTED:
            return count + link.depth
        count += 1
        outer = link.outer
        while outer and not outer.level.open:
            outer = link.outer = outer.outer
        link = outer
    return count


def _push(level: Level) -> int:
    link = _Link()
    link.level, link.thread, link.serial = level, get_ident(), next(_serials)
    link.outer = outer = _innermost()
    link.depth = _count(outer) + 1 if outer else 1
    _chain.set(link)
    return link.depth


def depth() -> int:
    return _count(_innermost())


class Suspended:
    """The levels that a generator has open, which count only while it runs."""

    levels: tuple[Level, ...] = ()

    def resume(self, step: Callable[..., Any], *arguments: Any) -> Any:
        outside, first = _chain.get(), next(_serials)
        for level in self.levels:
            _push(level)
        try:
            return step(*arguments)
        finally:
            if _chain.get() is not outside:
                self.levels = ()
                link = _innermost()
                while link and link.serial > first and len(self.levels) < _RECOUNTED:
                    if link.level.open:
                        self.levels = (link.level, *self.levels)
                    link = link.outer
                _chain.set(outside)
