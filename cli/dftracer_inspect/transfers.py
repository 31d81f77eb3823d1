"""How each data file was read, or written: in what sizes, in what order, and how often over."""

from __future__ import annotations

import numpy as np

from . import spill
from .intervals import Flags

# sweep.c has the same.
SMALL = 32 << 10


class Transfers:
    """The sweep fills it. Each array has an entry for each file."""

    def __init__(self, op: int, files: int) -> None:
        self.op, self.table, self.totals = op, spill.zeros((12, files)), np.zeros(2, np.int64)
        # `follows` counts calls after another of the same thread and file, `jumps` those elsewhere.
        self.small, self.small_ns, self.small_bytes, self.follows, self.jumps = self.table[:5]
        self.jump_ns, self.jump_bytes, self.placed_bytes, self.placed_ns = self.table[5:9]
        self.highest, self.lowest, self._has_sums = self.table[9:]
        self.lowest[:] = np.iinfo(np.int64).max

    @property
    def total(self) -> int:
        return int(self.totals[0])

    @property
    def total_bytes(self) -> int:
        return int(self.totals[1])

    @property
    def summed(self) -> Flags:
        return np.asarray(self._has_sums > 0)
