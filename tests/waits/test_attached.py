"""Waits that began before the recording, or outlast it, and recordings that overlap."""

import fcntl
import os
import signal
import sys

import pytest
from support.tracer import wait_until
from support.traces import load_traces
from support.waits import FLAGS, facts, sleeps, totals, wait_for_sleep

CUT = {"clipped": 1, "unfinished": 1}
POLL = {"x86_64": "poll", "aarch64": "ppoll"}[os.uname().machine]

HUNG = """
import ctypes, fcntl, os, select, socket, threading
os.mkfifo('fifo')
gate, _ = os.pipe()
listener = socket.socket(socket.AF_UNIX); listener.bind('door'); listener.listen()
poller = select.poll(); poller.register(gate, select.POLLIN)
libc = ctypes.CDLL(None)
for target in (lambda: open('fifo'), lambda: fcntl.flock(open('lock'), fcntl.LOCK_EX),
               poller.poll, listener.accept):
    threading.Thread(target=target, daemon=True).start()
print(os.fstat(gate).st_ino, os.fstat(listener.fileno()).st_ino, flush=True)
os.read(gate, 1)
"""

FAULT = """
import mmap, sys
with open(sys.argv[1], 'rb') as file:
    mapped = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
mapped.madvise(mmap.MADV_RANDOM)
print(flush=True); input()
mapped[5 * mmap.PAGESIZE + 1]
print(flush=True); input()
"""

NAPS = """
import time
while input("\\n"):
    for _ in range(10):
        time.sleep(0.005)
"""

RESTLESS = """
import random, threading, time
def doze():
    while True:
        time.sleep(random.uniform(0.002, 0.1))
for _ in range(400):
    threading.Thread(target=doze, daemon=True).start()
print(flush=True); input()
"""


def test_a_hung_job_has_every_threads_wait_flagged(each_tracer):
    tracer, folder = each_tracer, each_tracer.folder
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        job = tracer.spawn(sys.executable, "-c", HUNG)
        pipe, door = job.stdout.readline().split()
        wait_for_sleep(job.pid)
        tracer.ctl("stop", tracer.start(job.pid, FLAGS))
    trace = tracer.trace()
    assert sorted(map(facts, sleeps(trace)), key=lambda each: each["call"]) == [
        {"call": "accept4", "object": f"socket:[{door}]", "peer": "door", **CUT},
        {"call": "flock", "path": f"{folder}/lock", **CUT},
        {"call": "openat", "path": f"{folder}/fifo", **CUT},
        {"call": POLL, "object": f"pipe:[{pipe}]", **CUT},
        {"call": "read", "object": f"pipe:[{pipe}]", **CUT},
    ]
    lines = [line["args"] for line in totals(trace, "thread")]
    assert len({line["tid"] for line in totals(trace, "thread")}) == 5
    assert all(line["sleeping_ns"] == line["interval_ns"] for line in lines)


@pytest.mark.parametrize("ends", [False, True])
def test_a_fault_names_its_file_and_page(each_tracer, gated, ends):
    tracer, page = each_tracer, os.sysconf("SC_PAGESIZE")
    (gated.backing / "mapped").write_bytes(bytes(8 * page))
    job = tracer.spawn(sys.executable, "-c", FAULT, gated.path / "mapped")
    job.stdout.readline()
    with gated.hanging(data_only=True):
        job.stdin.write("\n")
        gated.wait_for_callers()
        wait_for_sleep(job.pid)
        recording = tracer.start(job.pid, FLAGS)
        if not ends:
            tracer.ctl("stop", recording)
    job.stdout.readline()
    if ends:
        tracer.ctl("stop", recording)
    event = sleeps(tracer.trace())[0]
    fault, hashed = facts(event), event["args"]["fhash"]
    assert (fault["call"], fault["offset"]) == ("fault", 5 * page)
    assert fault["path"] == f"{gated.path}/mapped"
    (mount,) = (note for note in tracer.trace().notes("FM") if note["name"] == hashed)
    assert (mount["value"], mount["fstype"]) == (str(gated.path), "fuse")
    assert (fault["clipped"], "unfinished" in fault) == (1, not ends)
    if ends:
        assert sum(t["args"].get("major_faults", 0) for t in totals(tracer.trace(), "thread")) >= 1


def test_every_thread_has_the_wait_that_it_was_in_at_the_stop_once(tracer):
    job = tracer.spawn(sys.executable, "-c", RESTLESS)
    job.stdout.readline()
    for turn in range(3):
        flags = ("-o", f"out/{turn}/t", "--layers", "waits", "--min-wait", "10us")
        tracer.ctl("stop", tracer.start(job.pid, flags))
        (trace,) = load_traces(tracer.out / str(turn))
        waits = trace.named("sleep", "runnable")
        assert len({(e["tid"], e["name"], e["ts"]) for e in waits}) == len(waits)
        stop = max(event["ts"] for event in waits)
        waiting = {event["tid"] for event in waits if event["ts"] + event["dur"] + 10 >= stop}
        # The others were on a CPU, or between two waits for under the floor.
        assert 401 - len(waiting) <= 2 * len(os.sched_getaffinity(0))


def test_a_stopped_process_is_in_no_call(tracer):
    job = tracer.spawn("cat")
    wait_for_sleep(job.pid)
    recording = tracer.start(job.pid, FLAGS)
    job.send_signal(signal.SIGSTOP)
    wait_for_sleep(job.pid, "T")
    tracer.ctl("stop", recording)
    assert facts(sleeps(tracer.trace())[-1]) == {"stopped": 1, "unfinished": 1}


def test_a_killed_process_has_its_last_wait_and_its_signal(tracer):
    job = tracer.spawn("cat")
    wait_for_sleep(job.pid)
    recording = tracer.start(job.pid, FLAGS)
    wait_until(lambda: any(totals(t, "process") for t in tracer.traces(complete=False)))
    job.kill()
    job.wait()
    tracer.ctl("stop", recording)
    trace = tracer.trace()
    assert (sleeps(trace)[0]["args"]["waker_pid"], sleeps(trace)[0]["args"]["call"]) == (
        os.getpid(),
        "read",
    )
    assert facts(trace.named("exit")[0]) == {"signal": 9}
    assert 100_000 < totals(trace, "process")[0]["args"]["resident_bytes"] < 100_000_000


def test_a_thread_that_execs_goes_on_under_its_new_id(tracer):
    code = "import os, threading, time\nprint(flush=True); input()\n"
    code += "threading.Thread(target=os.execvp, args=('cat', ['cat'])).start(); time.sleep(99)"
    job = tracer.spawn(sys.executable, "-c", code)
    job.stdout.readline()
    recording = tracer.start(job.pid, FLAGS)
    job.stdin.write("\n")
    wait_until(lambda: os.readlink(f"/proc/{job.pid}/exe").endswith("cat"))
    wait_for_sleep(job.pid)
    tracer.ctl("stop", recording)
    trace = tracer.trace()
    unfinished = [e for e in trace.named("sleep", "runnable") if "unfinished" in e["args"]]
    assert [(e["tid"], e["args"]["call"]) for e in unfinished] == [(job.pid, "read")]


def test_overlapping_recordings_each_have_their_own_floor_and_layers(tracer):
    job = tracer.spawn(sys.executable, "-uc", NAPS)
    job.stdout.readline()
    wait_for_sleep(job.pid)

    def start(name, *flags):
        return tracer.start(job.pid, ("-o", f"out/{name}/t", "-d", "data", *flags))

    def ten_sleeps():
        job.stdin.write("go\n")
        job.stdout.readline()
        wait_for_sleep(job.pid)

    coarse, plain = start("coarse", "--layers", "waits", "--min-wait", "1h"), start("plain")
    ten_sleeps()
    fine = start("fine", "--layers", "waits")
    ten_sleeps()
    tracer.ctl("stop", fine)
    ten_sleeps()
    for recording in (coarse, plain):
        tracer.ctl("stop", recording)

    def naps(name):
        (trace,) = load_traces(tracer.out / name)
        lines = [line["args"] for line in totals(trace, "short_sleeps")]
        whole = [e for e in sleeps(trace) if e["args"]["call"] == "clock_nanosleep"]
        return len(whole), sum(s["count"] for s in lines if s.get("call") == "clock_nanosleep")

    assert (naps("coarse"), naps("fine")) == ((0, 30), (10, 0))
    assert not load_traces(tracer.out / "plain")


def test_another_users_process_is_not_named_as_a_waker(alice):
    puppet, recording = alice.recorded_puppet("--layers", "waits")
    wait_for_sleep(puppet.pid)
    puppet.do("write", 1, "data/x")  # told by this test, which is root's
    alice.ctl("stop", recording)
    woken = [facts(e) for e in sleeps(alice.trace()) if e["args"].get("call") == "read"][0]
    assert woken["waker"] == "other" and "waker_pid" not in woken


def test_the_hooks_come_off_with_the_last_recording_that_asks(serve, user):
    service = serve()
    root = user(service, 0)

    def links():
        folder = f"/proc/{service.process.pid}/fd"
        return sum("link" in os.path.realpath(f"{folder}/{fd}") for fd in os.listdir(folder))

    puppet, _ = root.recorded_puppet()
    before = links()
    recording = root.start(puppet.pid, FLAGS)
    assert links() > before > 0
    root.ctl("stop", recording)
    assert links() == before


def test_a_wait_that_outlasts_the_recording_has_its_stack(tracer):
    job = tracer.spawn("cat")
    wait_for_sleep(job.pid)
    tracer.ctl("stop", tracer.start(job.pid, (*FLAGS, "--layers", "stacks")))
    trace = tracer.trace()
    (wait,) = sleeps(trace)
    frames = trace.strings[wait["args"]["stack_hash"]].split(";")
    assert "read (libc.so" in frames[-1] and any("__libc_start_main" in each for each in frames)
