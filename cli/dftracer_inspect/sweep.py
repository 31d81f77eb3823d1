"""One pass over the calls and regions in order of time, for everything that depends on overlap.

Rows come in batches of columns. A batch of sums has the column `calls`, and is in no order.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from duckdb import DuckDBPyConnection

from . import spill
from .classes import ASYNC_LAYERS, LAYERS
from .intervals import Bins, Columns, Cover, Depth, Exposure, Ints, Nesting, choose
from .percentiles import Percentiles
from .storage import Storage
from .trace import Trace
from .transfers import SMALL, Transfers

OPS = ("read", "write", "metadata", "sync", "other", "fault")
# By a layer's code. The last is for -1, which is no layer.
IS_ASYNC = np.array([name in ASYNC_LAYERS for name in (*LAYERS, None)])
READ, WRITE, METADATA = range(3)
FAULT = OPS.index("fault")
TIME_BINS = 200
VECTORS_PER_BATCH = 128

COLUMNS = """duration, thread, name_id, coalesce(file, -1) AS file,
    coalesce(enum_code(op)::TINYINT, -1::TINYINT) AS op, coalesce(size, stdio_bytes, 0) AS size,
    coalesce(enum_code(layer)::TINYINT, -1::TINYINT) AS layer,
    coalesce(storage_bytes, -1) AS storage_bytes"""
# At one start, regions come before calls and outer regions, which end later, before inner ones.
ORDERED = f"""
SELECT start - (SELECT origin FROM span) AS began, coalesce("offset", -1) AS "offset", {COLUMNS}
FROM {{}} records WHERE (is_call(kind) OR kind = 'region') AND NOT aggregated
ORDER BY began, CASE WHEN records.op IS NULL THEN -1 - duration ELSE 0 END,
    CASE WHEN records.op IS NULL THEN -sequence ELSE sequence END, thread
"""
# Where a rank marks no compute, what follows the wait of each step stands for it, with the name -1.
WITH_STEP_WORK = """(FROM records UNION ALL BY NAME
    SELECT start + wait AS start, duration - wait AS duration, thread, -1 AS name_id,
        'region'::kind AS kind, false AS aggregated, 0 AS sequence FROM unmarked_work)"""
SUMS = f"""
SELECT since - origin AS began, until - origin AS "end", calls,
    coalesce(smallest > 0 AND largest < {SMALL}, false) AS small, {COLUMNS}
FROM sums, span WHERE (is_call(kind) OR kind = 'region')
"""


class Times:
    """For each key: calls, the sum of their durations, and the wall time that they cover.

    Summed calls have no place in time, so the wall time of a key that has any is unknown.
    """

    def __init__(self, keys: int) -> None:
        self.count, self.summed, self.total_ns = (spill.zeros(keys) for _ in range(3))
        self.cover = Cover(keys)

    def add(self, key: Ints, rows: Columns) -> tuple[Ints, Ints, Ints]:
        """Returns each row's key, and when it kept that key busy."""
        np.add.at(self.count, key, rows.get("calls", 1))
        np.add.at(self.total_ns, key, rows["duration"])
        if "calls" not in rows:
            return self.cover.add(key, rows["began"], rows["end"])
        np.add.at(self.summed, key, rows["calls"])
        return key, rows["began"], rows["end"]

    def wall_s(self, key: int) -> float | None:
        return None if self.summed[key] else int(self.cover.total[key]) / 1e9

    @property
    def weights(self) -> Ints:
        """What to compare keys by."""
        return self.total_ns if self.summed.any() else self.cover.total


class Tally:
    """Calls and bytes by operation, and their times, for each key of one breakdown."""

    def __init__(self, keys: int) -> None:
        self.calls = spill.zeros((keys, len(OPS)))
        self.bytes = spill.zeros((keys, 2))
        self.times = Times(keys)

    def add(self, key: Ints, calls: Columns) -> tuple[Ints, Ints, Ints]:
        if (key < 0).any():
            used = {"op", "size", "duration", "began", "end", "calls"}
            key, calls = key[key >= 0], choose(calls, key >= 0, used)
        op = calls["op"]
        np.add.at(self.calls.reshape(-1), key * len(OPS) + op, calls.get("calls", 1))
        np.add.at(self.bytes.reshape(-1), key * 2 + (op == WRITE), calls["size"])
        return self.times.add(key, calls)


class Layers:
    """Time by the interface that a call went through, and where reads were served from."""

    def __init__(self, processes: int, files: int) -> None:
        self.bytes = np.zeros(len(LAYERS), np.int64)
        self.times = Times(len(LAYERS))
        self.queue, self.queue_unknown = Depth(processes), np.zeros(processes, bool)
        self.known_bytes, self.storage_bytes = (spill.zeros(files) for _ in range(2))

    def add(self, batch: Columns) -> None:
        used = {"layer", "began", "end", "duration", "calls", "size"}
        calls = choose(batch, batch["layer"] >= 0, used)
        np.add.at(self.bytes, calls["layer"], calls["size"])
        self.times.add(calls["layer"], calls)
        queued = choose(batch, batch["async"], {"process", "began", "end"})
        if "calls" in batch:
            self.queue_unknown[queued["process"]] = True
        else:
            self.queue.add(queued["process"], queued["began"], queued["end"])
        # posix_fadvise and readahead read nothing, but fetch what later reads find in the cache.
        fetched = (batch["storage_bytes"] >= 0) & (batch["op"] >= 0) & (batch["file"] >= 0)
        fetched &= batch["op"] != FAULT
        known = fetched & (batch["op"] == READ)
        np.add.at(self.known_bytes, batch["file"][known], batch["size"][known])
        np.add.at(self.storage_bytes, batch["file"][fetched], batch["storage_bytes"][fetched])


class Sweep:
    """Needs the tables of training.py."""

    def __init__(self, trace: Trace, series: bool) -> None:
        def column(query: str) -> Ints:
            (values,) = trace.db.execute(query).fetchnumpy().values()
            return np.asarray(values, np.int64)

        self._trace = trace
        self._process_of = column(
            "SELECT min(process) FROM threads GROUP BY thread ORDER BY thread"
        )
        # Processes of no rank share a key after the last.
        self._rank_of = column(
            "SELECT coalesce(rank, count(*) OVER ()) FROM teams ORDER BY process"
        )
        # The last entry answers for the file -1.
        files = trace.value("SELECT count(*) FROM files")
        self.mount_of, self.group_of = (spill.zeros(files + 1) for _ in range(2))
        self.is_data = np.zeros(files, bool)
        self.mount_of[-1] = self.group_of[:] = -1
        for of_file, query in (
            (self.mount_of, "SELECT file, mount_id FROM files JOIN mounts USING (mount)"),
            (self.group_of, "SELECT file, group_id FROM grouped"),
            (self.is_data, "SELECT file, apart IS NULL FROM files"),
        ):
            file, values = trace.db.execute(query).fetchnumpy().values()
            of_file[np.asarray(file, np.int32)] = values
        # The last entry answers for the name -1.
        self._is_compute = np.append(
            column("SELECT role = 'compute' FROM roles ORDER BY name_id") > 0, True
        )
        self._computes = np.zeros(len(self._process_of), bool)
        self._computes[column("SELECT thread FROM activity WHERE role = 'compute'")] = True
        unmarked = column("SELECT DISTINCT thread FROM unmarked_work")
        self._computes[unmarked] = True
        self.has_step_work = len(unmarked) > 0
        self._nesting = Nesting()

        processes, names = len(self._rank_of), len(self._is_compute) - 1
        self.span: int = trace.value("SELECT latest - origin FROM span")
        self.job, self.ranks = Exposure(1), Exposure(processes + 1)
        keys = {
            "op": len(OPS),
            "process": processes,
            "file": files,
            "mount_id": self.mount_of.max() + 1,
            "group_id": self.group_of.max() + 1,
            "region": names,
        }
        self.by = {dimension: Tally(count) for dimension, count in keys.items()}
        self.percentiles = Percentiles(trace, keys)
        self.name_count, self.regions = np.zeros(names, np.int64), Times(names)
        # For each rank: the time in summed calls, and whether any I/O, and any compute, is summed.
        self.rank_summed_ns = np.zeros(processes + 1, np.int64)
        self.rank_has_sums = np.zeros((2, processes + 1), bool)
        self.reads, self.writes = (Transfers(op, self.is_data) for op in (READ, WRITE))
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
            "io_time_s": None if io else int(exposure.io.total[key]) / 1e9,
            "unhidden_io_time_s": None if io or compute else int(exposure.unhidden[key]) / 1e9,
        }

    def _run(self) -> None:
        trace = self._trace
        trace.progress.stage("sorting by time")
        rows = trace.value("SELECT sum(row_count) FROM parts") or 0
        # NumPy lets go of the GIL. A batch's jobs share no result, and run as the next is fetched.
        with trace.db.cursor() as cursor, ThreadPoolExecutor(trace.threads) as pool:
            cursor.execute(ORDERED.format(WITH_STEP_WORK if self.has_step_work else "records"))
            trace.progress.stage("measuring", rows)
            running: Iterator[None] = iter(())
            for batch in self._batches(cursor):
                jobs = self._jobs(batch)
                list(running)
                running = pool.map(lambda job: job(), jobs)
            list(running)
            if trace.has_sums:
                for batch in self._batches(cursor.execute(SUMS)):
                    self._add_sums(batch)

    def _batches(self, cursor: DuckDBPyConnection) -> Iterator[Columns]:
        while len(frame := cursor.fetch_df_chunk(VECTORS_PER_BATCH)):
            batch: Columns = {str(name): frame[name].to_numpy(np.int64) for name in frame}
            start = batch["began"] = np.minimum(batch["began"], self.span)
            batch["end"] = np.minimum(batch.get("end", start + batch["duration"]), self.span)
            batch["process"] = self._process_of.take(batch["thread"])
            batch["async"] = IS_ASYNC[batch["layer"]]
            yield batch
            self._trace.progress.advance(len(frame))

    def _calls(self, batch: Columns) -> Columns:
        unused = {"layer", "storage_bytes", "async", "name_id"}
        calls = choose(batch, batch["op"] >= 0, batch.keys() - unused)
        calls["mount_id"] = self.mount_of.take(calls["file"])
        calls["group_id"] = self.group_of.take(calls["file"])
        return calls

    def _jobs(self, batch: Columns) -> list[Callable[[], None]]:
        start, end, calls = batch["began"], batch["end"], self._calls(batch)
        blocks = self._computes[batch["thread"]] & ~batch["async"]
        shape = (start, end, batch["op"] >= 0, self._is_compute[batch["name_id"]], blocks)
        jobs: list[Callable[[], None]] = [
            partial(self.ranks.add, self._rank_of[batch["process"]], *shape),
            partial(self.job.add, np.zeros_like(start), *shape),
        ]
        if self.has_step_work:
            batch = choose(batch, batch["name_id"] >= 0, batch.keys())
            if not len(batch["began"]):
                return jobs
        return [
            partial(self._add_by_region, batch, calls),
            partial(self._add_calls, calls),
            partial(self.reads.add, calls),
            partial(self.writes.add, calls),
            *jobs,
            partial(self.layers.add, batch),
            partial(self._add_names, batch),
        ]

    def _add_sums(self, batch: Columns) -> None:
        calls = self._calls(batch)
        self._add_calls(calls)
        self.reads.add(calls)
        self.writes.add(calls)
        self.layers.add(batch)
        self._add_names(batch)
        rank, io = self._rank_of[batch["process"]], batch["op"] >= 0
        np.add.at(self.rank_summed_ns, rank[io], batch["duration"][io])
        self.rank_has_sums[0, rank[io]] = True
        self.rank_has_sums[1, rank[self._is_compute[batch["name_id"]]]] = True

    def _add_names(self, batch: Columns) -> None:
        np.add.at(self.name_count, batch["name_id"], batch.get("calls", 1))
        used = {"name_id", "began", "end", "duration", "calls"}
        regions = choose(batch, batch["layer"] < 0, used)
        self.regions.add(regions["name_id"], regions)

    def _add_calls(self, calls: Columns) -> None:
        for dimension in ("op", "file", "mount_id", "group_id"):
            self.by[dimension].add(calls[dimension], calls)
        process, since, until = self.by["process"].add(calls["process"], calls)
        if self.bandwidth and self.busy:
            direction = (calls["op"] == WRITE).astype(np.int64)
            self.bandwidth.add(direction, calls["began"], calls["end"], calls["size"])
            busy = calls["duration"] if "calls" in calls else until - since
            self.busy.add(process, since, until, busy)

    def _add_by_region(self, batch: Columns, calls: Columns) -> None:
        start, end, io = batch["began"], batch["end"], batch["op"] >= 0
        # Rounding can push a call's end just past its region's, so its middle decides.
        until = np.where(io, start + ((end - start) >> 1) * ~batch["async"], end)
        label = np.where(batch["layer"] < 0, batch["name_id"], -1)
        region = self._nesting.innermost(batch["thread"], start[-1], until, label)[io]
        self.by["region"].add(region, calls)
        self.percentiles.add({**calls, "region": region})
