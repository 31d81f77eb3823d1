"""Interleaved repeats, ratios with their spread, and the table of goals."""

import math
import random
import statistics
from typing import NamedTuple

from support.tracer import BUILD


def interleave(contenders, repeats):
    """Runs each once a round, in a shuffled order, so that a slow spell hits all alike."""
    results = {name: [] for name in contenders}
    for seed in range(repeats):
        for name in random.Random(seed).sample(list(contenders), len(contenders)):
            results[name].append(contenders[name]())
    return results


class Spread(NamedTuple):
    """A median, and its distribution-free 95% interval."""

    median: float
    low: float
    high: float

    def __format__(self, spec):
        if self.low == self.high:
            return f"{self.median:{spec}}"
        return f"{self.median:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def spread(values):
    values = sorted(values)
    rank = max(0, int(len(values) / 2 - 0.98 * math.sqrt(len(values))))
    return Spread(statistics.median(values), values[rank], values[-1 - rank])


def ratios(ours, theirs, base=None):
    """Round by round. With a base, of what each adds to it."""
    base = base or [0] * len(ours)
    return spread((a - zero) / (b - zero) for a, b, zero in zip(ours, theirs, base))


def goal(measure, limit, reached, portable=None, preemptible=None, spec=".2f", within_noise=False):
    """Adds a row to the table that `make bench` ends with. Every limit is an upper one."""
    verdict = "met   " if (reached.low if within_noise else reached.median) <= limit else "MISSED"
    row = f"{verdict} {measure}: {reached:{spec}}; goal {limit:{spec}}"
    row += ", within the noise" if within_noise else ""
    row += f"; portable {portable:{spec}}" if portable else ""
    row += f"; preemptible {preemptible:{spec}}" if preemptible else ""
    print(row, flush=True)
    with (BUILD / "goals.txt").open("a") as table:
        print(row, file=table)
