"""The daemon's own speed: keeping up, starting; and fio. Usage: daemon.py [PART...]"""

import json
import os
import sys
import time
from functools import partial
from pathlib import Path

from contenders import LOOP, open_arena, require, service_cpu_ns, take_traces
from measure import goal, interleave, ratios, spread
from support.tracer import CTL, VARIANTS

RUN = (CTL, "run", "-q", "-o", "out/t", "-d", "data", "--")
BUSY_SECONDS = 30


def resident_mb(service):
    pages = int(Path(f"/proc/{service.process.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGESIZE") / 1e6


def busy_cores(arena, rounds=1_000_000):
    """One reader a core, which makes a million reads at a time until the time is up."""

    def lost(variant):
        service = arena.services[variant]
        script = f"while [ ! -e enough ]; do {LOOP} pread data/big {rounds}; done & "
        script = script * len(os.sched_getaffinity(0)) + "wait"
        before, memory = service_cpu_ns(service), []
        job = arena.tracer.spawn(*RUN, "sh", "-c", script, env=arena.env(variant))
        for _ in range(BUSY_SECONDS):
            time.sleep(1)
            memory.append(resident_mb(service))
        (arena.tracer.folder / "enough").touch()
        issued = len(job.communicate()[0].split()) * (rounds + 2)
        (arena.tracer.folder / "enough").unlink()
        cpu_ns = (service_cpu_ns(service) - before) / issued
        print(
            f"{variant}: {issued:,} events; the daemon took {cpu_ns:.0f} ns of CPU for each, and "
            f"{max(memory[:15]):.0f} MB in the first half and {max(memory[15:]):.0f} in the second"
        )
        return spread([issued - take_traces(arena.tracer)[1]])

    goal(
        f"events lost with every core reading for {BUSY_SECONDS} s",
        0,
        *map(lost, VARIANTS),
        spec=".0f",
    )


def start_up(arena):
    def milliseconds(variant):
        start = time.monotonic_ns()
        arena.tracer.call(*RUN, "true", env=arena.env(variant))
        elapsed = (time.monotonic_ns() - start) / 1e6
        arena.wait_for_hooks_to_go(variant)  # so that each run pays for attaching them
        time.sleep(0.5)  # for the kernel, which lets none attach just after a detach
        return elapsed

    runs = interleave({name: partial(milliseconds, name) for name in VARIANTS}, 9)
    goal("ms for `run -- true` through the service", 30, *map(spread, runs.values()), spec=".0f")


def fio(arena, reads=8192):
    """Random 4 KiB reads with O_DIRECT, one at a time: the case where a call's cost shows most."""
    command = ["fio", "--name=j", "--filename=data/direct", "--size=256M", "--rw=randread"]
    command += ["--bs=4k", "--direct=1", f"--number_ios={reads}", "--output-format=json"]

    def microseconds(variant=None):
        launcher, env = (RUN, arena.env(variant)) if variant else ((), None)
        (job,) = json.loads(arena.tracer.call(*launcher, *command, env=env).stdout)["jobs"]
        if variant:
            require(take_traces(arena.tracer)[1], reads, "dftracerd")
            arena.wait_for_hooks_to_go(variant)
        else:
            time.sleep(1)  # the disk gets the same rest
        return 1e6 / job["read"]["iops"]

    microseconds()
    runs = interleave({name: partial(microseconds, name) for name in (None, *VARIANTS)}, 21)
    print(f"fio's read takes {spread(runs[None]):.0f} us untraced")
    slower = (ratios(runs[name], runs[None]) for name in VARIANTS)
    goal("fio with O_DIRECT, of the untraced time", 1.01, *slower, spec=".3f")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (busy_cores, start_up, fio)}
    with open_arena() as opened:
        for chosen in sys.argv[1:] or parts:
            parts[chosen](opened)
