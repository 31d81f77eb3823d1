"""Findings about looking files up."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator

from ..sweep import METADATA
from ..trace import Row
from ..units import plural, share
from .advice import remedy
from .case import ON_DATA, Case, finding

MANY_LOOKUPS = 200
# Seeks, closes, locks and removals are metadata to DFTracer's readers, but no lookups.
LOOKUPS = """op = 'metadata' AND NOT contains(name, 'close') AND regexp_matches(name,
    'open|creat|stat|access|readdir|readlink|(get|list)xattr|realpath|to_handle')"""


def _main_folder(case: Case, lookups: int) -> str | None:
    """The deepest folder that has most of `calls` under it."""
    under: Counter[str] = Counter()
    for folder, calls in case.trace.db.execute(
        """SELECT parse_dirpath(path, 'forward_slash'), sum(calls)
        FROM calls JOIN files USING (file) GROUP BY ALL"""
    ).fetchall():
        while folder.strip("/"):
            under[folder] += calls
            folder = os.path.dirname(folder)
    return max((name for name in under if 2 * under[name] > lookups), key=len, default=None)


def metadata_storm(case: Case) -> Iterator[Row]:
    trace, sweep = case.trace, case.sweep
    times, transfers = sweep.by["op"].times.total_ns, sweep.reads.total + sweep.writes.total
    at_most, io_time = sum(case.names(LOOKUPS).values()), int(times.sum())
    if at_most < MANY_LOOKUPS or (at_most <= 2 * transfers and 2 * int(times[METADATA]) <= io_time):
        return
    lookups = case.choose(LOOKUPS, ON_DATA)
    time = trace.value("SELECT coalesce(sum(duration), 0) FROM calls")
    if lookups < MANY_LOOKUPS or (lookups <= 2 * transfers and 2 * time <= io_time):
        return
    peak = trace.value(
        """SELECT CASE WHEN NOT bool_or(summed) THEN max(calls) END FROM (
            SELECT sum(calls) AS calls, bool_or(aggregated) AS summed FROM calls, span
            GROUP BY (start - origin) // 1000000000)"""
    )
    names = trace.rows(
        """SELECT name, sum(calls) AS calls FROM calls JOIN names USING (name_id)
        GROUP BY name ORDER BY calls DESC, name LIMIT 3"""
    )
    commonest = ", ".join(f"{row['calls']:,} {row['name']}" for row in names)
    folder = _main_folder(case, lookups)
    yield finding(
        "metadata_storm",
        "Metadata storm",
        case.cost(),
        f"{lookups:,} lookups ({commonest}) against {transfers:,} reads and writes. They "
        f"took {share(time, io_time)} of the time in I/O"
        + (f", with up to {peak:,} in one second" if peak else "")
        + (f", most of them in {folder}." if folder else "."),
        remedy("metadata_storm", case.format_of(case.costliest()["path"])),
        lookups=lookups,
        transfers=transfers,
        peak_per_second=peak,
        folder=folder,
    )


def imports(case: Case) -> Iterator[Row]:
    own = "file IN (SELECT file FROM files WHERE apart = 'interpreter')"
    if not case.trace.value(f"SELECT count(*) FROM files WHERE has_io AND {own}"):
        return
    if (calls := case.choose("true", own)) < MANY_LOOKUPS:
        return
    seen = case.trace.row(
        r"""SELECT count(DISTINCT process) AS processes, count(DISTINCT file) AS files,
            bool_or(regexp_matches(path, '\.pyc?$')) AS modules
        FROM calls JOIN files USING (file)"""
    )
    hidden = " Most of such calls are not recorded without `-d all`, so the cost is higher."
    yield finding(
        "imports",
        "Python's imports",
        case.cost(),
        f"{plural(seen['processes'], 'process')} made {calls:,} calls on "
        f"{plural(seen['files'], 'path')} of Python and its packages."
        + ("" if seen["modules"] else hidden),
        "Put the environment on a local disk, or in one image (squashfs, a container), keep its "
        ".pyc files, and import heavy packages only where they are used.",
        calls=calls,
        processes=seen["processes"],
    )
