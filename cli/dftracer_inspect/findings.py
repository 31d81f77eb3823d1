"""Rules that turn the measurements into findings. docs/inspect.md states each threshold."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from statistics import median

import numpy as np

from .intervals import Ints
from .sweep import METADATA, READ, SMALL_READ, WRITE, Sweep
from .trace import Row, Trace
from .units import plural, seconds, share, size

MANY_READS = 100
MANY_LOOKUPS = 200
LARGE_READ = 1 << 20
REREAD_BYTES = 64 << 10
REREAD_SHARE = 0.3
STARVED_SHARE = 0.1
STARVED_STEPS = 2
NOTICEABLE_NS = 1_000_000
STRAGGLER_STEP_RATIO = 1.3
STRAGGLER_IO_RATIO = 2
STRAGGLER_WALL_SHARE = 0.1


def diagnose(trace: Trace, sweep: Sweep, ranks: list[Row]) -> list[Row]:
    """The findings, costliest first."""
    trace.progress.stage("looking for causes")
    found = [
        *_starved_loader(trace, ranks),
        *_straggler(trace, sweep, ranks),
        *_small_reads(trace, sweep),
        *_random_reads(trace, sweep),
        *_rereads(trace, sweep),
        *_metadata_storm(trace, sweep),
    ]
    return sorted(found, key=lambda finding: -finding["cost_s"])


def _finding(kind: str, title: str, cost: float, evidence: str, remedy: str, **data: object) -> Row:
    return {
        "kind": kind,
        "title": title,
        "cost_s": float(cost),
        "evidence": evidence,
        "remedy": remedy,
        "data": data,
    }


def _worst_file(trace: Trace, amounts: Ints) -> tuple[int, str]:
    file = int(amounts.argmax())
    return file, trace.value("SELECT path FROM files WHERE file = ?", file)


def _spread(counts: Ints, file: int, path: str) -> str:
    files = int(np.count_nonzero(counts))
    return f"in {files:,} files, led by {path} with {counts[file]:,}" if files > 1 else f"in {path}"


def _cost(sweep: Sweep, durations: Ints) -> float:
    """Calls overlap, so their durations count as a share of the time in I/O."""
    part = int(durations.sum()) / max(int(sweep.by["op"].times.total_ns.sum()), 1)
    return part * min(int(sweep.job.io.total[0] + sweep.rank_summed_ns.sum()), sweep.span) / 1e9


def _small_reads(trace: Trace, sweep: Sweep) -> Iterator[Row]:
    reads = sweep.reads
    small, total = int(reads.small.sum()), reads.total
    if small < MANY_READS or 2 * small < total:
        return
    file, path = _worst_file(trace, reads.small)
    mean = int(reads.small_bytes.sum()) / small
    yield _finding(
        "small_reads",
        "Small reads",
        _cost(sweep, reads.small_ns),
        f"{small:,} of {total:,} reads ({share(small, total)}) returned under {size(SMALL_READ)}, "
        f"{size(mean)} on average, {_spread(reads.small, file, path)}.",
        "Read 1 MiB or more at a time: enlarge the buffer, or read whole records. If the files "
        "themselves are small, pack them into shards.",
        small_reads=small,
        reads=total,
        mean_bytes=mean,
        file=path,
    )


def _random_reads(trace: Trace, sweep: Sweep) -> Iterator[Row]:
    reads = sweep.reads
    # Judged file by file, so that a streamed file does not excuse one that is not.
    random = (2 * reads.jumps > reads.follows) & (reads.jump_bytes < LARGE_READ * reads.jumps)
    # What looks like a jump may have been reads that were summed.
    random &= ~reads.summed
    jumps, follows = int(reads.jumps[random].sum()), int(reads.follows.sum())
    if jumps < MANY_READS // 2 or 4 * jumps < follows:
        return
    file, path = _worst_file(trace, reads.jumps * random)
    yield _finding(
        "random_reads",
        "Random reads",
        _cost(sweep, reads.jump_ns[random]),
        f"{jumps:,} of {follows:,} reads ({share(jumps, follows)}) did not begin where the "
        f"thread's last read of that file ended, {_spread(reads.jumps * random, file, path)}.",
        "Read-ahead cannot help these. Shuffle shards, or within a buffer, and read each shard in "
        "order; or copy the file to a local SSD or to memory first.",
        random_reads=jumps,
        reads=follows,
        file=path,
    )


def _rereads(trace: Trace, sweep: Sweep) -> Iterator[Row]:
    reads = sweep.reads
    # No more different bytes were read than lie between the lowest and the highest.
    extent = np.maximum(reads.highest - reads.lowest, 1)
    again = np.maximum(reads.placed_bytes - extent, 0)
    repeated, total = int(again.sum()), int(sweep.by["op"].bytes[READ, READ])
    if repeated < REREAD_BYTES or repeated < REREAD_SHARE * total:
        return
    file, path = _worst_file(trace, again)
    yield _finding(
        "rereads",
        "The same data is read again",
        _cost(sweep, (reads.placed_ns * (again / (again + extent))).astype(np.int64)),
        f"At least {size(repeated)} of the {size(total)} read ({share(repeated, total)}) had been "
        f"read before, in {plural(int(np.count_nonzero(again)), 'file')}. "
        f"{path} was read {reads.placed_bytes[file] / extent[file]:.1f} times over.",
        "Keep the data in memory or on a node-local disk after the first pass. If every rank reads "
        "the same file, read it once and broadcast it.",
        bytes_reread=repeated,
        bytes_read=total,
        file=path,
    )


def _metadata_storm(trace: Trace, sweep: Sweep) -> Iterator[Row]:
    operations = sweep.by["op"]
    # Seeks and closes are metadata to DFTracer's readers, but look nothing up.
    names = [
        (int(sweep.name_count[row["name_id"]]), row["name"])
        for row in trace.rows(
            """SELECT name_id, name FROM names
            WHERE op = 'metadata'
                AND NOT regexp_matches(name, 'seek|tell|close|fcntl|etpos|rewind')"""
        )
    ]
    lookups = sum(count for count, _ in names)
    transfers = int(operations.calls[[READ, WRITE]].sum())
    op_ns = operations.times.total_ns
    time, io_time = int(op_ns[METADATA]), int(op_ns.sum())
    if lookups < MANY_LOOKUPS or (lookups <= 2 * transfers and 2 * time <= io_time):
        return
    peak = trace.value(
        """SELECT CASE WHEN NOT bool_or(summed) THEN max(calls) END FROM (
            SELECT sum(calls) AS calls, bool_or(aggregated) AS summed FROM records, span
            WHERE op = 'metadata' GROUP BY (start - origin) // 1000000000)"""
    )
    folder = trace.value(
        """SELECT arg_max(folder, calls) FROM (
            SELECT parse_dirpath(path, 'forward_slash') AS folder, sum(calls) AS calls
            FROM records JOIN files USING (file) WHERE op = 'metadata' GROUP BY folder)"""
    )
    commonest = ", ".join(f"{count:,} {name}" for count, name in sorted(names, reverse=True)[:3])
    yield _finding(
        "metadata_storm",
        "Metadata storm",
        _cost(sweep, op_ns[[METADATA]]),
        f"{lookups:,} lookups ({commonest}) against {transfers:,} reads and writes. Metadata calls "
        f"took {share(time, io_time)} of the time in I/O"
        + (f", with up to {peak:,} in one second" if peak else "")
        + (f", most of them in {folder}." if folder else "."),
        "Pack small files into shards, keep files open between samples, and list folders once, on "
        "one rank. On a parallel file system each lookup is a round trip to a shared server.",
        lookups=lookups,
        transfers=transfers,
        peak_per_second=peak,
        folder=folder,
    )


def _starved_loader(trace: Trace, ranks: list[Row]) -> Iterator[Row]:
    # The first step waits for the workers to start, however fast they are.
    starved = trace.rows(
        """SELECT label, count(*) AS steps, sum(wait) / 1e9 AS wait, sum(duration) / 1e9 AS time
        FROM steps JOIN processes USING (process) WHERE nth > 1 GROUP BY label
        HAVING sum(wait) > ? * sum(duration) AND count(*) >= ? AND sum(wait) >= ?
        ORDER BY sum(wait) DESC, label""",
        STARVED_SHARE,
        STARVED_STEPS,
        NOTICEABLE_NS,
    )
    if not starved:
        return
    worst = starved[0]
    rank = next(rank for rank in ranks if rank["process"] == worst["label"])
    in_io = min(rank["unhidden_at_most_s"], rank["wait_s"])
    if 2 * in_io >= rank["wait_s"]:
        remedy = (
            "The loader is held up by I/O: stage the data on a faster or local disk, and add "
            "workers and prefetching so that more reads are in flight."
        )
    else:
        remedy = (
            "The loader spends its time outside I/O, as in decoding: add workers (num_workers, "
            "persistent_workers), or preprocess the data once, ahead of training."
        )
    most = share(in_io, rank["wait_s"])
    explains = "may explain all" if most == "100%" else f"explains at most {most}"
    others = f" {plural(len(starved) - 1, 'other rank')} waited too." if starved[1:] else ""
    yield _finding(
        "starved_loader",
        "The data loader cannot keep up",
        worst["wait"],
        f"{worst['label']} waited for data for {seconds(worst['wait'])} of "
        f"{seconds(worst['time'])} ({share(worst['wait'], worst['time'])}) in the "
        f"{plural(worst['steps'], 'step')} after its first. Unhidden I/O {explains} "
        f"of its waiting.{others}",
        remedy,
        process=worst["label"],
        wait_s=worst["wait"],
        step_time_s=worst["time"],
        starved_ranks=len(starved),
    )


def _straggler(trace: Trace, sweep: Sweep, ranks: list[Row]) -> Iterator[Row]:
    # Ranks that synchronise take equally long, so time in communication is left out.
    peers = defaultdict(list)
    for rank in ranks:
        if rank["steps"]:
            own = (rank["step_time_s"] - rank["comm_s"]) / rank["steps"]
            peers[rank["app"]].append((own, rank["steps"], rank["process"]))
    measure, ratio = "of its own work a step", STRAGGLER_STEP_RATIO
    if not peers:
        tally = sweep.by["process"]
        measure, ratio = "in calls" if tally.times.summed.any() else "in I/O", STRAGGLER_IO_RATIO
        times, moved = tally.times.weights, tally.bytes
        for row in trace.rows(
            """SELECT process, label, app,
                EXISTS (FROM processes c WHERE (c.host, c.ppid) = (p.host, p.pid)) AS parent
            FROM processes p"""
        ):
            if moved[row["process"]].any():
                time = int(times[row["process"]]) / 1e9
                peers[row["app"], row["parent"]].append((time, 1, row["label"]))
    noticeable = max(STRAGGLER_WALL_SHARE * sweep.span, NOTICEABLE_NS)
    for group in peers.values():
        (slowest, count, label), *rest = sorted(group, reverse=True)
        if not rest:
            continue
        usual = median(time for time, _, _ in rest)
        cost = (slowest - usual) * count
        if slowest > ratio * usual and cost * 1e9 >= noticeable:
            yield _finding(
                "straggler",
                "One rank is slower than the rest",
                cost,
                f"{label} had {seconds(slowest)} {measure}, against a median of {seconds(usual)} "
                f"for {plural(len(rest), 'other')}.",
                "Every collective waits for it. Compare its bytes and latencies with its peers': "
                "more bytes call for even shards, slower calls for a look at its node and storage.",
                process=label,
                time_s=slowest,
                median_s=usual,
            )
