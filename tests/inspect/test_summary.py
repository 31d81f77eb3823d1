import math
import random
from collections import defaultdict
from itertools import product

import numpy as np
import pytest
from dftracer_inspect import batches
from dftracer_inspect.intervals import Bins, Cover
from dftracer_inspect.percentiles import MAX_DENSE_KEYS
from pfw import Process, reader, training_job


def microseconds(rows, key, field="io_time_s"):
    return {row[key]: round(row[field] * 1e6) for row in rows if row[field]}


@pytest.mark.parametrize("seed", range(2))
def test_times_equal_a_count_of_busy_microseconds(tmp_path, summary, monkeypatch, seed):
    """Random overlapping calls and nested regions, over several batches of the sweep."""
    monkeypatch.setattr(batches, "VECTORS_PER_BATCH", 1)
    rng = random.Random(seed)
    busy = defaultdict(set)
    region_bytes, latencies = defaultdict(int), defaultdict(list)

    def fill(process, tid, start, end, region, depth):
        while (start := start + rng.randrange(1, 40)) < end - 2:
            nest = depth < 4 and rng.random() < 0.2
            stop = min(start + rng.randrange(1, 3000 >> 2 * depth if nest else 30), end - 1)
            ticks = range(start, stop)
            if nest:
                name = rng.choice(["a", "b", "compute" if tid == 1 else "c"])
                fill(process, tid, start, stop, name, depth + 1)
                process.add(name, "app", start, stop - start, tid=tid)
                busy["region", name].update(ticks)
            else:
                mount = rng.choice(["/m", "/n"])
                path, size = f"{mount}/{rng.randrange(3)}", rng.randrange(1000)
                process.io("pread", path, start, stop - start, ret=size, mount=mount, tid=tid)
                for key in ("all", path, mount, process.pid, ("tid", tid), ("in", region)):
                    busy[key].update(ticks)
                region_bytes[region] += size
                latencies[path].append(stop - start)
            start = stop

    for pid in (1, 2):
        process = Process(pid, ppid=pid - 1)
        for tid in (pid, pid + 10):
            fill(process, tid, 0, 120_000, None, 0)
        process.save(tmp_path)
    found = summary(tmp_path)

    assert found["events"] > 3 * 2048
    assert round(found["io_time_s"] * 1e6) == len(busy["all"]) <= found["wall_time_s"] * 1e6
    unhidden = busy["all"] - busy["region", "compute"] | busy["tid", 1]
    assert round(found["unhidden_io_time_s"] * 1e6) == len(unhidden) < len(busy["all"])
    assert microseconds(found["ranks"], "pid", "unhidden_io_time_s") == {1: len(unhidden)}
    for table, key, rows in (("files", "path", 6), ("mounts", "mount", 2), ("processes", "pid", 2)):
        assert len(found[table]) == rows
        assert microseconds(found[table], key) == {r[key]: len(busy[r[key]]) for r in found[table]}
    names = ("a", "b", "c", "compute")
    assert microseconds(found["regions"], "name") == {n: len(busy["in", n]) for n in names}
    assert microseconds(found["regions"], "name", "time_s") == {
        name: len(busy["region", name]) for name in names
    }
    assert {r["name"]: r["bytes_read"] for r in found["regions"]} == {
        name: region_bytes[name] for name in names
    }
    for file in found["files"]:
        ordered = sorted(latencies[file["path"]])
        for percent in (50, 90, 99):
            exact = ordered[math.ceil(len(ordered) * percent / 100) - 1]
            assert file["latency_s"][f"p{percent}"] * 1e6 == pytest.approx(exact, rel=0.011)


@pytest.mark.parametrize("keys", [3, MAX_DENSE_KEYS + 1])
def test_every_breakdown_has_the_percentiles_of_its_calls(tmp_path, summary, monkeypatch, keys):
    """Few keys are counted in the sweep, and many after it."""
    monkeypatch.setattr(batches, "VECTORS_PER_BATCH", 1)
    rng = random.Random(keys)
    processes = [Process(pid) for pid in range(1, keys + 1)]
    amounts = defaultdict(list)
    for n in range(keys + 5000):
        process, mount, region = (n if n < keys else rng.randrange(3) for _ in range(3))
        process, mount, region = processes[process], f"/m{mount}", f"r{region}"
        op = rng.choice(["read", "write"])
        dur, size = int(2 ** rng.uniform(-1, 20)), rng.choice([0, int(2 ** rng.uniform(0, 40))])
        rows = [("op", op), ("pid", process.pid)]
        if n < keys or rng.random() < 0.9:
            process.io(op, f"{mount}/f", n << 21, dur, ret=size, mount=mount)
            process.add(region, "app", n << 21, dur + 1)
            rows += [("path", f"{mount}/f"), ("mount", mount), ("name", region)]
        else:
            process.add(op, "POSIX", n << 21, dur, ret=size)
        for row in rows:
            amounts[row, "latency_s"].append(dur / 1e6)
            amounts[row, "size"] += [size] * (size > 0)
    (tmp_path / "all.pfw").write_bytes(b"".join(process.end().text() for process in processes))
    found = summary(tmp_path, "--top", 20)

    tables = dict(operations="op", processes="pid", files="path", mounts="mount", regions="name")
    for table, key in tables.items():
        assert len(found[table]) == (2 if key == "op" else min(keys, 20))
        for row, measure in product(found[table], ("size", "latency_s")):
            ordered = sorted(amounts[(key, row[key]), measure])
            if not ordered:
                assert row[measure] is None
                continue
            exact = {f"p{p}": ordered[math.ceil(len(ordered) * p / 100) - 1] for p in (50, 90, 99)}
            assert row[measure] == pytest.approx({**exact, "max": ordered[-1]}, rel=0.011)


def test_bins_spread_an_amount_over_its_interval():
    bins = Bins(1, 4, 400)
    bins.add(*map(np.array, ([0, 0, 0], [50, 400, 110], [350, 400, 120], [600, 7, 30])))
    assert bins.per_nanosecond[0] * 100 == pytest.approx([100, 230, 200, 107])


@pytest.mark.parametrize("unit", [1, 1 << 54])
def test_a_cover_holds_for_times_of_any_size(unit):
    rng = np.random.default_rng(0)
    key, start = rng.integers(9, size=200), np.sort(rng.integers(230, size=200))
    end = start + rng.integers(25, size=200)
    cover = Cover(9)
    for rows in np.array_split(np.arange(200), 3):
        cover.add(key[rows], start[rows] * unit, end[rows] * unit)
    ticks = {(k, tick) for k, *ends in zip(key, start, end) for tick in range(*ends)}
    assert list(cover.total) == list(np.bincount([k for k, _ in ticks]) * unit)


def test_jobs_ranks_and_doubtful_clocks_are_named(tmp_path, cli, summary):
    clocks = [{"clock_synced": 1, "clock_error_us": error} for error in (900, 2_500_000)]
    for rank, clock in enumerate([*clocks, {"clock_synced": 0}]):
        process = reader(host=f"node{rank}")
        process.records[2]["args"].update(clock)
        process.records[-1:-1] = [
            {**process.records[0], "name": tag, "args": {"name": name, "value": value}}
            for tag, name, value in (("PR", "rank", str(rank)), ("CM", "job_id", "77"))
        ]
        alone = process.save(tmp_path)
    found = summary(tmp_path)
    assert found["job_ids"] == ["77"]
    assert {row["rank"]: row["process"] for row in found["processes"]} == {
        rank: f"app node{rank}:10 rank {rank}" for rank in range(3)
    }
    (note,) = found["notes"]
    assert "node2 was not synchronised. The clock of node1 may be off by up to 2.5 s." in note
    assert "3 processes in job 77 on 3 hosts" in cli("summary", tmp_path).out
    assert summary(alone)["notes"] == []


def test_what_counts_as_io(tmp_path, summary):
    process = Process()
    process.io("read", "/data/a", 10, 10, ret=4096).io("read", "/data/a", 30, 10, ret=-1, errno=5)
    process.io("write", "/data/b", 40, 10, ret=7).io("readdir", "/data", 50, 10, ret=512)
    process.io("lseek", "/data/a", 60, 10, ret=9999).io("fsync", "/data/b", 70, 10)
    process.add("waitpid", "POSIX", 100, 5000, ret=12).save(tmp_path)
    found = summary(tmp_path)
    assert (found["events"], found["bytes_read"], found["bytes_written"]) == (7, 4096, 7)
    assert microseconds(found["operations"], "op") == dict(read=20, write=10, metadata=20, sync=10)


def test_loss_comes_first(tmp_path, cli, summary):
    process = Process().io("read", "/a", 0, 1, ret=1)
    process.add("lost", "dftracer", 1, 0, count=700).add("lost", "dftracer", 2, 0, count=500)
    process.end(lost=1200).save(tmp_path)
    assert cli("summary", tmp_path).out.startswith("Warning: Up to 1,200 events were lost")
    assert next(iter(summary(tmp_path).items())) == ("lost_events", 1200)


def test_skipped_hooks_are_a_problem(tmp_path, cli):
    process = Process().io("read", "/a", 0, 1, ret=1)
    process.add("end", "dftracer", 1, 0, num_events=1, skipped_hooks=12).save(tmp_path)
    assert cli("summary", tmp_path).out.startswith(
        "Warning: A kernel skipped the tracer's hooks 12"
    )


def test_a_trace_with_no_events(tmp_path, summary, cli):
    path = Process().save(tmp_path)
    found = summary(path)
    assert (found["events"], found["files"], found["stalls"], found["findings"]) == (0, [], [], [])
    cli("report", path, "-o", tmp_path / "report.html")


def test_the_slowest_step_names_its_worker_and_file(tmp_path, summary, cli):
    training_job(tmp_path)
    found = summary(tmp_path)
    assert found["step_count"] == 10
    assert found["stalls"][0] == {
        "process": "train.py node1:10",
        "host": "node1",
        "pid": 10,
        "epoch": 0,
        "step": 6,
        "start_s": 0.06,
        "duration_s": 0.0599,
        "wait_s": 0.05,
        "compute_s": 0.009,
        "comm_s": 0.0006,
        "checkpoint_s": 0,
        "other_s": 0.0003,
        "worker": "train.py node1:12",
        "worker_pid": 12,
        "worker_tid": 12,
        "file": "/data/slow.npy",
        "file_io_s": 0.05195,
    }
    assert [finding["kind"] for finding in found["findings"]] == ["starved_loader"]
    assert "held up by I/O" in found["findings"][0]["remedy"]
    assert "Unhidden I/O may explain all of its waiting." in found["findings"][0]["evidence"]
    text = cli("summary", tmp_path).out
    assert "pid 12  /data/slow.npy" in text
    assert "10 steps: 34% waiting for data, 60% compute, 4% communication, 2% other." in text


def test_a_sample_that_is_slow_to_decode_is_named(tmp_path, summary):
    trainer, worker = Process(1), Process(2, ppid=1)
    for step in range(4):
        now = 1000 + step * 100_000
        worker.io("read", f"/data/hard{step}", now - 500, 10, ret=1 << 20)
        worker.add("load", "reader", now - 500, 10)
        worker.add("item", "data", now - 500, 70_000)
        worker.io("read", "/data/easy", now + 70_000, 900, ret=1 << 20)
        worker.add("item", "data", now + 70_000, 1000)
        trainer.add("fetch.iter", "dataloader", now, 72_000)
        trainer.add("compute", "compute", now + 72_000, 28_000)
    found = summary(trainer.save(tmp_path), worker.save(tmp_path))
    assert [stall["file"] for stall in found["stalls"]] == [f"/data/hard{n}" for n in range(4)]
    assert "outside I/O" in found["findings"][0]["remedy"]


def test_steps_that_are_plain_regions(tmp_path, summary, cli):
    process = Process()
    for step, read in enumerate((100, 9000, 100)):
        now = step * 20_000
        process.io("read", f"/data/{step}", now + 10, read, ret=1 << 20)
        process.add("solve", "C_APP", now + read + 20, 5000)
        process.add(f"iteration_{step}", "itt", now, read + 5030, step=step)
    path = process.save(tmp_path)
    stall = summary(path)["stalls"][0]
    assert (stall["step"], stall["wait_s"], stall["file"]) == (1, None, "/data/1")
    stall = summary(path, "--compute", "solve")["stalls"][0]
    assert (stall["wait_s"], stall["compute_s"]) == (0.00902, 0.005)
    assert "no region has this name" in cli("summary", path, "--compute", "slove", status=1).err


def reads_at(offsets, size):
    def write(folder):
        process = Process()
        for n, offset in enumerate(offsets):
            process.io("pread", "/data/a", n * 10, 5, ret=size, offset=offset * size)
        process.save(folder)

    return write


def stat_storm(folder):
    process = Process()
    for n in range(500):
        process.io("stat", f"/data/many/{n}", n * 10, 5)
    process.save(folder)


def uneven_readers(folder):
    for pid in range(2, 6):
        Process(pid).io("read", f"/data/{pid}", 0, 90_000 if pid == 4 else 9000, ret=10).save(
            folder
        )


def uneven_ranks(folder):
    for host in "abc":
        process, compute = Process(host=host), 9000 if host == "b" else 4000
        for now in range(0, 50_000, 10_000):
            process.add("fetch.iter", "dataloader", now, 10)
            process.add("compute", "compute", now + 10, compute)
            process.add("all_reduce", "comm", now + 10 + compute, 9990 - compute)
        process.save(folder)


@pytest.mark.parametrize(
    "write, kind, evidence",
    [
        (reads_at(range(300), 1 << 20), None, None),
        (reads_at(range(300), 512), "small_reads", "300 of 300 reads (100%)"),
        (reads_at([n * 7 % 300 for n in range(300)], 1 << 16), "random_reads", "299 of 299 reads"),
        (reads_at([*range(100)] * 3, 1 << 20), "rereads", "/data/a was read 3.0 times over"),
        (stat_storm, "metadata_storm", "500 in one second, most of them in /data/many"),
        (uneven_readers, "straggler", "node1:4 had 90 ms in I/O, against a median of 9 ms"),
        (uneven_ranks, "straggler", "b:10 had 9.01 ms of its own work a step"),
    ],
)
def test_each_pattern_gets_its_finding_and_no_other(tmp_path, summary, write, kind, evidence):
    write(tmp_path)
    found = summary(tmp_path)
    assert [finding["kind"] for finding in found["findings"]] == [kind] * bool(kind)
    for finding in found["findings"]:
        assert evidence in finding["evidence"]
        assert finding["remedy"]
        assert 0 < finding["cost_s"] <= found["wall_time_s"]


def test_names_cannot_steer_the_terminal(tmp_path, cli):
    name = "/data/\x1b[2J\n\u202e[bold]1e3"
    path = reader(reads=200, path=name).save(tmp_path)
    for command in (["summary"], ["sql", "SELECT DISTINCT file FROM events"]):
        out = cli(*command, path).out
        assert r"/data/\x1b[2J\n\u202e[bold]1e3" in out
        assert not {"\x1b", "\u202e"} & set(out)


def test_the_same_command_in_another_run_is_no_straggler(tmp_path, summary):
    for pid, began, took in ((10, 0, 1_000), (20, 100_000, 900_000)):
        process = Process(pid, ppid=pid - 1)
        start = process.records[-1]
        start["ts"] += began
        start["args"]["cmd_hash"] = "same"
        process.io("read", f"/data/{pid}", began, took, ret=1 << 20).save(tmp_path)
    found = summary("--all-findings", tmp_path)
    assert (len(found["runs"]), found["findings"]) == (2, [])
