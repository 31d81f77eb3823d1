"""`summary` for a job's summaries. Its JSON has the keys of a trace's wherever they apply."""

from __future__ import annotations

from collections.abc import Callable

from ..findings import LEAST_SHARE
from ..tables import Column, Table
from ..units import plural, printable, seconds, share, size
from ..why import Explanation
from . import findings, verdict
from .job import LATENCIES_S, SIZES, Job, grouped, histogram, total, upper_bound
from .losses import lost_ns
from .parts import OPS, Row
from .ranking import user_of

# What only a trace has.
ABSENT_FIGURES = (
    *("io_time_s", "unhidden_io_time_s", "file_count", "step_count", "cached_share"),
    "storage_bytes",
)
ABSENT_TABLES = (
    *("processes", "file_groups", "set_apart", "layers", "levels", "amplification", "datasets"),
    *("regions", "ranks", "stalls"),
)


def _figures(rows: list[Row]) -> Row:
    sizes, latencies = histogram(rows, "sizes"), histogram(rows, "latencies")
    return {
        "call_time_s": total(rows, "ns") / 1e9,
        "async_time_s": total(rows, "async_ns") / 1e9,
        "calls": total(rows, "calls"),
        "errors": total(rows, "errors"),
        **{f"{op}_calls": total(rows, "calls", op) for op in OPS},
        "bytes_read": total(rows, "bytes", "read"),
        "bytes_written": total(rows, "bytes", "write"),
        "mapped_bytes": total(rows, "bytes", "mapped"),
        "size_at_most": {f"p{n}": upper_bound(sizes, SIZES, n) for n in (50, 90, 99)},
        "latency_at_most_s": {
            f"p{n}": upper_bound(latencies, LATENCIES_S, n) for n in (50, 90, 99)
        },
        "longest_s": max((row["max_ns"] for row in rows), default=0) / 1e9,
    }


def _by(rows: list[Row], key: str, **names: str) -> list[Row]:
    return [
        {name: group[0][field] for name, field in names.items()} | _figures(group)
        for group in grouped(rows, lambda row: row[key])
    ]


def _folders(job: Job) -> list[Row]:
    return [
        {"path": rows[0]["name"], "mount": rows[0]["mount"], **_figures(rows)}
        | {"partial": bool(total(rows, "partial"))}
        for rows in grouped(job.rows("folders"), lambda row: row["name"])
    ]


def _hosts(job: Job) -> list[Row]:
    parts = [{"host": part.header["host"], "part": part} for part in job.parts]
    return [
        {
            "host": group[0]["host"],
            "lost_s": sum(lost_ns(row["part"]) for row in group) / 1e9,
            **_figures([mount for row in group for mount in row["part"].mounts]),
        }
        for group in grouped(parts, lambda row: row["host"])
    ]


def _files(job: Job) -> list[Row]:
    """A node keeps only its busiest files, so it may have used one that it does not list."""
    files = grouped(job.rows("files"), lambda row: row["name"])
    has_more = {
        part.header["host"]
        for part in job.parts
        if total(part.files, "calls") < total(part.mounts, "calls")
    }
    return [
        {
            "path": rows[0]["name"],
            "mount": rows[0]["mount"],
            "call_time_s": total(rows, "ns") / 1e9,
            **{key: total(rows, key) for key in ("calls", "errors", "bytes_read", "bytes_written")},
            "partial": bool(total(rows, "partial") or has_more - {row["host"] for row in rows}),
        }
        for rows in files
    ]


def _programs(job: Job) -> list[Row]:
    return [
        {
            "app": rows[0]["name"],
            **{key: total(rows, key) for key in ("processes", "calls", "bytes")},
            "process_time_s": total(rows, "process_ns") / 1e9,
            "call_time_s": total(rows, "io_ns") / 1e9,
            "most_call_time_s": max(row["most_io_ns"] for row in rows) / 1e9,
        }
        for rows in grouped(job.rows("programs"), lambda row: row["name"])
    ]


def _threads(job: Job) -> list[Row]:
    found = [
        {
            "app": rows[0]["name"],
            "name": rows[0]["value"],
            "count": total(rows, "threads"),
            "running_s": total(rows, "running_ns") / 1e9,
            "runnable_s": None
            if any(row["runnable_ns"] is None for row in rows)
            else total(rows, "runnable_ns") / 1e9,
            "sleeping_s": total(rows, "sleeping_ns") / 1e9,
        }
        for rows in grouped(job.rows("threads"), lambda row: (row["name"], row["value"]))
    ]
    return sorted(found, key=lambda row: -row["running_s"])


def _slow_calls(job: Job) -> list[Row]:
    return [
        {
            "call": row["value"],
            "path": row["name"],
            "app": row["program"],
            **{key: row[key] for key in ("host", "pid", "tid", "bytes")},
            "start_s": (row["start_us"] - job.start_us) / 1e6,
            "call_time_s": row["ns"] / 1e9,
            "errno": row["errno"] or None,
            "unfinished": bool(row["unfinished"]),
        }
        for row in job.rows("slow_calls")
    ]


def summarize(job: Job, top: int, all_findings: bool) -> tuple[Row, Explanation]:
    totals, explanation, found = _figures(job.mounts), verdict.explain(job), findings.diagnose(job)
    shown = [row for row in found if all_findings or row["share"] >= LEAST_SHARE]
    breakdowns = {
        "operations": _by(job.mounts, "value", op="value"),
        "mounts": _by(job.mounts, "name", mount="name", fstype="fstype"),
        "folders": _folders(job),
        "files": _files(job),
        "hosts": _hosts(job),
        "programs": _programs(job),
        "slow_calls": _slow_calls(job),
    }
    header = job.headers[0]
    notes = ["These are summaries, which have no single calls but the slowest, and no processes."]
    if not job.id and len(job.parts) > len(job.hosts):
        notes.append("They name no job, and one host has several. All are added up.")
    summary = {
        "summaries": True,
        "job_ids": [job.id] if job.id else [],
        "uid": header["uid"],
        "user": user_of(header),
        "start_us": job.start_us,
        "lost_events": total(job.headers, "lost_events"),
        "unsupported_events": total(job.headers, "unsupported_calls"),
        "left_out_processes": total(job.headers, "left_out_processes"),
        "gap_s": total(job.headers, "gap_ns") / 1e9,
        "trace_files": len(job.parts),
        "skipped_inputs": job.skipped.as_json(),
        "problems": job.problems,
        "notes": notes,
        "host_count": len(job.hosts),
        "process_count": total(job.rows("programs"), "processes"),
        "wall_time_s": job.wall_s,
        "node_time_s": job.node_ns / 1e9,
        "lost_s": sum(map(lost_ns, job.parts)) / 1e9,
        **dict.fromkeys(("events", "io_calls", "summed_events", "summed_calls"), totals["calls"]),
        **{key: totals[key] for key in ("call_time_s", "errors", "bytes_read", "bytes_written")},
        "mapped_bytes": totals["mapped_bytes"],
        **dict.fromkeys(ABSENT_FIGURES),
        **{key: [] for key in ABSENT_TABLES},
        **{
            key: sorted(rows, key=lambda row: (-row["call_time_s"], -row.get("calls", 0)))[:top]
            for key, rows in breakdowns.items()
        },
        "threads": _threads(job)[:top],
        "verdict": None if explanation.verdict == "healthy" else explanation.verdict,
        "headline": explanation.headline,
        "limits": [note for note in explanation.notes if note not in job.problems],
        "why": explanation.as_json(),
        "findings": shown,
        "minor_findings": len(found) - len(shown),
    }
    return summary, explanation


def headline(summary: Row) -> list[str]:
    mapped = summary["mapped_bytes"]
    job = "".join(f" in job {job}" for job in summary["job_ids"])
    lines = [
        f"{plural(summary['io_calls'], 'file call')} from "
        f"{plural(summary['process_count'], 'process')} of {summary['user']}{job} on "
        f"{plural(summary['host_count'], 'host')}, over {seconds(summary['wall_time_s'])}.",
        f"Read {size(summary['bytes_read'])} and wrote {size(summary['bytes_written'])}."
        + (f" Mapped files took {size(mapped)} from storage." if mapped else ""),
        f"Time in calls: {seconds(summary['call_time_s'])}, over all threads. That cost about "
        f"{share(summary['lost_s'], summary['node_time_s'])} of the run, if none was hidden.",
    ]
    return [printable(line) for line in lines]


def _time(key: str) -> Callable[[Row], str]:
    return lambda row: "unknown" if row[key] is None else seconds(row[key])


def _count(key: str) -> Callable[[Row], str]:
    return lambda row: f"{row[key]:,}"


def _bound(key: str, percentile: str, unit: Callable[[float], str]) -> Callable[[Row], str]:
    return lambda row: "-" if row[key][percentile] is None else f"<= {unit(row[key][percentile])}"


def _outcome(row: Row) -> str:
    if row["unfinished"] or row["errno"]:
        return "did not return" if row["unfinished"] else f"errno {row['errno']}"
    return size(row["bytes"] or None)


_AMOUNTS: list[Column] = [
    ("in calls", _time("call_time_s")),
    ("calls", _count("calls")),
    ("failed", _count("errors")),
    ("read", lambda row: size(row["bytes_read"])),
    ("written", lambda row: size(row["bytes_written"])),
]
_FIGURES: list[Column] = [
    *_AMOUNTS,
    ("size p50", _bound("size_at_most", "p50", size)),
    ("latency p50", _bound("latency_at_most_s", "p50", seconds)),
    ("p99", _bound("latency_at_most_s", "p99", seconds)),
    ("longest", _time("longest_s")),
]
_TABLES: dict[str, tuple[str, list[Column]]] = {
    "operations": ("By operation", [("operation", lambda row: row["op"]), *_FIGURES]),
    "mounts": (
        "By mount",
        [("mount", lambda row: verdict.mount_name(row | {"name": row["mount"]})), *_FIGURES],
    ),
    "folders": (
        "Busiest folders",
        [("folder", lambda row: row["path"] + " (at least)" * row["partial"]), *_FIGURES],
    ),
    "files": (
        "Busiest files",
        [("file", lambda row: row["path"] + " (at least)" * row["partial"]), *_AMOUNTS],
    ),
    "hosts": ("By node", [("node", lambda row: row["host"]), ("lost", _time("lost_s")), *_FIGURES]),
    "programs": (
        "By program",
        [
            ("program", lambda row: row["app"]),
            ("processes", _count("processes")),
            ("lived", _time("process_time_s")),
            ("in calls", _time("call_time_s")),
            ("most in one", _time("most_call_time_s")),
            ("calls", _count("calls")),
            ("bytes", lambda row: size(row["bytes"])),
        ],
    ),
    "threads": (
        "Busiest threads",
        [
            ("threads", lambda row: f"{row['app']}, {row['name'] or 'thread'}"),
            ("count", _count("count")),
            *((state, _time(f"{state}_s")) for state in ("running", "runnable", "sleeping")),
        ],
    ),
    "slow_calls": (
        "Slowest calls",
        [
            ("call", lambda row: f"{row['call']} {row['path']}"),
            ("process", lambda row: f"{row['app']} {row['host']}:{row['pid']}"),
            ("at", lambda row: f"{row['start_s']:.3f} s"),
            ("took", _time("call_time_s")),
            ("result", _outcome),
        ],
    ),
}


def tables(summary: Row) -> list[Table]:
    return [
        Table(
            title,
            [name for name, _ in columns],
            [[printable(cell(row)) for _, cell in columns] for row in summary[key]],
            (0, 1) if key == "slow_calls" else (0,),
        )
        for key, (title, columns) in _TABLES.items()
        if summary[key]
    ]
