"""The findings that a summary's counts and histograms can show."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import median

from ..findings.advice import remedy
from ..findings.blocking import MANY_SYNCS
from ..findings.case import finding
from ..findings.lookups import MANY_LOOKUPS
from ..findings.ranks import STRAGGLER_IO_RATIO, STRAGGLER_WALL_SHARE
from ..findings.sizes import MANY
from ..units import plural, seconds, share, size
from .job import SIZES, Job, grouped, histogram, total
from .losses import lost_ns
from .parts import Row

SMALL_BINS = 3
# The time of a size's calls is not known. If nearly all are small, it is about that of all.
NEARLY_ALL = 0.9


def diagnose(job: Job) -> list[Row]:
    """The findings, costliest first."""
    found = [*_small_transfers(job), *_metadata_storm(job), *_sync_storm(job), *_slow_node(job)]
    for row in found:
        row["share"] = min(1, row["cost_s"] / job.wall_s) if job.wall_s else 0
    return sorted(found, key=lambda row: -row["cost_s"])


def _cost(job: Job, op: str) -> float:
    """That operation's part of the time that the nodes lost, on average."""
    lost = sum(
        lost_ns(part) * total(part.mounts, "ns", op) / (total(part.mounts, "ns") or 1)
        for part in job.parts
    )
    return lost / (job.node_ns or 1) * job.wall_s


def _where(job: Job, op: str) -> str:
    folder = job.busiest_folder(op)
    return f", above all in {folder}." if folder else "."


def _small_transfers(job: Job) -> Iterator[Row]:
    for op in ("read", "write"):
        sizes = histogram((row for row in job.mounts if row["value"] == op), "sizes")
        small, calls, limit = sum(sizes[:SMALL_BINS]), sum(sizes), SIZES[SMALL_BINS - 1]
        if (
            small >= max(MANY, NEARLY_ALL * calls)
            and total(job.mounts, "bytes", op) < limit * calls
        ):
            yield finding(
                f"small_{op}s",
                f"Small {op}s",
                _cost(job, op),
                f"{small:,} of {calls:,} {op}s ({share(small, calls)}) were of {size(limit)} or "
                f"less{_where(job, op)}",
                remedy(f"small_{op}s"),
                **{f"small_{op}s": small, f"{op}s": calls},
                folder=job.busiest_folder(op),
            )


def _metadata_storm(job: Job) -> Iterator[Row]:
    calls, ns = (total(job.mounts, key, "metadata") for key in ("calls", "ns"))
    transfers, in_calls = total(job.mounts, "calls", "read", "write"), total(job.mounts, "ns")
    # The summary counts a close for each open, which a trace's lookups leave out.
    if calls >= 2 * MANY_LOOKUPS and (calls > 4 * transfers or 2 * ns > in_calls):
        yield finding(
            "metadata_storm",
            "Metadata storm",
            _cost(job, "metadata"),
            f"{calls:,} metadata calls against {transfers:,} reads and writes. They took "
            f"{share(ns, in_calls)} of the time in calls{_where(job, 'metadata')}",
            remedy("metadata_storm"),
            metadata_calls=calls,
            transfers=transfers,
            folder=job.busiest_folder("metadata"),
        )


def _sync_storm(job: Job) -> Iterator[Row]:
    if (syncs := total(job.mounts, "calls", "sync")) >= MANY_SYNCS:
        mean = total(job.mounts, "ns", "sync") / syncs / 1e9
        yield finding(
            "sync_storm",
            "Frequent syncs",
            _cost(job, "sync"),
            f"{syncs:,} syncs took {seconds(mean)} each on average, with one for every "
            f"{size(total(job.mounts, 'bytes', 'write') / syncs)} written{_where(job, 'sync')}",
            remedy("sync_storm"),
            syncs=syncs,
            mean_s=mean,
            folder=job.busiest_folder("sync"),
        )


def _slow_node(job: Job) -> Iterator[Row]:
    lost = [{"host": part.header["host"], "ns": lost_ns(part)} for part in job.parts]
    hosts = grouped(lost, lambda row: row["host"])
    (slowest, host), *rest = sorted(
        ((total(rows, "ns") / 1e9, rows[0]["host"]) for rows in hosts), reverse=True
    )
    usual = median(time for time, _ in rest) if rest else slowest
    if slowest > max(STRAGGLER_IO_RATIO * usual, usual + STRAGGLER_WALL_SHARE * job.wall_s):
        yield finding(
            "straggler",
            "One node is slower than the rest",
            slowest - usual,
            f"{host} lost about {seconds(slowest)} to I/O, against a median of {seconds(usual)} "
            f"for {plural(len(rest), 'other')}.",
            "Compare its bytes with the others': more bytes call for even shares, and slower calls "
            "for a look at that node.",
            host=host,
            time_s=slowest,
            median_s=usual,
        )
