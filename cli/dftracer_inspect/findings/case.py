"""What the rules have in common: the measurements, and ways to cost and name a set of calls."""

from __future__ import annotations

import re
from functools import cached_property

import numpy as np

from ..intervals import Ints
from ..patterns import pattern_of
from ..sweep import Sweep
from ..trace import Row, Trace

# A call without a file counts as one on data.
ON_DATA = "coalesce(file NOT IN (SELECT file FROM files WHERE apart IS NOT NULL), true)"
FORMATS = {
    "hdf5": r"\.(h5|hdf5?|he5|nc4?|h5ad)$",
    "database": r"\.(db3?|sqlite3?|l?mdb|duckdb|sst|ldb)$|-(journal|wal)$",
    "archive": r"\.(tar|tgz|zip|tfrecords?|rec|gz)$",
    "text": r"\.(log|txt|out|err|csv|tsv|jsonl?)$",
}
# For each file of MPI-IO: the bytes asked for and moved, and whether most went independently.
# Calls stand in for bytes that the trace does not give.
_OF_OP = """coalesce(sum(bytes) FILTER (direction = '{op}' AND level = 'mpiio'), 0) AS {op},
    coalesce(2 * sum(weight) FILTER (direction = '{op}' AND level = 'mpiio' AND NOT collective)
        > sum(weight) FILTER (direction = '{op}' AND level = 'mpiio'), false) AS independent_{op},
    coalesce(2 * sum(weight) FILTER (direction = '{op}' AND level = 'hdf5' AND collective)
        > sum(weight) FILTER (direction = '{op}' AND level = 'hdf5'), false)
        AS hdf5_collective_{op}"""
_MPIIO_FILES = f"""
WITH asked AS (
    SELECT file, {_OF_OP.format(op="read")}, {_OF_OP.format(op="write")},
        count(*) FILTER (level = 'mpiio' AND is_transfer AND bytes IS NULL) = 0 AS is_sized,
        count(DISTINCT process) FILTER (level = 'mpiio' AND direction = 'write') AS writers,
        coalesce(sum(calls) FILTER (level = 'mpiio' AND direction = 'write' AND is_transfer
            AND NOT collective), 0) AS independent_writes,
        bool_or(contains(args ->> 'hints_used', 'romio_')) AS is_romio
    FROM (SELECT *, CASE WHEN is_transfer THEN coalesce(bytes, calls) END AS weight
          FROM level_calls)
    GROUP BY file HAVING bool_or(level = 'mpiio')
), moved AS (
    SELECT file, coalesce(sum(size) FILTER (op = 'read'), 0) AS posix_read,
        coalesce(sum(size) FILTER (op = 'write'), 0) AS posix_write,
        coalesce(sum(calls) FILTER (op = 'write'), 0) AS posix_writes
    FROM posix_beneath GROUP BY file)
FROM asked JOIN moved USING (file) ORDER BY file
"""


def finding(kind: str, title: str, cost: float, evidence: str, remedy: str, **data: object) -> Row:
    return {
        "kind": kind,
        "title": title,
        "cost_s": float(cost),
        "evidence": evidence,
        "remedy": remedy,
        "data": data,
    }


class Case:
    def __init__(self, trace: Trace, sweep: Sweep, ranks: list[Row]) -> None:
        self.trace, self.sweep, self.ranks = trace, sweep, ranks
        runs = trace.row(
            """SELECT count(*) AS count, sum(least(until, latest) - greatest(since, origin)) AS ns
            FROM runs, span WHERE until > origin AND since < latest"""
        )
        self.runs: int = max(runs["count"], 1)
        # The pauses between runs are no part of any.
        self.run_s: float = (runs["ns"] if self.runs > 1 else sweep.span) / 1e9
        # The files that a finding has explained in full.
        self.explained = np.zeros(len(sweep.is_data), bool)

    @cached_property
    def mpiio_files(self) -> dict[int, Row]:
        rows = self.trace.rows(_MPIIO_FILES) if self.trace.has_libraries else []
        return {row["file"]: row for row in rows}

    def names(self, condition: str) -> dict[str, int]:
        """How many calls each name has that meets the condition."""
        counts: dict[str, int] = {}
        for row in self.trace.rows(f"SELECT name_id, name FROM names WHERE {condition}"):
            if count := int(self.sweep.name_count[row["name_id"]]):
                counts[row["name"]] = counts.get(row["name"], 0) + count
        return counts

    def choose(self, names: str, condition: str = "true") -> int:
        """Puts the calls with such names that meet the condition into `calls`, and counts them."""
        self.trace.db.execute(
            f"""CREATE OR REPLACE TABLE calls AS
            SELECT process, thread, name_id, file, mount_id, start, finish, duration, size, calls,
                aggregated
            FROM records WHERE name_id IN (SELECT name_id FROM names WHERE {names})
                AND op IS NOT NULL AND {condition}"""
        )
        return int(self.trace.value("SELECT coalesce(sum(calls), 0) FROM calls"))

    def choose_of_library(self, condition: str, *parameters: object) -> None:
        """Puts the calls of MPI-IO and HDF5 that meet the condition into `calls`."""
        self.trace.db.execute(
            f"CREATE OR REPLACE TABLE calls AS FROM level_calls WHERE {condition}", parameters
        )

    def cost(self) -> float:
        """The wall time that `calls` cover. Sums have no place in time, and add theirs."""
        covered = self.trace.value(
            """SELECT coalesce(sum(own), 0) + (
                SELECT coalesce(sum(duration), 0) FROM calls WHERE aggregated)
            FROM (SELECT greatest(0, finish - greatest(start, max(finish) OVER (ORDER BY start
                ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING))) AS own
                FROM calls WHERE NOT aggregated)"""
        )
        return float(min(covered, self.sweep.span) / 1e9)

    def cost_within(self, op: int, durations: Ints) -> float:
        """For calls that only the sweep can pick: their share of that operation's wall time."""
        times = self.sweep.by["op"].times
        total = max(int(times.total_ns[op]), 1)
        wall = min(total if times.summed[op] else int(times.covered[op]), self.sweep.span)
        return int(durations.sum()) / total * wall / 1e9

    def costliest(self) -> Row:
        """The file on which `calls` spent most, and the pattern of those like it."""
        found = self.trace.rows(
            """SELECT file, path, group_id FROM files JOIN (
                SELECT file, group_id
                FROM (SELECT file, sum(duration) AS time FROM calls GROUP BY file)
                JOIN grouped USING (file)
                ORDER BY sum(time) OVER (PARTITION BY group_id) DESC, time DESC, file LIMIT 1
            ) USING (file)"""
        )
        if not found:
            return {"file": None, "path": None, "pattern": "no named file"}
        alike = f"""SELECT file FROM grouped
            WHERE group_id = {found[0]["group_id"]} AND file IN (SELECT file FROM calls)"""
        return {**found[0], "pattern": pattern_of(self.trace, alike)}

    def path_of(self, file: int) -> str:
        return str(self.trace.value("SELECT path FROM files WHERE file = ?", file))

    def writers_of(self, file: int) -> int:
        """The most processes that were writing the file over one stretch of time."""
        return int(
            self.trace.value(
                """WITH writers AS (
                    SELECT min(start) AS since, max(finish) AS until FROM records
                    WHERE file_hash IN (SELECT file_hash FROM file_ids WHERE file = $1)
                        AND file = $1 AND op = 'write' GROUP BY process)
                SELECT CASE WHEN max(since) < min(until) OR EXISTS (
                    FROM processes WHERE mpi_rank > 0) THEN count(*) ELSE 1 END FROM writers""",
                file,
            )
        )

    def format_of(self, path: str | None) -> str | None:
        """A key of FORMATS. SQLite's files may have any name, but it looks for their journals."""
        for name, pattern in FORMATS.items():
            if re.search(pattern, path or "", re.IGNORECASE):
                return name
        of_hdf5 = """SELECT EXISTS (FROM library_files JOIN files USING (file)
            WHERE has_hdf5 AND path = ?)"""
        if path and self.trace.has_libraries and self.trace.value(of_hdf5, path):
            return "hdf5"
        journals = "SELECT EXISTS (FROM files WHERE path IN ($1 || '-journal', $1 || '-wal'))"
        return "database" if path and self.trace.value(journals, path) else None
