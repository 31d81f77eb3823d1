"""The verdict that the summary opens with. It is that of `why`."""

from __future__ import annotations

from . import why
from .trace import Row, Trace
from .units import share

# `why` holds its events in memory, and the summary must not.
MOST_EVENTS = 1_000_000
LITTLE_IO = 0.02


def explain(trace: Trace, summary: Row) -> why.Explanation | None:
    held = summary["events"]
    if held > MOST_EVENTS and summary["summed_events"]:
        # A sum is held as one, however many calls it stands for.
        held = trace.value(
            "SELECT count(*) FROM records WHERE raw_kind IN ('io', 'region', 'wait', 'sample')"
        )
    return why.explain(trace) if held <= MOST_EVENTS else None


def describe(trace: Trace, explanation: why.Explanation | None, summary: Row) -> Row:
    """`verdict` is null where the trace does not settle it."""
    limits = []
    if not explanation:
        headline = (
            "No verdict, because the trace is large. Ask `dftracer-inspect why`, or narrow this "
            "with --from and --to."
        )
    else:
        headline = explanation.headline
        # The summary has its own place for what is wrong with the trace.
        told = tuple(text[:30] for text in summary["problems"] + summary["notes"])
        limits = [note for note in explanation.notes if not note.startswith(told)]
    settled = explanation and (explanation.conclusive or explanation.verdict != "healthy")
    if not settled and not summary["problems"]:
        headline = f"{headline} {_little_io(summary)}".strip()
    if not explanation and not trace.has_waits:
        limits.append(
            "This trace has no waits, so it cannot tell computing from waiting for a CPU, a lock, "
            "another rank or a worker. `dftracer-ctl why` records what is needed."
        )
    if trace.value("SELECT EXISTS (FROM summed_steps)"):
        limits.append(
            "A process has no steps here if the regions that mark them, or their work, were "
            "recorded as sums. Exclude those regions from summing."
        )
    elif not trace.has_waits and not summary["step_count"]:
        limits.append(
            "No steps are marked. An unmodified PyTorch job has them under `dftracer-ctl run`, "
            "but not on attach."
        )
    return {
        "verdict": explanation.verdict if explanation and settled else None,
        "headline": headline,
        "limits": limits,
        "why": explanation and explanation.as_json(),
    }


def _little_io(summary: Row) -> str:
    time, wall = summary["io_time_s"], summary["wall_time_s"]
    time = summary["call_time_s"] if time is None else time
    if time >= LITTLE_IO * wall:
        return ""
    return f"The recorded file calls are not the problem: they take {share(time, wall)} of the run."
