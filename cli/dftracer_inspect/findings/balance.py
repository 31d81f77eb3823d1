"""Findings about how a job's reads and writes are divided among its ranks."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from ..patterns import pattern_of
from ..trace import Row
from ..units import plural, share, size, times
from . import parallel_advice
from .case import Case, finding

NEARLY_ALL = 0.9
UNEVEN_RATIO = 1.5
LEAST_BYTES = 1 << 20
_DID = {"read": "read", "write": "wrote"}

_POSIX = """SELECT process, file, op::VARCHAR AS op, size AS bytes, duration AS ns FROM records
    WHERE kind = 'io' AND size > 0"""
# What the program asked for. Beneath a collective call, a few ranks move the data of all.
_ASKED = f"""{_POSIX} AND hash(process, file) NOT IN (SELECT hash(process, file) FROM library_files)
    UNION ALL SELECT process, file, direction, bytes, counted FROM leveled
    WHERE above IS NULL AND direction IS NOT NULL AND bytes > 0"""
_BY_RANK = """
SELECT op, group_id, mpi_rank AS rank, sum(bytes) AS bytes, sum(ns) / 1e9 AS time,
    arg_max(label, bytes::HUGEINT * 4294967296 - process) AS label,
    arg_max(file, bytes::HUGEINT * 4294967296 - file) AS file
FROM ({}) JOIN processes USING (process) JOIN grouped USING (file)
WHERE mpi_rank IS NOT NULL AND file NOT IN (SELECT file FROM files WHERE apart IS NOT NULL)
GROUP BY ALL ORDER BY bytes DESC, op, group_id, rank
"""
_AGGREGATED = """
WITH callers AS (
    SELECT file, direction AS op, count(DISTINCT host) AS hosts
    FROM level_calls JOIN processes USING (process)
    WHERE level = 'mpiio' AND collective AND is_transfer GROUP BY ALL HAVING hosts > 1
), movers AS (
    SELECT file, op, process, sum(size) AS bytes, sum(duration) / 1e9 AS time
    FROM posix_beneath GROUP BY ALL
)
SELECT file, op, hosts, bytes, time, label, sum(bytes) OVER (PARTITION BY file, op) AS total
FROM callers JOIN movers USING (file, op) JOIN processes USING (process)
QUALIFY bytes >= greatest($1 * total, $2) ORDER BY time DESC, file LIMIT 1
"""


def between_ranks(case: Case) -> Iterator[Row]:
    trace = case.trace
    if trace.value("SELECT count(DISTINCT mpi_rank) FROM processes") < 2:
        return
    moves = trace.rows(_BY_RANK.format(_ASKED if trace.has_libraries else _POSIX))
    for op in _DID:
        own = [row for row in moves if row["op"] == op]
        if found := _through_one_rank(case, op, own) or _imbalance(case, op, own):
            yield found
    if trace.has_libraries:
        yield from _one_aggregator(case)


def _pattern(case: Case, row: Row) -> str:
    return pattern_of(case.trace, f"SELECT file FROM grouped WHERE group_id = {row['group_id']}")


def _through_one_rank(case: Case, op: str, moves: list[Row]) -> Row | None:
    """Only MPI's calls show the ranks that touch no file, and tell this from an aggregator."""
    if not moves or not case.trace.has_libraries:
        return None
    totals: Counter[int] = Counter()
    for row in moves:
        totals[row["rank"]] += row["bytes"]
    ((rank, most),), total = totals.most_common(1), sum(totals.values())
    if most < max(NEARLY_ALL * total, LEAST_BYTES):
        return None
    job = case.trace.row(
        """SELECT count(DISTINCT mpi_rank) AS ranks, coalesce(sum(total_arg(args, 'bytes', calls))
            FILTER (starts_with(name, 'MPI_Bcast') AND mpi_rank = ?), 0) AS broadcast
        FROM library_records JOIN processes USING (process) WHERE level <> 'hdf5'""",
        rank,
    )
    # To read once what every rank needs, and broadcast it, is the right way.
    if job["ranks"] < 2 or (op == "read" and 2 * job["broadcast"] >= most):
        return None
    own = [row for row in moves if row["rank"] == rank]
    return finding(
        "one_rank",
        f"All {op}s go through one rank",
        sum(row["time"] for row in own) * (1 - 1 / job["ranks"]),
        f"{own[0]['label']} {_DID[op]} {size(most)}, {share(most, total)} of what the "
        f"{job['ranks']:,} recorded ranks did, above all {_pattern(case, own[0])}.",
        parallel_advice.every_rank(case, own[0]["file"], op),
        op=op,
        process=own[0]["label"],
        rank=rank,
        ranks=job["ranks"],
        bytes=most,
        file=case.path_of(own[0]["file"]),
    )


def _imbalance(case: Case, op: str, moves: list[Row]) -> Row | None:
    """Among the ranks that use one file, or files of one pattern."""
    groups = defaultdict(list)
    for row in moves:
        groups[row["group_id"]].append(row)
    uneven = []
    for most, *rest in groups.values():
        others = sum(row["bytes"] for row in rest)
        usual, total = others / max(1, len(rest)), others + most["bytes"]
        # Without the MPI layer, this may be the aggregator of a collective call.
        is_sure = case.trace.has_libraries or most["bytes"] < NEARLY_ALL * total
        if rest and is_sure and most["bytes"] >= max(UNEVEN_RATIO * usual, usual + LEAST_BYTES):
            saved = most["time"] * (1 - total / (len(rest) + 1) / most["bytes"])
            uneven.append((saved, most, usual, len(rest)))
    if not uneven:
        return None
    saved, most, usual, others = max(uneven, key=lambda group: group[0])
    return finding(
        "rank_imbalance",
        f"The ranks {op} uneven amounts",
        saved,
        f"{most['label']} {_DID[op]} {size(most['bytes'])} of {_pattern(case, most)}, "
        f"{times(most['bytes'] / usual)} the mean of {plural(others, 'other rank')}.",
        "Divide the data evenly, since the job waits for the rank that has most.",
        op=op,
        process=most["label"],
        rank=most["rank"],
        bytes=most["bytes"],
        mean_bytes=usual,
        file=case.path_of(most["file"]),
    )


def _one_aggregator(case: Case) -> Iterator[Row]:
    """One aggregator for each host is the libraries' default, and no fault."""
    for row in case.trace.rows(_AGGREGATED, NEARLY_ALL, LEAST_BYTES):
        op, path = row["op"], case.path_of(row["file"])
        yield finding(
            "one_aggregator",
            f"Collective {op}s go through one rank",
            row["time"] * (1 - 1 / row["hosts"]),
            f"Ranks on {row['hosts']:,} hosts {_DID[op]} {path} collectively, but {row['label']} "
            f"alone moved {size(row['bytes'])}, {share(row['bytes'], row['total'])} of it.",
            parallel_advice.aggregators(case, row["file"], row["hosts"]),
            op=op,
            process=row["label"],
            hosts=row["hosts"],
            bytes=row["bytes"],
            file=path,
        )
