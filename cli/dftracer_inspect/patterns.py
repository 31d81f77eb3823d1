"""Groups files by folder and pattern, as in /data/**/*.jpg."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict

import numpy as np

from . import engine
from .trace import Row, Trace

APART = {"interpreter": "Python's own files", "shared_memory": "shared memory between processes"}
ENOUGH = 3
LEVELS = 3

# A lot is the files of one type in one folder, or in folders that differ only in their numbers.
LOTS = r"""
CREATE TABLE lots AS
SELECT *, md5_number_lower(mount || chr(0) || folder || chr(0) || ending) AS lot FROM (
    SELECT file, mount,
        regexp_replace(parse_dirpath(path, 'forward_slash'), '[0-9]+', '0', 'g') AS folder,
        regexp_extract(path[-14:], '[^/](\.[A-Za-z][A-Za-z0-9_]{0,11})$', 1) AS ending
    FROM files WHERE has_io AND apart IS NULL)
"""
# Too few files of one type are a group only if their names differ in nothing but numbers.
GROUPS = """
CREATE TABLE grouped AS
WITH keyed AS NOT MATERIALIZED (
    SELECT file, '' AS apart, joined, 0::UBIGINT AS shape
    FROM lots JOIN (FROM joined_lots WHERE NOT few) USING (lot)
    UNION ALL SELECT file, '', joined, hash(regexp_replace(path, '[0-9]+', '0', 'g'))
    FROM lots JOIN (FROM joined_lots WHERE few) USING (lot) JOIN files USING (file)
    UNION ALL SELECT file, apart, 0, 0 FROM files WHERE has_io AND apart IS NOT NULL
)
SELECT file, group_id FROM keyed JOIN (
    SELECT *, row_number() OVER (ORDER BY nullif(apart, ''), joined, shape)::INTEGER - 1 AS group_id
    FROM (SELECT DISTINCT apart, joined, shape FROM keyed)) USING (apart, joined, shape);
DROP TABLE lots;
"""


def group_files(trace: Trace) -> None:
    """Makes the table `grouped`, which gives each file with I/O its `group_id`."""
    trace.db.execute(LOTS)
    query = "SELECT lot, mount, folder, ending, count(*) FROM lots GROUP BY ALL"
    lots = trace.db.execute(query).fetchall()
    keys = {lot: (mount, folder, ending) for lot, mount, folder, ending, _ in lots}
    for _ in range(LEVELS):
        keys = _climb(keys)
    counts: Counter[tuple[str, str, str]] = Counter()
    for lot, *_, count in lots:
        counts[keys[lot]] += count
    numbers = {key: number for number, key in enumerate(sorted(counts))}
    joined = {
        "lot": np.array(list(keys), np.uint64),
        "joined": np.array([numbers[key] for key in keys.values()], np.int64),
        "few": np.array([counts[key] < ENOUGH for key in keys.values()], bool),
    }
    engine.insert(trace.db, "CREATE TABLE joined_lots AS FROM given", joined)
    trace.db.execute(GROUPS)


def _climb(keys: dict[int, tuple[str, str, str]]) -> dict[int, tuple[str, str, str]]:
    """Joins sibling folders that hold the same type of file, such as a dataset's classes."""
    siblings = defaultdict(set)
    for mount, folder, ending in set(keys.values()):
        siblings[mount, os.path.dirname(folder), ending].add(folder)
    parents = {
        (parent[0], folder, parent[2]): parent
        for parent, folders in siblings.items()
        if len(folders) >= ENOUGH and parent[1].strip("/")
        for folder in folders
    }
    return {lot: parents.get(key, key) for lot, key in keys.items()}


def pattern_of(trace: Trace, files: str) -> str:
    """A pattern that matches the files whose ids the query `files` gives."""
    return patterns_of(trace, f"SELECT 0, * FROM ({files})", [0])[0]


def patterns_of(trace: Trace, members: str, keys: list[int]) -> dict[int, str]:
    """The same for several sets at once. The query gives a key and a file."""
    rows = trace.rows(
        f"""SELECT key, min(path) AS first, max(path) AS last, min(name) AS first_name,
            max(name) AS last_name, min(reverse(name)) AS first_end, max(reverse(name)) AS last_end,
            min(depth) AS least_depth, max(depth) AS depth
        FROM (SELECT key, path, string_split(path, '/')[-1] AS name,
                  strlen(path) - strlen(replace(path, '/', '')) AS depth
              FROM ({members}) members(key, file) JOIN files USING (file)
              WHERE key IN (SELECT unnest(?::INTEGER[]))) GROUP BY key""",
        keys,
    )
    return {row["key"]: _pattern(row) for row in rows}


def _pattern(ends: Row) -> str:
    """What the first and the last of some sorted texts share, they all do."""
    if ends["first"] == ends["last"]:
        return str(ends["first"])
    common = os.path.commonprefix([ends["first"], ends["last"]])
    folder, slash, begun = common.rpartition("/")
    name = ends["first_name"]
    if name != ends["last_name"]:
        head = _stem(os.path.commonprefix([name, ends["last_name"]]))
        tail = os.path.commonprefix([ends["first_end"], ends["last_end"]])[::-1]
        tail = tail[tail.find(".") :] if "." in tail else ""
        name = f"{head.partition('.')[0] if tail else head}*{tail}"
    below = ends["depth"] - common.count("/")
    if below == 1 and ends["least_depth"] == ends["depth"]:
        return f"{folder}{slash}{_stem(begun)}*/{name}"
    return f"{folder}{slash}{'**/' if below else ''}{name}"


def _stem(text: str) -> str:
    return re.sub(r"[0-9]+$", "", text)
