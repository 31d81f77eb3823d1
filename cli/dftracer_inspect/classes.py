"""The classes of calls and the layers, from the tables that the daemon is built from."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel holds copies; see pyproject.toml.
_TABLES = _PACKAGE / "writer" if (_PACKAGE / "writer").is_dir() else _PACKAGE.parents[1]

# The layers that schema.sql knows more of than their row says, and their names in our output.
_SHOWN_AS = {
    "posix": "syscall",
    "io_uring": "io_uring",
    "aio": "aio",
    "faults": "mmap",
    "stdio": "stdio",
}
# Their events are no calls; waits.sql reads them.
_WITHOUT_CALLS = ("waits", "stacks")
# Their events have several categories, and the layer `mpi` is two here: files, and messages.
LIBRARY_LAYERS = ("hdf5", "mpiio", "mpi")
_MPI_CATS = "MPI|env|p2p|collective|rma|datatype|comm|topology|spawn|metadata"
# Its events count with those of `faults`.
_OF_MAPPINGS = "mapped"


def _rows(table: str, pattern: str) -> list[tuple[str, ...]]:
    return re.findall(pattern, (_TABLES / table).read_text(encoding="utf-8"), re.MULTILINE)


def _syscall_ops() -> dict[str, str | None]:
    """An asynchronous operation is written as a syscall, so these cover async_table.h too."""
    rows = _rows("bpf/syscall_table.h", r"^SYSCALL\((?:\w+,\s*){3}(\w+),\s*\w+,\s*(\w+),")
    return {name: None if op == "PROCESS" else op.lower() for name, op in rows}


def _stdio_op(name: str, row: str) -> str:
    """A row names the helper that describes its call. One that writes takes its data in."""
    if re.search(r"\b(items|line|moved|string|character)\(&call", row):
        return "write" if re.search(r"const \w+ \*|\(int c\b", row) else "read"
    if "scanned(&call" in row:
        return "read"
    if "buffered(&call" in row:
        return "other"
    return "sync" if name == "fflush" else "metadata"


def _stdio_ops() -> dict[str, str]:
    rows = _rows("lib/stdio/functions.h", r"^[A-Z_]+\((\w+)(.*)")
    return {name: _stdio_op(name, row) for name, row in rows}


OP_OF_CALL = {**_syscall_ops(), **_stdio_ops()}
_CAT_OF_LAYER = {
    _SHOWN_AS.get(name, name): cat
    for name, cat in _rows("bpf/layer_table.h", r'^LAYER\(\w+,\s*(\w+),\s*"([^"]+)"')
    if name not in (*_WITHOUT_CALLS, *LIBRARY_LAYERS, _OF_MAPPINGS)
}
LAYERS = tuple(dict.fromkeys([*_SHOWN_AS.values(), *LIBRARY_LAYERS, *_CAT_OF_LAYER]))
# They share the syscalls' category, and `via` names them.
ASYNC_LAYERS = tuple(name for name in LAYERS[1:] if _CAT_OF_LAYER.get(name) == "POSIX")
# Their calls may enclose syscalls, as stdio's do, so they count in their own row and in no total.
OUTER_LAYERS = tuple(name for name in LAYERS[len(_SHOWN_AS) :] if name not in ASYNC_LAYERS)


def _literal(text: str | None) -> str:
    return "NULL" if text is None else "'" + text.replace("'", "''") + "'"


def _listed(texts: Iterable[str]) -> str:
    return ", ".join(map(_literal, texts))


def definitions() -> str:
    """The SQL that schema.sql builds on."""
    ops = " ".join(f"WHEN '{name}' THEN {_literal(op)}" for name, op in OP_OF_CALL.items())
    outer = f"""CASE WHEN starts_with(name, 'MPI_') THEN CASE WHEN cat = 'MPIIO' THEN 'mpiio'::layer
            WHEN regexp_full_match(cat, '{_MPI_CATS}') THEN 'mpi'::layer END
        WHEN starts_with(name, 'H5') AND (starts_with(cat, 'h5') OR cat = 'HDF5')
            THEN 'hdf5'::layer END"""
    for name in OUTER_LAYERS[len(LIBRARY_LAYERS) :]:
        cat = _literal(_CAT_OF_LAYER[name])
        outer = f"CASE WHEN cat = {cat} THEN '{name}'::layer ELSE {outer} END"
    calls = ("io", "stdio", *OUTER_LAYERS)
    return f"""
        CREATE TYPE layer AS ENUM ({_listed(LAYERS)});
        CREATE TYPE kind AS ENUM ({_listed(calls)},
            'region', 'process', 'wait', 'sample', 'tally', 'counter', 'tracer', 'metadata');
        CREATE MACRO is_call(kind) AS kind IN ({_listed(calls)});
        CREATE MACRO is_async(layer) AS layer IN ({_listed(ASYNC_LAYERS)});
        CREATE MACRO is_library(layer) AS layer IN ({_listed(LIBRARY_LAYERS)});
        CREATE MACRO outer_layer_of(cat, name) AS {outer};
        CREATE MACRO listed_op_of(name, otherwise) AS CASE name {ops} ELSE otherwise END;
    """
