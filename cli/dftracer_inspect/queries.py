"""Tells from a user's query whether the args of every call must be loaded for it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import duckdb

_PUBLIC = {"events", "waits", "samples", "thread_times", "short_sleeps", "process_states"}
_PLAIN_TABLES = {"BASE_TABLE", "JOIN", "SUBQUERY", "EMPTY"}


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    if isinstance(tree, (dict, list)):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from _nodes(branch)


def may_read_args(query: str) -> bool:
    """False only for a SELECT that names each column that it reads, from the documented tables."""
    if "args" in query.lower():
        return True
    with duckdb.connect(config={"threads": 1}) as db:
        ((text,),) = db.execute("SELECT json_serialize_sql(?::VARCHAR)", [query]).fetchall()
    try:
        nodes = list(_nodes(json.loads(text)))
    except (ValueError, RecursionError):
        return True
    tables = [
        node[key] for node in nodes for key in ("from_table", "left", "right") if node.get(key)
    ]
    tables = [table for table in tables if "sample" in table and "class" not in table]
    rows = _PUBLIC | {table["alias"].lower() for table in tables}
    columns = {node["column_names"][-1].lower() for node in nodes if node.get("column_names")}
    # In `events.to_json()`, what looks like a schema is the whole row.
    columns |= {node["schema"].lower() for node in nodes if node.get("schema")}
    return bool(
        nodes[0].get("error", True)
        or any(node.get("class") in ("STAR", "POSITIONAL_REFERENCE") for node in nodes)
        or not tables
        or columns & rows
        or any(
            table["type"] not in _PLAIN_TABLES
            or table.get("table_name", "events").lower() not in _PUBLIC
            or table.get("column_name_alias")
            or table.get("ref_type") == "NATURAL"
            for table in tables
        )
    )
