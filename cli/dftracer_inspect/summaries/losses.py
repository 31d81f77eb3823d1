"""Estimates the time that a node lost to I/O, from the totals that a summary has."""

from __future__ import annotations

from collections import Counter

from .parts import Part, Row

CONTENTION = "cpu_contention"
KIND_OF_OP = {
    "read": "read",
    "mapped": "read",
    "write": "write",
    "sync": "write",
    "metadata": "metadata",
}


def program_share(part: Part, program: Row, running_ns: int) -> float:
    """The share of its processes' time in file calls, times the share of the job that they ran for.

    A process with several busy threads has had more time than its life is long.
    """
    whole = max(program["process_ns"], part.length_ns, running_ns, program["io_ns"], 1)
    return float(program["io_ns"] / whole)


def io_share(part: Part) -> float:
    running: Counter[str] = Counter()
    for threads in part.threads:
        running[threads["name"]] += threads["running_ns"]
    return min(1.0, sum(program_share(part, row, running[row["name"]]) for row in part.programs))


def queued_share(part: Part) -> float:
    """The same for the time in which its threads had work and no CPU, outside file calls."""
    queued = sum(row["runnable_ns"] or 0 for row in part.threads)
    busy = queued + sum(row["running_ns"] for row in part.threads)
    # A wait for a CPU may lie inside a call, and is then in that call's time.
    outside = max(0, queued - sum(row["io_ns"] for row in part.programs))
    return float(outside / max(busy, part.length_ns, 1))


def lost_ns(part: Part) -> float:
    return io_share(part) * part.length_ns
