"""Divides the critical path among stretches of time, for `diff` and the report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .why import Segment
from .why.result import OWN_WORK, UNKNOWN

Floats = NDArray[np.float64]

MOST_NAMES = 50
KIND_NAMES = {OWN_WORK: "own work", UNKNOWN: "not known"}


def kind_name(kind: str) -> str:
    return KIND_NAMES.get(kind, kind)


def time_between(
    path: Sequence[Segment], names: Sequence[str | None], edges: Floats
) -> dict[str, Floats]:
    """The seconds from each edge to the next, for the commonest of the segments' `names`."""
    if not path:
        return {}
    times = np.array([path[0].start_s, *(segment.end_s for segment in path)])
    lengths, named = np.diff(times), np.array(names, dtype=object)
    totals: Counter[str] = Counter()
    for name, inside in zip(names, np.diff(times.clip(edges[0], edges[-1]))):
        if name is not None and inside > 0:
            totals[name] += inside
    return {
        name: np.diff(np.interp(edges, times, np.append(0, np.cumsum(lengths * (named == name)))))
        for name, _ in totals.most_common(MOST_NAMES)
    }
