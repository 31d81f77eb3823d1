"""How each data file was read, or written: in what sizes, in what order, and how often over."""

from __future__ import annotations

import numpy as np

from . import spill
from .intervals import Columns, Flags, choose, stable_order

SMALL = 32 << 10


class Transfers:
    """Takes the sweep's batches. Each array has an entry for each file."""

    def __init__(self, op: int, is_data: Flags) -> None:
        self.op, files = op, len(is_data)
        # The last entry answers for the file -1.
        self._is_data = np.append(is_data, False)
        # `follows` counts calls after another of the same thread and file, `jumps` those elsewhere.
        self.small, self.small_ns, self.small_bytes, self.follows, self.jumps, self.jump_ns = (
            spill.zeros(files) for _ in range(6)
        )
        self.jump_bytes, self.placed_bytes, self.placed_ns, self.highest = (
            spill.zeros(files) for _ in range(4)
        )
        self.lowest = spill.zeros(files)
        self.lowest[:] = np.iinfo(np.int64).max
        self.total = self.total_bytes = 0
        self.summed = np.zeros(files, bool)

    def add(self, calls: Columns) -> None:
        rows = np.flatnonzero((calls["op"] == self.op) & (calls["size"] > 0))
        rows = rows[self._is_data[calls["file"][rows]]]
        if "calls" in calls:
            sums = choose(calls, rows, {"file", "size", "duration", "calls", "small"})
            self._count(sums, sums["small"] > 0)
            self.summed[sums["file"]] = True
            return
        rows = rows[stable_order(calls["file"][rows])]
        rows = rows[stable_order(calls["thread"][rows])]
        whole = choose(calls, rows, {"file", "thread", "offset", "size", "duration"})
        file, thread, size = whole["file"], whole["thread"], whole["size"]
        follows = np.zeros(len(rows), bool)
        follows[1:] = (file[1:] == file[:-1]) & (thread[1:] == thread[:-1])
        # What is left after a large piece, as at the end of a file, could not have been larger.
        rest = follows & (np.roll(size, 1) >= SMALL) & (whole["offset"] != 0)
        self._count(whole, (size < SMALL) & ~rest)
        placed = whole["offset"] >= 0
        self._add_placed(whole if placed.all() else choose(whole, placed, whole.keys()))

    def _count(self, calls: Columns, is_small: Flags) -> None:
        count = calls.get("calls", np.ones_like(calls["file"]))
        self.total += int(count.sum())
        self.total_bytes += int(calls["size"].sum())
        small = np.flatnonzero(is_small)
        file = calls["file"][small]
        np.add.at(self.small, file, count[small])
        np.add.at(self.small_ns, file, calls["duration"][small])
        np.add.at(self.small_bytes, file, calls["size"][small])

    def _add_placed(self, calls: Columns) -> None:
        file, thread, offset, size = (calls[name] for name in ("file", "thread", "offset", "size"))
        np.add.at(self.placed_bytes, file, size)
        np.add.at(self.placed_ns, file, calls["duration"])
        np.minimum.at(self.lowest, file, offset)
        np.maximum.at(self.highest, file, offset + size)
        follows = 1 + np.flatnonzero((file[1:] == file[:-1]) & (thread[1:] == thread[:-1]))
        # Going back to the beginning starts a new pass.
        jumps = follows[(offset[follows] != (offset + size)[follows - 1]) & (offset[follows] > 0)]
        np.add.at(self.follows, file[follows], 1)
        np.add.at(self.jumps, file[jumps], 1)
        np.add.at(self.jump_ns, file[jumps], calls["duration"][jumps])
        np.add.at(self.jump_bytes, file[jumps], size[jumps])
