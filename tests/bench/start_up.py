"""How long `dftracer-ctl run -- true` takes with no service, beside the last release."""

import ctypes
import os
import tempfile
import time
from functools import partial
from typing import NamedTuple

from contenders import cpu_ns
from measure import goal, interleave, ratios, spread
from released.recordings import RELEASED_CTL, RELEASED_DAEMON
from support.tracer import CTL, DAEMON, VARIANTS, Tracer

ROUNDS = 9
PR_SET_CHILD_SUBREAPER = 36


class Start(NamedTuple):
    ms: float
    cpu_ms: float  # the daemon's included, until it has gone


def start(tracer, ctl, daemon, variant):
    env = {"DFTRACER_BPF_VARIANT": variant, "DFTRACER_DAEMON": str(daemon)}
    cpu_before, before = cpu_ns(), time.monotonic_ns()
    tracer.call(ctl, "run", "-q", "-o", "out/t", "true", env=env)
    elapsed = time.monotonic_ns() - before
    try:
        while True:
            os.wait()  # for the daemon, which is ours once it is an orphan
    except ChildProcessError:
        time.sleep(0.3)  # for the kernel, which lets no hook attach just after a detach
    return Start(elapsed / 1e6, (cpu_ns() - cpu_before) / 1e6)


def main():
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with tempfile.TemporaryDirectory() as folder, Tracer(folder) as tracer:
        contenders = {name: partial(start, tracer, CTL, DAEMON, name) for name in VARIANTS}
        released = VARIANTS[:2] if RELEASED_DAEMON.exists() else ()
        for name in released:
            contenders[f"released {name}"] = partial(
                start, tracer, RELEASED_CTL, RELEASED_DAEMON, name
            )
        runs = interleave(contenders, ROUNDS)
    ms = {name: [run.ms for run in each] for name, each in runs.items()}
    print(f"`run -- true` with no service, on {len(os.sched_getaffinity(0))} CPUs")
    print(f"{'':20}{'ms':>24}{'ms of CPU':>24}")
    for name, each in runs.items():
        wall, cpu = (format(spread(column), ".0f") for column in zip(*each))
        print(f"{name:20}{wall:>24}{cpu:>24}")
    ours = (spread(ms[name]) for name in VARIANTS)
    goal("ms for `run -- true` with no service", 150, *ours, spec=".0f")
    if released:
        shares = (ratios(ms[name], ms[f"released {name}"]) for name in released)
        goal("time for `run -- true` with no service, of the release's", 150 / 406, *shares)


if __name__ == "__main__":
    main()
