"""Finds the trace files among the paths that a user gave, and says what it passed over."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from . import InspectError
from .sources import Source
from .summaries.parts import is_summary, is_trace
from .units import some

SUFFIXES = (".pfw", ".pfw.gz")
# What DFTracer's readers leave beside traces.
INDEXES = (".dftindex", ".zindex", ".idx")


@dataclass
class Inputs:
    sources: list[Source] = field(default_factory=list)
    # The entries of folders that were not read, by the reason.
    skipped: dict[str, list[Path]] = field(default_factory=dict)
    are_summaries: bool = False

    def describe_skipped(self) -> list[str]:
        return [
            f"Skipped {some([str(path) for path in paths])}: {reason}."
            for reason, paths in self.skipped.items()
        ]


def find_inputs(paths: Iterable[str | os.PathLike[str]]) -> Inputs:
    inputs, searched = Inputs(), set[Path]()
    found: dict[tuple[int, int], Source] = {}
    for path in map(Path, paths):
        seen: set[Path] = set()
        files = list(_walk(path, seen, inputs.skipped)) if path.is_dir() else [path]
        searched |= seen
        if not files:
            cause = f"{path}: this folder holds no .pfw or .pfw.gz file."
            raise InspectError(" ".join([cause, *inputs.describe_skipped()]))
        if not seen:
            searched.add(Path(os.path.realpath(path)))
        for file in files:
            status = file.stat()
            found.setdefault((status.st_dev, status.st_ino), Source(file, status.st_size))
    inputs.sources = list(found.values())
    # What one search passed over, another path may have named.
    inputs.skipped = {
        reason: unread
        for reason, entries in inputs.skipped.items()
        if (
            unread := [
                e for e in dict.fromkeys(entries) if Path(os.path.realpath(e)) not in searched
            ]
        )
    }
    _keep_one_kind(inputs)
    return inputs


def is_stream(path: Path) -> bool:
    """A pipe can be read only once, and a descriptor's name is that of no file in any folder."""
    return not path.is_file() or str(path).startswith(("/dev/stdin", "/dev/fd/", "/proc/self/fd/"))


def _keep_one_kind(inputs: Inputs) -> None:
    """A job's summary holds the calls that its traces do, so together they would count twice."""
    kinds = [is_summary(source.path) for source in inputs.sources]
    if not any(kinds):
        return
    others = [source for source, kind in zip(inputs.sources, kinds) if not kind]
    inputs.are_summaries = not any(is_trace(source.path) for source in others)
    if not inputs.are_summaries:
        reason = "a summary is not read together with traces, which hold the same calls"
        inputs.skipped[reason] = [s.path for s, kind in zip(inputs.sources, kinds) if kind]
        inputs.sources = others


def _walk(folder: Path, seen: set[Path], skipped: dict[str, list[Path]]) -> Iterator[Path]:
    """Follows links, which may lead in a circle."""
    if folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    for entry in sorted(folder.iterdir()):
        if _is_clutter(entry):
            continue
        if reason := _reason_to_skip(entry):
            skipped.setdefault(reason, []).append(entry)
        elif entry.is_dir():
            yield from _walk(entry, seen, skipped)
        else:
            yield entry


def _is_clutter(entry: Path) -> bool:
    """Indexes, the "._" companions that macOS adds to archives, and files like .DS_Store."""
    name = entry.name.lower()
    if name.endswith(INDEXES) or name.startswith("._"):
        return True
    is_hidden = name.startswith(".") and ".pfw" not in name
    # Another command's draft of a cache may be gone by now.
    return is_hidden and (entry.is_file() or not os.path.lexists(entry))


def _reason_to_skip(entry: Path) -> str | None:
    if entry.is_dir():
        # Such as .snapshot and .Trash, which hold the traces of earlier runs.
        hidden = entry.name.startswith(".")
        return "a hidden folder is read only when it is given by name" if hidden else None
    if entry.name.lower().endswith(SUFFIXES):
        # A missing trace is an error, and comes with the attempt to read it.
        return "not a regular file" if entry.exists() and not entry.is_file() else None
    if not entry.exists():
        return "a link to something that is not there"
    return "in a folder, only names that end in .pfw or .pfw.gz are read"
