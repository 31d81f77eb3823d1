"""Tells a worker that is still starting from one that is at its tasks."""

from __future__ import annotations

from collections import defaultdict

from . import waiting
from .frames import IMPORT, START, Stack
from .job import MS, Job, Thread

# With no Python frames to go by, a new worker is taken to start for this much running time.
_FORK_TAKES, _EXEC_TAKES = 30 * MS, 400 * MS


class Starts:
    def __init__(self, job: Job):
        self._ready: dict[Thread, tuple[int, int]] = {}
        # A worker's function calls the initializer on an earlier line than it takes tasks.
        taking, calling = defaultdict(list), defaultdict(list)
        for stack in {stack for thread in job.threads.values() for stack in thread.stacks()}:
            if stack.worker_loop:
                frame, called = stack.worker_loop
                if called in ("get", "fetch", "run"):
                    taking[frame.name].append(frame.line)
                elif stack.code:
                    calling[frame.name].append(frame.line)
        self._task_lines = {
            **{loop: max(lines) for loop, lines in calling.items()},
            **{loop: min(lines) for loop, lines in taking.items()},
        }

    def is_starting(self, thread: Thread, time: int, stack: Stack) -> bool:
        process = thread.process
        if stack.worker_loop:
            return not self._is_at_task(stack)
        if not (process.is_new and process.is_worker and thread is process.main):
            return False
        if thread not in self._ready:
            self._ready[thread] = self._find_ready(thread)
        seen, guessed = self._ready[thread]
        return not self._is_at_task(stack) and time < (seen if stack.has_python else guessed)

    def _is_at_task(self, stack: Stack) -> bool:
        if stack.worker_loop:
            frame = stack.worker_loop[0]
            return frame.line >= self._task_lines.get(frame.name, 0)
        return bool(stack.code) and stack.activity not in (START, IMPORT)

    def _find_ready(self, thread: Thread) -> tuple[int, int]:
        """When a stack first shows it at a task, and when it was ready if stacks tell nothing."""
        guessed, left = thread.start, _FORK_TAKES if thread.process.is_fork else _EXEC_TAKES
        for start, end, wait, sample, _ in thread.pieces(thread.start, thread.end):
            if self._is_at_task(wait.stack if wait and wait.stack else sample.stack):
                return start, guessed
            if wait and wait.sort in (waiting.THREAD, waiting.PAUSE):
                left = 0
            if left > 0:
                guessed = end if wait else min(end, start + left)
                left -= 0 if wait else end - start
        return thread.end, guessed
