"""Adds what `dftracer-ctl stacks --json` saw as a recording ended."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .. import InspectError
from .job import Job

SUFFIX = ".stacks.json"


def split_inputs(paths: list[str]) -> tuple[list[str], list[Path]]:
    """The traces, and the files of stacks."""
    if not (traces := [path for path in paths if not path.endswith(SUFFIX)]):
        raise InspectError(f"{paths[0]}: these stacks need the traces that they were taken with")
    return traces, [Path(path) for path in paths if path.endswith(SUFFIX)]


def beside(traces: Iterable[Path]) -> list[Path]:
    folders = sorted({trace.parent for trace in traces})
    return [path for folder in folders for path in sorted(folder.glob("*" + SUFFIX))]


def _read(path: Path) -> list[dict[str, Any]]:
    try:
        document = json.loads(path.read_bytes())
        return [{"host": document.get("host"), **thread} for thread in document["threads"]]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InspectError(f"{path}: not the output of dftracer-ctl stacks --json") from None


def apply(job: Job, paths: list[Path]) -> None:
    by_ids: dict[str, list[dict[str, Any]]] = {}
    for entry in (entry for path in paths for entry in _read(path)):
        by_ids.setdefault(f"{entry.get('pid')}/{entry.get('tid')}", []).append(entry)
    for thread in job.threads.values():
        if not thread.waits or not (wait := thread.waits[-1]).unfinished:
            continue
        for entry in by_ids.get(f"{thread.process.pid}/{thread.tid}", []):
            if entry["host"] not in (None, thread.process.host):
                continue
            if isinstance(holder := entry.get("holder_pid"), int):
                wait.holder_pid = holder
            # It may have moved on since.
            if not wait.stack and entry.get("call") == wait.call:
                wait.stack = job.stacks.of(str(entry.get("stack") or ""))
                job.has_stacks |= bool(wait.stack)
