"""Whom a wait was for, when it has no waker: it timed out, or had not ended."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from . import waiting
from .calls import KINDS, LOCK
from .job import MS, Process, Thread, Wait
from .roles import Roles

# What a thread did during the wait. The higher, the likelier it is the one that was waited for.
_IDLE, _WAITS, _RESTS, _WORKS, _BLOCKED = range(5)
_BLOCKING = (*KINDS, waiting.MUTEX, waiting.FILE_LOCK, waiting.NO_FILE, waiting.STOPPED)


class Suspects:
    def __init__(self, roles: Roles):
        self._roles = roles
        self._ranked = cache(self._rank)
        # Who was seen at a pipe or socket: waiting there, or waking one who did.
        self._at_object: dict[tuple[str, str], dict[Process, None]] = defaultdict(dict)
        self._fed_from_outside: set[tuple[str, str]] = set()
        for thread in roles.job.threads.values():
            for wait in thread.waits:
                if wait.object:
                    key = thread.process.host, wait.object
                    self._at_object[key][thread.process] = None
                    if wait.waker:
                        self._at_object[key][wait.waker.process] = None
                    elif wait.waker_pid:
                        self._fed_from_outside.add(key)

    def awaited(self, thread: Thread, wait: Wait, passed: set[Thread]) -> Thread | None:
        ranked = self._ranked(thread, wait)
        return next((other for other in ranked if other not in passed), None)

    def dead_worker(self, thread: Thread, wait: Wait, awaited: Thread | None) -> Process | None:
        """A worker that died explains an endless wait, unless another is at work or blocked."""
        if awaited and self._suspicion(awaited, (wait.start + wait.end) // 2, wait.end) >= _WORKS:
            return None
        dead = [p for p in thread.process.family()[1:] if p.has_died and (p.signal or p.is_worker)]
        # Those that were killed with the job did not make it wait.
        dead = [p for p in dead if not thread.process.exit or p.end < wait.end - 200 * MS]
        return max(dead, key=lambda process: process.end, default=None)

    def _rank(self, thread: Thread, wait: Wait) -> list[Thread]:
        if wait.sort == waiting.FILE_LOCK:
            return self._lock_holders(thread, wait)
        start, end, found = wait.start, wait.end, []
        for group in self._groups(thread, wait):
            scored = [
                (self._suspicion(other, start, end), self._roles.activity(other, start, end), other)
                for other in group
                if other is not thread and _lives_at(other, end)
            ]
            scored.sort(key=lambda entry: entry[:2], reverse=True)
            found += [other for suspicion, _, other in scored if suspicion > _IDLE]
        return found

    def _groups(self, thread: Thread, wait: Wait) -> Iterator[list[Thread]]:
        """The threads that could end the wait, from the likeliest."""
        process, end = thread.process, wait.end
        if wait.sort in (waiting.MUTEX, waiting.GIL):
            is_shared = "shared_lock" in wait.stack.traits
            others = (process.parent or process).team if is_shared else process.threads
            # Whoever waits for the same lock does not hold it.
            yield [
                other
                for other in others
                if not any(w.address == wait.address for w in other.waits_in(end - MS, end))
            ]
            return
        for name in filter(None, (wait.object, wait.peer)):
            ends = self._at_object.get((process.host, name), {})
            yield [t for other in ends if other is not process for t in other.threads]
            if (process.host, name) in self._fed_from_outside:
                return
        is_for_child = wait.call in waiting.CHILD_CALLS or "supervising" in wait.stack.traits
        yield process.team[len(process.threads) if is_for_child else 0 :]
        if process.parent and not process.is_worker and (wait.object or "").startswith("pipe:"):
            yield [sibling.main for sibling in process.parent.children]

    def _suspicion(self, thread: Thread, start: int, end: int) -> int:
        end = max(start + 1, min(end, thread.end))
        activity, waits = self._roles.activity(thread, start, end), thread.waits_in(start, end)
        last = waits[-1] if waits else None
        if activity < (end - start) // 20:
            if last and last.endless and last.pushes:
                return _WAITS
            if not last or not last.stack.code:
                return _IDLE
            return _RESTS if last.stack.worker_loop else _WAITS
        if last and last.endless and last.sort in _BLOCKING and last.start < (start + end) // 2:
            return _BLOCKED
        paused = sum(wait.end - wait.start for wait in waits if wait.sort == waiting.PAUSE)
        return _RESTS if paused > activity * 0.9 else _WORKS

    def _lock_holders(self, thread: Thread, wait: Wait) -> list[Thread]:
        """By the kernel's word, or else the last other process to have locked the file."""
        others = [p for p in self._roles.job.processes if p is not thread.process]
        if pid := wait.holder_pid or wait.waker_pid:
            return [p.main for p in others if (p.host, p.pid) == (thread.process.host, pid)]
        locked = []
        for other in (t for process in others for t in process.threads if t.end > wait.start):
            calls = other.calls
            locks = (calls.kind == LOCK) & ~calls.failed & ~calls.unfinished
            for n in (locks & (calls.end < wait.end)).nonzero()[0][-20:]:
                if calls[n].file == wait.file:
                    locked.append((calls[n].end, other))
        return [max(locked, key=lambda pair: pair[0])[1]] if locked else []


def _lives_at(thread: Thread, time: int) -> bool:
    """The recording of a process that has not exited may just have stopped sooner."""
    is_recorded_less = thread is thread.process.main and not thread.process.exit
    return thread.start < time and (is_recorded_less or time <= thread.end + 50 * MS)


def has_lost_task(thread: Thread, wait: Wait) -> bool:
    """For a wait with no suspect: it wants a result from worker processes, and none has a task."""
    return bool(wait.stack.traits & {"pool", "from_process"}) and not thread.process.is_worker
