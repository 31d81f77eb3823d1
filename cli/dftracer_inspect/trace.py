"""Loads traces into a scratch DuckDB database."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from duckdb import DuckDBPyConnection

from . import InspectError, engine
from .cache import Cache
from .dumps import Dump, Dumps, choose_dumps
from .engine import Row, resource
from .inputs import Inputs, find_inputs
from .limits import memory_within_limits
from .loader import SEGMENT_BITS, Loader, no_trace
from .plain import PlainCalls
from .progress import Progress
from .renames import follow_renames
from .runs import find_runs

__all__ = ["Row", "Trace", "open_trace", "resource"]

DEFAULT_MEMORY = 2 << 30
DATABASE = "trace.duckdb"
ROWS_PER_COMPARISON = 2_000_000
# Two queries run at once only if there is this much memory for each row of the tables.
MEMORY_PER_ROW = 1000
Result = TypeVar("Result")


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
        # What health.py has found.
        self.health: Row | None = None
        self._folder, self._memory, self.plain = folder, memory, PlainCalls(folder)
        engine.keep_freed_memory()
        self.threads = engine.thread_count(memory)
        self._is_small = is_small(inputs)
        file = None if self._is_small else folder / DATABASE
        self.db = engine.connect(folder, file, memory, 1 if self._is_small else self.threads)

    def cursor(self) -> DuckDBPyConnection:
        """For a query that runs beside others."""
        cursor = self.db.cursor()
        self.plain.attach(cursor)
        return cursor

    @contextmanager
    def meanwhile(self, work: Callable[[Trace], Result]) -> Iterator[Future[Result]]:
        """Does the work beside the caller's, or else first. Few queries keep all cores busy."""
        held = "SELECT (SELECT count(*) FROM stored) + (SELECT count(*) FROM files)"
        if self._is_small or self.threads < 2 or self.value(held) * MEMORY_PER_ROW > self._memory:
            done: Future[Result] = Future()
            done.set_result(work(self))
            yield done
            return
        twin = copy(self)
        twin.progress = Progress(enabled=False)
        with self.cursor() as twin.db, ThreadPoolExecutor(1) as pool:
            running = pool.submit(work, twin)
            try:
                yield running
                running.result()
            finally:
                while not wait([running], 0.01).done:
                    twin.db.interrupt()

    def rows(self, query: str, *parameters: object) -> list[Row]:
        return engine.rows(self.db, query, *parameters)

    def row(self, query: str, *parameters: object) -> Row:
        (row,) = self.rows(query, *parameters)
        return row

    def value(self, query: str, *parameters: object) -> Any:
        (value,) = self.row(query, *parameters).values()
        return value

    def load(
        self, keep_args: bool, dump: int | None, newest_dump: bool, scheduler: str | None
    ) -> None:
        self.db.execute(engine.schema())
        self.progress.stage("reading", sum(source.size for source in self.sources))
        if scheduler:
            self._read_on_cluster(scheduler, keep_args)
        else:
            sources, advance = list(enumerate(self.sources)), self.progress.advance
            loader = Loader(self.db, self._folder, self.plain, keep_args)
            loader.load(sources, self.threads, not self._is_small, advance)
        self._require_traces()
        self.progress.stage("resolving names")
        self._is_small &= sum(source.records for source in self.sources) <= engine.SMALL_ROWS
        if self._is_small:
            engine.plan_quickly(self.db)
        else:
            engine.plan_well(self.db, self.threads)
        self.dumps = choose_dumps(self.db, dump, newest_dump)
        self.db.execute(resource("names.sql"))
        self._drop_impossible_times()
        self._drop_duplicates()
        self.db.execute(resource("tables.sql") + resource("waits.sql"))
        self.plain.describe(self.db)
        follow_renames(self.db, self.plain)
        if self._is_small:
            # Every later query is spared the planning of these joins.
            self.db.execute(
                """CREATE TABLE joined_records AS FROM whole_records;
                CREATE OR REPLACE VIEW whole_records AS FROM joined_records"""
            )
        self.db.execute(resource("storage.sql"))
        if self.value("SELECT EXISTS (FROM layout_notes)"):
            self.db.execute("INSERT INTO file_stripes FROM stripes_of_notes()")
        self.db.execute(resource("apart.sql"))
        find_runs(self.db)
        self._find_contents()

    def _read_on_cluster(self, scheduler: str, keep_args: bool) -> None:
        from . import cluster, shares

        def take(found: dict[str, Any]) -> None:
            shares.merge(self.db, self._folder, found, self.sources, self.plain)
            self.progress.advance(sum(self.sources[number].size for number in found["sources"]))

        self.db.begin()
        cluster.read(scheduler, self.sources, keep_args, take)
        self.db.commit()
        self.plain.finish(self.db)

    def facts(self) -> Row:
        """What a load leaves outside the database, as JSON."""
        sources = [source.findings() for source in self.sources]
        return {"sources": sources, "copies": self.duplicate_events, "dumps": asdict(self.dumps)}

    def restore(self, facts: Row) -> None:
        """In the place of a load, if the database was there already."""
        for source, findings in zip(self.sources, facts["sources"]):
            vars(source).update(findings)
        self.duplicate_events, dumps = facts["copies"], facts["dumps"]
        read, left_out = ([Dump(**dump) for dump in dumps[key]] for key in ("read", "left_out"))
        self.dumps = Dumps(read, left_out, dumps["reason"])
        self.plain.attach(self.db)
        self._find_contents()

    def _find_contents(self) -> None:
        self.has_waits = self.value("SELECT EXISTS (FROM names WHERE kind IN ('wait', 'tally'))")
        self.has_libraries = self.value("SELECT EXISTS (FROM names WHERE is_library(outer_layer))")
        self.has_stacks = self.value("SELECT EXISTS (FROM stacks)")
        self.has_sums = self.value("SELECT EXISTS (FROM stored WHERE aggregated)")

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
        self.is_narrowed, self.health = True, None

    def _require_traces(self) -> None:
        # A process that was killed early leaves an empty file, or the beginning of one line.
        strangers = [
            source
            for source in self.sources
            if not source.records and source.skipped_lines > source.cut_line
        ]
        if strangers or not any(source.records for source in self.sources):
            raise no_trace(strangers or self.sources)

    def _drop_impossible_times(self) -> None:
        """Skips events that lie beyond the year 2116: their nanoseconds would overflow."""
        limit = "(1::BIGINT << 62) // scale"
        if not self.value(f"SELECT count(*) FROM parts WHERE latest > {limit}"):
            return
        self.plain.store_parts(self.db, f"FROM parts WHERE latest > {limit}")
        dropped = self.db.execute(
            f"""DELETE FROM stored AS raw USING parts p
            WHERE (raw.segment, raw.host, raw.pid, raw.tid) = (p.segment, p.host, p.pid, p.tid)
                AND ts::HUGEINT + dur > {limit} RETURNING raw.segment"""
        )
        for (segment,) in dropped.fetchall():
            self.sources[segment >> SEGMENT_BITS].skipped_lines += 1
        self.db.execute("DELETE FROM seen; DROP TABLE parts")
        self.db.execute(resource("seen.sql") + resource("names.sql"))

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
                    SELECT process, ts FROM stored JOIN parts USING (segment, host, pid, tid)
                    WHERE name_key = name_key_of('tracer'::kind, 'dftracer', 'end'))
                SELECT *, (SELECT min(ts) FROM ends WHERE process = p.process AND ts >= cut) AS era
                FROM (SELECT *, max(last) OVER (PARTITION BY segment, process) AS cut FROM parts) p
                WHERE thread IN (SELECT unnest(?))""",
                [group["threads"]],
            )
            self.plain.store_parts(self.db, "FROM compared")
            self.db.execute(
                """DELETE FROM stored WHERE rowid IN (
                    SELECT place FROM (
                        SELECT *, row_number() OVER (PARTITION BY thread, ts, identity, segment)
                            AS nth
                        FROM (SELECT stored.rowid AS place, segment, thread, ts,
                                hash(id, name_key, dur, file, "offset", ret, digest(args),
                                     CASE WHEN aggregated THEN era END) AS identity
                              FROM stored JOIN compared USING (segment, host, pid, tid)
                              WHERE kind <> 'metadata'))
                    QUALIFY row_number() OVER (
                        PARTITION BY thread, ts, identity, nth ORDER BY segment) > 1)"""
            )
            # Until then, each deleted row takes memory.
            self.db.execute("CHECKPOINT")
            self.progress.advance(1)
        self.duplicate_events = before - self.value(events)


def is_small(inputs: Inputs) -> bool:
    return sum(source.size for source in inputs.sources) <= engine.SMALL_BYTES


@contextmanager
def open_trace(
    paths: Iterable[str | os.PathLike[str]] | Inputs,
    *,
    keep_args: bool = False,
    memory: int = DEFAULT_MEMORY,
    progress: Progress | None = None,
    dump: int | None = None,
    newest_dump: bool = False,
    cache: Cache | None = None,
    scheduler: str | None = None,
) -> Iterator[Trace]:
    """Loads files and folders. The args of I/O events are left out unless `keep_args` is set."""
    inputs = paths if isinstance(paths, Inputs) else find_inputs(paths)
    progress, entry = progress or Progress(enabled=False), "args" if keep_args else "events"
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dftracer-inspect-")))
        stack.callback(progress.clear)
        facts = None
        if cache:
            progress.stage("reading the cache")
            facts = cache.read(entry, dump, folder)
            if facts and facts["dumps"]["read"] and facts["newest_dump"] != newest_dump:
                facts = None
                for path in folder.iterdir():
                    path.unlink()
        trace = Trace(inputs, folder, memory_within_limits(memory), progress)
        stack.callback(trace.db.close)
        stack.callback(trace.db.interrupt)
        if facts:
            trace.restore(facts)
        else:
            trace.load(keep_args, dump, newest_dump, scheduler)
            if cache and cache.may_write:
                trace.db.execute("CHECKPOINT")
                facts = {**trace.facts(), "newest_dump": newest_dump}
                files = {folder / DATABASE: 1, **trace.plain.packing()}
                stack.enter_context(cache.writing(entry, dump, facts, files))
        yield trace
