"""The summary: totals, breakdowns, steps and findings, as the data behind `summary --json`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from . import findings, health, levels, patterns, storage, training, verdict
from .classes import LAYERS
from .intervals import Flags, Ints
from .sweep import OPS, READ, WRITE, Sweep, Tally
from .trace import Row, Trace
from .why import Explanation

NAMING = {
    "op": f"SELECT unnest(range({len(OPS)})) AS key, unnest({list(OPS)}) AS op",
    "process": """SELECT process AS key, label AS process,
        host, pid, app, mpi_rank AS rank FROM processes""",
    "file": "SELECT file AS key, path, mount, apart FROM files",
    "mount_id": "SELECT mount_id AS key, mount, fstype FROM mounts",
    "group_id": """SELECT group_id AS key, count(*) AS file_count, min(mount) AS mount,
        min(apart) AS apart FROM grouped JOIN files USING (file) GROUP BY group_id""",
    "region": "SELECT name_id AS key, cat, name FROM names",
}


def summarize(
    trace: Trace,
    top: int,
    compute: Sequence[str] = (),
    series: bool = False,
    all_findings: bool = False,
) -> tuple[Row, Sweep, Explanation | None]:
    """Each breakdown keeps the `top` rows with the most time. Runs once for a Trace."""
    state = health.assess(trace)
    training.prepare(trace, compute)
    # Only then does the sweep need the steps.
    if with_step_work := training.has_unmarked_work(trace):
        training.find_steps(trace)

    def find_stalls(trace: Trace) -> list[Row]:
        if not with_step_work:
            training.find_steps(trace)
        return training.stalls(trace, top)

    with trace.meanwhile(find_stalls) as stalls:
        patterns.group_files(trace)
        sweep = Sweep(trace, series, with_step_work)
        if trace.has_libraries:
            levels.prepare(trace)
        tables = _breakdowns(trace, sweep, top)
    ranks = _ranks(trace, sweep)
    moved = sweep.by["op"].bytes.sum(axis=0)
    counts = trace.row(
        """SELECT (SELECT count(DISTINCT host) FROM processes) AS host_count,
            (SELECT count(DISTINCT process) FROM parts, cut
             WHERE died * scale >= since AND first * scale < until) AS process_count,
            (SELECT count(*) FROM files WHERE has_io) AS file_count,
            (SELECT count(*) FROM steps) AS step_count,
            ARRAY(SELECT DISTINCT job_id FROM processes WHERE job_id <> '' ORDER BY 1) AS job_ids"""
    )
    summary = {
        "lost_events": state["lost_events"],
        **state,
        **counts,
        **_window(trace),
        "wall_time_s": sweep.span / 1e9,
        **sweep.io_time_s(),
        "call_time_s": int(sweep.by["op"].times.total_ns.sum()) / 1e9,
        "has_compute": trace.value("SELECT count(*) > 0 FROM roles WHERE role = 'compute'"),
        "step_time_s": {
            part: trace.value(f"SELECT coalesce(sum({part}), 0) / 1e9 FROM steps")
            for part in training.STEP_PARTS
        },
        "io_calls": int(sweep.by["op"].calls.sum()),
        "summed_calls": int(sweep.by["op"].times.summed.sum()),
        "bytes_read": int(moved[READ]),
        "bytes_written": int(moved[WRITE]),
        **_sources(sweep, slice(None)),
        "layers": _layers(sweep, levels.unsized(trace)),
        **levels.describe(trace, top),
        "mapped_file_count": sweep.storage.mapped_file_count,
        "mapped_files": sweep.storage.mapped_files(top),
        "layouts": storage.layouts(trace, top),
        "operations": tables["op"],
        "files": tables["file"],
        "file_groups": [row for row in tables["group_id"] if not row["apart"]],
        "set_apart": [row for row in tables["group_id"] if row["apart"]],
        "processes": tables["process"],
        "mounts": tables["mount_id"],
        "regions": tables["region"],
        "ranks": ranks[:top],
        "threads": _threads(trace, top),
        "stalls": stalls.result(),
    }
    explanation = verdict.explain(trace, summary)
    summary.update(verdict.describe(trace, explanation, summary))
    found = findings.diagnose(trace, sweep, ranks, explanation)
    shown = [row for row in found if all_findings or row["share"] >= findings.LEAST_SHARE]
    summary.update(findings=shown, minor_findings=len(found) - len(shown))
    return summary, sweep, explanation


def _window(trace: Trace) -> Row:
    edges = trace.row(
        "SELECT (origin - zero) / 1e9 AS from_s, (latest - zero) / 1e9 AS to_s FROM span"
    )
    if not trace.is_narrowed:
        return edges
    return edges | trace.row(
        """SELECT coalesce(sum(calls), 0) AS events,
            coalesce(sum(calls) FILTER (aggregated), 0) AS summed_events,
            coalesce(sum(calls) FILTER (aggregated AND layer = 'mpi'), 0) AS summed_mpi_calls
        FROM records WHERE raw_kind IN ('io', 'region', 'wait', 'sample')"""
    )


def _breakdowns(trace: Trace, sweep: Sweep, top: int) -> dict[str, list[Row]]:
    trace.progress.stage("computing percentiles")
    chosen = {}
    for dimension, tally in sweep.by.items():
        times, used = tally.times.weights, tally.times.count > 0
        if dimension == "region":
            chosen[dimension] = _top(sweep.regions.count > 0, top, times, sweep.regions.weights)
        elif dimension in ("file", "group_id"):
            data = sweep.is_data
            if dimension == "group_id":
                data = np.isin(np.arange(len(used)), sweep.group_of[data])
            keys = _top(used & data, top, times, tally.bytes.sum(axis=1))
            # What is set apart takes only the rows that are left, but its groups are always there.
            room = top - len(keys) if dimension == "file" else len(patterns.APART)
            chosen[dimension] = keys + _top(used & ~data, room, times, tally.bytes.sum(axis=1))
        else:
            limit = len(OPS) if dimension == "op" else top
            chosen[dimension] = _top(used, limit, times, tally.bytes.sum(axis=1))
    spreads = sweep.percentiles.of(chosen)
    tables = {}
    for dimension, keys in chosen.items():
        query = f"FROM ({NAMING[dimension]}) WHERE key IN (SELECT unnest(?::INTEGER[]))"
        names = {row.pop("key"): row for row in trace.rows(query, keys)}
        if dimension == "group_id":
            named = patterns.patterns_of(trace, "SELECT group_id, file FROM grouped", keys)
            names = {
                key: {"pattern": patterns.APART.get(row["apart"], named[key]), **row}
                for key, row in names.items()
            }
        for key, row in names.items():
            row.update(_particulars(sweep, dimension, key))
        tables[dimension] = [
            {**names[key], **_figures(sweep.by[dimension], key), **spreads[dimension, key]}
            for key in keys
        ]
    return tables


def _particulars(sweep: Sweep, dimension: str, key: int) -> Row:
    if dimension == "region":
        return {
            "count": int(sweep.regions.count[key]),
            "time_s": sweep.regions.wall_s(key),
            "total_time_s": int(sweep.regions.total_ns[key]) / 1e9,
        }
    if dimension == "file":
        return _sources(sweep, slice(key, key + 1))
    if dimension == "mount_id":
        return _sources(sweep, sweep.mount_of == key)
    if dimension == "group_id":
        return _sources(sweep, sweep.group_of == key)
    if dimension == "process":
        queue = sweep.layers.queue
        if sweep.layers.queue_unknown[key] or not queue.peak[key]:
            return {"queue_depth": None}
        return {"queue_depth": {"mean": queue.mean(key), "max": int(queue.peak[key])}}
    return {}


def _sources(sweep: Sweep, files: Flags | slice) -> Row:
    known, fetched = sweep.layers.known_bytes[files], sweep.layers.storage_bytes[files]
    # By file, not by read: what one read fetches ahead, the next ones find in the cache.
    cached, total = int(np.maximum(known - fetched, 0).sum()), int(known.sum())
    return {
        "bytes_of_known_source": total,
        "storage_bytes": int(fetched.sum()) if total else None,
        "cached_share": cached / total if total else None,
        **sweep.storage.figures(files),
    }


def _layers(sweep: Sweep, unsized: list[str]) -> list[Row]:
    layers = sweep.layers
    special = {"mmap": sweep.storage.figures(slice(None))["mapped_bytes"]}
    special |= dict.fromkeys(("mpi", *unsized))
    return [
        {
            "layer": name,
            "time_s": layers.times.wall_s(key),
            "call_time_s": int(layers.times.total_ns[key]) / 1e9,
            "calls": int(layers.times.count[key]),
            "bytes": special.get(name, int(layers.bytes[key])),
        }
        for key, name in enumerate(LAYERS)
        if layers.times.count[key]
    ]


def _threads(trace: Trace, top: int) -> list[Row]:
    """The busiest first. A thread has its last name: it starts with that of its maker."""
    if not trace.has_waits:
        return []
    return trace.rows(
        """SELECT label AS process, processes.host, processes.pid, tid,
            arg_max(name, start) AS name, sum(running_ns) / 1e9 AS running_s,
            sum(runnable_ns) / 1e9 AS runnable_s, sum(sleeping_ns) / 1e9 AS sleeping_s
        FROM thread_times JOIN processes USING (process) GROUP BY ALL
        ORDER BY running_s + runnable_s DESC, 2, 3, tid LIMIT ?""",
        top,
    )


def _top(used: Flags, limit: int, first: Ints, second: Ints) -> list[int]:
    keys = np.flatnonzero(used)
    if len(keys) > limit > 0:
        keys = keys[first[keys] >= np.partition(first[keys], -limit)[-limit]]
    return [int(key) for key in keys[np.lexsort((-second[keys], -first[keys]))][:limit]]


def _figures(tally: Tally, key: int) -> Row:
    read, written = map(int, tally.bytes[key])
    time = tally.times.wall_s(key)
    return {
        "io_time_s": time,
        "call_time_s": int(tally.times.total_ns[key]) / 1e9,
        "calls": int(tally.times.count[key]),
        "summed_calls": int(tally.times.summed[key]),
        **{f"{op}_calls": int(count) for op, count in zip(OPS, tally.calls[key])},
        "bytes_read": read,
        "bytes_written": written,
        "bytes_per_s": (read + written) / time if time and read + written else None,
    }


def _ranks(trace: Trace, sweep: Sweep) -> list[Row]:
    ranks = trace.rows(
        """WITH stepped AS (
            SELECT process, count(*) AS steps, sum(duration) / 1e9 AS step_time_s,
                sum(wait) / 1e9 AS wait_s, sum(compute) / 1e9 AS compute_s,
                sum(comm) / 1e9 AS comm_s, sum(checkpoint) / 1e9 AS checkpoint_s
            FROM steps GROUP BY process)
        SELECT process AS key, label AS process, host, pid, app, mpi_rank AS rank, workers,
            coalesce(steps, 0) AS steps, stepped.* EXCLUDE (process, steps)
        FROM (SELECT rank AS process, count(*) - 1 AS workers FROM teams GROUP BY rank)
        JOIN processes USING (process) LEFT JOIN stepped USING (process) ORDER BY key"""
    )
    for rank in ranks:
        key = rank.pop("key")
        rank.update(sweep.io_time_s(key))
        # Whatever was summed may all have been unhidden.
        at_most = int(sweep.ranks.unhidden[key] + sweep.rank_summed_ns[key])
        rank["unhidden_at_most_s"] = min(at_most, sweep.span) / 1e9
    return sorted(ranks, key=lambda rank: -rank["unhidden_at_most_s"])
