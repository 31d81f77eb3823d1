"""Traces in which calls are summed: totals stay exact, and the rest is not made up."""

import json
import random
import sys
from collections import defaultdict

import pytest
from pfw import EPOCH, Process, reader
from support.analyzer import analyze

TOTALS = "SELECT pid, name, file, sum(calls), sum(size), sum(dur_ns) FROM events GROUP BY ALL"
EXACT = ("calls", "read_calls", "metadata_calls", "bytes_read", "bytes_written", "call_time_s")
TABLES = {"files": "path", "processes": "pid", "mounts": "mount", "operations": "op"}


def fold(process, under=float("inf"), interval=10_000):
    """Sums the calls that took `under` microseconds, as the daemon does."""
    kept, groups = [], defaultdict(list)
    for record in process.records:
        args = record["args"]
        if record["name"] == "start":
            args["interval"] = interval
        if record["cat"] == "POSIX" and record["dur"] < under:
            key = (record["ts"] // interval, record["name"], args["fhash"], args.get("errno"))
            groups[key].append(record)
        elif record["name"] != "end":
            kept.append(record)
    for (number, name, fhash, errno), calls in groups.items():
        args = {"hhash": calls[0]["args"]["hhash"], "fhash": fhash, "dft_cnt": len(calls)}
        measures = {"dur": [call["dur"] for call in calls]}
        if errno:
            args["errno"] = errno
        elif name in ("read", "write"):
            measures["ret"] = [call["args"]["ret"] for call in calls]
        for field, values in measures.items():
            args.update({f"{field}_{how.__name__}": how(values) for how in (sum, min, max)})
        who = {"pid": process.pid, "tid": 0}
        sums = {"name": name, "cat": "POSIX", "ph": "C", "ts": number * interval, "args": args}
        kept.append({**sums, **who})
    process.records = [*kept, process.records[-1]]
    return process


def random_process(pid, seed):
    rng, process, now = random.Random(seed), Process(pid), 0
    for _ in range(1500):
        slow = rng.random() < 0.03
        duration = rng.randrange(100, 900) if slow else rng.randrange(50)
        name, path, result = rng.choice(
            [
                ("read", "/m/even", {"ret": 4096}),
                ("read", "/m/even", {"ret": -1, "errno": 4}),
                ("read", "/m/to-its-end", {"ret": rng.choice([0, 0, 10, 1000])}),
                ("write", "/n/uneven", {"ret": rng.randrange(1, 1 << 20)}),
                ("stat", "/n/uneven", {"ret": 0}),
            ]
        )
        process.io(name, path, now, duration, **result)
        now += duration + 1
    return process.io("fsync", "/n/slow", now, 5000).end()


@pytest.mark.parametrize("under", [100, float("inf")])
def test_sums_give_a_full_traces_figures_or_none(tmp_path, cli, summary, sql, under):
    full, summed = tmp_path / "full", tmp_path / "summed"
    for folder in (full, summed):
        folder.mkdir()
    for pid in (1, 2):
        random_process(pid, pid).save(full)
        fold(random_process(pid, pid), under).save(summed)
    whole, found = summary(full), summary(summed)

    for field in ("events", "io_calls", "bytes_read", "call_time_s", "wall_time_s", "problems"):
        assert found[field] == whole[field]
    assert sorted(sql(TOTALS, summed)) == sorted(sql(TOTALS, full))
    assert (found["io_time_s"], found["unhidden_io_time_s"]) == (None, None)
    for table, key in TABLES.items():
        truths = {row[key]: row for row in whole[table]}
        assert len(found[table]) == len(truths)
        for row in found[table]:
            truth = truths[row[key]]
            assert [row[field] for field in EXACT] == [truth[field] for field in EXACT]
            assert row["io_time_s"] == (None if row["summed_calls"] else truth["io_time_s"])
            for measure in filter(truth.get, ("size", "latency_s")):
                assert row[measure]["max"] == truth[measure]["max"]
                for name, value in row[measure].items():
                    assert value in (None, pytest.approx(truth[measure][name], rel=0.011))

    files = {row["path"]: row for row in found["files"]}
    assert files["/m/even"]["size"] == dict(p50=4096, p90=4096, p99=4096, max=4096)
    assert files["/n/uneven"]["size"]["p50"] is files["/m/even"]["latency_s"]["p50"] is None
    # The slowest hundredth are all whole.
    assert all(row["latency_s"]["p99"] for row in found["processes"]) == (under == 100)
    text = cli("summary", summed).out
    assert f"{found['summed_calls']:,} of 3,002 events were recorded as sums" in text
    assert "Time in calls" in text
    assert "Time in I/O" not in text


def test_every_output_takes_sums(tmp_path, cli, sql):
    """The interval begins long before the process, and ends long after it."""
    process = reader(reads=30)
    process.records[-2]["dur"] = 500
    process.records[-1]["ts"] = EPOCH + 1000
    trace = fold(process, 100, interval=7 * 10**9).save(tmp_path)
    for command, name in (("timeline", "t.json"), ("report", "r.html"), ("export", "e.parquet")):
        assert "29 of 30 events" in cli(command, trace, "-o", tmp_path / name).err

    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    drawn = [(e["name"], e["ph"], e["ts"]) for e in events if e["ph"] != "M"]
    assert sorted(drawn) == [
        ("read", "X", 290),
        ("read (summed)", "b", 0),
        ("read (summed)", "e", 1000),
    ]
    exported = f"SELECT calls, size, dur, \"offset\" FROM '{tmp_path}/e.parquet' ORDER BY calls"
    assert sql(exported, trace) == [(1, 100, 500, 2900), (29, 2900, 145, None)]
    assert "sums averaged over their intervals" in (tmp_path / "r.html").read_text()
    assert cli("validate", trace).out.endswith("30 events in 1 file: valid.\n")
    del process.records[-2]
    assert "29 recorded events are not" in cli("validate", process.save(tmp_path), status=1).out


@pytest.mark.parametrize("under, has_verdict", [(0, False), (100, True)])
def test_a_sum_counts_once_towards_the_size_that_gets_no_verdict(
    tmp_path, cli, monkeypatch, under, has_verdict
):
    monkeypatch.setattr("dftracer_inspect.verdict.MOST_EVENTS", 10)
    trace = fold(reader(reads=30), under).save(tmp_path)
    assert ("the trace is large" not in cli("summary", trace).out) == has_verdict


def test_slow_reads_among_summed_ones_are_not_random(tmp_path, summary):
    process = Process()
    for n in range(600):
        process.io("read", "/data/a", n * 200, 5 if n % 3 else 150, ret=4096, offset=n * 4096)
    (finding,) = summary(fold(process.end(), 100).save(tmp_path))["findings"]
    assert (finding["kind"], finding["data"]["small_reads"]) == ("small_reads", 600)


def test_equal_sums_around_a_finalize_are_no_copies(tmp_path, summary):
    before, after = (fold(reader()) for _ in range(2))
    after.records[-1]["ts"] += 300
    (tmp_path / "t.pfw").write_bytes(before.text())
    (tmp_path / "t.1.pfw").write_bytes(after.text())
    (tmp_path / "all.pfw").write_bytes(before.text() + after.text())
    found = summary(tmp_path)
    assert (found["events"], found["bytes_read"], found["problems"]) == (40, 4000, [])


JOB = """
import os
file = os.open("data/a", os.O_RDWR | os.O_CREAT | os.O_TRUNC)
for n in range(300):
    os.write(file, bytes(1000 + n))
    os.pread(file, 700, n)
    os.path.exists("data/absent")
os.write(file, bytes(1 << 23))
os.fsync(file)
os.close(file)
"""


def test_recorded_sums_equal_a_full_trace_here_and_in_the_analyzer(tracer, summary, sql):
    modes = {"full": (), "all": ("--aggregate", "1s"), "fast": ("--min-duration", "50us")}
    found, totals = {}, {}
    for name, flags in modes.items():
        trace = f"out/{name}"
        tracer.run(sys.executable, "-S", "-c", JOB, flags=("-o", trace, "-d", "data", *flags))
        (path,) = tracer.out.glob(f"{name}*")
        found[name] = summary(path)
        totals[name] = sorted((row[1:5] for row in sql(TOTALS, path)), key=str)
    assert totals["all"] == totals["fast"] == totals["full"]
    assert [found[name]["problems"] for name in modes] == [[], [], []]
    assert found["all"]["summed_calls"] == found["full"]["io_calls"] == 904
    assert 904 > found["fast"]["summed_calls"] > found["full"]["summed_calls"] == 0

    next(tracer.out.glob("full*")).unlink()
    theirs = analyze(tracer, "out")["layers"]["posix"]
    moved = sum(range(1000, 1300)) + 300 * 700 + (1 << 23)
    assert found["full"]["bytes_read"] + found["full"]["bytes_written"] == moved
    assert (theirs["count"], theirs["size_bytes"]) == (2 * found["full"]["events"], 2 * moved)
    # Its time is that of the thread that took longest, and sums are a thread of their own.
    times = sql("SELECT sum(dur) / 1e6 FROM events GROUP BY pid, tid", tracer.out)
    assert theirs["time_s"] == pytest.approx(max(times)[0])


TRAINING = """
import os, time
from dftracer.python import *
file = os.open("data/a", os.O_RDWR | os.O_CREAT | os.O_TRUNC)
for step in range(20):
    with dft_fn("dataloader", "fetch"):
        time.sleep(0.1 * (step % 8 == 7))
    with dft_fn("compute", "forward"):
        os.write(file, bytes(100))
        for _ in range(5):
            with dft_fn("kernel", "op"):
                time.sleep(0.001)
"""


def test_recorded_sums_of_regions_keep_their_counts_and_make_no_steps(tracer, summary):
    (tracer.folder / "rules").write_text("inclusion: [cat == kernel]")
    rules = {"DFTRACER_AGGREGATION_TYPE": "SELECTIVE", "DFTRACER_AGGREGATION_FILE": "rules"}
    modes = {
        "full": ((), {}),
        "ops": (("--aggregate", "1s", "--sum-regions"), rules),
        "fast": (("--min-duration", "100ms", "--sum-regions"), {}),
    }
    found = {}
    for name, (flags, env) in modes.items():
        flags = ("-o", f"{name}/t", "-d", "data", *flags)
        tracer.run(sys.executable, "-c", TRAINING, flags=flags, env=env)
        found[name] = summary(tracer.folder / name)
        regions = {row["name"]: row for row in found[name]["regions"]}
        counts = {name: row["count"] for name, row in regions.items()}
        assert counts == {"fetch": 20, "forward": 20, "op": 100}
        assert 0.1 <= regions["op"]["total_time_s"] <= regions["forward"]["total_time_s"]
        assert (regions["op"]["time_s"] is None) == (name != "full")
        assert found[name]["problems"] == []
    assert [found[name]["step_count"] for name in modes] == [20, 20, 0]
    said = ["Exclude those regions" in json.dumps(found[name]) for name in modes]
    assert said == [False, False, True]


@pytest.mark.soak
def test_the_analyzer_counts_summed_regions(tracer):
    flags = "-o", "fast/t", "-d", "data", "--min-duration", "100ms", "--sum-regions"
    tracer.run(sys.executable, "-c", TRAINING, flags=flags)
    layers = analyze(tracer, "fast", preset="dlio")["layers"]
    assert (layers["compute"]["count"], layers["data_loader"]["count"]) == (20, 20)
