"""Puts the parts together: chooses the period to judge, and judges it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from .. import InspectError, health, units
from ..trace import Trace
from . import notes, periods, snapshots, waiting
from .causes import KINDS_OF_CAUSE, describe_period
from .charges import Charge, commonest, total, within
from .job import SECOND
from .loading import load_job
from .path import critical_path
from .regions import Regions
from .result import (
    LEAST_SLOW,
    OWN_WORK,
    STALL,
    START_UP,
    STEADY,
    UNKNOWN,
    WHOLE,
    Explanation,
    Period,
    Segment,
    Steps,
)
from .roles import Roles
from .steps import add_marked_waits, find_steps, marked_steps

# With more of the time unknown, a cause could hide in it.
_MOST_UNKNOWN = 0.2


def explain(trace: Trace, stack_files: Sequence[Path] = ()) -> Explanation:
    """`stack_files` hold the output of `dftracer-ctl stacks --json`. So may files beside traces."""
    trace.progress.stage("following the critical path")
    job = load_job(trace)
    if not job.processes:
        raise InspectError("these traces hold no event")
    snapshots.apply(job, [*stack_files, *snapshots.beside(s.path for s in trace.sources)])
    marked = marked_steps(trace, job)
    add_marked_waits(marked)
    waiting.classify(job)
    roles = Roles(job, list(marked))
    charges = critical_path(roles)
    working = periods.without_shutdown(charges, roles)
    steps = find_steps(working, marked, roles.leader)
    stall = periods.stall(working, roles)
    has_failed = not stall and bool(stall := periods.after_fatal_death(charges, roles))
    regions = Regions(trace, job)
    startup, steady, judged = _periods(charges, working[-1].until, roles, steps, stall, regions)
    if judged.name == STALL and judged.causes:
        verdict = "hung"
    else:
        verdict = "slow" if judged.lost >= LEAST_SLOW else "healthy"
    state = health.assess(trace)
    asleep = notes.one_sleep(charges)
    conclusive = job.has_waits and not state["lost_events"] and not asleep
    conclusive &= judged.time.get(UNKNOWN, 0) < _MOST_UNKNOWN
    if has_failed:
        headline = "Failed: a worker died, and the job ended with it."
    elif verdict == "healthy" and not conclusive:
        headline = "No cause found, but this trace cannot rule one out."
    else:
        headline = _headline(verdict, judged, charges)
    remarks = notes.deaths(roles, judged) + asleep + notes.faults_of_trace(state)
    has_sums = state["summed_events"] > state["summed_mpi_calls"]
    remarks += notes.blind_spots(roles, judged, steps, has_sums) + notes.fast_mpi_calls(job)
    path = _segments(charges, job.has_stacks)
    return Explanation(verdict, headline, judged, startup, steady, steps, path, conclusive, remarks)


def _periods(
    charges: list[Charge],
    shutdown: float,
    roles: Roles,
    steps: Steps | None,
    stall: tuple[float, float] | None,
    regions: Regions,
) -> tuple[Period | None, Period | None, Period]:
    """The start-up, the steady state, and the period to judge."""

    def period(name: str, since: float, until: float) -> Period | None:
        found = within(charges, since, until)
        return describe_period(name, found, roles, steps, regions) if found else None

    start, end = charges[0].at, stall[0] if stall else shutdown
    worker = commonest(charges, lambda charge: charge.thread if charge.route.leading else None)
    is_new = (worker or roles.leader).process.is_new
    began = periods.startup_end(within(charges, start, end) or charges, steps, is_new) or start
    startup = period(START_UP, start, min(began, end))
    steady = period(STEADY if startup else WHOLE, began, end)
    judged = period(STALL, *stall) if stall else None
    if not judged and steady and (not startup or periods.stands_for_run(charges, startup, steady)):
        judged = steady
    return startup, steady, judged or describe_period(WHOLE, charges, roles, steps, regions)


def _is_for_ranks(charges: list[Charge]) -> bool:
    def sort(charge: Charge) -> str:
        return charge.first_wait.wait.sort if charge.first_wait else charge.state

    return commonest((c for c in charges if c.kind == "peer"), sort) == waiting.COLLECTIVE


def _headline(verdict: str, judged: Period, charges: list[Charge]) -> str:
    if verdict == "healthy":
        return f"Healthy: {judged.time[OWN_WORK]:.0%} of the time is the job's own work."
    first, lost = judged.causes[0], judged.lost
    lost_to = KINDS_OF_CAUSE[first.kind][0]
    if first.kind == "peer" and _is_for_ranks(charges):
        lost_to = (
            "waiting for other ranks" if first.rank is None else f"waiting for rank {first.rank}"
        )
    if verdict == "hung":
        return f"Hung: no progress for {units.seconds(judged.length_s)}, {lost_to}."
    kinds = {cause.kind for cause in judged.causes}
    inside = within(charges, judged.start_s * SECOND, judged.end_s * SECOND)
    if total(c for c in inside if c.kind in kinds and c.for_data) > 0.8 * lost * total(inside):
        return f"Slow: {lost:.0%} of the time is lost waiting for data."
    if first.share > 0.8 * lost:
        return f"Slow: {lost:.0%} of the time is lost {lost_to}."
    return f"Slow: {lost:.0%} of the time is lost, {first.share:.0%} {lost_to}."


def _segments(charges: list[Charge], has_stacks: bool) -> list[Segment]:
    segments: list[Segment] = []
    start, last = charges[0].at / SECOND, None
    for charge in charges:
        end, thread = charge.until / SECOND, charge.thread
        if last == (charge.kind, thread, charge.stack):
            segments[-1].end_s = end
        else:
            who = thread.process.host, thread.process.pid, thread.tid
            stack = charge.stack.text if charge.stack and has_stacks else None
            segments.append(Segment(start, end, charge.kind, *who, stack))
        start, last = end, (charge.kind, thread, charge.stack)
    return segments
