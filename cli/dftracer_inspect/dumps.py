"""Chooses among a flight recorder's dumps, since two of them may hold the same events."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from duckdb import DuckDBPyConnection

from . import InspectError
from .units import seconds, some

# How the notes on dumps begin. The last two are shown as warnings.
READ = "This is from a flight recorder"
SHORT = "Memory held only"
LEFT_OUT = "Left out dump"

_DUMPS = """
SELECT host, integer_arg(args, 'recording_start_ns'), integer_arg(args, 'dump') AS number,
    min(integer_arg(args, 'dump_since_ns')) AS since,
    max(integer_arg(args, 'dump_until_ns')) AS until,
    coalesce(max(integer_arg(args, 'keep_last_ns')), 0),
    coalesce(max(integer_arg(args, 'short_of_memory')) = 1, false),
    coalesce(min(args ->> 'dump_reason'), ''), coalesce(min(args ->> 'dump_cause'), ''),
    list(DISTINCT pid), list(DISTINCT segment)
FROM stored WHERE name_key = name_key_of('tracer'::kind, 'dftracer', 'start')
GROUP BY ALL HAVING number IS NOT NULL AND since <= until ORDER BY until DESC, number DESC
"""

_MIXED = """
WITH lives AS (
    SELECT process, segment IN (SELECT unnest(?)) AS is_dump,
        min(born * scale) AS born, max(died * scale) AS died
    FROM parts GROUP BY process, segment)
SELECT EXISTS (FROM lives dump JOIN lives other USING (process)
    WHERE dump.is_dump AND NOT other.is_dump AND dump.born < other.died AND other.born < dump.died)
"""


@dataclass
class Dump:
    host: int
    recording: int | None
    number: int
    since_ns: int
    until_ns: int
    keep_ns: int
    is_short: bool
    reason: str
    cause: str
    pids: list[int]
    segments: list[int]

    @property
    def length_s(self) -> float:
        return (self.until_ns - self.since_ns) / 1e9

    def repeats(self, other: Dump) -> bool:
        """Both are of one host."""
        if self.since_ns >= other.until_ns or other.since_ns >= self.until_ns:
            return False
        return self.recording == other.recording or not set(self.pids).isdisjoint(other.pids)

    def as_json(self, is_read: bool) -> dict[str, Any]:
        return {
            "number": self.number,
            "reason": self.reason,
            "cause": self.cause,
            "length_s": self.length_s,
            "short_of_memory": self.is_short,
            "read": is_read,
        }


@dataclass
class Dumps:
    read: list[Dump] = field(default_factory=list)
    left_out: list[Dump] = field(default_factory=list)
    # Why those are left out, unless the user chose.
    reason: str = ""

    def as_json(self) -> list[dict[str, Any]]:
        return [dump.as_json(True) for dump in self.read] + [
            dump.as_json(False) for dump in self.left_out
        ]

    def problems(self, db: DuckDBPyConnection) -> list[str]:
        segments = [segment for dump in self.read for segment in dump.segments]
        if not segments or not db.execute(_MIXED, [segments]).fetchall()[0][0]:
            return []
        return [
            "A dump and a full trace hold the same process at the same time, so its events count "
            "twice. Give only one of them."
        ]

    def warnings(self) -> list[str]:
        found = []
        if short := [dump for dump in self.read if dump.is_short]:
            least = min(short, key=lambda dump: dump.length_s)
            found.append(
                f"{SHORT} the last {seconds(least.length_s)} of the "
                f"{seconds(least.keep_ns / 1e9)} that dump {least.number} was to have. "
                "Raise --keep-memory for more."
            )
        if self.left_out and self.reason:
            numbers = sorted({dump.number for dump in self.left_out})
            found.append(
                f"{LEFT_OUT} {some([str(number) for number in numbers])}: {self.reason}. "
                "Choose one with --dump."
            )
        return found

    def notes(self) -> list[str]:
        if not self.read:
            return []
        numbers = sorted({dump.number for dump in self.read})
        newest = self.read[0]
        which = "dump" if len(numbers) == 1 else "dumps"
        made = "made" if len(numbers) == 1 else "of which the last was made"
        cause = "" if newest.reason in ("request", "end") else f", {made} because {newest.cause}"
        return [
            f"{READ}, and has nothing of the job's earlier time. "
            f"It is {which} {some([str(number) for number in numbers])}{cause}."
        ]


def choose_dumps(db: DuckDBPyConnection, number: int | None, newest_only: bool) -> Dumps:
    """Removes from `raw` the dumps that are not to be read. Of two that overlap, the older."""
    dumps, kept = Dumps(), defaultdict[int, list[Dump]](list)
    found = [Dump(*row) for row in db.execute(_DUMPS).fetchall()]
    if number and all(dump.number != number for dump in found):
        numbers = some([str(each) for each in sorted({dump.number for dump in found})])
        raise InspectError(
            f"these traces hold no dump {number}" + (f", only {numbers}" if found else "")
        )
    for dump in found:
        newer = kept[dump.host]
        if number not in (None, dump.number):
            dumps.left_out.append(dump)
        elif any(dump.repeats(other) for other in newer):
            dumps.left_out.append(dump)
            dumps.reason = dumps.reason or "a newer dump repeats some of the same events"
        elif newest_only and any(dump.recording == other.recording for other in newer):
            dumps.left_out.append(dump)
            dumps.reason = "only the newest is explained"
        else:
            dumps.read.append(dump)
            newer.append(dump)
    if segments := [segment for dump in dumps.left_out for segment in dump.segments]:
        for table in ("stored", "series", "seen", "notes", "inline_notes", "file_note_uses"):
            db.execute(f"DELETE FROM {table} WHERE segment IN (SELECT unnest(?))", [segments])
        db.execute(
            """DELETE FROM file_note_texts
            WHERE text_key NOT IN (SELECT text_key FROM file_note_uses)"""
        )
    return dumps
