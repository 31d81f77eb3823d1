"""Loads traces into a scratch DuckDB database."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from . import InspectError
from .classes import definitions
from .dumps import Dumps, choose_dumps
from .inputs import Inputs, find_inputs
from .limits import memory_within_limits
from .progress import Progress
from .renames import follow_renames
from .runs import find_runs
from .sources import PIECE_BYTES, Source, read_pieces, repair
from .units import some

Row = dict[str, Any]

DEFAULT_MEMORY = 2 << 30
MEMORY_PER_THREAD = 200 << 20
BATCH_BYTES = 128 << 20
BATCH_PIECES = 512
LINES_NAMED = 5
ROWS_PER_COMPARISON = 2_000_000
# Nothing here need survive a crash, or wait in memory to be written.
DUCKDB_2_SETTINGS = {"fsync_mode": "NONE", "write_buffer_row_group_count": "1"}


def resource(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")


def keep_freed_memory() -> None:
    """Spares each piece of text and each column a fresh mapping, with its page faults.

    glibc serves blocks from its heap, and keeps them, up to the largest size that it has unmapped.
    """
    np.empty(31 << 20, np.uint8)


@dataclass
class _Staged:
    """A piece in a scratch file, where DuckDB can read it."""

    path: Path
    source: Source
    segment: int
    first_line: int
    size: int


class Trace:
    """The tables of schema.sql, names.sql, tables.sql and waits.sql, filled from `inputs`."""

    def __init__(self, inputs: Inputs, folder: Path, memory: int, progress: Progress):
        self.inputs = inputs
        self.sources = inputs.sources
        self.progress = progress
        self.duplicate_events = 0
        self.dumps = Dumps()
        self.has_sums = self.has_waits = self.has_stacks = self.is_narrowed = False
        self.has_libraries = False
        self._folder = folder
        self._segment_sources: list[Source] = []
        keep_freed_memory()
        # The other half is for Python, and for what DuckDB allocates outside its own account.
        engine_memory = memory // 2
        self.threads = min(len(os.sched_getaffinity(0)), engine_memory // MEMORY_PER_THREAD) or 1
        self.db = duckdb.connect(
            folder / "trace.duckdb",
            config={
                "memory_limit": f"{engine_memory}B",
                "threads": self.threads,
                "autoinstall_known_extensions": False,
                # Unasked, a checkpoint would only rewrite what the load has written.
                "checkpoint_threshold": "1000TB",
                "enable_external_file_cache": False,
                "force_compression": "uncompressed",
                "python_enable_replacements": False,
                **({} if duckdb.__version__.startswith("1.") else DUCKDB_2_SETTINGS),
            },
        )
        self.db.execute("SET enable_progress_bar = false; PRAGMA disable_checkpoint_on_shutdown")

    def rows(self, query: str, *parameters: object) -> list[Row]:
        cursor = self.db.execute(query, parameters)
        columns = [column[0] for column in cursor.description]
        return [dict(zip(columns, values)) for values in cursor.fetchall()]

    def row(self, query: str, *parameters: object) -> Row:
        (row,) = self.rows(query, *parameters)
        return row

    def value(self, query: str, *parameters: object) -> Any:
        (value,) = self.row(query, *parameters).values()
        return value

    def load(self, keep_args: bool, dump: int | None, newest_dump: bool) -> None:
        self.db.execute(definitions() + resource("schema.sql"))
        self.progress.stage("reading", sum(source.size for source in self.sources))
        batches, first_piece = self._batches(), 0
        # In one transaction and in any order, each thread writes its rows once, with no log.
        self.db.execute("SET preserve_insertion_order = false; BEGIN")
        # The next batch is decompressed while DuckDB parses this one.
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(lambda: next(batches, []))
            while batch := coming.result():
                coming = reader.submit(lambda: next(batches, []))
                self._insert(batch, first_piece, keep_args)
                first_piece += 2 * len(batch)
        self.db.execute("COMMIT; RESET preserve_insertion_order")
        for staged in self._folder.glob("*.json"):
            staged.unlink()
        self._require_traces()
        self.progress.stage("resolving names")
        self.dumps = choose_dumps(self.db, dump, newest_dump)
        self.db.execute(resource("inline.sql"))
        self.db.execute(resource("names.sql"))
        self._drop_impossible_times()
        self._drop_duplicates()
        self.db.execute(resource("tables.sql") + resource("waits.sql"))
        follow_renames(self.db)
        self.db.execute(resource("storage.sql"))
        if self.value("SELECT EXISTS (FROM layout_notes)"):
            self.db.execute("INSERT INTO file_stripes FROM stripes_of_notes()")
        self.db.execute(resource("apart.sql"))
        find_runs(self.db)
        self.has_waits = self.value("SELECT EXISTS (FROM names WHERE kind IN ('wait', 'tally'))")
        self.has_libraries = self.value("SELECT EXISTS (FROM names WHERE is_library(outer_layer))")
        self.has_stacks = self.value("SELECT EXISTS (FROM stacks)")
        self.has_sums = self.value("SELECT EXISTS (FROM raw WHERE aggregated)")

    def narrow(self, since: float | None, until: float | None) -> None:
        """Keeps only what lies between these seconds from the start of the trace."""
        if since is None and until is None:
            return
        length = self.value("SELECT (latest - zero) / 1e9 FROM span")
        if (since or 0) >= (length if until is None else min(length, until)):
            raise InspectError(f"the window is empty. The trace runs from 0 to {length:.3f} s")
        self.db.execute(
            """UPDATE cut SET since = zero + ($1::DOUBLE * 1e9)::BIGINT,
                until = coalesce(zero + ($2::DOUBLE * 1e9)::BIGINT, until) FROM span""",
            [since or 0, until],
        )
        self.db.execute(resource("window.sql"))
        self.is_narrowed = True

    def _batches(self) -> Iterator[list[_Staged]]:
        batch: list[_Staged] = []
        # Two sets of files take turns. Writing over a file is far cheaper than making one.
        side = 0
        # A small first batch starts DuckDB early, and teaches it most names.
        limit = PIECE_BYTES
        for source in self.sources:
            for piece in read_pieces(source, self.progress.advance):
                if piece.begins_segment:
                    self._segment_sources.append(source)
                path = self._folder / f"{side}-{len(batch)}.json"
                with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                    file.write(piece.text)
                    file.truncate()
                segment = len(self._segment_sources) - 1
                batch.append(_Staged(path, source, segment, piece.first_line, len(piece.text)))
                if len(batch) == BATCH_PIECES or sum(p.size for p in batch) >= limit:
                    yield batch
                    batch, side, limit = [], 1 - side, min(4 * limit, BATCH_BYTES)
        yield batch

    def _insert(self, batch: list[_Staged], first_piece: int, keep_args: bool) -> None:
        """Reads the pieces as they are, then again line by line those that hold a bad line."""
        faulty = []
        for staged, found in self._read(batch, first_piece, keep_args):
            if found["skipped"]:
                self.db.execute("DELETE FROM raw WHERE piece = ?", [found["piece"]])
                staged.path.write_bytes(repair(staged.path.read_bytes(), staged.first_line))
                faulty.append(staged)
            else:
                staged.source.records += found["records"]
        if faulty:
            for staged, found in self._read(faulty, first_piece + len(batch), keep_args):
                source = staged.source
                source.records += found["records"]
                source.skipped_lines += found["skipped"]
                source.first_skipped = (source.first_skipped + (found["lines"] or []))[:LINES_NAMED]
                if not source.records and staged.size >= PIECE_BYTES // 2:
                    raise _no_trace([source])
            self.db.execute("DELETE FROM raw WHERE piece >= ? AND kind IS NULL", [first_piece])
        self.db.execute(
            """INSERT INTO spellings SELECT name_key, kind, spelling ->> 0, spelling ->> 1
            FROM (SELECT DISTINCT name_key, kind, spelling FROM raw
                  WHERE piece >= ? AND spelling IS NOT NULL)""",
            [first_piece],
        )

    def _read(
        self, batch: list[_Staged], first_piece: int, keep_args: bool
    ) -> list[tuple[_Staged, Row]]:
        self.db.execute(
            """INSERT INTO raw BY NAME
            SELECT $segments[piece + 1] AS segment, * REPLACE (piece + $first AS piece)
            FROM read_lines($paths, $keep_args)""",
            {
                "segments": [staged.segment for staged in batch],
                "first": first_piece,
                "paths": [str(staged.path) for staged in batch],
                "keep_args": keep_args,
            },
        )
        found = self.rows(
            f"""SELECT piece, count(kind) AS records, count(*) - count(kind) AS skipped,
                min(id, {LINES_NAMED}) FILTER (kind IS NULL) AS lines
            FROM raw WHERE piece >= ? GROUP BY piece ORDER BY piece""",
            first_piece,
        )
        return [(batch[row["piece"] - first_piece], row) for row in found]

    def _require_traces(self) -> None:
        # A process that was killed early leaves an empty file, or the beginning of one line.
        strangers = [
            source
            for source in self.sources
            if not source.records and source.skipped_lines > source.cut_line
        ]
        if strangers or not any(source.records for source in self.sources):
            raise _no_trace(strangers or self.sources)

    def _drop_impossible_times(self) -> None:
        """Skips events that lie beyond the year 2116: their nanoseconds would overflow."""
        limit = "(1::BIGINT << 62) // scale"
        if not self.value(f"SELECT count(*) FROM parts WHERE latest > {limit}"):
            return
        dropped = self.db.execute(
            f"""DELETE FROM raw USING parts p
            WHERE (raw.segment, raw.host, raw.pid, raw.tid) = (p.segment, p.host, p.pid, p.tid)
                AND ts::HUGEINT + dur > {limit} RETURNING raw.segment"""
        )
        for (segment,) in dropped.fetchall():
            self._segment_sources[segment].skipped_lines += 1
        self.db.execute("DROP TABLE notes; DROP TABLE parts;" + resource("names.sql"))

    def _drop_duplicates(self) -> None:
        """Where segments hold the same stretch of a thread, keeps each event once.

        Equal events inside one segment are different calls, so the n-th only matches an n-th.
        So are equal sums before and after an `end`: one interval can span a finalize.
        """
        groups = self.rows(
            f"""WITH stretches AS (
                SELECT thread, segment, min(first) AS first, max(last) AS last,
                    sum(row_count) AS row_count FROM parts GROUP BY ALL
            ), suspects AS (
                SELECT thread, sum(row_count) AS row_count, min(segment) AS segment FROM (
                    SELECT *, first <= max(last) OVER (PARTITION BY thread ORDER BY first, segment
                        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS overlapping
                    FROM stretches)
                GROUP BY thread HAVING bool_or(overlapping)
            )
            SELECT list(thread) AS threads FROM (
                SELECT thread, sum(row_count) OVER (ORDER BY segment, thread)
                    // {ROWS_PER_COMPARISON} AS batch FROM suspects) GROUP BY batch"""
        )
        if not groups:
            return
        self.progress.stage("dropping copies", len(groups))
        # Not the tracer's own records: a process that goes on after finalize repeats its `start`.
        events = "SELECT count(*) FROM raw WHERE kind IN ('io', 'region', 'wait', 'sample')"
        before = self.value(events)
        for group in groups:
            self.db.execute(
                """CREATE OR REPLACE TEMP TABLE compared AS
                WITH ends AS (
                    SELECT process, ts FROM raw JOIN parts USING (segment, host, pid, tid)
                    WHERE name_key = name_key_of('tracer'::kind, 'dftracer', 'end'))
                SELECT *, (SELECT min(ts) FROM ends WHERE process = p.process AND ts >= cut) AS era
                FROM (SELECT *, max(last) OVER (PARTITION BY segment, process) AS cut FROM parts) p
                WHERE thread IN (SELECT unnest(?))""",
                [group["threads"]],
            )
            self.db.execute(
                """DELETE FROM raw WHERE rowid IN (
                    SELECT place FROM (
                        SELECT *, row_number() OVER (PARTITION BY thread, ts, identity, segment)
                            AS nth
                        FROM (SELECT raw.rowid AS place, segment, thread, ts,
                                hash(id, name_key, dur, file, "offset", ret, digest(args),
                                     CASE WHEN aggregated THEN era END) AS identity
                              FROM raw JOIN compared USING (segment, host, pid, tid)
                              WHERE kind <> 'metadata'))
                    QUALIFY row_number() OVER (
                        PARTITION BY thread, ts, identity, nth ORDER BY segment) > 1)"""
            )
            # Until then, each deleted row takes memory.
            self.db.execute("CHECKPOINT")
            self.progress.advance(1)
        self.duplicate_events = before - self.value(events)


def _no_trace(sources: list[Source]) -> InspectError:
    def cause(source: Source) -> str:
        blank = "no line holds a trace record" if source.size else "it is empty"
        return source.other_format or blank

    first = cause(sources[0])
    names = some([str(source.path) for source in sources if cause(source) == first])
    return InspectError(f"{names}: not a DFTracer trace ({first})")


@contextmanager
def open_trace(
    paths: Iterable[str | os.PathLike[str]],
    *,
    keep_args: bool = False,
    memory: int = DEFAULT_MEMORY,
    progress: Progress | None = None,
    dump: int | None = None,
    newest_dump: bool = False,
) -> Iterator[Trace]:
    """Loads files and folders. The args of I/O events are left out unless `keep_args` is set."""
    inputs, memory = find_inputs(paths), memory_within_limits(memory)
    with tempfile.TemporaryDirectory(prefix="dftracer-inspect-") as folder:
        trace = Trace(inputs, Path(folder), memory, progress or Progress(enabled=False))
        try:
            trace.load(keep_args, dump, newest_dump)
            yield trace
        finally:
            trace.progress.clear()
            trace.db.interrupt()
            trace.db.close()
