"""What `why` can say of a job from its summaries. It has no critical path, so it is never sure."""

from __future__ import annotations

from collections import Counter, defaultdict

from ..units import plural, seconds, size
from ..why import Cause, Explanation, Period
from ..why.causes import KINDS_OF_CAUSE
from ..why.result import LEAST_CAUSE, LEAST_SLOW, OWN_WORK, STALL, UNKNOWN, WHOLE
from .job import Job, grouped, total
from .losses import CONTENTION, KIND_OF_OP, lost_ns, queued_share
from .parts import Row

SURELY_STUCK_S, LEAST_STUCK_S = 60, 3
# Their reads are meant to be hidden behind another process's work.
LOADERS = ("pt_data_worker",)
SMALL_CALL = 32 << 10
LIMIT = (
    "A summary has totals only. It cannot tell whether other threads computed during a file call, "
    "nor show steps, code, or waits for a mutex, a worker or another rank. "
    "`dftracer-ctl why` records what is needed."
)


def explain(job: Job) -> Explanation:
    period = _whole_run(job)
    has_loaders = any(row["value"] in LOADERS for row in job.rows("threads"))
    verdict = "healthy"
    if stall := _stall(job):
        verdict, period = "hung", stall
        headline = f"Probably hung: a file call had not returned after {seconds(stall.length_s)}."
    elif period.lost < LEAST_SLOW:
        in_files = sum(map(lost_ns, job.parts)) / (job.node_ns or 1)
        headline = (
            f"No cause found: file calls take about {in_files:.0%} of the time. "
            "A summary cannot rule out other causes."
        )
    elif has_loaders:
        headline = (
            f"Not known: about {period.lost:.0%} of the time is in file calls or waits for a CPU, "
            "but the job's loader workers may hide that."
        )
    else:
        verdict, first = "slow", period.causes[0]
        headline = f"Probably slow: about {period.lost:.0%} of the time is lost"
        headline += f", {first.share:.0%}" if period.causes[1:] else ""
        headline += f" {KINDS_OF_CAUSE[first.kind][0]}."
    notes = [*job.problems, LIMIT]
    if total(job.mounts, "async_ns"):
        notes.append("Time in io_uring and AIO is in no cause, since no thread need wait for it.")
    return Explanation(verdict, headline, period, None, None, None, [], False, notes)


def shares(job: Job) -> dict[str, float]:
    """Of all nodes' time. A node's loss is divided as its time in calls is."""
    found: dict[str, float] = defaultdict(float)
    for part in job.parts:
        lost, in_calls = lost_ns(part), total(part.mounts, "ns") or 1
        times = Counter({"lock": part.lock_ns, "metadata": -part.lock_ns})
        for row in part.mounts:
            if kind := KIND_OF_OP.get(row["value"]):
                times[kind] += row["ns"]
        for kind, ns in times.items():
            found[kind] += lost * ns / in_calls
        found[CONTENTION] += min(queued_share(part) * part.length_ns, part.length_ns - lost)
    return {kind: ns / job.node_ns for kind, ns in found.items() if ns > 0}


def _whole_run(job: Job) -> Period:
    time = shares(job)
    causes = [
        _cause(job, kind, share)
        for kind, share in sorted(time.items(), key=lambda pair: -pair[1])
        if share >= LEAST_CAUSE
    ]
    rest = {OWN_WORK: 0.0, UNKNOWN: max(0.0, 1 - sum(time.values()))}
    return Period(WHOLE, 0, job.wall_s, time | rest, causes)


def _cause(job: Job, kind: str, share: float) -> Cause:
    place = None
    if kind == CONTENTION:
        queued = seconds(total(job.rows("threads"), "runnable_ns") / 1e9)
        lines = [f"its threads had work and no CPU for {queued} in all"]
        remedy = "Ask for more CPUs, or start fewer threads."
    elif kind == "lock":
        waited = seconds(sum(part.lock_ns for part in job.parts) / 1e9)
        lines = [f"flock and fcntl took {waited} in all"]
        remedy = "Hold file locks more briefly, or give each process a file of its own."
    else:
        ops = [op for op, of_op in KIND_OF_OP.items() if of_op == kind]
        mounts = grouped((row for row in job.mounts if row["value"] in ops), lambda r: r["name"])
        rows = max(mounts, key=lambda rows: total(rows, "ns"))
        calls, ns = max(1, total(rows, "calls")), total(rows, "ns")
        each = f" and {size(total(rows, 'bytes') / calls)}" if kind != "metadata" else ""
        lines = [
            f"{KINDS_OF_CAUSE[kind][0]} on {mount_name(rows[0])}: {plural(calls, 'call')} of "
            f"{seconds(ns / calls / 1e9)}{each} each"
        ]
        if place := job.busiest_folder(*ops):
            lines.append(f"above all in {place}")
        remedy = _remedy(kind, rows)
    seconds_lost = share * job.wall_s
    return Cause(kind, share, seconds_lost, "; ".join(lines), remedy, file=place, lines=lines)


def mount_name(row: Row) -> str:
    return str(row["name"] + (f" ({row['fstype']})" if row["fstype"] else ""))


def _remedy(kind: str, rows: list[Row]) -> str:
    if kind == "metadata":
        return "Pack small files into shards, keep files open, and list folders once."
    if 2 * total(rows, "ns", "mapped") > total(rows, "ns"):
        return "These are faults on mapped files. Read the files in one pass before use."
    if 2 * total(rows, "ns", "sync") > total(rows, "ns"):
        return "Sync less often."
    if total(rows, "bytes") < SMALL_CALL * total(rows, "calls", kind):
        return f"{kind.capitalize()} in larger pieces."
    return f"{kind.capitalize()} less, do it in the background, or use faster storage."


def _stall(job: Job) -> Period | None:
    stuck = [row for row in job.rows("slow_calls") if row["unfinished"]]
    call = max(stuck, key=lambda row: row["ns"], default=None)
    took = call["ns"] / 1e9 if call else 0
    if not call or took < min(SURELY_STUCK_S, max(LEAST_STUCK_S, job.wall_s / 5)):
        return None
    name = call["value"]
    kind = next((kind for kind in ("read", "write") if kind in name), "metadata")
    kind = "read" if name == "page_in" else kind
    kind = "lock" if name in ("flock", "fcntl") else "write" if "sync" in name else kind
    lines = [
        f"{name} of {call['name']} had not returned when the recording ended",
        f"in {call['program']} (pid {call['pid']} on {call['host']})",
    ]
    remedy = f"Look at the server of {call['mount']}, or at a FIFO's other end."
    if kind == "lock":
        remedy = "Find the lock's holder with lslocks on each host."
    cause = Cause(kind, 1.0, took, "; ".join(lines), remedy, call["host"], call["pid"], lines=lines)
    cause.file = call["name"]
    since = max(0, call["start_us"] - job.start_us) / 1e6
    return Period(STALL, since, since + took, {OWN_WORK: 0.0, kind: 1.0}, [cause])
