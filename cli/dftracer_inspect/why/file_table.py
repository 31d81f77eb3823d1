"""The files of a job by their numbers. There may be millions, so they stay in arrays."""

from __future__ import annotations

import json
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import spill
from ..trace import Trace

ROWS_PER_FETCH = 50_000
# The table guesses the mounts of files that were not opened, and "/" is a poor guess.
_FILES = """
WITH known AS (
    SELECT DISTINCT regexp_replace(path, '/[^/]*$', '') AS folder FROM files
    WHERE has_own_mount AND EXISTS (FROM mounts WHERE mount = '/'))
SELECT file, encode(path), mount,
    CASE WHEN mount <> '/' OR regexp_replace(path, '/[^/]*$', '') IN (FROM known) THEN fstype END
FROM files
"""


class File(NamedTuple):
    path: str
    mount: str
    fstype: str | None


class Files:
    def __init__(self, trace: Trace) -> None:
        self._db = trace.db
        self.count, size = trace.row(
            "SELECT count(*), coalesce(sum(strlen(path)), 0) FROM files"
        ).values()
        self._text = spill.zeros(size, np.uint8)
        # Where the path begins and ends in the text, and the number of the mount.
        self._rows = spill.zeros((self.count, 3))
        mounts: dict[tuple[str, str | None], int] = {}
        cursor, at = trace.db.execute(_FILES), 0
        while rows := cursor.fetchmany(ROWS_PER_FETCH):
            lengths = np.array([len(row[1]) for row in rows])
            ends = at + lengths.cumsum()
            self._text[at : ends[-1]] = np.frombuffer(b"".join(row[1] for row in rows), np.uint8)
            places = [mounts.setdefault(row[2:], len(mounts)) for row in rows]
            self._rows[[row[0] for row in rows]] = np.stack((ends - lengths, ends, places), axis=1)
            at = ends[-1]
        self._mounts = list(mounts)
        self._at = lru_cache(1 << 16)(self._make)

    def _make(self, number: int) -> File:
        start, end, mount = self._rows[number].tolist()
        return File(self._text[start:end].tobytes().decode(), *self._mounts[mount])

    def __getitem__(self, number: int) -> File:
        return self._at(int(number))

    def get(self, number: int | None) -> File | None:
        return None if number is None or number < 0 else self[number]

    def named(self, paths: list[str]) -> NDArray[np.bool_]:
        return self._where(
            "path IN (SELECT unnest(from_json(?, '[\"VARCHAR\"]')))", json.dumps(paths)
        )

    def under(self, mount: str, folder: str, ending: str) -> NDArray[np.bool_]:
        condition = "mount = ? AND starts_with(path, ?) AND ends_with(path, ?)"
        return self._where(condition, mount, folder, ending)

    def _where(self, condition: str, *parameters: str) -> NDArray[np.bool_]:
        """A flag for each file, and a last one for the file -1."""
        flags = np.zeros(self.count + 1, bool)
        found = self._db.execute(f"SELECT file FROM files WHERE {condition}", parameters)
        flags[np.asarray(found.fetchnumpy()["file"], np.int32)] = True
        return flags
