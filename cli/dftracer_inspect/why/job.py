"""A trace as threads with their waits, samples and file calls. Times are ns from its start."""

from __future__ import annotations

import json
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..trace import Trace
from .calls import Calls, File, load_calls
from .frames import NO_STACK, Stack, Stacks

MS = 1_000_000
SECOND = 1000 * MS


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
    # The args of its `exit`, if it ended.
    exit: dict[str, object] | None = None
    # The CPUs that its cgroup may use, and for how long that was throttled.
    quota: float | None = None
    throttled: int = 0

    @property
    def main(self) -> Thread:
        return next((t for t in self.threads if t.tid == self.pid), self.threads[0])

    @property
    def has_failed(self) -> bool:
        return bool(self.exit and (self.exit.get("signal") or self.exit.get("status")))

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


class Sample(NamedTuple):
    time: int
    stack: Stack
    call: str | None


class ShortSleeps(NamedTuple):
    total: int
    number: int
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
    calls: Calls
    name: str = ""
    cpus: str = ""
    waits: list[Wait] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    tallies: list[Tally] = field(default_factory=list)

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
        return self.samples[bisect_right(self._sample_ends, time)] if self.samples else NO_SAMPLE

    def waits_in(self, start: int, end: int) -> list[Wait]:
        first = bisect_right(self._wait_ends, start)
        found = self.waits[first : bisect_left(self._wait_ends, end) + 1]
        return found[:-1] if found and found[-1].start >= end else found

    def pieces(self, start: int, end: int) -> Iterator[Piece]:
        for wait in self.waits_in(start, end):
            yield from self._awake(start, wait.start)
            since, start = max(start, wait.start), min(end, wait.end)
            yield Piece(since, start, wait, self.sample_at(since), None)
        yield from self._awake(start, end)

    def _awake(self, start: int, end: int) -> Iterator[Piece]:
        while start < end:
            until, tally = end, None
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


# The `call` of a wait for data that only a region shows.
MARKED = "(marked)"


class Job:
    def __init__(self, trace: Trace):
        self.stacks = Stacks()
        self.origin, latest = trace.db.execute("SELECT origin, latest FROM span").fetchall()[0]
        self.end = max(latest - self.origin, 1)
        self.files = {
            number: File(*rest)
            for number, *rest in trace.db.execute(
                "SELECT file, path, mount, fstype FROM files"
            ).fetchall()
        }
        self._stack_of = {
            key: self.stacks.of(text)
            for key, text in trace.db.execute("SELECT stack_key, stack FROM stacks").fetchall()
        }
        self._trace = trace
        self.threads: dict[int, Thread] = {}
        self.processes = self._load_processes()
        self._load_waits()
        self._load_tallies()
        self._load_samples()
        self.has_waits = any(thread.is_watched for thread in self.threads.values())
        self.has_stacks = bool(self._stack_of)
        self.renames = self._load_renames()
        for process in self.processes:
            process.start = min(thread.start for thread in process.threads)
            process.end = max(thread.end for thread in process.threads)
            process.main.start = process.start
            if not self.has_waits:
                process.main.end = process.end
            self.end = max(self.end, process.end)

    def _rows(self, query: str) -> list[tuple]:  # type: ignore[type-arg]
        return self._trace.db.execute(query.replace("$origin", str(self.origin))).fetchall()

    def _load_processes(self) -> list[Process]:
        rows = self._rows(
            "SELECT process, host, pid, app, mpi_rank, ppid FROM processes ORDER BY 1"
        )
        processes = {row[0]: Process(*row[1:5]) for row in rows}
        calls = load_calls(self._trace, self.origin, self.files, self._stack_of)
        for number, owner, tid, start, end in self._rows(
            """SELECT thread, process, tid, greatest(0, coalesce(min(born * scale), 0) - $origin),
                greatest(0, max(died * scale)::BIGINT - $origin)
            FROM parts GROUP BY ALL ORDER BY thread"""
        ):
            thread = Thread(number, processes[owner], tid, start, end, calls(number))
            self.threads[number] = thread
            thread.process.threads.append(thread)
        by_pid = {(process.host, process.pid): process for process in processes.values()}
        for number, host, *_, ppid in rows:
            process, parent = processes[number], by_pid.get((host, ppid))
            # Pids are used again, so parents may form a circle.
            if parent and process not in parent.lineage():
                process.parent = parent
                parent.children.append(process)
        for owner, name, start, ret, args in self._rows(
            """SELECT process, name, start - $origin, ret, args FROM records JOIN names USING (name_id)
            WHERE raw_kind = 'io' AND file_hash IS NULL AND name IN ('fork', 'exec', 'exit')
            ORDER BY start"""
        ):
            process = processes[owner]
            if name == "exit":
                ended = json.loads(args or "{}")
                process.exit = ended if isinstance(ended, dict) else {}
            elif name == "exec":
                process.is_new |= start < process.main.start + SECOND
                process.is_fork = False
            elif child := by_pid.get((process.host, ret)):
                child.is_new = child.is_fork = True
        for owner, quota, throttled in self._rows(
            """SELECT process, min(cpu_quota_ns / cpu_period_ns),
                max(throttled_ns)::HUGEINT - min(throttled_ns)
            FROM process_states WHERE cpu_quota_ns > 0 AND cpu_period_ns > 0 GROUP BY process"""
        ):
            processes[owner].quota, processes[owner].throttled = quota, throttled or 0
        return list(processes.values())

    def _load_waits(self) -> None:
        by_tid = {(t.process, t.tid): t for t in self.threads.values()}
        for number, file, stack, waker, holder, *facts in self._rows(
            """SELECT thread, file, stack_key, waker_thread, gil_holder,
                start - $origin, finish - $origin, state = 'sleep', call, object, peer, address,
                waker, waker_pid, uninterruptible, stopped, unfinished,
                coalesce((args ->> 'lock') = 'gil', false)
            FROM waits ORDER BY thread, start, finish"""
        ):
            thread, wait = self.threads[number], Wait(*facts)
            wait.file, wait.stack = self.files.get(file), self._stack_of.get(stack, NO_STACK)
            wait.waker = self.threads.get(waker)
            wait.gil_holder = by_tid.get((thread.process, holder))
            if thread.waits:
                wait.start = max(wait.start, thread.waits[-1].end)
            if wait.start < wait.end:
                thread.waits.append(wait)

    def _load_tallies(self) -> None:
        by_start = {}
        for number, name, cpus, *facts in self._rows(
            """SELECT thread, name, cpus, start - $origin, finish - $origin, running_ns, runnable_ns,
                short_runnable_ns, short_runnables, major_faults, minor_faults
            FROM thread_times ORDER BY thread, start, finish"""
        ):
            thread, tally = self.threads[number], Tally(*facts)
            by_start[number, tally.start] = tally
            if thread.tallies:
                # Starts are rounded to microseconds, and lengths are not.
                before = thread.tallies[-1].end
                tally.start = before if tally.start < before + MS // 100 else tally.start
            if tally.start < tally.end:
                thread.tallies.append(tally)
                thread.name, thread.cpus = name or "", cpus or ""
                thread.end = max(thread.end, tally.end)
        for number, start, waker, total, count, call, kind, pid in self._rows(
            """SELECT thread, start - $origin, waker_thread, sum(total_ns), sum(count), call, waker,
                waker_pid FROM short_sleeps GROUP BY ALL ORDER BY ALL"""
        ):
            if (number, start) in by_start:
                sleeps = ShortSleeps(total, count, call, kind, pid, self.threads.get(waker))
                by_start[number, start].sleeps.append(sleeps)

    def _load_samples(self) -> None:
        for number, time, stack, call in self._rows(
            "SELECT thread, start - $origin, stack_key, call FROM samples ORDER BY ALL"
        ):
            sample = Sample(time, self._stack_of.get(stack, NO_STACK), call)
            self.threads[number].samples.append(sample)

    def _load_renames(self) -> dict[str, str]:
        return dict(
            self._rows(
                """SELECT path, file_notes.name FROM (
                    SELECT file, start, key_of(args ->> 'newpath_hash') AS renamed FROM records
                    WHERE name_id IN (SELECT name_id FROM names WHERE name = 'rename') AND ret = 0) r
                JOIN files USING (file) JOIN file_notes ON file_notes.file = renamed AND tag = 'FH'
                ORDER BY start"""
            )
        )
