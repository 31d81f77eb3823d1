"""`why` on real jobs. A loaded machine adds waits for a CPU, so no test depends on those."""

import fcntl
import gzip
import json
import os
import signal
import sys
from pathlib import Path

import pytest
from support.tracer import DAEMON, wait_until

LAYERS = ("--layers", "waits,stacks", "-o", "out/t")

POOL_BEHIND_A_FILE_LOCK = """
import fcntl, multiprocessing, os, pathlib, sys

def update(path):
    pathlib.Path("worker").write_text(str(os.getpid()))
    with open(path) as file:
        print("locking", flush=True)
        fcntl.flock(file, fcntl.LOCK_EX)

held = open(sys.argv[0])
fcntl.flock(held, fcntl.LOCK_EX)
with multiprocessing.get_context("fork").Pool(1) as pool:
    pool.map(update, [sys.argv[0]])
"""

DEADLOCK = """
import threading
first, second, both = threading.Lock(), threading.Lock(), threading.Barrier(2)

def backwards():
    with second:
        both.wait()
        print("locking", flush=True)
        first.acquire()

threading.Thread(target=backwards).start()
with first:
    both.wait()
    second.acquire()
"""

SLOW_HELPER = """
import concurrent.futures, time

def fetch():
    time.sleep(0.15)

with concurrent.futures.ThreadPoolExecutor(1) as pool:
    for _ in range(10):
        pool.submit(fetch).result()
        time.sleep(0.05)
"""


@pytest.fixture
def script(tracer):
    def write(text):
        (tracer.folder / "job.py").write_text(text)
        return tracer.folder / "job.py"

    return write


def answer_when_stuck(tracer, cli, path):
    job = tracer.spawn(sys.executable, path, start_new_session=True)
    try:
        assert job.stdout.readline() == "locking\n"
        tracer.call(DAEMON, "attach", job.pid, *LAYERS, "--duration", "2")
    finally:
        os.killpg(job.pid, signal.SIGKILL)
    return json.loads(cli("why", "--json", tracer.out).out)


def test_a_pool_is_followed_to_the_lock_that_its_worker_waits_for(tracer, cli, script):
    path = script(POOL_BEHIND_A_FILE_LOCK)
    answer = answer_when_stuck(tracer, cli, path)

    cause = answer["causes"][0]
    assert (answer["verdict"], cause["kind"], cause["file"]) == ("hung", "lock", str(path))
    assert cause["pid"] == int((tracer.folder / "worker").read_text())


def test_ctl_records_and_inspect_answers(tracer):
    """The holder is outside the recording, so only the last look at the threads can name it."""
    path = tracer.folder / "lock"
    with path.open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        job = tracer.spawn("flock", path, "true")
        wait_until(lambda: f" {job.pid} " in Path("/proc/locks").read_text())
        answer = json.loads(tracer.ctl("why", "--json", "--pid", job.pid, "--duration", 1).stdout)

    cause = answer["causes"][0]
    assert (answer["verdict"], cause["kind"], cause["file"]) == ("hung", "lock", str(path))
    assert (cause["pid"], cause["holder_pid"]) == (job.pid, os.getpid())


def test_ctl_sums_a_flood_of_calls_and_loses_none(tracer):
    """The time of summed calls is told by samples, so the flood lasts for many of those."""
    (tracer.data / "table").write_bytes(bytes(6_000_000))
    command = ["dd", f"if={tracer.data}/table", "of=/dev/null", "bs=2", "status=none"]
    answer = json.loads(tracer.ctl("why", "--json", "-o", "out/t", "--", *command).stdout)
    (trace,) = tracer.folder.glob("out/*.gz")
    lines = map(json.loads, gzip.decompress(trace.read_bytes()).splitlines())
    reads = [line for line in lines if line["name"] == "read" and line["cat"] == "POSIX"]
    whole = sum(line["ph"] == "X" for line in reads)

    assert 29_000 < whole < 200_000
    assert whole + sum(line["args"].get("dft_cnt", 0) for line in reads) == 3_000_001
    (cause,) = [cause for cause in answer["causes"] if cause["kind"] == "read"]
    assert cause["file"] == str(tracer.data / "table") and "a read of 2 B" in cause["evidence"]


def test_two_threads_in_a_deadlock(tracer, cli, script):
    answer = answer_when_stuck(tracer, cli, script(DEADLOCK))

    cause = answer["causes"][0]
    assert (answer["verdict"], cause["kind"]) == ("hung", "lock")
    assert cause["evidence"].startswith("a deadlock") and cause["code"] == "backwards (job.py:9)"


def test_a_wait_is_charged_to_the_thread_that_ends_it_behind_a_shell(tracer, cli, script):
    tracer.run("sh", "-c", f"{sys.executable} {script(SLOW_HELPER)} | cat", flags=LAYERS)
    answer = json.loads(cli("why", "--json", tracer.out).out)

    (cause,) = (cause for cause in answer["causes"] if cause["kind"] == "loader_cpu")
    assert answer["verdict"] == "slow" and "sleeping" in cause["evidence"]
    # The start-up takes the first of the ten, or none.
    assert 1.3 < cause["seconds"] < 2
