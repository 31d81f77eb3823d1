"""Times `dftracer-inspect` beside dftracer-analyzer, dftracer-utils, and itself with a cache."""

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
from typing import NamedTuple

from inspect_traces import write_job
from measure import goal, spread
from support.tracer import BIN, BUILD

SPEEDUP = 10
SECOND_TIME = 1 / 5
VENVS = Path(os.environ["DFTRACER_VENVS"])
INSPECT = BIN / "dftracer-inspect"
# Traces that changed in the last two seconds get no cache.
SETTLE_S = 2.5
COMMANDS = {
    "summary": ["summary"],
    "validate": ["validate"],
    "sql": ["sql", "SELECT file, sum(size) FROM events GROUP BY file ORDER BY 2 DESC LIMIT 3"],
    "why": ["why"],
    "report": ["report", "-o", "report.html"],
}
# Each is given the traces without an index, as we are.
UTILITIES = {
    "dftracer_event_count": [],
    "dftracer_stats": ["--report", "detailed", "--group-by", "name"],
}


class Run(NamedTuple):
    seconds: float
    # The most memory that the kernel could not have taken back.
    own_bytes: int
    output: str


def own_memory(pid: int) -> int:
    fields = Path(f"/proc/{pid}/status").read_text().partition("RssAnon:")[2].split()
    return int(fields[0]) * 1024 if fields else 0


def measure(name: str, command: list[object], folder: Path) -> Run:
    began, own = time.monotonic(), 0
    with tempfile.TemporaryFile("w+") as output:
        child = subprocess.Popen(
            list(map(str, command)), cwd=folder, stdout=output, env={"USER": "bench", **os.environ}
        )
        while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
            own = max(own, own_memory(child.pid))
            time.sleep(0.01)
        seconds, (_, status, usage) = time.monotonic() - began, ended
        if status:
            sys.exit(f"{name} failed")
        print(
            f"{name}: {seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU, "
            f"{own / 1e9:.2f} GB, or {usage.ru_maxrss * 1024 / 1e9:.2f} with mapped files",
            flush=True,
        )
        output.seek(0)
        return Run(seconds, own, output.read())


def written(events: int) -> tuple[Path, int]:
    """The traces are kept for the next benchmark, since writing them takes a while."""
    folder = BUILD / f"bench/inspect-{events}"
    count = folder.with_suffix(".count")
    if not count.exists():
        count.write_text(str(write_job(folder, events, 100)))
    print(f"{int(count.read_text()):,} events in 100 files", flush=True)
    return folder, int(count.read_text())


def first_summary(traces: Path, events: int, place: Path) -> tuple[float, tuple[int, int]]:
    """On a fresh copy. The time includes that of writing the cache."""
    shutil.copytree(traces, place / "traces")
    time.sleep(SETTLE_S)
    run = measure("summary", [INSPECT, "summary", "--json", "-q", "traces"], place)
    found = json.loads(run.output)
    if found["events"] != events:
        sys.exit(f"the summary has {found['events']:,} events")
    return run.seconds, (found["io_calls"], found["bytes_read"] + found["bytes_written"])


def analyzer(traces: Path, events: int, place: Path) -> dict[str, tuple[float, float]]:
    ours, our_totals = first_summary(traces, events, place)
    # One worker with a thread a core: with more workers the analyzer loses events.
    settings = ["trace_path=traces", "analyzer/preset=posix", "cluster.host=127.0.0.1"]
    settings += ["cluster.n_workers=1", "analyzer.checkpoint=false"]
    settings += ["output=json", "output.file_path=theirs.json"]
    theirs = measure("dfanalyzer", [VENVS / "core/bin/dfanalyzer", *settings], place).seconds
    views = json.loads((place / "theirs.json").read_text())["views"]
    posix = next(iter(views.values()))["summary"]["layers"]["posix"]
    totals = posix["count"], int(posix["size_bytes"])
    print(f"{theirs / ours:.1f} times as fast; calls and bytes {our_totals} and {totals}")
    if our_totals != totals:
        sys.exit("the totals differ")
    return {"summary's time, of dftracer-analyzer's": (1 / SPEEDUP, ours / theirs)}


def again(traces: Path, events: int, place: Path) -> dict[str, tuple[float, float]]:
    """Each command with no cache, with that of another command, and with its own."""

    def run(name: str, when: str) -> float:
        return measure(f"{name}, {when}", [INSPECT, *COMMANDS[name], "-q", "traces"], place).seconds

    def cache() -> list[Path]:
        return list((place / "traces").glob(".dftracer-inspect-*"))

    first, _ = first_summary(traces, events, place)
    size = sum(path.stat().st_size for path in cache())
    print(f"the cache has {size / events:.1f} bytes an event")
    _, *others = COMMANDS
    second = {name: ("summary", run(name, "after summary")) for name in others}
    repeated, cold = {name: run(name, "repeated") for name in COMMANDS}, {"summary": first}
    for name in others:
        for path in cache():
            path.unlink()
        cold[name] = run(name, "cold")
        if name == "why":
            second["summary"] = name, run("summary", f"after {name}")
    found = {}
    print(f"{'seconds':10}{'cold':>6}{'after another':>16}{'repeated':>10}")
    for name in COMMANDS:
        before, seconds = second[name]
        print(f"{name:10}{cold[name]:6.1f}{seconds:16.1f}{repeated[name]:10.1f}")
        found[f"{name} after a cold {before}, of that one's time"] = (
            SECOND_TIME,
            seconds / cold[before],
        )
        found[f"{name} repeated, of its cold time"] = SECOND_TIME, repeated[name] / cold[name]
    for name, words in UTILITIES.items():
        command = [VENVS / "upstream/bin" / name, "-d", "traces", "--index-dir", place / name]
        seconds = measure(name, [*command, "--log-level", "error", *words], place).seconds
        print(f"our first summary takes {first / seconds:.2f} of that", flush=True)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("analyzer", "again"))
    parser.add_argument("--events", type=int, default=10**7)
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    job, rounds = written(options.events), []
    for _ in range(options.rounds):
        with tempfile.TemporaryDirectory() as scratch:
            rounds.append({"analyzer": analyzer, "again": again}[options.part](*job, Path(scratch)))
    for title, (limit, _) in rounds[0].items():
        goal(title, limit, spread(found[title][1] for found in rounds))
