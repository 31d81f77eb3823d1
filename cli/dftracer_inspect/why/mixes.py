"""Divides the time between long waits, of which a trace has only sums and samples."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from . import waiting
from .calls import KINDS, kind_of_call
from .job import MS, Piece, Process, Sample, ShortSleeps, Tally, Thread, Wait

# Waking a thread on an idle CPU takes about this long, and is no contention.
_WAKE_UP_NS = 30_000


class Mix(NamedTuple):
    """Shares of a tally's time outside long waits and file calls. The rest is running."""

    queued: float = 0
    # The thread was off the CPU, but the events that say why are lost.
    missing: float = 0
    sleeps: tuple[tuple[ShortSleeps, float], ...] = ()


class Mixes:
    def __init__(self) -> None:
        self.of = cache(_mix)
        self._long_sleeps = cache(_long_sleeps)
        self._around_calls = cache(_around_calls)

    def as_wait(self, thread: Thread, piece: Piece, sleeps: ShortSleeps) -> Wait:
        """Short sleeps are taken to be like the nearest long one with the same call and waker."""
        start, end, _, sample, tally = piece
        waker = sleeps.waker and sleeps.waker.process
        times, waits = self._long_sleeps(thread, sleeps.call, waker)
        n = bisect_left(times, start)
        near = min(waits[max(0, n - 1) : n + 1], key=lambda w: abs(w.start - start), default=None)
        if near and (
            near.stack.activity == sample.stack.activity or abs(near.start - start) < 250 * MS
        ):
            return replace(near, waker=sleeps.waker, endless=False, gil_holder=None)
        wait = Wait(start, end, call=sleeps.call, stack=sample.stack, waker=sleeps.waker)
        wait.waker_kind, wait.waker_pid = sleeps.waker_kind, sleeps.waker_pid
        if not sleeps.call:
            wait.sort = waiting.UNCLEAR
        elif sleeps.call == "fault":
            wait.sort = "read" if tally and tally.major_faults else waiting.MEMORY
        else:
            # A sample shows where the thread ran, which says nothing of a lock that it slept on.
            wait.sort = waiting.sort_of(thread, wait, is_own_stack=False)
        return wait

    def file_work(self, thread: Thread, sample: Sample, times: list[int]) -> tuple[str, float]:
        """The kind of file call that a sample was in or about, and its share of the running."""
        kind = file_work_of(sample)
        if kind and _has_calls(thread, sample, kind, times):
            return kind, self._around_calls(thread)[kind]
        return "", 0


def _mix(thread: Thread, tally: Tally) -> Mix:
    in_calls, awake = [0] * len(KINDS), 0
    for piece in thread.pieces(tally.start, tally.end):
        if not piece.wait:
            awake += piece.end - piece.start
            in_calls = [a + b for a, b in zip(in_calls, thread.calls.times(piece.start, piece.end))]
    if (rest := awake - sum(in_calls)) <= 0:
        return Mix()
    queued = max(0, tally.short_runnable - _WAKE_UP_NS * tally.short_runnables) * rest / awake
    known = tally.running + tally.short_runnable + sum(sleeps.total for sleeps in tally.sleeps)
    amounts = []
    # A sleep in a recorded call is in that call's time already.
    for sleeps in sorted(tally.sleeps, key=lambda sleeps: sleeps.waker is not None):
        left = sleeps.total
        for n in _kinds_around(thread, sleeps):
            counted = min(in_calls[n], left)
            in_calls[n], left = in_calls[n] - counted, left - counted
        amounts.append((sleeps, left))
    missing = max(0, awake - known - sum(in_calls))
    missing = missing if missing > 2 * MS else 0
    whole = max(rest, queued + missing + sum(ns for _, ns in amounts))
    shares = tuple((sleeps, ns / whole) for sleeps, ns in amounts if ns > whole / 200)
    return Mix(queued / whole, missing / whole, shares)


def _kinds_around(thread: Thread, sleeps: ShortSleeps) -> list[int]:
    """The kinds of recorded calls that these sleeps may lie in."""
    if not sleeps.call:
        return list(range(len(KINDS)))
    has_faults = sleeps.call == "fault" and "major_fault" in thread.calls.names.values()
    has_faults |= sleeps.call in ("fault", *waiting.MEMORY_CALLS) and thread.calls.has_page_ins
    kind = "read" if has_faults else kind_of_call(sleeps.call)
    return [KINDS.index(kind)] if kind else []


def _long_sleeps(
    thread: Thread, call: str | None, waker: Process | None
) -> tuple[list[int], list[Wait]]:
    def is_alike(wait: Wait) -> bool:
        # A long wait for the GIL ends by a timeout, and the short one after it by the holder.
        by = thread.process if wait.sort == waiting.GIL else wait.waker and wait.waker.process
        return wait.is_sleep and wait.call == call and not wait.unfinished and by is waker

    waits = list(filter(is_alike, thread.waits))
    return [wait.start for wait in waits], waits


def file_work_of(sample: Sample) -> str | None:
    return kind_of_call(sample.call) or sample.stack.file_work


def _has_calls(thread: Thread, sample: Sample, kind: str, times: list[int]) -> bool:
    """A sample in `read` may also be of a pipe or a socket."""
    n = KINDS.index(kind)
    return bool(times[n]) or thread.process.has_sums(n, sample.time)


def _around_calls(thread: Thread) -> dict[str, float]:
    """A quick call costs more than its own time: there is the way into the kernel, and the library.

    Samples measure it all. This gives what that adds, as a share of the time outside calls for
    which such samples stand.
    """
    sampled, timed, rest = ({kind: 0 for kind in KINDS} for _ in range(3))
    for start, end, wait, sample, _ in thread.pieces(thread.start, thread.end):
        if not wait:
            times = thread.calls.times(start, end)
            for kind, ns in zip(KINDS, times):
                timed[kind] += ns
                if kind == file_work_of(sample) and _has_calls(thread, sample, kind, times):
                    sampled[kind] += end - start
                    rest[kind] += end - start - sum(times)
    return {kind: min(1, max(0, sampled[kind] - timed[kind]) / (rest[kind] or 1)) for kind in KINDS}
