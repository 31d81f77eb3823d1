"""Who leads a job, who only launches or collects, and who is a rank."""

from __future__ import annotations

from functools import cache

import numpy as np

from . import waiting
from .calls import Ints
from .frames import EXIT, IMPORT, RANK_THREADS, START
from .job import MS, Coverage, Job, Piece, Process, Thread, Wait

# A thread that works for less of its time than this only hands work out. One that takes no steps
# on an accelerator may also add up the results.
_LEAST_WORK, _MOST_GATHERING = 0.03, 0.1
# At the end of a pipeline, these only pass a job's log on.
_LOG_FILTERS = {"tee", "cat", "ts", "grep", "sed", "awk", "gawk", "mawk", "logger", "tail"}
_FOR_WORK = (waiting.THREAD, waiting.UNCLEAR)
_FOR_RANKS = (waiting.COLLECTIVE, waiting.OUTSIDE)


class Roles:
    def __init__(self, job: Job, stepping: list[Thread]):
        """`stepping` are the threads that have marked steps."""
        self.job = job
        self.only_delegates = cache(self._only_delegates)
        self.in_collectives = cache(_in_collectives)
        self._resting = cache(_resting)
        self._standing = cache(self._standing_of)
        self._lives = cache(_lives_of_children)
        self._talkers = set(filter(_has_talked, job.processes))
        self._talking_broods = {(p.parent, p.app) for p in self._talkers}
        self.ranks = self._find_ranks()
        by_depth = sorted(self.ranks, key=lambda rank: len([*rank.process.lineage()]))
        self._rank_of = {member: rank for rank in by_depth for member in rank.process.family()}
        self.leader = self._leading_rank() if self.ranks else self._find_leader(stepping)

    def rank_of(self, thread: Thread) -> Thread | None:
        """The leading thread of the rank that it belongs to."""
        return self._rank_of.get(thread.process)

    def number_of(self, thread: Thread) -> int | None:
        rank = self.rank_of(thread)
        if rank and len({other.process.rank for other in self.ranks}) < len(self.ranks):
            # torch.multiprocessing starts its ranks in order, and sets no variable.
            on_one_host = len({other.process.host for other in self.ranks}) == 1
            return self.ranks.index(rank) if on_one_host else None
        return (rank or thread).process.rank

    def activity(self, thread: Thread, start: int, end: int) -> int:
        """How long it did anything in the span but wait for work."""
        start, end = max(start, thread.start), min(end, thread.end)
        if start >= end:
            return 0
        if not thread.is_watched:
            return sum(thread.calls.times(start, end))
        return end - start - self._resting(thread).within(start, end)

    def _only_delegates(self, thread: Thread) -> bool:
        """It hands work to its threads or children, and does next to none itself in between."""
        process = thread.process
        if process.children and process.is_launcher:
            return True
        waits = [wait for wait in thread.waits if wait.sort in _FOR_WORK]
        if not thread.is_watched or not waits or len(process.team) == 1:
            return False
        long_waits = [w for w in waits if w.end - w.start > 10 * MS] or waits
        since = long_waits[0].start if process.is_new else thread.start
        until = long_waits[-1].end if process.exit else thread.end
        worked = waited = stepped = 0
        for start, end, wait, sample, _ in thread.pieces(since, until):
            stack = wait.stack if wait and wait.is_sleep else sample.stack
            if "loader" in stack.traits:
                return False
            if wait and wait.sort in _FOR_WORK:
                waited += end - start
            elif wait and wait.sort in (waiting.CPU, waiting.GIL):
                continue
            elif stack.activity not in (IMPORT, START, EXIT) and not stack.is_plumbing:
                worked += end - start
                stepped += (end - start) * bool(wait or "accelerator" in stack.traits)
        whole = worked + waited
        return stepped < _LEAST_WORK * whole and worked < _MOST_GATHERING * whole

    def _find_ranks(self) -> list[Thread]:
        found: list[Process] = []
        coming = [process for process in self.job.processes if not process.parent]
        while coming:
            process = coming.pop()
            numbers = {member.rank for member in process.family()} - {None}
            talkers = [child for child in process.children if self._talks(child)]
            launches = process.is_launcher or len(numbers) > 1
            launches |= bool(talkers) and self.only_delegates(process.main)
            if launches or not (self._talks(process) or numbers == {process.rank}):
                coming += process.children
            else:
                found.append(process)
                coming += talkers
        # A rank's script may run several programs. The longest stands for it.
        longest: dict[object, Process] = {}
        for process in sorted(found, key=lambda p: (p.app not in _LOG_FILTERS, p.end - p.start)):
            longest[process if self._talks(process) else process.rank] = process
        talking = {process.rank for process in found if self._talks(process)}
        ranks = [p for p in longest.values() if self._talks(p) or p.rank not in talking]
        ranks.sort(key=lambda p: (p.rank or 0, p.host, p.start if p.is_new else 0, p.pid))
        return [self._working_thread(process) for process in ranks] if len(ranks) > 1 else []

    def _talks(self, process: Process) -> bool:
        """A rank that never came to a collective is known by its like, on any host."""
        if process in self._talkers:
            return True
        has_like = (process.parent, process.app) in self._talking_broods
        life = process.end - process.start
        return has_like and self.activity(process.main, process.start, process.end) > life / 2

    def _working_thread(self, process: Process) -> Thread:
        if self.only_delegates(process.main) and not self._talks(process):
            return max(process.threads, key=lambda t: self.activity(t, t.start, t.end))
        return process.main

    def _find_leader(self, stepping: list[Thread]) -> Thread:
        if stepping and not self.job.has_waits:
            return stepping[0]

        def weight(root: Process) -> tuple[bool, int]:
            threads = [thread for thread in root.team if not thread.process.is_launcher]
            return bool(threads), sum(self.activity(t, t.start, t.end) for t in threads)

        root = max((process for process in self.job.processes if not process.parent), key=weight)
        while not self.job.has_waits and root.is_launcher and root.children:
            root = max(root.children, key=lambda child: (child.end - child.start, weight(child)))
        return root.main

    def _leading_rank(self) -> Thread:
        """The rank that is held up most. The one that holds it up would look healthy."""

        def for_others(rank: Thread) -> int:
            return self.in_collectives(rank).within(rank.start, rank.end)

        def held_up(rank: Thread) -> int:
            own = (waiting.PAUSE, waiting.ACCELERATOR, *_FOR_RANKS)
            lost = sum(wait.end - wait.start for wait in rank.waits if wait.sort not in own)
            lost += 0 if rank.is_watched else sum(rank.calls.times(rank.start, rank.end))
            return 2 * for_others(rank) + lost

        ranks = sorted(self.ranks, key=held_up, reverse=True)
        first, second = (for_others(rank) / max(1, rank.end - rank.start) for rank in ranks[:2])
        # One rank that waits while all the others work hands their work out.
        return ranks[1] if len(ranks) > 2 and first > 0.9 and second < 0.2 else ranks[0]

    def latest_rank(self, waiter: Thread, start: int, end: int) -> Thread | None:
        """The rank that a call names, or else the one that was longest outside collectives."""
        own = self.rank_of(waiter)

        def waited(rank: Thread) -> int:
            # In a collective write, the others wait for the rank that does the writing.
            in_files = sum(rank.calls.times(start, end)) if rank.library else 0
            return max(0, self.in_collectives(rank).within(start, end) - in_files)

        seen = [r for r in self.ranks if r is not own and (r.is_watched or r.process.has_mpi)]
        call = waiter.library.at(start)
        if call and call.partner is not None:
            # If the partner is itself waiting, the cause lies with a third.
            for rank in seen:
                if rank.process.rank == call.partner and 2 * waited(rank) < end - start:
                    return rank
        return min(seen, key=waited, default=None)

    def leading_child(self, process: Process, start: int, end: int) -> Process | None:
        """Of a launcher's children in the span, the one that ends last, or a pipeline's last."""
        lives = self._lives(process)
        alive = np.flatnonzero((lives[0] < end) & (lives[1] > start))
        children = [process.children[n] for n in alive]
        children = [child for child in children if self._standing(child)[0]] or children
        last = max((min(child.end, end) for child in children), default=0)
        ending = (child for child in children if child.end >= last - 50 * MS)
        return max(ending, key=self._standing, default=None)

    def _standing_of(self, child: Process) -> tuple[bool, bool, int, int]:
        life = child.end - child.start
        busy = max(self.activity(thread, child.start, child.end) for thread in child.team)
        is_filter = child.app in _LOG_FILTERS and busy < _MOST_GATHERING * life
        return not is_filter, busy > life // 1000, child.start if child.is_new else 0, child.pid


def _lives_of_children(process: Process) -> Ints:
    return np.array([(child.start, child.end) for child in process.children]).reshape(-1, 2).T


def _has_talked(process: Process) -> bool:
    if process.has_mpi:
        return True
    return any(RANK_THREADS.match(thread.name) for thread in process.threads) or any(
        "collective" in stack.traits for stack in process.main.stacks()
    )


def _in_collectives(thread: Thread) -> Coverage:
    def is_in_one(piece: Piece) -> bool:
        wait = piece.wait
        if not wait or not wait.is_sleep:
            return "collective" in piece.sample.stack.traits
        return wait.sort in _FOR_RANKS

    pieces = thread.pieces(thread.start, thread.end)
    return Coverage([(piece.start, piece.end) for piece in pieces if is_in_one(piece)])


def _resting(thread: Thread) -> Coverage:
    """Its waits for work, and the waits of a library's own threads."""

    def rests(wait: Wait) -> bool:
        is_users = bool(wait.stack.code) if wait.stack else thread is thread.process.main
        may_rest = wait.sort in (waiting.PAUSE, waiting.MUTEX, *_FOR_RANKS)
        return wait.sort in _FOR_WORK or (may_rest and not is_users)

    return Coverage([(wait.start, wait.end) for wait in thread.waits if rests(wait)])
