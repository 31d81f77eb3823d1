"""What a reader should know beside the verdict: what the trace cannot tell, and who died."""

from __future__ import annotations

from .. import dumps
from ..trace import Row
from . import waiting
from .calls import KINDS
from .charges import Charge, commonest, total
from .evidence import at_code, duration, how_it_ended
from .job import RAGGED_END, Job, Thread
from .result import LEAST_CAUSE, LEAST_SLOW, OWN_WORK, UNKNOWN, Period, Steps
from .roles import Roles

_BEARING = ("The clock", "Stacks of", "The layer mpi", dumps.READ, dumps.SHORT, dumps.LEFT_OUT)


def deaths(roles: Roles, judged: Period) -> list[str]:
    told = {cause.pid for cause in judged.causes if cause.kind == "worker_death"}
    leader = roles.leader.process
    ended = [leader] * leader.has_failed
    until = leader.end - RAGGED_END if leader.signal else roles.job.end
    killed = (p for p in roles.job.processes if p.has_died and p.signal and p is not leader)
    ended += [process for process in killed if process.end <= until]
    return [
        f"{process.app} (pid {process.pid}) {how_it_ended(process)} at {duration(process.end)}."
        for process in ended[:2]
        if process.pid not in told
    ]


def one_sleep(charges: list[Charge]) -> list[str]:
    """A sleep that outlasts the recording is the job's choice, but may never end."""
    wait = commonest(charges, lambda charge: charge.wait)
    own = [charge for charge in charges if charge.wait is wait]
    if not wait or not wait.unfinished or total(own) < 0.9 * total(charges):
        return []
    process = own[0].thread.process
    return [
        f"The job did nothing while it was recorded: {process.app} (pid {process.pid}) is in one "
        f"long sleep{at_code(wait.stack)}."
    ] * (own[0].kind == OWN_WORK)


def blind_spots(roles: Roles, judged: Period, steps: Steps | None, has_sums: bool) -> list[str]:
    job, notes = roles.job, []
    if not job.has_waits:
        worker = "" if steps else "a worker, "
        has_mpi = any(process.has_mpi for process in job.processes)
        others = " or a lock" if has_mpi else ", a lock or another rank"
        notes.append(
            f"This trace has no waits, so it cannot tell computing from waiting for {worker}a CPU"
            f"{others}. `dftracer-ctl why` records what is needed."
        )
        notes += (
            []
            if steps
            else _unwaited_calls(roles, "Whether anyone waited for them cannot be told.")
        )
    elif not job.has_stacks:
        notes.append(
            "This trace has no stacks, so it names no code. Imports, garbage collection and "
            "spinning count as own work, and a mutex is not told from a queue."
        )
    if has_sums and not job.has_stacks:
        notes.append("Calls that were recorded as sums have no thread, and are left out.")
    if job.has_waits and not steps and not judged.causes and _only_sleeps(roles.leader):
        notes += _unwaited_calls(
            roles, "The job only sleeps: if it polls for them, they are the cause."
        )
    if job.has_waits and (unknown := judged.time.get(UNKNOWN, 0)) >= LEAST_SLOW:
        notes.append(f"For {unknown:.0%} of the time the trace does not show what was waited for.")
    roots = [p for p in job.processes if not p.parent and not p.is_launcher]
    if not roles.ranks and len(roots) > 1:
        root = [*roles.leader.process.lineage()][-1]
        notes.append(
            f"The trace holds {len(roots)} unrelated programs or runs. This is about the busiest, "
            f"{root.app} (pid {root.pid})."
        )
    return notes


def fast_mpi_calls(job: Job) -> list[str]:
    """They are summed, so only samples could place them."""
    most = max(job.processes, key=lambda process: process.summed_mpi_ns)
    share = most.summed_mpi_ns / max(1, most.end - most.start)
    return [
        f"{most.app} (pid {most.pid}) spent {share:.0%} of its time in MPI calls that were summed, "
        "and that are in no cause. Fewer and larger messages would save some of it."
    ] * (share >= LEAST_CAUSE and not job.has_stacks)


def _only_sleeps(thread: Thread) -> bool:
    paused = sum(wait.end - wait.start for wait in thread.waits if wait.sort == waiting.PAUSE)
    return paused > 0.9 * (thread.end - thread.start)


def _unwaited_calls(roles: Roles, doubt: str) -> list[str]:
    job = roles.job
    others = [t for t in job.threads.values() if t is not roles.leader and t not in roles.ranks]
    busiest = max(others, key=lambda thread: sum(thread.calls.times(0, job.end)), default=None)
    if not busiest or sum(times := busiest.calls.times(0, job.end)) < LEAST_SLOW * job.end:
        return []
    return [
        f"Thread {busiest.tid} of {busiest.process.app} spent {sum(times) / job.end:.0%} of the "
        f"run in file calls, most of it in {KINDS[times.index(max(times))]} calls. {doubt}"
    ]


def faults_of_trace(health: Row) -> list[str]:
    """What `health.assess` found, as far as it bears on the path."""
    return [
        problem.replace("The figures are too low.", "A cause may be missing, or too small.")
        for problem in health["problems"]
    ] + [note for note in health["notes"] if note.startswith(_BEARING)]
