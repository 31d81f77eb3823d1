"""The stacks in a trace, less the frames of libc, which depend on its version."""

import re
from pathlib import Path

from support.tracer import BUILD

PROGRAMS = BUILD / "tests" / "stacks"
SOURCES = Path(__file__).parent / "programs"
FLAGS = ("-o", "out/t", "-d", "data", "--layers", "waits,stacks")
CHAIN = ["_start", "main", "outer", "middle", "inner"]


def stack_of(trace, event):
    """A stack that is cut begins with "...". None if it is missing."""
    args = event["args"]
    if "stack_hash" not in args:
        assert args["stack_missing"] == 1
        return None
    frames = trace.strings[args["stack_hash"]].split(";")
    return ["..."] * args.get("stack_cut", 0) + frames


def own(stack):
    return stack and [frame for frame in stack if not re.search(r" \(libc\.so\.6[ )]", frame)]


def sleeps(trace, call):
    return [event for event in trace.named("sleep") if event["args"].get("call") == call]


def naps(*traces):
    found = [(e["ts"], own(stack_of(t, e))) for t in traces for e in sleeps(t, "clock_nanosleep")]
    return [stack for _, stack in sorted(found, key=lambda pair: pair[0])]


def frames(library, *symbols):
    return [f"{symbol} ({library})" for symbol in symbols]


def chain(*symbols, program="chain"):
    return frames(program, *CHAIN, *symbols)


def at(symbol, program, source, mark=None):
    """The frame of the line that a comment marks."""
    lines = (SOURCES / source).read_text().splitlines()
    pattern = rf'(/\*|!) "{mark or symbol}"'
    (number,) = [n for n, line in enumerate(lines, 1) if re.search(pattern, line)]
    return f"{symbol} ({program} {source}:{number})"
