"""A thread's calls of MPI and HDF5, which say exactly when it waits for other ranks."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from .frames import NO_STACK, Stack

# What the time in a call counts as, beside "read" and "write".
MEETING = "meeting"

# Shorter calls hold no wait worth naming, and there may be millions. Their file calls still count.
SHORTEST_NS = 100_000

# The MPI calls that return only when other ranks have done their part.
_BLOCKING = """^MPI_(Init|Finalize|Barrier|Bcast|All[a-z]|Gather|Scatter|Reduce($|_[^l])|Scan|Exscan
|Neighbor_|Wait|[RS]?[sS]end($|_c$|recv)|Recv($|_c$)|Mrecv|M?[pP]robe
|(Cart|Graph|Dist_graph)_(create|sub)
|(Comm|Intercomm)_(dup|split|create($|_group)|merge|accept|connect|spawn)
|Win_(create($|_dynamic)|allocate|fence|free$|start|complete|wait|lock|unlock|flush))""".replace(
    "\n", ""
)
# In a collective file call, what is no system call is a wait for the others or an exchange.
# DFTracer does not say whether MPI_Wait is for a message or for a file.
QUERY = f"""
WITH begun AS (
    SELECT process, file, mode(direction) AS begun FROM library_records
    WHERE nonblocking AND level = 'mpiio' GROUP BY ALL)
SELECT thread, start - $origin, finish - $origin,
    CASE WHEN level = 'mpiio' AND collective THEN '{MEETING}'
        WHEN starts_with(name, 'MPI_Wait') AND level = 'mpiio' THEN begun
        WHEN level <> 'mpi' THEN direction
        WHEN starts_with(name, 'MPI_Wait') AND process IN (SELECT process FROM begun
            JOIN processes USING (process) WHERE NOT from_daemon) THEN NULL
        WHEN regexp_matches(name, '{_BLOCKING}') THEN '{MEETING}' END AS sort,
    name, level, file, dataset, unfinished, (args ->> 'chunk') IS NOT NULL,
    CASE WHEN (args ->> 'comm') = 'world'
        THEN coalesce(integer_arg(args, 'source'), integer_arg(args, 'dest')) END
FROM library_records LEFT JOIN begun USING (process, file)
WHERE NOT aggregated AND (duration >= {SHORTEST_NS} OR unfinished) AND sort IS NOT NULL
ORDER BY thread, start, finish DESC, level
"""


@dataclass(eq=False)
class LibraryCall:
    start: int
    end: int
    sort: str
    name: str
    level: str
    path: str | None
    dataset: str | None
    unfinished: bool
    is_chunked: bool = False
    # The rank that it sends to or receives from.
    partner: int | None = None
    # The call of the same thread that it lies in.
    outer: LibraryCall | None = None
    stack: Stack = NO_STACK

    @property
    def outermost(self) -> LibraryCall:
        """The one that the program itself made."""
        return self.outer.outermost if self.outer else self

    @property
    def site(self) -> tuple[str, str | None, str | None, bool]:
        return self.name, self.path, self.dataset, self.is_chunked


class _Stretch(NamedTuple):
    start: int
    end: int
    call: LibraryCall


class LibraryCalls:
    """Gives the innermost call at any moment. Calls come in order of start, outer ones first."""

    def __init__(self, calls: Iterable[LibraryCall] = ()):
        self.calls = list(calls)
        self._stretches = [part for part in _flatten(self.calls) if part.start < part.end]
        self._ends = [stretch.end for stretch in self._stretches]

    def __bool__(self) -> bool:
        return bool(self.calls)

    def at(self, time: int) -> LibraryCall | None:
        n = bisect_right(self._ends, time)
        is_inside = n < len(self._ends) and self._stretches[n].start <= time
        return self._stretches[n].call if is_inside else None

    def meeting_at(self, time: int) -> LibraryCall | None:
        call = self.at(time)
        return call if call and call.sort == MEETING else None

    def next_edge(self, time: int, latest: int) -> int:
        """When the innermost call next changes."""
        if (n := bisect_right(self._ends, time)) == len(self._ends):
            return latest
        start, end, _ = self._stretches[n]
        return min(latest, start if start > time else end)


def _flatten(calls: list[LibraryCall]) -> Iterator[_Stretch]:
    around: list[LibraryCall] = []
    now = 0

    def leave_by(time: int | None) -> Iterator[_Stretch]:
        nonlocal now
        while around and (time is None or around[-1].end <= time):
            yield _Stretch(now, around[-1].end, around[-1])
            now = max(now, around.pop().end)

    for call in calls:
        # Rounding may let a call seem to begin just before the last has ended.
        yield from leave_by(call.start + SHORTEST_NS // 10)
        if around:
            call.outer = around[-1]
            yield _Stretch(now, call.start, call.outer)
        now = max(now, call.start)
        around.append(call)
    yield from leave_by(None)
