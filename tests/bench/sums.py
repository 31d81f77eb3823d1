"""What opens, closes and calls by path cost when they are summed, beside a full trace of them."""

import argparse
import os
from functools import partial

from contenders import LOOP, require, service_cpu_ns, take_traces
from measure import goal, interleave, ratios, spread
from paired import RELEASED, Case, open_track
from released.recordings import RELEASED_CTL, RELEASED_DAEMON
from support.tracer import CTL, DAEMON, Service
from syscalls import SMALL_FILE, added_goal

STAT = Case("stat by path", "stats", "data/small", 1000, 1)
# For the daemon alone. A burst is here the passes of a whole run.
WHOLE_RUNS = (
    Case("a small file that is read once", "once", "data/once", 20_000, 4),
    Case("a small file that is read 20 times", "files", "data/small", 20_000, 4),
    Case("stat by path", "stats", "data/small", 60_000, 1),
)
SUMMED, SUMMARY = " --aggregate 1s", " --summary"
OURS = ("modern", "portable")


def job(track):
    """Each call must still be timed, so no sum can cost less than the floor, less its record."""
    names = [who + flags for who in (*OURS, *RELEASED) for flags in ("", SUMMED)]
    for case in (SMALL_FILE, STAT):
        figures = track.compare(case, ["floor", *names])
        for who in OURS:
            for against in (who, f"released {who}"):
                added_goal(figures, f"time added to {case.title}", who + SUMMED, against, 0.5)


def daemon_ns(track, services, case, name):
    """The CPU time of the service and its agent, for one pass. As at a site, with no data dir."""
    who, dashes, flags = name.partition(" --")
    service = services[who]
    command = [RELEASED_CTL if who in RELEASED else CTL, "run", "-q", "-o", "out/t"]
    command += [*(dashes + flags).split(), "--", LOOP, case.loop, case.path, case.burst]
    before = service_cpu_ns(service)
    track.tracer.call(*command, env={"DFTRACER_SOCKET": str(service.socket)})
    spent = service_cpu_ns(service) - before
    require(take_traces(track.tracer)[1], case.burst * case.events, name)
    return spent / case.burst


def daemon(track):
    """Its work is the same under every variant."""
    folder = track.tracer.data / "once"
    folder.mkdir()
    for index in range(WHOLE_RUNS[0].burst):
        os.link(track.tracer.data / "small" / str(index % 1000), folder / str(index))
    daemons = {"modern": DAEMON, **dict.fromkeys(RELEASED[:1], RELEASED_DAEMON)}
    services = {
        who: track.stack.enter_context(Service("modern", daemon=program))
        for who, program in daemons.items()
    }
    names = [who + flags for who in services for flags in ("", SUMMED)] + ["modern" + SUMMARY]
    names = [name for name in names if not track.only or name in track.only]
    for case in WHOLE_RUNS:
        contenders = {name: partial(daemon_ns, track, services, case, name) for name in names}
        runs = interleave(contenders, max(3, track.rounds // 8))
        print(f"\n{case.title}: ns of the daemon's CPU; runs of {case.burst:,}")
        for name, each in runs.items():
            print(f"{name:32}{format(spread(each), ',.0f'):>28}")
        for name in ("modern" + SUMMED, "modern" + SUMMARY):
            for against in services:
                if name in runs and against in runs:
                    measure = f"the daemon's time for {case.title}, {name}, of {against}'s in full"
                    goal(measure, 0.5, ratios(runs[name], runs[against]))


def main():
    parts = {part.__name__: part for part in (job, daemon)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=parts)
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--only", help="contenders, with commas between them")
    options = parser.parse_args()
    for name in [options.part] if options.part else parts:
        with open_track(options.rounds, options.only and options.only.split(",")) as track:
            parts[name](track)


if __name__ == "__main__":
    main()
