"""Times `dftracer-inspect summary` beside dftracer-analyzer, then checks its memory at scale."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from inspect_traces import write_job
from measure import goal, spread

SPEEDUP = 3
MEMORY = 2e9


def measure(name: str, command: list[object], folder: Path) -> tuple[float, int, str]:
    """Returns the command's seconds, its peak resident bytes and its output."""
    began = time.monotonic()
    with tempfile.TemporaryFile("w+") as output:
        child = subprocess.Popen(
            list(map(str, command)), cwd=folder, stdout=output, env={"USER": "bench", **os.environ}
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds, peak = time.monotonic() - began, usage.ru_maxrss * 1024
        if status:
            sys.exit(f"{name} failed")
        cpu = usage.ru_utime + usage.ru_stime
        print(f"{name}: {seconds:.1f} s, {cpu:.0f} s of CPU, {peak / 1e9:.2f} GB", flush=True)
        output.seek(0)
        return seconds, peak, output.read()


def run_ours(inspect: Path, folder: Path, events: int) -> tuple[float, int, tuple[int, int]]:
    """Returns the seconds, the peak resident bytes, and the calls and bytes found."""
    seconds, peak, text = measure("summary", [inspect, "summary", "--json", "-q", "traces"], folder)
    found = json.loads(text)
    if found["events"] != events:
        sys.exit(f"the summary has {found['events']:,} events")
    return seconds, peak, (found["io_calls"], found["bytes_read"] + found["bytes_written"])


def run_theirs(analyzer: Path, folder: Path) -> tuple[float, tuple[int, int]]:
    # One worker with a thread a core: with more workers the analyzer loses events.
    settings = ["trace_path=traces", "analyzer/preset=posix", "cluster.host=127.0.0.1"]
    settings += ["cluster.n_workers=1", "analyzer.checkpoint=false"]
    settings += ["output=json", "output.file_path=theirs.json"]
    seconds, _, _ = measure("dfanalyzer", [analyzer, *settings], folder)
    views = json.loads((folder / "theirs.json").read_text())["views"]
    posix = next(iter(views.values()))["summary"]["layers"]["posix"]
    return seconds, (posix["count"], int(posix["size_bytes"]))


def race(inspect: Path, analyzer: Path, folder: Path, events: int, rounds: int) -> None:
    events = write_job(folder / "written", events, 100)
    print(f"{events:,} events in 100 files", flush=True)
    ratios = []
    for number in range(rounds):
        # Each round sees the traces for the first time: the analyzer leaves an index among them.
        place = folder / str(number)
        shutil.copytree(folder / "written", place / "traces", copy_function=os.link)
        ours, _, our_totals = run_ours(inspect, place, events)
        theirs, their_totals = run_theirs(analyzer, place)
        print(f"{theirs / ours:.1f} times as fast; calls and bytes {our_totals} and {their_totals}")
        if our_totals != their_totals:
            sys.exit("the totals differ")
        ratios.append(ours / theirs)
        shutil.rmtree(place)
    goal("summary's time, of dftracer-analyzer's", 1 / SPEEDUP, spread(ratios))


def scale(inspect: Path, folder: Path, events: int) -> None:
    events = write_job(folder / "traces", events, 1000)
    print(f"{events:,} events in 1,000 files", flush=True)
    _, peak, _ = run_ours(inspect, folder, events)
    goal(f"GB for a summary of {events:,} events", MEMORY / 1e9, spread([peak / 1e9]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inspect", type=lambda text: Path(text).absolute())
    parser.add_argument("analyzer", type=lambda text: Path(text).absolute())
    parser.add_argument("--race-events", type=int, default=10**7)
    parser.add_argument("--scale-events", type=int, default=10**8, help="0 leaves this part out")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        race(options.inspect, options.analyzer, Path(scratch), options.race_events, options.rounds)
    if options.scale_events:
        with tempfile.TemporaryDirectory() as scratch:
            scale(options.inspect, Path(scratch), options.scale_events)
