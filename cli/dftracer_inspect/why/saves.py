"""Finds checkpoints that no library's frame gives away: large writes that come back."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from .calls import WRITE
from .charges import Charge, total
from .files import final_name, shape
from .job import MS, Coverage, Job, Thread
from .result import OWN_WORK, UNKNOWN

_LEAST_BYTES = 256 << 10
# Files that are written more often than this are the job's output.
_LEAST_GAP = 200 * MS
_USUAL_NAME = re.compile(
    r"ckpt|che?c?kpo?i?n?t|snapshot|restart|\.(pth?|safetensors)\b", re.IGNORECASE
)
_PART_OF_SAVE = (OWN_WORK, UNKNOWN, "write", "metadata", "loader_cpu", "memory", "cpu_contention")


class Save(NamedTuple):
    start: int
    end: int
    size: int
    path: str


def _written_files(job: Job, thread: Thread) -> list[Save]:
    """Each stretch from a file's open to the last call on it before the next open."""
    calls = thread.calls
    writes = (calls.kind == WRITE) & (calls.file >= 0)
    sizes = np.bincount(calls.file[writes], calls.size[writes])
    opens, found = calls.named("open"), []
    order = np.flatnonzero(np.isin(calls.file, np.flatnonzero(sizes >= _LEAST_BYTES)))
    order = order[np.argsort(calls.file[order], kind="stable")]
    cuts = np.flatnonzero(opens[order][1:] | (np.diff(calls.file[order]) != 0)) + 1
    for own in np.split(order, cuts):
        if (size := int(calls.size[own][writes[own]].sum())) >= _LEAST_BYTES:
            # A later look at the file, or its removal, is no part of writing it.
            late = calls.start[own] > calls.end[own[writes[own]][-1]] + 10 * MS
            path = final_name(job, job.files[calls.file[own[0]]].path)
            found.append(Save(int(calls.start[own[0]]), int(calls.end[own[~late][-1]]), size, path))
    return sorted(found)


def _series(written: list[Save]) -> list[Save]:
    by_shape: dict[str, list[Save]] = defaultdict(list)
    for save in written:
        by_shape[shape(save.path)].append(save)
    found = []
    for name, saves in by_shape.items():
        span = saves[-1].end - saves[0].start
        gaps = [after.start - before.end for before, after in zip(saves, saves[1:])]
        if len(saves) < 2 or sum(gaps) < span * 0.1:
            continue
        is_rewritten = len({save.path for save in saves}) <= (len(saves) + 1) // 2
        is_rare = sorted(gaps)[len(gaps) // 2] >= _LEAST_GAP
        if _USUAL_NAME.search("/".join(name.split("/")[-2:])) or is_rewritten and is_rare:
            found += saves
    return sorted(found)


def mark_checkpoints(job: Job, charges: list[Charge]) -> None:
    by_thread: dict[Thread, list[Charge]] = defaultdict(list)
    for charge in charges:
        by_thread[charge.thread].append(charge)
    for thread, own in by_thread.items():
        if not any(charge.state == "write" for charge in own):
            continue
        spans: list[tuple[int, int]] = []
        for save in _series(_written_files(job, thread)):
            spans.append((max(save.start, spans[-1][1] if spans else 0), save.end))
        if not (spans := [(start, end) for start, end in spans if start < end]):
            continue
        saving = Coverage(spans)
        inside = [
            c
            for c in own
            if saving.within(c.start, c.end) > (c.end - c.start) / 2
            or c.state == "write"
            and saving.within(c.start, c.end)
        ]
        functions = _saving_functions(thread, spans, saving)
        serialising = [
            c for c in own if any(frame.name in functions for frame in c.stack.own_frames)
        ]
        # A file that stays open while the job works is a log.
        if total(c for c in inside if c.state == "pause") > total(inside) / 2:
            continue
        for charge in inside + serialising:
            if charge.kind in _PART_OF_SAVE:
                charge.kind = "checkpoint"


def _saving_functions(
    thread: Thread, spans: list[tuple[int, int]], saving: Coverage
) -> set[tuple[str, str]]:
    """The user's functions that write the file, and that the job leaves between two saves."""
    seen = [(sample.time, sample.stack) for sample in thread.samples]
    seen += [(wait.start, wait.stack) for wait in thread.waits if wait.stack]
    seen.sort(key=lambda pair: pair[0])
    found = {
        f.name for time, stack in seen if saving.within(time, time + 1) for f in stack.own_frames
    }
    kept = set()
    for function in found:
        left = [
            time
            for time, stack in seen
            if stack.own_frames and all(f.name != function for f in stack.own_frames)
        ]
        gaps = [(before[1], after[0]) for before, after in zip(spans, spans[1:])]
        if 2 * sum(any(start <= time < end for time in left) for start, end in gaps) > len(gaps):
            kept.add(function)
    return kept
