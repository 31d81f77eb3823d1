"""Findings about a training job's ranks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from statistics import median

from ..trace import Row
from ..units import plural, seconds, share
from .case import Case, finding

STARVED_SHARE = 0.1
STARVED_STEPS = 2
QUEUED_SHARE = 0.3
NOTICEABLE_NS = 1_000_000
STRAGGLER_STEP_RATIO = 1.3
STRAGGLER_IO_RATIO = 2
STRAGGLER_WALL_SHARE = 0.1


def starved_loader(case: Case) -> Iterator[Row]:
    trace, ranks = case.trace, case.ranks
    # The first step waits for the workers to start, however fast they are.
    starved = trace.rows(
        """SELECT process, label, count(*) AS steps, sum(wait) / 1e9 AS wait,
            sum(duration) / 1e9 AS time
        FROM steps JOIN processes USING (process) WHERE nth > 1 GROUP BY process, label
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
    if queued := _queued_share(case, worst["process"]):
        remedy = (
            f"The job spends {queued:.0%} of its busy time waiting for a CPU, so more workers "
            "cannot help. Give it more CPUs, and check its affinity and its cgroup's limit."
        )
    elif 2 * in_io >= rank["wait_s"]:
        remedy = (
            "The loader is held up by I/O: stage the data on a faster or local disk, and add "
            "workers and prefetching so that more reads are in flight."
        )
    else:
        remedy = (
            "The loader spends its time outside I/O, as in decoding: add workers (num_workers, "
            "persistent_workers) if CPUs are free, or preprocess the data once, ahead of training."
        )
    most = share(in_io, rank["wait_s"])
    explains = "may explain all" if most == "100%" else f"explains at most {most}"
    others = f" {plural(len(starved) - 1, 'other rank')} waited too." if starved[1:] else ""
    yield finding(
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


def _queued_share(case: Case, rank: int) -> float | None:
    """How much of a rank's runnable time it had no CPU, if that was much."""
    queued: float | None = case.trace.value(
        """SELECT sum(runnable_ns) / nullif(sum(runnable_ns + running_ns), 0) FROM thread_times
        WHERE process IN (SELECT process FROM teams WHERE rank = $1)
            AND finish > (SELECT min(start) FROM steps WHERE process = $1)""",
        rank,
    )
    return queued if queued and queued >= QUEUED_SHARE else None


def straggler(case: Case) -> Iterator[Row]:
    trace, sweep, ranks = case.trace, case.sweep, case.ranks
    # Ranks that synchronise take equally long, so time in communication is left out.
    peers = defaultdict(list)
    for rank in ranks:
        if rank["steps"]:
            own = (rank["step_time_s"] - rank["comm_s"]) / rank["steps"]
            peers[rank["app"]].append((own, rank["steps"], rank["process"]))
    measure, ratio = "of its own work a step", STRAGGLER_STEP_RATIO
    # Beneath a collective call, the rank that is busiest works for the others.
    gathers = any(
        use[op] and not use[f"independent_{op}"]
        for use in case.mpiio_files.values()
        for op in ("read", "write")
    )
    if not peers and not gathers:
        tally = sweep.by["process"]
        measure, ratio = "in calls" if tally.times.summed.any() else "in I/O", STRAGGLER_IO_RATIO
        times, moved = tally.times.weights, tally.bytes
        # The same command in another run is no peer.
        for row in trace.rows(
            """SELECT process, label, app, (SELECT count(*) FROM runs WHERE since <= seen) AS run,
                EXISTS (FROM processes c WHERE (c.host, c.ppid) = (p.host, p.pid)) AS parent
            FROM processes p JOIN (
                SELECT process, max(last * scale) AS seen FROM parts GROUP BY process
            ) USING (process)"""
        ):
            if moved[row["process"]].any():
                time = int(times[row["process"]]) / 1e9
                peers[row["app"], row["parent"], row["run"]].append((time, 1, row["label"]))
    noticeable = max(STRAGGLER_WALL_SHARE * sweep.span, NOTICEABLE_NS)
    for group in peers.values():
        (slowest, count, label), *rest = sorted(group, reverse=True)
        if not rest:
            continue
        usual = median(time for time, _, _ in rest)
        cost = (slowest - usual) * count
        if slowest > ratio * usual and cost * 1e9 >= noticeable:
            yield finding(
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
