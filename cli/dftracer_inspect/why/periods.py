"""Finds where a job's start-up ends, and whether it ends in a stall."""

from __future__ import annotations

from . import waiting
from .calls import KINDS
from .charges import ENDED, RUNNING, Charge, Route, commonest, total, within
from .frames import EXIT, IMPORT, NO_STACK, START
from .job import MS, SECOND
from .result import LEAST_SLOW, OWN_WORK, UNKNOWN, Period, Steps
from .roles import Roles

# A stall may hold this much work, which is that of polling.
_POLLING = 0.05
_LEAST_REPEATS = 5


def _is_usual_start(charge: Charge) -> bool:
    """Every job imports, starts its workers and meets its ranks."""
    stacks = [charge.stack, *(link.wait.stack for link in charge.route.links)]
    if any("joining" in stack.traits for stack in stacks):
        return True
    return charge.kind == "worker_start" or charge.activity in (IMPORT, START)


def _is_slow_import(charge: Charge) -> bool:
    return charge.kind == "imports" and charge.state in (*KINDS, waiting.PAUSE, waiting.OUTSIDE)


def startup_end(charges: list[Charge], steps: Steps | None, is_new: bool) -> float | None:
    """None if the trace begins in the steady state."""
    start, end = charges[0].at, charges[-1].until
    # The end of the longest beginning that is mostly imports. What has no stack may be either.
    imported, best, balance = start, 0.0, 0.0
    for charge in charges:
        if _is_usual_start(charge) and not charge.for_data:
            balance += charge.ns
        elif charge.stack or charge.state == waiting.PAUSE:
            balance -= charge.ns
        if balance > best:
            imported, best = charge.until, balance
    if not is_new and best < (end - start) / 10:
        return None
    if steps:
        return min(end, max(start, (steps.starts_s[0] + steps.waits_s[0]) * SECOND))
    return _loop_start([c for c in charges if c.at >= imported]) or imported


def without_shutdown(charges: list[Charge], roles: Roles) -> list[Charge]:
    """Leaves out the end, where the job has left its code. To unload PyTorch takes a second."""

    def is_over(charge: Charge) -> bool:
        link = charge.first_wait
        stack = link.wait.stack if link and link.wait.stack else charge.stack
        if charge.kind == "worker_start" and not is_stuck(charge):
            return True
        if charge.stack.code and charge.activity != EXIT:
            return False
        is_busy = charge.state in (RUNNING, waiting.CPU, ENDED) and not stack.code
        # The last waits of a process that exits have no stack.
        is_brief = charge.ns < (MS if stack else 20 * MS)
        return not is_stuck(charge) and (stack.activity == EXIT or is_busy or is_brief)

    kept = len(charges)
    while kept and roles.leader.process.exit and is_over(charges[kept - 1]):
        kept -= 1
    # A program with no symbols, or one that is wholly installed, has no code to leave.
    return charges[:kept] if any(charge.stack.code for charge in charges[:kept]) else charges


def _loop_start(charges: list[Charge]) -> float | None:
    """When the job first came to the line at which it does most of its work until the end."""
    own = [charge for charge in charges if charge.kind == OWN_WORK]
    site = commonest(own, lambda charge: charge.stack.site)
    visits = [charge for charge in own if charge.stack.site == site]
    if len(visits) < _LEAST_REPEATS:
        return None
    start, end, first = charges[0].at, charges[-1].until, visits[0].at
    # What it does before that may be what it does in every round.
    later = {charge.stack.site for charge in charges if charge.at >= first}
    once = total(c for c in charges if c.at < first and c.stack.site and c.stack.site not in later)
    between = max(after.at - before.until for before, after in zip(visits, visits[1:]))
    lasts = visits[-1].until > end - (end - start) / 4
    return first if lasts and once > max(between, (first - start) / 2) else None


def stands_for_run(charges: list[Charge], startup: Period, steady: Period) -> bool:
    """Whether to judge the job by its steady state, and not by the whole run."""
    whole = startup.length_s + steady.length_s
    if steady.length_s < whole / 10:
        return False
    at_start, later = (period.lost * period.length_s / whole for period in (startup, steady))
    unusual = total(
        charge
        for charge in within(charges, 0, startup.end_s * SECOND)
        if charge.kind not in (OWN_WORK, UNKNOWN)
        and (not _is_usual_start(charge) or _is_slow_import(charge))
    ) / (whole * SECOND)
    if steady.lost >= LEAST_SLOW:
        return unusual < max(0.2, later) and (at_start < 0.75 or later > 0.05)
    # The shorter the work that a usual start leads to, the less it may take.
    return unusual < 0.2 and at_start < (
        0.2 if steady.length_s < 1 else 0.5 if steady.length_s < 2.5 else 0.85
    )


def is_stuck(charge: Charge) -> bool:
    """It is part of a wait that never ended, and is no work towards that end."""
    if charge.wait and charge.state in (*KINDS, waiting.MEMORY):
        return charge.wait.endless
    if charge.state in KINDS:
        call = charge.thread.calls.around(charge.start, charge.end)
        return bool(call and call.unfinished and not charge.thread.is_watched)
    is_work = charge.state in (RUNNING, waiting.CPU, waiting.ACCELERATOR, waiting.MEMORY)
    return charge.is_endless and not is_work


def stall(charges: list[Charge], roles: Roles) -> tuple[float, float] | None:
    """The time at the end in which the job made no progress, if that is too long for a pause."""
    start, end = charges[0].at, charges[-1].until
    last = next(filter(is_stuck, reversed(charges)), None)
    # A job that is ended from outside takes a moment to go.
    grace = 1.5 * SECOND if roles.leader.process.exit else max(50 * MS, (end - start) * _POLLING)
    if not last or last.until < end - grace:
        return None
    until = since = last.until
    best = balance = 0.0
    for charge in reversed(within(charges, start, until)):
        if charge.state != waiting.CPU:
            balance += charge.ns * (_POLLING if is_stuck(charge) else _POLLING - 1)
        if balance > best:
            since, best = charge.at, balance
    length, whole = until - since, until - start
    # A job that has come back from as long a wait at the same place may come back again.
    link = last.first_wait
    thread, wait = link or (last.thread, last.wait)
    site = wait and (wait.sort, wait.stack.site)
    earlier = (w for w in thread.waits if w.end <= since and (w.sort, w.stack.site) == site)
    is_usual = any(w.end - w.start > length / 2 for w in earlier)
    is_all = length >= max(0.8 * whole, 0.2 * SECOND)
    is_long = length >= min(3 * SECOND, max(1.5 * SECOND, whole / 5))
    return (since, until) if is_all or (is_long and not is_usual) else None


def after_fatal_death(charges: list[Charge], roles: Roles) -> tuple[float, float] | None:
    """If a worker's death made the job fail, charges what followed to it, and gives that span."""
    job = roles.leader.process
    start, end = charges[0].at, charges[-1].until
    # A signal to the whole group ends the job and its workers alike.
    if not job.has_failed or job.signal:
        return None
    others = [*job.family()[1:], *(rank.process for rank in roles.ranks if rank.process is not job)]
    since = max(start, end - 10 * SECOND)
    dead = [
        p for p in others if p.has_died and p.program == job.program and since < p.end < end - MS
    ]
    if not dead:
        return None
    first = min(dead, key=lambda process: (not process.signal, process.end))
    route, ns = Route(leading=False, endless=True), end - first.end
    lost = Charge(first.end, int(end), ns, "worker_death", ENDED, first.main, NO_STACK, None, route)
    lost.at = first.end
    charges[:] = [*within(charges, start, first.end), lost]
    return first.end, end
