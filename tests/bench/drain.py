"""The daemon alone, on rings that a job has filled. Usage: drain.py [--rounds N] [PART...]"""

import argparse
import os
import signal
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from contenders import LOOP, PROGRAMS, make_data, require, take_traces, upstream_env
from measure import goal, interleave, ratios, spread
from released.recordings import RELEASED_CTL, RELEASED_DAEMON
from support.tracer import CTL, DAEMON, Service, Tracer

FILL = PROGRAMS / "fill_ring"
RUN = ("run", "-q", "-o", "out/t", "-d", "data", "--")
READS, FILES, THREADS = 800_000, 40_000, 8
PREADS = (f"pread data/big {READS}", READS)
SMALL_FILES = (f"files data/once {FILES}", 4 * FILES)
RELEASED_NS, GOAL_NS = 239, 150


class Drained(NamedTuple):
    """All for one event."""

    ns: float  # until the recording has ended, and its trace is complete
    cpu_ns: float  # of the daemon, without its agent
    busiest_ns: float  # of that shard's CPU time
    size: float


def shard_times(pid):
    tasks = Path(f"/proc/{pid}/task")
    for task in tasks.iterdir():
        try:
            if (task / "comm").read_text() == "dft-shard\n":
                yield task.name, int((task / "schedstat").read_text().split()[0])
        except OSError:  # some other thread has ended
            pass


def drain(tracer, service, ctl, load, threads=1):
    """The job fills a ring while the daemon is stopped. Then the daemon runs alone."""
    arguments, events = load
    pid, env = service.process.pid, {"DFTRACER_SOCKET": str(service.socket)}
    clock = ~pid << 3 | 2  # as clock_getcpuclockid makes it
    script = f"echo; read go; {FILL} {arguments} {threads}; read go"
    job = tracer.spawn(ctl, *RUN, "sh", "-c", script, env=env)
    job.stdout.readline()
    service.process.send_signal(signal.SIGSTOP)
    print(file=job.stdin)
    job.stdout.readline()
    job.stdin.close()
    shards, cpu_ns, start = dict(shard_times(pid)), time.clock_gettime_ns(clock), time.time_ns()
    service.process.send_signal(signal.SIGCONT)
    job.wait()
    elapsed, cpu_ns = time.time_ns() - start, time.clock_gettime_ns(clock) - cpu_ns
    busiest = max(ns - shards[task] for task, ns in shard_times(pid))
    size, recorded = take_traces(tracer)
    require(recorded, events, "dftracerd")
    return Drained(*(total / events for total in (elapsed, cpu_ns, busiest, size)))


def compare(title, contenders, rounds):
    """Returns a Drained of lists for each."""
    runs = {name: Drained(*zip(*all)) for name, all in interleave(contenders, rounds).items()}
    print(f"\n{title:28}{'ns an event':24}{'of CPU':24}{'of the busiest shard':24}bytes")
    for name, run in runs.items():
        times = "".join(f"{spread(values):.0f}".ljust(24) for values in run[:3])
        print(f"{name:28}{times}{spread(run.size).median:.1f}")
    return runs


def serve(stack, shards, cpus=None, daemon=DAEMON):
    config = f"ring_size: 128M\nshards: {shards}\n" + (f"cpus: {cpus}" if cpus is not None else "")
    return stack.enter_context(Service(config=config, daemon=daemon))


def one_core(tracer, stack, rounds):
    core = min(os.sched_getaffinity(0))
    builds = {"today": (serve(stack, 1, core), CTL)}
    if RELEASED_DAEMON.exists():
        builds["released"] = (serve(stack, 1, core, RELEASED_DAEMON), RELEASED_CTL)
    for title, load, limit in (
        ("preads", PREADS, GOAL_NS / RELEASED_NS),
        ("small files read once", SMALL_FILES, 1),
    ):
        contenders = {name: partial(drain, tracer, *each, load) for name, each in builds.items()}
        today, *released = compare(title, contenders, rounds).values()
        if load is PREADS:
            goal("ns from a ring record to gzip on disk", GOAL_NS, spread(today.ns), spec=".0f")
        for old in released:
            goal(
                f"the daemon's time for {title}, of the release's", limit, ratios(today.ns, old.ns)
            )
            print(f"       its CPU time: {ratios(today.cpu_ns, old.cpu_ns):.2f}")


def shards(tracer, stack, rounds):
    """With more shards than cores, the busiest one's time says what more cores would allow."""
    services = {count: serve(stack, count) for count in (1, 2, 8)}
    for title, load, most in (("preads", PREADS, 5), ("small files", SMALL_FILES, 3)):
        contenders = {
            f"shards: {count}": partial(drain, tracer, service, CTL, load, THREADS)
            for count, service in services.items()
        }
        one, two, many = compare(
            f"{title}, {THREADS} threads", contenders, min(rounds, most)
        ).values()
        faster, serial = ratios(two.ns, one.ns), ratios(many.busiest_ns, one.busiest_ns)
        if load is PREADS:
            goal("time to drain one process with 2 shards, of that with 1", 0.65, faster)
            goal("the busiest of 8 shards' CPU time, of a lone shard's", 0.33, serial)
        else:
            print(f"2 shards take {faster:.2f} of the time, and the busiest of 8 {serial:.2f}")


def sizes(tracer, stack, rounds):
    """DFTracer has no fstat, so it has three events for a small file to our four."""
    env = {"DFTRACER_SOCKET": str(serve(stack, 1).socket)}

    def ours(*command):
        tracer.run(*command, env=env)
        return take_traces(tracer)

    def theirs(*command):
        tracer.out.mkdir()
        tracer.call(*command, env=upstream_env(tracer.out))
        return take_traces(tracer)

    print()
    for title, command in (
        ("1,000 small files in turn", (LOOP, "files", "data/small", 20_000)),
        ("small files read once", (FILL, "files", "data/once", 20_000, 1)),
        ("preads", (LOOP, "pread", "data/big", 60_000)),
    ):
        runs = interleave({way: partial(way, *command) for way in (ours, theirs)}, min(rounds, 3))
        each = [[size / events for size, events in runs[way]] for way in (ours, theirs)]
        goal(f"bytes an event for {title}, of DFTracer's", 1, ratios(*each))
        print("       ours {:.1f}, and DFTracer's {:.1f}".format(*map(spread, each)))


def main():
    parts = {part.__name__: part for part in (one_core, shards, sizes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Tracer(folder) as tracer:
        make_data(tracer)
        (tracer.data / "once").mkdir()
        for index in range(FILES):  # names are all that the daemon sees
            os.link(tracer.data / f"small/{index % 1000}", tracer.data / f"once/{index}")
        for name in options.parts or parts:
            with ExitStack() as stack:
                parts[name](tracer, stack, options.rounds)


if __name__ == "__main__":
    main()
