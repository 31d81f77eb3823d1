"""What the hooks for mapped files add to faults that fetch nothing. Usage: mapped.py [REPEATS]"""

import sys
from functools import partial

from contenders import PROGRAMS, open_arena
from measure import goal, interleave, ratios, spread
from support.tracer import VARIANTS

KINDS = ("anonymous fault", "reading fault", "copying fault", "write of a new page")
COMMAND = (PROGRAMS / "fault_loop", "data/big")


def plain(arena):
    return list(map(float, arena.tracer.call(*COMMAND).stdout.split()))


def beside_and_in(arena, variant):
    """The figures of a neighbour, and then those of a recorded process."""
    tracer, env = arena.tracer, arena.env(variant)
    with tracer.spawn("cat") as recorded:
        recording = tracer.start(recorded.pid, env=env)
        figures = plain(arena)
        figures += map(float, tracer.run(*COMMAND, env=env).stdout.split())
        tracer.ctl("stop", recording, env=env)
    arena.wait_for_hooks_to_go(variant)
    return figures


def main(arena, repeats):
    contenders = {variant: partial(beside_and_in, arena, variant) for variant in VARIANTS}
    runs = interleave({"untraced": partial(plain, arena), **contenders}, repeats)
    for n, kind in enumerate(KINDS):
        base = [run[n] for run in runs["untraced"]]
        print(f"\n{kind}: {spread(base):,.0f} ns untraced")
        for who, column in (("a neighbour's", n), ("a recorded", n + len(KINDS))):
            found = [ratios([run[column] for run in runs[name]], base) for name in VARIANTS]
            if "fault" in kind:
                goal(f"{who} {kind}, of untraced", 1.1, *found, within_noise=True)
            else:
                print(who, *(f"{name} {ratio:.2f}" for name, ratio in zip(VARIANTS, found)))


if __name__ == "__main__":
    with open_arena() as opened:
        main(opened, int(sys.argv[1]) if sys.argv[1:] else 9)
