"""Operator events grouped by call site. dftracer.inspect is the public name of this module."""

from __future__ import annotations

import json
import os
import re
import tempfile
import warnings
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from enum import Enum
from itertools import groupby
from pathlib import Path
from typing import IO, Any, Union

import numpy as np
import pandas as pd
from tabulate import tabulate

from . import InspectError, health, spreadsheet
from .etdump import write_trace
from .trace import Row, open_trace
from .units import printable

PathName = Union[str, "os.PathLike[str]"]

STATISTICS = ("p10", "p50", "p90", "avg", "min", "max")
NOT_PRINTED = ["raw", "delegate_debug_identifier", "stack_traces", "module_hierarchy", "debug_data"]
# ExecuTorch records each kernel twice: under its own name, and inside this.
WRAPPER = "OPERATOR_CALL"
ROOT = re.compile(r"^L(__self___?|\['self'\]\.?)")

SITES = """
WITH runs AS (
    SELECT name, cat, start, duration, process, unnest(json_transform(args, '{"model": "VARCHAR",
        "graph": "VARCHAR", "phase": "VARCHAR", "node": "BIGINT", "module": "VARCHAR",
        "module_type": "VARCHAR", "source": "VARCHAR", "detail": "VARCHAR"}'))
    FROM records JOIN names USING (name_id)
    WHERE records.kind = 'region' AND cat IN ('dynamo', 'executorch') AND NOT aggregated
), sites AS (
    -- Ranks of one job share their graphs. Two ETDumps do not.
    SELECT cat, model, graph, phase, CASE WHEN cat = 'executorch' THEN process END AS dump,
        node, name, module, min(module_type) AS module_type, min(source) AS source,
        min(detail) AS detail,
        list(duration ORDER BY start, process) AS durations, list(start ORDER BY start) AS starts,
        min(start) AS first
    FROM runs GROUP BY ALL
)
SELECT *, min(first) OVER (PARTITION BY cat, model, graph, phase, dump) AS block_first FROM sites
ORDER BY block_first, cat, model, graph, phase, dump, node, first
"""


class TimeScale(Enum):
    NS = "ns"
    US = "us"
    MS = "ms"
    S = "s"


NANOSECONDS = {TimeScale.NS: 1, TimeScale.US: 1e3, TimeScale.MS: 1e6, TimeScale.S: 1e9}


@dataclass
class PerfData:
    """The durations of one call site, one for each run."""

    raw: list[float]

    @property
    def p10(self) -> float:
        return float(np.percentile(self.raw, 10))

    @property
    def p50(self) -> float:
        return float(np.percentile(self.raw, 50))

    @property
    def p90(self) -> float:
        return float(np.percentile(self.raw, 90))

    @property
    def avg(self) -> float:
        return float(np.mean(self.raw))

    @property
    def min(self) -> float:
        return min(self.raw)

    @property
    def max(self) -> float:
        return max(self.raw)


@dataclass
class Event:
    """One call site. Both dicts are keyed by graph node; a hierarchy holds (path, class) pairs."""

    name: str
    perf_data: PerfData
    start_time: list[int] = field(repr=False)
    stack_traces: dict[str, str | None] = field(default_factory=dict)
    module_hierarchy: dict[str, dict[str, Any] | None] = field(default_factory=dict)
    op_types: list[str] = field(default_factory=list)
    is_delegated_op: bool = False
    delegate_backend_name: str | None = None
    delegate_debug_identifier: int | str | None = None


@dataclass
class EventBlock:
    """The call sites of one graph in one phase, in order of execution."""

    name: str
    events: list[Event]
    target_time_scale: TimeScale = TimeScale.MS

    def to_dataframe(self, include_units: bool = False) -> pd.DataFrame:
        unit = f" ({self.target_time_scale.value})" if include_units else ""
        return pd.DataFrame(
            {
                "event_block_name": self.name,
                "event_name": event.name,
                "raw": event.perf_data.raw,
                **{name + unit: getattr(event.perf_data, name) for name in STATISTICS},
                "op_types": _abridged(event.op_types),
                "delegate_debug_identifier": event.delegate_debug_identifier,
                "stack_traces": event.stack_traces,
                "module_hierarchy": event.module_hierarchy,
                "is_delegated_op": event.is_delegated_op,
                "delegate_backend_name": event.delegate_backend_name,
                "debug_data": [],
                "start_time": event.start_time,
            }
            for event in self.events
        )


class Inspector:
    """Reads trace files and folders, or an ExecuTorch ETDump with an optional ETRecord."""

    def __init__(
        self,
        trace: PathName | Iterable[PathName] | None = None,
        *,
        etdump_path: PathName | None = None,
        etrecord_path: PathName | None = None,
        etrecord: PathName | None = None,
        target_time_scale: TimeScale | str = TimeScale.MS,
    ) -> None:
        record = etrecord_path or etrecord
        if (trace is None) == (etdump_path is None):
            raise ValueError("give either a trace or etdump_path")
        if record and not etdump_path:
            raise ValueError("an ETRecord goes with etdump_path")
        scale = TimeScale(getattr(target_time_scale, "value", target_time_scale))
        with tempfile.TemporaryDirectory(prefix="dftracer-inspect-") as folder:
            paths = [trace] if isinstance(trace, (str, os.PathLike)) else list(trace or [])
            if etdump_path is not None:
                imported = Path(folder, "etdump.pfw")
                write_trace(
                    Path(etdump_path), Path(record) if record else None, imported, None, False
                )
                paths = [imported]
            if not paths:
                raise ValueError("the list of traces is empty")
            with open_trace(paths) as loaded:
                sites = loaded.rows(SITES)
                problems = health.assess(loaded)["problems"]
        for problem in problems:
            warnings.warn(printable(problem), stacklevel=2)
        if not sites:
            raise InspectError(
                "the trace has no operator events: compile the model with dftracer.python.dynamo"
            )
        classes = {(site["model"], site["module"]): site["module_type"] for site in sites}
        self.event_blocks = [
            EventBlock(name, [_event(site, classes, scale) for site in members], scale)
            for (name, _), members in groupby(sites, _block_of)
        ]

    def to_dataframe(self, include_units: bool = True) -> pd.DataFrame:
        frames = [block.to_dataframe(include_units) for block in self.event_blocks]
        return pd.concat(frames, ignore_index=True)

    def _printed(self, include_units: bool) -> pd.DataFrame:
        frame = self.to_dataframe(include_units).drop(columns=[*NOT_PRINTED, "start_time"])
        return frame[~frame["event_name"].str.contains(WRAPPER)].reset_index(drop=True)

    def print_data_tabular(self, file: IO[str] | None = None, include_units: bool = True) -> None:
        frame = self._printed(include_units)
        rows = [
            [printable(cell) if isinstance(cell, str) else cell for cell in row]
            for row in frame.astype(object).where(frame.notna(), None).itertuples(index=False)
        ]
        print(tabulate(rows, list(frame.columns), "fancy_grid", showindex=True), file=file)

    def save_data_to_tsv(self, file: PathName | IO[str], include_units: bool = True) -> None:
        frame = self._printed(include_units)
        rows = frame.astype(object).where(frame.notna(), None).itertuples()
        with ExitStack() as stack:
            if isinstance(file, (str, os.PathLike)):
                path = os.path.expanduser(file)
                file = stack.enter_context(open(path, "w", encoding="utf-8", newline=""))
            spreadsheet.write_rows(file, [["", *frame.columns], *rows], "\t")

    def find_total_for_module(self, module_name: str) -> float:
        """The mean time of a run spent in a module and those inside it.

        The name is a path, as `features.14` or `L__self___features_14`, or the last parts of one.
        Parts match whole: `features.1` does not include `features.14`.
        """
        wanted = ROOT.sub("", module_name)
        anchored = wanted != module_name

        def names_it(path: str) -> bool:
            parts = ROOT.sub("", path).split(".")
            tails = [parts] if anchored else [parts[start:] for start in range(len(parts))]
            return any(wanted in (".".join(tail), "_".join(tail)) for tail in tails)

        def inside(event: Event) -> bool:
            stacks = filter(None, event.module_hierarchy.values())
            paths = (path for stack in stacks for path, _ in stack.values())
            # A stack omits containers that are never called, such as a ModuleList.
            return any(names_it(outer) for path in paths for outer in _lineage(path))

        events = (event for block in self.event_blocks for event in block.events)
        return float(sum(e.perf_data.avg for e in events if e.name != WRAPPER and inside(e)))


def _lineage(path: str) -> list[str]:
    """The root, each module above `path`, and `path`."""
    parts = path.split(".") if path else []
    return [".".join(parts[:depth]) for depth in range(len(parts) + 1)]


def _abridged(names: list[str]) -> list[str] | str:
    if len(names) < 5:
        return names
    return f"[{names[0]!r}, {names[1]!r} ... {names[-1]!r}] ({len(names)} total)"


def _block_of(site: Row) -> tuple[str, object]:
    if site["cat"] == "executorch":
        return site["phase"] or "", (site["dump"], site["graph"])
    words = [site["model"] or "dynamo", site["graph"], site["phase"]]
    return " ".join(filter(None, words)), None


def _event(site: Row, classes: dict[tuple[str, str], str], scale: TimeScale) -> Event:
    times = PerfData([duration / NANOSECONDS[scale] for duration in site["durations"]])
    event = Event(site["name"], times, site["starts"])
    if site["cat"] == "executorch":
        event = Event(site["name"], times, site["starts"], **json.loads(site["detail"] or "{}"))
        for stack in filter(None, event.module_hierarchy.values()):
            stack.update({key: tuple(entry) for key, entry in stack.items()})
        return event
    node = site["name"] if site["node"] is None else f"{site['name']}#{site['node']}"
    event.op_types = [site["name"]]
    if site["source"]:
        file, _, line = site["source"].rpartition(":")
        event.stack_traces[node] = f'File "{file}", line {line}'
    if site["module"] is not None:
        event.module_hierarchy[node] = {
            path: (path, classes.get((site["model"], path))) for path in _lineage(site["module"])
        }
    return event
