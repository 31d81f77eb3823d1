"""What each command does with its options."""

from __future__ import annotations

import json
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Optional

import duckdb

from . import InspectError, engine, folded, health, levels, limits, spreadsheet, terminal, why
from .cache import Cache, identities, prune
from .inputs import SUFFIXES, Inputs, find_inputs, is_stream
from .progress import Progress
from .queries import may_read_args
from .summaries import commands as of_summaries
from .tables import Table, headline, tables
from .trace import Row, Trace, is_small, open_trace
from .units import plural, printable
from .why.text import text_width

JSON_ROWS = 1000
# The tables of a summary that --top shortens.
TOP_TABLES = {
    *("files", "file_groups", "processes", "mounts", "regions", "ranks", "threads", "stalls"),
    *("mapped_files", "layouts", "datasets"),
}
SQL_TABLE_ROWS = 1000
ROWS_PER_FETCH = 10_000
Found = tuple[Inputs, Optional[Cache]]


def run(options: Namespace) -> int:
    if options.command == "import-etdump":
        return _import_etdump(options)
    if options.command == "jobs":
        return of_summaries.rank_jobs(options)
    if options.command in ("report", *WRITERS) and options.output.name.lower().endswith(SUFFIXES):
        raise InspectError(f"{options.output}: that name is for traces; choose another")
    if not _is_cache_off(options):
        prune([options.before, options.after] if options.command == "diff" else options.paths)
    if options.command == "why" and options.paths:
        options.paths, options.stack_files = why.split_inputs(options.paths)
    if options.command in ("why", "summary", "report") and (
        job := of_summaries.chosen_job(options)
    ):
        if options.command != "report":
            return of_summaries.print_answer(job, options)
        with _replacing(options.output, [Path(part.path) for part in job.parts]) as scratch:
            scratch.write_text(of_summaries.render_report(job, options), encoding="utf-8")
        _say(f"Wrote the report to {options.output}.")
        return 0
    try:
        if options.command in ANSWERS:
            return ANSWERS[options.command](options)
        if options.command in WRITERS:
            found = _find(options)
            with (
                _replacing(options.output, _paths(found[0])) as scratch,
                _open(options, found) as trace,
            ):
                what = WRITERS[options.command](trace, options, scratch)
            _say(f"Wrote {what} to {options.output}.")
            return 0
        _check_syntax(options.query)
        with _open(options) as trace:
            return _sql(trace, options)
    except duckdb.OutOfMemoryException as error:
        cause = str(error).splitlines()[0]
        # Unless a limit lowered DuckDB's own, or an allocation failed, the limit is not the cause.
        lowered = limits.memory_within_limits(options.memory) < options.memory
        if (lowered or "bad allocation" in cause) and (limit := limits.name_memory_limits()):
            raise InspectError(f"{cause}: {limit}") from error
        raise InspectError(f"{cause}. Raise --memory, or make room in $TMPDIR") from error
    except duckdb.Error as error:
        raise InspectError(" ".join(str(error).split("\n\n")[0].split())) from error


def _paths(inputs: Inputs) -> list[Path]:
    return [source.path for source in inputs.sources]


def _is_cache_off(options: Namespace) -> bool:
    return bool(options.no_cache or os.environ.get("DFTRACER_INSPECT_CACHE") == "0")


def _find(options: Namespace) -> Found:
    inputs = find_inputs(options.paths)
    traces = _paths(inputs)
    # A cache of a site's summaries would outlast their expiry.
    is_off = _is_cache_off(options) or inputs.are_summaries
    if is_off or is_small(inputs) or any(map(is_stream, traces)):
        return inputs, None
    warn = (lambda _: None) if options.quiet else _say
    return inputs, Cache(list(map(Path, options.paths)), traces, warn)


@contextmanager
def _open(options: Namespace, found: Found | None = None) -> Iterator[Trace]:
    inputs, cache = found or _find(options)
    with open_trace(
        inputs,
        keep_args=options.command in ("timeline", "export")
        or (options.command == "sql" and may_read_args(options.query)),
        cache=cache,
        scheduler=getattr(options, "scheduler", None),
        memory=options.memory,
        progress=Progress(not options.quiet),
        dump=getattr(options, "dump", None),
        newest_dump=options.command == "why",
    ) as trace:
        if options.command in ("why", "summary", "report"):
            trace.narrow(options.since, options.until)
        if options.command in ("sql", *WRITERS):
            _warn(trace, options)
        yield trace


def _warn(trace: Trace, options: Namespace) -> None:
    lines = terminal.warnings(health.assess(trace), notes=not options.quiet)
    trace.progress.clear()
    for line in lines:
        _say(line)


def _answer(options: Namespace, found: Found, asked: object, work: Callable[[Trace], Any]) -> Any:
    """What `work` gives, as JSON, unless that is kept. It must depend on no option but `asked`."""
    inputs, cache = found
    snapshots = why.snapshots.beside(_paths(inputs)) if options.command != "validate" else []
    key = cache and (
        (asked, [getattr(options, name, None) for name in ("since", "until", "dump")]),
        (_paths(inputs), inputs.skipped, identities(snapshots)),
    )
    if not cache or not (answer := cache.read(options.command, key)):
        with _open(options, found) as trace:
            answer = work(trace)
        if cache:
            cache.write(options.command, key, answer)
    return answer


@contextmanager
def _replacing(output: Path, inputs: list[Path]) -> Iterator[Path]:
    """Yields where to write. An earlier file stays as it was unless all goes well."""
    if output.is_dir():
        raise InspectError(f"{output}: is a folder; name a file")
    if output.exists():
        if any(output.samefile(path) for path in inputs):
            raise InspectError(f"{output}: is one of the inputs; choose another name")
        if not output.is_file():
            yield output
            return
    output = output.resolve()
    output.parent.mkdir(parents=True, exist_ok=True)
    scratch = output.with_name(f".{os.getpid()}-{output.name[-100:]}")
    scratch.touch()
    try:
        yield scratch
        scratch.replace(output)
    finally:
        scratch.unlink(missing_ok=True)


def _say(line: str) -> None:
    print(printable(line), file=sys.stderr)


def _why(options: Namespace) -> int:
    def work(trace: Trace) -> Row:
        explanation = why.explain(trace, options.stack_files)
        return {"json": explanation.as_json(), "text": why.format_text(explanation)}

    found = _find(options)
    asked = found[1] and (text_width(), identities(options.stack_files))
    answer = _answer(options, found, asked, work)
    print(json.dumps(answer["json"], indent=2) if options.json else answer["text"])
    return 0


def _diff(options: Namespace) -> int:
    from . import diff, measures
    from .summaries.diff import compare

    # This also fails before a long load, and not after it.
    if jobs := of_summaries.compared_jobs(options):
        found = compare(*jobs)
    else:
        runs = []
        for path in (options.before, options.after):
            options.paths = [path]
            with _open(options) as trace:
                runs.append(measures.measure(trace))
        found = diff.compare(*runs)
    print(json.dumps(found, indent=2) if options.json else diff.format_text(found))
    return 0


def _summarize(options: Namespace, top: int) -> Row:
    found = _find(options)
    # A kept summary has the rows for any usual --top.
    rows = max(top, JSON_ROWS) if found[1] else top

    def work(trace: Trace) -> Row:
        # It imports pandas, which `why` has no time for.
        from .summary import summarize

        return summarize(trace, rows, options.compute, all_findings=options.all_findings)[0]

    summary = _answer(options, found, (rows, options.compute, options.all_findings), work)
    return {key: value[:top] if key in TOP_TABLES else value for key, value in summary.items()}


def _summary(options: Namespace) -> int:
    summary = _summarize(options, options.top or (JSON_ROWS if options.json else 10))
    if options.json:
        print(json.dumps(summary, indent=2))
    else:
        print(terminal.format_summary(summary, headline(summary), tables(summary)))
    return 0


def _validate(options: Namespace) -> int:
    state = _answer(options, _find(options), None, health.assess)
    valid = not state["problems"]
    if options.json:
        print(json.dumps({"valid": valid, **state}, indent=2))
    else:
        contents = f"{plural(state['events'], 'event')} in {plural(state['trace_files'], 'file')}"
        verdict = "valid" if valid else plural(len(state["problems"]), "problem")
        print(*terminal.warnings(state, None), f"{contents}: {verdict}.", sep="\n")
    return 0 if valid else 1


def _check_syntax(query: str) -> None:
    """Fails before a long load, not after it."""
    if not duckdb.extract_statements(query):
        raise InspectError("the query is empty")


def _sql(trace: Trace, options: Namespace) -> int:
    # A thread that is inside DuckDB may not notice Ctrl-C, and a user's query may never end.
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(_print_answer, trace, options)
        try:
            while not answer.done():
                wait([answer], 0.1)
            return answer.result()
        finally:
            while not answer.done():
                trace.db.interrupt()
                wait([answer], 0.1)


def _print_answer(trace: Trace, options: Namespace) -> int:
    if "library_calls" in options.query.lower():
        levels.prepare(trace)
    trace.progress.stage("running the query")
    engine.plan_well(trace.db, trace.threads)
    result = trace.db.sql(options.query)
    if result is None:
        return 0
    columns = result.columns
    numeric = {n for n, kind in enumerate(result.types) if kind.id in NUMERIC}
    trace.db.register("answer", result)
    text = "to_json(struct_pack(*COLUMNS(*)))" if options.json else "COLUMNS(*)::VARCHAR"
    cursor = trace.db.execute(f"SELECT {text} FROM answer")
    rows = cursor.fetchmany(SQL_TABLE_ROWS + 1)
    trace.progress.clear()
    if options.json or options.csv:
        # A file or pipe gets control characters as they are; a terminal would obey them.
        shown = printable if sys.stdout.isatty() else str
        if options.csv:
            spreadsheet.write_rows(sys.stdout, [map(shown, columns)])
        while rows:
            if options.csv:
                spreadsheet.write_rows(sys.stdout, ([c and shown(c) for c in row] for row in rows))
            else:
                print("\n".join(json.dumps(json.loads(row[0], parse_constant=str)) for row in rows))
            rows = cursor.fetchmany(ROWS_PER_FETCH)
        return 0
    cells = [[printable("NULL" if cell is None else cell) for cell in row] for row in rows]
    names = tuple(set(range(len(columns))) - numeric)
    print(
        terminal.format_table(
            Table("", list(map(printable, columns)), cells[:SQL_TABLE_ROWS], names)
        )
    )
    if len(rows) > SQL_TABLE_ROWS:
        _say(f"Only the first {SQL_TABLE_ROWS:,} rows are shown. --csv and --json print them all.")
    return 0


def _timeline(trace: Trace, options: Namespace, output: Path) -> str:
    from .timeline import write_timeline

    count = write_timeline(
        trace,
        output,
        since=options.since,
        until=options.until,
        pids=options.pid,
        cats=options.cat,
        max_events=options.max_events,
    )
    return plural(count, "event")


def _report(options: Namespace) -> int:
    from importlib import metadata

    found, title, top = _find(options), ", ".join(options.paths), options.top or 20
    asked, has_warned = (title, top, options.compute, options.all_findings), False

    def work(trace: Trace) -> Row:
        from .report import render

        nonlocal has_warned
        has_warned = True
        _warn(trace, options)
        return {"health": health.assess(trace), "page": render(trace, *asked)}

    with _replacing(options.output, _paths(found[0])) as scratch:
        answer = _answer(options, found, (asked, metadata.version("plotly")), work)
        scratch.write_text(answer["page"], encoding="utf-8")
    for line in [] if has_warned else terminal.warnings(answer["health"], notes=not options.quiet):
        _say(line)
    _say(f"Wrote the report to {options.output}.")
    return 0


def _export(trace: Trace, options: Namespace, output: Path) -> str:
    if options.folded or options.output.suffix == ".folded":
        count, remark = folded.write_folded(trace, output, options.folded or "running")
        trace.progress.clear()
        _say(remark)
        return plural(count, "stack")
    trace.progress.stage("writing Parquet")
    query = "COPY events TO ? (FORMAT parquet, COMPRESSION zstd, USE_TMP_FILE false)"
    return plural(trace.value(query, str(output)), "event")


def _import_etdump(options: Namespace) -> int:
    from .etdump import write_trace

    output = options.output or Path(options.etdump.stem + ".pfw")
    if output.is_file():
        raise InspectError(f"{output}: exists, and a trace is never overwritten; choose another -o")
    with _replacing(output, []) as scratch:
        count = write_trace(
            options.etdump, options.etrecord, scratch, options.start, output.suffix.lower() == ".gz"
        )
    _say(f"Wrote {plural(count, 'event')} to {output}.")
    return 0


NUMERIC = {"integer", "bigint", "hugeint", "ubigint", "double", "float", "decimal"}
ANSWERS = {
    "summary": _summary,
    "why": _why,
    "report": _report,
    "validate": _validate,
    "diff": _diff,
}
WRITERS = {"timeline": _timeline, "export": _export}
