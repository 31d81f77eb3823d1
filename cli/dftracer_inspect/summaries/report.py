"""`report` for a job's summaries: the page of a trace, with the charts that totals allow."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..report import COLORS, axis, chart, page
from ..stretches import Floats
from ..units import seconds, size
from .job import LATENCIES_S, SIZES, Job, histogram
from .parts import OPS, Row
from .summary import headline, summarize, tables

MOST_BARS = 64
OP_COLORS = {**COLORS, "mapped": COLORS["fault"]}


def render(job: Job, title: str, top: int, all_findings: bool) -> str:
    summary, explanation = summarize(job, top, all_findings)
    charts = [
        _over_time(job, "bandwidth", "Bandwidth", "bytes", "MiB/s", 1 << 20),
        _over_time(job, "calls", "Calls", "calls", "calls a second", 1),
        _over_time(job, "waiting", "Time in calls", "ns", "threads in a call", 1e9),
        _histogram(job, "sizes", "Sizes of reads and writes", SIZES, size),
        _histogram(job, "latencies", "Latency", LATENCIES_S, seconds),
    ]
    return page(title, summary, explanation, headline(summary), tables(summary), charts)


def _edges(job: Job) -> Floats:
    """No finer than the coarsest node's intervals."""
    widest = max(header["interval_s"] for header in job.headers)
    bars = int(np.clip(job.wall_s // max(widest, 1), 1, MOST_BARS))
    return np.linspace(0, max(job.wall_s, 1e-6), bars + 1)


def amounts_between(job: Job, op: str, what: str, edges: Floats) -> Floats:
    """Each interval's amount is spread over the part of it in which its node recorded."""
    reached = np.zeros(len(edges))
    for part in job.parts:
        header = part.header
        series = histogram((r for r in part.mounts if r["value"] == op), f"{what}_over_time")
        first, start, end = (
            (header[key] - job.start_us) / 1e6
            for key in ("first_interval_us", "start_us", "end_us")
        )
        times = first + float(header["interval_s"]) * np.arange(len(series) + 1)
        sums = np.cumsum(np.array([0, *series], float))
        reached[1:-1] += np.interp(edges[1:-1], times.clip(start, end), sums)
        reached[-1] += sums[-1]
    return np.diff(reached)


def _over_time(job: Job, name: str, title: str, what: str, unit: str, scale: float) -> Row:
    edges = _edges(job)
    bars = [
        {
            "type": "bar",
            "name": op,
            "x": ((edges[1:] + edges[:-1]) / 2).tolist(),
            "y": (amounts / np.diff(edges) / scale).tolist(),
            "width": float(edges[1]),
            "marker": {"color": OP_COLORS[op]},
        }
        for op in OPS
        if (amounts := amounts_between(job, op, what, edges)).any()
    ]
    layout = {"xaxis": axis("seconds"), "yaxis": axis(unit), "barmode": "stack"}
    return chart(name, f"{title} over time, on all nodes", bars, True, **layout)


def _histogram(
    job: Job, key: str, title: str, ends: tuple[float, ...], unit: Callable[[float], str]
) -> Row:
    labels = [*map(unit, ends), "more"]
    bars = [
        {"type": "bar", "name": op, "x": labels, "y": counts, "marker": {"color": OP_COLORS[op]}}
        for op in OPS
        if any(counts := histogram((row for row in job.mounts if row["value"] == op), key))
    ]
    layout = {"xaxis": axis("at most", type="category"), "yaxis": axis("calls"), "barmode": "stack"}
    return chart(key, title, bars, False, **layout)
