"""Sums a period of the critical path by kind, and puts each cause in words."""

from __future__ import annotations

from . import cpu_causes, file_causes, wait_causes, waiting
from .calls import KINDS
from .charges import Charge, total, weigh
from .contention import CONTENTION, may_be_the_recorders
from .evidence import Evidence, at_code
from .job import SECOND
from .regions import Regions
from .result import LEAST_CAUSE, OWN_WORK, STALL, UNKNOWN, Cause, Period, Steps
from .roles import Roles

# For each kind: what the time is lost to, and what gives the cause's own words and its remedy.
KINDS_OF_CAUSE = {
    "read": ("reading", file_causes.read),
    "metadata": ("looking files up", file_causes.metadata),
    "write": ("writing", file_causes.write),
    "checkpoint": ("saving checkpoints", file_causes.checkpoint),
    "loader_cpu": ("preparing data", cpu_causes.loader_cpu),
    "worker_start": ("starting workers", cpu_causes.worker_start),
    "imports": ("importing", cpu_causes.imports),
    "cpu_contention": ("waiting for a CPU", cpu_causes.cpu_contention),
    "lock": ("waiting for a lock", wait_causes.lock),
    "gil": ("waiting for Python's interpreter lock", wait_causes.gil),
    "gc": ("collecting garbage", cpu_causes.gc),
    "peer": ("waiting for another thread, program or host", wait_causes.peer),
    "memory": ("waiting for memory", cpu_causes.memory),
    "worker_death": ("waiting for a worker that died", wait_causes.worker_death),
}


def describe_period(
    name: str, charges: list[Charge], roles: Roles, steps: Steps | None, regions: Regions
) -> Period:
    start, whole = charges[0].at, total(charges)
    time = {kind: ns / whole for kind, ns in weigh(charges, lambda charge: charge.kind)}
    if time.get(CONTENTION, 0) >= LEAST_CAUSE and may_be_the_recorders(roles.job, charges):
        time[UNKNOWN] = time.get(UNKNOWN, 0) + time.pop(CONTENTION)
    causes = [
        _describe(Evidence(kind, charges, roles, steps, name == STALL), regions)
        for kind, share in time.items()
        if kind not in (OWN_WORK, UNKNOWN) and share >= LEAST_CAUSE
    ]
    return Period(name, start / SECOND, (start + whole) / SECOND, {OWN_WORK: 0.0, **time}, causes)


def _describe(seen: Evidence, regions: Regions) -> Cause:
    if seen.is_stall and seen.part(lambda charge: charge.state in KINDS) > 0.5:
        what, remedy = file_causes.dead_mount(seen)
    else:
        what, remedy = KINDS_OF_CAUSE[seen.kind][1](seen)
    queued = seen.part(lambda charge: charge.state == waiting.CPU and not charge.route.lock)
    if queued > 0.2 and seen.kind != "cpu_contention":
        what += f"; {queued:.0%} of it is waiting for a CPU"
    where = seen.who() + at_code(seen.stack) if seen.where is None else seen.where
    cause = seen.cause
    cause.lines = [line for line in (what, where, *seen.waiters()) if line]
    if found := regions.around(seen.charges, seen.blamed):
        thread, cause.region = found
        cause.lines.append(f"{seen.name_of(thread)} is in the region {cause.region}")
    cause.evidence = "; ".join(cause.lines)
    cause.stack = seen.stack.text if seen.stack and seen.job.has_stacks else None
    cause.code = str(seen.code) if seen.code else None
    cause.remedy = remedy if seen.is_stall else f"{remedy} {seen.gain()}"
    return cause
