"""How long `dftracer-ctl run -- true` takes with no service, beside the last release."""

import os
import tempfile
import time
from functools import partial

from measure import goal, interleave, ratios, spread
from released.recordings import RELEASED_CTL, RELEASED_DAEMON
from support.processes import private_daemons
from support.tracer import CTL, VARIANTS, Tracer, wait_until

ROUNDS = 9


def milliseconds(tracer, ctl, variant):
    start = time.monotonic_ns()
    tracer.call(ctl, "run", "-q", "-o", "out/t", "true", env={"DFTRACER_BPF_VARIANT": variant})
    elapsed = (time.monotonic_ns() - start) / 1e6
    wait_until(lambda: not private_daemons(tracer.env["DFTRACER_SOCKET"]))
    time.sleep(0.3)  # for the kernel, which lets no hook attach just after a detach
    return elapsed


def main():
    builds = {"": CTL, **({"released ": RELEASED_CTL} if RELEASED_DAEMON.exists() else {})}
    with tempfile.TemporaryDirectory() as folder, Tracer(folder) as tracer:
        contenders = {
            build + variant: partial(milliseconds, tracer, ctl, variant)
            for build, ctl in builds.items()
            for variant in (VARIANTS[:2] if build else VARIANTS)
        }
        runs = interleave(contenders, ROUNDS)
    print(f"`run -- true` with no service, on {len(os.sched_getaffinity(0))} CPUs: ms")
    for name, each in runs.items():
        print(f"{name:26}{spread(each):.0f}")
    ours = (spread(runs[variant]) for variant in VARIANTS)
    goal("ms for `run -- true` with no service", 150, *ours, spec=".0f")
    if len(builds) > 1:
        shares = (ratios(runs[name], runs[f"released {name}"]) for name in VARIANTS[:2])
        goal("the same, of the release's", 150 / 406, *shares)


if __name__ == "__main__":
    main()
