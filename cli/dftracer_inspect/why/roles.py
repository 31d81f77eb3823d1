"""Who leads a job, who only launches or collects, who is a rank, and whom a thread waits for."""

from __future__ import annotations

from collections import defaultdict
from functools import cache

from . import waiting
from .calls import KINDS, LOCK
from .frames import EXIT, IMPORT, START, Stack
from .job import MS, Coverage, Job, Process, Thread, Wait

# A thread that works for less of its time than this only hands work out.
LEAST_WORK = 0.03
_LAUNCHERS = {
    *("sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "time", "timeout", "make", "xargs"),
    *("srun", "slurmstepd", "slurm_script", "mpirun", "mpiexec", "orterun", "orted", "prterun"),
    *("prted", "mpiexec.hydra", "hydra_pmi_proxy", "torchrun"),
}
# At the end of a pipeline, these only pass a job's log on.
_LOG_FILTERS = {"tee", "cat", "ts", "grep", "sed", "awk", "gawk", "mawk", "logger", "tail"}
_BLOCKED = (waiting.MUTEX, waiting.FILE_LOCK, waiting.NO_FILE, waiting.STOPPED, waiting.MEMORY)


class Roles:
    def __init__(self, job: Job, stepping: list[Thread]):
        """`stepping` are the threads that have marked steps."""
        self.job = job
        for name in ("only_delegates", "in_collectives", "_busy", "_helpers", "_sleeps_at"):
            setattr(self, name, cache(getattr(self, name)))
        self._task_lines = self._find_task_lines()
        self._by_object: dict[tuple[str, str], set[Thread]] = defaultdict(set)
        for thread in job.threads.values():
            for wait in thread.waits:
                if wait.object:
                    self._by_object[thread.process.host, wait.object].add(thread)
        self.ranks = self._find_ranks()
        self._rank_of = {member: rank for rank in self.ranks for member in rank.process.family()}
        self.leader = self._find_leader(stepping)

    def rank_of(self, thread: Thread) -> Thread | None:
        """The leading thread of the rank that it belongs to."""
        return self._rank_of.get(thread.process)

    def number_of(self, thread: Thread) -> int | None:
        rank = self.rank_of(thread)
        numbers = {other.process.rank for other in self.ranks}
        if rank and len(numbers) < len(self.ranks):
            # torch.multiprocessing starts its ranks in order, and tells them no number.
            on_one_host = len({other.process.host for other in self.ranks}) == 1
            return self.ranks.index(rank) if on_one_host else None
        return (rank or thread).process.rank

    def is_launcher(self, process: Process) -> bool:
        return process.app in _LAUNCHERS or process.app.endswith(".sh")

    def only_delegates(self, thread: Thread) -> bool:
        """It hands work to its threads or children, and does next to none itself."""
        process = thread.process
        if process.children and self.is_launcher(process):
            return True
        if not thread.is_watched or not (process.children or len(process.threads) > 1):
            return False
        worked = waited = 0.0
        for start, end, wait, sample, tally in thread.pieces(thread.start, thread.end):
            stack = wait.stack if wait and wait.is_sleep else sample.stack
            if "loader" in stack.traits:
                return False
            if stack.activity in (IMPORT, START, EXIT) or wait and wait.sort == waiting.CPU:
                continue
            if wait and wait.sort in (waiting.THREAD, waiting.GIL, waiting.UNCLEAR):
                waited += end - start
            elif wait or not stack.is_plumbing:
                # Without stacks, a launcher's start looks like work.
                is_start = not (wait or stack or waited) and process.is_new
                worked += 0 if is_start else end - start
        return worked < LEAST_WORK * (worked + waited)

    def is_starting(self, stack: Stack) -> bool:
        """A worker is in its loop's function, but has not reached the loop."""
        if not stack.worker_loop:
            return False
        frame = stack.worker_loop[0]
        return frame.line < self._task_lines.get((frame.place, frame.function), 0)

    def _find_task_lines(self) -> dict[tuple[str, str], int]:
        seen = defaultdict(set)
        for stack in {stack for t in self.job.threads.values() for stack in t.stacks()}:
            if stack.worker_loop:
                frame, called = stack.worker_loop
                if called in ("get", "fetch", "run", "__enter__") or stack.code:
                    seen[frame.place, frame.function].add(
                        (not stack.code or called == "fetch", frame.line)
                    )
        return {
            loop: min([line for sure, line in lines if sure] or [max(line for _, line in lines)])
            for loop, lines in seen.items()
        }

    def in_collectives(self, thread: Thread) -> Coverage:
        return Coverage(
            [
                (start, end)
                for start, end, wait, sample, _ in thread.pieces(thread.start, thread.end)
                if (
                    wait.sort in (waiting.COLLECTIVE, waiting.OUTSIDE)
                    if wait and wait.is_sleep
                    else "collective" in sample.stack.traits
                )
                or wait
                and not wait.stack
                and self._leads_to_network(thread, wait)
            ]
        )

    def _leads_to_network(self, thread: Thread, wait: Wait) -> bool:
        waker = wait.waker
        return bool(waker and waker.process is thread.process and "gloo" in waker.name)

    def _find_ranks(self) -> list[Thread]:
        found: list[Process] = []
        coming = [process for process in self.job.processes if not process.parent]
        while coming:
            process = coming.pop()
            talks = any("collective" in stack.traits for stack in process.main.stacks())
            numbers = {member.rank for member in process.family()} - {None}
            launches = process.children and (len(numbers) > 1 or self.only_delegates(process.main))
            if (
                not launches
                and process.app not in _LAUNCHERS
                and (talks or numbers == {process.rank})
            ):
                found.append(process)
                # A rank may have forked the others.
                coming += [c for c in process.children if talks and self._talks(c)]
            else:
                coming += process.children
        # A rank's script may run several programs. The longest stands for it.
        longest: dict[object, Process] = {}
        for process in sorted(found, key=lambda p: (p.app not in _LOG_FILTERS, p.end - p.start)):
            longest[process if self._talks(process) else process.rank] = process
        ranks = sorted(longest.values(), key=lambda p: (p.rank or 0, p.host, p.start // MS, p.pid))
        return [self._working_thread(process) for process in ranks] if len(ranks) > 1 else []

    def _talks(self, process: Process) -> bool:
        return any("collective" in stack.traits for stack in process.main.stacks())

    def _working_thread(self, process: Process) -> Thread:
        if self.only_delegates(process.main):
            return max(process.threads, key=lambda t: self.activity(t, t.start, t.end))
        return process.main

    def _find_leader(self, stepping: list[Thread]) -> Thread:
        if self.ranks:
            return self._leading_rank()
        if stepping:
            return stepping[0]
        roots = [process for process in self.job.processes if not process.parent]

        def weight(root: Process) -> tuple[bool, int]:
            family = [p for p in root.family() if p.app not in _LAUNCHERS]
            threads = [thread for process in family for thread in process.threads]
            return bool(family), sum(self.activity(t, t.start, t.end) for t in threads)

        root = max(roots, key=weight)
        while not self.job.has_waits and root.app in _LAUNCHERS and root.children:
            root = max(root.children, key=lambda child: (child.end - child.start, weight(child)))
        return root.main

    def _leading_rank(self) -> Thread:
        """The rank that is held up most. The one that holds it up would look healthy."""

        def held_up(rank: Thread) -> float:
            waits = (waiting.PAUSE, waiting.ACCELERATOR, waiting.COLLECTIVE, waiting.OUTSIDE)
            lost = sum(wait.end - wait.start for wait in rank.waits if wait.sort not in waits)
            lost += 0 if rank.is_watched else sum(rank.calls.times(rank.start, rank.end))
            return 2 * self.in_collectives(rank).within(rank.start, rank.end) + lost

        def waits_share(rank: Thread) -> float:
            waited = self.in_collectives(rank).within(rank.start, rank.end)
            return waited / max(1, rank.end - rank.start)

        ranks = sorted(self.ranks, key=held_up, reverse=True)
        # One rank that waits while all the others work hands their work out.
        if len(ranks) > 2 and waits_share(ranks[0]) > 0.9 and waits_share(ranks[1]) < 0.2:
            return ranks[1]
        return ranks[0]

    def latest_rank(self, waiter: Thread, start: int, end: int) -> Thread | None:
        """The rank that spent most of the span outside collectives."""
        others = [rank for rank in self.ranks if rank is not self.rank_of(waiter)]
        return min(
            (rank for rank in others if rank.is_watched),
            key=lambda rank: self.in_collectives(rank).within(start, end),
            default=None,
        )

    def _busy(self, thread: Thread) -> Coverage:
        idle = (waiting.THREAD, waiting.UNCLEAR)
        return Coverage(
            [
                (wait.start, wait.end)
                for wait in thread.waits
                if wait.sort in idle
                or wait.sort in (waiting.PAUSE, waiting.OUTSIDE, waiting.MUTEX, waiting.COLLECTIVE)
                and (not wait.stack.code if wait.stack else thread is not thread.process.main)
            ]
        )

    def activity(self, thread: Thread, start: int, end: int) -> int:
        """How long it did anything in the span but wait for work."""
        start, end = max(start, thread.start), min(end, thread.end)
        if start >= end:
            return 0
        if not thread.is_watched:
            return sum(thread.calls.times(start, end))
        return end - start - self._busy(thread).within(start, end)

    def leading_child(self, process: Process, start: int, end: int) -> Process | None:
        """Of a launcher's children in the span, the one that ends last, or a pipeline's last."""
        children = [child for child in process.children if child.start < end and child.end > start]

        def standing(child: Process) -> tuple[bool, bool, bool, int, int]:
            threads = [thread for member in child.family() for thread in member.threads]
            life = child.end - child.start
            busy = max(self.activity(thread, child.start, child.end) for thread in threads)
            is_filter = child.app in _LOG_FILTERS and busy < LEAST_WORK * life
            is_last = child.end >= last - 50 * MS
            return not is_filter, is_last, busy > life // 1000, child.start // MS, child.pid

        last = max((min(child.end, end) for child in children), default=0)
        return max(children, key=standing, default=None)

    def _helpers(self, process: Process) -> list[Thread]:
        return [thread for member in process.family() for thread in member.threads]

    def _sleeps_at(self, thread: Thread, call: str | None, target: str | None) -> list[Wait]:
        return [
            wait
            for wait in thread.waits
            if wait.waker_kind == "thread"
            and (wait.call, wait.object or wait.address) == (call, target)
        ]

    def awaited(
        self, thread: Thread, wait: Wait, start: int, end: int, passed: set[Thread]
    ) -> Thread | None:
        """Whom a wait that nobody ended was for: the likeliest, by what the others were doing."""
        process = thread.process
        if wait.sort == waiting.FILE_LOCK:
            return self._lock_holder(thread, wait)
        groups = []
        if wait.sort == waiting.MUTEX:
            # Whoever waits for the same lock does not hold it.
            shared = "multiprocessing/synchronize" in wait.stack.text
            groups.append(
                [
                    other
                    for other in (
                        self._helpers(process.parent or process) if shared else process.threads
                    )
                    if not any(w.address == wait.address for w in other.waits_in(end - 1, end))
                ]
            )
        else:
            if wait.object:
                ends = [
                    self._by_object.get((process.host, o or ""), ())
                    for o in (wait.object, wait.peer)
                ]
                earlier = self._sleeps_at(thread, wait.call, wait.object)
                others = [t for side in ends for t in side] + [w.waker for w in earlier if w.waker]
                groups.append(
                    [
                        t
                        for other in others
                        for t in other.process.threads
                        if t.process is not process
                    ]
                )
                if earlier and not others[len(ends[0]) + len(ends[1]) :]:
                    return None
            helpers = self._helpers(process)
            if wait.call in waiting.CHILD_CALLS:
                helpers = [t for t in helpers if t.process is not process]
            groups.append(helpers)
            if (
                wait.object
                and wait.object.startswith("pipe:")
                and process.parent
                and not process.is_fork
            ):
                groups.append([sibling.main for sibling in process.parent.children])
        for group in groups:
            others = [t for t in group if t not in passed and t.start < end and t.end >= end - MS]
            best = max(others, key=lambda t: self._suspicion(t, start, end), default=None)
            if best and self._suspicion(best, start, end)[0]:
                return best
        return None

    def has_lost_task(self, thread: Thread, wait: Wait) -> bool:
        """It waits for a result from its workers, and none of them has a task."""
        is_worker = any(stack.worker_loop for stack in thread.stacks())
        is_child = thread.process.parent and thread.process.parent.app == thread.process.app
        return bool(wait.stack.traits & {"pool", "from_process"}) and not is_worker and not is_child

    def _suspicion(self, thread: Thread, start: int, end: int) -> tuple[int, int, int]:
        """One that is blocked for good comes before one that works, and that before one that rests."""
        activity = self.activity(thread, start, end)
        wait = next(iter(thread.waits_in(start, end)[-1:]), None)
        if activity < (end - start) // 20:
            in_own_code = wait and wait.stack.code and not wait.stack.worker_loop
            has_task = wait and wait.stack.code and wait.stack.worker_loop
            return 2 if has_task else 1 if in_own_code else 0, activity, -thread.id
        if wait and wait.endless and wait.sort in (*KINDS, *_BLOCKED) and wait.start <= start:
            return 4, activity, -thread.id
        paused = sum(
            w.end - w.start for w in thread.waits_in(start, end) if w.sort == waiting.PAUSE
        )
        return 2 if paused > activity * 0.9 else 3, activity, -thread.id

    def _lock_holder(self, thread: Thread, wait: Wait) -> Thread | None:
        """By the kernel's word, or else the last other process to have locked the file."""
        others = [p for p in self.job.processes if p.host == thread.process.host]
        if pid := wait.holder_pid or wait.waker_pid:
            return next((process.main for process in others if process.pid == pid), None)
        latest: tuple[int, Thread | None] = (-1, None)
        for other in (t for p in others for t in p.threads if t is not thread):
            calls = other.calls
            locks = (
                (calls.kind == LOCK) & ~calls.failed & ~calls.unfinished & (calls.end < wait.end)
            )
            for n in locks.nonzero()[0][:-20:-1]:
                if calls[n].file == wait.file and other.end > wait.start:
                    latest = max(latest, (calls[n].end, other), key=lambda pair: pair[0])
                    break
        return latest[1]
