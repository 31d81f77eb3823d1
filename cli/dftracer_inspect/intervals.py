"""Interval arithmetic over batches that arrive in order of start, in memory that does not grow."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .compiled import Table, library

Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Columns = dict[str, Any]


class Cover:
    """For each key, the length of the union of its intervals."""

    def __init__(self, keys: int) -> None:
        self._table = np.zeros((2, keys), np.int64)
        self.total = self._table[0]

    def add(self, key: Ints, start: Ints, end: Ints) -> None:
        if len(key) and (key.min() < 0 or key.max() >= len(self.total)):
            raise IndexError("no such key")
        intervals = np.array((key, start, end), np.int64)
        library().add_cover(Table.of(self._table), Table.of(intervals))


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
        # NumPy is many times faster with one index, and with no type to convert.
        cells = key * self._ends.shape[1] + first
        np.add.at(self._ends.reshape(-1), cells, (amount * inside).astype(float))
        across = np.flatnonzero(~inside)
        key, first, last, amount = (column[across] for column in (key, first, last, amount))
        left, right = left[across], right[across]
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


def choose(columns: Columns, rows: Flags | Ints, names: Collection[str]) -> Columns:
    places = np.flatnonzero(rows) if rows.dtype == bool else rows
    return {name: column.take(places) for name, column in columns.items() if name in names}
