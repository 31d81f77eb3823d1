"""Today's build beside the released one, in the same rounds, so that each ratio is of a pair."""

import argparse
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from contenders import LOOP, Arena, open_arena
from measure import Spread, goal, interleave, ratios, spread
from released.recordings import RELEASED_CTL, RELEASED_DAEMON
from support.tracer import CTL, VARIANTS, Service

from daemon import drain_config, drain_once

# The released build has no preemptible variant. Its modern one ran where today's does.
RELEASED_FOR = {
    "modern": "released modern",
    "portable": "released portable",
    "preemptible": "released modern",
}


def time_added(arena: Arena, title: str, command: list, calls: int, repeats: int) -> None:
    issued = command[-1] * calls
    contenders = {
        name: partial(arena.ours, command, issued, name, ctl=ctl_of(name))
        for name in arena.services
    }
    results = interleave({"untraced": partial(arena.plain, command), **contenders}, repeats)
    ns = {name: [run.ns for run in runs] for name, runs in results.items()}
    print(f"\n{title}: ns added to {spread(ns['untraced']):,.0f}")
    for name in contenders:
        print(f"{name:20}{spread(a - b for a, b in zip(ns[name], ns['untraced'])):,.0f}")
    for name in VARIANTS:
        ratio = ratios(ns[name], ns[RELEASED_FOR[name]], ns["untraced"])
        no_worse(f"time added to {title}, {name}, of the {RELEASED_FOR[name]}'s", ratio)


def daemon_time(arena: Arena, events: int, repeats: int) -> None:
    serve = partial(Service, config=drain_config())
    with serve() as today, serve(daemon=RELEASED_DAEMON) as released:
        contenders = {
            "today": partial(drain_once, arena, today, events),
            "released": partial(drain_once, arena, released, events, RELEASED_CTL),
        }
        ns = interleave(contenders, repeats)
    print("\nthe daemon alone: ns from a ring record to gzip on disk")
    for name, runs in ns.items():
        print(f"{name:20}{spread(runs):,.0f}")
    no_worse("the daemon's time for an event, of the released one's", ratios(*ns.values()))


def ctl_of(name: str) -> Path:
    return CTL if name in VARIANTS else RELEASED_CTL


def no_worse(measure: str, ratio: Spread) -> None:
    goal(measure, 1, ratio, within_noise=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=200_000, help="in each run")
    parser.add_argument("--repeats", type=int, default=9)
    options = parser.parse_args()
    if not RELEASED_DAEMON.exists():
        print("Skipped: the released daemon builds only on Debian 12.", file=sys.stderr)
        return
    with open_arena() as arena, ExitStack() as stack:
        for variant in ("modern", "portable"):
            service = stack.enter_context(Service(variant, daemon=RELEASED_DAEMON))
            arena.services[f"released {variant}"] = service
        preads = [LOOP, "pread", "data/big", options.calls]
        time_added(arena, "a pread", preads, 1, options.repeats)
        daemon_time(arena, 3 * options.calls, options.repeats)


if __name__ == "__main__":
    main()
