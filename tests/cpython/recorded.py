"""What scenes.py said of itself, beside what its traces say."""

import json
import re
from collections import Counter

from support.tracer import CTL, wait_until

FLAGS = ("-o", "out/t.pfw", "-d", "data", "--layers", "waits,stacks")
SLEEPS = ("clock_nanosleep", "select", "pselect6")


def python_frames(stack):
    return tuple(
        frame for frame in stack.split(";") if re.fullmatch(r"\S+ \(\S+( \S+>)?:\d+\)", frame)
    )


def functions(stack):
    return [frame.split(" (")[0] for frame in stack.split(";")]


class Recorded:
    """Each event with a stack has its args beside its fields, and the `stack` itself."""

    def __init__(self, said, traces):
        self.said = said
        self.tracebacks = [tuple(line["frames"]) for line in self.said if "frames" in line]
        self.notes = [
            note["value"]
            for trace in traces
            for note in trace.notes("CM")
            if note["name"] == "stacks_note"
        ]
        self.events = [
            {**event["args"], **event, "stack": trace.strings[event["args"]["stack_hash"]]}
            for trace in traces
            for event in trace.events
            if "stack_hash" in event["args"]
        ]
        self.samples = [event for event in self.events if event["name"] == "sample"]
        self.sleeps = [event for event in self.events if event["name"] == "sleep"]
        self.pauses = [
            event
            for event in self.sleeps
            if event.get("call") in SLEEPS and "pause" in functions(event["stack"])
        ]

    def tid_of(self, role):
        (tid,) = [line["tid"] for line in self.said if line.get("role") == role]
        return tid

    def assert_pauses_match(self, by_thread=True):
        said = [(line["tid"], tuple(line["frames"])) for line in self.said if "frames" in line]
        seen = [(event["tid"], python_frames(event["stack"])) for event in self.pauses]
        if not by_thread:
            said, seen = ([frames for _, frames in pairs] for pairs in (said, seen))
        assert said and Counter(seen) == Counter(said)
        assert not self.notes


def follow(job, out, when_held=None):
    """Lets the job go on whenever what it awaits has been recorded. Returns what it has said."""
    said = []
    for line in job.stdout:
        said.append(json.loads(line))
        if awaited := said[-1].get("awaited"):
            wait_until(lambda: any(awaited.encode() in file.read_bytes() for file in out.glob("*")))  # noqa: B023
            print(file=job.stdin)
        elif said[-1].get("held"):
            when_held()
            print(file=job.stdin)
    assert job.wait(60) == 0
    return said


def record(who, python, *scenes, flags=(), launcher=()):
    """At first the daemon has yet to find the interpreter."""
    command = python.command("scenes.py", "settle", *scenes)
    job = who.spawn(CTL, "run", *FLAGS, *flags, "--", *launcher, *command)
    return Recorded(follow(job, who.out), who.traces())
