"""Records the jobs with planted causes, asks `why` of each, and fails if a goal is missed."""

from __future__ import annotations

import argparse
import sys
import traceback
from pathlib import Path

from cases import BY_NAME, CASES, Case
from in_guest import record_in_guest
from recording import MODES, Recorder, compile_libraries
from scores import HEADER, Score, goals, row, score

RESULTS = "## Results\n"
MISSES = """\
These are the recordings in which the cause, its share or the verdict was wrong:

| Job | Under | What happens | Planted | Found |
|---|---|---|---|---|"""


def record(wanted: list[tuple[Case, str, Path]]) -> None:
    if any(case.libraries for case, _, _ in wanted):
        compile_libraries()
    with Recorder() as recorder:
        for case, mode, kept in wanted:
            if not case.cgroup:
                print(f"Recording {kept.name}", file=sys.stderr)
                try:
                    recorder.record(case, mode, kept)
                except AssertionError:
                    traceback.print_exc()
                    (kept / "laps").unlink(missing_ok=True)
    if in_guest := [one for one in wanted if one[0].cgroup]:
        record_in_guest(in_guest)


def summary(scores: list[Score]) -> list[str]:
    times = sorted(score.seconds for score in scores)
    lines = [
        figure + ("" if met else " **That misses the goal.**") for figure, met in goals(scores)
    ]
    lines.append(
        f"The median answer took {times[len(times) // 2]:.1f} s, and the slowest {times[-1]:.1f} s."
    )
    return [f"- {line}" for line in lines]


def miss(score: Score) -> str:
    case = score.case
    planted = f"{case.kind or 'none'}, {score.lost:.0%}"
    found = f"{score.found}, {score.share:.0%}" if score.found else "none"
    return (
        f"| `{case.name}` | {score.mode} | {case.story}. | {planted} | {found}; {score.verdict} |"
    )


def publish(page: Path, scores: list[Score]) -> None:
    """Replaces the page from its results on."""
    lines = [page.read_text().partition(RESULTS)[0] + RESULTS, *summary(scores), ""]
    if misses := [miss(score) for score in scores if score.faults]:
        lines += [MISSES, *misses, ""]
    page.write_text("\n".join(lines))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps each recording, as JOB.MODE")
    parser.add_argument("--only", nargs="+", choices=BY_NAME, metavar="JOB")
    parser.add_argument("--mode", choices=MODES)
    parser.add_argument("--page", type=Path, help="a page whose results to replace")
    parser.add_argument("--again", action="store_true", help="ask again of the kept recordings")
    options = parser.parse_args()
    wanted = [
        (case, mode, options.folder / f"{case.name}.{mode}")
        for case in (map(BY_NAME.get, options.only) if options.only else CASES)
        for mode in ([options.mode] if options.mode else MODES)
    ]
    if not options.again:
        record(wanted)
    scores, missing = [], []
    print(HEADER)
    for case, mode, kept in wanted:
        if (kept / "laps").exists():
            scores.append(score(case, mode, kept))
            print(row(scores[-1]), flush=True)
        else:
            missing.append(kept.name)
    if scores:
        print("", *summary(scores), sep="\n")
        (options.folder / "results.md").write_text("\n".join([HEADER, *map(row, scores), ""]))
    if missing:
        sys.exit(f"Not recorded: {', '.join(missing)}")
    if options.page:
        publish(options.page, scores)
    return 0 if all(met for _, met in goals(scores)) else 1


if __name__ == "__main__":
    sys.exit(main())
