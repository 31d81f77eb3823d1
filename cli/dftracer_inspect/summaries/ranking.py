"""Ranks the jobs in a folder by time lost to I/O, by metadata load, and by user."""

from __future__ import annotations

import pwd
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cache

from .. import InspectError, terminal
from ..progress import Progress
from ..tables import Column, Table
from ..units import plural, printable, share, size
from .folders import COPY, Skipped, read_parts, require_folder, stretch_of, walk
from .losses import lost_ns
from .parts import Part, Row

ADDED = (
    *("node_time_s", "lost_s", "call_time_s", "calls", "errors", "metadata_calls"),
    *("metadata_time_s", "bytes_read", "bytes_written"),
)


@cache
def _account(uid: int) -> str | None:
    try:
        return pwd.getpwuid(uid).pw_name
    except (KeyError, OverflowError):
        return None


def user_of(header: Row) -> str:
    """A name that only the file gives is shown with the uid, since its owner could choose it."""
    uid, given = header["uid"], header["user"]
    return _account(uid) or (f"{given} (uid {uid})" if given else f"uid {uid}")


def _brief(part: Part) -> Row:
    """All that is kept of a file."""
    header, mounts = part.header, part.mounts

    def total(key: str, op: str | None = None) -> int:
        return sum(row[key] for row in mounts if op in (None, row["value"]))

    times: Counter[str] = Counter()
    for row in mounts:
        times[row["name"]] += row["ns"]
    is_short = header["lost_events"] or header["gap_ns"] or header["left_out_processes"]
    return {
        "header": header,
        "path": part.path,
        "node_time_s": part.length_ns / 1e9,
        "lost_s": lost_ns(part) / 1e9,
        "call_time_s": total("ns") / 1e9,
        "calls": total("calls"),
        "errors": total("errors"),
        "metadata_calls": total("calls", "metadata"),
        "metadata_time_s": total("ns", "metadata") / 1e9,
        "bytes_read": total("bytes", "read"),
        "bytes_written": total("bytes", "write"),
        "mount": times,
        "metadata_mount": {r["name"]: r["calls"] for r in mounts if r["value"] == "metadata"},
        "program": {row["name"]: row["io_ns"] for row in part.programs},
        "too_low": bool(is_short),
    }


def _added(rows: list[Row]) -> Row:
    sums = {key: sum(row[key] for row in rows) for key in ADDED}
    return sums | {"lost_share": sums["lost_s"] / (sums["node_time_s"] or 1)}


def _foremost(parts: list[Row], key: str) -> str | None:
    weights: Counter[str] = Counter()
    for part in parts:
        weights.update(part[key])
    return next((name for name, weight in weights.most_common(1) if weight), None)


def _job(parts: list[Row]) -> Row:
    headers = [part["header"] for part in parts]
    start, end = min(h["start_us"] for h in headers), max(h["end_us"] for h in headers)
    wall, sums = max(0, end - start) / 1e6, _added(parts)
    lasts = {h["host"]: h for h in sorted(headers, key=lambda header: header["end_us"])}
    return {
        "job_id": headers[0]["value"] or None,
        "path": None if headers[0]["value"] else parts[0]["path"],
        "uid": headers[0]["uid"],
        "user": user_of(headers[0]),
        "partition": headers[0]["partition"] or None,
        "start_us": start,
        "wall_time_s": wall,
        "host_count": len(lasts),
        **sums,
        "metadata_per_s": sums["metadata_calls"] / wall if wall else None,
        **{key: _foremost(parts, key) for key in ("program", "mount", "metadata_mount")},
        "complete": all(header["complete"] for header in lasts.values()),
        "too_low": any(part["too_low"] for part in parts),
    }


def _read_jobs(folder: str, uid: int | None, skipped: Skipped, progress: Progress) -> list[Row]:
    progress.stage("listing the folder")
    paths = list(walk(folder, skipped))
    progress.stage("reading", len(paths))
    stretches: dict[object, Row] = {}
    for part in read_parts(iter(paths), skipped, in_full=False):
        progress.advance(1)
        if uid in (None, part.header["uid"]):
            brief = _brief(part)
            if other := stretches.get(stretch_of(part)):
                copy, brief = sorted((brief, other), key=lambda row: row["header"]["end_us"])
                skipped.add(copy["path"], COPY)
            stretches[stretch_of(part)] = brief
    jobs = defaultdict(list)
    for brief in stretches.values():
        header = brief["header"]
        # A summary that was made outside any job stands for itself.
        jobs[header["uid"], header["value"] or brief["path"]].append(brief)
    return [_job(parts) for parts in jobs.values()]


def rank(folder: str, uid: int | None, top: int, progress: Progress) -> Row:
    """The data behind `jobs --json`."""
    skipped = Skipped()
    jobs = _read_jobs(require_folder(folder), uid, skipped, progress)
    if not jobs:
        whose = "" if uid is None else f" of uid {uid}"
        raise InspectError(
            " ".join([f"{folder}: no summary{whose} is there.", *skipped.describe()])
        )
    by_user = defaultdict(list)
    for job in jobs:
        by_user[job["uid"]].append(job)
    users = [
        {"uid": uid, "user": own[0]["user"], "job_count": len(own), **_added(own)}
        for uid, own in by_user.items()
    ]

    def first(rows: list[Row], key: str) -> list[Row]:
        return sorted(rows, key=lambda row: -row[key])[:top]

    return {
        "job_count": len(jobs),
        "user_count": len(users),
        **_added(jobs),
        "running_jobs": sum(not job["complete"] for job in jobs),
        "too_low_jobs": sum(job["too_low"] for job in jobs),
        "by_lost_time": first(jobs, "lost_s"),
        "by_metadata": first(jobs, "metadata_calls"),
        "users": first(users, "lost_s"),
        "skipped_inputs": skipped.as_json(),
        "problems": skipped.describe(),
    }


def hours(seconds: float) -> str:
    for length, unit in ((3600, "h"), (60, "min")):
        if seconds >= 2 * length:
            return f"{seconds / length:,.{int(seconds < 100 * length)}f} {unit}"
    return f"{seconds:.3g} s" if seconds >= 0.01 else "0 s"


def _name(job: Row) -> str:
    marks = "*" * job["too_low"] + "+" * (not job["complete"])
    return f"{job['job_id'] or job['path']}{marks}"


def _began(job: Row) -> str:
    try:
        return time.strftime("%Y-%m-%d %H:%M", time.localtime(job["start_us"] // 1_000_000))
    except (OverflowError, OSError, ValueError):
        return "-"


def _cell(key: str, spell: Callable[[float], str] | None = None) -> Callable[[Row], str]:
    return lambda row: "-" if row[key] is None else (spell or str)(row[key])


_count = "{:,.0f}".format
_JOB: list[Column] = [("job", _name), ("user", _cell("user")), ("program", _cell("program"))]
_SPAN: list[Column] = [
    ("began", _began),
    ("nodes", _cell("host_count", _count)),
    ("ran", _cell("wall_time_s", hours)),
]
_LOST: list[Column] = [
    ("node time lost", _cell("lost_s", hours)),
    ("share", lambda row: share(row["lost_share"], 1)),
]
_BYTES: list[Column] = [
    ("read", _cell("bytes_read", size)),
    ("written", _cell("bytes_written", size)),
]
_METADATA: Column = ("metadata calls", _cell("metadata_calls", _count))
_TABLES: dict[str, tuple[str, list[Column]]] = {
    "by_lost_time": (
        "By time lost to I/O",
        [*_JOB, ("mostly on", _cell("mount")), *_SPAN, *_LOST, *_BYTES],
    ),
    "by_metadata": (
        "By metadata load",
        [
            *(*_JOB, ("mostly on", _cell("metadata_mount")), *_SPAN, _METADATA),
            ("a second", _cell("metadata_per_s", _count)),
            ("time in them", _cell("metadata_time_s", hours)),
        ],
    ),
    "users": (
        "By user",
        [("user", _cell("user")), ("jobs", _cell("job_count", _count)), *_LOST, _METADATA, *_BYTES],
    ),
}


def format_text(ranking: Row) -> str:
    facts = [
        f"{plural(ranking['job_count'], 'job')} of {plural(ranking['user_count'], 'user')} ran for "
        f"{hours(ranking['node_time_s'])} of node time, and lost about {hours(ranking['lost_s'])} "
        f"({share(ranking['lost_share'], 1)}) to I/O. That is an estimate: a summary cannot tell "
        "whether other threads computed meanwhile."
    ]
    if count := ranking["too_low_jobs"]:
        facts.append(
            f"* marks figures that are too low, by a gap or a loss ({plural(count, 'job')})."
        )
    if count := ranking["running_jobs"]:
        facts.append(f"+ marks a job that is still running, or was cut off ({count:,} in all).")
    tables = []
    for key, (title, columns) in _TABLES.items():
        rows, whole = ranking[key], ranking["user_count" if key == "users" else "job_count"]
        title += f" (top {len(rows)} of {whole:,})" if whole > len(rows) else ""
        cells = [[printable(cell(row)) for _, cell in columns] for row in rows]
        names = (0,) if key == "users" else (0, 1, 2, 3)
        tables.append(Table(title, [name for name, _ in columns], cells, names))
    warnings = [f"Warning: {problem}" for problem in ranking["problems"]]
    return terminal.format_page(warnings + facts, tables)
