"""The summary as rows of text, for the terminal and the report alike."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from .levels import NAMES as LEVEL_NAMES
from .trace import Row
from .training import STEP_PARTS
from .units import plural, printable, rate, seconds, share, size, times

Column = tuple[str, Callable[[Row], object]]


@dataclass
class Table:
    title: str
    headers: list[str]
    rows: list[list[str]]
    # The columns that hold names; the rest hold figures.
    names: tuple[int, ...] = (0,)


def _spread(field: str, percentile: str, unit: Callable[[float], str]) -> Callable[[Row], str]:
    return lambda row: _known(row[field][percentile], unit) if row[field] else "-"


def _known(value: float | None, unit: Callable[[float], str] = seconds) -> str:
    return "unknown" if value is None else unit(value)


def _rate_in_calls(row: Row) -> str:
    moved, time = row["bytes_read"] + row["bytes_written"], row["call_time_s"]
    return rate(moved / time if moved and time else None)


def _time(field: str) -> Callable[[Row], str]:
    return lambda row: seconds(row[field])


def _region(row: Row) -> str:
    return str(row["name"] if row["cat"] in ("", row["name"]) else f"{row['cat']}/{row['name']}")


def _mount(row: Row) -> str:
    return str(row["mount"] + f" ({row['fstype'] or 'guessed'})")


def _worker(row: Row) -> str:
    if row["worker"] is None:
        return "-"
    if row["worker"] != row["process"]:
        return f"pid {row['worker_pid']}"
    return "main thread" if row["worker_pid"] == row["worker_tid"] else f"tid {row['worker_tid']}"


def _cached(row: Row) -> str:
    if not row["bytes_read"]:
        return "-"
    waits = f"{row['waited_reads']:,} of {plural(row['uncounted_reads'], 'read')} waited"
    if row["cached_share"] is None:
        return waits if row["uncounted_reads"] else "unknown"
    known = row["bytes_of_known_source"]
    rest = f"; elsewhere {waits}" if row["uncounted_reads"] else ", the rest unknown"
    partly = f" of {size(known)}{rest}" if known < row["bytes_read"] else ""
    return share(row["cached_share"], 1) + partly


def _layout(row: Row) -> str:
    def component(part: Row) -> str:
        count = "all" if part["stripe_count"] == -1 else part["stripe_count"]
        text = f"{count} x {size(part['stripe_size'])}"
        text = {"mdt": "on the metadata server", "released": "archived"}.get(part["pattern"], text)
        text += f" in {part['pool']}" if part["pool"] else ""
        return text + (f" up to {size(part['end'])}" if part["end"] else "")

    mirrors: dict[int, list[str]] = {}
    for part in row["components"]:
        mirrors.setdefault(part["mirror"], []).append(component(part))
    return "; mirrored ".join(", then ".join(parts) for parts in mirrors.values())


def _queue(row: Row) -> str:
    depth = row["queue_depth"]
    return f"{depth['mean']:.1f}, max {depth['max']}" if depth else "-"


def _unhidden(row: Row) -> str:
    bound = "at most " if row["unhidden_io_time_s"] is None else ""
    return bound + seconds(row["unhidden_at_most_s"])


def _time_of_layer(row: Row) -> str:
    summed = row["time_s"] is None
    return f"{seconds(row['call_time_s'])} on all ranks" if summed else seconds(row["time_s"])


def _times(field: str) -> Callable[[Row], str]:
    return lambda row: "-" if row[field] is None else times(row[field])


LAYERS: list[Column] = [
    ("layer", lambda row: row["layer"]),
    ("time", _time_of_layer),
    ("calls", lambda row: f"{row['calls']:,}"),
    ("bytes", lambda row: size(row["bytes"])),
]
LEVELS: list[Column] = [
    ("level", lambda row: LEVEL_NAMES[row["level"]]),
    ("time", _time("time_s")),
    ("on all ranks", _time("call_time_s")),
    ("in itself", lambda row: _known(row["own_time_s"])),
    ("calls", lambda row: f"{row['calls']:,}"),
    ("reads", lambda row: f"{row['read_calls']:,}"),
    ("read", lambda row: _known(row["bytes_read"], size)),
    ("writes", lambda row: f"{row['write_calls']:,}"),
    ("written", lambda row: _known(row["bytes_written"], size)),
]
AMPLIFICATION: list[Column] = [
    ("between", lambda row: f"{LEVEL_NAMES[row['upper']]} and {LEVEL_NAMES[row['lower']]}"),
    ("asked", lambda row: _known(row["upper_bytes"], size)),
    ("moved", lambda row: _known(row["lower_bytes"], size)),
    ("bytes", _times("ratio")),
    ("read", _times("read_ratio")),
    ("written", _times("write_ratio")),
    ("reads and writes", _times("call_ratio")),
]
DATASETS: list[Column] = [
    ("dataset", lambda row: f"{row['path']}:{row['dataset']}"),
    ("layout", lambda row: f"chunks of {row['chunk']}" if row["chunk"] else row["layout"] or "-"),
    ("in calls", _time("call_time_s")),
    ("calls", lambda row: f"{row['calls']:,}"),
    ("read", lambda row: size(row["bytes_read"])),
    ("written", lambda row: size(row["bytes_written"])),
    ("POSIX inside", lambda row: _known(row["posix_bytes"], size)),
]
FIGURES: list[Column] = [
    ("in I/O", _time("io_time_s")),
    ("calls", lambda row: f"{row['calls']:,}"),
    ("read", lambda row: size(row["bytes_read"])),
    ("written", lambda row: size(row["bytes_written"])),
    ("bandwidth", lambda row: rate(row["bytes_per_s"])),
    ("size p50", _spread("size", "p50", size)),
    ("latency p50", _spread("latency_s", "p50", seconds)),
    ("p99", _spread("latency_s", "p99", seconds)),
]
REGIONS: list[Column] = [
    ("region", _region),
    ("count", lambda row: f"{row['count']:,}"),
    ("time", _time("time_s")),
]
GROUPS: list[Column] = [
    ("files", lambda row: row["pattern"]),
    ("count", lambda row: f"{row['file_count']:,}"),
]
MAPPED: list[Column] = [
    ("file", lambda row: row["path"]),
    ("from storage", lambda row: size(row["mapped_bytes"])),
    ("waited", _time("mapped_wait_s")),
    ("page-ins", lambda row: f"{row['page_ins']:,}"),
]
LAYOUTS: list[Column] = [
    ("first file", lambda row: row["path"]),
    ("files", lambda row: f"{row['file_count']:,}"),
    ("stripes", _layout),
]
THREADS: list[Column] = [
    ("thread", lambda row: f"{row['process']}, {row['name'] or 'thread'} {row['tid']}"),
    *((state, _time(f"{state}_s")) for state in ("running", "runnable", "sleeping")),
]
# What takes the place of wall time in a trace with sums.
OF_SUMS: dict[str, Column] = {
    "time": ("total", lambda row: seconds(row.get("total_time_s", row["call_time_s"]))),
    "in I/O": ("in calls", _time("call_time_s")),
    "bandwidth": ("rate in calls", _rate_in_calls),
}
RANKS: list[Column] = [
    ("rank", lambda row: row["process"]),
    ("workers", lambda row: row["workers"]),
    ("steps", lambda row: f"{row['steps']:,}"),
    ("in steps", _time("step_time_s")),
    ("waiting", _time("wait_s")),
    ("compute", _time("compute_s")),
    ("comm", _time("comm_s")),
    ("in I/O", lambda row: _known(row["io_time_s"])),
    ("not hidden", _unhidden),
]
STALLS: list[Column] = [
    ("rank", lambda row: row["process"]),
    ("epoch", lambda row: "-" if row["epoch"] is None else row["epoch"]),
    ("step", lambda row: row["step"]),
    ("at", lambda row: f"{row['start_s']:.3f} s"),
    ("took", _time("duration_s")),
    ("waited", _time("wait_s")),
    ("saved", lambda row: seconds(row["checkpoint_s"] or None)),
    ("for worker", _worker),
    ("on file", lambda row: row["file"] or "-"),
    ("its I/O", _time("file_io_s")),
]


def _time_in_io(summary: Row) -> str:
    wall, io, unhidden = (summary[f"{name}_time_s"] for name in ("wall", "io", "unhidden_io"))
    if io is None:
        return (
            f"Time in calls: {seconds(summary['call_time_s'])}, over all threads. "
            "Sums do not say how much of it overlapped or was hidden by compute."
        )
    hiding = "How much of it compute hid is unknown, since none is marked."
    if unhidden is None:
        hiding = "Sums do not say how much of it compute hid."
    elif summary["has_compute"]:
        hiding = f"Not hidden by compute: {seconds(unhidden)} ({share(unhidden, wall)})."
    elif summary["step_time_s"]["wait"]:
        hiding = f"Not hidden by the steps' work: {seconds(unhidden)} ({share(unhidden, wall)})."
    return f"Time in I/O: {seconds(io)} ({share(io, wall)} of the run). {hiding}"


def headline(summary: Row) -> list[str]:
    source = "Read from the page cache"
    if summary["cached_share"] is None and summary["uncounted_reads"]:
        source = "Cache or server"
    cache = f" {source}: {_cached(summary)}." if summary["bytes_read"] else ""
    faults = sum(row["fault_calls"] for row in summary["operations"])
    mapped = f", besides what {plural(faults, 'page fault')} moved" if faults else ""
    mapped = mapped if summary["mapped_bytes"] is None else ""
    jobs = summary["job_ids"]
    job = f" in job {printable(jobs[0])}" if len(jobs) == 1 else f" in {len(jobs):,} jobs"
    lines = [
        f"{plural(summary['events'], 'event')} from {plural(summary['process_count'], 'process')}"
        f"{job if jobs else ''} on {plural(summary['host_count'], 'host')}, "
        f"over {seconds(summary['wall_time_s'])}"
        + (f" from {summary['from_s']:.3f} s on." if summary["from_s"] else "."),
        f"Read {size(summary['bytes_read'])} and wrote {size(summary['bytes_written'])}, "
        f"in {plural(summary['file_count'], 'file')}{mapped}.{cache}",
        _time_in_io(summary),
    ]
    if summary["page_ins"]:
        lines.insert(
            2,
            f"Besides, {plural(summary['mapped_file_count'], 'mapped file')} took "
            f"{size(summary['mapped_bytes'])} from storage, for which threads waited "
            f"{seconds(summary['mapped_wait_s'])}.",
        )
    if summary["levels"]:
        lines.append("The totals are of POSIX calls. Each level above holds the same data again.")
    if summary["has_compute"] and len(summary["ranks"]) > 1:
        worst = summary["ranks"][0]
        lines.append(
            f"Not hidden by its own rank's compute: up to {seconds(worst['unhidden_at_most_s'])}, "
            f"on {printable(worst['process'])}."
        )
    parts = summary["step_time_s"]
    if whole := sum(parts.values()):
        shares = (
            f"{share(time, whole)} {STEP_PARTS[part]}" for part, time in parts.items() if time
        )
        lines.append(f"{plural(summary['step_count'], 'step')}: {', '.join(shares)}.")
    return lines


def tables(summary: Row) -> list[Table]:
    def table(title: str, key: str, columns: list[Column], total: int = 0) -> Table:
        rows = (summary | shown)[key]
        title += f" (top {len(rows)} of {total:,})" if total > len(rows) else ""
        if summary["summed_events"] > summary["summed_mpi_calls"] and key != "ranks":
            columns = [OF_SUMS.get(name, (name, cell)) for name, cell in columns]
        cells = [[printable(cell(row)) for _, cell in columns] for row in rows]
        headers = [name for name, _ in columns]
        names = (0, *(n for n, name in enumerate(headers) if name in ("on file", "stripes")))
        return Table(title, headers, cells, names)

    def first(header: str, key: str) -> list[Column]:
        return [(header, lambda row: row[key]), *FIGURES]

    shown = {
        "files": [row for row in summary["files"] if not row["apart"]],
        "file_groups": [row for row in summary["file_groups"] if row["file_count"] > 1],
    }
    data_files = summary["file_count"] - sum(row["file_count"] for row in summary["set_apart"])
    stalls = summary["stalls"]
    unused = {
        "epoch": all(row["epoch"] is None for row in stalls),
        "saved": not any(row["checkpoint_s"] for row in stalls),
    }
    steps = [column for column in STALLS if not unused.get(column[0])]
    cache: list[Column] = [("from cache", _cached)]
    queued = any(row["queue_depth"] for row in summary["processes"])
    queue: list[Column] = [("queue depth", _queue)] if queued else []
    made = [
        table("Slowest steps", "stalls", steps, summary["step_count"]),
        table("By operation", "operations", first("operation", "op")),
        table("By layer", "layers", LAYERS),
        table("By level, on the libraries' files", "levels", LEVELS),
        table("Amplification", "amplification", AMPLIFICATION),
        table("By dataset", "datasets", DATASETS),
        table("By folder and pattern", "file_groups", GROUPS + FIGURES + cache),
        table("By file", "files", first("file", "path") + cache, data_files),
        table("Mapped files", "mapped_files", MAPPED, summary["mapped_file_count"]),
        table("Lustre stripes", "layouts", LAYOUTS),
        table("Set apart, but in the totals", "set_apart", GROUPS + FIGURES[:4]),
        table(
            "By process", "processes", first("process", "process") + queue, summary["process_count"]
        ),
        table("By mount", "mounts", [("mount", _mount), *FIGURES, *cache]),
        table("By innermost region", "regions", REGIONS + FIGURES),
        table("By rank", "ranks", RANKS),
        table("Busiest threads", "threads", THREADS),
    ]
    return [table for table in made if table.rows]
