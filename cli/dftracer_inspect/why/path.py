"""Follows the critical path: a thread's wait is charged to what its waker did meanwhile."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, TypeVar

from . import waiting
from .calls import KINDS, LOCK, kind_of_call
from .frames import EXIT, IMPORT, LOAD, NO_STACK, SAVE, START, Stack
from .job import MARKED, MS, NO_SAMPLE, Piece, Process, ShortSleeps, Tally, Thread, Wait
from .result import OWN_WORK, UNKNOWN
from .roles import Roles

Key = TypeVar("Key")

# The states of a charge, beside the sorts of waits.
RUNNING = "running"
ENDED = "ended"
UNBORN = "unborn"

_MOST_LINKS = 40
# Short sleeps are known only as sums, so each step through them multiplies the work.
_MOST_SHORT_LINKS = 2
# Waking a thread on an idle CPU takes about this long, and is no contention.
_WAKE_UP_NS = 30_000
_KIND_OF_STATE = {
    **{kind: kind for kind in KINDS},
    waiting.MEMORY: "memory",
    waiting.FILE_LOCK: "lock",
    waiting.MUTEX: "lock",
    waiting.GIL: "gil",
    waiting.COLLECTIVE: "peer",
    waiting.OUTSIDE: "peer",
    waiting.NO_FILE: "peer",
    waiting.STOPPED: "peer",
    waiting.THREAD: "peer",
    waiting.UNCLEAR: UNKNOWN,
}


class Link(NamedTuple):
    thread: Thread
    wait: Wait


@dataclass(frozen=True)
class Route:
    """How the path came to a thread."""

    links: tuple[Link, ...] = ()
    # The thread's work is the job's own.
    leading: bool = True
    # The thread's work is another rank's or program's.
    foreign: bool = False
    activity: str | None = None
    for_data: bool = False
    # The wait for a lock that the thread holds.
    lock: Link | None = None
    # A thread with work of its own waits, and nothing has come.
    endless: bool = False
    short_links: int = 0
    # How many of the links only handed the lead on.
    handed_down: int = 0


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
    # Where it lies once the charges are laid end to end.
    at: float = 0

    @property
    def activity(self) -> str | None:
        return self.stack.activity or self.route.activity

    @property
    def for_data(self) -> bool:
        return self.route.for_data or self.kind == "loader_cpu" or "loader" in self.stack.traits

    @property
    def is_endless(self) -> bool:
        return self.route.endless or bool(
            self.wait and self.wait.endless and self.kind not in (OWN_WORK, "cpu_contention")
        )


class Walker:
    def __init__(self, roles: Roles):
        self.roles = roles
        self.charges: list[Charge] = []
        for name in ("_mix", "_exemplars", "_dead_child"):
            setattr(self, name, cache(getattr(self, name)))

    def walk(self, thread: Thread, start: int, end: int, route: Route) -> None:
        if start < (born := min(thread.start, end)):
            self._before_birth(thread, start, born, route)
            start = born
        # A process wakes its parent a little after its last event.
        gone = max(start, thread.end) if thread.end < end - 20 * MS else end
        for piece in thread.pieces(start, gone):
            if piece.wait and piece.wait.is_sleep:
                self._sleep(thread, piece.start, piece.end, piece.wait, route)
            else:
                self._awake(thread, piece, route)
        if gone < end:
            self._charge(thread, gone, end, ENDED, NO_STACK, None, route)

    def _charge(
        self,
        thread: Thread,
        start: int,
        end: int,
        state: str,
        stack: Stack,
        wait: Wait | None,
        route: Route,
        ns: float | None = None,
    ) -> None:
        kind = self._kind(thread, state, stack, wait, route)
        ns = end - start if ns is None else ns
        self.charges.append(Charge(start, end, ns, kind, state, thread, stack, wait, route))

    def _kind(
        self, thread: Thread, state: str, stack: Stack, wait: Wait | None, route: Route
    ) -> str:
        activity = stack.activity or route.activity
        if route.lock:
            return _KIND_OF_STATE[route.lock.wait.sort]
        if state == ENDED:
            if thread.process.has_failed and route.endless:
                return "worker_death"
            return "peer" if route.foreign or route.endless else UNKNOWN
        if state == waiting.CPU:
            return "cpu_contention"
        if wait and wait.endless and state in _KIND_OF_STATE:
            return _KIND_OF_STATE[state]
        if activity == EXIT and state not in KINDS and not route.foreign:
            return OWN_WORK
        if route.leading and "importing" in stack.traits and activity == START:
            return "imports"
        if START in (activity, route.activity) or state == UNBORN or self.roles.is_starting(stack):
            return "worker_start"
        if activity == IMPORT:
            return "imports"
        if "gc" in stack.traits:
            return "gc"
        if activity == SAVE and state not in (waiting.FILE_LOCK, waiting.MUTEX, waiting.GIL):
            return "checkpoint"
        if state in _KIND_OF_STATE:
            return _KIND_OF_STATE[state]
        if activity == LOAD and state != waiting.ACCELERATOR:
            return "loader_cpu"
        if route.foreign:
            return "peer"
        if not route.leading:
            return "loader_cpu"
        return OWN_WORK if thread.is_watched else UNKNOWN

    def _before_birth(self, thread: Thread, start: int, end: int, route: Route) -> None:
        """Whoever made it explains that time. For a thread that is taken to be the main one."""
        process = thread.process
        maker = (
            process.main if thread is not process.main else process.parent and process.parent.main
        )
        if maker and maker not in _passed(route) and len(route.links) < _MOST_LINKS:
            link = Link(thread, Wait(start, end, sort=UNBORN))
            self.walk(maker, start, end, replace(route, links=(*route.links, link)))
        else:
            state = UNBORN if maker else waiting.UNCLEAR
            self._charge(thread, start, end, state, NO_STACK, None, route)

    def _awake(self, thread: Thread, piece: Piece, route: Route) -> None:
        start, end, wait, sample, tally = piece
        stack = sample.stack
        times = [] if wait else thread.calls.times(start, end)
        rest = end - start - sum(times)
        for kind, ns in zip(KINDS, times):
            if ns:
                self._in_calls(thread, piece, kind, ns, route)
        if rest <= 0:
            return
        first = len(self.charges)
        if "collective" in stack.traits and "accelerator" not in stack.traits:
            spin = Wait(start, end, stack=stack, sort=waiting.COLLECTIVE)
            spin.endless = self._spins_to_the_end(thread, start)
            self._collective(thread, start, end, spin, route)
            self._scale(first, start, end, rest)
        elif wait:
            self._charge(thread, start, end, waiting.CPU, wait.stack or stack, wait, route)
        elif not thread.is_watched and (lock := self._lock_call(thread, start, end)):
            self._charge(thread, start, end, waiting.FILE_LOCK, stack, lock, route, rest)
        else:
            left = float(rest)
            for sleeps, share in self._mix(thread, tally) if tally else ():
                self._short(thread, piece, sleeps, rest * share, route)
                left -= rest * share
            if left > 0:
                self._running(thread, piece, left, route)

    def _lock_call(self, thread: Thread, start: int, end: int) -> Wait | None:
        call = thread.calls.around(start, end)
        if call and call.kind == LOCK:
            return Wait(start, end, file=call.file, sort=waiting.FILE_LOCK, endless=call.unfinished)
        return None

    def _spins_to_the_end(self, thread: Thread, start: int) -> bool:
        if thread.process.exit and not thread.process.has_failed:
            return False
        left = thread.end - start
        return self.roles.in_collectives(thread).within(start, thread.end) >= left - 50 * MS

    def _in_calls(self, thread: Thread, piece: Piece, kind: str, ns: int, route: Route) -> None:
        stack = piece.sample.stack
        call = thread.calls.around(piece.start, piece.end)
        if call and call.stack and KINDS[call.kind : call.kind + 1] == (kind,):
            stack = call.stack
        self._charge(thread, piece.start, piece.end, kind, stack, None, route, ns)

    def _running(self, thread: Thread, piece: Piece, ns: float, route: Route) -> None:
        start, end, _, sample, tally = piece
        state = RUNNING
        if "accelerator" in sample.stack.traits:
            state = waiting.ACCELERATOR
        elif sample.call == "fault" and tally:
            # Any program that allocates takes faults. After a fork they copy the parent's pages.
            if tally.major_faults:
                state = "read"
            elif thread.process.is_fork and not route.leading:
                state = waiting.MEMORY
        elif sample.stack.spins_for_threads:
            # It waits for the member of its team that has no CPU, if there is one.
            starved, other = max(
                (self._starved(other, start, end), other.id) for other in thread.process.threads
            )
            if starved:
                part = ns * starved / (end - start)
                late = self.roles.job.threads[other]
                self._charge(late, start, end, waiting.CPU, sample.stack, None, route, part)
                ns -= part
        self._charge(thread, start, end, state, sample.stack, None, route, ns)

    def _starved(self, thread: Thread, start: int, end: int) -> int:
        waits = (wait for wait in thread.waits_in(start, end) if not wait.is_sleep)
        return sum(min(end, wait.end) - max(start, wait.start) for wait in waits)

    def _mix(self, thread: Thread, tally: Tally) -> list[tuple[ShortSleeps | None, float]]:
        """The shares of short waits in the time outside long waits and file calls. None: for a CPU."""
        in_calls, awake = [0] * len(KINDS), 0
        for piece in thread.pieces(tally.start, tally.end):
            if not piece.wait:
                awake += piece.end - piece.start
                in_calls = [a + b for a, b in zip(in_calls, thread.calls.times(*piece[:2]))]
        if (rest := awake - sum(in_calls)) <= 0:
            return []
        queued = max(0, tally.short_runnable - _WAKE_UP_NS * tally.short_runnables)
        amounts: list[tuple[ShortSleeps | None, float]] = [(None, queued * rest / awake)]
        # A sleep in a recorded call is in that call's time already.
        for sleeps in sorted(tally.sleeps, key=lambda sleeps: sleeps.waker is not None):
            kind = "read" if sleeps.call == "fault" else kind_of_call(sleeps.call)
            counted = 0
            for n in [KINDS.index(kind)] if kind else range(len(KINDS)) if not sleeps.call else []:
                if sleeps.call != "fault" or self._records_faults(thread):
                    taken = min(in_calls[n], sleeps.total - counted)
                    in_calls[n] -= taken
                    counted += taken
            amounts.append((sleeps, sleeps.total - counted))
        whole = max(rest, sum(ns for _, ns in amounts))
        return [(sleeps, ns / whole) for sleeps, ns in amounts if ns > whole / 200]

    def _records_faults(self, thread: Thread) -> bool:
        return "major_fault" in thread.calls.names.values()

    def _exemplars(
        self, thread: Thread, call: str | None, waker: Process | None
    ) -> tuple[list[int], list[Wait]]:
        waits = [
            wait
            for wait in thread.waits
            if wait.is_sleep and wait.call == call and not wait.unfinished
            if (wait.waker and wait.waker.process) is waker
            or wait.sort == waiting.GIL
            and waker is thread.process
        ]
        return [wait.start for wait in waits], waits

    def _short(
        self, thread: Thread, piece: Piece, sleeps: ShortSleeps | None, ns: float, route: Route
    ) -> None:
        """Short sleeps are taken to be like the nearest long one with the same call and waker."""
        start, end, _, sample, tally = piece
        if not sleeps:
            self._charge(thread, start, end, waiting.CPU, sample.stack, None, route, ns)
            return
        wait = Wait(start, end, call=sleeps.call, stack=sample.stack, waker=sleeps.waker)
        wait.waker_kind, wait.waker_pid = sleeps.waker_kind, sleeps.waker_pid
        times, waits = self._exemplars(thread, sleeps.call, sleeps.waker and sleeps.waker.process)
        n = bisect_left(times, start)
        near = min(waits[max(0, n - 1) : n + 1], key=lambda w: abs(w.start - start), default=None)
        if near and (
            near.stack.activity == sample.stack.activity or abs(near.start - start) < 250 * MS
        ):
            wait = replace(near, waker=sleeps.waker, endless=False, gil_holder=None)
        elif not sleeps.call:
            wait.sort = waiting.UNCLEAR
        elif sleeps.call == "fault":
            wait.sort = "read" if tally and tally.major_faults else waiting.MEMORY
        else:
            wait.sort = waiting.sort_of(thread, wait)
        first = len(self.charges)
        if route.short_links < _MOST_SHORT_LINKS:
            self._sleep(thread, start, end, wait, replace(route, short_links=route.short_links + 1))
            # While the waker in turn waited for this thread, this one did not sleep.
            passed = {thread, *_passed(route)}
            self.charges[first:] = [
                c for c in self.charges[first:] if not (c.wait and c.wait.waker in passed)
            ]
        if not self._scale(first, start, end, ns):
            other = wait.waker if wait.sort == waiting.THREAD else None
            if other:
                onward = self._onward(thread, wait, other, route)
                self._charge(
                    other, start, end, RUNNING, other.sample_at(start).stack, None, onward, ns
                )
            else:
                self._charge(thread, start, end, wait.sort, wait.stack, wait, route, ns)

    def _scale(self, first: int, start: int, end: int, ns: float) -> bool:
        """Makes the charges from `first` on add up to `ns`."""
        total = sum(charge.ns for charge in self.charges[first:])
        if total and abs(total - ns) > 0.5:
            for charge in self.charges[first:]:
                charge.start, charge.end, charge.ns = start, end, charge.ns * ns / total
        return total > 0

    def _sleep(self, thread: Thread, start: int, end: int, wait: Wait, route: Route) -> None:
        roles, sort = self.roles, wait.sort
        passed = {thread, *_passed(route)}
        other = None
        if len(route.links) >= _MOST_LINKS:
            pass
        elif wait.call == MARKED:
            self._marked(thread, start, end, wait, route)
            return
        elif sort == waiting.COLLECTIVE or self._is_for_rank(thread, wait):
            self._collective(thread, start, end, wait, route)
            return
        elif self._launches(thread, wait, route):
            start = self._children(thread, start, end, wait, route)
            if start == end:
                return
            other = wait.waker
        elif sort == waiting.GIL:
            other = wait.gil_holder or wait.waker or roles.awaited(thread, wait, start, end, passed)
        elif sort in (waiting.THREAD, waiting.MUTEX, waiting.FILE_LOCK):
            other = wait.waker or roles.awaited(thread, wait, wait.start, wait.end, passed)
            if sort == waiting.THREAD and wait.endless and not wait.waker:
                dead = self._dead_child(thread.process)
                if (
                    dead
                    and dead.end < end
                    and not (other and roles.activity(other, start, end) > (end - start) // 2)
                ):
                    if start < dead.end:
                        self.walk(
                            dead.main,
                            start,
                            dead.end,
                            self._onward(thread, replace(wait, endless=False), dead.main, route),
                        )
                    onward = replace(self._onward(thread, wait, dead.main, route), endless=True)
                    self._charge(
                        dead.main, max(start, dead.end), end, ENDED, NO_STACK, None, onward
                    )
                    return
        if other and other not in passed:
            self.walk(other, start, end, self._onward(thread, wait, other, route))
            return
        if sort == waiting.THREAD and not wait.endless and not wait.waker_pid:
            sort = waiting.UNCLEAR
        self._charge(thread, start, end, sort, wait.stack, wait, route)
        if sort == waiting.THREAD and wait.unfinished and self.roles.has_lost_task(thread, wait):
            self.charges[-1].kind = "worker_death"

    def _marked(self, thread: Thread, start: int, end: int, wait: Wait, route: Route) -> None:
        """With no wakers, a wait for data is charged to the thread with the most I/O in it."""
        team = [other for member in thread.process.family() for other in member.threads]
        busiest = max([thread, *team], key=lambda other: sum(other.calls.times(start, end)))
        onward = Route((*route.links, Link(thread, wait)), False, False, LOAD, True)
        self._awake(busiest, Piece(start, end, None, NO_SAMPLE, None), onward)

    def _dead_child(self, process: Process) -> Process | None:
        dead = [member for member in process.family()[1:] if has_died(member)]
        return max(dead, key=lambda member: member.end, default=None)

    def _is_for_rank(self, thread: Thread, wait: Wait) -> bool:
        """Without a stack, a rank's wait for the network is taken to be for the other ranks."""
        return (
            not wait.stack
            and wait.sort in (waiting.OUTSIDE, waiting.UNCLEAR)
            and self.roles.rank_of(thread) is not None
            and not wait.file
        )

    def _collective(self, thread: Thread, start: int, end: int, wait: Wait, route: Route) -> None:
        late = self.roles.latest_rank(thread, start, end)
        crossed = any(link.wait.sort == waiting.COLLECTIVE for link in route.links)
        wait = wait if wait.sort == waiting.COLLECTIVE else replace(wait, sort=waiting.COLLECTIVE)
        if late and not crossed and late not in _passed(route):
            self.walk(late, start, end, self._onward(thread, wait, late, route))
        else:
            self._charge(thread, start, end, waiting.COLLECTIVE, wait.stack, wait, route)

    def _launches(self, thread: Thread, wait: Wait, route: Route) -> bool:
        """A launcher is woken by whichever child ends first, so its waker says little."""
        return (
            route.leading
            and wait.sort in (waiting.THREAD, waiting.UNCLEAR, waiting.OUTSIDE, waiting.PAUSE)
            and bool(thread.process.children)
            and (
                wait.call in waiting.CHILD_CALLS
                or "supervising" in wait.stack.traits
                or self.roles.is_launcher(thread.process)
            )
            and self.roles.only_delegates(thread)
        )

    def _children(self, thread: Thread, start: int, end: int, wait: Wait, route: Route) -> int:
        """Follows the children that lead in turn. Returns where the span has none left."""
        spans: list[tuple[Thread, int, int]] = []
        until = end
        passed = _passed(route)
        while start < until and (child := self.roles.leading_child(thread.process, start, until)):
            if child.main in passed:
                break
            spans.append((child.main, max(start, child.start), until))
            until = spans[-1][1]
        if not spans:
            return start
        if start < until:
            self._charge(thread, start, until, RUNNING, wait.stack, None, route)
        links = (*route.links, Link(thread, wait))
        onward = replace(route, links=links, handed_down=len(links))
        for child_thread, since, till in reversed(spans):
            gone = min(till, max(since, child_thread.end))
            self.walk(child_thread, since, gone, onward)
            if gone < till:
                self._charge(thread, gone, till, RUNNING, wait.stack, None, route)
        return end

    def _onward(self, thread: Thread, wait: Wait, other: Thread, route: Route) -> Route:
        roles, stack, link = self.roles, wait.stack, Link(thread, wait)
        leading, foreign, lock = False, route.foreign, route.lock
        activity = stack.activity or route.activity
        is_below = thread.process in other.process.lineage()
        if wait.sort in (waiting.FILE_LOCK, waiting.MUTEX):
            lock = lock or link
        elif wait.sort == waiting.GIL:
            # A worker's helper thread that waits for the worker is that worker's delay.
            is_helper = route.links and not stack.code and thread is not thread.process.main
            lock = lock if is_helper or activity == IMPORT else lock or link
            leading = route.leading
        elif roles.rank_of(other) not in (None, roles.rank_of(thread)) and roles.rank_of(thread):
            foreign, activity = True, None
        elif "parallel" in stack.traits or other.name.startswith("pt_autograd"):
            leading = route.leading
        elif (
            route.leading
            and is_below
            and (roles.only_delegates(thread) or _relays(thread, wait, route))
        ):
            leading = True
        elif route.leading and route.links and _relays(thread, wait, route):
            leading = True
        elif other.process.app != thread.process.app or _pushes(wait) and not route.links:
            foreign = True
        return Route(
            (*route.links, link),
            leading,
            foreign,
            activity,
            route.for_data or "loader" in stack.traits,
            lock,
            route.endless or wait.endless and not leading,
            route.short_links,
            len(route.links) + 1 if leading else route.handed_down,
        )


def has_died(process: Process) -> bool:
    """SIGINT, SIGPIPE and SIGTERM are how a job ends its own workers."""
    return process.has_failed and (process.exit or {}).get("signal") not in (2, 13, 15)


def _relays(thread: Thread, wait: Wait, route: Route) -> bool:
    return bool(route.links and wait.stack and not wait.stack.code and wait.stack.is_plumbing)


def _pushes(wait: Wait) -> bool:
    """It waits for room to hand something on, and so not for data."""
    return "putting" in wait.stack.traits or (wait.call or "").startswith(("write", "send"))


def _passed(route: Route) -> set[Thread]:
    return {link.thread for link in route.links}


def critical_path(roles: Roles) -> list[Charge]:
    """In order of time, from the start of the leader's oldest ancestor to the leader's end."""
    leader, walker = roles.leader, Walker(roles)
    start = min(process.start for process in leader.process.lineage())
    walker.walk(leader, start, max(leader.end, start + 1), Route())
    charges, cursor = [charge for charge in walker.charges if charge.ns > 0], float(start)
    for charge in charges:
        charge.at = cursor
        cursor += charge.ns
    return charges


def within(charges: list[Charge], start: float, end: float) -> list[Charge]:
    found = []
    for charge in charges:
        since, until = max(start, charge.at), min(end, charge.at + charge.ns)
        if start <= charge.at and charge.at + charge.ns <= end:
            found.append(charge)
        elif since < until:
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
