"""Measures a run for `diff`: each figure in up to ten blocks, which show how it varies."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby
from posixpath import basename

import numpy as np

from . import health
from .stretches import Floats, kind_name, time_between
from .trace import Trace
from .why import Explanation, explain
from .why.frames import Stacks

BLOCKS = 10
LEAST_BLOCKS = 5
MIB = 1 << 20
# What the figures are given for, from the best.
STEP, RUN, DATA = "step", "run", "MiB"
PATH, CODE, CALLS, MOUNTS, REGIONS = "path", "code", "calls", "mounts", "regions"
# A fetch that is shorter than the time between two samples may be missed by stacks.
_SURE_FETCH_S = 0.025
_LONGEST_CYCLE = 2000

_TIMED = f"""
    SELECT unnest(['{CALLS}', '{MOUNTS}']) AS part, unnest([op::VARCHAR, mount]) AS name,
        start, duration, calls, size
    FROM records LEFT JOIN mounts USING (mount_id) WHERE kind = 'io' AND op IS NOT NULL
    UNION ALL
    SELECT '{REGIONS}', CASE WHEN cat IN ('', name) THEN name ELSE cat || '/' || name END,
        start, duration, calls, NULL
    FROM records JOIN names USING (name_id) WHERE is_region
"""
# The daemon's trace of a whole run begins with an exec and has the exit of that process.
_IS_WHOLE = """
    SELECT NOT EXISTS (FROM processes WHERE from_daemon) OR EXISTS (
        SELECT process
        FROM records JOIN names USING (name_id) JOIN processes p USING (process), span
        WHERE records.kind = 'process'
            AND NOT EXISTS (FROM processes up WHERE (up.host, up.pid) = (p.host, p.ppid))
        GROUP BY process
        HAVING bool_or(name LIKE 'exec%' AND start < origin + 1e9) AND bool_or(name = 'exit'))
"""


@dataclass
class Measure:
    seconds: float = 0.0
    # The standard error of `seconds`, if there are enough blocks to tell.
    error: float | None = 0.0
    blocks: int = BLOCKS
    calls: float | None = None
    bytes: float | None = None

    @classmethod
    def of(cls, seconds: Floats, work: Floats) -> Measure:
        """Seconds for each unit of work, from those of each block."""
        mean, count = float(seconds.sum() / work.sum()), len(work)
        spread = (seconds - mean * work).std(ddof=1) if count >= LEAST_BLOCKS else None
        error = None if spread is None else float(spread / work.mean() / count**0.5)
        return cls(mean, error, count)


@dataclass
class Figures:
    whole: Measure
    parts: dict[tuple[str, str], Measure] = field(default_factory=dict)


@dataclass
class Run:
    explanation: Explanation
    seconds: float
    steps: int
    problems: list[str]
    has_waits: bool
    has_stacks: bool
    # By unit, for those that this run can be measured in.
    figures: dict[str, Figures]


def measure(trace: Trace) -> Run:
    explanation = explain(trace)
    trace.progress.stage("measuring")
    seconds = trace.value("SELECT (latest - origin) / 1e9 FROM span")
    names = _names_on_path(explanation)
    figures = {}
    # The first step also waits for the loader to start, and the last has no end.
    starts = _step_starts(explanation)[1:]
    if len(starts) > 1:
        marks = _block_marks(np.diff(starts))
        figures[STEP] = _by_time(trace, explanation, names, starts[marks.astype(int)], marks)
    if trace.value(_IS_WHOLE):
        figures[RUN] = _by_occurrence(trace, explanation, names, seconds)
    since = explanation.steady.start_s if explanation.steady else 0.0
    edges = np.linspace(since, seconds, BLOCKS + 1)
    if since < seconds and (moved := _moved(trace, edges)).any():
        figures[DATA] = _by_time(trace, explanation, names, edges, np.append(0, moved.cumsum()))
    problems = health.assess(trace)["problems"]
    steps = max(len(starts) - 1, 0)
    return Run(explanation, seconds, steps, problems, trace.has_waits, trace.has_stacks, figures)


def _step_starts(explanation: Explanation) -> Floats:
    steps = explanation.steps
    if not steps or (steps.source == "stacks" and np.quantile(steps.waits_s, 0.1) < _SURE_FETCH_S):
        return np.empty(0)
    return np.unique(steps.starts_s)


def _block_marks(durations: Floats) -> Floats:
    """Workers take turns and saves recur. A block holds whole cycles, since they are no noise."""
    count, centred = len(durations), durations - durations.mean()
    lags = range(2, min(count // LEAST_BLOCKS, _LONGEST_CYCLE) + 1)
    likeness = {lag: centred[lag:] @ centred[:-lag] for lag in lags}
    cycle = max(likeness, key=likeness.__getitem__, default=1)
    if cycle == 1 or likeness[cycle] <= centred @ centred / 2:
        return np.linspace(0, count, min(BLOCKS, count) + 1).round()
    cycles = count // cycle
    marks = np.linspace(0, cycles, min(BLOCKS, cycles) + 1).round() * cycle
    return np.append(marks[:-1], count)


def _names_on_path(explanation: Explanation) -> dict[str, list[str | None]]:
    """Code goes by its function, since an edit between the runs moves lines."""
    stacks = Stacks()
    frames = [stacks.of(segment.stack).code for segment in explanation.path]
    return {
        PATH: [kind_name(segment.kind) for segment in explanation.path],
        CODE: [
            f"{frame.function} ({basename(frame.place)})" if frame else None for frame in frames
        ],
    }


def _in_blocks(source: str) -> str:
    """Shares each row among the blocks between the edges `?` that it overlaps."""
    return f"""(
        SELECT *, CASE WHEN duration = 0 THEN 1
            ELSE (least(start + duration, until) - greatest(start, since)) / duration END AS portion
        FROM ({source}) JOIN (
            SELECT block, origin + (edges[block + 1] * 1e9)::BIGINT AS since,
                origin + (edges[block + 2] * 1e9)::BIGINT AS until
            FROM (SELECT ?::DOUBLE[] AS edges), span, range({BLOCKS}) numbers(block))
        ON start < until AND start + duration >= since)"""


def _moved(trace: Trace, edges: Floats) -> Floats:
    moved = np.zeros(len(edges) - 1)
    calls = _in_blocks("SELECT start, duration, size FROM records WHERE size > 0")
    query = f"SELECT block, sum(size * portion) AS bytes FROM {calls} GROUP BY block"
    for row in trace.rows(query, edges.tolist()):
        moved[row["block"]] = row["bytes"] / MIB
    return moved


def _by_time(
    trace: Trace,
    explanation: Explanation,
    names: dict[str, list[str | None]],
    edges: Floats,
    done: Floats,
) -> Figures:
    """`done` is the work that had been done at each edge."""
    work = np.diff(done)
    figures = Figures(Measure.of(np.diff(edges), work))
    for part, labels in names.items():
        for name, seconds in time_between(explanation.path, labels, edges).items():
            figures.parts[part, name] = Measure.of(seconds, work)
    for row in trace.rows(
        f"""SELECT part, name, list(block) AS blocks, list(seconds) AS seconds,
            sum(calls) AS calls, sum(bytes) AS bytes
        FROM (SELECT part, name, block, sum(duration * portion) / 1e9 AS seconds,
                sum(calls * portion) AS calls, sum(size * portion) AS bytes
              FROM {_in_blocks(_TIMED)} WHERE name IS NOT NULL GROUP BY ALL)
        GROUP BY part, name""",
        edges.tolist(),
    ):
        seconds = np.zeros(len(work))
        seconds[row["blocks"]] = row["seconds"]
        found = figures.parts[row["part"], row["name"]] = Measure.of(seconds, work)
        found.calls = float(row["calls"] / work.sum())
        found.bytes = row["bytes"] and float(row["bytes"] / work.sum())
    return figures


def _total(seconds: Floats, counts: Floats) -> Measure:
    return Measure.of(seconds, counts / counts.sum())


def _by_occurrence(
    trace: Trace, explanation: Explanation, names: dict[str, list[str | None]], seconds: float
) -> Figures:
    """A whole run has phases, so the blocks of a figure are tenths of its own occurrences."""
    figures = Figures(Measure(seconds, None, 1))
    lengths = [segment.end_s - segment.start_s for segment in explanation.path]
    for part, labels in names.items():
        occurrences = defaultdict(list)
        for name, stretch in groupby(zip(labels, lengths), lambda pair: pair[0]):
            if name is not None:
                occurrences[name].append(sum(length for _, length in stretch))
        for name, times in occurrences.items():
            blocks = np.array_split(times, min(BLOCKS, len(times)))
            figures.parts[part, name] = _total(
                np.array([block.sum() for block in blocks]),
                np.array([len(block) for block in blocks], float),
            )
    for row in trace.rows(
        f"""SELECT part, name, list(seconds) AS seconds, list(calls) AS calls, sum(bytes) AS bytes
        FROM (SELECT part, name, block, sum(duration) / 1e9 AS seconds, sum(calls) AS calls,
                sum(size) AS bytes
              FROM (SELECT *, ntile({BLOCKS}) OVER (PARTITION BY part, name ORDER BY start) AS block
                    FROM ({_TIMED}) WHERE name IS NOT NULL) GROUP BY ALL)
        GROUP BY part, name"""
    ):
        found = _total(np.array(row["seconds"]), np.array(row["calls"], float))
        found.calls, found.bytes = sum(row["calls"]), row["bytes"]
        figures.parts[row["part"], row["name"]] = found
    return figures
