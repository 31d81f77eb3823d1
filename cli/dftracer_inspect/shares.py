"""Both ends of reading a share of the trace files elsewhere, as on a Dask worker."""

from __future__ import annotations

import os
import tempfile
import zlib
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from isal import isal_zlib

from . import InspectError, engine
from .cache import code_version
from .compiled import library
from .loader import Loader, Numbered
from .plain import COLUMNS, PlainCalls
from .scanner import REMEMBERED_NOTES
from .sources import Source

TABLES = (
    *("stored", "series", "spellings", "seen", "notes", "inline_notes"),
    *("file_note_uses", "file_note_texts"),
)
# Shares repeat each other's names. A text that is repeated all the same only costs time.
_ONLY_NEW = {
    "spellings": "ANTI JOIN spellings USING (name_key)",
    "file_note_texts": f"""ANTI JOIN (SELECT text_key FROM file_note_texts LIMIT {REMEMBERED_NOTES})
        USING (text_key)""",
}
HEAD_BYTES = 4096
WORKER_MEMORY = 1 << 30


def version() -> str:
    """Keys are DuckDB's hashes, which may change with its release."""
    return f"{code_version()[:12]} with DuckDB {duckdb.__version__}"


def _head(path: Path, size: int) -> int:
    with path.open("rb") as file:
        return zlib.crc32(file.read(min(size, HEAD_BYTES)))


def request(sources: list[Numbered], keep_args: bool, only_check: bool = False) -> dict[str, Any]:
    """Plain data, so that a scheduler needs nothing of this package."""
    files = [(n, os.path.abspath(s.path), s.size, _head(s.path, s.size)) for n, s in sources]
    return {"version": version(), "files": files, "keep_args": keep_args, "only_check": only_check}


def answer(asked: dict[str, Any]) -> dict[str, Any]:
    """Holds `fault` if this machine cannot do it, and `error` if no machine could."""
    if asked["version"] != version():
        theirs = f"it has {version()}, and this command {asked['version']}"
        return {"fault": f"has another version of dftracer-inspect: {theirs}"}
    try:
        library()
    except InspectError as error:
        return {"fault": f"is not fully installed: {error}"}
    shared = "Every worker needs the traces under the same path"
    for _, name, size, head in asked["files"]:
        try:
            if os.stat(name).st_size < size or _head(Path(name), size) != head:
                return {"fault": f"sees another file as {name}. {shared}"}
        except OSError as error:
            return {"fault": f"cannot read {name}: {error.strerror}. {shared}"}
    if asked["only_check"]:
        return {}
    try:
        sources = [(number, Source(Path(name), size)) for number, name, size, _ in asked["files"]]
        return _read(sources, asked["keep_args"])
    except InspectError as error:
        return {"error": str(error)}
    except (OSError, MemoryError, duckdb.Error) as error:
        return {"fault": f"failed: {' '.join(str(error).split()) or 'out of memory'}"}


def _read(sources: list[Numbered], keep_args: bool) -> dict[str, Any]:
    engine.keep_freed_memory()
    with tempfile.TemporaryDirectory(prefix="dftracer-inspect-") as name:
        folder, tables, plain = Path(name), {}, PlainCalls(Path(name))
        with engine.connect(folder, None, WORKER_MEMORY, 1) as db:
            db.execute(engine.schema())
            Loader(db, folder, plain, keep_args).load(sources, 1, True, lambda _: None)
            for table in TABLES:
                columns = "* EXCLUDE (spelling, aggregated, calls)" if table == "stored" else "*"
                if table == "seen":
                    # Parquet would hold these as floating point.
                    columns = "* REPLACE (latest::UBIGINT AS latest, died::UBIGINT AS died)"
                db.execute(
                    f"COPY (SELECT {columns} FROM {table}) TO ? (FORMAT parquet)",
                    [str(folder / table)],
                )
                tables[table] = (folder / table).read_bytes()
        return {
            "tables": tables,
            "plain": {k: isal_zlib.compress(values.data, 1) for k, values in plain.columns.items()},
            "plain_count": plain.count,
            "last_series": plain.last_series.value,
            "sources": {n: source.findings() for n, source in sources},
        }


def merge(
    db: duckdb.DuckDBPyConnection,
    folder: Path,
    found: dict[str, Any],
    sources: list[Source],
    plain: PlainCalls,
) -> None:
    # Each share numbers its series from 1.
    path, before = folder / "share.parquet", plain.last_series.value
    plain.last_series.value += found["last_series"]
    if count := found["plain_count"]:
        columns = {
            name: np.frombuffer(isal_zlib.decompress(packed, bufsize=8 * count), COLUMNS[name])
            for name, packed in found.pop("plain").items()
        }
        plain.append({**columns, "series": columns["series"] + np.uint32(before)})
    for table in TABLES:
        path.write_bytes(found["tables"].pop(table))
        renumbered = f"REPLACE (series + {before} AS series)" if table == "series" else ""
        db.execute(
            f"""INSERT INTO {table} BY NAME SELECT * {renumbered}
            FROM read_parquet(?, hive_partitioning = false) {_ONLY_NEW.get(table, "")}""",
            [str(path)],
        )
    path.unlink()
    for number, findings in found["sources"].items():
        vars(sources[number]).update(findings)
