"""What is missing from a trace, and what had to be left out in reading it."""

from __future__ import annotations

from .trace import Row, Trace
from .units import plural, seconds

NAMED = 5
LARGE_CLOCK_ERROR_US = 100_000


def assess(trace: Trace) -> Row:
    """Counts, then `problems`, which make figures too low, and `notes` on how to read them."""
    counts = trace.row(
        """WITH counted AS (
            SELECT process, sum(calls) AS events,
                sum(CASE WHEN aggregated THEN calls END) AS summed,
                sum(calls) FILTER (kind = 'io' AND file IS NULL AND ret IS NULL) AS bare,
                sum(calls) FILTER (kind = 'io') AS io
            FROM raw JOIN threads ON part_key = hash(segment, host, pid, tid)
            WHERE kind IN ('io', 'region') GROUP BY process)
        SELECT coalesce(sum(events), 0) AS events, coalesce(sum(lost), 0) AS lost_events,
            coalesce(sum(unsupported), 0) AS unsupported_events,
            coalesce(sum(greatest(0, announced - coalesce(events, 0)))
                FILTER (from_daemon), 0) AS missing_events,
            -- After finalize a process goes on in a second file, which needs an end of its own.
            coalesce(list(label ORDER BY process) FILTER (
                unfinished OR from_daemon AND events > announced), []) AS unfinished,
            coalesce(list(label ORDER BY lost DESC, process) FILTER (lost > 0), []) AS losers,
            coalesce(list(label ORDER BY process) FILTER (bare = io AND NOT from_daemon), [])
                AS bare,
            coalesce(sum(summed), 0) AS summed
        FROM processes LEFT JOIN counted USING (process)"""
    )
    problems, notes = [], []
    if counts["lost_events"]:
        problems.append(
            f"Up to {counts['lost_events']:,} events were lost in recording, "
            f"by {_some(counts['losers'])}. The figures are too low."
        )
    if counts["unsupported_events"]:
        problems.append(f"{counts['unsupported_events']:,} 32-bit system calls were not decoded.")
    if skipped := trace.value(
        "SELECT max(integer_arg(args, 'skipped_hooks')) FROM lifecycle WHERE name = 'end'"
    ):
        problems.append(
            f"A kernel skipped the tracer's hooks {plural(skipped, 'time')}, "
            "so calls or processes may be missing."
        )
    if counts["missing_events"]:
        problems.append(f"{counts['missing_events']:,} recorded events are not in these files.")
    if counts["unfinished"]:
        problems.append(
            f"No end record, so cut short or still running: {_some(counts['unfinished'])}."
        )
    for source in trace.sources:
        faults = []
        if source.cut_members:
            faults.append(f"{plural(source.cut_members, 'gzip member')} cut short")
        if source.damaged_members:
            faults.append(f"{plural(source.damaged_members, 'gzip member')} damaged")
        if source.skipped_lines:
            lines = ", ".join(map(str, source.first_skipped))
            more = ", ..." if source.skipped_lines > len(source.first_skipped) else ""
            where = f" (line {lines}{more})" if lines else ""
            faults.append(f"{plural(source.skipped_lines, 'line')} skipped{where}")
        if faults or not source.records:
            problems.append(f"{source.path}: {'; '.join(faults) or 'empty'}.")
    if unnamed := trace.value("SELECT count(*) FROM file_names WHERE unnamed"):
        problems.append(f"No FH record gives the name of {plural(unnamed, 'file')}.")
    if clashes := trace.value(
        """SELECT list(DISTINCT hidden.name || ' as ' || shown.name) FROM file_keys
        JOIN file_notes hidden ON hidden.text_key = clashing_note
        JOIN file_notes shown ON shown.text_key = path_note"""
    ):
        problems.append(
            f"Files share a hash within one trace, and are shown as one: {_some(sorted(clashes))}."
        )
    notes += _unseen(trace)
    if counts["bare"]:
        notes.append(
            f"No files or sizes were recorded for {_some(counts['bare'])}: "
            "DFTracer needs DFTRACER_INC_METADATA=1."
        )
    if trace.duplicate_events:
        notes.append(f"Left out {plural(trace.duplicate_events, 'event')} found twice.")
    if counts["summed"]:
        notes.append(
            f"{counts['summed']:,} of {counts['events']:,} events were recorded as sums, which "
            "give counts, bytes and time in calls. They hold no order, overlap or offset, so they "
            "count toward no region or step, and show no random reads or re-reads."
        )
    notes += _clocks(trace)
    return {
        "events": counts["events"],
        "summed_events": counts["summed"],
        "lost_events": counts["lost_events"],
        "unsupported_events": counts["unsupported_events"],
        "missing_events": counts["missing_events"],
        "skipped_lines": sum(source.skipped_lines for source in trace.sources),
        "duplicate_events": trace.duplicate_events,
        "trace_files": len(trace.sources),
        "problems": problems,
        "notes": notes,
    }


def _clocks(trace: Trace) -> list[str]:
    """Says when times on different hosts cannot be compared."""
    hosts = trace.rows(
        """SELECT host, bool_and(clock_synced) AS synced, max(clock_error_us) AS error
        FROM processes GROUP BY host ORDER BY host"""
    )
    faults = []
    if adrift := [row["host"] for row in hosts if row["synced"] is False]:
        faults.append(f"The clock of {_some(adrift)} was not synchronised.")
    if loose := [row for row in hosts if (row["error"] or 0) > LARGE_CLOCK_ERROR_US]:
        names, worst = [row["host"] for row in loose], max(row["error"] for row in loose)
        faults.append(f"The clock of {_some(names)} may be off by up to {seconds(worst / 1e6)}.")
    effect = "Order and overlap across hosts may be wrong; figures of one host are not affected."
    return [" ".join([*faults, effect])] if faults and len(hosts) > 1 else []


def _unseen(trace: Trace) -> list[str]:
    """Says which I/O the totals leave out, or hold in another layer."""
    notes = []
    layers = trace.row(
        """SELECT count(DISTINCT file_key_of(file, segment))
                FILTER (layer = 'syscall' AND ret IS DISTINCT FROM -1) AS mapped,
            bool_or(layer = 'mmap') AS faults, bool_or(from_daemon AND layer = 'stdio') AS stdio
        FROM raw JOIN threads ON part_key = hash(segment, host, pid, tid)
        WHERE name_key IN (SELECT name_key FROM names
            WHERE kind = 'io' AND (stdio OR op = 'fault' OR name LIKE 'mmap%'))"""
    )
    if layers["faults"]:
        notes.append("Faults on mapped files are in the times, but their bytes are in no total.")
    elif layers["mapped"]:
        notes.append(
            f"What was read or written through the mappings of {plural(layers['mapped'], 'file')} "
            "is in no total. Recording with --layers faults shows the time."
        )
    if layers["stdio"]:
        notes.append("stdio calls count in their layer only; the totals are of the calls beneath.")
    if unsure := trace.value(
        """SELECT count(*) FROM (SELECT args FROM raw WHERE layer IN ('io_uring', 'aio'))
        WHERE coalesce(args ->> 'unfinished', args ->> 'result_uncertain') IN ('1', 'true')"""
    ):
        notes.append(
            f"The result of {plural(unsure, 'asynchronous operation')} was not seen for certain, "
            "so the totals may be off by those bytes."
        )
    for row in trace.rows(
        """SELECT uncovered, list(DISTINCT host ORDER BY host) AS hosts FROM processes
        WHERE uncovered <> '' GROUP BY uncovered ORDER BY uncovered"""
    ):
        notes.append(
            f"The kernel of {_some(row['hosts'])} has no hook for {row['uncovered']}: "
            "any such I/O is missing."
        )
    return notes


def _some(names: list[str]) -> str:
    more = f" and {len(names) - NAMED} more" if len(names) > NAMED else ""
    return ", ".join(names[:NAMED]) + more
