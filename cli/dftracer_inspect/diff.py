"""What got faster or slower between two runs, and whether that is more than they vary."""

from __future__ import annotations

import math
import shutil
import textwrap

from .measures import (
    CALLS,
    CODE,
    DATA,
    LEAST_BLOCKS,
    MOUNTS,
    PATH,
    REGIONS,
    RUN,
    STEP,
    Measure,
    Run,
)
from .tables import Table
from .terminal import format_table
from .trace import Row
from .units import plural, printable, seconds, size

FASTER, SLOWER, SAME, UNKNOWN = "faster", "slower", "same", "unknown"
# Runs drift apart in ways that neither shows within itself, so a change must clear this share too.
LEAST_CHANGE = 0.05
# With a wider margin than this, to see no change says little.
WIDEST_MARGIN = 0.25
LEAST_SHOWN = 0.02
ROWS_SHOWN = 5
# Student's t for 99%, by the number of blocks.
_T = {5: 4.604, 6: 4.032, 7: 3.707, 8: 3.499, 9: 3.355, 10: 3.250}
_SUBJECTS = {STEP: "a step", RUN: "the run", DATA: "each MiB read or written"}
_TITLES = {
    PATH: "critical path",
    CODE: "your code, on that path",
    REGIONS: "regions, on all threads",
    CALLS: "file calls, on all threads",
    MOUNTS: "mounts, on all threads",
}
_RESULTS = {FASTER: "faster", SLOWER: "slower", SAME: "no change", UNKNOWN: "cannot tell"}


def compare(before: Run, after: Run) -> Row:
    """The data behind `diff --json`."""
    unit = next((unit for unit in before.figures if unit in after.figures), None)
    whole, changes = None, []
    if unit:
        old, new = before.figures[unit], after.figures[unit]
        scale = max(old.whole.seconds, new.whole.seconds)
        # What only one of the traces could show has not changed for that.
        left_out = {PATH, CODE} if before.has_waits != after.has_waits else set()
        left_out |= {CODE} if before.has_stacks != after.has_stacks else set()
        left_out |= {REGIONS} - ({part for part, _ in old.parts} & {part for part, _ in new.parts})
        for part, name in sorted(old.parts.keys() | new.parts.keys()):
            # A job's own mounts, and those of containers, have another path in each run.
            in_both = (part, name) in old.parts and (part, name) in new.parts
            if part not in left_out and (in_both or part != MOUNTS):
                was, now = (figures.parts.get((part, name), Measure()) for figures in (old, new))
                changes.append({"part": part, "name": name, **_change(was, now, scale)})
        changes.sort(key=lambda change: -abs(change["change_s"]))
        whole = _change(old.whole, new.whole, scale=old.whole.seconds)
        if unit == RUN:
            whole["result"] = _result_of_run(whole, changes)
    return {
        "verdict": whole["result"] if whole else UNKNOWN,
        "headline": _headline(unit, whole, before, after),
        "unit": unit,
        "whole": whole,
        "changes": changes,
        "before": _describe(before),
        "after": _describe(after),
        "notes": _notes(unit, changes, before, after),
    }


def _change(before: Measure, after: Measure, scale: float) -> Row:
    change, margin, result = after.seconds - before.seconds, None, UNKNOWN
    scale = max(scale, before.seconds)
    if before.error is not None and after.error is not None:
        margin = math.hypot(_T[before.blocks] * before.error, _T[after.blocks] * after.error)
        if abs(change) - margin > LEAST_CHANGE * scale:
            result = SLOWER if change > 0 else FASTER
        elif abs(change) <= max(margin, LEAST_CHANGE * scale) and margin <= WIDEST_MARGIN * scale:
            result = SAME
    amounts = {
        f"{what}_{when}": getattr(measure, what) or 0
        for what in ("calls", "bytes")
        if getattr(before, what) or getattr(after, what)
        for when, measure in (("before", before), ("after", after))
    }
    times = {"before_s": before.seconds, "after_s": after.seconds, "change_s": change}
    return {**times, "margin_s": margin, "result": result, **amounts}


def _result_of_run(whole: Row, changes: list[Row]) -> str:
    """A run's length is one figure. It changed if the parts that surely did explain half."""
    if abs(whole["change_s"]) <= LEAST_CHANGE * whole["before_s"]:
        return SAME
    for part in _TITLES:
        sure = [c for c in changes if c["part"] == part and c["result"] in (FASTER, SLOWER)]
        explained = sum(change["change_s"] for change in sure) / whole["change_s"]
        if explained >= 0.5 and abs(whole["change_s"]) > math.hypot(*(c["margin_s"] for c in sure)):
            return SLOWER if whole["change_s"] > 0 else FASTER
    return UNKNOWN


def _headline(unit: str | None, whole: Row | None, before: Run, after: Run) -> str:
    if not unit or not whole:
        return (
            "Too little to tell: the traces have no steps in common, are not both of whole runs, "
            "and do not both move data."
        )
    old, new, margin = whole["before_s"], whole["after_s"], whole["margin_s"]
    figure = f"{_SUBJECTS[unit]} took {seconds(old)} before and {seconds(new)} after"
    if old:
        figure += f" ({round(100 * (new / old - 1)):+}%" + (
            ")" if margin is None else f" ± {margin / old:.0%})"
        )
    if whole["result"] in (FASTER, SLOWER):
        return f"{whole['result'].capitalize()}: {figure}, which is more than the runs vary."
    if whole["result"] == SAME:
        return f"No difference: {figure}."
    if unit == RUN:
        reason = "Nothing that repeats within the runs changed enough to explain that."
    elif margin is None:
        fewest = plural(min(before.steps, after.steps), "step")
        reason = f"One run has only {fewest} to compare, and {LEAST_BLOCKS} are needed."
    else:
        reason = "The runs vary too much within themselves. Record for longer."
    return f"Too little to tell: {figure}. {reason}"


def _describe(run: Run) -> Row:
    found, startup = run.explanation, run.explanation.startup
    return {
        "verdict": found.verdict,
        "headline": found.headline,
        "wall_time_s": run.seconds,
        "startup_s": startup and startup.end_s - startup.start_s,
        "steps": run.steps,
        "problems": run.problems,
    }


def _notes(unit: str | None, changes: list[Row], before: Run, after: Run) -> list[str]:
    notes = []
    for name, run, other in (("BEFORE", before, after), ("AFTER", after, before)):
        if run.explanation.verdict == "hung":
            notes.append(f"{name} ends in a stall, which says more than any figure here.")
        if other.steps and not run.steps:
            notes.append(f"{name} has no steps that can be counted, so steps are not compared.")
        if other.has_waits and not run.has_waits:
            notes.append(f"{name} has no waits, so the critical paths are not compared.")
    if unit == DATA:
        notes.append("With no steps and no whole runs, the data moved stands for the work done.")
    for change in changes:
        if unit == STEP and (change["part"], change["name"]) == (CALLS, "read"):
            low, high = sorted(change.get(f"bytes_{when}", 0) for when in ("before", "after"))
            if high > 1.5 * low > 0:
                notes.append(
                    "The runs' steps read different amounts. If the batch size changed, they are "
                    "not the same work."
                )
    return notes


def _amounts(change: Row) -> str:
    if "calls_before" not in change:
        return ""
    calls = (change[f"calls_{when}"] for when in ("before", "after"))
    counts = " to ".join(f"{n:,.0f}" if n >= 100 else f"{n:.3g}" for n in calls)
    if "bytes_before" not in change:
        return counts
    return f"{counts}; {size(change['bytes_before'])} to {size(change['bytes_after'])}"


def _cells(change: Row) -> list[str]:
    margin = change["margin_s"]
    return [
        printable(change["name"]),
        seconds(change["before_s"]),
        seconds(change["after_s"]),
        "-+"[change["change_s"] >= 0] + seconds(abs(change["change_s"])),
        "" if margin is None else f"± {seconds(margin)}",
        _RESULTS[change["result"]],
        _amounts(change),
    ]


def format_text(diff: Row) -> str:
    width = max(40, min(shutil.get_terminal_size((100, 0)).columns, 110))

    def wrap(text: str) -> str:
        return textwrap.fill(printable(text), width, subsequent_indent="  ", break_long_words=False)

    lines = [wrap(diff["headline"])]
    for when in ("before", "after"):
        run = diff[when]
        facts = [seconds(run["wall_time_s"])]
        facts += [f"{seconds(run['startup_s'])} of it start-up"] if run["startup_s"] else []
        facts += [plural(run["steps"], "step")] if run["steps"] else []
        lines.append(wrap(f"{when.capitalize()} ({', '.join(facts)}). {run['headline']}"))
    blocks = ["\n".join(lines)]
    if whole := diff["whole"]:
        least = LEAST_SHOWN * max(whole["before_s"], whole["after_s"])
        for part, title in _TITLES.items():
            # What did not change is shown only for the path, whose rows add up to the whole.
            shown = [
                change
                for change in diff["changes"]
                if change["part"] == part
                and max(change["before_s"], change["after_s"]) >= least
                and (part == PATH or change["result"] != SAME and abs(change["change_s"]) >= least)
            ]
            if shown:
                headers = [
                    f"{title}, per {diff['unit']}",
                    "before",
                    "after",
                    "change",
                    "margin",
                    "",
                ]
                headers += ["calls"] * ("calls_before" in shown[0])
                rows = [_cells(change)[: len(headers)] for change in shown[:ROWS_SHOWN]]
                blocks.append(format_table(Table("", headers, rows, (0, 5, 6))))
    remarks = [
        f"Warning: {when.upper()}: {problem}"
        for when in ("before", "after")
        for problem in diff[when]["problems"][:ROWS_SHOWN]
    ]
    blocks.append("\n".join(map(wrap, remarks + [f"Note: {note}" for note in diff["notes"]])))
    return "\n\n".join(filter(None, blocks))
