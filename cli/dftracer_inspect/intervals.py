"""Interval arithmetic over batches that arrive in order of start, in memory that does not grow."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import spill
from .compiled import library

Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Columns = dict[str, Any]


class Cover:
    """For each key, the length of the union of its intervals."""

    def __init__(self, keys: int) -> None:
        self.total = spill.zeros(keys)
        self._reach = spill.zeros(keys)

    def add(self, key: Ints, start: Ints, end: Ints) -> tuple[Ints, Ints, Ints]:
        """Returns the key, start and end of the part of each interval that covers new time."""
        if not len(key):
            return key, start, end
        if native := library():
            columns = [np.ascontiguousarray(column, np.int64) for column in (key, start, end)]
            if key.min() < 0 or key.max() >= len(self.total):
                raise IndexError("no such key")
            fresh = np.empty(len(key), np.int64)
            outputs = (column.ctypes.data for column in (self._reach, self.total, fresh))
            native.add_cover(*(column.ctypes.data for column in columns), len(key), *outputs)
            return key, fresh, end
        key, start, end = _grouped(key, start, end)
        firsts = np.append(0, 1 + np.flatnonzero(key[1:] != key[:-1]))
        keys = key[firsts]
        reach = np.roll(end, 1)
        reach[firsts] = self._reach[keys]
        _running_maxima(reach, firsts)
        lasts = np.roll(firsts, -1) - 1
        self._reach[keys] = np.maximum(reach[lasts], end[lasts])
        fresh = np.minimum(np.maximum(start, reach, out=reach), end, out=reach)
        self.total[keys] += np.add.reduceat(end - fresh, firsts)
        return key, fresh, end


def _grouped(key: Ints, *columns: Ints) -> tuple[Ints, ...]:
    if not (key[1:] < key[:-1]).any():
        return key, *columns
    order = stable_order(key)
    return tuple(column.take(order) for column in (key, *columns))


def _running_maxima(values: Ints, firsts: Ints) -> None:
    """Replaces each value by the greatest so far of its group. Groups begin at `firsts`."""
    if len(firsts) == 1:
        np.maximum.accumulate(values, out=values)
        return
    # Each group is lifted above the one before, for as many groups as fit in 63 bits.
    height = int(values.max()) + 1
    fitting = min(np.iinfo(np.int64).max // height, len(firsts))
    lift = np.repeat(np.arange(len(firsts)) % fitting * height, np.diff(firsts, append=len(values)))
    values += lift
    for run in np.split(values, firsts[fitting::fitting]):
        np.maximum.accumulate(run, out=run)
    values -= lift


class Exposure:
    """For each key, the time in I/O and the part of it that no compute hides.

    A call on a thread that computes is never hidden, even inside a compute region: it blocks it.
    """

    def __init__(self, keys: int) -> None:
        self.io, self._either, self._blocked, self._engaged = (Cover(keys) for _ in range(4))

    def add(self, key: Ints, start: Ints, end: Ints, io: Flags, compute: Flags, own: Flags) -> None:
        for cover, chosen in ((self._blocked, io & own), (self._engaged, io & own | compute)):
            rows = np.flatnonzero(chosen)
            cover.add(key[rows], start[rows], end[rows])
        # Most rows count here. An end of 0 leaves the others out at less cost than a copy.
        self.io.add(key, start, end * io)
        self._either.add(key, start, end * (io | compute))

    @property
    def unhidden(self) -> Ints:
        return np.asarray(self._blocked.total + self._either.total - self._engaged.total)


class Nesting:
    """Finds the innermost region around each call, on the call's own thread."""

    def __init__(self) -> None:
        self._open = np.zeros((3, 0), np.int64)

    def innermost(self, thread: Ints, now: int, until: Ints, label: Ints) -> Ints:
        """Returns the label of the region that lasts `until`, or -1, for each row.

        A region has a label and lasts until its end; a call has the label -1. At one start, outer
        regions come first. No later batch starts before `now`.
        """
        carried = self._open.shape[1]
        rows = np.concatenate((self._open, np.stack((thread, until, label))), axis=1)
        self._open = rows[:, (rows[2] >= 0) & (rows[1] >= now)]
        order = stable_order(rows[0])
        thread, until, label = rows.take(order, axis=1)
        places = np.arange(len(order))
        latest_region = np.maximum.accumulate(np.where(label >= 0, places, -1))
        around = np.concatenate(([-1], latest_region[:-1]))
        around[thread[around] != thread] = -1
        unsettled = places
        while len(unsettled):
            tried = around[unsettled]
            unsettled = unsettled[(tried >= 0) & (until[tried] < until[unsettled])]
            around[unsettled] = around[around[unsettled]]
        found = np.empty(len(order), np.int64)
        found[order] = np.where(around >= 0, label[around], -1)
        return found[carried:]


class Depth:
    """For each key, how many intervals were open at once: at most, and on average while any was."""

    def __init__(self, keys: int) -> None:
        self.peak, self._lengths = np.zeros(keys, np.int64), np.zeros(keys, np.int64)
        self._cover = Cover(keys)
        self._open = np.zeros((3, 0), np.int64)

    def add(self, key: Ints, start: Ints, end: Ints) -> None:
        if not len(key):
            return
        end = np.maximum(end, start + 1)
        self._cover.add(key, start, end)
        np.add.at(self._lengths, key, end - start)
        rows = np.concatenate((self._open, np.stack((key, start, end))), axis=1)
        self._open = rows[:, rows[2] > start[-1]]
        keys, change = np.tile(rows[0], 2), np.repeat((1, -1), rows.shape[1])
        order = np.lexsort((change, rows[1:].reshape(-1), keys))
        np.maximum.at(self.peak, keys[order], change[order].cumsum())

    def mean(self, key: int) -> float:
        return int(self._lengths[key]) / int(self._cover.total[key])


class Bins:
    """For each key, amounts spread evenly over intervals and summed in equal bins of time."""

    def __init__(self, keys: int, bins: int, span: int) -> None:
        self._width = max(span, 1) / bins
        self._ends = np.zeros((keys, bins + 1))
        self._rate_changes = np.zeros((keys, bins + 1))

    def add(self, key: Ints, start: Ints, end: Ints, amount: Ints) -> None:
        left, right = start / self._width, end / self._width
        last_bin = self._ends.shape[1] - 2
        first, last = (np.minimum(edge.astype(np.int64), last_bin) for edge in (left, right))
        inside = first == last
        np.add.at(self._ends, (key[inside], first[inside]), amount[inside])
        key, left, right, first, last, amount = (
            column[~inside] for column in (key, left, right, first, last, amount)
        )
        rate = amount / (right - left)
        np.add.at(self._ends, (key, first), rate * (first + 1 - left))
        np.add.at(self._ends, (key, last), rate * (right - last))
        middle = last > first + 1
        np.add.at(self._rate_changes, (key[middle], first[middle] + 1), rate[middle])
        np.add.at(self._rate_changes, (key[middle], last[middle]), -rate[middle])

    @property
    def per_nanosecond(self) -> NDArray[np.float64]:
        sums = (self._ends + self._rate_changes.cumsum(axis=1))[:, :-1]
        return np.asarray(np.maximum(sums, 0) / self._width)


def stable_order(key: Ints) -> Ints:
    # NumPy sorts 16-bit keys by radix, several times faster.
    small = key.max(initial=0) < 1 << 16
    return np.argsort(key.astype(np.uint16) if small else key, kind="stable")


def choose(columns: Columns, rows: Flags | Ints, names: Collection[str]) -> Columns:
    places = np.flatnonzero(rows) if rows.dtype == bool else rows
    return {name: column.take(places) for name, column in columns.items() if name in names}
