"""What mapped files take from storage. The tests' folder must be on a disk, not on tmpfs."""

import json
import os
import shutil
import signal
from collections import Counter
from pathlib import Path

import pytest
from support.cache import evict, make_cold
from support.tracer import WORKLOADS

MAPPED = WORKLOADS / "mapped"
SIZE = 256 << 10
PAGE = os.sysconf("SC_PAGESIZE")
# Each way, and the call that its first page-in lies in.
WAYS = {
    **dict.fromkeys(("touch", "sequential", "copy", "store", "threads")),
    **{"willneed": "madvise", "populate_read": "madvise", "populate": "mmap", "lock": "mlock"},
    **{"write": "write", "read": "read"},
}


def fetched(trace):
    totals = Counter()
    for event in trace.named("page_in"):
        totals[Path(event["path"]).name] += event["args"]["storage_bytes"]
    assert not trace.lost
    return dict(totals)


if tuple(map(int, os.uname().release.split(".")[:2])) < (5, 14):
    del WAYS["populate_read"]


def test_every_way_into_a_mapping_gives_each_file_its_size(each_tracer):
    for way in WAYS:
        for name in "ab":
            make_cold(each_tracer.data / f"{way}.{name}", SIZE)
    make_cold(each_tracer.data / "source", 2 * SIZE)
    script = f"for way in {' '.join(WAYS)}; do {MAPPED} $way data/$way.a data/$way.b; done"
    result = each_tracer.run("sh", "-ec", script)
    traces = sorted(each_tracer.traces(), key=lambda trace: trace.file_events[0]["ts"])
    for (way, call), trace in zip(WAYS.items(), traces, strict=True):
        assert fetched(trace) == {f"{way}.a": SIZE, f"{way}.b": SIZE}
        assert trace.named("page_in")[0]["args"].get("syscall") == call, way
    # The read into a mapping counts its own file, with the blocks that map it, and no more.
    (read,) = traces[-1].named("read")
    assert read["args"]["storage_bytes"] // SIZE == 2
    assert f"mappings     {len(WAYS) / 2} MiB fetched" in result.stderr


def test_without_readahead_each_page_is_an_event_and_a_warm_file_gives_none(each_tracer):
    make_cold(each_tracer.data / "f", SIZE)
    make_cold(each_tracer.folder / "elsewhere", SIZE)
    script = f"{MAPPED} random data/f elsewhere; {MAPPED} touch data/f; {MAPPED} copy data/f"
    each_tracer.run("sh", "-ec", script)
    cold, *warm = sorted(each_tracer.traces(), key=lambda trace: trace.file_events[0]["ts"])
    assert [(e["args"]["offset"], e["args"]["storage_bytes"]) for e in cold.named("page_in")] == [
        (offset, PAGE) for offset in range(0, SIZE, PAGE)
    ]
    assert [fetched(trace) for trace in warm] == [{}, {}]


def test_holes_and_programs_give_no_events(each_tracer):
    with (each_tracer.data / "sparse").open("wb") as sparse:
        sparse.truncate(SIZE)
    evict(shutil.copy(MAPPED, each_tracer.data))
    each_tracer.run("data/mapped", "store", "data/sparse")
    assert fetched(each_tracer.trace()) == {}


def test_a_mapping_that_was_made_and_closed_before_the_attach_counts(each_tracer):
    make_cold(each_tracer.data / "f", SIZE)
    job = each_tracer.spawn(MAPPED, "wait", "data/f")
    assert job.stdout.readline() == "mapped\n"
    recording = each_tracer.start(job.pid)
    job.send_signal(signal.SIGUSR1)
    job.communicate()
    each_tracer.ctl("stop", recording)
    assert fetched(each_tracer.trace()) == {"f": SIZE}
    assert each_tracer.trace().named("page_in")[0]["path"] == f"{each_tracer.data}/f"


@pytest.mark.parametrize("flag", ["--aggregate", "--min-duration"])
def test_sums_hold_the_same(tracer, flag):
    make_cold(tracer.data / "f", SIZE)
    tracer.run(MAPPED, "random", "data/f", flags=["-o", "out/t", "-d", "data", flag, "1h"])
    trace = tracer.trace()
    sums = [line["args"] for line in trace.sums if line["name"] == "page_in"]
    assert [sum(args[key] for args in sums) for key in ("dft_cnt", "storage_bytes_sum")] == [
        SIZE // PAGE,
        SIZE,
    ]
    assert not trace.named("page_in")


def test_a_job_summary_holds_the_same_apart_from_the_bytes_read(tracer):
    make_cold(tracer.data / "f", SIZE)
    flags = ["-o", "out/t", "-d", "data", "--summary", "--no-compress"]
    result = tracer.run(MAPPED, "random", "data/f", flags=flags)
    (path,) = tracer.out.iterdir()
    lines = [
        line for line in map(json.loads, path.read_text().splitlines()) if line["name"] == "page_in"
    ]
    assert {line["cat"] for line in lines} == {"MMAP"}
    assert sum(line["args"]["storage_bytes_sum"] for line in lines) == SIZE
    assert "0 B read" in result.stderr and "mappings     256.0 KiB fetched" in result.stderr
