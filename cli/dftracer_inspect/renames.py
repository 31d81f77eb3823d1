"""Follows renames, so that what was written to a temporary file counts for its final name."""

from __future__ import annotations

import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator

from duckdb import DuckDBPyConnection

from .plain import PlainCalls

RENAME_EXCHANGE = 2
# Rotated logs make chains of any length, and each file walks its own.
LONGEST_CHAIN = 16

RENAMES = f"""
SELECT files.path, finish, target.name FROM records JOIN files USING (file)
JOIN (SELECT file AS key, min(name) AS name FROM file_notes
      WHERE file IN (SELECT key_of(args ->> 'newpath_hash') FROM stored WHERE name_key IN (
          SELECT name_key FROM names WHERE kind = 'io' AND name = 'rename'))
      GROUP BY file HAVING min(name) = max(name)) target
    ON target.key = key_of(args ->> 'newpath_hash')
WHERE name_id IN (SELECT name_id FROM names WHERE kind = 'io' AND name = 'rename')
    AND ret = 0 AND coalesce(integer_arg(args, 'flags'), 0) & {RENAME_EXCHANGE} = 0
ORDER BY finish, target.name
"""
GIVEN = """
CREATE TABLE given AS
SELECT move[1]::INTEGER AS file, move[2]::BIGINT AS moment, move[3] AS final
FROM (SELECT unnest(from_json(?, '[["VARCHAR"]]')) AS move)
"""
# An open file keeps its name in the trace, so a name is only given up when it is opened anew.
MOVES = """
INSERT INTO files BY NAME
SELECT (SELECT max(file) FROM files) + row_number() OVER (ORDER BY final) AS file, final AS path,
    min(mount) AS mount, min(fstype) AS fstype, false AS has_io
FROM given JOIN files USING (file) WHERE final NOT IN (SELECT path FROM files) GROUP BY final;

CREATE TABLE moves AS
WITH opens AS (
    SELECT file, start FROM records
    WHERE file IN (SELECT file FROM given) AND ret >= 0
        AND name_id IN (SELECT name_id FROM names WHERE op = 'metadata' AND contains(name, 'open'))
)
SELECT given.file, final.file AS final, final.mount, hash('renamed', final.file) AS key,
    CASE WHEN opens.start <= coalesce(next, opens.start) THEN opens.start
        WHEN next IS NOT NULL THEN moment ELSE (1::BIGINT << 62) END AS until
FROM (SELECT *, lead(moment) OVER (PARTITION BY file ORDER BY moment) AS next FROM given) given
ASOF LEFT JOIN opens ON opens.file = given.file AND opens.start >= moment
JOIN files final ON final.path = given.final;
"""
MOVED_HASHES = "SELECT file_hash FROM file_ids WHERE file IN (SELECT file FROM moves)"
APPLY = """
UPDATE stored SET file = moved.key, opened_as = moved.file
FROM (SELECT place, key, moves.file
      FROM (SELECT place, file, start FROM records
            WHERE file IN (SELECT file FROM moves) AND NOT aggregated) calls
      ASOF JOIN moves ON moves.file = calls.file AND calls.start < until) moved
WHERE stored.rowid = place;

INSERT INTO file_ids
SELECT DISTINCT key, key, final, mount_id FROM moves JOIN mounts USING (mount);

UPDATE files SET has_io = file IN (
    SELECT file FROM records WHERE raw_kind = 'io' AND file IS NOT NULL)
WHERE file IN (SELECT file FROM moves UNION SELECT final FROM moves);
"""


class _History:
    def __init__(self, renames: list[tuple[str, int, str]]) -> None:
        self._of: dict[str, list[tuple[int, str]]] = defaultdict(list)
        for old, moment, new in renames:
            self._of[old].append((moment, new))

    def _next(self, path: str, after: int) -> tuple[int, str] | None:
        """The first later rename of the path, or of a folder above it."""
        found = []
        end = len(path)
        while end > 0:
            renames = self._of.get(path[:end], [])
            place = bisect_right(renames, (after + 1, ""))
            found += [(moment, new + path[end:]) for moment, new in renames[place : place + 1]]
            end = path.rfind("/", 0, end)
        return min(found, default=None)

    def moves(self, path: str) -> Iterator[tuple[int, str]]:
        """Each time that the path was renamed, with the name that its file had in the end."""
        move = self._next(path, -1)
        while move:
            last = move
            for _ in range(LONGEST_CHAIN):
                if not (later := self._next(last[1], last[0])):
                    break
                last = later
            yield move[0], last[1]
            move = self._next(path, move[0])


def follow_renames(db: DuckDBPyConnection, plain: PlainCalls) -> None:
    """Gives `records.file` the final name, and `records.opened_as` the one that the call used."""
    if not db.execute("FROM names WHERE kind = 'io' AND name = 'rename' LIMIT 1").fetchall():
        return
    history = _History(db.execute(RENAMES).fetchall())
    cursor, moves = db.execute("SELECT file, path FROM files"), []
    while rows := cursor.fetchmany(10_000):
        moves += [(file, *move) for file, path in rows for move in history.moves(path)]
    if moves:
        db.execute(GIVEN, [json.dumps(moves)])
        db.execute(MOVES + "DROP TABLE given")
        plain.store(db, "file", MOVED_HASHES)
        db.execute(APPLY)
