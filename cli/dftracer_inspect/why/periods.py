"""Finds where a job's start-up ends, and whether it ends in a stall."""

from __future__ import annotations

from . import waiting
from .calls import KINDS
from .frames import EXIT, IMPORT, START
from .job import MS, SECOND, Process
from .path import RUNNING, Charge, commonest, has_died, total, within
from .result import OWN_WORK, Steps
from .roles import Roles

# A stall may hold this much work, which is that of polling.
_POLLING = 0.05
_LEAST_REPEATS = 5


def _end(charge: Charge) -> float:
    return charge.at + charge.ns


def _is_starting(charge: Charge) -> bool:
    stacks = [charge.stack, *(link.wait.stack for link in charge.route.links)]
    if any("joining" in stack.traits for stack in stacks):
        return True
    return charge.activity in (IMPORT, START) and not charge.for_data


def startup_end(charges: list[Charge], steps: Steps | None, is_new: bool) -> float | None:
    """None if the trace begins in the steady state."""
    start, end = charges[0].at, _end(charges[-1])
    # The end of the longest beginning that is mostly imports.
    imported, best, balance = start, 0.0, 0.0
    for charge in charges:
        balance += charge.ns if _is_starting(charge) else -charge.ns
        if balance > best:
            imported, best = _end(charge), balance
    if not is_new and imported - start < (end - start) / 20:
        return None
    if steps:
        return min(end, max(start, (steps.starts_s[0] + steps.waits_s[0]) * SECOND))
    # The steady state begins where the job first comes to the line at which it does most of its work.
    later = [c for c in charges if c.at >= imported and c.activity != EXIT]
    own = [charge for charge in later if charge.kind == OWN_WORK]
    site = commonest(own, lambda charge: charge.stack.site)
    visits = [charge for charge in own if charge.stack.site == site]
    if site and len(visits) >= _LEAST_REPEATS and _end(visits[-1]) > end - (end - imported) / 4:
        # What it does just before that line, it does in every round.
        between = [after.at - _end(before) for before, after in zip(visits, visits[1:])]
        if visits[0].at - imported > 2 * max(between):
            return visits[0].at
    return imported if imported > start else None


def _is_progress(charge: Charge) -> bool:
    if charge.state in KINDS:
        return not _is_unfinished_call(charge)
    return charge.state in (RUNNING, waiting.CPU, waiting.ACCELERATOR) or (
        charge.state == waiting.MEMORY and not (charge.wait and charge.wait.endless)
    )


def _is_unfinished_call(charge: Charge) -> bool:
    if charge.wait:
        return charge.wait.endless
    call = charge.thread.calls.around(charge.start, charge.end)
    return bool(call and call.unfinished)


def is_stuck(charge: Charge) -> bool:
    if charge.state in KINDS:
        return _is_unfinished_call(charge)
    return charge.is_endless and not _is_progress(charge)


def stall(charges: list[Charge], roles: Roles) -> tuple[float, float] | None:
    """The time at the end in which the job made no progress, if that is too long for a pause."""
    start, end = charges[0].at, _end(charges[-1])
    stuck = [charge for charge in charges if is_stuck(charge)]
    # A job that is ended from outside takes a moment to go.
    grace = 1.5 * SECOND if roles.leader.process.exit else max(50 * MS, (end - start) * _POLLING)
    if not stuck or _end(stuck[-1]) < end - grace:
        return None
    until = since = _end(stuck[-1])
    best = balance = 0.0
    for charge in reversed(within(charges, start, until)):
        if charge.state == waiting.CPU:
            continue
        balance += charge.ns * _POLLING if is_stuck(charge) else -charge.ns * (1 - _POLLING)
        if balance > best:
            since, best = charge.at, balance
    length, whole = until - since, until - start
    sleeps = [wait for wait in roles.leader.waits if wait.is_sleep and not wait.endless]
    usual = max(
        (w.end - w.start for w in sleeps if w.sort != waiting.PAUSE and w.end > since - 4 * length),
        default=0,
    )
    is_all = length >= max(0.8 * whole, 0.2 * SECOND)
    is_long = length >= min(5 * SECOND, max(2 * SECOND, whole / 4)) and length > 2 * usual
    return (since, until) if is_all or is_long else None


def fatal_death(roles: Roles) -> Process | None:
    """The worker whose death the job did not survive."""
    job = roles.leader.process
    if not job.has_failed:
        return None
    others = [*job.family()[1:], *(rank.process for rank in roles.ranks if rank.process is not job)]
    dead = [
        process
        for process in others
        if has_died(process)
        and process.app == job.app
        and job.end - 10 * SECOND < process.end < job.end
    ]
    killed = [process for process in dead if (process.exit or {}).get("signal")]
    # A signal to the whole group ends the job and its workers alike.
    if (job.exit or {}).get("signal"):
        return None
    return min(killed or dead, key=lambda process: process.end, default=None)


def lost_share(charges: list[Charge], whole: float) -> float:
    """What a start-up lost other than to imports and to starting workers, which every job does."""
    lost = (
        c
        for c in charges
        if c.kind not in (OWN_WORK, "unknown", "worker_start") and not _is_starting(c)
    )
    return total(lost) / whole
