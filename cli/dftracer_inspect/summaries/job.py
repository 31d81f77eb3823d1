"""One job, added up from the summaries of all its nodes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import zip_longest

from .. import InspectError
from ..units import plural, seconds, some
from .folders import Skipped, without_copies
from .parts import Part, Row

# The upper ends of the histograms' bins. A last bin has none.
LATENCIES_S = (1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30)
SIZES = (100, 1 << 10, 10 << 10, 100 << 10, 1 << 20, 4 << 20, 10 << 20, 100 << 20, 1 << 30)


def grouped(rows: Iterable[Row], key: Callable[[Row], object]) -> list[list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return list(groups.values())


def total(rows: Iterable[Row], key: str, *ops: str) -> int:
    return sum(row[key] or 0 for row in rows if not ops or row["value"] in ops)


def histogram(rows: Iterable[Row], key: str) -> list[int]:
    return [sum(counts) for counts in zip_longest(*(row[key] for row in rows), fillvalue=0)]


def upper_bound(counts: list[int], ends: tuple[float, ...], percent: int) -> float | None:
    """The end of the bin that holds the percentile."""
    seen = 0
    for count, end in zip(counts, ends):
        seen += count
        if seen and 100 * seen >= percent * sum(counts):
            return end
    return None


class Job:
    def __init__(self, parts: list[Part], skipped: Skipped):
        self.parts, self.skipped = without_copies(parts, skipped), skipped
        self.headers = [part.header for part in self.parts]
        if len(jobs := {(header["uid"], header["value"]) for header in self.headers}) > 1:
            ids = some(sorted(job or "none" for _, job in jobs))
            raise InspectError(
                f"these summaries are of {len(jobs):,} jobs ({ids}). Choose one with --job, or "
                "rank them with `dftracer-inspect jobs`"
            )
        self.id: str = self.headers[0]["value"]
        self.hosts = sorted({header["host"] for header in self.headers})
        self.start_us: int = min(header["start_us"] for header in self.headers)
        self.wall_s: float = max(0, max(h["end_us"] for h in self.headers) - self.start_us) / 1e6
        self.node_ns = sum(part.length_ns for part in self.parts)

    def rows(self, kind: str) -> list[Row]:
        """The lines of that kind from all nodes, each with its `host`."""
        return [
            {**row, "host": part.header["host"]}
            for part in self.parts
            for row in getattr(part, kind)
        ]

    @cached_property
    def mounts(self) -> list[Row]:
        return self.rows("mounts")

    def busiest_folder(self, *ops: str) -> str | None:
        folders = grouped(
            (row for row in self.rows("folders") if row["value"] in ops), lambda row: row["name"]
        )
        most = max(folders, key=lambda rows: total(rows, "ns"), default=None)
        return most[0]["name"] if most else None

    @cached_property
    def problems(self) -> list[str]:
        def hosts_with(key: str) -> str:
            return some(sorted({header["host"] for header in self.headers if header[key]}))

        problems = self.skipped.describe()
        for key, what in (
            ("lost_events", "Up to {:,} events were lost in recording".format),
            ("gap_ns", lambda ns: f"Nothing was recorded for {seconds(ns / 1e9)} in all"),
            ("left_out_processes", lambda n: f"The recording left out {plural(n, 'process')}"),
            ("unsupported_calls", "{:,} 32-bit system calls were not decoded".format),
        ):
            if amount := total(self.headers, key):
                problems.append(f"{what(amount)}, on {hosts_with(key)}. The figures are too low.")
        # A part that was cut off by a restart is followed by one that marks the gap.
        lasts = {header["host"]: header for header in self.headers}
        if running := [host for host, header in lasts.items() if not header["complete"]]:
            problems.append(
                f"Still running, or cut off at its last write: {some(running)}. A call that had "
                "not returned by then is not counted, so a hang does not show."
            )
        return problems
