"""The layers `waits` and `stacks`, from a real recording."""

import json
import sys
from collections import Counter, defaultdict

import pytest
from pfw import Process
from support.analyzer import analyze
from support.tracer import VENVS, Tracer

MIB = 1 << 20
JOB = f"""
import fcntl, os, threading, time

def spin():
    until = time.thread_time() + 0.3
    while time.thread_time() < until:
        pass

def produce():
    spin()
    with open("data/out", "wb", buffering=0) as file:
        file.write(bytes({32 * MIB}))
        for _ in range(50):
            file.write(b"x")
    held.close()

def wait_for_lock():
    fcntl.flock(open("elsewhere", "w"), fcntl.LOCK_EX)

held = open("elsewhere", "w")
fcntl.flock(held, fcntl.LOCK_EX)
producer = threading.Thread(target=produce)
producer.start()
wait_for_lock()
producer.join()
print(os.getpid(), producer.native_id)
"""


@pytest.fixture(scope="module")
def job(services, tmp_path_factory):
    folder, socket = tmp_path_factory.mktemp("waits"), services("auto").socket
    with Tracer(folder, socket, USER="test", PYTHONPATH="") as tracer:
        flags = ("-o", "out/t", "-d", "data", "--layers", "waits,stacks")
        printed = tracer.run(sys.executable, "-S", "-c", JOB, flags=flags).stdout
        tracer.main, tracer.producer = map(int, printed.split())
        yield tracer


def test_waits_and_samples_are_events_but_no_io(job, cli, sql, summary):
    cli("validate", job.out)
    found = summary(job.out)
    assert [row["path"] for row in found["files"]] == [str(job.data / "out")]
    assert (found["file_count"], found["bytes_written"]) == (1, 32 * MIB + 50)
    assert (found["summed_events"], found["notes"], found["regions"]) == (0, [], [])
    assert [row["layer"] for row in found["layers"]] == ["syscall"]
    threads = {row["tid"]: row for row in found["threads"]}
    assert threads[job.producer]["running_s"] >= 0.29 <= threads[job.main]["sleeping_s"]

    kinds = dict(sql("SELECT kind, count(*) FROM events GROUP BY kind", job.out))
    assert set(kinds) == {"io", "process", "wait", "sample"}
    assert sum(kinds.values()) == found["events"]
    query = """SELECT kind, stack, args ->> 'waker_tid' FROM events
        WHERE name = 'sleep' AND file LIKE '%/elsewhere' AND (args ->> 'call') = 'flock'
            OR size > 1 ORDER BY kind, dur"""
    write, *_, wait = sql(query, job.out)
    assert "produce (" in write[1] and "wait_for_lock (" in wait[1]
    assert wait[2] == str(job.producer)


def test_two_windows_add_up_to_the_whole(job, summary, cli):
    whole = summary(job.out)
    middle = f"{whole['wall_time_s'] / 2:.6f}"
    halves = summary(job.out, "--to", middle), summary(job.out, "--from", middle)

    def figures(found):
        running = sum(row["running_s"] for row in found["threads"])
        return found["wall_time_s"], found["io_time_s"], running, found["bytes_written"]

    assert list(map(sum, zip(*map(figures, halves)))) == pytest.approx(figures(whole), abs=1e-5)
    assert json.loads(cli("why", "--json", job.out, "--from", middle).out)["verdict"]
    assert "window is empty" in cli("summary", job.out, "--from", "1h", status=1).err


def test_the_timeline_has_states_and_arrows(job, cli, tmp_path):
    cli("timeline", job.out, "-o", tmp_path / "t.json")
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    labels = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    tracks, arrows = defaultdict(list), defaultdict(dict)
    for event in events:
        if event.get("cat") == "WAIT":
            tid = int(labels[event["tid"]].split()[-1])
            if event["ph"] == "X":
                tracks[tid].append(event)
            else:
                arrows[event["id"]][event["ph"]] = tid
    for slices in tracks.values():
        slices.sort(key=lambda event: event["ts"])
        ends = [event["ts"] + event["dur"] for event in slices[:-1]]
        assert ends == pytest.approx([event["ts"] for event in slices[1:]], abs=0.01)
    locked = [e["args"] for e in tracks[job.main] if e["name"] == "sleeping in flock"][-1]
    assert locked["file"].endswith("/elsewhere") and "wait_for_lock (" in locked["stack"]
    assert "running" in {event["name"] for event in tracks[job.producer]}
    assert {"s": job.producer, "f": job.main} in arrows.values()


def test_folded_stacks(job, cli, sql, tmp_path):
    def folded(weight):
        said = cli("export", job.out, "--folded", weight, "-o", tmp_path / "out").err
        lines = (line.rpartition(" ") for line in (tmp_path / "out").read_text().splitlines())
        return Counter({stack: int(amount) for stack, _, amount in lines}), said

    def under(stacks, frame):
        return sum(amount for stack, amount in stacks.items() if frame in stack)

    assert 150_000 < under(folded("running")[0], "spin (") < 600_000
    assert under(folded("waiting")[0], "wait_for_lock (") > 250_000
    stacks, said = folded("bytes")
    ((bare,),) = sql("SELECT sum(size) FROM events WHERE stack IS NULL", job.out)
    assert (sum(stacks.values()), under(stacks, "[no stack]")) == (32 * MIB + 50, bare)
    assert f"Of the bytes, {bare} B of 32 MiB (under 1%) has no stack." in said
    plain = Process().io("read", "/a", 0, 1, ret=1).save(tmp_path)
    assert "no stacks" in cli("export", plain, "-o", tmp_path / "a.folded", status=1).err


def test_regions_may_be_named_like_waits(tmp_path, sql):
    process = Process().add("sleep", "WAIT", 0, 5, level=1).add("sample", "SAMPLE", 9, 5, level=1)
    assert sql("SELECT DISTINCT kind FROM events", process.save(tmp_path)) == [("region",)]


@pytest.mark.soak
def test_dftracers_readers_find_the_same_io(job, summary, sql):
    found, tools = summary(job.out), VENVS / "core/bin"
    ((calls,),) = sql("SELECT count(*) FROM events WHERE cat = 'POSIX'", job.out)
    job.call("cp", "-r", "out", "copy")
    job.call(tools / "dftracer_validate", "-d", "copy")
    assert int(job.call(tools / "dftracer_event_count", "-d", "copy").stdout) >= found["events"]
    theirs = analyze(job, "copy")["layers"]["posix"]
    assert (theirs["count"], theirs["size_bytes"]) == (calls, found["bytes_written"])
