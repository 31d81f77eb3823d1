"""Finds summaries in a site's folder, FOLDER/uid-N/job-ID/NODE.pfw.gz, or in any other."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice

from .. import InspectError
from ..engine import keep_freed_memory
from ..inputs import SUFFIXES
from ..units import plural, some
from .parts import CUT_LATE, IRREGULAR, Part, Row, Unusable, read_part

VARIABLE = "DFTRACER_SITE_FOLDER"
# On a network file system, most of the time is the wait for each file.
READERS, FILES_AT_ONCE = 8, 256
DEEPEST = 32

COPY = "a copy of another summary"
_USER = re.compile(r"uid-([0-9]{1,10})")
_PLACE = re.compile(r"(?:.*/)?uid-([0-9]{1,10})/job-([^/]+)/[^/]+", re.DOTALL)


@dataclass
class Skipped:
    """What was not read, or only in part, by the reason."""

    paths: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def add(self, path: str, reason: str) -> None:
        self.paths[reason].append(path)

    def describe(self) -> list[str]:
        return [
            f"{'Used only in part' if reason == CUT_LATE else 'Left out'}, {reason} "
            f"({len(paths):,}): {some(sorted(paths))}."
            for reason, paths in sorted(self.paths.items())
        ]

    def as_json(self) -> list[Row]:
        return [
            {"path": path, "reason": reason}
            for reason, paths in sorted(self.paths.items())
            for path in sorted(paths)
        ]


def site_folder() -> str:
    if folder := os.environ.get(VARIABLE):
        return folder
    advice = f"Name the folder of summaries, or set {VARIABLE}"
    ctl = shutil.which("dftracer-ctl")
    places = [os.path.join(os.path.dirname(ctl), up) for up in (".", "../sbin")] if ctl else []
    path = os.pathsep.join([*places, os.environ.get("PATH", os.defpath)])
    if not (daemon := shutil.which("dftracerd", path=path)):
        raise InspectError(f"dftracerd is not installed here, to say where they are. {advice}")
    answer = subprocess.run([daemon, "site-folder"], capture_output=True, check=False)
    if answer.returncode or not answer.stdout.strip():
        raise InspectError(f"this site keeps no summaries, or not on this host. {advice}")
    return os.fsdecode(answer.stdout.removesuffix(b"\n"))


def _reason_to_skip(entry: os.DirEntry[str]) -> str | None:
    """In a folder that all may write, anyone can make a link, or a folder in another's name."""
    if entry.is_symlink():
        return "a link, which is not followed"
    if entry.is_dir():
        user = _USER.fullmatch(entry.name)
        is_theirs = not user or entry.stat().st_uid in (0, int(user[1]))
        return None if is_theirs else "a folder that belongs to neither its user nor root"
    if not entry.is_file():
        return IRREGULAR
    return None if entry.name.lower().endswith(SUFFIXES) else "not named .pfw or .pfw.gz"


def _entries(folder: str, skipped: Skipped) -> Iterator[os.DirEntry[str]]:
    """Names that begin with a dot are drafts. Old summaries may be removed at any moment."""
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        skipped.add(folder, (error.strerror or str(error)).lower())
        return
    for entry in entries:
        if entry.name.startswith("."):
            continue
        try:
            reason = _reason_to_skip(entry)
        except OSError as error:
            reason = (error.strerror or str(error)).lower()
        if reason:
            skipped.add(entry.path, reason)
        else:
            yield entry


def walk(folder: str, skipped: Skipped, depth: int = 0) -> Iterator[str]:
    for entry in _entries(folder, skipped):
        if not entry.is_dir():
            yield entry.path
        elif depth < DEEPEST:
            yield from walk(entry.path, skipped, depth + 1)
        else:
            skipped.add(entry.path, f"more than {DEEPEST} folders deep")


def require_folder(folder: str) -> str:
    """Raises the OSError that says why it cannot be listed."""
    os.scandir(folder).close()
    return os.path.abspath(folder)


def read_parts(
    paths: Iterator[str], skipped: Skipped, *, in_full: bool, follow: bool = False
) -> Iterator[Part]:
    """A file's place in a site's folder, or its owner, says whose it is. Its text could lie."""

    def read(path: str) -> Part | str:
        try:
            return read_part(path, in_full=in_full, follow=follow)
        except Unusable as reason:
            return str(reason)

    keep_freed_memory()
    with ThreadPoolExecutor(READERS) as pool:
        while batch := list(islice(paths, FILES_AT_ONCE)):
            for path, part in zip(batch, pool.map(read, batch)):
                if isinstance(part, str):
                    skipped.add(path, part)
                    continue
                if part.is_cut:
                    skipped.add(path, CUT_LATE)
                if place := _PLACE.fullmatch(os.path.abspath(path)):
                    part.header.update(uid=int(place[1]), value=place[2])
                elif part.owner not in (0, os.geteuid()):
                    part.header["uid"] = part.owner
                yield part


def stretch_of(part: Part) -> tuple[object, ...]:
    """The same for two copies of a summary, of which the one that ends later has more."""
    return tuple(part.header[key] for key in ("uid", "value", "host", "start_us"))


def without_copies(parts: list[Part], skipped: Skipped) -> list[Part]:
    kept: dict[object, Part] = {}
    for part in sorted(parts, key=lambda part: (-part.header["end_us"], part.is_cut, part.path)):
        if kept.setdefault(stretch_of(part), part) is not part:
            skipped.add(part.path, COPY)
    return sorted(kept.values(), key=lambda part: (part.header["host"], part.header["start_us"]))


def find_job(folders: list[str], job: str, uid: int | None, skipped: Skipped) -> list[Part]:
    """Ids are used again, so two users' jobs are never joined. The caller's own comes first."""
    folders = [require_folder(folder) for folder in folders]
    paths: list[str] = []
    passed, closed = Skipped(), 0
    for folder in folders:
        users = [e for e in _entries(folder, passed) if _USER.fullmatch(e.name) and e.is_dir()]
        for user in users:
            closed += not os.access(user.path, os.X_OK, effective_ids=True)
            place = os.path.join(user.path, f"job-{job}")
            if os.path.isdir(place) and not os.path.islink(place):
                paths += walk(place, skipped)
        if not users:
            found = read_parts(walk(folder, passed), passed, in_full=False)
            paths += [part.path for part in found if part.header["value"] == job]
    by_user = defaultdict(list)
    for part in read_parts(iter(paths), skipped, in_full=True):
        if uid in (None, part.header["uid"]):
            by_user[part.header["uid"]].append(part)
    if not by_user:
        why = f" The folders of {plural(closed, 'other user')} are closed to you." * bool(closed)
        words = [f"{some(folders)}: no summary of job {job}.{why}", *skipped.describe()]
        raise InspectError(" ".join(words + passed.describe()))
    if len(by_user) > 1 and os.geteuid() not in by_user:
        uids = some([str(user) for user in sorted(by_user)])
        raise InspectError(f"the uids {uids} each have a job {job}; choose one with --user")
    return by_user.get(os.geteuid()) or next(iter(by_user.values()))
