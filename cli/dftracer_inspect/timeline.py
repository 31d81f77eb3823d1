"""Writes a Chrome JSON trace, which Perfetto and chrome://tracing open."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from . import InspectError
from .trace import Trace, resource

ROWS_PER_FETCH = 10_000
ROUNDING_NS = 1000
# A sum is drawn over its interval. Its args have the time in calls.
PLACED = """(
    FROM records WHERE NOT aggregated UNION ALL BY NAME
    SELECT * REPLACE (since AS start, until AS finish) FROM sums) records"""
_NOT_FINITE = re.compile(r'("(?:[^"\\]|\\.)*")|-?(?:nan|inf(?:inity)?)', re.IGNORECASE)


def write_timeline(
    trace: Trace,
    output: Path,
    *,
    since: float | None,
    until: float | None,
    pids: Sequence[int],
    cats: Sequence[str],
    max_events: int,
) -> int:
    """Writes the events that overlap the window and pass the filters, and returns how many."""
    filters = {
        "since": since,
        "until": until,
        "pids": list(pids),
        "cats": [c.lower() for c in cats],
    }
    chosen = f"""
        FROM {PLACED if trace.has_sums else "records"}
        JOIN processes USING (process) JOIN names USING (name_id), span
        WHERE (records.kind <> 'tracer' OR name IN ('lost', 'unsupported'))
            AND ($since::DOUBLE IS NULL OR (finish - origin) / 1e9 >= $since)
            AND ($until::DOUBLE IS NULL OR (start - origin) / 1e9 <= $until)
            AND (len($pids::BIGINT[]) = 0 OR list_contains($pids, pid))
            AND (len($cats::VARCHAR[]) = 0 OR list_contains($cats, lower(cat))
                OR records.kind = 'tracer')
    """
    count: int = trace.db.execute(f"SELECT count(*) {chosen}", filters).fetchall()[0][0]
    if not count:
        span = trace.value("SELECT (latest - origin) / 1e9 FROM span")
        known = trace.value(
            "SELECT string_agg(DISTINCT cat, ', ') FROM names WHERE kind <> 'tracer'"
        )
        raise InspectError(
            f"no event matches. The trace runs from 0 to {span:.3f} s; its categories: {known}"
        )
    if count > max_events:
        raise InspectError(
            f"{count:,} events are more than a viewer opens. Cut the trace down with --from, --to, "
            f"--pid or --cat, or raise --max-events from {max_events:,}"
        )
    trace.progress.stage("writing the timeline", count)
    trace.db.execute(
        f"""CREATE TABLE with_states AS SELECT DISTINCT process, thread {chosen}
        AND raw_kind IN ('wait', 'tally')""",
        filters,
    )
    trace.db.execute(
        f"""CREATE TABLE shown AS
        SELECT process, thread, tid, records.kind, cat, opened_as AS file, sequence, args, async,
            aggregated, stack_key,
            CASE WHEN aggregated THEN name || ' (summed)' ELSE name END AS name,
            greatest(start - origin, ($since * 1e9)::BIGINT) AS start,
            least(finish - origin, ($until * 1e9)::BIGINT) AS finish {chosen}
            AND raw_kind NOT IN ('wait', 'tally')""",
        filters,
    )
    trace.db.register("misfits", _misfits(trace))
    trace.db.create_function("finite_json", _finite_json, ["VARCHAR"], "VARCHAR")
    trace.db.execute(resource("timeline.sql"))
    views = ["timeline_names", "timeline_events"]
    if trace.has_waits:
        trace.db.execute(
            """CREATE TABLE filters AS SELECT coalesce($1::DOUBLE * 1e9, 0)::BIGINT AS since,
                coalesce($2::DOUBLE * 1e9, 4e18)::BIGINT AS until,
                ARRAY(SELECT DISTINCT process FROM with_states) AS processes""",
            [since, until],
        )
        trace.db.execute(resource("states.sql"))
        views.append("timeline_states")
    origin = trace.value("SELECT origin // 1000 FROM span")
    with output.open("w", encoding="utf-8") as file:
        file.write('{"traceEvents":[\n')
        separator = ""
        for view in views:
            cursor = trace.db.execute(f"SELECT line FROM {view}")
            while rows := cursor.fetchmany(ROWS_PER_FETCH):
                file.write(separator + ",\n".join(row[0] for row in rows))
                separator = ",\n"
                trace.progress.advance(len(rows))
        file.write(f'\n],"displayTimeUnit":"ms","otherData":{{"epoch_us":{origin}}}}}\n')
    return count


def _misfits(trace: Trace) -> pd.DataFrame:
    """Finds the slices that begin inside another of their thread and end after it.

    Viewers drop those. One that sticks out by rounding is trimmed; any other gets its own track.
    """
    misfits = []
    current, ends = None, list[int]()
    cursor = trace.db.execute(
        """SELECT rowid, thread, start, finish FROM shown
        WHERE (is_call(kind) OR kind IN ('region', 'process')) AND NOT async AND NOT aggregated
        ORDER BY thread, start, finish DESC, sequence DESC"""
    )
    while rows := cursor.fetchmany(ROWS_PER_FETCH):
        for place, thread, start, finish in rows:
            if thread != current:
                current, ends = thread, []
            while ends and ends[-1] <= start:
                ends.pop()
            if not ends or finish <= ends[-1]:
                ends.append(finish)
            elif finish - ends[-1] <= ROUNDING_NS:
                misfits.append((place, ends[-1], False))
            else:
                misfits.append((place, finish, True))
    frame = pd.DataFrame(misfits, columns=["place", "trimmed", "crosses"])
    return frame.astype({"place": "int64", "trimmed": "int64", "crosses": "bool"})


def _finite_json(text: str) -> str:
    """JSON has no NaN, but DFTracer writes it, and a viewer then refuses the whole file."""
    return _NOT_FINITE.sub(lambda match: match[1] or f'"{match[0]}"', text)
