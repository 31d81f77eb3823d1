"""Finds checkpoints that no library's frame gives away: large writes that come back."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from . import waiting
from .calls import WRITE
from .charges import Charge, total
from .files import shape
from .job import MS, Coverage, Job, Thread
from .result import OWN_WORK, UNKNOWN

_LEAST_BYTES = 256 << 10
# Files that are written more often than this are the job's output.
_LEAST_GAP = 200 * MS
_HALF_SAMPLE = 10 * MS
_USUAL_NAME = re.compile(r"ckpt|che?c?kpo?i?n?t|snapshot|restart|\.(pth?|safetensors)\b")
_LIKELY_NAME = re.compile(r"state|model|weights")
_PART_OF_SAVE = (OWN_WORK, UNKNOWN, "write", "metadata", "loader_cpu", "memory", "cpu_contention")


class Save(NamedTuple):
    start: int
    end: int
    path: str
    # Whether it began with an open. A file that stays open is a log, or the job's output.
    is_whole: bool


def _written_files(job: Job, thread: Thread) -> list[Save]:
    """Each stretch of calls on one file, from an open or a break to the next."""
    calls = thread.calls
    writes = (calls.kind == WRITE) & (calls.file >= 0)
    sizes = np.bincount(calls.file[writes], calls.size[writes])
    opens, found = calls.named("open"), []
    order = np.flatnonzero(np.isin(calls.file, np.flatnonzero(sizes >= _LEAST_BYTES)))
    order = order[np.argsort(calls.file[order], kind="stable")]
    is_apart = calls.start[order][1:] - calls.end[order][:-1] >= _LEAST_GAP
    # A file that is opened for each save may be long in the making.
    is_apart &= np.bincount(calls.file[order], opens[order])[calls.file[order][1:]] < 2
    cuts = np.flatnonzero(opens[order][1:] | (np.diff(calls.file[order]) != 0) | is_apart) + 1
    for own in np.split(order, cuts):
        if calls.size[own][writes[own]].sum() >= _LEAST_BYTES:
            # A later look at the file, or its removal, is no part of writing it.
            late = calls.start[own] > calls.end[own[writes[own]][-1]] + 10 * MS
            path = job.files[calls.file[own[0]]].path
            start, end = int(calls.start[own[0]]), int(calls.end[own[~late][-1]])
            found.append(Save(start, end, path, bool(opens[own[0]])))
    return sorted(found)


def _series(written: list[Save]) -> list[Save]:
    by_shape: dict[str, list[Save]] = defaultdict(list)
    for save in written:
        by_shape[shape(save.path)].append(save)
    found = []
    for name, saves in by_shape.items():
        ending = "/".join(name.lower().split("/")[-2:])
        gaps = sorted(after.start - before.end for before, after in zip(saves, saves[1:]))
        if not gaps:
            is_state = saves[0].is_whole and bool(_USUAL_NAME.search(ending))
        elif sum(gaps) < (saves[-1].end - saves[0].start) / 10:
            is_state = False
        else:
            paths = {save.path for save in saves}
            is_rewritten = 2 * len(paths) <= sum(save.is_whole for save in saves) + 1
            is_likely = is_rewritten or bool(_LIKELY_NAME.search(ending))
            is_rare = bool(np.median(np.diff([save.start for save in saves])) >= _LEAST_GAP)
            is_state = bool(_USUAL_NAME.search(ending)) or (is_likely and is_rare)
        found += saves * is_state
    return sorted(found)


def mark_checkpoints(job: Job, charges: list[Charge]) -> None:
    by_thread: dict[Thread, list[Charge]] = defaultdict(list)
    for charge in charges:
        by_thread[charge.thread].append(charge)
    for thread, own in by_thread.items():
        if any(charge.state == "write" for charge in own):
            _mark(thread, own, _series(_written_files(job, thread)))


def _began(thread: Thread, save: Save) -> int:
    """A save may be serialised in memory just before its file is opened."""
    start, samples = save.start, thread.samples
    for n in reversed(range(bisect_left(samples, (start,)))):
        time, stack, _ = samples[n]
        has_slept = any(wait.is_sleep for wait in thread.waits_in(time, start))
        if has_slept or start - time > _LEAST_GAP or "serialising" not in stack.traits:
            break
        start = time
    # Its first sample also stands for the time before it.
    return start - _HALF_SAMPLE * (start < save.start)


def _mark(thread: Thread, charges: list[Charge], saves: list[Save]) -> None:
    spans: list[tuple[int, int]] = []
    for save in saves:
        if (start := max(_began(thread, save), spans[-1][1] if spans else 0)) < save.end:
            spans.append((start, save.end))
    saving = Coverage(spans)

    def is_inside(charge: Charge) -> bool:
        least = 0 if charge.state == "write" else (charge.end - charge.start) / 2
        return saving.within(charge.start, charge.end) > least

    inside = list(filter(is_inside, charges))
    # A job that goes on with its steps meanwhile is writing its output.
    stepping = (waiting.PAUSE, waiting.ACCELERATOR)
    if total(charge for charge in inside if charge.state in stepping) >= total(inside) / 2:
        return
    functions = _saving_functions(thread, spans, saving)
    serialising = [c for c in charges if any(f.name in functions for f in c.stack.own_frames)]
    for charge in inside + serialising:
        if charge.kind in _PART_OF_SAVE:
            charge.kind = "checkpoint"


def _saving_functions(
    thread: Thread, spans: list[tuple[int, int]], saving: Coverage
) -> set[tuple[str, str]]:
    """The user's functions that write the file, and that the job leaves between two saves."""
    seen = [(sample.time, sample.stack) for sample in thread.samples]
    seen += [(wait.start, wait.stack) for wait in thread.waits if wait.stack]
    found = {
        f.name for time, stack in seen if saving.within(time, time + 1) for f in stack.own_frames
    }
    ends = [end for _, end in spans]
    left_in: dict[tuple[str, str], set[int]] = defaultdict(set)
    for time, stack in seen:
        gap = bisect_right(ends, time)
        if stack.own_frames and 0 < gap < len(spans) and time < spans[gap][0]:
            for function in found - {frame.name for frame in stack.own_frames}:
                left_in[function].add(gap)
    return {function for function, gaps in left_in.items() if 2 * len(gaps) >= len(spans)}
