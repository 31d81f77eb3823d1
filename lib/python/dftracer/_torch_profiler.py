"""Copies the events of PyTorch's profiler into the trace."""

from __future__ import annotations

import sys
import time
import weakref
from bisect import bisect_left, bisect_right
from collections import Counter
from typing import Any

from dftracer_hooks.guard import Guard

from . import _native
from ._tags import Tags

# The profiler estimates the wall clock from the processor's, and may be off by this much.
_CLOCK_ERROR_NS = 100_000

_guard = Guard("profiler events are not recorded")
# For each profiler, the start of the last cycle that was written.
_written: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()


def _latest_cycle(profiler: Any, wall_start: int) -> list[Any]:
    """`acc_events` appends the earlier cycles' events, whose times count from their own starts."""
    events = list(profiler.function_events)
    if not profiler.acc_events:
        return events
    spans = Counter(
        ((raw.start_ns() - wall_start) / 1000, (raw.end_ns() - wall_start) / 1000)
        for raw in profiler.kineto_results.events()
    )
    latest = []
    for event in events:
        span = event.time_range.start, event.time_range.end
        if spans[span] > 0:
            spans[span] -= 1
            latest.append(event)
    return latest


def _markers(events: list[Any], wall_start: int) -> set[int]:
    """The ids of the events that the marker hook has recorded, each of which claims one event.

    A name alone does not tell: a range inside TorchScript or a graph passes the hook by.
    """
    marked = getattr(sys.modules.get("dftracer_hooks.markers"), "profiled_starts", {})
    annotations: dict[str, list[tuple[float, float, int]]] = {}
    for event in events:
        # `name` has ProfilerStep* for each ProfilerStep#N.
        if event.is_user_annotation and event.trace_name in marked and int(event.device_type) == 0:
            span = event.time_range.start * 1000, event.time_range.end * 1000, id(event)
            annotations.setdefault(event.trace_name, []).append(span)

    claimed = set()
    for name, spans in annotations.items():
        spans.sort()
        starts = marked[name]
        last = wall_start + int(max(end for _, end, _ in spans)) + _CLOCK_ERROR_NS
        first = bisect_left(starts, wall_start - _CLOCK_ERROR_NS)
        for start in reversed(starts[first : bisect_right(starts, last)]):
            if not spans:
                break
            at = start - wall_start
            index = bisect_left(spans, (at,))
            if index == len(spans) or (index and at - spans[index - 1][1] < spans[index][0] - at):
                index -= 1
            claimed.add(spans.pop(index)[2])
    return claimed


def _tags(event: Any) -> Tags:
    return {
        "device": (0, int(event.device_type)),
        "cpu_memory": (0, int(event.cpu_memory_usage)),
        "is_remote": (0, int(event.is_remote)),
        "device_memory_usage": (0, int(event.device_memory_usage)),
        "input_size": (0, sum(map(len, event.input_shapes or ()))),
        "total_cpu_percent": (0, float(event.total_cpu_percent)),
        "total_device_percent": (0, float(event.total_device_percent)),
    }


@_guard
def _write(profile: Any) -> None:
    profiler = profile.profiler
    # There are no results until the first cycle has ended.
    if profiler is None or profiler.kineto_results is None:
        return
    wall_start = profiler.kineto_results.trace_start_ns()
    if _written.get(profiler) == wall_start:
        return
    _written[profiler] = wall_start
    origin = wall_start - time.time_ns() + _native.now()
    level = _native.depth() + 1
    events = _latest_cycle(profiler, wall_start)
    markers = _markers(events, wall_start)
    for event in events:
        if id(event) not in markers:
            start, end = (
                origin + int(us * 1000) for us in (event.time_range.start, event.time_range.end)
            )
            _native.emit(event.key, "PP", start, end, level, _tags(event))


def trace_handler(profiler_result: Any) -> None:
    """For `torch.profiler.profile(on_trace_ready=trace_handler)`. Records the last cycle, once."""
    if _native.recording() and _guard.admits_torch():
        _write(profiler_result)
