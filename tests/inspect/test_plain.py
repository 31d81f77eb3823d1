"""Plain calls in columns give the answers that they give in DuckDB's table."""

import gzip
import random

import pytest
from dftracer_inspect import batches, plain, scanner, why
from dftracer_inspect.summary import summarize
from dftracer_inspect.trace import open_trace
from pfw import EPOCH, Process, digest

CALLS = ["read", "read", "write", "open", "close", "fsync", "posix_fadvise", "fork"]
# Around what the columns can hold.
AMOUNTS = [0, -1, 100, 100, 40_000, 40_000, 2**31 - 1, 2**31, -(2**31) - 1]


def random_process(rng, pid):
    """Its calls begin at few different times, and are written in no order."""
    process = Process(pid, host=f"node{pid % 2}", ppid=rng.choice([1, 10]))
    for _ in range(700):
        ts, dur, tid = rng.randrange(300), rng.randrange(9), rng.choice([pid, pid + 100])
        args = {
            key: rng.choice(AMOUNTS)
            for key in ("ret", "offset", "storage_bytes", "waited")
            if rng.random() < 0.6
        }
        if rng.random() < 0.1:
            args["via"] = "io_uring"
        if (kind := rng.random()) < 0.1:
            name, cat = rng.choice([("compute", "compute"), ("item", "data")][pid % 2 :])
            process.add(name, cat, ts, 3 * dur, tid)
        elif kind < 0.15:
            process.add("fread", "STDIO", ts, dur, tid, bytes=9)
        elif kind < 0.25:
            process.add(rng.choice(CALLS), "POSIX", ts, dur, tid, **args)
        else:
            path = rng.choice(["/a/1", "/a/2", "/b/3", "/b/x.py"])
            process.io(rng.choice(CALLS), path, ts, dur, tid=tid, **args)
        process.records[-1]["id"] += rng.choice([0] * 50 + [2**32])
    for step in range(9):
        process.add("a.iter", "app", 30 * step, rng.randrange(1, 9))
    return process


def random_job(folder, rng):
    first, second, in_ns, last = processes = [random_process(rng, pid) for pid in range(10, 14)]
    first.io("rename", "/a/1", 150, 1, newpath_hash=digest("/a/2"))
    second.io("read", "/a/2", 2**60, 1)
    in_ns.note("CM", "time_metric", "NS")
    for record in in_ns.records:
        if "ts" in record:
            record.update(ts=record["ts"] * 1000 + rng.randrange(3), dur=record["dur"] * 1000)
    if rng.random() < 0.5:
        # The keys that are sorted then have no room for the last bits of a time.
        last.io("read", "/a/2", -EPOCH, 2**32)
    if rng.random() < 0.2:
        last.note("FH", "/another", digest("/b/3"))
    paths = [process.save(folder) for process in processes]
    (folder / "copy.pfw").write_bytes(gzip.decompress(rng.choice(paths).read_bytes())[:30_000])


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(2, 30))]
)
def test_any_job_has_the_same_events_and_summary(tmp_path, as_large, monkeypatch, seed):
    random_job(tmp_path, random.Random(seed))
    monkeypatch.setattr(batches, "VECTORS_PER_BATCH", 1)
    monkeypatch.setattr(batches, "VECTORS_PER_FETCH", 1)
    monkeypatch.setattr(plain, "ROWS_PER_MOVE", 500)

    def answers():
        with open_trace([tmp_path]) as trace:
            if seed % 5 == 0:
                trace.narrow(0.00005, None)
            events = trace.db.execute("FROM events ORDER BY ALL").fetchall()
            count = trace.value("SELECT count(*) FROM records WHERE is_plain")
            summary, sweep, _ = summarize(trace, 100, series=True, all_findings=True)
            series = [each.per_nanosecond.tolist() for each in (sweep.bandwidth, sweep.busy)]
            return count, {
                **summary,
                "rows": events,
                "series": series,
                "reads": sweep.reads.table.tolist(),
            }

    count, found = answers()
    monkeypatch.setattr(scanner.Scanner, "_take_plain_calls", lambda *_: None)
    assert count > 200
    monkeypatch.setattr(why.calls, "MOST_GROUPS", 1)
    count, expected = answers()
    assert count == 0
    for key in expected:
        assert found[key] == expected[key], key
