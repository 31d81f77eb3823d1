"""Makes a `Job` of a trace's tables."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from ..trace import Trace
from . import libraries
from .calls import load_calls, load_sums
from .file_table import Files
from .frames import MPI_LIBRARY, NO_STACK, Stack, Stacks
from .job import MS, RAGGED_END, Exit, Job, Process, Sample, ShortSleeps, Tally, Thread, Wait
from .libraries import MEETING, LibraryCall, LibraryCalls


def load_job(trace: Trace) -> Job:
    return _Loader(trace).load()


class _Loader:
    def __init__(self, trace: Trace):
        self.trace, self.origin = trace, trace.value("SELECT origin FROM span")
        self.stacks, self.files = Stacks(), Files(trace)
        rows = self._rows("SELECT stack_key, stack FROM stacks")
        self.stack_of = {key: self.stacks.of(text) for key, text in rows}
        self.processes: dict[int, Process] = {}
        self.threads: dict[int, Thread] = {}

    def load(self) -> Job:
        self._load_processes()
        if self.trace.has_waits:
            self._load_waits()
            self._load_tallies()
            self._load_quotas()
        self._load_samples()
        if self.trace.has_libraries:
            self._load_library_calls()
        processes = list(self.processes.values())
        for process in processes:
            _find_lives(process)
        self._load_fates()
        end = max([1, *(process.end for process in processes)])
        has_waits = any(thread.is_watched for thread in self.threads.values())
        parts = self.stacks, self.files, self.threads, processes
        return Job(self.origin, end, *parts, has_waits, bool(self.stack_of))

    def _rows(self, query: str) -> list[Any]:
        return self.trace.db.execute(query.replace("$origin", str(self.origin))).fetchall()

    def _load_processes(self) -> None:
        rows = self._rows(
            "SELECT process, host, pid, app, mpi_rank, ppid FROM processes ORDER BY 1"
        )
        self.processes.update((row[0], Process(*row[1:5])) for row in rows)
        by_pid = {(process.host, process.pid): process for process in self.processes.values()}
        for number, host, *_, ppid in rows:
            process, parent = self.processes[number], by_pid.get((host, ppid))
            # Pids are used again, so parents may form a circle.
            if parent and process not in parent.lineage():
                process.parent = parent
                parent.children.append(process)
        if self.trace.has_sums:
            for number, summed in load_sums(self.trace, self.origin, self.files):
                self.processes[number].sums.append(summed)
        calls = load_calls(self.trace, self.origin, self.files, self.stack_of)
        for number, owner, tid, start, end in self._rows(
            """SELECT thread, process, tid,
                greatest(coalesce(min(born * scale), min(first * scale)), $origin) - $origin,
                greatest(least(max(died * scale), min(span.latest)), $origin)::BIGINT - $origin
            FROM parts, span GROUP BY thread, process, tid ORDER BY thread"""
        ):
            thread = Thread(number, self.processes[owner], tid, start, end, calls)
            self.threads[number] = thread
            thread.process.threads.append(thread)

    def _load_fates(self) -> None:
        by_pid = {(process.host, process.pid): process for process in self.processes.values()}
        for owner, name, start, ret, *ending in self._rows(
            """SELECT process, name, start - $origin, ret, coalesce(integer_arg(args, 'status'), 0),
                coalesce(integer_arg(args, 'signal'), 0), flag_arg(args, 'oom_killed')
            FROM records JOIN names USING (name_id)
            WHERE raw_kind = 'io' AND file_hash IS NULL AND name IN ('fork', 'exec', 'exit')
            ORDER BY name = 'exec', start"""
        ):
            process = self.processes[owner]
            if name == "exit":
                process.exit = Exit(*ending)
                for thread in process.threads:
                    thread.end = max(thread.start, min(thread.end, start))
                process.end = max(thread.end for thread in process.threads)
            elif name == "exec":
                process.is_new |= start < process.start + 1000 * MS
                process.is_fork = False
            elif child := by_pid.get((process.host, ret)):
                child.is_new = child.is_fork = True

    def _load_quotas(self) -> None:
        for owner, quota, throttled in self._rows(
            """SELECT process, min(cpu_quota_ns / cpu_period_ns),
                max(throttled_ns)::HUGEINT - min(throttled_ns)
            FROM process_states WHERE cpu_quota_ns > 0 AND cpu_period_ns > 0 GROUP BY process"""
        ):
            self.processes[owner].quota, self.processes[owner].throttled = quota, throttled or 0

    def _load_waits(self) -> None:
        by_tid = {(thread.process, thread.tid): thread for thread in self.threads.values()}
        for number, file, stack, waker, holder, *facts in self._rows(
            """SELECT thread, file, stack_key, waker_thread, gil_holder,
                start - $origin, finish - $origin, state = 'sleep', call, object, peer, address,
                waker, waker_pid, uninterruptible, stopped, unfinished,
                coalesce((args ->> 'lock') = 'gil', false)
            FROM waits ORDER BY thread, start, finish"""
        ):
            thread, wait = self.threads[number], Wait(*facts)
            wait.file, wait.stack = self.files.get(file), self.stack_of.get(stack, NO_STACK)
            wait.waker = self.threads.get(waker)
            wait.gil_holder = by_tid.get((thread.process, holder))
            if thread.waits:
                wait.start = max(wait.start, thread.waits[-1].end)
            if wait.start < wait.end:
                thread.waits.append(wait)

    def _load_tallies(self) -> None:
        by_start = {}
        for number, name, cpus, *facts in self._rows(
            """SELECT thread, name, cpus, start - $origin, finish - $origin,
                running_ns, runnable_ns, short_runnable_ns, short_runnables,
                major_faults, minor_faults
            FROM thread_times ORDER BY thread, start, finish"""
        ):
            thread, tally = self.threads[number], Tally(*facts)
            by_start[number, tally.start] = tally
            # Starts are rounded to microseconds, and lengths are not.
            if thread.tallies and tally.start < thread.tallies[-1].end + MS // 100:
                tally.start = thread.tallies[-1].end
            if tally.start < tally.end:
                thread.tallies.append(tally)
                thread.name, thread.cpus = name or "", cpus or ""
        for number, start, waker, *facts in self._rows(
            """SELECT thread, start - $origin, waker_thread, sum(total_ns), call, waker, waker_pid
            FROM short_sleeps GROUP BY ALL ORDER BY ALL"""
        ):
            if (number, start) in by_start:
                sleeps = ShortSleeps._make([*facts, self.threads.get(waker)])
                by_start[number, start].sleeps.append(sleeps)

    def _load_samples(self) -> None:
        for number, time, stack, call in self._rows(
            "SELECT thread, start - $origin, stack_key, call FROM samples ORDER BY ALL"
        ):
            sample = Sample(time, self.stack_of.get(stack, NO_STACK), call)
            self.threads[number].samples.append(sample)

    def _load_library_calls(self) -> None:
        for owner, summed in self._rows(
            """SELECT process, coalesce(sum(duration) FILTER (aggregated AND level = 'mpi'), 0)
            FROM library_records WHERE level <> 'hdf5' GROUP BY process"""
        ):
            process = self.processes[owner]
            process.has_mpi, process.summed_mpi_ns = True, summed
        calls = defaultdict(list)
        for number, start, end, sort, name, level, file, *rest in self._rows(libraries.QUERY):
            path = self.files[file].path if file is not None else None
            calls[number].append(LibraryCall(start, end, sort, name, level, path, *rest))
        for number, own in calls.items():
            self.threads[number].library = LibraryCalls(own)
            _give_meetings_stacks(self.threads[number], self.stacks)


def _give_meetings_stacks(thread: Thread, stacks: Stacks) -> None:
    """A sample in a meeting stands for that alone, and for later ones like it that have none."""

    def within(call: LibraryCall, stack: Stack) -> Stack:
        if "collective" in stack.traits:
            return stack
        return stacks.of(";".join(filter(None, (stack.text, f"{call.name} ({MPI_LIBRARY})"))))

    def is_mistaken(time: int, stack: Stack) -> bool:
        """The stack of a wait for nonblocking I/O is that of a wait for a message."""
        return "collective" in stack.traits and thread.library.at(time) is not None

    outside = []
    for sample in thread.samples:
        if call := thread.library.meeting_at(sample.time):
            call.stack = sample.stack and within(call, sample.stack)
        elif not is_mistaken(sample.time, sample.stack):
            outside.append(sample)
    thread.samples = outside
    for wait in thread.waits:
        middle = (wait.start + wait.end) // 2
        if call := thread.library.meeting_at(middle):
            call.stack = call.stack or (wait.stack and within(call, wait.stack))
            wait.stack = within(call, wait.stack)
        elif is_mistaken(middle, wait.stack):
            wait.stack = NO_STACK
    last: dict[str, Stack] = {}
    for call in thread.library.calls:
        if call.sort == MEETING:
            call.stack = last[call.name] = within(call, call.stack or last.get(call.name, NO_STACK))


def _find_lives(process: Process) -> None:
    """A trace's `end` comes some time after the last that it knows of the threads."""
    for thread in process.threads:
        if thread.tallies:
            thread.start = max(0, min(thread.start, thread.tallies[0].start))
            thread.end = max(thread.start, _last_known(thread))
    watched = [thread for thread in process.threads if thread.is_watched]
    process.start = process.main.start = min(thread.start for thread in process.threads)
    process.end = max(thread.end for thread in watched or process.threads)
    if not watched:
        process.main.end = process.end


def _last_known(thread: Thread) -> int:
    """A wait that began as the recording stopped may be in the last tally only."""
    tally = thread.tallies[-1]
    if not thread.waits:
        return tally.end
    last = thread.waits[-1]
    is_missing = tally.end - RAGGED_END < last.end < tally.end - 2 * tally.running - MS
    return last.end if last.unfinished or is_missing else max(last.end, tally.end)
