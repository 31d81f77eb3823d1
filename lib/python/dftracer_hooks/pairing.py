"""Which open region an end belongs to, at a cost that does not grow with their number."""

from __future__ import annotations

import sys
from threading import get_ident
from typing import Generic, TypeVar

T = TypeVar("T")

Keys = tuple[object, ...]


def callers() -> Keys:
    """The asyncio task, if one is running, and then the thread."""
    thread = get_ident()
    try:
        asyncio = sys.modules.get("asyncio")
        loop = asyncio and asyncio._get_running_loop()
        task = asyncio and loop and asyncio.current_task(loop)
    except Exception:
        # Another thread is still importing asyncio, or the name is a module of the program's.
        task = None
    return ((thread, id(task)), thread) if task else (thread,)


class OpenRegions(Generic[T]):
    """Each region is filed under several keys, from the most telling to the least.

    A finalizer or another thread may end a region between any two steps here, so each step is one
    operation on a dict, and none iterates over it.
    """

    def __init__(self) -> None:
        self._filed: dict[object, dict[T, Keys]] = {}

    def add(self, region: T, keys: Keys) -> None:
        for key in keys:
            self._filed.setdefault(key, {})[region] = keys

    def take(self, keys: Keys) -> tuple[T, Keys] | None:
        """Removes the latest region under the first of these keys that has one."""
        for key in keys:
            try:
                region, own_keys = self._filed[key].popitem()
            except KeyError:
                continue
            for own in own_keys:
                others = self._filed.get(own, {})
                others.pop(region, None)
                # A thread's dict stays: its owner may be about to add to it.
                if not others and not isinstance(own, int):
                    self._filed.pop(own, None)
            return region, own_keys
        return None

    def find(self, keys: Keys) -> T | None:
        """What `take` would remove."""
        for key in keys:
            try:
                regions = self._filed[key]
                region, own_keys = regions.popitem()
            except KeyError:
                continue
            regions[region] = own_keys
            return region
        return None
