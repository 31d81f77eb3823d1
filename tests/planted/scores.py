"""Sets what `why` says of a recording beside what the job measured."""

from __future__ import annotations

import gzip
import json
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from cases import Case
from support.tracer import BIN

POINTS = 0.10
FIRST_IN = 0.90


@dataclass
class Score:
    case: Case
    mode: str
    lost: float  # the share, by the job's own clock
    verdict: str
    found: str | None  # the kind of the first cause
    share: float  # of all the causes of that kind
    seconds: float
    contention: float = 0  # what `why` puts down to waiting for a CPU

    @property
    def named(self) -> bool:
        return self.found == self.case.kind

    @property
    def faults(self) -> list[str]:
        if not self.named:
            return ["cause"]
        off = self.case.kind and abs(self.share - self.lost) > POINTS
        return ["share"] * bool(off) + ["verdict"] * (self.verdict != self.case.verdict)


def _recorded_span(traces: Path) -> tuple[float, float]:
    times = []
    for path in traces.iterdir():
        with gzip.open(path) as lines:
            times += [json.loads(line)["ts"] for line in lines if b'"cat":"dftracer"' in line
                      and b'"ph":"X"' in line]  # fmt: skip
    return min(times) / 1e6, max(times) / 1e6


def lost_share(case: Case, mode: str, kept: Path) -> float:
    """Of what was recorded. `run` leaves out the start and the end, unless the cause is there."""
    laps = [tuple(map(float, line.split())) for line in (kept / "laps").read_text().splitlines()]
    since, until = _recorded_span(kept / "traces")
    if case.hangs:
        laps.append((laps[-1][1], until, until - laps[-1][1]))
    if mode == "run" and not case.start_up:
        since, until = laps[0][0], laps[-1][1]
    lost = sum(
        seconds * (min(end, until) - max(start, since)) / (end - start)
        for start, end, seconds in laps
        if min(end, until) > max(start, since)
    )
    return max(lost, 0) / (until - since)


def score(case: Case, mode: str, kept: Path) -> Score:
    """Leaves the answer in `kept`, as `why.json`."""
    began = time.monotonic()
    command = [BIN / "dftracer-inspect", "why", "--json", kept / "traces"]
    result = subprocess.run(command, capture_output=True, text=True)
    seconds = time.monotonic() - began
    (kept / "why.json").write_text(result.stdout or result.stderr)
    lost = lost_share(case, mode, kept)
    if result.returncode:
        return Score(case, mode, lost, "failed", "no answer", 0, seconds)
    answer = json.loads(result.stdout)
    found = answer["causes"][0]["kind"] if answer["causes"] else None
    share = sum(cause["share"] for cause in answer["causes"] if cause["kind"] == found)
    contention = answer["time"].get("cpu_contention", 0)
    return Score(case, mode, lost, answer["verdict"], found, share, seconds, contention)


def goals(scores: list[Score]) -> list[tuple[str, bool]]:
    """Each goal's figure in words, and whether it is met."""
    lines = []
    for mode in sorted({score.mode for score in scores}):
        planted = [score for score in scores if score.mode == mode and score.case.kind]
        healthy = [score for score in scores if score.mode == mode and not score.case.kind]
        named = [score for score in planted if score.named]
        close = [score for score in named if "share" not in score.faults]
        spared = [score for score in healthy if score.named]
        for what, good, whole, needed in (
            ("the planted cause is first", named, planted, FIRST_IN),
            ("it is first and its share is within 10 points", close, planted, FIRST_IN),
            ("a healthy job gets no cause", spared, healthy, 1),
        ):
            if whole:
                figure = f"{len(good)} of {len(whole)} ({len(good) / len(whole):.0%})"
                lines.append(
                    (f"Under `{mode}`, {what} in {figure}.", len(good) >= needed * len(whole))
                )
    return lines


HEADER = """\
| Job | Under | Planted | Lost | Found first | Share | CPU | Verdict | Answer | Miss |
|---|---|---|--:|---|--:|--:|---|--:|---|"""


def row(score: Score) -> str:
    cells = [
        f"`{score.case.name}`",
        score.mode,
        score.case.kind or "none",
        f"{score.lost:.0%}",
        score.found or "none",
        f"{score.share:.0%}" if score.found else "",
        f"{score.contention:.0%}",
        score.verdict,
        f"{score.seconds:.1f} s",
        ", ".join(f"**{fault}**" for fault in score.faults),
    ]
    return f"| {' | '.join(cells)} |"
