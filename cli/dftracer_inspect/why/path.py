"""Follows the critical path: a thread's wait is charged to what its waker did meanwhile."""

from __future__ import annotations

from dataclasses import replace

from . import contention, lateness, waiting
from .calls import KINDS, LOCK
from .charges import ENDED, RUNNING, UNBORN, Charge, Link, Route, total, weigh, within
from .frames import EXIT, IMPORT, LOAD, NO_STACK, SAVE, START, Stack
from .job import MARKED, MS, NO_SAMPLE, RAGGED_END, Piece, ShortSleeps, Thread, Wait
from .mixes import Mix, Mixes, file_work_of
from .result import OWN_WORK, UNKNOWN
from .roles import Roles
from .saves import mark_checkpoints
from .suspects import Suspects, has_lost_task
from .workers import Starts

_MOST_LINKS = 40
# Short sleeps are known only as sums, so each step through them multiplies the work.
_MOST_SHORT_LINKS = 2
_LOCKS = (waiting.FILE_LOCK, waiting.MUTEX, waiting.GIL)
# On a busy host, the last look at the sleeping threads may come this long after the rest.
_LAST_LOOK = 4 * RAGGED_END
_USUAL_HAND_OFFS, _STARVED = 0.15, 0.2
_OF_LOADERS = ("read", "metadata", "loader_cpu", "memory", "peer")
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


def critical_path(roles: Roles) -> list[Charge]:
    """In order of time, from the start of the leader's oldest ancestor to the leader's end."""
    leader, walker = roles.leader, _Walker(roles)
    start, end = _span(roles)
    charges, cursor = walker.charges_of(leader, start, end, Route()), float(start)
    if roles.ranks:
        charges = lateness.trace_back(charges, walker.charges_of)
    for charge in charges:
        charge.at = cursor
        cursor += charge.ns
    mark_checkpoints(roles.job, charges)
    _settle_hand_offs(charges)
    contention.settle(roles.job, charges)
    return charges


def _span(roles: Roles) -> tuple[int, int]:
    """A recording starts, and stops, for one process after another. This is what has them all."""
    leader = roles.leader
    root = [*leader.process.lineage()][-1]
    start, end = root.start, leader.end
    if leader.is_watched:
        processes = [*root.family(), *(rank.process for rank in roles.ranks)]
        joined = (process.start for process in processes if not process.is_new)
        start = max([start, *(time for time in joined if time < start + (end - start) // 3)])
        left = (process.main.end for process in processes if not process.exit)
        if not leader.process.exit:
            end = min([end, *(time for time in left if time > end - min(_LAST_LOOK, end // 5))])
    return start, max(end, start + 1000)


def _settle_hand_offs(charges: list[Charge]) -> None:
    """Every step takes a moment to receive a batch that is ready. That is its own work.

    Behind a loader that cannot keep up, it is part of the wait: to be quicker would save nothing.
    """

    def receives(charge: Charge) -> bool:
        link = charge.first_wait
        traits = (link.wait.stack if link else charge.stack).traits
        is_ready = not link or "receiving" in traits or charge.route.short_links > 0
        return (
            is_ready and "torch_loader" in traits and "fetching" not in traits | charge.stack.traits
        )

    def loads(charge: Charge) -> bool:
        """To receive one runs `import` statements, of modules that are loaded."""
        return charge.kind == "loader_cpu" or (charge.kind == "imports" and charge.for_data)

    found = [charge for charge in charges if loads(charge) and receives(charge)]
    if not found:
        return
    since, until = found[0].at, found[-1].until
    if total(c for c in found if c.state != waiting.CPU) >= _USUAL_HAND_OFFS * (until - since):
        return
    for charge in found:
        charge.kind = OWN_WORK
    waits = (c for c in within(charges, since, until) if c.for_data and c.kind in _OF_LOADERS)
    for kind, ns in weigh((c for c in waits if c.state != waiting.CPU), lambda c: c.kind)[:1]:
        for charge in found if ns > _STARVED * (until - since) else ():
            charge.kind = kind


class _Walker:
    """Each method adds charges that add up to the span, or the time, that it is given."""

    def __init__(self, roles: Roles):
        self.roles = roles
        self.charges: list[Charge] = []
        self._suspects, self._starts, self._mixes = Suspects(roles), Starts(roles.job), Mixes()

    def charges_of(self, thread: Thread, start: int, end: int, route: Route) -> list[Charge]:
        self.charges = []
        self.walk(thread, start, end, route)
        return [charge for charge in self.charges if charge.ns > 0]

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
        ns = end - start if ns is None else ns
        if ns > 0:
            charge = Charge(start, end, ns, "", state, thread, stack, wait, route)
            charge.kind = self._kind(charge)
            self.charges.append(charge)

    def _kind(self, charge: Charge) -> str:
        """The first rule that applies decides."""
        state, route, activity = charge.state, charge.route, charge.activity
        if route.lock:
            return _KIND_OF_STATE[route.lock.wait.sort]
        if state == ENDED:
            return self._kind_of_end(charge)
        if state == waiting.CPU:
            return self._kind(replace(charge, state=RUNNING, wait=None))
        if charge.wait and charge.wait.endless and state in _KIND_OF_STATE:
            return _KIND_OF_STATE[state]
        if activity == EXIT and state not in KINDS and not route.foreign:
            return OWN_WORK
        if state == UNBORN or START in (activity, route.activity) or self._is_starting(charge):
            return self._kind_of_start(charge)
        if activity == IMPORT:
            return "imports"
        if "gc" in charge.stack.traits:
            return "gc"
        if activity == SAVE and state not in _LOCKS:
            return "checkpoint"
        if state in _KIND_OF_STATE:
            return _KIND_OF_STATE[state]
        if activity == LOAD and state != waiting.ACCELERATOR:
            return "loader_cpu"
        if route.foreign or (
            route.endless and route.leading and charge.wait and charge.wait.endless
        ):
            return "peer"
        if not route.leading:
            return "loader_cpu"
        return OWN_WORK if charge.thread.is_watched else UNKNOWN

    def _is_starting(self, charge: Charge) -> bool:
        thread = charge.thread
        return thread.is_watched and self._starts.is_starting(thread, charge.start, charge.stack)

    def _kind_of_start(self, charge: Charge) -> str:
        """A spawned process that leads for most of the job is the job, and not a worker."""
        process = charge.thread.process
        is_job = charge.route.leading and process.end - process.start > self.roles.job.end / 2
        return "imports" if is_job and "importing" in charge.stack.traits else "worker_start"

    def _kind_of_end(self, charge: Charge) -> str:
        route = charge.route
        if route.endless:
            return "worker_death" if charge.thread.process.has_died else "peer"
        if route.foreign:
            return "peer"
        # The kernel takes its time to free a large process.
        process = charge.thread.process
        is_freed = process.exit and process.is_worker and charge.end < process.end + RAGGED_END
        return "worker_start" if is_freed else UNKNOWN

    def _before_birth(self, thread: Thread, start: int, end: int, route: Route) -> None:
        """Whoever made it explains that time. That is taken to be a main thread."""
        maker = thread.process.parent if thread is thread.process.main else thread.process
        if maker and maker.main not in route.passed and len(route.links) < _MOST_LINKS:
            links = (*route.links, Link(thread, Wait(start, end, sort=UNBORN)))
            handed_down = len(links) if route.leading else route.handed_down
            self.walk(maker.main, start, end, route._replace(links=links, handed_down=handed_down))
        else:
            is_made = maker and not maker.is_launcher and not route.foreign
            state = UNBORN if is_made else RUNNING if maker else waiting.UNCLEAR
            self._charge(thread, start, end, state, NO_STACK, None, route)

    def _awake(self, thread: Thread, piece: Piece, route: Route) -> None:
        start, end, wait, sample, tally = piece
        stack = sample.stack
        times = [0] * len(KINDS) if wait else thread.calls.times(start, end)
        call = thread.calls.around(start, end) if any(times) or not thread.is_watched else None
        for n, ns in enumerate(times):
            if ns > 0:
                own = call.stack if call and call.kind == n else None
                self._charge(thread, start, end, KINDS[n], own or stack, None, route, ns)
                self.charges[-1].is_borrowed = not own and file_work_of(sample) != KINDS[n]
        if (rest := end - start - sum(times)) <= 0:
            return
        if "collective" in stack.traits and "accelerator" not in stack.traits:
            self._spin(thread, piece, rest, route)
        elif wait:
            self._charge(thread, start, end, waiting.CPU, wait.stack or stack, wait, route)
        elif call and call.kind == LOCK and not thread.is_watched:
            wait = Wait(start, end, file=call.file, sort=waiting.FILE_LOCK, endless=call.unfinished)
            self._charge(thread, start, end, wait.sort, stack, wait, route, rest)
        else:
            mix = self._mixes.of(thread, tally) if tally else Mix()
            self._charge(thread, start, end, waiting.CPU, stack, None, route, rest * mix.queued)
            self._charge(
                thread, start, end, waiting.UNCLEAR, NO_STACK, None, route, rest * mix.missing
            )
            for sleeps, share in mix.sleeps:
                self._short(thread, piece, sleeps, rest * share, route)
            running = rest * (1 - mix.queued - mix.missing - sum(s for _, s in mix.sleeps))
            kind, share = self._mixes.file_work(thread, sample, times)
            self._charge(thread, start, end, kind, stack, None, route, running * share)
            self._running(thread, piece, running * (1 - share), route)

    def _spin(self, thread: Thread, piece: Piece, ns: int, route: Route) -> None:
        """A rank that runs, or wants to, inside a collective is waiting for the others."""
        start, end, first = piece.start, piece.end, len(self.charges)
        spin = Wait(start, end, stack=piece.sample.stack, sort=waiting.COLLECTIVE)
        if call := thread.library.meeting_at(start):
            spin.endless = call.unfinished
        elif not thread.process.exit or thread.process.has_failed:
            waited = self.roles.in_collectives(thread).within(start, thread.end)
            spin.endless = waited >= 0.98 * (thread.end - start) - 50 * MS
        self._collective(thread, start, end, spin, route)
        self._scale(first, start, end, ns)
        # All ranks have come, and this one would go on if it had a CPU.
        for charge in self.charges[first:] if piece.wait and self.roles.ranks else ():
            if charge.state == waiting.COLLECTIVE and not (route.lock or spin.endless):
                charge.thread, charge.state, charge.kind = thread, waiting.CPU, OWN_WORK

    def _running(self, thread: Thread, piece: Piece, ns: float, route: Route) -> None:
        start, end, _, sample, tally = piece
        process, stack, state = thread.process, sample.stack, RUNNING
        if "accelerator" in stack.traits:
            state = waiting.ACCELERATOR
        elif (call := thread.library.at(start)) and call.sort in KINDS:
            # To unpack, gather or convert what it moves is part of a library's read or write.
            state = call.sort
        elif sample.call == "fault" and tally:
            # Any program that fills new memory takes faults. The interpreter itself takes them
            # when a reference count changes in a page that it shares with its parent.
            if tally.major_faults * 20 > tally.minor_faults:
                state = "read"
            elif process.is_worker and stack.is_in_interpreter:
                state = waiting.MEMORY if process.is_fork or not process.is_new else state
        elif stack.spins_for_threads:
            # It waits for the member of its team that has no CPU, if there is one.
            late = max(process.threads, key=lambda other: other.queued(start, end))
            part = ns * late.queued(start, end) / (end - start)
            self._charge(late, start, end, waiting.CPU, stack, None, route, part)
            ns -= part
        self._charge(thread, start, end, state, stack, None, route, ns)

    def _short(
        self, thread: Thread, piece: Piece, sleeps: ShortSleeps, ns: float, route: Route
    ) -> None:
        start, end, first = piece.start, piece.end, len(self.charges)
        wait = self._mixes.as_wait(thread, piece, sleeps)
        if route.short_links < _MOST_SHORT_LINKS:
            self._sleep(thread, start, end, wait, route._replace(short_links=route.short_links + 1))
            # While the waker in turn waited for this thread, this one did not sleep.
            passed = {thread, *route.passed}
            self.charges[first:] = [
                c for c in self.charges[first:] if not (c.wait and c.wait.waker in passed)
            ]
        for charge in self.charges[first:]:
            if charge.wait is wait and wait.stack is piece.sample.stack:
                charge.is_borrowed = piece.sample.call != sleeps.call
        if self._scale(first, start, end, ns):
            return
        if wait.sort == waiting.THREAD and (other := wait.waker):
            onward = self._onward(thread, wait, other, route)
            self._charge(other, start, end, RUNNING, other.sample_at(start).stack, None, onward, ns)
        else:
            self._charge(thread, start, end, wait.sort, wait.stack, wait, route, ns)

    def _scale(self, first: int, start: int, end: int, ns: float) -> bool:
        """Makes the charges from `first` on add up to `ns`, if there are any."""
        whole = sum(charge.ns for charge in self.charges[first:])
        if whole and abs(whole - ns) > 0.5:
            for charge in self.charges[first:]:
                charge.start, charge.end, charge.ns = start, end, charge.ns * ns / whole
        return whole > 0

    def _sleep(self, thread: Thread, start: int, end: int, wait: Wait, route: Route) -> None:
        if len(route.links) >= _MOST_LINKS:
            self._charge(thread, start, end, waiting.UNCLEAR, wait.stack, None, route)
        elif wait.call == MARKED:
            self._marked(thread, start, end, wait, route)
        elif wait.sort == waiting.COLLECTIVE or self._is_for_rank(thread, wait):
            self._collective(thread, start, end, wait, route)
        elif self._launches(thread, wait, route) and self._children(
            thread, start, end, wait, route
        ):
            pass
        elif wait.sort in (waiting.THREAD, *_LOCKS):
            self._follow(thread, start, end, wait, route)
        else:
            self._charge(thread, start, end, wait.sort, wait.stack, wait, route)

    def _follow(self, thread: Thread, start: int, end: int, wait: Wait, route: Route) -> None:
        passed, state = {thread, *route.passed}, wait.sort
        other = wait.gil_holder if state == waiting.GIL else None
        other = other or wait.waker
        if not other and not (wait.waker_pid and state != waiting.FILE_LOCK):
            other = self._suspects.awaited(thread, wait, passed)
        is_open = state == waiting.THREAD and wait.endless and not wait.waker
        if is_open and (dead := self._suspects.dead_worker(thread, wait, other)):
            other = dead.main
            route = route._replace(endless=True)
        if other and other not in passed:
            self.walk(other, start, end, self._onward(thread, wait, other, route))
            return
        if state == waiting.THREAD and not wait.endless:
            state = waiting.UNCLEAR if other or not wait.waker_pid else state
        self._charge(thread, start, end, state, wait.stack, wait, route)
        if is_open and has_lost_task(thread, wait):
            self.charges[-1].kind = "worker_death"

    def _marked(self, thread: Thread, start: int, end: int, wait: Wait, route: Route) -> None:
        """With no wakers, a wait for data is charged to the thread with the most I/O in it."""
        team = [thread, *thread.process.team]
        busiest = max(team, key=lambda other: sum(other.calls.times(start, end)))
        links = (*route.links, Link(thread, wait))
        onward = route._replace(links=links, leading=False, activity=LOAD, for_loader=True)
        self._awake(busiest, Piece(start, end, None, NO_SAMPLE, None), onward)

    def _is_for_rank(self, thread: Thread, wait: Wait) -> bool:
        """Without stacks, a rank's wait for the network is taken to be for the other ranks."""
        return (
            not self.roles.job.has_stacks
            and wait.sort in (waiting.OUTSIDE, waiting.UNCLEAR)
            and not wait.file
            and self.roles.rank_of(thread) is not None
        )

    def _collective(self, thread: Thread, start: int, end: int, wait: Wait, route: Route) -> None:
        late = self.roles.latest_rank(thread, start, end)
        has_crossed = any(link.wait.sort == waiting.COLLECTIVE for link in route.links)
        wait = wait if wait.sort == waiting.COLLECTIVE else replace(wait, sort=waiting.COLLECTIVE)
        if late and not has_crossed and late not in route.passed:
            self.walk(late, start, end, self._onward(thread, wait, late, route))
        else:
            self._charge(thread, start, end, waiting.COLLECTIVE, wait.stack, wait, route)

    def _launches(self, thread: Thread, wait: Wait, route: Route) -> bool:
        """A launcher is woken by whichever child ends first, so its waker says little."""
        if not thread.process.children or wait.sort in (*KINDS, *_LOCKS, waiting.STOPPED):
            return False
        is_for_child = wait.call in waiting.CHILD_CALLS or "supervising" in wait.stack.traits
        return thread.process.is_launcher or (
            is_for_child and route.leading and self.roles.only_delegates(thread)
        )

    def _children(self, thread: Thread, start: int, end: int, wait: Wait, route: Route) -> bool:
        """Follows the children that lead in turn, if there are any in the span."""
        turns: list[tuple[Thread, int, int]] = []
        until, passed = end, route.passed
        while start < until and (child := self.roles.leading_child(thread.process, start, until)):
            if child.main in passed:
                break
            turns.append((child.main, max(start, child.start), until))
            until = turns[-1][1]
        if not turns:
            return False
        self._charge(thread, start, until, RUNNING, wait.stack, None, route)
        links = (*route.links, Link(thread, wait))
        handed_down = len(links) if route.leading else route.handed_down
        onward = route._replace(links=links, handed_down=handed_down)
        for child_thread, since, till in reversed(turns):
            gone = min(till, max(since, child_thread.end))
            self.walk(child_thread, since, gone, onward)
            self._charge(thread, gone, till, RUNNING, wait.stack, None, route)
        return True

    def _onward(self, thread: Thread, wait: Wait, other: Thread, route: Route) -> Route:
        """The route to `other`, for which `thread` waits."""
        stack, link = wait.stack, Link(thread, wait)
        leading, foreign, lock = False, route.foreign, route.lock
        activity = route.activity if stack.activity in (None, EXIT) else stack.activity
        ranks = {self.roles.rank_of(thread), self.roles.rank_of(other)}
        if wait.sort == waiting.GIL:
            # A library's thread that waits for a worker's GIL only adds to that worker's delay.
            is_helper = route.links and not stack.code and thread is not thread.process.main
            leading = route.leading
            lock = lock if is_helper or activity == IMPORT else lock or link
        elif wait.sort in _LOCKS:
            lock = lock or link
        elif wait.sort == waiting.COLLECTIVE or len(ranks - {None}) == 2:
            foreign, activity = True, None
        elif route.leading and self._hands_lead_on(thread, wait, other, route):
            leading = True
        elif other.process.program != thread.process.program or (route.leading and wait.pushes):
            foreign = True
        needs_result = not leading or "taking" in stack.traits
        return Route(
            links=(*route.links, link),
            handed_down=len(route.links) + 1 if leading else route.handed_down,
            leading=leading,
            foreign=foreign,
            activity=activity,
            for_loader=route.for_loader or "loader" in stack.traits,
            lock=lock,
            endless=route.endless or (wait.endless and needs_result),
            short_links=route.short_links,
        )

    def _hands_lead_on(self, thread: Thread, wait: Wait, other: Thread, route: Route) -> bool:
        stack = wait.stack
        if "parallel" in stack.traits or other.name.startswith("pt_autograd"):
            return True
        # A pool's own threads pass tasks and results between those that work.
        if route.links and not stack.code and (stack.is_plumbing or stack.worker_loop):
            return True
        is_below = thread.process in other.process.lineage()
        return (is_below or thread.process.is_worker) and self.roles.only_delegates(thread)
