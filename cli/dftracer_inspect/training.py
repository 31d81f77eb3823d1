"""Finds the ranks and steps of a training job, and what the slowest steps waited for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from . import InspectError
from .trace import Row, Trace, resource

if TYPE_CHECKING:
    import pandas as pd

MAX_STALLS = 20
# A file is blamed for a step only if it explains this much of it.
BLAME_SHARE = 0.2
STEP_PARTS = {
    "wait": "waiting for data",
    "compute": "compute",
    "comm": "communication",
    "checkpoint": "checkpoint",
    "other": "other",
}

# `preference` orders the regions that could mark steps, from the surest.
ROLES = r"""
CREATE TABLE roles AS
WITH marked AS (
    SELECT *, CASE WHEN kind <> 'region' THEN NULL
        WHEN cat = 'dataloader' AND name IN ('fetch.iter', 'fetch') THEN 1
        WHEN name LIKE 'enumerate(DataLoader)%' THEN 2
        WHEN name LIKE '%.iter' AND cat <> 'pipeline' AND name NOT ILIKE '%epoch%' THEN 3
        WHEN cat <> 'compute' AND regexp_matches(name,
            '^(train(ing)?[_ .]?)?(step|iter|iteration|ProfilerStep)([_ #]?\d+)?$', 'i') THEN 4
        END AS preference
    FROM names
)
SELECT name_id, preference, CASE WHEN kind <> 'region' THEN ''
    WHEN cat IN (SELECT unnest($compute)) OR name IN (SELECT unnest($compute)) THEN 'compute'
    WHEN preference = 4 THEN 'step'
    WHEN preference IS NOT NULL THEN 'wait'
    WHEN lower(cat) IN ('comm', 'mpi') THEN 'comm'
    WHEN lower(cat) = 'checkpoint' THEN 'checkpoint'
    WHEN name LIKE 'Optimizer.step#%' THEN 'update'
    WHEN len($compute) = 0 AND (lower(cat) IN ('compute', 'ai_framework', 'dynamo', 'executorch')
        OR lower(name) IN ('compute', 'forward', 'backward')) THEN 'compute'
    ELSE '' END AS role
FROM marked
"""
MARKERS = """
CREATE TABLE activity AS
SELECT process, thread, name_id, role, preference, count(*) AS count
FROM records JOIN (FROM roles WHERE role IN ('compute', 'wait', 'step')) USING (name_id)
WHERE is_region GROUP BY ALL;

-- There, the regions that were left whole would make steps that are too few, or too empty.
CREATE TABLE summed_steps AS
SELECT DISTINCT process FROM records JOIN roles USING (name_id)
WHERE is_region AND aggregated AND role <> '';

-- A loader's workers have loops too, but only trainers compute.
CREATE TABLE markers AS
WITH computing AS (SELECT process FROM activity WHERE role = 'compute'), candidates AS (
    SELECT process, name_id, preference, sum(count) AS count FROM activity
    WHERE role <> 'compute' AND (process IN (FROM computing) OR NOT EXISTS (FROM computing))
    GROUP BY process, name_id, preference QUALIFY preference = min(preference) OVER ()
)
SELECT process, name_id FROM candidates
WHERE process NOT IN (FROM summed_steps)
QUALIFY preference IN (2, 4)
    OR row_number() OVER (PARTITION BY process ORDER BY count DESC, name_id) = 1;
"""


def prepare(trace: Trace, compute: Sequence[str]) -> None:
    """Makes the tables of `find_markers`, and `teams`."""
    find_markers(trace, compute)
    trace.db.register("assigned", _teams(trace))
    trace.db.execute("CREATE TABLE teams AS FROM assigned")


def find_markers(trace: Trace, compute: Sequence[str]) -> None:
    """Makes the tables `roles`, `activity` and `markers`."""
    trace.progress.stage("finding steps")
    for name in compute:
        if not trace.value(
            "SELECT count(*) FROM names WHERE kind = 'region' AND ? IN (cat, name)", name
        ):
            raise InspectError(f"--compute {name}: no region has this name or category")
    trace.db.execute(ROLES.replace("$compute", "$compute::VARCHAR[]"), {"compute": list(compute)})
    trace.db.execute(MARKERS)


def has_unmarked_work(trace: Trace) -> bool:
    """Whether a process may have steps, but marks no compute."""
    query = (
        "FROM markers WHERE process NOT IN (SELECT process FROM activity WHERE role = 'compute')"
    )
    return bool(trace.value(f"SELECT EXISTS ({query})"))


def find_steps(trace: Trace) -> None:
    """Makes the tables `saves` and `steps`, from those of `find_markers`."""
    # As a constant, this spares a job that only reads a pass over its calls.
    may_write = trace.value("SELECT EXISTS (FROM names WHERE op = 'write')")
    trace.db.execute(f"CREATE MACRO may_write() AS {may_write}")
    trace.db.execute(resource("marks.sql") + resource("saves.sql") + resource("steps.sql"))


def _teams(trace: Trace) -> pd.DataFrame:
    """A process's rank is the nearest of itself and its ancestors that computes or steps."""
    # `why` uses this module, and has no time to import it.
    import pandas as pd

    processes = trace.rows(
        """SELECT process, host, pid, ppid, app, process IN (
            SELECT process FROM activity WHERE role = 'compute' UNION SELECT process FROM markers
        ) AS trains FROM processes"""
    )
    by_pid = {(row["host"], row["pid"]): row for row in processes}
    trainers = defaultdict(list)
    for row in processes:
        if row["trains"]:
            trainers[row["host"], row["app"]].append(row["process"])

    def rank_of(row: Row) -> object:
        seen, ancestor = set(), row
        while ancestor and ancestor["process"] not in seen:
            if ancestor["trains"]:
                return ancestor["process"]
            seen.add(ancestor["process"])
            ancestor = by_pid.get((row["host"], ancestor["ppid"]), {})
        # A fork server between trainer and worker may have left no trace.
        namesakes = trainers[row["host"], row["app"]]
        return namesakes[0] if len(namesakes) == 1 else None

    ranks = [(row["process"], rank_of(row)) for row in processes]
    return pd.DataFrame(ranks, columns=["process", "rank"], dtype="Int32")


def stalls(trace: Trace, limit: int) -> list[Row]:
    """The slowest steps, each with the worker and file that held it up."""
    trace.progress.stage("explaining slow steps")
    trace.db.execute(
        """CREATE TABLE slowest AS
        SELECT row_number() OVER (ORDER BY duration DESC, start, thread) AS stall, *,
            start + coalesce(wait, duration) AS released
        FROM (FROM steps ORDER BY duration DESC, start, thread LIMIT ?)""",
        [min(limit, MAX_STALLS)],
    )
    steps = trace.rows(
        """SELECT slowest.*, host, pid, label, zero, (
            SELECT arg_max({path: path, io: io}, (bytes, -saves.start))
            FROM saves JOIN files USING (file)
            WHERE saves.thread = slowest.thread
                AND saves.start - slowest.start BETWEEN 0 AND duration) AS saved
        FROM slowest JOIN processes USING (process), span ORDER BY stall"""
    )
    suspects = defaultdict(list)
    if steps:
        trace.db.execute(resource("stalls.sql"))
        for row in trace.rows("FROM suspects"):
            suspects[row["stall"]].append(row)
    return [_describe(step, _culprit(step, suspects[step["stall"]])) for step in steps]


def _culprit(step: Row, suspects: list[Row]) -> Row:
    """Picks among the threads that finished work during a wait.

    One that was busy for far longer than the rest held the step up. When all were, as in a starved
    loader, it is the one whose turn it was, or else the last to finish.
    """
    least = BLAME_SHARE * (step["released"] - step["start"])
    suspects = [row for row in suspects if row["thread"] != step["thread"] or row["busy"] >= least]
    most = max((row["busy"] for row in suspects), default=0)
    busy = [row for row in suspects if 2 * row["busy"] >= most]
    return max(busy, key=lambda row: (row["its_turn"], row["last"], -row["thread"]), default={})


def _blamed_file(step: Row, culprit: Row) -> Row:
    read, least = culprit.get("file_cost") or 0, BLAME_SHARE * step["duration"]
    if step["saved"] and step["checkpoint"] >= max(read, least):
        return {"file": step["saved"]["path"], "file_io_s": step["saved"]["io"] / 1e9}
    if read and read >= least:
        return {"file": culprit["path"], "file_io_s": culprit["file_io"] / 1e9}
    return {"file": None, "file_io_s": None}


def _describe(step: Row, culprit: Row) -> Row:
    return {
        "process": step["label"],
        "host": step["host"],
        "pid": step["pid"],
        "epoch": step["epoch"],
        "step": step["step"],
        "start_s": (step["start"] - step["zero"]) / 1e9,
        "duration_s": step["duration"] / 1e9,
        "wait_s": None if step["wait"] is None else step["wait"] / 1e9,
        **{f"{part}_s": step[part] / 1e9 for part in ("compute", "comm", "checkpoint", "other")},
        "worker": culprit.get("label"),
        "worker_pid": culprit.get("pid"),
        "worker_tid": culprit.get("tid"),
        **_blamed_file(step, culprit),
    }
