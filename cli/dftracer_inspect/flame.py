"""The critical path's stacks as the boxes of a flame graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from .stretches import kind_name
from .trace import Row
from .units import printable, seconds
from .why import Period, Segment
from .why.frames import Frame, Stack, Stacks

LEAST_SHARE = 0.001
DEEPEST = 24


@dataclass
class _Node:
    seconds: float = 0.0
    own: bool = False
    children: dict[str, _Node] = field(default_factory=lambda: defaultdict(_Node))


def _library(frame: Frame) -> str:
    return (frame.module or "").split("/")[0] if frame.is_python else frame.place


def _shortened(stack: Stack) -> list[tuple[str, bool]]:
    """Each frame, and whether it is the user's. Of a library's frames, the first and last."""
    frames, own = stack.frames, set(stack.own_frames)
    if python := [n for n, frame in enumerate(frames) if frame.is_python]:
        # The interpreter's own frames, and those that led from one Python function to the next.
        frames = [
            frame
            for n, frame in enumerate(frames)
            if (frame.is_python and not frame.place.startswith("<frozen importlib"))
            or (n > python[-1] and not frame.place.startswith(("python3", "libpython")))
        ]
    kept = []
    named = (frame for frame in frames if frame.function != "??" or frame is frames[-1])
    for library, group in groupby(named, lambda frame: None if frame in own else _library(frame)):
        run = list(group)
        kept += run if library is None or len(run) < 3 else [run[0], run[-1]]
    shown = [(str(frame), frame in own) for frame in kept]
    if len(shown) > DEEPEST:
        shown[DEEPEST // 2 : -DEEPEST // 2 + 1] = [("...", False)]
    return shown


def boxes(path: Sequence[Segment], period: Period) -> list[Row]:
    """The first row is the kinds. `left` and `width` are shares of the period."""
    times: dict[tuple[str, str | None], float] = defaultdict(float)
    for segment in path:
        inside = min(segment.end_s, period.end_s) - max(segment.start_s, period.start_s)
        if inside > 0:
            times[segment.kind, segment.stack] += inside
    if not any(stack for _, stack in times):
        return []
    stacks, root, whole = Stacks(), _Node(), sum(times.values())
    for (kind, text), time in times.items():
        node = root
        for name, own in [(kind, False), *_shortened(stacks.of(text))]:
            node = node.children[name]
            node.seconds, node.own = node.seconds + time, own

    def place(parent: _Node, depth: int, left: float, kind: str) -> Iterator[Row]:
        for name, node in sorted(parent.children.items(), key=lambda pair: -pair[1].seconds):
            if (width := node.seconds / whole) >= LEAST_SHARE:
                yield {
                    "name": printable(name if depth else kind_name(name)),
                    "time": f"{seconds(node.seconds)}, {width:.1%}",
                    "kind": kind or name,
                    "own": node.own,
                    "depth": depth,
                    "left": left,
                    "width": width,
                }
                yield from place(node, depth + 1, left, kind or name)
            left += width

    return list(place(root, 0, 0.0, ""))
