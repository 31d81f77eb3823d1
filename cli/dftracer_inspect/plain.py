"""Keeps the plain calls of large traces as columns in files, which DuckDB reads in place.

A plain call is a system call of whose line only a few small numbers matter. Most events of a large
trace are such calls, and to put them in a table would take longer than to read them. Those of one
thread, name and shape of line are a series, and the table `series` has what they share.
"""

from __future__ import annotations

import ctypes
import os
import threading
from pathlib import Path
from typing import Any

import numpy as np
from duckdb import DuckDBPyConnection

from . import engine
from .intervals import Columns

# In the order of `struct plain_columns`. A call that lacks a value has 0 there.
COLUMNS: dict[str, type[np.integer[Any]]] = {
    "series": np.uint32,
    "id": np.uint32,
    "ts": np.int64,
    "dur": np.uint32,
    "file": np.uint64,
    "stack_key": np.uint64,
    "offset": np.int64,
    "ret": np.int32,
    "storage_bytes": np.int32,
    "waited": np.int32,
}
OPTIONAL = tuple(COLUMNS)[4:]
# A call that has moved to the table `stored` has this series, which has no row.
GONE = 0
ROWS_PER_MOVE = 1 << 20
_PREFIX = "plain-"
_TOTALS = """FROM series JOIN (
    SELECT series, count(*) AS row_count, min(ts) AS first, max(ts) AS last,
        max(ts::UBIGINT + dur) AS latest
    FROM plain_columns GROUP BY series) USING (series)"""


def addresses(columns: Columns) -> Any:
    """The `struct plain_columns` of these arrays."""
    found = (columns[name].ctypes.data if name in columns else None for name in COLUMNS)
    return (ctypes.c_void_p * len(COLUMNS))(*found)


class PlainCalls:
    """Takes `append` from any thread, then `finish`. A folder that was finished needs `attach`."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self.count = 0
        self.columns: Columns = {}
        # The highest series so far. scan.c counts it up.
        self.last_series = ctypes.c_uint32(GONE)

    def files(self) -> dict[str, Path]:
        """A column that no call has a value in has no file."""
        paths = {name: self._folder / f"{_PREFIX}{name}" for name in COLUMNS}
        return {name: path for name, path in paths.items() if path.exists()}

    def packing(self) -> dict[Path, int]:
        """The files for the cache. The other columns mostly repeat whole values."""
        widths = {name: COLUMNS[name](0).itemsize for name in ("id", "ts", "dur")}
        return {path: widths.get(name, 1) for name, path in self.files().items()}

    def append(self, columns: Columns) -> None:
        with self._lock:
            first, self.count = self.count, self.count + len(columns["series"])
        for name, values in columns.items():
            path = self._folder / f"{_PREFIX}{name}"
            with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                file.seek(first * values.itemsize)
                file.write(values.data)

    def finish(self, db: DuckDBPyConnection) -> None:
        """Adds the calls to the view `raw`."""
        for name, path in self.files().items():
            with path.open("r+b") as file:
                # On a full disk this is an error, where a use of the mapping would be a crash.
                os.posix_fallocate(file.fileno(), 0, self.count * COLUMNS[name](0).itemsize)
        self.attach(db)
        if self.count:
            self._add_to(db, "raw", "stored_raw", "series")
            db.execute(f"CREATE OR REPLACE VIEW series_totals AS {_TOTALS}")

    def describe(self, db: DuckDBPyConnection) -> None:
        """Adds the calls to the view `described` of tables.sql."""
        if self.count:
            self._add_to(db, "described", "with_thread_and_name('stored_raw')", "described_series")

    def _add_to(self, db: DuckDBPyConnection, view: str, others: str, series: str) -> None:
        db.execute(
            f"""CREATE OR REPLACE VIEW {view} AS FROM {others} UNION ALL BY NAME
            SELECT *, false AS aggregated, 1::BIGINT AS calls, true AS is_plain
            FROM ({self._as_stored("plain_columns", series)})"""
        )

    def attach(self, db: DuckDBPyConnection) -> None:
        """Each cursor that reads `raw` needs this, too."""
        self.columns = self.columns or {
            name: np.asarray(np.memmap(path, COLUMNS[name], "r+"))
            for name, path in self.files().items()
        }
        if self.columns:
            self.count = len(self.columns["series"])
            db.register("plain_columns", engine.frame(self.columns))

    def _as_stored(self, source: str, series: str = "series") -> str:
        def value(name: str) -> str:
            typed = f'"{name}"' if COLUMNS[name] is np.uint64 else f'"{name}"::BIGINT'
            return (
                f"CASE WHEN has_{name} THEN {typed} END" if name in OPTIONAL else typed
            ) + f' AS "{name}"'

        values = ", ".join(value(name) for name in self.columns if name != "series")
        flags = ", ".join(f"has_{name}" for name in OPTIONAL)
        return f"""SELECT {series}.* EXCLUDE (series, {flags}), 0 AS piece, 'io'::kind AS kind,
            {values} FROM {source} JOIN {series} USING (series)"""

    def store(self, db: DuckDBPyConnection, column: str, query: str) -> None:
        """Moves the calls whose `column` is among the query's values to `stored`, to be changed."""
        if column not in self.columns:
            return
        (wanted,) = db.execute(f"SELECT DISTINCT * FROM ({query}) ORDER BY 1").fetchnumpy().values()
        for first in range(0, self.count if len(wanted) else 0, ROWS_PER_MOVE):
            values = self.columns[column][first : first + ROWS_PER_MOVE]
            nearest = np.asarray(wanted).take(wanted.searchsorted(values), mode="clip")
            if len(rows := first + np.flatnonzero(nearest == values)):
                moved = {name: values.take(rows) for name, values in self.columns.items()}
                engine.insert(db, f"INSERT INTO stored BY NAME {self._as_stored('given')}", moved)
                self.columns["series"][rows] = GONE

    def store_parts(self, db: DuckDBPyConnection, parts: str) -> None:
        """The same for the calls of some rows of the table `parts`."""
        chosen = f"SELECT series FROM series SEMI JOIN ({parts}) USING (segment, host, pid, tid)"
        self.store(db, "series", chosen)
