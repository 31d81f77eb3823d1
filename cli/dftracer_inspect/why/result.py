"""What `explain` answers. Times are seconds from the start of the trace."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

# The keys of `time` that are no cause.
OWN_WORK = "own_work"
UNKNOWN = "unknown"

# The names of periods.
WHOLE, START_UP, STEADY, STALL = "whole run", "start-up", "steady state", "stall"

LEAST_CAUSE = 0.05
LEAST_SLOW = 0.10


@dataclass
class Cause:
    kind: str
    share: float
    seconds: float
    evidence: str
    remedy: str
    host: str | None = None
    pid: int | None = None
    rank: int | None = None
    file: str | None = None
    stack: str | None = None
    holder_pid: int | None = None
    # The user's own frame, as `function (file:line)`.
    code: str | None = None
    # The innermost of the program's own regions, if it marks any.
    region: str | None = None
    # The sentences of `evidence`, of which the first names the cause.
    lines: list[str] = field(default_factory=list)


@dataclass
class Period:
    name: str
    start_s: float
    end_s: float
    # Shares by kind, which add up to 1.
    time: dict[str, float]
    causes: list[Cause]

    @property
    def length_s(self) -> float:
        return self.end_s - self.start_s

    @property
    def lost(self) -> float:
        """The share of all its causes."""
        return sum(cause.share for cause in self.causes)


@dataclass
class Steps:
    # "regions", "hand-offs" or "stacks". The last misses a step whose fetch was too quick to see.
    source: str
    starts_s: list[float]
    durations_s: list[float]
    # What each step waited for data.
    waits_s: list[float]

    @property
    def count(self) -> int:
        return len(self.starts_s)

    @property
    def median_s(self) -> float:
        return sorted(self.durations_s)[self.count // 2]

    @property
    def data_wait_share(self) -> float:
        """Leaves out the first step, which also waits for the loader to start."""
        first = self.count > 1
        return sum(self.waits_s[first:]) / (sum(self.durations_s[first:]) or 1)


@dataclass
class Segment:
    """A stretch of the critical path. Segments follow one another without a gap."""

    start_s: float
    end_s: float
    kind: str
    host: str
    pid: int
    tid: int
    stack: str | None


@dataclass
class Explanation:
    verdict: str
    headline: str
    # The period that the verdict is about.
    judged: Period
    startup: Period | None
    steady: Period | None
    steps: Steps | None
    path: list[Segment]
    # False if the trace leaves so much open that `healthy` only means that no cause was found.
    conclusive: bool
    notes: list[str]

    @property
    def time(self) -> dict[str, float]:
        return self.judged.time

    @property
    def causes(self) -> list[Cause]:
        return self.judged.causes

    def as_json(self) -> dict[str, Any]:
        """Everything but the path, and the single steps."""
        judged, steps = _period(self.judged), self.steps
        return {
            "verdict": self.verdict,
            "headline": self.headline,
            "conclusive": self.conclusive,
            "time": judged.pop("time"),
            "causes": judged.pop("causes"),
            "period": judged,
            "startup": self.startup and _period(self.startup),
            "steady": self.steady and _period(self.steady),
            "steps": steps
            and {
                "count": steps.count,
                "median_s": steps.median_s,
                "data_wait_share": steps.data_wait_share,
                "source": steps.source,
            },
            "notes": self.notes,
        }


def _period(period: Period) -> dict[str, Any]:
    fields = asdict(period)
    fields["causes"] = [
        {key: value for key, value in cause.items() if value is not None and key != "lines"}
        for cause in fields["causes"]
    ]
    return fields
