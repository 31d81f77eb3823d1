"""A trace as threads with their waits, samples and file calls. Times are ns from its start."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from signal import SIGINT, SIGPIPE, SIGTERM
from typing import NamedTuple

import numpy as np

from .calls import Calls, Sum
from .file_table import File, Files
from .frames import NO_STACK, Stack, Stacks
from .libraries import LibraryCalls

MS = 1_000_000
SECOND = 1000 * MS
# A recording stops for one process after another, within this time.
RAGGED_END = 500 * MS


_SHELLS = re.compile(r"(ba|da|z|k|t?c)?sh|.*\.sh|slurm_script")
_LAUNCHERS = re.compile(
    r"time|timeout|make|xargs|srun|slurmstepd|torchrun|torch\.distributed\.(run|launch)"
    r"|mpi(run|exec)(\..*)?|(or|pr)te(run|d)|hydra_pmi_proxy"
)


class Exit(NamedTuple):
    status: int
    signal: int
    for_memory: bool


@dataclass(eq=False)
class Process:
    host: str
    pid: int
    app: str
    rank: int | None
    start: int = 0
    end: int = 0
    parent: Process | None = None
    children: list[Process] = field(default_factory=list)
    threads: list[Thread] = field(default_factory=list)
    # Whether the trace holds its beginning, and whether that was a fork with no exec.
    is_new: bool = False
    is_fork: bool = False
    exit: Exit | None = None
    # The CPUs that its cgroup may use, and for how long that was throttled.
    quota: float | None = None
    throttled: int = 0
    sums: list[Sum] = field(default_factory=list)
    # Whether its MPI calls were recorded, and the time in those that were summed.
    has_mpi: bool = False
    summed_mpi_ns: int = 0

    @cached_property
    def main(self) -> Thread:
        return next((t for t in self.threads if t.tid == self.pid), self.threads[0])

    @cached_property
    def team(self) -> list[Thread]:
        """Its threads, then those of its descendants."""
        return [thread for member in self.family() for thread in member.threads]

    @cached_property
    def is_launcher(self) -> bool:
        """A shell that became its program by exec may have kept its name, but not its ways."""
        if not _SHELLS.fullmatch(self.app):
            return bool(_LAUNCHERS.fullmatch(self.app))
        others = sum(child.end - child.start for child in self.children if not child.is_fork)
        subshells = sum(child.end - child.start for child in self.children if child.children)
        return 2 * max(others, subshells) > self.end - self.start

    @property
    def is_worker(self) -> bool:
        """Workers are named after the script that they work for."""
        parent = self.parent
        return bool(parent and not parent.is_launcher and (self.is_fork or parent.app == self.app))

    @property
    def program(self) -> str:
        """Its own app, or that of the process that it works for."""
        return next(process for process in self.lineage() if not process.is_worker).app

    @property
    def signal(self) -> int:
        return self.exit.signal if self.exit else 0

    @property
    def has_failed(self) -> bool:
        return bool(self.exit and (self.exit.signal or self.exit.status))

    @property
    def has_died(self) -> bool:
        """These signals are how a job ends its own workers."""
        return self.has_failed and self.signal not in (SIGINT, SIGPIPE, SIGTERM)

    @cached_property
    def _summed_spans(self) -> dict[int, Coverage]:
        times: Counter[tuple[int, int, int]] = Counter()
        for summed in self.sums:
            times[summed.kind, summed.start, summed.end] += summed.ns
        spans = defaultdict(list)
        for (kind, start, end), ns in sorted(times.items()):
            if ns > (end - start) // 100:
                spans[kind].append((start, end))
        return {kind: Coverage(found) for kind, found in spans.items()}

    def has_sums(self, kind: int, time: int) -> bool:
        """Whether summed calls of that kind took a part of its time about then."""
        spans = self._summed_spans.get(kind)
        return bool(spans and spans.within(time, time + 1))

    def family(self) -> list[Process]:
        """Itself and its descendants."""
        found = [self]
        for process in found:
            found += process.children
        return found

    def lineage(self) -> Iterator[Process]:
        process: Process | None = self
        while process:
            yield process
            process = process.parent


@dataclass(eq=False)
class Wait:
    start: int
    end: int
    is_sleep: bool = True
    call: str | None = None
    object: str | None = None
    peer: str | None = None
    address: str | None = None
    waker_kind: str | None = None
    waker_pid: int | None = None
    uninterruptible: bool = False
    stopped: bool = False
    unfinished: bool = False
    for_gil: bool = False
    file: File | None = None
    stack: Stack = NO_STACK
    waker: Thread | None = None
    gil_holder: Thread | None = None
    holder_pid: int | None = None
    # What waiting.py makes of it. A wait is endless if nothing that it waited for came.
    sort: str = ""
    endless: bool = False

    @property
    def pushes(self) -> bool:
        """It waits for room to hand something on, and so not for data."""
        return "putting" in self.stack.traits or (self.call or "").startswith(("write", "send"))


class Sample(NamedTuple):
    time: int
    stack: Stack
    call: str | None


class ShortSleeps(NamedTuple):
    total: int
    call: str | None
    waker_kind: str | None
    waker_pid: int | None
    waker: Thread | None


@dataclass(eq=False)
class Tally:
    start: int
    end: int
    running: int
    runnable: int
    short_runnable: int
    short_runnables: int
    major_faults: int
    minor_faults: int
    sleeps: list[ShortSleeps] = field(default_factory=list)


class Coverage:
    """How much of any span a sorted list of disjoint spans covers."""

    def __init__(self, spans: list[tuple[int, int]]):
        self._starts = [start for start, _ in spans]
        self._ends = [end for _, end in spans]
        self._sums = [0]
        for start, end in spans:
            self._sums.append(self._sums[-1] + end - start)

    def before(self, time: int) -> int:
        n = bisect_right(self._starts, time)
        return self._sums[n] - max(0, self._ends[n - 1] - time) if n else 0

    def within(self, start: int, end: int) -> int:
        return self.before(end) - self.before(start)


class Piece(NamedTuple):
    """A long wait, or a stretch between two for which one sample and one tally stand."""

    start: int
    end: int
    wait: Wait | None
    sample: Sample
    tally: Tally | None


NO_SAMPLE = Sample(0, NO_STACK, None)


@dataclass(eq=False)
class Thread:
    id: int
    process: Process
    tid: int
    start: int
    end: int
    load_calls: Callable[[int], Calls]
    name: str = ""
    cpus: str = ""
    waits: list[Wait] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    tallies: list[Tally] = field(default_factory=list)
    library: LibraryCalls = field(default_factory=LibraryCalls)

    @cached_property
    def calls(self) -> Calls:
        return self.load_calls(self.id)

    @property
    def is_watched(self) -> bool:
        return bool(self.tallies) or any(wait.call != MARKED for wait in self.waits[:1])

    @cached_property
    def off_cpu(self) -> Coverage:
        return Coverage([(wait.start, wait.end) for wait in self.waits])

    @cached_property
    def _wait_ends(self) -> list[int]:
        return [wait.end for wait in self.waits]

    @cached_property
    def _tally_ends(self) -> list[int]:
        return [tally.end for tally in self.tallies]

    @cached_property
    def _sample_ends(self) -> list[int]:
        """A sample stands for the running time that is nearer to it than to any other."""
        if len(self.samples) < 2:
            return []
        times = [sample.time for sample in self.samples]
        edges = sorted([times[0], times[-1], *(t for w in self.waits for t in (w.start, w.end))])
        awake = np.array([time - self.off_cpu.before(time) for time in times], float)
        at_edges = [time - self.off_cpu.before(time) for time in edges]
        return [int(t) for t in np.interp((awake[1:] + awake[:-1]) / 2, at_edges, edges)]

    def sample_at(self, time: int) -> Sample:
        if meeting := self.library.meeting_at(time):
            return Sample(time, meeting.stack, None)
        return self.samples[bisect_right(self._sample_ends, time)] if self.samples else NO_SAMPLE

    def waits_in(self, start: int, end: int) -> list[Wait]:
        first = bisect_right(self._wait_ends, start)
        found = self.waits[first : bisect_left(self._wait_ends, end) + 1]
        return found[:-1] if found and found[-1].start >= end else found

    def queued(self, start: int, end: int) -> int:
        """How much of the span went on long waits for a CPU."""
        waits = (wait for wait in self.waits_in(start, end) if not wait.is_sleep)
        return sum(min(end, wait.end) - max(start, wait.start) for wait in waits)

    def pieces(self, start: int, end: int) -> Iterator[Piece]:
        for wait in self.waits_in(start, end):
            yield from self._awake(start, wait.start)
            since, start = max(start, wait.start), min(end, wait.end)
            yield Piece(since, start, wait, self.sample_at(since), None)
        yield from self._awake(start, end)

    def _awake(self, start: int, end: int) -> Iterator[Piece]:
        while start < end:
            until, tally = self.library.next_edge(start, end), None
            if (n := bisect_right(self._sample_ends, start)) < len(self._sample_ends):
                until = min(until, self._sample_ends[n])
            if (n := bisect_right(self._tally_ends, start)) < len(self.tallies):
                tally = self.tallies[n] if self.tallies[n].start <= start else None
                until = min(until, tally.end if tally else self.tallies[n].start)
            yield Piece(start, until, None, self.sample_at(start), tally)
            start = until

    def stacks(self) -> Iterator[Stack]:
        yield from (wait.stack for wait in self.waits if wait.stack)
        yield from (sample.stack for sample in self.samples)
        yield from (call.stack for call in self.library.calls if call.stack)


# The `call` of a wait for data that only a region shows.
MARKED = "(marked)"


@dataclass(eq=False)
class Job:
    # When the trace begins, in ns since the epoch.
    origin: int
    end: int
    stacks: Stacks
    files: Files
    threads: dict[int, Thread]
    processes: list[Process]
    has_waits: bool
    has_stacks: bool
