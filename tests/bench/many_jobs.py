"""Times `dftracer-inspect jobs` on a site's folder, made of copies of summaries that we record."""

from __future__ import annotations

import argparse
import gzip
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from inspect_speed import measure
from measure import goal, spread
from support.tracer import Tracer

LIMIT_S = 60
USERS = 200
# Most jobs have one node, and a few have many: 3.2 on average.
NODES = (1,) * 14 + (2, 2, 2, 4, 8, 32)
# It fills a summary's tables of folders and files, and several intervals.
JOB = """
import os, time
for turn in range(8):
    for n in range(1200):
        os.makedirs(f"data/{n % 120}", exist_ok=True)
        with open(f"data/{n % 120}/{n}", "wb+", 0) as file:
            file.write(bytes(n * 50)), file.seek(0), file.read(n * 50)
    time.sleep(0.5)
"""


def record(folder: Path) -> tuple[bytes, bytes]:
    """The header of a real summary, and the rest of it packed."""
    with Tracer(folder) as tracer:
        tracer.run(sys.executable, "-c", JOB, flags=("--summary", "-o", "out/t"))
        (path,) = tracer.out.glob("*.pfw.gz")
        first, header, rest = gzip.decompress(path.read_bytes()).split(b"\n", 2)
    print(f"each summary has {len(rest) / 1000:,.0f} kB of text", flush=True)
    return b"%s\n%s\n" % (first, header), gzip.compress(rest)


def fill(site: Path, jobs: int, header: bytes, rest: bytes) -> int:
    rng, files = random.Random(19), 0
    for job in range(jobs):
        folder = site / f"uid-{61000 + rng.randrange(USERS)}/job-{job}"
        folder.mkdir(parents=True)
        for node in range(rng.choice(NODES)):
            own = re.sub(rb'"host":"[^"]*"', b'"host":"node%d"' % node, header)
            (folder / f"node{node}.pfw.gz").write_bytes(gzip.compress(own, 1) + rest)
            files += 1
    return files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inspect", type=lambda text: Path(text).absolute())
    parser.add_argument("--jobs", type=int, default=10_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        files = fill(folder / "site", options.jobs, *record(folder))
        print(f"{options.jobs:,} jobs in {files:,} files", flush=True)
        command = [options.inspect, "summary", "--json", "out"]
        one = json.loads(subprocess.check_output(command, cwd=folder))
        command = [options.inspect, "jobs", "--json", "-q", "site"]
        seconds, _, text = measure("jobs", command, folder)
        found = json.loads(text)
        expected = options.jobs, files * one["bytes_written"], []
        if (found["job_count"], found["bytes_written"], found["problems"]) != expected:
            sys.exit("the ranking's totals are wrong")
        began = time.monotonic()
        subprocess.run(
            "find site -type f -exec cat {} + | wc -c", shell=True, cwd=folder, check=True
        )
        print(f"{seconds / (time.monotonic() - began):.1f} times as long as cat of the same files")
        measure("summary --job", [options.inspect, "summary", "--job", 7, "site"], folder)
        goal(f"seconds to rank {options.jobs:,} jobs", LIMIT_S, spread([seconds]), spec=".1f")


if __name__ == "__main__":
    main()
