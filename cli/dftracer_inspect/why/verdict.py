"""Puts the parts together: chooses the period to judge, judges it, and says what is not known."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from .. import health, units
from ..trace import Trace
from . import periods, snapshots, waiting
from .calls import KINDS
from .causes import describe_period, duration, how_it_ended
from .frames import NO_STACK
from .job import SECOND, Job, Process, Wait
from .path import ENDED, Charge, Link, Route, critical_path, has_died, total, weigh, within
from .result import LEAST_SLOW, OWN_WORK, UNKNOWN, Explanation, Period, Segment, Steps
from .roles import Roles
from .saves import mark_checkpoints
from .steps import add_marked_waits, find_steps, marked_steps

# A steady state that is less of the run than this is too short to stand for it.
_LEAST_STEADY = 0.1
_LOST_TO = {
    "read": "reading",
    "metadata": "looking files up",
    "write": "writing",
    "checkpoint": "saving checkpoints",
    "loader_cpu": "preparing data",
    "worker_start": "starting workers",
    "imports": "importing",
    "cpu_contention": "waiting for a CPU",
    "lock": "waiting for a lock",
    "gil": "waiting for Python's interpreter lock",
    "gc": "collecting garbage",
    "peer": "waiting for another rank or program",
    "memory": "waiting for memory",
    "worker_death": "waiting for a worker that died",
}


def explain(trace: Trace, stack_files: list[Path] | None = None) -> Explanation:
    """`stack_files` are outputs of `dftracer-ctl stacks --json`. Those beside the traces are read too."""
    trace.progress.stage("following the critical path")
    job = Job(trace)
    files = [*(stack_files or []), *snapshots.beside(source.path for source in trace.sources)]
    snapshots.apply(job, [thread for path in files for thread in snapshots.read(path)])
    if not job.processes:
        empty = Period("whole run", 0, 0, {OWN_WORK: 0.0, UNKNOWN: 1.0}, [])
        return Explanation(
            "healthy",
            "No cause found: the trace has no events.",
            empty,
            None,
            None,
            None,
            [],
            False,
            [],
        )
    marked = marked_steps(trace, job)
    add_marked_waits(marked)
    waiting.classify(job)
    roles = Roles(job, list(marked))
    charges = critical_path(roles)
    mark_checkpoints(job, charges)
    # Behind a launcher, the path leads to the thread that works.
    workers = weigh(charges, lambda charge: charge.thread if charge.route.leading else None)
    stepping = [
        t
        for t, _ in workers
        if t in marked or len(t.calls.hand_offs) or any("loader" in s.traits for s in t.stacks())
    ]
    steps = find_steps(charges, marked, stepping[0] if stepping else roles.leader)
    start, end = charges[0].at, charges[-1].at + charges[-1].ns

    def period(name: str, since: float, until: float) -> Period | None:
        found = within(charges, since, until)
        return describe_period(name, found, roles, steps) if found else None

    stall = periods.stall(charges, roles)
    if dead := None if stall else periods.fatal_death(roles):
        stall = _blame_death(charges, dead, roles)
    until = stall[0] if stall else end
    is_new = (workers[0][0] if workers else roles.leader).process.is_new
    began = periods.startup_end(charges, steps, is_new)
    startup = period("start-up", start, min(began, until)) if began else None
    steady = period(
        "steady state" if startup else "whole run", began if startup and began else start, until
    )
    judged = period("stall", *stall) if stall else None
    if not judged and steady and _stands_for_run(charges, startup, steady):
        judged = steady
    judged = judged or describe_period("whole run", charges, roles, steps)
    is_hung = judged.name == "stall" and bool(judged.causes)
    verdict = "hung" if is_hung else "slow" if _lost(judged) >= LEAST_SLOW else "healthy"
    state = health.assess(trace)
    conclusive = (
        job.has_waits and not state["lost_events"] and judged.time.get(UNKNOWN, 0) < 2 * LEAST_SLOW
    )
    inside = within(charges, judged.start_s * SECOND, judged.end_s * SECOND)
    return Explanation(
        verdict,
        _headline(verdict, judged, inside, conclusive, dead),
        judged,
        startup,
        steady,
        steps,
        _segments(charges),
        conclusive,
        _notes(trace, roles, judged, steps, dead) + _gaps(state),
    )


def _blame_death(charges: list[Charge], dead: Process, roles: Roles) -> tuple[float, float] | None:
    """Whatever the job did after the death that ended it was no progress."""
    start, end = charges[0].at, charges[-1].at + charges[-1].ns
    if not start < dead.end < end:
        return None
    link = Link(roles.leader, Wait(dead.end, int(end)))
    route = Route((link,), leading=False, endless=True)
    lost = Charge(
        dead.end, int(end), end - dead.end, "worker_death", ENDED, dead.main, NO_STACK, None, route
    )
    charges[:] = [*within(charges, start, dead.end), replace(lost, at=dead.end)]
    return dead.end, end


def _lost(period: Period) -> float:
    """The shares of the causes. Many small losses do not make a job slow."""
    return sum(cause.share for cause in period.causes)


def _stands_for_run(charges: list[Charge], startup: Period | None, steady: Period) -> bool:
    if not startup:
        return True
    whole, starting = steady.end_s - startup.start_s, startup.end_s - startup.start_s
    if starting > (1 - _LEAST_STEADY) * whole:
        return False
    lost_at_start = _lost(startup) * starting / whole
    unusual = periods.lost_share(within(charges, 0, startup.end_s * SECOND), whole * SECOND)
    lost_later = _lost(steady) * (whole - starting) / whole
    if _lost(steady) >= LEAST_SLOW:
        return unusual < max(0.2, lost_later) and (lost_at_start < 0.75 or lost_later > 0.05)
    return unusual < 0.2 and lost_at_start < 0.5


def _headline(
    verdict: str, judged: Period, charges: list[Charge], conclusive: bool, dead: Process | None
) -> str:
    lost, length = _lost(judged), units.seconds(judged.end_s - judged.start_s)
    if verdict == "hung" and dead:
        return "Failed: a worker died, and the job ended with it."
    if verdict == "hung":
        return f"Hung: no progress for {length}, {_LOST_TO[judged.causes[0].kind]}."
    if verdict == "slow":
        kinds = {cause.kind for cause in judged.causes}
        for_data = total(c for c in charges if c.kind in kinds and c.for_data) / total(charges)
        first = judged.causes[0]
        if for_data > 0.8 * lost:
            return f"Slow: {lost:.0%} of the time is lost waiting for data."
        part = (
            ""
            if first.share > 0.8 * lost
            else ", most of it"
            if first.share > lost / 2
            else ", first of all"
        )
        return f"Slow: {lost:.0%} of the time is lost{part} {_LOST_TO[first.kind]}."
    if not conclusive:
        return "No cause found, but this trace cannot rule one out."
    return f"Healthy: {judged.time[OWN_WORK]:.0%} of the time is the job's own work."


def _segments(charges: list[Charge]) -> list[Segment]:
    segments: list[Segment] = []
    last = None
    for charge in charges:
        end = (charge.at + charge.ns) / SECOND
        if last == (last := (charge.kind, charge.thread, charge.stack)):
            segments[-1].end_s = end
            continue
        process, start = (
            charge.thread.process,
            segments[-1].end_s if segments else charge.at / SECOND,
        )
        stack = charge.stack.text or None
        segments.append(
            Segment(start, end, charge.kind, process.host, process.pid, charge.thread.tid, stack)
        )
    return segments


def _notes(
    trace: Trace, roles: Roles, judged: Period, steps: Steps | None, dead: Process | None
) -> list[str]:
    job, leader, notes = roles.job, roles.leader, []
    told = {cause.pid for cause in judged.causes if cause.kind == "worker_death"}
    killed = [
        p
        for p in job.processes
        if has_died(p) and (p.exit or {}).get("signal") and p.pid not in told
    ]
    if leader.process.has_failed and not dead and leader.process not in killed:
        killed.insert(0, leader.process)
    notes += [f"{p.app} (pid {p.pid}) {how_it_ended(p)} at {duration(p.end)}." for p in killed[:2]]
    if not job.has_waits:
        notes.append(
            "This trace has no waits, so it cannot tell computing from waiting for a CPU, a lock, "
            "another rank" + ("" if steps else " or a worker") + ", and it names no code. "
            "`dftracer-ctl why` records what is needed."
        )
        others = [t for t in job.threads.values() if t is not leader and t not in roles.ranks]
        busiest = max(others, key=lambda t: roles.activity(t, t.start, t.end), default=None)
        if (
            busiest
            and not steps
            and max(times := busiest.calls.times(0, job.end)) > LEAST_SLOW * job.end
        ):
            notes.append(
                f"Thread {busiest.tid} of {busiest.process.app} spent {sum(times) / job.end:.0%} of the "
                f"run in file calls, most of it in {KINDS[times.index(max(times))]} calls. Whether "
                "anyone waited for them cannot be told."
            )
        if trace.has_sums:
            notes.append("Calls that were recorded as sums have no thread, and are left out.")
    elif not job.has_stacks:
        notes.append(
            "This trace has no stacks, so it names no code. Imports, garbage collection and spinning "
            "count as own work, and starting a worker counts as preparing data."
        )
    if job.has_waits and (unknown := judged.time.get(UNKNOWN, 0)) >= LEAST_SLOW:
        notes.append(
            f"For {unknown:.0%} of the time the trace does not show what was waited for: it may be a "
            "timer or the network."
        )
    roots = [p for p in job.processes if not p.parent and not roles.is_launcher(p)]
    if not roles.ranks and len(roots) > 1:
        root = [*leader.process.lineage()][-1]
        notes.append(
            f"The trace holds {len(roots)} unrelated programs or runs. This is about the busiest, "
            f"{root.app} (pid {root.pid})."
        )
    return notes


def _gaps(state: dict[str, list[str]]) -> list[str]:
    """What is wrong with the trace, as far as it bears on the path."""
    lost = "Time that a lost wait covered counts as the thread's work, so a cause may be missing."
    problems = [
        f"{problem.removesuffix(' The figures are too low.')} {lost}"
        if "were lost" in problem
        else problem
        for problem in state["problems"]
    ]
    return problems + [
        note for note in state["notes"] if note.startswith(("The clock", "Stacks of"))
    ]
