"""The part of the critical path that one cause took: who, where, how often, and with what room."""

from __future__ import annotations

import math
import signal
from collections.abc import Callable
from functools import cached_property

from .. import units
from ..units import plural
from .charges import Charge, commonest, total, weigh
from .cpus import Room, room_of
from .files import FileUse, file_use
from .frames import LOAD, NO_STACK, Frame, Stack
from .job import MS, SECOND, Process, Thread
from .result import OWN_WORK, Cause, Steps
from .roles import Roles

_SIGNALS = {known.value: known.name for known in signal.Signals}
_TORCH_WORKER = "pt_data_worker"


def duration(ns: float) -> str:
    return units.seconds(ns / SECOND)


def how_it_ended(process: Process) -> str:
    if process.exit and process.exit.for_memory:
        return "was killed for lack of memory"
    if process.signal:
        return f"was killed by {_SIGNALS.get(process.signal, f'signal {process.signal}')}"
    return f"exited with status {process.exit.status}" if process.exit else "is gone"


def best_stack(charges: list[Charge]) -> Stack:
    """The commonest stack at the commonest line of the user's."""
    charges = [charge for charge in charges if not charge.is_borrowed]
    code = commonest(charges, lambda charge: charge.stack.code)
    there = [charge for charge in charges if charge.stack.code == code]
    if total(there) < total(charge for charge in charges if charge.stack) / 10:
        there = charges
    return commonest(there, lambda charge: charge.stack) or NO_STACK


def at_code(stack: Stack) -> str:
    return f", at {stack.code}" if stack.code else ""


def in_library(stack: Stack) -> str:
    return f" in {stack.callee.function}" if stack.callee else ""


def either(workers: str | None, advice: str) -> str:
    text = f"{workers}; or {advice}." if workers else f"{advice}."
    return text[0].upper() + text[1:]


def _trade(thread: Thread) -> object:
    """The same for the workers of one pool or loader."""
    is_main = thread is thread.process.main
    if is_main and thread.name == _TORCH_WORKER:
        return _TORCH_WORKER
    seen = (stack for stack in thread.stacks() if stack.worker_loop or stack.code)
    stack = next(seen, NO_STACK)
    loop = stack.worker_loop[0] if stack.worker_loop else next(iter(stack.own_frames), None)
    return is_main, len([*thread.process.lineage()]), loop.name if loop else thread.name


class Evidence:
    """The functions that word a cause may replace `stack`, `where`, and the fields of `cause`."""

    def __init__(
        self, kind: str, period: list[Charge], roles: Roles, steps: Steps | None, is_stall: bool
    ):
        self.kind, self.period, self.roles, self.steps = kind, period, roles, steps
        self.job, self.is_stall = roles.job, is_stall
        self.charges = [charge for charge in period if charge.kind == kind]
        self.ns, self.whole = total(self.charges), total(period)
        self.start = period[0].at
        self.cause = Cause(kind, self.ns / self.whole, self.ns / SECOND, "", "")
        self._weights = weigh(self.charges, lambda charge: charge.thread)
        self.busiest = self._weights[0][0]
        self.blame(self.busiest)
        self.stack = best_stack(
            [charge for charge in self.charges if charge.thread in self.workers]
        )
        self.where: str | None = None

    def blame(self, thread: Thread) -> None:
        self.blamed = thread
        self.cause.host, self.cause.pid = thread.process.host, thread.process.pid
        self.cause.rank = self.roles.number_of(thread)

    def part(self, test: Callable[[Charge], object]) -> float:
        return total(filter(test, self.charges)) / self.ns

    def gain(self) -> str:
        share = self.cause.share
        if share > 0.95:
            return f"That saves at most {duration(self.ns)} of {duration(self.whole)}."
        return f"At best, the job gets {1 / (1 - share):.{1 + (share < 0.2)}f} times as fast."

    def name_of(self, thread: Thread) -> str:
        process, rank = thread.process, self.roles.rank_of(thread)
        number = self.roles.number_of(thread) if rank else None
        has_hosts = len({other.host for other in self.job.processes}) > 1
        ids = f"pid {process.pid}" + (f" on {process.host}" if has_hosts else "")
        if number is None:
            name = f"{process.app} ({ids})"
        elif rank and rank.process is process:
            name = f"rank {number} ({ids})"
        else:
            name = f"{process.app} ({ids}) of rank {number}"
        return name if thread is process.main else f"thread {thread.tid} of {name}"

    @cached_property
    def _peers(self) -> list[Thread]:
        """The threads that have the same job as the busiest."""
        trade, rank = _trade(self.busiest), self.roles.rank_of(self.busiest)
        kin = (t for t in self.job.threads.values() if self.roles.rank_of(t) is rank)
        return [thread for thread in kin if _trade(thread) == trade]

    @cached_property
    def workers(self) -> list[Thread]:
        """Those of them that had a fair part in the cause."""
        least, peers = self._weights[0][1] / 10, set(self._peers)
        return [thread for thread, ns in self._weights if ns >= least and thread in peers]

    @cached_property
    def team(self) -> int:
        """How many of them lived at one time."""
        middle = (self.busiest.start + self.busiest.end) // 2
        return max(1, sum(thread.start <= middle <= thread.end for thread in self._peers))

    @cached_property
    def is_in_workers(self) -> bool:
        thread = self.busiest
        own = [charge for charge in self.charges if charge.thread is thread]
        link = commonest(own, lambda charge: charge.first_wait)
        if link and 2 * total(charge for charge in own if charge.first_wait) > total(own):
            is_rank = thread is self.roles.rank_of(thread)
            return not is_rank and link.thread.process.program == thread.process.program
        return any(stack.worker_loop for stack in thread.stacks())

    @cached_property
    def is_uneven(self) -> bool:
        """Of workers that are equally busy and deliver in turn, often only the first is awaited."""
        if not (self.is_in_workers and len(self.workers) == 1 < self.team):
            return False
        span = int(self.start), int(self.start + self.whole)
        own = self.roles.activity(self.busiest, *span)
        others = sum(self.roles.activity(thread, *span) for thread in self._peers) - own
        return self.is_stall or others < 0.7 * own * (self.team - 1)

    def who(self) -> str:
        thread = self.busiest
        if not self.is_in_workers:
            return f"in {self.name_of(thread)}"
        noun = "worker" if thread is thread.process.main else "thread"
        if thread.name == _TORCH_WORKER or "loader" in self.stack.traits:
            noun = f"loader {noun}"
        rank = self.roles.number_of(thread) if self.roles.rank_of(thread) else None
        of_rank = "" if rank is None else f" of rank {rank}"
        if self.team > 1 and not self.is_uneven:
            return f"in {plural(self.team, noun)}{of_rank}"
        return f"in {noun} {thread.tid}{of_rank}" + f", one of {self.team}" * self.is_uneven

    def waiters(self) -> list[str]:
        """Says where the job itself waits, when that is for another rank, or the job hangs.

        Also when the thread that it waits for runs none of the user's code.
        """
        link = commonest(self.charges, lambda charge: charge.first_wait)
        if not link or link.thread is self.busiest or self.where is not None:
            return []
        if self.roles.rank_of(link.thread) is not self.roles.rank_of(self.busiest):
            return [f"{self.ranks_waiting()} for it{at_code(link.wait.stack)}"]
        waits = f"{self.name_of(link.thread)} waits for it{at_code(link.wait.stack)}"
        return [waits] if self.is_stall or (link.wait.stack.code and not self.stack.code) else []

    @property
    def code(self) -> Frame | None:
        link = commonest(self.charges, lambda charge: charge.first_wait)
        return self.stack.code or (link.wait.stack.code if link else None)

    def ranks_waiting(self) -> str:
        if len(self.roles.ranks) > 2:
            return "the other ranks wait"
        return f"{self.name_of(self.roles.leader)} waits"

    @cached_property
    def room(self) -> Room:
        return room_of(self.job, self.workers, self.start, self.start + self.whole)

    def files(self, *kinds: str) -> FileUse:
        use = file_use(self.job, self.charges, kinds)
        self.cause.file = use.place
        return use

    def more_workers(self, needs_cpu: bool) -> str | None:
        """Advice on workers, if there are CPUs for them, and work to hide this cause behind."""
        own = total(charge for charge in self.period if charge.kind == OWN_WORK)
        waited = total(c for c in self.period if c.for_data or c.kind == self.kind)
        is_once = self.part(lambda charge: charge.activity == LOAD and not charge.for_data) > 0.5
        if own < self.whole / 50 or is_once or self.is_uneven or not self.job.has_waits:
            return None
        if self.part(lambda c: c.route.foreign) > 0.5 and not self.roles.rank_of(self.busiest):
            return None
        room, have = self.room, self.team if self.is_in_workers else 0
        if room.spare < 0.7 if needs_cpu else room.running > 0.8 * room.limit:
            return None
        needed = math.ceil(max(have, 1) * waited / own + have)
        if needs_cpu and needed > (fit := have + int(room.spare + 0.3)):
            return f"{plural(fit, 'worker')} would use the idle CPUs, and hide part of it"
        return f"{plural(needed, 'worker')} would hide it" + " by loading ahead" * (not have)

    def stretches(self) -> list[float]:
        """When each stretch of this cause began."""
        stretches: list[list[float]] = []
        between = math.inf
        for charge in self.period:
            if charge.kind == self.kind:
                if between > 15 * MS:
                    stretches.append([charge.at, 0])
                stretches[-1][1] += charge.ns
                between = 0
            elif charge.kind == OWN_WORK:
                between += charge.ns
        # A sample also stands for some slivers of running time in the steps around it.
        least = max(ns for _, ns in stretches) / 10
        return [start for start, ns in stretches if ns >= least]

    def how_often(self, starts: list[float]) -> str:
        if len(starts) < 2:
            return f"once: {duration(self.ns)}"
        gaps = sorted(after - before for before, after in zip(starts, starts[1:]))
        times = self.steps.starts_s if self.steps and self.steps.source != "stacks" else []
        steps = sum(starts[0] <= time * SECOND < starts[-1] for time in times) / len(gaps)
        every = plural(round(steps), "step") if steps >= 2 else duration(gaps[len(gaps) // 2])
        return f"every {every}: {duration(self.ns / len(starts))} each"
