"""One pass over the calls and regions in order of time, for everything that depends on overlap.

sweep.c makes the pass. Each `table` here has a row for each of its fields there, in the same order.
"""

from __future__ import annotations

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from . import batches, spill
from .classes import ASYNC_LAYERS, LAYERS
from .compiled import Table, library, tables
from .intervals import Bins, Columns, Depth, Ints, choose
from .percentiles import Percentiles
from .storage import Storage
from .trace import Trace
from .transfers import Transfers

OPS = ("read", "write", "metadata", "sync", "other", "fault")
# The first is for the code -1, which is no layer.
IS_ASYNC = np.array([name in ASYNC_LAYERS for name in (None, *LAYERS)], np.int64)
READ, WRITE, METADATA = range(3)
TIME_BINS = 200
TIMES_FIELDS = 5


class Times:
    """For each key: calls, the sum of their durations, and the wall time that they cover.

    Summed calls have no place in time, so the wall time of a key that has any is unknown.
    """

    def __init__(self, keys: int, more_fields: int = 0) -> None:
        self.table = spill.zeros((TIMES_FIELDS + more_fields, keys))
        self.covered, _, self.count, self.summed, self.total_ns = self.table[:TIMES_FIELDS]

    def wall_s(self, key: int) -> float | None:
        return None if self.summed[key] else int(self.covered[key]) / 1e9

    @property
    def weights(self) -> Ints:
        """What to compare keys by."""
        return np.asarray(self.total_ns if self.summed.any() else self.covered)


class Tally:
    """Calls and bytes by operation, and their times, for each key of one breakdown."""

    def __init__(self, keys: int) -> None:
        self.times = Times(keys, len(OPS) + 2)
        self.calls, self.bytes = self.times.table[TIMES_FIELDS:-2].T, self.times.table[-2:].T


class Exposure:
    """For each key, the time in I/O and the part of it that no compute hides.

    A call on a thread that computes is never hidden, even inside a compute region: it blocks it.
    """

    def __init__(self, keys: int) -> None:
        self.table = np.zeros((8, keys), np.int64)
        self.io, self._either, self._blocked, self._engaged = self.table[::2]

    @property
    def unhidden(self) -> Ints:
        return np.asarray(self._blocked + self._either - self._engaged)


class Layers:
    """Time by the interface that a call went through, and where reads were served from."""

    def __init__(self, processes: int, files: int) -> None:
        self.bytes = np.zeros(len(LAYERS), np.int64)
        self.times = Times(len(LAYERS))
        self.queue, self.queue_unknown = Depth(processes), np.zeros(processes, bool)
        self.sources = spill.zeros((2, files))
        self.known_bytes, self.storage_bytes = self.sources


class Sweep:
    """Needs the tables of training.py."""

    def __init__(self, trace: Trace, series: bool, with_step_work: bool) -> None:
        def column(query: str) -> Ints:
            (values,) = trace.db.execute(query).fetchnumpy().values()
            return np.asarray(values, np.int64)

        self._trace = trace
        process_of = column("SELECT min(process) FROM threads GROUP BY thread ORDER BY thread")
        # Processes of no rank share a key after the last.
        rank_of = column("SELECT coalesce(rank, count(*) OVER ()) FROM teams ORDER BY process")
        self._threads = np.stack((process_of, rank_of[process_of], np.zeros_like(process_of)))
        self._process_of, self._rank_of, computes = self._threads
        computes[column("SELECT thread FROM activity WHERE role = 'compute'")] = 1
        if with_step_work:
            computes[column("SELECT DISTINCT thread FROM unmarked_work")] = 1
        self._with_step_work = with_step_work
        self._open_regions = np.zeros_like(process_of)

        files = trace.value("SELECT count(*) FROM files")
        self._files = spill.zeros((3, files))
        self.mount_of, self.group_of, is_data = self._files
        self.group_of[:] = -1
        for of_file, query in (
            (self.mount_of, "SELECT file, mount_id FROM files JOIN mounts USING (mount)"),
            (self.group_of, "SELECT file, group_id FROM grouped"),
            (is_data, "SELECT file, apart IS NULL FROM files"),
        ):
            file, values = trace.db.execute(query).fetchnumpy().values()
            of_file[np.asarray(file, np.int32)] = values
        self.is_data = is_data > 0
        # The first entry answers for the name -1.
        self._is_compute = np.append(
            1, column("SELECT role = 'compute' FROM roles ORDER BY name_id")
        )

        processes, names = len(rank_of), len(self._is_compute) - 1
        self.span: int = trace.value("SELECT latest - origin FROM span")
        self.job, self.ranks = Exposure(1), Exposure(processes + 1)
        keys = {
            "op": len(OPS),
            "process": processes,
            "file": files,
            "mount_id": self.mount_of.max(initial=-1) + 1,
            "group_id": self.group_of.max(initial=-1) + 1,
            "region": names,
        }
        self.by = {dimension: Tally(count) for dimension, count in keys.items()}
        self.percentiles = Percentiles(trace, keys)
        self.name_count, self.regions = np.zeros(names, np.int64), Times(names)
        # For each rank: the time in summed calls, and whether any I/O, and any compute, is summed.
        self.rank_summed_ns = np.zeros(processes + 1, np.int64)
        self.rank_has_sums = np.zeros((2, processes + 1), bool)
        self.reads, self.writes = (Transfers(op, files) for op in (READ, WRITE))
        self.layers = Layers(processes, files)
        self.storage = Storage(trace, files)
        self.bandwidth = Bins(2, TIME_BINS, self.span) if series else None
        self.busy = Bins(processes, TIME_BINS, self.span) if series else None
        self._run()

    def io_time_s(self, rank: int | None = None) -> dict[str, float | None]:
        """The wall time in I/O and its unhidden part, of a rank or of the job, if known."""
        exposure, key = (self.job, 0) if rank is None else (self.ranks, rank)
        io, compute = (row.any() if rank is None else row[key] for row in self.rank_has_sums)
        return {
            "io_time_s": None if io else int(exposure.io[key]) / 1e9,
            "unhidden_io_time_s": None if io or compute else int(exposure.unhidden[key]) / 1e9,
        }

    def _tables(self) -> Any:
        """The `struct sweep`."""
        known = (self._threads, self._files, self._is_compute, IS_ASYNC)
        tallies = (tally.times.table for tally in self.by.values())
        histograms = (each for both in self.percentiles.dense.values() for each in both)
        rest = (
            *(self.job.table, self.ranks.table, self.name_count, self.regions.table),
            *(self.layers.times.table, self.layers.bytes, self.layers.sources),
            *(self.reads.table, self.writes.table, self.reads.totals, self.writes.totals),
            self._open_regions,
        )
        first = map(Table.of, (*known, *tallies))
        return tables([*first, *(Table.of(each, 1) for each in histograms), *map(Table.of, rest)])

    def _run(self) -> None:
        trace, sweep = self._trace, self._tables()
        trace.progress.stage("measuring", trace.value("SELECT sum(row_count) FROM parts") or 0)
        try:
            # One batch is measured while the next is put together.
            with trace.cursor() as cursor, ThreadPoolExecutor(1) as pool:
                running: Future[None] = pool.submit(lambda: None)
                for rows, count in batches.in_order(trace, cursor, self._with_step_work):
                    running.result()
                    running = pool.submit(self._add, sweep, rows, count, False)
                running.result()
                for rows in batches.of_sums(cursor) if trace.has_sums else ():
                    self._add(sweep, rows, rows.shape[1], True)
        finally:
            library().end_sweep(sweep)

    def _add(self, sweep: Any, rows: Ints, count: int, are_sums: bool) -> None:
        if not library().add_batch(sweep, Table.of(rows), count, are_sums, self.span):
            raise MemoryError
        batch = dict(zip(batches.FIELDS, rows[:, :count]))
        if are_sums:
            self._add_to_ranks(batch)
        else:
            self.percentiles.add(batch)
        if (self.layers.times.count * IS_ASYNC[1:]).any():
            queued = choose(batch, IS_ASYNC[batch["layer"] + 1] > 0, {"thread", "began", "end"})
            process = self._process_of[queued["thread"]]
            if are_sums:
                self.layers.queue_unknown[process] = True
            else:
                self.layers.queue.add(process, queued["began"], queued["end"])
        if self.bandwidth and self.busy:
            used = {"thread", "op", "size", "duration", "began", "fresh", "end"}
            calls = choose(batch, batch["op"] >= 0, used)
            direction = (calls["op"] == WRITE).astype(np.int64)
            self.bandwidth.add(direction, calls["began"], calls["end"], calls["size"])
            busy = calls["duration"] if are_sums else calls["end"] - calls["fresh"]
            self.busy.add(self._process_of[calls["thread"]], calls["fresh"], calls["end"], busy)
        self._trace.progress.advance(count)

    def _add_to_ranks(self, sums: Columns) -> None:
        rank, io = self._rank_of[sums["thread"]], sums["op"] >= 0
        np.add.at(self.rank_summed_ns, rank[io], sums["duration"][io])
        self.rank_has_sums[0, rank[io]] = True
        self.rank_has_sums[1, rank[self._is_compute[sums["name_id"] + 1] > 0]] = True
