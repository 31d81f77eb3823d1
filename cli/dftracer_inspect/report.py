"""The verdict and the summary with charts, as one page that needs no network."""

from __future__ import annotations

import html
from collections.abc import Sequence
from typing import Any

import jinja2
import numpy as np
from plotly.offline import get_plotlyjs

from . import flame, units
from .stretches import Floats, kind_name, time_between
from .summary import summarize
from .sweep import OPS, READ, TIME_BINS, WRITE, Sweep
from .tables import Table, headline, tables
from .terminal import warnings
from .trace import Row, Trace, resource
from .training import STEP_PARTS
from .why import Explanation, Steps
from .why.result import OWN_WORK, UNKNOWN

HEAT_MAP_ROWS = 64
STEP_BARS = 300
PATH_BARS = 200
HISTOGRAM_LABELS = 6
COLORS = {
    "read": "#2a6fbb",
    "write": "#e08a1e",
    "metadata": "#7b5ea7",
    "sync": "#2f9e8f",
    "other": "#b4b9c0",
    "fault": "#cf4b3c",
    "wait": "#cf4b3c",
    "compute": "#4c9a5b",
    "comm": "#7b5ea7",
    "checkpoint": "#e08a1e",
    "io": "#2a6fbb",
}
KIND_COLORS = {
    OWN_WORK: "#a9d3b0",
    UNKNOWN: "#d5d9de",
    "read": COLORS["read"],
    "metadata": COLORS["metadata"],
    "write": COLORS["write"],
    "checkpoint": "#a85c10",
    "loader_cpu": "#cf4b3c",
    "worker_start": "#2f9e8f",
    "imports": "#8a94a3",
    "cpu_contention": "#c2408f",
    "lock": "#4b3a8f",
    "gil": "#b99a12",
    "gc": "#6f7f22",
    "peer": "#3a9fc9",
    "memory": "#8c5a4a",
    "worker_death": "#1d2530",
}
# The trainer's own file calls that lie in no marked part of a step.
STEPS_WITH_IO = """
WITH marked AS (
    SELECT thread, start, max(finish) OVER (PARTITION BY thread ORDER BY start) AS until
    FROM records JOIN roles USING (name_id)
    WHERE is_region AND NOT aggregated AND role IN ('compute', 'comm', 'checkpoint')
), unmarked AS (
    SELECT step.thread, nth, sum(call.duration) AS time
    FROM (FROM records WHERE kind = 'io' AND NOT aggregated AND NOT async) call
    ASOF JOIN steps step ON step.thread = call.thread AND step.start <= call.start
    ASOF LEFT JOIN marked ON marked.thread = call.thread AND marked.start <= call.start
    WHERE call.start >= greatest(step.start + coalesce(wait, 0), until)
        AND call.start < step.start + step.duration
    GROUP BY ALL
)
SELECT * REPLACE (other - io AS other) FROM (
    SELECT *, least(coalesce(time, 0), other) AS io
    FROM steps LEFT JOIN unmarked USING (thread, nth))
"""


def render(trace: Trace, title: str, top: int, compute: Sequence[str], all_findings: bool) -> str:
    summary, sweep, why = summarize(trace, top, compute, series=True, all_findings=all_findings)
    trace.progress.stage("drawing")
    charts = []
    if why and why.steps and trace.has_waits:
        charts.append(_steps_on_path(why, why.steps))
    elif summary["step_count"]:
        charts.append(_steps(trace))
    if summary["io_calls"]:
        charts += [_bandwidth(sweep), _heat_map(trace, sweep)]
        charts += [_histogram(trace, latency=False), _histogram(trace, latency=True)]
    path = {}
    if why:
        boxes = flame.boxes(why.path, why.judged)
        path = {"path": _critical_path(why, sweep), "flame": boxes, "views": _views(why, sweep)}
    return page(title, summary, why, headline(summary), tables(summary), charts, **path)


def page(
    title: str,
    summary: Row,
    why: Explanation | None,
    facts: list[str],
    shown: list[Table],
    charts: list[Row],
    **of_path: object,
) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters.update(printable=units.printable, seconds=units.seconds, share=units.share)
    return environment.from_string(resource("report.html")).render(
        {"path": {"data": []}, "flame": [], "views": [], **of_path},
        title=title,
        why=why,
        colors=KIND_COLORS,
        summary=summary,
        warnings=warnings(summary),
        headline=facts,
        tables=shown,
        charts=[drawn for drawn in charts if drawn["data"]],
        plotly=get_plotlyjs(),
    )


def chart(name: str, title: str, data: list[Row], wide: bool = True, **layout: Any) -> Row:
    return {"id": name, "title": title, "data": data, "wide": wide, "layout": layout}


def axis(title: str, **more: object) -> Row:
    return {"title": {"text": title}, "automargin": True, **more}


def _label(text: str) -> str:
    """Plotly reads a subset of HTML in its labels."""
    return html.escape(units.printable(text), quote=False)


def _bin_middles(sweep: Sweep) -> list[float]:
    return [(n + 0.5) * sweep.span / TIME_BINS / 1e9 for n in range(TIME_BINS)]


def _over_time(sweep: Sweep) -> Row:
    """The same for every chart over time, so that they line up."""
    return {
        "xaxis": axis("seconds", range=[0, sweep.span / 1e9]),
        "margin": {"l": 180, "r": 80, "t": 26, "b": 40},
        "meta": "over time",
    }


def _views(explanation: Explanation, sweep: Sweep) -> list[Row]:
    """The stretches that the charts over time can show. They open on the first."""
    views = [{"name": "Whole run", "range": [0, sweep.span / 1e9]}]
    for period in (explanation.startup, explanation.steady) if explanation.startup else ():
        if period:
            view = {"name": period.name.capitalize(), "range": [period.start_s, period.end_s]}
            views.insert(0 if period is explanation.judged else len(views), view)
    return views


def _kind_bars(explanation: Explanation, edges: Floats, scale: Floats, **bar: object) -> list[Row]:
    path = explanation.path
    times = time_between(path, [segment.kind for segment in path], edges)
    whole = sum(seconds.sum() for seconds in times.values())
    return [
        {
            "type": "bar",
            "name": kind_name(kind),
            "y": (times[kind] * scale).round(3).tolist(),
            "marker": {"color": KIND_COLORS[kind], "line": {"width": 0}},
            "showlegend": bool(times[kind].sum() >= whole / 200),
            **bar,
        }
        for kind in sorted(times, key=lambda kind: kind != OWN_WORK)
    ]


def _critical_path(explanation: Explanation, sweep: Sweep) -> Row:
    """A short steady state after a long start-up has as many bars."""
    cuts = [0.0, sweep.span / 1e9]
    if explanation.startup and 0 < explanation.startup.end_s < cuts[-1]:
        cuts.insert(1, explanation.startup.end_s)
    pieces = [np.linspace(start, end, PATH_BARS + 1) for start, end in zip(cuts, cuts[1:])]
    edges = np.unique(np.concatenate(pieces))
    widths = np.diff(edges)
    bars = _kind_bars(
        explanation,
        edges,
        100 / widths,
        x=(edges[:-1] + widths / 2).tolist(),
        width=widths.tolist(),
        hovertemplate="%{x:.3f} s: %{y:.0f}%",
    )
    return chart(
        "path",
        "The critical path over time",
        bars,
        yaxis=axis("share of the time", range=[0, 100], ticksuffix="%", fixedrange=True),
        barmode="stack",
        **_over_time(sweep),
    )


def _steps_on_path(explanation: Explanation, steps: Steps) -> Row:
    width = -(-steps.count // STEP_BARS)
    firsts = np.arange(0, steps.count, width)
    edges = np.append(steps.starts_s[::width], steps.starts_s[-1] + steps.durations_s[-1])
    counts = np.diff(np.append(firsts, steps.count))
    return chart(
        "steps",
        "Where each step went" + (f" (mean of {width} steps)" if width > 1 else ""),
        _kind_bars(explanation, edges, 1000 / counts, x=(firsts + 1).tolist()),
        xaxis=axis("steps, in order"),
        yaxis=axis("ms"),
        barmode="stack",
        bargap=0.1,
    )


def _averaged(sweep: Sweep) -> str:
    return ", with sums averaged over their intervals" if sweep.by["op"].times.summed.any() else ""


def _bandwidth(sweep: Sweep) -> Row:
    assert sweep.bandwidth
    mebibytes = sweep.bandwidth.per_nanosecond * 1e9 / (1 << 20)
    lines = [
        {
            "name": OPS[op],
            "x": _bin_middles(sweep),
            "y": mebibytes[op].tolist(),
            "mode": "lines",
            "fill": "tozeroy",
            "line": {"color": COLORS[OPS[op]], "shape": "hvh", "width": 1.5},
        }
        for op in (READ, WRITE)
        if mebibytes[op].any()
    ]
    title = "Bandwidth over time" + _averaged(sweep)
    return chart("bandwidth", title, lines, yaxis=axis("MiB/s"), **_over_time(sweep))


def _heat_map(trace: Trace, sweep: Sweep) -> Row:
    assert sweep.busy
    labels = [row["label"] for row in trace.rows("SELECT label FROM processes ORDER BY process")]
    times = sweep.by["process"].times.weights
    shown = sorted(np.argsort(-times, kind="stable")[:HEAT_MAP_ROWS])
    cells = {
        "type": "heatmap",
        "x": _bin_middles(sweep),
        "y": [_label(labels[process]) for process in shown],
        "z": np.minimum(100 * sweep.busy.per_nanosecond[shown], 100).round(2).tolist(),
        "zmin": 0,
        "ygap": 1,
        "colorscale": [[0, "#f4f6f9"], [0.3, "#86b3e0"], [1, "#123c69"]],
        "colorbar": {"ticksuffix": "%", "thickness": 12, "outlinewidth": 0},
        "hovertemplate": "%{y}<br>%{x:.3f} s: %{z}% in I/O<extra></extra>",
    }
    busiest = f" (busiest {len(shown)} of {len(labels):,})" if len(labels) > len(shown) else ""
    return chart(
        "heat-map",
        f"Share of time in I/O, by process{busiest}{_averaged(sweep)}",
        [cells],
        **_over_time(sweep),
        yaxis=axis("", type="category", autorange="reversed", dtick=1),
        height=max(200, 90 + 16 * len(shown)),
    )


def _histogram(trace: Trace, latency: bool) -> Row:
    """Bars of powers of two, from the first that holds a call to the last.

    A sum counts only if its extremes fall in one bar.
    """
    unit = 1000 if latency else 1
    measure, low, high = (
        ("duration", "shortest", "longest") if latency else ("size", "smallest", "largest")
    )
    power = (
        f"CASE WHEN {{0}} < {unit} THEN -1 ELSE floor(log2({{0}} // {unit}))::INTEGER END".format
    )
    chosen = "kind = 'io'" if latency else "kind = 'io' AND size > 0"
    counts = trace.rows(
        f"""SELECT op::VARCHAR AS op, power, sum(calls) AS calls FROM (
            SELECT op, calls, {power(measure)} AS power FROM records
            WHERE {chosen} AND NOT aggregated UNION ALL
            SELECT op, calls, CASE WHEN {power(low)} = {power(high)} THEN {power(low)} END
            FROM sums WHERE {chosen}) GROUP BY ALL"""
    )
    unplaced = sum(row["calls"] for row in counts if row["power"] is None)
    counts = [row for row in counts if row["power"] is not None]
    title = "Latency" if latency else "Sizes of reads and writes"
    found = [row["power"] for row in counts]
    powers = range(min(found, default=0), max(found, default=-1) + 1)
    edges = [int(2.0**power) * unit for power in powers]
    labels = [units.seconds(edge / 1e9) if latency else units.size(edge) for edge in edges]
    bars = []
    for op in OPS:
        if calls := {row["power"]: row["calls"] for row in counts if row["op"] == op}:
            heights = [calls.get(power, 0) for power in powers]
            marker = {"color": COLORS[op]}
            bars.append({"type": "bar", "name": op, "x": labels, "y": heights, "marker": marker})
    return chart(
        "latency" if latency else "sizes",
        title + (f", without {units.plural(unplaced, 'summed call')}" if unplaced else ""),
        bars,
        wide=False,
        xaxis=axis(
            "at least", type="category", tickangle=0, dtick=-(-len(labels) // HISTOGRAM_LABELS)
        ),
        yaxis=axis("calls"),
        barmode="stack",
    )


def _steps(trace: Trace) -> Row:
    longest = trace.value("SELECT max(nth) FROM steps")
    width = -(-longest // STEP_BARS)
    parts = {**STEP_PARTS, "io": "file calls"}
    means = ", ".join(f"avg(coalesce({part}, 0)) / 1e6 AS {part}" for part in parts)
    rows = trace.rows(
        f"""SELECT (nth - 1) // $1 * $1 + 1 AS first, {means} FROM ({STEPS_WITH_IO})
        GROUP BY ALL ORDER BY first""",
        width,
    )
    bars = [
        {
            "type": "bar",
            "name": name,
            "x": [row["first"] for row in rows],
            "y": [row[part] for row in rows],
            "marker": {"color": COLORS[part]},
        }
        for part, name in parts.items()
        if any(row[part] for row in rows)
    ]
    averaged = [f"{width} steps"] if width > 1 else []
    if (ranks := trace.value("SELECT count(DISTINCT process) FROM steps")) > 1:
        averaged.append(f"{ranks} ranks")
    return chart(
        "steps",
        "Where each step went" + (f" (mean of {' and '.join(averaged)})" if averaged else ""),
        bars,
        xaxis=axis("steps, in order"),
        yaxis=axis("ms"),
        barmode="stack",
        bargap=0.1,
    )
