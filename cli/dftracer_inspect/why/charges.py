"""The pieces that the critical path is made of, and sums over them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from .frames import Stack
from .job import Thread, Wait
from .result import OWN_WORK

Key = TypeVar("Key")

# The states of a charge, beside the sorts of waits.
RUNNING = "running"
ENDED = "ended"
UNBORN = "unborn"

_PART_OF_LOADING = ("read", "metadata", "loader_cpu", "cpu_contention", "memory", "gc")


class Link(NamedTuple):
    thread: Thread
    wait: Wait


class Route(NamedTuple):
    """How the path came to a thread."""

    links: tuple[Link, ...] = ()
    # How many of the links only handed the lead on.
    handed_down: int = 0
    # The thread's work is the job's own.
    leading: bool = True
    # The thread's work is another rank's or program's.
    foreign: bool = False
    activity: str | None = None
    for_loader: bool = False
    # The wait for a lock that the thread holds.
    lock: Link | None = None
    # A thread that needs a result waits, and none has come.
    endless: bool = False
    short_links: int = 0

    @property
    def passed(self) -> set[Thread]:
        return {link.thread for link in self.links}


@dataclass(eq=False)
class Charge:
    """`ns` of the critical path, somewhere between `start` and `end`."""

    start: int
    end: int
    ns: float
    kind: str
    state: str
    thread: Thread
    stack: Stack
    wait: Wait | None
    route: Route
    # Its stack is that of a sample nearby, which shows the activity but not the line.
    is_borrowed: bool = False
    # Where it lies once the charges are laid end to end.
    at: float = 0

    @property
    def until(self) -> float:
        return self.at + self.ns

    @property
    def activity(self) -> str | None:
        return self.stack.activity or self.route.activity

    @property
    def for_data(self) -> bool:
        route = self.route
        if route.for_loader or "loader" in self.stack.traits:
            return True
        return not (route.leading or route.foreign) and self.kind in _PART_OF_LOADING

    @property
    def is_fault(self) -> bool:
        if self.wait:
            return self.wait.call in ("fault", None)
        return self.thread.sample_at(self.start).call == "fault"

    @property
    def is_endless(self) -> bool:
        is_own = self.kind in (OWN_WORK, "cpu_contention")
        return not is_own and (self.route.endless or bool(self.wait and self.wait.endless))

    @property
    def first_wait(self) -> Link | None:
        """The wait of the thread whose work is the job's."""
        return next(iter(self.route.links[self.route.handed_down :]), None)


def within(charges: list[Charge], start: float, end: float) -> list[Charge]:
    found = []
    for charge in charges:
        if start <= charge.at and charge.until <= end:
            found.append(charge)
        elif (since := max(start, charge.at)) + 1 < (until := min(end, charge.until)):
            found.append(replace(charge, at=since, ns=until - since))
    return found


def total(charges: Iterable[Charge]) -> float:
    return sum(charge.ns for charge in charges)


def weigh(
    charges: Iterable[Charge], key: Callable[[Charge], Key | None]
) -> list[tuple[Key, float]]:
    """The time by key, largest first. Charges without a key are left out."""
    sums: dict[Key, float] = {}
    for charge in charges:
        if found := key(charge):
            sums[found] = sums.get(found, 0) + charge.ns
    return sorted(sums.items(), key=lambda pair: -pair[1])


def commonest(charges: Iterable[Charge], key: Callable[[Charge], Key | None]) -> Key | None:
    return next((found for found, _ in weigh(charges, key)), None)
