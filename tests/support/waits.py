"""Reading the waits layer in a trace."""

from pathlib import Path

from support.tracer import wait_until

FLAGS = ("-o", "out/t", "-d", "data", "--layers", "waits")


def sleeps(trace, tid=None):
    return [event for event in trace.named("sleep") if tid in (None, event["tid"])]


def totals(trace, name, tid=None):
    return [line for line in trace.totals if line["name"] == name and tid in (None, line["tid"])]


def facts(event):
    """Its args, with its path for the hashes."""
    args = {key: value for key, value in event["args"].items() if not key.endswith("hash")}
    return {**args, "path": event["path"]} if "path" in event else args


def wait_for_sleep(pid, states="SD"):
    """Until all its threads are asleep, and stay so."""

    def glance():
        tasks = Path(f"/proc/{pid}/task").iterdir()
        return sorted((task / "status").read_text() for task in tasks)

    def is_still():
        seen.append(glance())
        asleep = all(text.split("State:\t")[1][0] in states for text in seen[-1])
        return asleep and len(seen) > 5 and seen[-1] == seen[-5]

    seen = []
    wait_until(is_still)
