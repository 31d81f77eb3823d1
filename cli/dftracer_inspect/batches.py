"""The calls and regions in order of time, in batches for the sweep.

DuckDB sorts what is in its tables. order.c sorts the plain calls, and merges the two.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from itertools import cycle

import numpy as np
from duckdb import DuckDBPyConnection

from . import plain, spill
from .compiled import Table, library
from .intervals import Ints
from .trace import Trace
from .transfers import SMALL

# A batch has a row for each of these, in the order of arrays.h.
FIELDS = (
    *("began", "duration", "thread", "name_id", "file", "op", "size", "layer", "storage_bytes"),
    *("offset", "sequence", "end", "calls", "small", "region", "fresh"),
)
VECTOR_ROWS = 2048
VECTORS_PER_BATCH = 128
VECTORS_PER_FETCH = 15
# Fields that lie a power of two apart would compete for one place in the CPU's cache.
PADDING = 24

COLUMNS = """duration, thread, name_id, coalesce(file, -1) AS file,
    coalesce(enum_code(op)::TINYINT, -1::TINYINT) AS op, coalesce(size, stdio_bytes, 0) AS size,
    coalesce(enum_code(layer)::TINYINT, -1::TINYINT) AS layer,
    coalesce(storage_bytes, -1) AS storage_bytes"""
# At one start, regions come before calls and outer regions, which end later, before inner ones.
ORDERED = f"""
SELECT start - (SELECT origin FROM span) AS began, coalesce("offset", -1) AS "offset", {COLUMNS},
    CASE WHEN records.op IS NULL THEN -sequence ELSE sequence END AS sequence
FROM {{}} records WHERE (is_call(kind) OR kind = 'region') AND NOT aggregated
ORDER BY began, CASE WHEN records.op IS NULL THEN -1 - duration ELSE 0 END, 11, thread
"""
# Where a rank marks no compute, what follows the wait of each step stands for it, with the name -1.
WITH_STEP_WORK = """(FROM {} UNION ALL BY NAME
    SELECT start + wait AS start, duration - wait AS duration, thread, -1 AS name_id,
        'region'::kind AS kind, false AS aggregated, 0 AS sequence FROM unmarked_work)"""
SUMS = f"""
SELECT since - origin AS began, until - origin AS "end", calls,
    coalesce(smallest > 0 AND largest < {SMALL}, false) AS small, {COLUMNS}
FROM sums, span WHERE (is_call(kind) OR kind = 'region')
"""
# After the series, in the order of order.c.
SERIES = """
SELECT series, scale, thread, name_id, enum_code(op) AS op, enum_code(layer) AS layer,
    moves_data AND has_ret AS moves_data, has_file, has_offset, has_storage_bytes
FROM described_series WHERE op IS NOT NULL
"""


class _Order(ctypes.Structure):
    _fields_ = (
        ("calls", ctypes.c_void_p),
        *((name, Table) for name in ("series", "files")),
        ("origin", ctypes.c_int64),
        ("keys", ctypes.c_void_p),
        *((name, ctypes.c_size_t) for name in ("shift", "row_bits", "count", "settled", "taken")),
        ("others_taken", ctypes.c_size_t),
    )

    def sort(self, trace: Trace) -> None:
        calls, db = trace.plain, trace.db
        numbers, *facts = db.execute(SERIES).fetchnumpy().values()
        highest = max(calls.columns["series"].max(), np.max(numbers, initial=0))
        series = np.zeros((len(facts), int(highest) + 1), np.int64)
        series[:, numbers] = facts
        hashes, ids = db.execute("SELECT key, file FROM file_ids").fetchnumpy().values()
        files = spill.zeros((len(ids) * 3 // 2 + 1, 2))
        keys, columns = spill.zeros(calls.count, np.uint64), plain.addresses(calls.columns)
        self._kept = series, files, keys, columns
        self.series, self.files = Table.of(series), Table.of(files, 0)
        self.calls, self.keys = ctypes.addressof(columns), keys.ctypes.data
        hashes, ids = np.ascontiguousarray(hashes, np.uint64), np.ascontiguousarray(ids, np.int32)
        library().add_files(ctypes.byref(self), hashes.ctypes.data, ids.ctypes.data, len(ids))
        self.origin, span = trace.row("SELECT origin, latest - origin FROM span").values()
        self.row_bits = calls.count.bit_length()
        self.shift = max(span.bit_length() + self.row_bits - 64, 0)
        library().make_keys(ctypes.byref(self), calls.count)
        keys[: self.count].sort()


def _fetched(cursor: DuckDBPyConnection, vectors: int) -> Iterator[Ints]:
    while len(frame := cursor.fetch_df_chunk(vectors)):
        rows = np.empty((len(FIELDS), len(frame)), np.int64)
        for name in frame:
            rows[FIELDS.index(str(name))] = frame[name].to_numpy()
        yield rows


def in_order(
    trace: Trace, cursor: DuckDBPyConnection, with_step_work: bool
) -> Iterator[tuple[Ints, int]]:
    """Each batch with the count of its rows. It lasts until the next but one is asked for."""
    order, records = _Order(), "records"
    # Only the view `records` knows a window, and what a hash with several meanings names.
    is_usual = not trace.is_narrowed and not trace.value("SELECT EXISTS (FROM ambiguous)")
    if trace.plain.count and is_usual:
        order.sort(trace)
        records = "(FROM records WHERE NOT is_plain)"
    cursor.execute(ORDERED.format(WITH_STEP_WORK.format(records) if with_step_work else records))
    chunks, none = _fetched(cursor, VECTORS_PER_FETCH), np.empty((0, 0), np.int64)
    others, room = next(chunks, none), VECTORS_PER_BATCH * VECTOR_ROWS
    for batch in cycle(np.empty((len(FIELDS), room + PADDING), np.int64) for _ in range(2)):
        count = 0
        while True:
            tables = Table.of(others), Table.of(batch)
            count = library().merge_calls(ctypes.byref(order), *tables, count, room)
            if count == room or others is none:
                break
            others, order.others_taken = next(chunks, none), 0
        if count:
            yield batch, count
        if count < room:
            return


def of_sums(cursor: DuckDBPyConnection) -> Iterator[Ints]:
    """In no order."""
    return _fetched(cursor.execute(SUMS), VECTORS_PER_BATCH)
