"""Prints results as plain text, with whatever a terminal would obey escaped."""

from __future__ import annotations

import shutil
import textwrap
from dataclasses import replace

from tabulate import tabulate

from . import dumps
from .health import SEVERAL_RUNS
from .tables import Table
from .trace import Row
from .units import plural, printable, seconds, share

PROBLEMS_SHOWN = 10
CAUSES_SHOWN = 3
# For a pipe or a file, unless COLUMNS is set.
PIPE_WIDTH = 160
PROSE_WIDTH = 100
# A name is cut to the first of these widths before any column goes, and to the second after all.
FAIR_NAME, LEAST_NAME = 40, 12
# In the order in which a narrow terminal loses them.
DISPENSABLE = (
    *("p99", "size p50", "queue depth", "from cache", "bandwidth", "rate in calls", "workers"),
    *("began", "program", "longest", "failed", "in itself", "reads", "writes", "ran"),
    *("comm", "at", "its I/O", "latency p50", "in steps", "for worker", "count", "calls"),
)


def warnings(state: Row, limit: int | None = PROBLEMS_SHOWN, notes: bool = True) -> list[str]:
    lines = [f"Warning: {problem}" for problem in state["problems"][:limit]]
    if more := len(state["problems"]) - len(lines):
        lines.append(f"Warning: {more:,} more, which `dftracer-inspect validate` lists.")
    for note in state["notes"]:
        if note.startswith((SEVERAL_RUNS, dumps.SHORT, dumps.LEFT_OUT)):
            lines.append(f"Warning: {note}")
        elif notes:
            lines.append(f"Note: {note}")
    return [printable(line) for line in lines]


def format_table(table: Table) -> str:
    sides = ["left" if n in table.names else "right" for n in range(len(table.headers))]
    return tabulate(
        table.rows, table.headers, colalign=sides if table.rows else None, disable_numparse=True
    )


def _shorten(name: str, width: int) -> str:
    """Keeps most of the end, which tells files and processes apart."""
    if len(name) <= width:
        return name
    head = (width - 3) // 4
    return f"{name[:head]}...{name[len(name) - (width - 3 - head) :]}"


def fit(table: Table, width: int) -> Table:
    def needed(table: Table, longest: int) -> int:
        cut = shortened(table, longest)
        columns = zip(table.headers, zip(*cut.rows))
        # tabulate pads a header by two, and puts two more between columns.
        return sum(max(len(header) + 2, *map(len, cells)) + 2 for header, cells in columns) - 2

    def shortened(table: Table, longest: int) -> Table:
        rows = [
            [_shorten(cell, longest) if n in table.names else cell for n, cell in enumerate(row)]
            for row in table.rows
        ]
        return replace(table, rows=rows)

    for header in DISPENSABLE:
        if header in table.headers[1:] and needed(table, min(FAIR_NAME, width // 3)) > width:
            kept = [n for n, name in enumerate(table.headers) if name != header]
            table = Table(
                table.title,
                [table.headers[n] for n in kept],
                [[row[n] for n in kept] for row in table.rows],
                tuple(kept.index(n) for n in table.names if n in kept),
            )
    longest = width
    while longest > LEAST_NAME and (excess := needed(table, longest) - width) > 0:
        longest = max(LEAST_NAME, longest - max(1, excess // len(table.names)))
    return shortened(table, longest)


def _width() -> int:
    return shutil.get_terminal_size((PIPE_WIDTH, 0)).columns


def wrap(text: str, first: str = "", rest: str = "  ", width: int = 0) -> str:
    return textwrap.fill(
        printable(text),
        max(width or _width(), 20),
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def format_page(facts: list[str], tables: list[Table]) -> str:
    blocks = [f"{table.title}\n{format_table(fit(table, _width()))}" for table in tables]
    return "\n\n".join(["\n".join(map(wrap, facts)), *blocks])


def format_summary(summary: Row, headline: list[str], tables: list[Table]) -> str:
    prose = min(_width(), PROSE_WIDTH)
    notices = warnings(summary)
    verdict = [wrap(summary["headline"], width=prose)]
    for cause in summary["why"]["causes"][:CAUSES_SHOWN] if summary["why"] else []:
        verdict.append(wrap(cause["evidence"], f"{cause['share']:4.0%}  ", " " * 6, prose))
        verdict.append(wrap(f"Try: {cause['remedy']}", " " * 6, " " * 6, prose))
    verdict += [wrap(limit, width=prose) for limit in summary["limits"]]
    blocks = [
        "\n".join(wrap(line) for line in notices if line.startswith("Warning")),
        "\n".join(verdict),
        "Findings" if summary["findings"] else "",
    ]
    for number, finding in enumerate(summary["findings"], 1):
        cost = f"about {seconds(finding['cost_s'])}, {share(finding['share'], 1)} of the run"
        texts = finding["evidence"], f"Remedy: {finding['remedy']}"
        blocks.append(
            "\n".join(
                [
                    wrap(f"{number}. {finding['title']} ({cost})", "", "   "),
                    *(wrap(text, "   ", "   ", prose) for text in texts),
                ]
            )
        )
    none = "" if summary["findings"] else "No findings. "
    minor = summary["minor_findings"]
    hidden = f"--all-findings shows {plural(minor, 'minor one')}, under 2% of the run."
    blocks.append(wrap(none + hidden if minor else none))
    facts = headline + [line for line in notices if line.startswith("Note")]
    blocks.append(format_page(facts, tables))
    return "\n\n".join(filter(None, blocks))
