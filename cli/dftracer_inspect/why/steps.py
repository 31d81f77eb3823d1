"""Finds a training job's steps: from its regions, or else from hand-offs and stacks."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .. import training
from ..trace import Trace
from . import waiting
from .calls import READ
from .charges import Charge, total, weigh
from .frames import EXIT, IMPORT
from .job import MARKED, MS, SECOND, Job, Thread, Wait
from .result import OWN_WORK, Steps

_LEAST_STEPS = 3


class Marked(NamedTuple):
    start: int
    duration: int
    wait: int


def marked_steps(trace: Trace, job: Job) -> dict[Thread, list[Marked]]:
    if not trace.value("SELECT EXISTS (FROM names WHERE kind = 'region')"):
        return {}
    query = "SELECT thread, start, duration, coalesce(wait, 0) FROM steps ORDER BY thread, start"
    if trace.value("SELECT EXISTS (FROM duckdb_tables() WHERE table_name = 'steps')"):
        rows = trace.db.execute(query).fetchall()
    else:
        trace.db.begin()
        try:
            training.find_markers(trace, [])
            training.find_steps(trace)
            rows = trace.db.execute(query).fetchall()
        finally:
            trace.db.rollback()
    found: dict[Thread, list[Marked]] = {}
    for thread, start, duration, wait in rows:
        found.setdefault(job.threads[thread], []).append(Marked(start - job.origin, duration, wait))
    return found


def add_marked_waits(marked: dict[Thread, list[Marked]]) -> None:
    for thread, steps in marked.items():
        if not thread.is_watched:
            for step in steps:
                start = max(step.start, thread.waits[-1].end if thread.waits else 0)
                if start < step.start + step.wait:
                    thread.waits.append(Wait(start, step.start + step.wait, call=MARKED))


def find_steps(
    charges: list[Charge], marked: dict[Thread, list[Marked]], leader: Thread
) -> Steps | None:
    # Behind a launcher, the path leads to the thread that takes the steps.
    leading = weigh(charges, lambda charge: charge.thread if charge.route.leading else None)
    leader = next((t for t, _ in leading if t in marked or _loads(t)), leader)
    if leader in marked:
        return _as_steps("regions", *zip(*_merged(marked[leader])))
    source, fetches = _fetches(leader, charges)
    # A thread that prefetches has one marked fetch for each step of the leader's.
    for thread, steps in marked.items():
        if thread.process is leader.process and len(steps) > len(fetches):
            source, fetches = "hand-offs", [step.start + step.wait for step in steps]
    fetches = [time for time in fetches if time < charges[-1].until]
    if len(fetches) < _LEAST_STEPS:
        return None
    durations = [after - before for before, after in zip(fetches, fetches[1:])]
    ends = charges[-1].until
    durations.append(min(ends - fetches[-1], sorted(durations)[len(durations) // 2]))
    waited = [0.0] * len(fetches)
    for charge in charges:
        n = bisect_right(fetches, charge.at + charge.ns / 2) - 1
        if charge.for_data and n >= 0:
            waited[n] = min(durations[n], waited[n] + charge.ns)
    return _as_steps(source, fetches, durations, waited)


def _as_steps(source: str, *columns: Sequence[float]) -> Steps:
    return Steps(source, *([ns / SECOND for ns in column] for column in columns))


def _loads(thread: Thread) -> bool:
    return len(thread.calls.hand_offs) > 0 or any("loader" in s.traits for s in thread.stacks())


def _merged(steps: list[Marked]) -> list[Marked]:
    """Zipped loaders mark a fetch each, with next to no work between them."""
    work = sorted(step.duration - step.wait for step in steps)[len(steps) * 9 // 10]
    found: list[Marked] = []
    for step in steps:
        last = found[-1] if found else None
        if last and last.wait and last.duration - last.wait < min(MS, work / 20):
            before = step.start - last.start
            found[-1] = Marked(last.start, before + step.duration, before + step.wait)
        else:
            found.append(step)
    return found


def _fetches(leader: Thread, charges: list[Charge]) -> tuple[str, list[float]]:
    """When each fetch began. Fetches with no work between them are one, as with zipped loaders."""
    work, fetch, delivery = range(3)
    calls = leader.calls
    handed = calls.hand_offs.tolist()
    marks: list[tuple[float, int]] = [(time, delivery) for time in handed]
    loads_itself = not handed and any("loader" in stack.traits for stack in leader.stacks())
    for sample in leader.samples:
        if sample.stack.activity not in (IMPORT, EXIT) and sample.stack:
            marks.append((sample.time, fetch if "loader" in sample.stack.traits else work))
    for wait in leader.waits:
        if "loader" in wait.stack.traits:
            marks.append((wait.start, fetch))
        elif wait.sort in (waiting.PAUSE, waiting.ACCELERATOR, waiting.COLLECTIVE):
            marks.append((wait.start, work))
    for charge in charges:
        link = next((link for link in charge.route.links if link.thread is leader), None)
        if (
            link
            and link.wait.sort == waiting.THREAD
            and charge.for_data
            and not charge.route.foreign
        ):
            marks.append((link.wait.start, fetch))
    if loads_itself:
        marks += [(time, fetch) for time in calls.start[calls.kind == READ][:200_000].tolist()]
    # A step may compute for less than the time between two samples.
    for before, after in zip(handed, handed[1:]):
        if after - before - leader.off_cpu.within(before, after) > 4 * MS:
            marks.append((_amid_longest_run(leader, before, after), work))
    found: list[tuple[float, bool]] = []
    is_fetching = False
    for time, mark in sorted(marks):
        if mark != work and not is_fetching:
            found.append((time, False))
        if mark == delivery:
            found[-1] = found[-1][0], True
        is_fetching = mark != work
    if handed:
        # A fetch that only finds the loader exhausted delivers nothing.
        return "hand-offs", [time for time, delivered in found if delivered]
    elsewhere = _handed_to_another_thread(leader)
    if len(elsewhere) > len(found):
        return "hand-offs", elsewhere
    has_work = any(charge.kind == OWN_WORK for charge in charges)
    waits = total(charge for charge in charges if charge.for_data) > total(charges) / 20
    return "stacks", [time for time, _ in found] if has_work and (waits or loads_itself) else []


def _amid_longest_run(thread: Thread, start: int, end: int) -> float:
    edges = [
        start,
        *(t for w in thread.waits_in(start, end) if w.is_sleep for t in (w.start, w.end)),
        end,
    ]
    since, until = max(zip(edges[::2], edges[1::2]), key=lambda run: run[1] - run[0])
    return (since + until) / 2


def _handed_to_another_thread(leader: Thread) -> list[float]:
    """A thread that prefetches, or pins memory, takes one batch for each step of the leader's."""
    times = np.sort(np.concatenate([thread.calls.hand_offs for thread in leader.process.threads]))
    own = (waiting.PAUSE, waiting.ACCELERATOR, waiting.COLLECTIVE)
    rests = [wait.start for wait in leader.waits if wait.sort in own]
    # Tensors of one batch arrive together, with no new step of the leader's between them.
    apart = (np.diff(np.searchsorted(rests, times)) > 0) if rests else np.diff(times) > 5 * MS
    return [float(time) for time in times[np.append(True, apart)[: len(times)]]]
