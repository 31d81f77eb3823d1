"""What is missing from a trace, and what had to be left out in reading it."""

from __future__ import annotations

from copy import deepcopy

from .storage import layout_notes
from .trace import Row, Trace
from .units import plural, seconds, some

LARGE_CLOCK_ERROR_US = 100_000
# How the one note begins that is shown as a warning. It makes no trace invalid.
SEVERAL_RUNS = "These traces seem to hold"
_GAPS = """SELECT sum(duration) / 1e9 FROM whole_records JOIN names USING (name_id)
    WHERE raw_kind = 'tracer' AND name = 'gap'"""
UNWRAPPED = {
    "static": "the library is linked statically",
    "unknown_abi": "the library has an interface that the wrapper does not know",
    "not_loaded": "the program is static, or LD_PRELOAD was dropped",
}


def assess(trace: Trace) -> Row:
    """Counts, then `problems`, which make figures too low, and `notes` on how to read them."""
    trace.health = trace.health or _assess(trace)
    return deepcopy(trace.health)


def _assess(trace: Trace) -> Row:
    counts = trace.row(
        """WITH lines AS (
            SELECT segment, host, pid, tid, kind, layer, calls, aggregated,
                file IS NULL AND ret IS NULL AS is_bare FROM stored
            UNION ALL SELECT segment, host, pid, tid, 'io'::kind, layer, row_count, false,
                NOT (has_file OR has_ret) FROM series_totals
        ), counted AS (
            SELECT process, sum(calls) AS events,
                sum(CASE WHEN aggregated THEN calls END) AS summed,
                sum(calls) FILTER (aggregated AND layer = 'mpi') AS summed_mpi,
                sum(calls) FILTER (kind = 'io' AND is_bare) AS bare,
                sum(calls) FILTER (kind = 'io') AS io
            FROM lines JOIN threads ON part_key = hash(segment, host, pid, tid)
            WHERE kind IN ('io', 'region', 'wait', 'sample') GROUP BY process)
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
            coalesce(sum(summed), 0) AS summed, coalesce(sum(summed_mpi), 0) AS summed_mpi
        FROM processes LEFT JOIN counted USING (process)"""
    )
    problems, notes = [], []
    if counts["lost_events"]:
        problems.append(
            f"Up to {counts['lost_events']:,} events were lost in recording, "
            f"by {some(counts['losers'])}. The figures are too low."
        )
    problems += trace.dumps.problems(trace.db)
    if counts["unsupported_events"]:
        problems.append(f"{counts['unsupported_events']:,} 32-bit system calls were not decoded.")
    # Each `end` repeats the running counts of the whole recording.
    running = trace.row(
        """SELECT greatest(max(integer_arg(args, 'skipped_hooks')), 0) AS skipped_hooks,
            greatest(max(integer_arg(args, 'left_out_processes')), 0) AS left_out_processes
        FROM lifecycle WHERE name = 'end'"""
    )
    if left_out := running["left_out_processes"]:
        problems.append(
            f"The recording left out {plural(left_out, 'process')}, at a limit on recorded "
            "processes. The figures are too low."
        )
    if skipped := running["skipped_hooks"]:
        problems.append(
            f"A kernel skipped the tracer's hooks {plural(skipped, 'time')}, "
            "so calls or processes may be missing."
        )
    if counts["missing_events"]:
        problems.append(f"{counts['missing_events']:,} recorded events are not in these files.")
    if counts["unfinished"]:
        problems.append(
            f"No end record, so cut short or still running: {some(counts['unfinished'])}."
        )
    if trace.inputs.are_summaries and (gap := trace.value(_GAPS)):
        problems.append(f"Nothing was recorded for {seconds(gap)} in all. The figures are too low.")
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
    if unnamed := trace.value("SELECT count(*) FROM file_keys WHERE unnamed"):
        problems.append(f"No FH record gives the name of {plural(unnamed, 'file')}.")
    if textless := trace.value(
        """SELECT count(DISTINCT stack_key) FROM raw ANTI JOIN stacks USING (stack_key)
        WHERE stack_key IS NOT NULL"""
    ):
        problems.append(f"No SH record gives the text of {plural(textless, 'stack')}.")
    if trace.value("SELECT count(hidden_path) FROM file_keys") and (
        clashes := trace.value(
            """SELECT list(DISTINCT hidden.name || ' as ' || shown.name) FROM file_keys
        JOIN file_notes hidden ON hidden.path_key = hidden_path
        JOIN file_notes shown ON shown.path_key = file_keys.path_key
        WHERE hidden_path IS NOT NULL"""
        )
    ):
        problems.append(
            f"Files share a hash within one trace, and are shown as one: {some(sorted(clashes))}."
        )
    runs = trace.rows(
        """SELECT run, (runs.since - zero) / 1e9 AS from_s, (runs.until - zero) / 1e9 AS to_s
        FROM runs, span, cut WHERE runs.until > cut.since AND runs.since < cut.until ORDER BY run"""
    )
    notes += trace.dumps.warnings() + trace.dumps.notes()
    notes += _several(runs) + trace.inputs.describe_skipped() + _unseen(trace) + _doubtful(trace)
    if trace.inputs.are_summaries:
        notes.append(
            "These are summaries. Each event is a sum for a whole node, and its file is a mount."
        )
    if counts["bare"]:
        notes.append(
            f"No files or sizes were recorded for {some(counts['bare'])}: "
            "DFTracer needs DFTRACER_INC_METADATA=1."
        )
    if trace.duplicate_events:
        notes.append(f"Left out {plural(trace.duplicate_events, 'event')} found twice.")
    # Fast MPI calls are always summed, and bear on no figure of I/O.
    if counts["summed"] > counts["summed_mpi"]:
        notes.append(
            f"{counts['summed']:,} of {counts['events']:,} events were recorded as sums, which "
            "give counts, bytes and time in calls. They hold no order, overlap or offset, so they "
            "count toward no region or step, and show no random reads or re-reads."
        )
    notes += _clocks(trace) + _stack_notes(trace) + _libraries(trace) + layout_notes(trace)
    return {
        "events": counts["events"],
        "summed_events": counts["summed"],
        "summed_mpi_calls": counts["summed_mpi"],
        "lost_events": counts["lost_events"],
        "unsupported_events": counts["unsupported_events"],
        "left_out_processes": left_out,
        "missing_events": counts["missing_events"],
        "skipped_lines": sum(source.skipped_lines for source in trace.sources),
        "duplicate_events": trace.duplicate_events,
        "trace_files": len(trace.sources),
        "runs": runs,
        "dumps": trace.dumps.as_json(),
        "skipped_inputs": [
            {"path": str(path), "reason": reason}
            for reason, paths in trace.inputs.skipped.items()
            for path in paths
        ],
        "problems": problems,
        "notes": notes,
    }


def _several(runs: list[Row]) -> list[str]:
    if len(runs) < 2:
        return []
    spans = [f"{run['from_s']:.3f} to {run['to_s']:.3f} s" for run in runs]
    return [
        f"{SEVERAL_RUNS} {len(runs):,} runs, which are added up: {some(spans)}. "
        "Choose one with --from and --to, or give each a folder and compare them with `diff`."
    ]


def _clocks(trace: Trace) -> list[str]:
    """Says when times on different hosts cannot be compared."""
    hosts = trace.rows(
        """SELECT host, bool_and(clock_synced) AS synced, max(clock_error_us) AS error
        FROM processes GROUP BY host ORDER BY host"""
    )
    faults = []
    if adrift := [row["host"] for row in hosts if row["synced"] is False]:
        faults.append(f"The clock of {some(adrift)} was not synchronised.")
    if loose := [row for row in hosts if (row["error"] or 0) > LARGE_CLOCK_ERROR_US]:
        names, worst = [row["host"] for row in loose], max(row["error"] for row in loose)
        faults.append(f"The clock of {some(names)} may be off by up to {seconds(worst / 1e6)}.")
    effect = "Order and overlap across hosts may be wrong; figures of one host are not affected."
    return [" ".join([*faults, effect])] if faults and len(hosts) > 1 else []


def _stack_notes(trace: Trace) -> list[str]:
    return [
        f"Stacks of {some(row['labels'])}: {row['value'].rstrip('.')}."
        for row in trace.rows(
            """SELECT value, list(DISTINCT label ORDER BY label) AS labels
            FROM notes JOIN parts USING (segment, pid) JOIN processes USING (process)
            WHERE tag = 'CM' AND name = 'stacks_note' AND value <> ''
            GROUP BY value ORDER BY value"""
        )
    ]


def _libraries(trace: Trace) -> list[str]:
    notes = [
        f"The layer {row['layer']} misses the calls of {some(row['labels'])}: "
        f"{UNWRAPPED.get(row['reason'], 'the library could not be wrapped')}."
        for row in trace.rows(
            """SELECT args ->> 'layer' AS layer, args ->> 'reason' AS reason,
                list(DISTINCT label ORDER BY label) AS labels
            FROM lifecycle JOIN processes USING (process) WHERE name = 'unwrapped'
            GROUP BY ALL ORDER BY ALL"""
        )
    ]
    if trace.has_libraries and (
        unsized := trace.value(
            "SELECT sum(calls) FROM library_records WHERE is_transfer AND bytes IS NULL"
        )
    ):
        notes.append(
            f"The trace does not say how many bytes {plural(unsized, 'call')} of MPI-IO or HDF5 "
            "moved, so those levels have no bytes and no amplification. The totals are whole."
        )
    return notes


def _doubtful(trace: Trace) -> list[str]:
    """Says which records count although they may not belong, or count in part only."""
    notes = []
    if uncertain := trace.value(
        """SELECT sum(calls) FROM (SELECT args, calls FROM stored
            WHERE kind = 'io' AND contains(args, '"filter_uncertain"'))
        WHERE (args ->> 'filter_uncertain') IN ('1', 'true')"""
    ):
        notes.append(
            f"The figures include {plural(uncertain, 'event')} that may lie outside the data dirs. "
            "The name by which the program opened the file was lost, so the kernel's path is shown."
        )
    if trace.value("SELECT EXISTS (FROM processes WHERE NOT from_daemon)") and (
        unsized := trace.rows(
            """SELECT name, sum(calls) AS calls FROM records JOIN names USING (name_id)
            WHERE records.op IN ('read', 'write') AND size IS NULL
                AND process IN (SELECT process FROM processes WHERE NOT from_daemon)
                AND (ret IS NOT NULL OR file IS NOT NULL OR aggregated)
            GROUP BY name ORDER BY name"""
        )
    ):
        calls = sum(row["calls"] for row in unsized)
        notes.append(
            f"The trace does not say how many bytes {plural(calls, 'call')} "
            f"moved ({some([row['name'] for row in unsized])}), so the bytes are too low."
        )
    if counters := trace.value(
        "SELECT list(DISTINCT name ORDER BY name) FROM names WHERE kind = 'counter'"
    ):
        notes.append(f"Counters are in the timeline, but in no figure: {some(counters)}.")
    return notes


def _unseen(trace: Trace) -> list[str]:
    """Says which I/O the totals leave out, or hold in another layer."""
    notes = []
    layers = trace.row(
        """SELECT count(DISTINCT file_key_of(file, segment))
                FILTER (layer = 'syscall' AND ret IS DISTINCT FROM -1 AND is_data) AS mapped,
            bool_or(layer = 'mmap' AND is_data) AS faults,
            bool_or(from_daemon AND layer = 'stdio') AS stdio,
            EXISTS (FROM lifecycle WHERE name = 'start'
                AND contains(args ->> 'layers', 'faults')) AS faults_asked,
            (SELECT bool_and(coalesce(list_contains(layers, 'mapped'), false)) FROM processes)
                AS has_page_ins
        FROM (SELECT *, coalesce(file_key_of(file, segment) NOT IN (
                  SELECT key FROM file_ids JOIN files USING (file)
                  WHERE apart IS NOT NULL), true) AS is_data
              FROM raw) JOIN threads ON part_key = hash(segment, host, pid, tid)
        WHERE name_key IN (SELECT name_key FROM names
            WHERE kind = 'io' AND (stdio OR op = 'fault' OR name LIKE 'mmap%'))"""
    )
    if layers["has_page_ins"]:
        if layers["mapped"]:
            notes.append(
                "Mappings count what they took from storage. What they found in the page cache, "
                "and what was written through them, is in no total."
            )
    elif layers["faults"]:
        notes.append("Faults on mapped files are in the times, but their bytes are in no total.")
    elif layers["mapped"]:
        hint = " Recording with --layers faults shows the time."
        notes.append(
            f"What was read or written through the mappings of {plural(layers['mapped'], 'file')} "
            f"is in no total.{'' if layers['faults_asked'] else hint}"
        )
    if layers["stdio"]:
        notes.append("stdio calls count in their layer only; the totals are of the calls beneath.")
    if unsure := trace.value(
        """SELECT count(*) FROM (SELECT args FROM stored WHERE is_async(layer))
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
            f"The kernel of {some(row['hosts'])} has no hook for {row['uncovered']}: "
            "any such I/O is missing."
        )
    return notes
