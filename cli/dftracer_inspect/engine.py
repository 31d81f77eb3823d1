"""Starts DuckDB with the settings that suit the size of the traces."""

from __future__ import annotations

import os
from importlib.resources import files
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from . import limits
from .classes import definitions

Row = dict[str, Any]

MEMORY_PER_THREAD = 200 << 20
# Up to here a command's time goes to planning its queries, and not to running them.
SMALL_BYTES = 1 << 20
SMALL_ROWS = 10_000
# Nothing here need survive a crash, or wait in memory to be written.
DUCKDB_2_SETTINGS = {"fsync_mode": "NONE", "write_buffer_row_group_count": "1"}
# Without these, a join could compare every pair of rows.
_NEEDED_OPTIMIZERS = ("filter_pushdown", "unused_columns", "deliminator")


def resource(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")


def schema() -> str:
    return definitions() + resource("schema.sql")


def rows(db: duckdb.DuckDBPyConnection, query: str, *parameters: object) -> list[Row]:
    cursor = db.execute(query, parameters)
    columns = [column[0] for column in cursor.description]
    return [dict(zip(columns, values)) for values in cursor.fetchall()]


def frame(columns: dict[str, Any]) -> Any:
    """The arrays as a table that DuckDB reads in place. What is masked is NULL."""
    import pandas as pd

    def column(values: Any) -> Any:
        if isinstance(values, np.ma.MaskedArray):
            return pd.arrays.IntegerArray(values.data, np.ma.getmaskarray(values))
        return pd.Series(values, dtype=values.dtype, copy=False)

    return pd.DataFrame({name: column(values) for name, values in columns.items()}, copy=False)


def insert(db: duckdb.DuckDBPyConnection, statement: str, columns: dict[str, Any]) -> None:
    """Runs a statement that reads the arrays as the table `given`."""
    # DuckDB finds it by its name. A registered table would stay until the transaction ends.
    given = frame(columns)
    db.execute("SET python_enable_replacements = true")
    db.execute(statement)
    db.execute("SET python_enable_replacements = false")
    del given


def keep_freed_memory() -> None:
    """Spares each piece of text and each column a fresh mapping, with its page faults.

    glibc serves blocks from its heap, and keeps them, up to the largest size that it has unmapped.
    """
    np.empty(31 << 20, np.uint8)


def thread_count(memory: int) -> int:
    return min(len(os.sched_getaffinity(0)), memory // 2 // MEMORY_PER_THREAD) or 1


def connect(
    folder: Path, file: Path | None, memory: int, threads: int
) -> duckdb.DuckDBPyConnection:
    """Without a `file` the tables are in memory. What does not fit there goes to `folder`."""
    if limits.too_little_for_database():
        raise MemoryError
    db = duckdb.connect(
        file or ":memory:",
        config={
            # The other half is for Python, and for what DuckDB allocates outside its own account.
            "memory_limit": f"{memory // 2}B",
            "temp_directory": str(folder / "spilled"),
            "threads": threads,
            "autoinstall_known_extensions": False,
            # Unasked, a checkpoint would only rewrite what the load has written.
            "checkpoint_threshold": "1000TB",
            "max_vacuum_tasks": 0,
            "enable_external_file_cache": False,
            "force_compression": "uncompressed",
            "python_enable_replacements": False,
            **({} if duckdb.__version__.startswith("1.") else DUCKDB_2_SETTINGS),
        },
    )
    db.execute("SET enable_progress_bar = false; PRAGMA disable_checkpoint_on_shutdown")
    return db


def plan_quickly(db: duckdb.DuckDBPyConnection) -> None:
    """For tables so small that any plan will do."""
    names = [name for (name,) in db.execute("FROM duckdb_optimizers()").fetchall()]
    unneeded = ",".join(name for name in names if name not in _NEEDED_OPTIMIZERS)
    db.execute(f"SET disabled_optimizers = '{unneeded}'; SET threads = 1")


def plan_well(db: duckdb.DuckDBPyConnection, threads: int) -> None:
    db.execute(f"RESET disabled_optimizers; SET threads = {threads}")
