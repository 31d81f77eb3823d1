"""How deep a marker lies, in a Python without our extension. native/levels.h has the rules."""

from __future__ import annotations

from contextvars import ContextVar
from threading import get_ident

# Beyond so many, the count that was taken when a region began is believed. That keeps the cost
# flat in a program that forgets to close its ranges.
_RECOUNTED = 32


class Level:
    """One region's place among the open ones, from its making until `close`."""

    __slots__ = ("number", "open", "outer", "thread")

    def __init__(self) -> None:
        self.open = True
        self.thread = get_ident()
        self.outer = _innermost()
        self.number: int = _count(self.outer) + 1
        _chain.set(self)

    def close(self) -> None:
        self.open = False


_chain: ContextVar[Level | None] = ContextVar("dftracer_levels", default=None)


def _innermost() -> Level | None:
    level = _chain.get()
    # asyncio.to_thread hands its context on, but each thread counts from the top.
    if level is None or level.thread != get_ident():
        return None
    while level and not level.open:
        level = level.outer
    return level


def _count(level: Level | None) -> int:
    """Takes the closed levels that it passes out of the chain."""
    count = 0
    while level:
        if count == _RECOUNTED:
            return count + level.number
        count += 1
        outer = level.outer
        while outer and not outer.open:
            outer = level.outer = outer.outer
        level = outer
    return count
