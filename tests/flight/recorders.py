"""Reading what a flight recorder holds and dumps."""

from support.tracer import wait_until
from support.traces import Trace

# Longer than any test, so that nothing expires on a slow machine.
KEEP_ALL = ("--keep-last", "1h")
FLAGS = ("-o", "out/t", "-d", "data")


def dump(user, *selection):
    """Every trace of a new dump."""
    return [Trace(line) for line in user.ctl("dump", *selection).stdout.splitlines()]


def state(user):
    (recorder,) = [r["flight_recorder"] for r in user.recordings() if "flight_recorder" in r]
    return recorder


def wait_for_dumps(user, count=1):
    return wait_until(lambda: len(dumps := state(user)["dumps"]) >= count and dumps)


def reasons(user):
    """{number: reason} of the dumps on disk."""
    starts = [trace.start["args"] for trace in user.traces()]
    return {args["dump"]: args["dump_reason"] for args in starts}


def flags(event):
    return {key for key in ("clipped", "unfinished") if key in event["args"]}
