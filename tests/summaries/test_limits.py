"""A summary's own code on seeded calls: any length, any number of files, and any earlier file."""

import gzip
import os
import random
import re
import subprocess
from collections import Counter
from typing import NamedTuple

import pytest
from support.summaries import Summary
from support.tracer import BUILD

OPS = ("read", "write", "metadata", "sync", "other")
START = 1_800_000_123
LATENCIES = [step * 10**power for power in range(4, 11) for step in (1, 3)]
SIZES = [
    100,
    *(size << 10 for size in (1, 10, 100)),
    *(size << 20 for size in (1, 4, 10, 100, 1024)),
]


class Call(NamedTuple):
    second: int
    path: str
    op: str = "read"
    ns: int = 1000
    size: int = 0
    error: int = 0
    mount: str = "/m"
    program: str = "job"

    def encode(self):
        fields = (START + self.second, f"do_{self.op}", OPS.index(self.op), self.ns, self.size)
        fields += (self.error, self.program, len(os.fsencode(self.mount)), self.path)
        return os.fsencode(" ".join(map(str, fields))) + b"\0"


def feed(calls, *earlier):
    command = [BUILD / "tests/summaries/feeder", *earlier]
    return subprocess.run(command, input=b"".join(map(Call.encode, calls)), capture_output=True)


@pytest.fixture
def summarise(tmp_path):
    def run(calls, *earlier):
        result = feed(calls, *earlier)
        assert (result.returncode, result.stderr) == (0, b"")
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.pfw"
        path.write_bytes(result.stdout)
        return Summary(path)

    return run


def random_calls(seed, count, seconds, folders):
    generator = random.Random(seed)

    def call(second):
        mount = generator.choice(("/m", "/n\udcff\ufffd"))
        folder = "/".join(generator.choices('ab"\udcfe'[:folders], k=generator.randrange(4)))
        path = os.path.normpath(f"{mount}/{folder}/file{generator.randrange(2)}")
        op, error = generator.choice(OPS), generator.choice((0, 0, 0, 2))
        ns, size = (generator.choice(ends) + generator.randrange(2) for ends in (LATENCIES, SIZES))
        return Call(second, path, op, ns, size * (op in OPS[:2] and not error), error, mount)

    return [call(second) for second in sorted(generator.choices(range(seconds), k=count))]


def dense(counts):
    return [counts[index] for index in range(max(+counts, default=-1) + 1)]


def assert_exact(summary, calls):
    interval = summary.head["interval_s"]
    assert summary.head["first_interval_us"] % (interval * 10**6) == 0
    first = summary.head["first_interval_us"] // 10**6
    assert set(summary.mounts) == {(call.mount, call.op) for call in calls}
    for pair, row in summary.mounts.items():
        own = [call for call in calls if (call.mount, call.op) == pair]
        sized = [call for call in own if call.op in OPS[:2] and not call.error]
        assert row["errors"] == sum(bool(call.error) for call in own)
        assert (row["bytes"], row["ns"]) == (sum(c.size for c in own), sum(c.ns for c in own))
        assert row["max_ns"] == max(call.ns for call in own)
        assert row["latencies"] == dense(Counter(sum(c.ns > e for e in LATENCIES) for c in own))
        assert row["sizes"] == dense(Counter(sum(c.size > end for end in SIZES) for c in sized))
        times = Counter((START + call.second - first) // interval for call in own)
        assert row["calls_over_time"] == dense(times)
    slow = sorted((call.ns for call in calls if call.ns >= 10**6), reverse=True)
    assert [call["ns"] for call in summary.slowest] == slow[:50]
    assert sum(row["io_ns"] for row in summary.programs.values()) == sum(c.ns for c in calls)


@pytest.mark.parametrize("seconds", [1, 65, 30 * 86400])
def test_counts_stay_exact_as_intervals_grow_and_folders_merge(summarise, seconds):
    calls = random_calls(seconds, 3000, seconds, folders=4)
    summary = summarise(calls)
    assert_exact(summary, calls)
    assert summary.head["intervals"] >= min(seconds, 32)
    for (folder, op), row in summary.folders.items():
        paths = [call.path for call in calls if call.op == op]
        own = sum(os.path.dirname(path) == folder for path in paths)
        beneath = sum(path.startswith(folder + "/") for path in paths)
        assert row["calls"] <= (beneath if "subfolders" in row else own)
        assert "partial" in row or row["calls"] >= own


def test_a_data_set_of_many_folders_becomes_one_and_a_busy_latecomer_keeps_its_own(summarise):
    samples = [Call(0, f"/m/ada/train/{n % 1000}/{n}.jpg", size=1000) for n in range(5000)]
    saves = [Call(1, "/m/ada/checkpoints/last", "write", size=10**6)] * 10
    summary = summarise(samples[:500] + saves + samples[500:])
    assert summary.folders["/m/ada/train", "read"]["calls"] > 4000
    assert all(folder.startswith("/m/ada/train") for folder, op in summary.folders if op == "read")
    assert summary.folders["/m/ada/checkpoints", "write"]["bytes"] == 10**7
    name, busiest = next(iter(summary.busiest.items()))
    assert (name, busiest["bytes_written"]) == ("/m/ada/checkpoints/last", 10**7)
    assert "partial" not in busiest and len(summary.busiest) == 100


@pytest.mark.parametrize("mount_size", [1, 45, 60])
def test_it_stays_small_with_every_table_full_of_the_longest_names(summarise, mount_size):
    generator = random.Random(mount_size)

    def call(number):
        mount = f"/{number // 5 % 25}" + "\1" * mount_size
        folder = f"{number // 5 % 150}" + "\2" * max(0, 46 - mount_size)
        program = f"{number % 200}" + "\3" * 70
        error = generator.randrange(100) * generator.randrange(2)
        ns, size = generator.choice(LATENCIES) * 1000, generator.choice(SIZES) * 1000
        path = f"{mount}/{folder}/{number}" + "\4" * 200
        return Call(
            number * 500, path, OPS[number % 5], ns, size * (not error), error, mount, program
        )

    summary = summarise(list(map(call, range(6000))))
    assert summary.summed == 6000
    assert len({mount for mount, _ in summary.mounts}) == 20
    assert ("(other)", "read") in summary.mounts
    assert (len(summary.programs), len(summary.threads), len(summary.slowest)) == (48, 96, 50)
    assert sum(row["processes"] for row in summary.programs.values()) == 6000
    assert all("..." in name for name in summary.busiest)


def test_a_summary_that_is_continued_adds_up_and_marks_each_gap(summarise):
    calls = random_calls(7, 150, 5000, folders=1)
    summary = summarise(calls[:50])
    packed = summary.path.with_suffix(".pfw.gz")
    packed.write_bytes(gzip.compress(summary.path.read_bytes()))
    summary = summarise(calls[50:100], packed)
    summary, whole = summarise(calls[100:], summary.path), summarise(calls)
    assert_exact(summary, calls)
    assert (summary.folders, summary.busiest) == (whole.folders, whole.busiest)
    assert (summary.programs, summary.threads) == (whole.programs, whole.threads)

    def sums(of):
        keys = ("errno", "dft_cnt", "ret_sum", "ret_min", "ret_max")
        return Counter((s["name"], s["path"], s["ts"], *map(s["args"].get, keys)) for s in of.sums)

    assert sums(summary) == sums(whole)
    seconds = [(gap["ts"] // 10**6, (gap["ts"] + gap["dur"]) // 10**6) for gap in summary.gaps]
    assert seconds == [(START + calls[n - 1].second, START + calls[n].second) for n in (50, 100)]


def test_an_earlier_file_that_was_changed_is_refused_or_kept_within_the_limits(summarise, tmp_path):
    text = summarise(random_calls(3, 15, 500, folders=2)).path.read_bytes()
    changed, generator = tmp_path / "changed", random.Random(3)
    later = [Call(1000, "/m/a/file0")]
    for broken in (b"", text[:-9], gzip.compress(text)[:-9], text * 200, b"{}\n{}\n"):
        changed.write_bytes(broken)
        assert feed(later, changed).returncode == 2
    values = (
        b"0",
        b"-1",
        b"9223372036854775807",
        b'""',
        b'"/"',
        b'"/m"',
        b'"/mx/.."',
        b"[]",
        b"null",
    )

    def change(match):
        is_kept = generator.random() > 0.1 or match[1] == b'"summary_format":'
        return match[0] if is_kept else match[1] + generator.choice(values)

    statuses = set()
    for _ in range(15):
        changed.write_bytes(re.sub(rb'("\w+":)(\d+|"/[a-z/]*"|\[[\d,]*\])', change, text))
        result = feed(later, changed)
        assert result.stderr == b"" and len(result.stdout) < 10**6
        statuses.add(result.returncode)
    assert statuses == {0}
