"""Checks the memory of `dftracer-inspect` on very many distinct files, and on very many events."""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path

from inspect_speed import INSPECT, measure
from inspect_traces import EPOCH_US, Process, write_job
from isal import igzip

MEMORY = 2 << 30
PARTS = 20
READ_US = 100
COMMANDS = {"summary": ["--json"], "why": ["--json"], "report": ["-o", "report.html"]}


def write_part(folder: Path, part: int, files: int) -> None:
    """One thread reads every file once, so that all of them are on the critical path."""
    process, each = Process(0, 0), files // PARTS
    process.ids = part * each + 1
    with igzip.open(folder / f"{part:02}.pfw.gz", "wt", compresslevel=1) as out:
        out.write(process.record("HH", "node0", process.host))
        if part == 0:
            out.write(process.event("start", "dftracer", EPOCH_US, 0, '"format":1'))
            out.write(process.record("PR", "rank", "0"))
            # A second rank, so that the ranks are compared too.
            other = Process(1, 0)
            out.write(other.record("PR", "rank", "1"))
            out.write(other.event("read", "POSIX", EPOCH_US, 1, f'"fhash":"{0:016x}","ret":1'))
        for number in range(part * each, (part + 1) * each):
            fhash = f"{number * 0x9E3779B97F4A7C15 % 2**64:016x}"
            args = f'"fhash":"{fhash}","ret":4096,"offset":0'
            out.write(
                process.record("FH", f"/scratch/train/n{number % 1000}/{number}.jpg", fhash)
                + process.record("FM", fhash, "/scratch", ',"fstype":"lustre"')
                + process.event("read", "POSIX", EPOCH_US + number * READ_US, 80, args)
            )
        if part == PARTS - 1:
            end = f'"num_events":{files}'
            out.write(process.event("end", "dftracer", EPOCH_US + files * READ_US, 0, end))


def run(command: str, folder: Path) -> str:
    words = [INSPECT, command, *COMMANDS[command], "-q", "--no-cache", "traces"]
    found = measure(command, words, folder)
    if found.own_bytes > MEMORY:
        sys.exit(f"{command} took more than the 2 GiB of --memory")
    return found.output


def many_files(folder: Path, files: int) -> None:
    (folder / "traces").mkdir()
    with ProcessPoolExecutor() as pool:
        list(pool.map(write_part, repeat(folder / "traces"), range(PARTS), repeat(files)))
    print(f"{files:,} distinct files", flush=True)
    summary, why, _ = (run(command, folder) for command in COMMANDS)
    if (found := json.loads(summary))["file_count"] != files or found["problems"]:
        sys.exit(f"the summary has {found['file_count']:,} files. {found['problems']}")
    if "/scratch/train/**/*.jpg" not in why:
        sys.exit(f"why does not name the files: {why}")


def many_events(folder: Path, events: int) -> None:
    events = write_job(folder / "traces", events, 1000)
    print(f"{events:,} events in 1,000 files", flush=True)
    if (found := json.loads(run("summary", folder))["events"]) != events:
        sys.exit(f"the summary has {found:,} events")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=10**7, help="0 leaves this part out")
    parser.add_argument("--events", type=int, default=10**8, help="0 leaves this part out")
    options = parser.parse_args()
    for check, count in ((many_files, options.files), (many_events, options.events)):
        if count:
            with tempfile.TemporaryDirectory() as scratch:
                check(Path(scratch), count)
