"""Asynchronous I/O, faults, stdio and the page cache."""

import random

import numpy as np
import pytest
from dftracer_inspect.intervals import Depth
from pfw import Process, digest


def test_each_layer_has_its_time_and_no_byte_counts_twice(tmp_path, summary, sql, cli):
    process, file = Process(), digest("/data/a")
    process.io("read", "/data/a", 10, 10, ret=4096)
    process.add("fread", "STDIO", 5, 20, fhash=file, size=8, ret=10, bytes=80)
    process.add("load", "app", 0, 30)
    for start in (100, 110, 120):
        process.io("pread", "/data/a", start, 30, ret=1000, via="io_uring")
    process.io("pwrite", "/data/a", 200, 10, ret=7, via="aio")
    process.add("compute", "compute", 100, 40)
    process.add("major_fault", "MMAP", 300, 70, fhash=file, offset=0, ret=0).save(tmp_path)
    found = summary(tmp_path)

    assert [(r["layer"], r["time_s"], r["calls"], r["bytes"]) for r in found["layers"]] == [
        ("syscall", 10e-6, 1, 4096),
        ("io_uring", 50e-6, 3, 3000),
        ("aio", 10e-6, 1, 7),
        ("mmap", 70e-6, 1, None),
        ("stdio", 20e-6, 1, 80),
    ]
    assert (found["bytes_read"], found["bytes_written"], found["problems"]) == (7096, 7, [])
    assert sql("SELECT sum(size), count(*) FROM events", tmp_path) == [(7103, found["events"])]
    assert (found["io_time_s"], found["unhidden_io_time_s"]) == (140e-6, 100e-6)
    assert found["processes"][0]["queue_depth"] == {"mean": pytest.approx(100 / 60), "max": 3}
    assert {r["name"]: r["bytes_read"] for r in found["regions"]} == {"load": 4096, "compute": 3000}
    assert len(found["notes"]) == 2
    assert "1.7, max 3" in cli("summary", tmp_path).out
    cli("report", tmp_path, "-o", tmp_path / "report.html")


def test_the_share_from_cache_is_by_file_and_never_guessed(tmp_path, summary, cli):
    process = Process()
    fetched = {
        "/m/cold": [8000, 0, 0, 0],
        "/m/warm": [0] * 4,
        "/m/half": [1000, 0] * 2,
        "/nfs/a": [None] * 4,
    }
    for path, amounts in fetched.items():
        for n, amount in enumerate(amounts):
            source = {} if amount is None else {"storage_bytes": amount}
            process.io("read", path, n, 1, ret=1000, **source)
    found = summary(process.save(tmp_path))
    shares = {row["path"]: row["cached_share"] for row in found["files"]}
    assert shares == {"/m/cold": 0, "/m/warm": 1, "/m/half": 0.5, "/nfs/a": None}
    assert {r["mount"]: r["cached_share"] for r in found["mounts"]} == {"/m": 0.5, "/nfs": None}
    assert (found["bytes_of_known_source"], found["storage_bytes"]) == (12_000, 10_000)
    lines = cli("summary", tmp_path).out.splitlines()
    assert any(line.endswith("page cache: 50% of 11.7 KiB, the rest unknown.") for line in lines)
    assert [line.split()[-1] for line in lines if line.startswith("/nfs")] == ["unknown"] * 2


def test_what_the_totals_leave_out_is_said(tmp_path, summary):
    process = Process()
    process.records[-1]["args"]["uncovered"] = "io_uring"
    process.io("mmap", "/data/a", 0, 1, ret=4096).io("mmap", "/data/b", 2, 1, ret=-1)
    mapped, uncovered = summary(process.save(tmp_path))["notes"]
    assert "mappings of 1 file is in no total" in mapped
    assert "node1 has no hook for io_uring" in uncovered


def test_queue_depth_equals_a_count_at_each_moment():
    rng = random.Random(1)
    starts = sorted(rng.randrange(2000) for _ in range(600))
    rows = np.array([(rng.randrange(3), start, start + rng.randrange(1, 90)) for start in starts])
    depth, counts = Depth(3), np.zeros((3, 2100))
    for batch in np.array_split(rows, 40):
        depth.add(*batch.T)
    for key, start, end in rows:
        counts[key, start:end] += 1
    assert list(depth.peak) == list(counts.max(axis=1))
    assert [depth.mean(key) for key in range(3)] == pytest.approx([c[c > 0].mean() for c in counts])


@pytest.mark.parametrize("call", ["posix_fadvise", "readahead"])
def test_a_prefetched_file_was_not_cached(tmp_path, summary, call):
    process = Process()
    process.io(call, "/m/a", 0, 1, storage_bytes=3000)
    process.io("read", "/m/a", 2, 1, ret=4000, storage_bytes=0)
    process.add("tagged", "app", 0, 3, fhash=digest("/m/a"), storage_bytes=500)
    found = summary(process.save(tmp_path))
    for row in (found, *found["files"], *found["mounts"]):
        assert (row["bytes_read"], row["storage_bytes"], row["cached_share"]) == (4000, 3000, 0.25)


def test_asynchronous_results_that_were_not_seen_are_noted(tmp_path, summary):
    process = Process()
    process.io("pread", "/m/a", 0, 0, ret=-1, via="io_uring", unfinished=1)
    process.io("pread", "/m/a", 1, 1, ret=10, via="aio", result_uncertain=1)
    process.io("pread", "/m/a", 2, 1, ret=10, via="aio").add("open", "app", 0, 9, unfinished=1)
    (note,) = summary(process.save(tmp_path))["notes"]
    assert "2 asynchronous operations" in note
