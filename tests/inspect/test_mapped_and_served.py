"""Mapped files, reads that waited, and stripes."""

import json

import pytest
from pfw import Process, digest

MIB = 1 << 20


def recorded(*layers):
    process = Process()
    process.records[-1]["args"]["layers"] = ",".join(("posix", "mapped", *layers))
    return process


def page_in(process, path, ts, dur, size, **args):
    if path not in process.files:
        process.io("open", path, 0, 1, ret=3)
    process.add("page_in", "MMAP", ts, dur, fhash=digest(path), ret=0, storage_bytes=size, **args)


def test_mapped_bytes_stand_apart_from_bytes_read(tmp_path, summary, cli):
    process = recorded().io("read", "/m/model", 2, 1, ret=1000, storage_bytes=0)
    for n in range(3):
        page_in(process, "/m/model", 10 + 100 * n, 50, MIB)
    page_in(process, "/m/table", 400, 200, 4096)
    process.add("page_in", "MMAP", 0, 5, level=1, fhash=digest("/m/table"), storage_bytes=7)
    found = summary(process.save(tmp_path))

    assert (found["bytes_read"], found["storage_bytes"], found["cached_share"]) == (1000, 0, 1)
    for row in (found, *found["mounts"]):
        assert (row["mapped_bytes"], row["mapped_wait_s"]) == (3 * MIB + 4096, 350e-6)
    assert [
        (row["path"], row["mapped_bytes"], row["page_ins"]) for row in found["mapped_files"]
    ] == [
        ("/m/table", 4096, 1),
        ("/m/model", 3 * MIB, 3),
    ]
    assert found["layers"][1]["bytes"] == 3 * MIB + 4096
    assert "2 mapped files took 3 MiB from storage" in cli("summary", tmp_path).out
    assert summary("--from", "0.0003", tmp_path)["mapped_bytes"] == 4096
    cli("report", tmp_path, "-o", tmp_path / "report.html")


def test_a_trace_without_the_layer_does_not_say_zero(tmp_path, summary):
    assert summary(Process().io("mmap", "/m/a", 0, 1).save(tmp_path))["mapped_bytes"] is None
    assert summary(recorded().io("mmap", "/m/a", 0, 1).save(tmp_path))["mapped_bytes"] == 0


def test_a_fault_and_its_page_in_count_once(tmp_path, summary):
    process = recorded("faults")
    page_in(process, "/m/a", 11, 48, MIB)
    process.add("major_fault", "MMAP", 10, 50, fhash=digest("/m/a"), ret=0)
    found = summary(process.save(tmp_path))
    assert (found["call_time_s"], found["io_calls"], found["mapped_bytes"]) == (51e-6, 2, MIB)


@pytest.mark.parametrize("call", [None, "mmap", "write"])
def test_why_blames_the_mapped_file_even_inside_a_call(tmp_path, cli, call):
    process = recorded()
    for n in range(100):
        page_in(process, "/m/model.safetensors", 20 + n * 10_000, 9_000, MIB, syscall=call)
    if call:
        process.io(call, "/m/other", 10, 1_000_000)
    cause = json.loads(cli("why", "--json", process.save(tmp_path)).out)["causes"][0]
    assert (cause["kind"], cause["file"]) == ("read", "/m/model.safetensors")
    assert cause["share"] == pytest.approx(0.9, abs=0.01)
    assert "100 MiB came from storage" in cause["evidence"]


def test_reads_that_waited_are_counted_and_no_share_is_made_up(tmp_path, summary, cli, sql):
    process = recorded()
    for n, waited in enumerate([1, 0, 1, 1]):
        process.io("read", "/fuse/a", n * 100_000, 90_000 * waited, ret=1000, waited=waited)
    found = summary(process.save(tmp_path))
    for row in (found, *found["files"], *found["mounts"]):
        assert (row["waited_reads"], row["uncounted_reads"], row["cached_share"]) == (3, 4, None)
    assert "Cache or server: 3 of 4 reads waited." in cli("summary", tmp_path).out
    assert "3 of 4 reads waited" in found["why"]["causes"][0]["evidence"]
    assert sql("SELECT sum(waited) FROM events", tmp_path) == [(3,)]


def test_sums_give_the_same_totals(tmp_path, summary):
    process = recorded().io("open", "/m/a", 0, 1, ret=3)
    sums = {
        ("page_in", "MMAP"): {"storage_bytes_sum": MIB},
        ("read", "POSIX"): {"ret_sum": 100, "waited_sum": 2},
    }
    for (name, cat), args in sums.items():
        process.add(name, cat, 0, 0, fhash=digest("/m/a"), dft_cnt=5, dur_sum=70, **args)
        line = process.records[-1]
        line["ph"] = "C"
        del line["id"], line["dur"]
        process.events += 4
    found = summary(process.add("work", "app", 0, 200).save(tmp_path))
    assert (found["mapped_bytes"], found["mapped_wait_s"], found["page_ins"]) == (MIB, 70e-6, 5)
    assert (found["waited_reads"], found["uncounted_reads"], found["problems"]) == (2, 5, [])


def test_stripes_are_shown_and_follow_a_rename(tmp_path, summary, cli, sql):
    parts = [
        {"start": 0, "end": MIB, "stripe_size": MIB, "stripe_count": 1, "pool": "fl\x1bash"},
        {"start": MIB, "end": -1, "stripe_size": 4 * MIB, "stripe_count": -1},
    ]
    process = recorded()
    notes = {"a": {"components": parts}, "b.tmp": {"components": parts}}
    notes |= {"c": {"error": "no answer"}, "d": {"components": [7, {"stripe_size": "x"}]}}
    for name, args in notes.items():
        process.io("write", f"/l/{name}", 0, 1, ret=10)
        process.note("FL", digest(f"/l/{name}"), "lustre", **args)
    process.note("FH", "/l/b", digest("/l/b"))
    process.io("rename", "/l/b.tmp", 5, 1, newpath_hash=digest("/l/b"))
    found = summary(process.save(tmp_path))

    assert [(row["path"], row["file_count"]) for row in found["layouts"]] == [("/l/a", 2)]
    assert [part["end"] for part in found["layouts"][0]["components"]] == [MIB, None]
    assert found["notes"] == ["The stripes of 1 file are unknown (no answer): /l/c."]
    text = cli("summary", tmp_path).out
    assert "ash up to 1 MiB, then all x 4 MiB" in text and "\x1b" not in text
