"""Findings about how the ranks of a job write and read a file together."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..sweep import WRITE
from ..trace import Row
from ..transfers import SMALL
from ..units import plural, seconds, share, size, times
from . import parallel_advice
from .case import Case, finding
from .sizes import MANY, extent_of

SIEVED_RATIO = 1.5
LEAST_SIEVED = 64 << 10
MANY_MISALIGNED = 20
# The page, and the block of most local file systems. It stands in where no stripe is known.
BLOCK = 4096

# The units in which a write begins or ends off the boundary, and in which another process's does.
MISALIGNED = f"""
CREATE OR REPLACE TABLE calls AS
WITH large AS MATERIALIZED (
    SELECT row_number() OVER () AS place, process, file, start, finish, duration, size, "offset"
    FROM records WHERE op = 'write' AND size >= {SMALL} AND "offset" BETWEEN 0 AND 1::BIGINT << 61
        AND file IN (SELECT unnest(?::INTEGER[]))
), writes AS (
    SELECT place, process, file, start, finish, duration, size, "offset",
        coalesce(min(stripe_size), {BLOCK}) AS unit, min(stripe_size) IS NOT NULL AS striped
    FROM large LEFT JOIN (SELECT file, start AS first, "end" AS last, stripe_size
        FROM file_stripes) stripes USING (file)
    WHERE "offset" >= first AND "offset" < coalesce(last, "offset" + 1) OR first IS NULL
    GROUP BY ALL
), edges AS (
    SELECT place, min(process) OVER shared <> max(process) OVER shared AS is_shared
    FROM (SELECT *, unnest(["offset", "offset" + size]) AS edge FROM writes)
    WHERE edge % unit <> 0 WINDOW shared AS (PARTITION BY file, unit, edge // unit)
), counted AS (
    SELECT *, count(*) OVER (PARTITION BY file) AS writes FROM writes
    LEFT JOIN (SELECT place, count(*) AS edges FROM edges WHERE is_shared GROUP BY place)
        USING (place)
)
SELECT *, false AS aggregated FROM counted WHERE edges > 0
QUALIFY count(*) OVER (PARTITION BY file) >= greatest({MANY_MISALIGNED}, writes / 2)
"""


def _listed(files: list[int]) -> str:
    return f"file IN {tuple(files) * 2}"


def _sieves(use: Row) -> str | None:
    """The operation, if MPI-IO moved far more than its independent calls asked for."""
    unasked = max(0, use["posix_read"] - use["read"])
    extra = {"write": use["posix_write"] - use["write"] + unasked, "read": unasked}
    for op, amount in extra.items():
        is_more = use[f"posix_{op}"] > use[op] > 0 and use[f"independent_{op}"]
        if is_more and amount >= max(LEAST_SIEVED, (SIEVED_RATIO - 1) * use[op]):
            return op
    return None


def _seem_sieved(case: Case, known: set[int]) -> list[int]:
    """Without the bytes of MPI-IO, the sign is a file that is locked, read and written over."""
    writes = case.sweep.writes
    extent = extent_of(writes) * case.runs
    suspects = np.flatnonzero((writes.placed_bytes >= SIEVED_RATIO * extent) & (extent > SMALL))
    if not len(suspects) or not case.names("kind = 'io' AND name = 'fcntl'"):
        return []
    return [
        row["file"]
        for row in case.trace.rows(
            """SELECT file, path, count(DISTINCT process) FILTER (op = 'write') AS writers,
                count(*) FILTER (op = 'write') AS writes, count(*) FILTER (op = 'read') AS reads,
                count(*) FILTER (op = 'metadata' AND integer_arg(args, 'cmd') = 7) AS locks
            FROM records JOIN files USING (file) WHERE file IN (SELECT unnest(?::INTEGER[]))
            GROUP BY ALL HAVING writers > 1 AND locks >= writers AND 2 * reads >= writes
            ORDER BY writes DESC, file""",
            suspects.tolist(),
        )
        if row["file"] not in known and case.format_of(row["path"]) != "database"
    ]


def data_sieving(case: Case) -> Iterator[Row]:
    """MPI-IO reads the whole block around scattered pieces. To write, it locks and rewrites it."""
    sized = {file: use for file, use in case.mpiio_files.items() if use["is_sized"]}
    ops = {file: op for file, use in sized.items() if (op := _sieves(use))}
    ops.update(dict.fromkeys(_seem_sieved(case, set(sized)), "write"))
    files = [file for file in ops if not case.explained[file]]
    if not files:
        return
    case.explained[files] = True
    case.choose("op IN ('read', 'write') OR name = 'fcntl'", _listed(files))
    worst = case.trace.row(
        """SELECT file, path, count(DISTINCT process) FILTER (op = 'write') AS writers,
            coalesce(sum(size) FILTER (op = 'read'), 0) AS read,
            coalesce(sum(size) FILTER (op = 'write'), 0) AS write,
            coalesce(sum(calls) FILTER (name = 'fcntl'), 0) AS locks,
            coalesce(sum(duration) FILTER (name = 'fcntl'), 0) / 1e9 AS lock_s
        FROM calls JOIN names USING (name_id) JOIN files USING (file)
        GROUP BY file, path ORDER BY sum(duration) DESC, file LIMIT 1"""
    )
    file, path = worst["file"], worst["path"]
    op = ops[file]
    asked = sized[file][op] if file in sized else int(extent_of(case.sweep.writes)[file])
    ratio = worst[op] / asked
    title = "MPI-IO reads whole blocks (data sieving)"
    evidence = (
        f"To read {size(asked)} in scattered pieces of {path}, MPI-IO read "
        f"{size(worst['read'])}, {times(ratio)} as much."
    )
    if op == "write":
        title = "MPI-IO rewrites whole blocks (data sieving)"
        evidence = (
            f"{plural(worst['writers'], 'process')} locked, read and rewrote blocks of {path}, "
            f"with {seconds(worst['lock_s'])} in {plural(worst['locks'], 'lock call')}. That wrote "
            f"{size(worst['write'])}, {times(ratio)} what "
            + ("the program asked for." if file in sized else "the file holds.")
        )
    yield finding(
        "data_sieving",
        title,
        case.cost(),
        evidence,
        f"{parallel_advice.collective(case, file, op)} {parallel_advice.no_sieving(case, op)}",
        file=path,
        writers=worst["writers"],
        lock_calls=worst["locks"],
        lock_time_s=worst["lock_s"],
        **{f"{op}_amplification": ratio},
    )


def independent_writes(case: Case) -> Iterator[Row]:
    """The small writes are counted beneath MPI-IO, since one call may be many scattered pieces."""
    small = case.sweep.writes.small
    files = [
        file
        for file, use in case.mpiio_files.items()
        if use["writers"] > 1
        and use["independent_write"]
        and small[file] >= max(MANY, use["posix_writes"] / 2)
        and not case.explained[file]
    ]
    if not files:
        return
    case.explained[files] = True
    file = max(files, key=lambda file: small[file])
    use, path = case.mpiio_files[file], case.path_of(file)
    mean = int(case.sweep.writes.small_bytes[file]) / int(small[file])
    others = f" So were {plural(len(files) - 1, 'other file')}." if files[1:] else ""
    case.choose_of_library(
        f"level = 'mpiio' AND direction = 'write' AND NOT collective AND {_listed(files)}"
    )
    yield finding(
        "independent_writes",
        "Small independent writes to a shared file",
        case.cost(),
        f"{path} was written by {use['writers']:,} ranks in "
        f"{plural(use['independent_writes'], 'independent call')}, which reached the file system "
        f"as {small[file]:,} writes of {size(mean)} on average.{others}",
        parallel_advice.collective(case, file, "write"),
        file=path,
        writers=use["writers"],
        independent_writes=use["independent_writes"],
        small_writes=int(small[file]),
        mean_bytes=mean,
    )


def misaligned_writes(case: Case) -> Iterator[Row]:
    """Two writers of one stripe fight over its lock, and part of a block is read first."""
    trace, writes = case.trace, case.sweep.writes
    large = writes.placed_bytes >= MANY_MISALIGNED * SMALL
    suspects = np.flatnonzero(large & (writes.jumps > 0) & ~case.explained)
    if not len(suspects) or np.count_nonzero(case.sweep.by["process"].bytes[:, WRITE]) < 2:
        return
    trace.db.execute(MISALIGNED, [suspects.tolist()])
    files = trace.rows(
        """SELECT file, path, count(*) AS misaligned, min(writes) AS writes, avg(size) AS size,
            count(DISTINCT process) AS writers, mode(unit) AS unit, bool_or(striped) AS striped,
            sum(duration * least(1, edges * unit / size)) / greatest(1, sum(duration)) AS part
        FROM calls JOIN files USING (file) GROUP BY file, path ORDER BY sum(duration) DESC, file"""
    )
    if not files or case.writers_of(files[0]["file"]) < 2:
        return
    worst = files[0]
    unit = f"{'stripe' if worst['striped'] else 'block'} of {size(worst['unit'])}"
    others = f" {plural(len(files) - 1, 'other file')} had such writes too." if files[1:] else ""
    yield finding(
        "misaligned_writes",
        "Misaligned writes to a shared file",
        case.cost() * worst["part"],
        f"{worst['misaligned']:,} of {worst['writes']:,} large writes "
        f"({share(worst['misaligned'], worst['writes'])}) to {worst['path']}, of "
        f"{size(worst['size'])} on average, began or ended inside a {unit} that another of its "
        f"{worst['writers']:,} writers also wrote.{others}",
        parallel_advice.aligned(case, worst["file"], worst["unit"], worst["striped"]),
        file=worst["path"],
        misaligned_writes=worst["misaligned"],
        writes=worst["writes"],
        alignment=worst["unit"],
    )
