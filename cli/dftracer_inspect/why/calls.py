"""A thread's file calls. There may be millions, so they stay in arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import spill
from ..classes import OP_OF_CALL
from ..trace import Trace
from .file_table import File, Files
from .frames import NO_STACK, Stack

MANY_CALLS = 1_000_000
MOST_GROUPS = 16
VECTORS_PER_BATCH = 128
Ints = NDArray[np.int64]

# What a call's time counts as. PyTorch's workers hand their batches over in /dev/shm.
READ, METADATA, WRITE, LOCK, HAND_OFF = range(5)
KINDS = ("read", "metadata", "write")

_KIND_OF_OP = {"read": "read", "write": "write", "sync": "write", "metadata": "metadata"}
# Waits give a syscall's true name.
_USUAL_NAMES = {
    "pread64": "pread", "pwrite64": "pwrite", "preadv2": "preadv", "pwritev2": "pwritev",
    "openat": "open", "openat2": "open", "creat": "open", "newfstatat": "stat", "lstat": "stat",
    "statx": "stat", "getdents": "readdir", "getdents64": "readdir", "faccessat": "access",
    "faccessat2": "access", "renameat": "rename", "renameat2": "rename", "unlinkat": "unlink",
    "mkdirat": "mkdir", "readlinkat": "readlink", "linkat": "link", "symlinkat": "symlink",
    "syncfs": "sync", "sync_file_range": "fdatasync", "sendfile": "read", "splice": "read",
    "copy_file_range": "write", "io_getevents": "read", "io_pgetevents": "read",
    "io_submit": "read", "io_uring_enter": "read", "fadvise64": "read", "readahead": "read",
    "fallocate": "write",
}  # fmt: skip


def usual_name(call: str) -> str:
    return _USUAL_NAMES.get(call, call)


def kind_of_call(call: str | None) -> str | None:
    """None for a syscall that is no file call."""
    return _KIND_OF_OP.get(OP_OF_CALL.get(usual_name(call or "")) or "")


class Call(NamedTuple):
    start: int
    end: int
    kind: int
    name: str
    file: File | None
    failed: bool
    unfinished: bool
    stack: Stack


class Sum(NamedTuple):
    """Calls of one process that the trace holds only the totals of."""

    start: int
    end: int
    kind: int
    name: str
    file: File | None
    calls: int
    failed: int
    ns: int
    size: int
    fetched: int | None
    waited: int | None


_KIND = f"""CASE
        WHEN file IN (SELECT file FROM files WHERE starts_with(path, '/dev/shm/torch_'))
            THEN {HAND_OFF}
        WHEN name IN ('flock', 'lockf') OR name = 'fcntl'
            AND integer_arg(args, 'cmd') IN (6, 7, 37, 38) THEN {LOCK}
        WHEN records.op IN ('read', 'fault') OR name IN ('readahead', 'posix_fadvise') THEN {READ}
        WHEN records.op IN ('write', 'sync') OR name = 'fallocate' THEN {WRITE}
        ELSE {METADATA} END"""
_SUMS = f"""
SELECT process, since - $origin, until - $origin, {_KIND}, name, file, sum(calls),
    coalesce(sum(calls) FILTER (ret < 0), 0), sum(duration), coalesce(sum(greatest(size, 0)), 0),
    sum(storage_bytes), sum(waited)
FROM sums AS records JOIN names USING (name_id)
WHERE raw_kind = 'io' AND records.op IS NOT NULL AND NOT async GROUP BY ALL ORDER BY ALL
"""
_CALLS = f"""
SELECT thread, start - $origin AS start, finish - $origin AS finish, name_id, {_KIND} AS kind,
    coalesce(file, -1) AS file, greatest(size, 0) AS size, coalesce(storage_bytes, -1) AS fetched,
    coalesce(sign(waited), -1)::TINYINT AS waited,
    coalesce(ret < 0, false) AS failed, flag_arg(args, 'unfinished') AS unfinished,
    coalesce(stack_key, 0) AS stack, name = 'page_in' AS is_page_in, sequence
FROM records JOIN names USING (name_id)
WHERE raw_kind = 'io' AND records.op IS NOT NULL AND NOT aggregated AND NOT async
"""


class Calls:
    """In order of time, and cut so that none overlaps another."""

    def __init__(
        self,
        columns: dict[str, NDArray[Any]],
        names: dict[int, str],
        files: Files,
        stacks: dict[int, Stack],
    ):
        self.names, self.files, self._stacks = names, files, stacks
        self.start: Ints = columns["start"]
        self.end: Ints = columns["finish"]
        np.maximum.accumulate(self.end, out=self.end)
        np.maximum(self.start[:1], 0, out=self.start[:1])
        np.maximum(self.start[1:], self.end[:-1], out=self.start[1:])
        self._room_for_sums = columns["sums"]
        self.kind, self.name, self.file = columns["kind"], columns["name_id"], columns["file"]
        self.size, self.fetched = columns["size"], columns["fetched"]
        self.unfinished, self.waited = columns["unfinished"], columns["waited"]
        self.failed = columns["failed"] & ~self.unfinished
        self._stack = columns["stack"]

    def __len__(self) -> int:
        return len(self.end)

    def __getitem__(self, n: int) -> Call:
        return Call(
            int(self.start[n]),
            int(self.end[n]),
            int(self.kind[n]),
            self.names[self.name[n]],
            self.files.get(self.file[n]),
            bool(self.failed[n]),
            bool(self.unfinished[n]),
            self._stacks.get(self._stack[n], NO_STACK),
        )

    def between(self, start: int, end: int) -> range:
        """Those that overlap the span, or lie in it."""
        if not len(self):
            return range(0)
        return range(self.end.searchsorted(start, "right"), self.start.searchsorted(end))

    def around(self, start: int, end: int) -> Call | None:
        middle = (start + end) // 2
        found = self.between(middle, middle + 1)
        return self[found[0]] if found else None

    def named(self, *names: str) -> NDArray[np.bool_]:
        return np.isin(self.name, [key for key, name in self.names.items() if name in names])

    @cached_property
    def has_page_ins(self) -> bool:
        return bool(self.named("page_in").any())

    @cached_property
    def hand_offs(self) -> Ints:
        """When it mapped a tensor that PyTorch shares between processes."""
        times: Ints = self.start[(self.kind == HAND_OFF) & self.named("mmap")]
        return times

    @cached_property
    def _sums(self) -> Ints:
        sums: Ints = self._room_for_sums
        for kind in range(len(KINDS)):
            np.cumsum((self.end - self.start) * (self.kind == kind), out=sums[1:, kind])
        return sums

    def times(self, start: int, end: int) -> list[int]:
        """How much of the span went on each of KINDS."""
        if not (found := self.between(start, end)):
            return [0] * len(KINDS)
        times: list[int] = (self._sums[found.stop] - self._sums[found.start]).tolist()
        first, last = found[0], found[-1]
        for n, outside in ((first, start - self.start[first]), (last, self.end[last] - end)):
            if outside > 0 and self.kind[n] < len(KINDS):
                times[self.kind[n]] -= int(outside)
        return times


def _set_page_ins_apart(columns: dict[str, NDArray[Any]], is_page_in: NDArray[np.bool_]) -> None:
    """Takes their time out of a call that holds them, as mmap's with MAP_POPULATE, to its end."""
    start, finish = columns["start"], columns["finish"]
    outer = np.maximum.accumulate(np.where(is_page_in, -1, np.arange(len(start))))
    # Times are cut to a microsecond.
    inner = np.flatnonzero(is_page_in & (outer >= 0) & (finish <= finish[outer] + 1000))
    inner = inner[start[inner] < finish[outer[inner]]]
    for n in inner[::-1].tolist():
        call = outer[n]
        took = min(finish[n] - start[n], finish[call] - start[call])
        start[n], finish[n] = finish[call] - took, finish[call]
        finish[call] -= took


def _fetch(trace: Trace, query: str, most: int, groups: int) -> dict[str, NDArray[Any]]:
    """Columns that may be written to."""
    cursor = trace.db.execute(query)
    if groups == 1 and most <= MANY_CALLS:
        return {name: np.array(values) for name, values in cursor.fetchnumpy().items()}
    frame, count = cursor.fetch_df_chunk(VECTORS_PER_BATCH), 0
    columns = {str(name): spill.zeros(most, frame[name].dtype, groups) for name in frame}
    while len(frame):
        for name, column in columns.items():
            column[count : count + len(frame)] = frame[name].to_numpy()
        count += len(frame)
        frame = cursor.fetch_df_chunk(VECTORS_PER_BATCH)
    return {name: column[:count] for name, column in columns.items()}


def _groups(counts: Ints, files: int) -> Ints:
    """For threads with these counts of events. Quiet ones, such as trainers, go together."""
    # Each query names its threads, and reads the table of files.
    least = max(MANY_CALLS // 4, 4 * files, 100 * len(counts), 1)
    order = np.argsort(2 * counts * len(counts) > counts.sum(), kind="stable")
    before, groups = counts[order].cumsum() - counts[order], np.empty_like(counts)
    groups[order] = before // max(least, counts.sum() // MOST_GROUPS)
    return groups


def load_calls(
    trace: Trace, origin: int, files: Files, stacks: dict[int, Stack]
) -> Callable[[int], Calls]:
    """Gives the calls of a thread, by its id, once.

    The critical path passes few threads of a large job, so they are fetched in groups when needed.
    """
    query = "SELECT sum(row_count)::BIGINT AS count FROM parts GROUP BY thread ORDER BY thread"
    counts = np.asarray(trace.db.execute(query).fetchnumpy()["count"])
    group_of = _groups(counts, files.count)
    groups = len(np.unique(group_of))
    names = dict(trace.db.execute("SELECT name_id, name FROM names WHERE kind = 'io'").fetchall())
    page_ins = [key for key, name in names.items() if name == "page_in"]

    @cache
    def fetched(group: int) -> tuple[Ints, dict[str, NDArray[Any]], Ints]:
        threads = np.flatnonzero(group_of == group)
        chosen = f"AND thread IN ({', '.join(map(str, threads))})" if groups > 1 else ""
        calls = f"({_CALLS.replace('$origin', str(origin))} {chosen})"
        if files.count > MANY_CALLS:
            # The join with so many files and the sort do not fit in memory together.
            trace.db.execute(f"CREATE OR REPLACE TABLE unsorted_calls AS FROM {calls}")
            calls = "unsorted_calls"
        query = f"""SELECT * EXCLUDE (is_page_in, sequence) FROM {calls}
            ORDER BY thread, start, is_page_in, finish, sequence"""
        columns = _fetch(trace, query, int(counts[threads].sum()), groups)
        # A thread needs a row more than it has calls.
        rows = len(columns["thread"]) + len(threads)
        return threads, columns, spill.zeros((rows, len(KINDS)), alike=groups)

    def of(thread: int) -> Calls:
        threads, columns, sums = fetched(group_of[thread])
        first, last = columns["thread"].searchsorted(np.array([thread, thread + 1], np.int32))
        own = {k: v[first:last] for k, v in columns.items()}
        own["sums"] = sums[threads.searchsorted(thread) :][first : last + 1]
        if page_ins:
            _set_page_ins_apart(own, np.isin(own["name_id"], page_ins))
        return Calls(own, names, files, stacks)

    return of


def load_sums(trace: Trace, origin: int, files: Files) -> Iterator[tuple[int, Sum]]:
    """With the id of each one's process."""
    rows = trace.db.execute(_SUMS.replace("$origin", str(origin))).fetchall()
    for process, start, end, kind, name, file, *totals in rows:
        if kind < len(KINDS):
            yield process, Sum(start, end, kind, name, files.get(file), *totals)
