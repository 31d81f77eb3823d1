"""The causes that are work or a lack of CPUs, in words: what it is, and what would help."""

from __future__ import annotations

from ..units import plural
from . import waiting
from .calls import KINDS
from .charges import Charge, commonest, weigh
from .cpus import listed
from .evidence import (
    Evidence,
    duration,
    either,
    in_library,
)


def loader_cpu(seen: Evidence) -> tuple[str, str]:
    if not seen.job.has_waits:
        return (
            "waiting for data, outside file calls",
            "Record with --layers waits,stacks to tell decoding from a lack of CPUs.",
        )
    if seen.part(lambda c: c.stack.is_plumbing and not c.stack.worker_loop) > 0.5:
        return "passing batches between processes", "Put fewer and larger tensors in a batch."
    if not seen.part(lambda charge: charge.for_data) > 0.5:
        return (
            f"loading data{in_library(seen.stack)}",
            "Load it once, or from a format that needs no parsing.",
        )
    is_asleep = seen.part(lambda charge: charge.state == waiting.PAUSE) > 0.5
    what = "sleeping while it prepares data" if is_asleep else "preparing data on the CPU"
    if seen.stack.callee and not seen.stack.is_plumbing:
        what += f", most of all{in_library(seen.stack)}"
    workers = seen.more_workers(not is_asleep)
    advice = "make that code cheaper, or do its work once, ahead of the job"
    if seen.is_uneven:
        advice = "even out the samples, or let batches arrive out of order: the other workers wait"
    elif not workers and not is_asleep and seen.room.spare < 0.7:
        advice += "; the CPUs are full, so it needs more of them before more processes help"
    return what, either(workers, advice)


def worker_start(seen: Evidence) -> tuple[str, str]:
    end = seen.start + seen.whole
    born = [p for p in seen.job.processes if p.is_new and p.parent and seen.start <= p.start <= end]
    starts = seen.stretches()
    importing = seen.part(lambda charge: "importing" in charge.stack.traits)
    what = f"starting {plural(len(born), 'worker') if born else 'workers'}"
    what += f", {seen.how_often(starts)}" + (
        f", {importing:.0%} of it imports" if importing > 0.2 else ""
    )
    # Two loaders also start their workers at two times, but neither's replace the other's.
    ended = [p for p in seen.job.processes if p.is_worker and p.exit]
    first_end = {p.parent: p.end for p in sorted(ended, key=lambda p: -p.end)}
    if not any(p.start > first_end.get(p.parent, end) for p in born):
        return what, "Give a new worker less to import and to set up."
    if seen.part(_is_for_torch_loader) > 0.5:
        return what, "Keep the workers alive: make each loader once, with persistent_workers=True."
    return what, "Keep the workers alive between rounds."


def _is_for_torch_loader(charge: Charge) -> bool:
    """A pool that a dataset's own code starts is not the loader's."""
    stack = charge.first_wait.wait.stack if charge.first_wait else charge.stack
    return "torch_loader" in stack.traits and "fetching" not in stack.traits


def imports(seen: Evidence) -> tuple[str, str]:
    packages = weigh(seen.charges, lambda charge: charge.stack.package)
    named = ", ".join(f"{name} {duration(ns)}" for name, ns in packages[:4] if ns > seen.ns / 25)
    what = f"importing {named or 'modules'}"
    if (in_io := seen.part(lambda charge: charge.state in KINDS)) > 0.4:
        use = seen.files("read", "metadata")
        return (
            f"{what}; {in_io:.0%} of it waits for {use.label or 'files'}",
            "Put the environment on a local disk, or in one image file.",
        )
    if seen.part(lambda c: "compiling" in c.stack.traits) > 0.3:
        return f"{what}; much of it compiles source", "Compile it once: python -m compileall."
    return what, "Import only what the run needs, or do more in each run."


def cpu_contention(seen: Evidence) -> tuple[str, str]:
    room = seen.room
    cpus, wanted = plural(len(room.allowed), "CPU"), room.running + room.queued
    if room.quota and room.is_throttled:
        return (
            f"waiting for a CPU: its cgroup is throttled to {room.quota:.2g} CPUs",
            "Raise the CPU limit, or run no more busy threads than it allows.",
        )
    if not room.allowed:
        return "waiting for a CPU", "Check that the job has CPUs of its own, and enough of them."
    if room.allowed != room.widest:
        return (
            f"waiting for a CPU: pinned to CPU {listed(room.allowed)}, "
            f"while other threads of the job may use {listed(room.widest)}",
            "Widen the affinity (taskset, sched_setaffinity, OMP_PROC_BIND or KMP_AFFINITY).",
        )
    if room.is_full:
        is_openmp = seen.part(lambda charge: "parallel" in charge.stack.traits) > 0.2
        return (
            f"waiting for a CPU: {wanted:.1f} threads want to run, on {cpus}",
            "Give the job more CPUs, or run fewer threads"
            + (" (OMP_NUM_THREADS)." if is_openmp else "."),
        )
    return (
        f"waiting for a CPU: the job gets {room.running:.1f} of its {cpus}, and wants {wanted:.1f}",
        "Other work has those CPUs: give the job CPUs of its own, or move that work.",
    )


def gc(seen: Evidence) -> tuple[str, str]:
    return (
        f"Python's garbage collector, {seen.how_often(seen.stretches())}",
        "Call gc.freeze() after start-up, or raise gc.set_threshold()"
        + (", or collect on all ranks at the same step." if seen.roles.ranks else "."),
    )


def memory(seen: Evidence) -> tuple[str, str]:
    if seen.part(lambda charge: charge.wait) < 0.5:
        return (
            "page faults in forked workers, which copy each page of their parent's that they touch",
            "Keep the dataset in arrays, not in Python objects, and reuse large buffers.",
        )
    if (call := commonest(seen.charges, lambda c: c.wait and (c.wait.call or "fault"))) != "fault":
        return (
            f"waiting in {call}, for the kernel to change the process's memory",
            "Reuse large buffers and mappings, and check that the host has memory to spare.",
        )
    return (
        "waiting for memory, as the kernel reclaims or swaps it",
        "Give the job more memory, or make it hold less.",
    )
