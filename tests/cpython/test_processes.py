"""Python frames of other users' jobs, in containers, and of interpreters that cannot be read."""

import json
import re
import shutil
import signal
import struct
import subprocess
from pathlib import Path

import pytest
from support.tracer import Tracer, wait_until

from .interpreters import PROGRAMS, SYSTEM, Python, each_python
from .recorded import FLAGS, Recorded, follow, functions, python_frames


def test_in_a_rootless_container(alice, folder):
    """The interpreter's file, its pids and its scripts are all the container's own."""
    for file in PROGRAMS / "scenes.py", SYSTEM.helper:
        shutil.copy(file, folder)
    script = f"""
        mount -t tmpfs tmpfs /mnt; cp {SYSTEM.program.resolve()} /mnt/python
        cp {folder}/scenes.py {folder}/helper.so /mnt
        /mnt/python -I /mnt/scenes.py /mnt/helper.so settle calls forks gil"""
    container = ("unshare", "--map-root-user", "--mount", "--pid", "--fork")
    job = alice.begin_ctl("run", *FLAGS, "--", *container, "sh", "-ec", script)
    recorded = Recorded(follow(job, alice.out), alice.traces())
    recorded.tracebacks.pop()  # a wait for a lock
    assert [python_frames(e["stack"]) for e in sorted(recorded.pauses, key=lambda e: e["ts"])] == (
        recorded.tracebacks
    )
    (hog,) = {e["tid"] for e in recorded.events if "hog" in functions(e["stack"])}
    for_gil = [
        e for e in recorded.sleeps if e.get("lock") == "gil" and "gil" in functions(e["stack"])
    ]
    assert {event["gil_holder"] for event in for_gil} == {hog}


def test_workers_that_have_gone_before_the_daemon_looks(serve, tmp_path):
    with Tracer(tmp_path, (service := serve("shards: 2\n")).socket) as tracer:
        scenes = "greet", "settle", "hold", "forks", "names", "hold"
        job = tracer.spawn(*SYSTEM.command("scenes.py", *scenes))
        job.stdout.readline()
        recording = tracer.start(job.pid, FLAGS)
        signals = [signal.SIGCONT, signal.SIGSTOP]
        said = follow(job, tracer.out, lambda: service.process.send_signal(signals.pop()))
        tracer.ctl("stop", recording, status=None)
        Recorded(said, tracer.traces()).assert_pauses_match()


EARLY_FORK = """
import os, time
if not os.fork():
    print(os.getpid(), flush=True)
    while not os.path.exists("enough"):
        time.sleep(0.01)
"""


def test_a_worker_forked_before_the_interpreter_is_found(serve, tmp_path):
    """Its parent has gone and its file is deleted, so only the worker itself leads to that."""

    def has_python_frames():
        traces = [trace for trace in tracer.traces(complete=False) if trace.pid == worker]
        return any(python_frames(event["stack"]) for event in Recorded([], traces).sleeps)

    with Tracer(tmp_path, (service := serve("shards: 2\n")).socket) as tracer:
        program = Path(shutil.copy(SYSTEM.program, tmp_path / "python"))
        job = tracer.spawn("sh", "-c", 'read line; exec "$@"', "sh", program, "-Sc", EARLY_FORK)
        tracer.start(job.pid, FLAGS)
        service.process.send_signal(signal.SIGSTOP)
        print(file=job.stdin)
        worker = int(job.stdout.readline())
        job.wait()
        program.unlink()
        service.process.send_signal(signal.SIGCONT)
        try:
            wait_until(has_python_frames)
        finally:
            (tmp_path / "enough").touch()


@each_python
def test_threads_that_never_wake_are_read_from_outside(tracer, python):
    job = tracer.spawn(*python.command("scenes.py", "stay"))
    said = [json.loads(job.stdout.readline()) for _ in range(2)]
    for line in said:
        task = Path(f"/proc/{job.pid}/task/{line['tid']}/wchan")
        wait_until(lambda task=task: re.search("nanosleep|poll|select", task.read_text()))
    tracer.ctl("stop", tracer.start(job.pid, FLAGS))
    recorded = Recorded(said, tracer.traces())
    recorded.assert_pauses_match()
    assert all(event["unfinished"] and "stack_cut" not in event for event in recorded.pauses)


def assert_only_native_frames(tracer, program, note):
    script = "import time\nfor _ in range(20): time.sleep(0.01)\nprint()\ninput()"
    job = tracer.spawn(program, "-uc", "print()\ninput()\n" + script)
    job.stdout.readline()
    recording = tracer.start(job.pid, FLAGS)
    print(file=job.stdin)
    job.stdout.readline()
    tracer.ctl("stop", recording)
    recorded = Recorded([], tracer.traces())
    assert recorded.notes == [f"{note}, so its stacks have only native frames"]
    assert len(recorded.sleeps) >= 20
    assert all("(libc.so" in e["stack"] and not python_frames(e["stack"]) for e in recorded.sleeps)


def altered(tmp_path, symbol, offset, value):
    """A copy of the system's interpreter, with another value in one of its variables."""
    copy = Path(shutil.copy(SYSTEM.program, tmp_path / "python"))
    listing = subprocess.getoutput(f"readelf --wide --dyn-syms --segments {copy}")
    address = int(re.search(rf"(?m)^ *\d+: (\w+) .* {symbol}$", listing)[1], 16) + offset
    segments = [
        [int(number, 16) for number in found]
        for found in re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+)", listing)
    ]
    (place,) = [at + address - start for at, start, size in segments if 0 <= address - start < size]
    with copy.open("r+b") as file:
        file.seek(place)
        file.write(struct.pack("=I", value))
    return copy


def test_an_unknown_version(tracer, tmp_path):
    program = altered(tmp_path, "Py_Version", 0, 0x036300F0)
    assert_only_native_frames(tracer, program, "CPython 3.99 is not one of CPython 3.9 to 3.14")


def test_a_layout_that_is_not_its_versions(tracer, tmp_path):
    program = altered(tmp_path, "Py_Version", 0, 0x030C00F0)
    note = "this CPython is not laid out like others of its version"
    assert_only_native_frames(tracer, program, note)


@pytest.mark.soak
@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("3.8", "this version of Python is not one of CPython 3.9 to 3.14"),
        ("3.15", "CPython 3.15 is not one of CPython 3.9 to 3.14"),
        ("pypy", "this Python is PyPy"),
    ],
)
def test_other_interpreters(tracer, name, note):
    assert_only_native_frames(tracer, Python(name).program, note)
