"""`diff` for two jobs' summaries. The counts are exact, but nothing shows how much a run varies."""

from __future__ import annotations

from ..diff import LEAST_CHANGE, SAME, UNKNOWN
from ..measures import CALLS, MOUNTS, RUN
from ..units import seconds
from . import verdict
from .job import Job, total
from .parts import Row


def _times(before: float, after: float) -> Row:
    is_same = abs(after - before) <= LEAST_CHANGE * before
    times = {"before_s": before, "after_s": after, "change_s": after - before}
    return {**times, "margin_s": None, "result": SAME if is_same else UNKNOWN}


def _changes(before: Job, after: Job) -> list[Row]:
    changes = []
    for part, key in ((CALLS, "value"), (MOUNTS, "name")):
        for name in sorted({row[key] for row in before.mounts + after.mounts}):
            old, new = ([row for row in job.mounts if row[key] == name] for job in (before, after))
            amounts = {
                f"{what}_{when}": total(rows, what)
                for what in ("calls", "bytes")
                if what == "calls" or total(old + new, what)
                for when, rows in (("before", old), ("after", new))
            }
            times = _times(total(old, "ns") / 1e9, total(new, "ns") / 1e9)
            changes.append({"part": part, "name": name, **times, **amounts})
    return sorted(changes, key=lambda change: -abs(change["change_s"]))


def _describe(job: Job) -> Row:
    found = verdict.explain(job)
    return {
        "verdict": found.verdict,
        "headline": found.headline,
        "wall_time_s": job.wall_s,
        "startup_s": None,
        "steps": 0,
        "problems": job.problems,
    }


def compare(before: Job, after: Job) -> Row:
    """The data behind `diff --json`, as for traces."""
    whole = _times(before.wall_s, after.wall_s)
    notes = ["Summaries have no steps and no critical path. Calls and bytes are exact."]
    if before.problems or after.problems:
        whole["result"] = UNKNOWN
    if len(before.hosts) != len(after.hosts):
        notes.append(f"The jobs ran on {len(before.hosts):,} and on {len(after.hosts):,} nodes.")
    figure = f"the run took {seconds(before.wall_s)} before and {seconds(after.wall_s)} after"
    if before.wall_s:
        figure += f" ({round(100 * (after.wall_s / before.wall_s - 1)):+}%)"
    headline = f"Too little to tell: {figure}. A summary does not show how much runs vary."
    return {
        "verdict": whole["result"],
        "headline": f"No difference: {figure}." if whole["result"] == SAME else headline,
        "unit": RUN,
        "whole": whole,
        "changes": _changes(before, after),
        "before": _describe(before),
        "after": _describe(after),
        "notes": notes,
    }
