"""What tracing adds to file calls, and to everybody else's."""

import argparse
from functools import partial

from contenders import LOOP, open_arena
from measure import goal, interleave, ratios, spread
from paired import EVERYONE, RELEASED, YARDSTICKS, Case, open_track
from support.tracer import VARIANTS

PREAD = Case("cached 4 KiB pread", "pread", "data/big", 2048, 1, upstream_events=1)
SMALL_FILE = Case("open, fstat, read and close", "files", "data/small", 400, 4, upstream_events=3)


def added_goal(figures, measure, name, against, limit, of="added"):
    """A row for one contender against another, if both ran."""
    if name in figures and against in figures:
        ours, theirs = (getattr(figures[each], of) for each in (name, against))
        whose = against + ("'" if against.endswith("s") else "'s")
        goal(f"{measure}, {name}, of {whose}", limit, ratios(ours, theirs), spec=".3f")


def no_worse_than_released(figures, measure):
    for released in RELEASED:
        added_goal(figures, measure, released.split()[-1], released, 1)


def show_yardsticks(figures):
    """No tracer on these hooks can do better."""
    for name in YARDSTICKS:
        if name in figures and "DFTracer" in figures:
            ratio = ratios(figures[name].added, figures["DFTracer"].added)
            print(f"       the same for {name}, of DFTracer's: {ratio:.3f}")


def size_goal(figures, measure, case):
    if "portable" in figures and "DFTracer" in figures:
        ratio = figures["portable"].size / figures["DFTracer"].size
        goal(f"{measure}, of DFTracer's", 1, spread([ratio * case.upstream_events / case.events]))


def preads(track):
    figures = track.compare(PREAD, EVERYONE)
    measure = "time added to a pread"
    added_goal(figures, measure, "modern", "floor", 1.25)
    added_goal(figures, measure, "portable", "floor", 1.6)
    added_goal(figures, measure, "modern", "DFTracer", 1 / 20)
    added_goal(figures, measure, "portable", "DFTracer", 1 / 20)
    show_yardsticks(figures)
    no_worse_than_released(figures, measure)
    size_goal(figures, "bytes an event for preads", PREAD)


def small_files(track):
    figures = track.compare(SMALL_FILE, EVERYONE)
    measure = "time added to a small file"
    added_goal(figures, measure, "modern", "DFTracer", 1 / 10)
    added_goal(figures, measure, "portable", "DFTracer", 1 / 10)
    show_yardsticks(figures)
    no_worse_than_released(figures, measure)
    size_goal(figures, "bytes an event for small files", SMALL_FILE)


def bystanders(track):
    neighbour = Case(
        "an unrecorded neighbour's getppid", "getppid", "-", 4096, 0, is_recorded=False
    )
    outside = Case("pread outside the data dirs", "pread", "outside", 2048, 0)
    for case, limit in ((neighbour, 1.15), (outside, 1.25)):
        figures = track.compare(case, ("empty hooks", *VARIANTS))
        for name in ("modern", "portable"):
            added_goal(figures, f"time of {case.title}", name, "empty hooks", limit, of="whole")


def io_uring(track):
    case = Case("io_uring read, cached 4 KiB", "uring", "data/big", 2048, 1)
    figures = track.compare(case, (*VARIANTS, *RELEASED))
    for released in RELEASED:
        added_goal(figures, "time added to an io_uring read", released.split()[-1], released, 0.5)


def layers(track):
    """The other tracers see none of these, and none of io_uring's."""
    track.compare(Case("AIO read, cached 4 KiB", "aio", "data/big", 2048, 1), VARIANTS)


def whole_runs(_):
    """From a program's start to its end: for CPU time, and for the tools that cannot take turns."""
    with open_arena() as arena:
        for case, passes in ((PREAD, 300_000), (SMALL_FILE, 50_000)):
            command = [LOOP, case.loop, case.path, passes]
            ours = partial(arena.ours, command, passes * case.events)
            contenders = {
                **{name: partial(ours, name) for name in ("modern", "portable")},
                "DFTracer": partial(arena.upstream, command, passes * case.upstream_events),
                "bpftrace": partial(arena.bpftrace, command),
                "strace": partial(arena.strace, command, passes),
            }
            cpu = compare_runs(arena, case.title, command, contenders)
            if case is PREAD:
                added = (
                    ratios(cpu[name], cpu["DFTracer"], cpu["untraced"]) for name in VARIANTS[:2]
                )
                goal("CPU added to a pread, the daemon's included, of DFTracer's", 1 / 4, *added)
        command = [LOOP, "faults", "data/big", 100_000]
        ours = partial(arena.ours, command, command[-1])
        contenders = {name: partial(ours, name, "--layers", "faults") for name in VARIANTS[:2]}
        compare_runs(arena, "minor page fault", command, contenders)


def compare_runs(arena, title, command, contenders):
    """Prints a table, and returns each run's CPU time by contender."""
    runs = interleave({"untraced": partial(arena.plain, command), **contenders}, 3)
    cpu = {name: [run.cpu_ns / command[-1] for run in each] for name, each in runs.items()}
    print(f"\n{title}: whole runs of {command[-1]:,}\n{'':26}{'ns':>32}{'CPU ns':>10}")
    for name, each in runs.items():
        ns = format(spread(run.ns for run in each), ",.0f")
        print(f"{name:26}{ns:>32}{spread(cpu[name]).median:10,.0f}")
    return cpu


def main():
    parts = {
        part.__name__: part
        for part in (preads, small_files, bystanders, io_uring, layers, whole_runs)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--rounds", type=int, default=80)
    parser.add_argument("--only", help="contenders, with commas between them")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {min(unknown)}")
    with open_track(options.rounds, options.only and options.only.split(",")) as track:
        for chosen in options.parts or ("preads", "small_files"):
            parts[chosen](track)


if __name__ == "__main__":
    main()
