"""Today's daemon beside the released one, in the same rounds. syscalls.py compares their hooks."""

import argparse
import sys
from functools import partial

from contenders import Arena, open_arena
from measure import Spread, goal, interleave, ratios, spread
from released.recordings import RELEASED_CTL, RELEASED_DAEMON
from support.tracer import Service

from daemon import drain_config, drain_once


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
    with open_arena() as arena:
        daemon_time(arena, 3 * options.calls, options.repeats)


if __name__ == "__main__":
    main()
