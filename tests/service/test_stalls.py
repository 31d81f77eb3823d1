"""A file system that hangs."""

import contextlib
import mmap
import os
import shutil
import socket
import subprocess
import sys

import pytest
from support.processes import children_of, read_or_empty
from support.protocol import frame
from support.tracer import BUILD, VARIANTS, wait_until
from support.traces import load_traces, writes
from support.users import BOB


@pytest.fixture
def slow_file(gated):
    (gated.backing / "slow").write_bytes(b"x" * 8192)
    return str(gated.path / "slow")


def start(user, puppet, gated):
    return user.start(puppet.pid, ("-o", "out/t", "-d", gated.path, "-d", "data"))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("earlier", [False, True])
@pytest.mark.parametrize("call", ["pread", "stat"])
def test_a_stall_shows_and_is_written_unfinished(
    user, services, gated, slow_file, call, earlier, variant
):
    alice = user(services(variant))
    puppet = alice.puppet(env={"SLURM_PROCID": "3", "RANK": "5", "SLURM_JOB_ID": "77"})
    puppet.do("open", os.O_RDWR, slow_file)
    recording = None if earlier else start(alice, puppet, gated)
    with gated.hanging():
        puppet.begin(call, 300, slow_file)
        gated.wait_for_callers()
        recording = recording or start(alice, puppet, gated)
        (first,), (second,) = alice.in_flight(), alice.in_flight()
        assert 0 < first.pop("age_seconds") < second["age_seconds"] < 60
        expected = {"call": call, "file": slow_file, "began_earlier": earlier}
        assert first == {"pid": puppet.pid, "tid": puppet.pid, **expected}
        alice.ctl("stop", recording)
    assert puppet.answer() == (100 if call == "pread" else 0)
    trace = alice.trace()
    (event,) = trace.events
    assert (event["name"], event["path"], event["args"]["unfinished"]) == (call, slow_file, 1)
    assert trace.files[trace.start["args"]["cwd"]] == str(alice.folder)
    assert trace.strings[trace.start["args"]["cmd_hash"]] == str(alice.programs / "puppet")
    assert (trace.metadata("PR")["rank"], trace.metadata()["job_id"]) == ("5", "77")
    (mount,) = (record["args"] for record in trace.records if record["name"] == "FM")
    assert (mount["name"], mount["value"], mount["fstype"]) == (
        event["args"]["fhash"],
        str(gated.path),
        "fuse",
    )
    assert event["dur"] >= second["age_seconds"] * 1e6 - 1
    assert ("clipped" in event["args"]) == earlier
    if call == "pread":
        assert (event["args"]["count"], event["args"]["offset"]) == (100, 300)


def test_a_call_from_before_the_recording_that_ends_has_its_folder(alice, gated, slow_file):
    puppet = alice.puppet()
    puppet.do("open", os.O_RDWR, slow_file)
    with gated.hanging():
        puppet.begin("pread")
        gated.wait_for_callers()
        recording = start(alice, puppet, gated)
    puppet.answer()
    alice.ctl("stop", recording)
    trace = alice.trace()
    assert [(e["name"], e["args"]["clipped"]) for e in trace.events] == [("pread", 1)]
    assert trace.files[trace.start["args"]["cwd"]] == str(alice.folder)


def test_a_stall_is_in_the_tables_until_it_ends(alice, bob, gated, slow_file):
    puppet = alice.puppet()
    recording = start(alice, puppet, gated)
    with gated.hanging():
        puppet.begin("open", os.O_RDONLY, slow_file)
        for command in ("top", "status"):
            (line,) = (x for x in alice.ctl(command).stdout.splitlines() if slow_file in x)
            assert line.split()[:3] == [recording, str(puppet.pid), str(puppet.pid)]
        assert bob.in_flight() == []
    puppet.answer()
    assert alice.in_flight() == []
    alice.ctl("stop", recording)
    (event,) = alice.trace().events
    assert event["dur"] > 1e6 and "unfinished" not in event["args"]


def test_waiting_on_a_pipe_is_no_stall(alice):
    alice.start(alice.puppet().pid, ("-o", "out/t", "-d", "all"))
    assert alice.in_flight() == []


def test_a_path_in_memory_that_hangs_holds_up_neither_status_nor_stop(
    alice, root, gated, slow_file
):
    puppet, recording = alice.recorded_puppet()
    puppet.do("write", 1, "data/f")
    puppet.do("open", os.O_RDONLY, slow_file)
    puppet.do("map", mmap.PROT_READ)
    with gated.hanging():
        puppet.begin("stat")
        gated.wait_for_callers()
        assert len(root.recordings()) == 1
        alice.ctl("stop", recording)
    assert writes(alice.trace()) == {"f": 1}


@pytest.mark.parametrize("data_only", [False, True])
def test_start_returns_though_the_programs_libraries_hang(alice, bob, gated, slow_file, data_only):
    puppet = alice.puppet()
    puppet.do("open", os.O_RDONLY, slow_file)
    puppet.do("map", mmap.PROT_READ | mmap.PROT_EXEC)
    with gated.hanging(data_only):
        starting = alice.begin_ctl("start", "--pid", puppet.pid, "-o", "out/t", "-d", "data")
        gated.wait_for_callers()
        assert bob.can_trace()
        recording, warning = starting.communicate(timeout=60)
        assert "slow to read" in warning
        puppet.do("write", 1, "data/f")
        alice.ctl("stop", recording.strip())
    assert writes(alice.trace()) == {"f": 1}


def test_a_hung_output_delays_nobody_else_and_its_losses_are_counted(alice, bob, gated):
    issued = 250_000  # more text than the queue holds
    puppet, recording = alice.recorded_puppet("--no-compress", "-o", gated.path / "t")
    with gated.hanging():
        puppet.do("write", issued, "data/f")
        gated.wait_for_callers()
        stuck = alice.begin_ctl("run", "-o", gated.path / "other", "--", "true")
        stopping = alice.begin_ctl("stop", recording)
        wait_until(lambda: alice.recordings()[0]["stopping"])
        assert bob.can_trace() and alice.can_trace()
        assert stopping.poll() is None and stuck.poll() is None
    assert stuck.wait(60) == 0 and "was too slow" in stopping.communicate(timeout=60)[1]
    (trace,) = load_traces(gated.backing)
    assert trace.lost > 0 and len(trace.events) + trace.lost == issued + 2


@pytest.mark.soak
def test_writers_that_were_given_up_count_as_their_users_stuck_requests(user, serve, gated):
    service = serve()
    alice, bob, limit = user(service), user(service, BOB), 64
    puppets = [alice.recorded_puppet("-o", gated.path / "t")[0] for _ in range(limit)]
    for puppet in puppets:
        puppet.do("write", 1, "data/f")
    wait_until(lambda: sum(bool(x.stat().st_size) for x in gated.backing.iterdir()) == limit)
    again = ("start", "--pid", puppets[0].pid, "-o", "out/t")
    with gated.hanging(data_only=True):
        assert "given up" in alice.begin_ctl("stop", "--all").communicate(timeout=60)[1]
        assert "stuck on a file system" in alice.refused(*again)
        assert bob.can_trace()
    wait_until(lambda: not children_of(service.process.pid))
    assert alice.can_trace()


def test_stop_returns_though_a_memory_map_cannot_be_read(user, serve, stack, folder):
    alice = user(serve())
    puppet = alice.puppet()
    puppet.do("open", os.O_RDONLY, shutil.copy(BUILD / "lib" / "libdftracer.so", folder))
    puppet.do("map", mmap.PROT_READ | mmap.PROT_EXEC)
    child = puppet.do("fork", 0, "data/f")
    recording = alice.start(puppet.pid, ("-o", "out/t", "-d", "data"))
    # A pipe stands in for the map of a process that is stuck with its memory locked.
    pipe, maps = folder / "pipe", f"/proc/{puppet.pid}/maps"
    os.mkfifo(pipe)
    subprocess.run(["mount", "--bind", pipe, maps], check=True)
    stack.callback(subprocess.run, ["umount", "--lazy", maps], check=True)
    puppet.do("reap", child)  # so the daemon asks who else maps the library

    def is_being_read():
        with contextlib.suppress(OSError):
            return stack.callback(os.close, os.open(pipe, os.O_WRONLY | os.O_NONBLOCK))

    wait_until(is_being_read)
    puppet.do("write", 1, "data/f")
    assert alice.begin_ctl("stop", recording).wait(15) == 0
    assert writes(alice.trace()) == {"f": 1}


def test_stop_returns_though_a_library_that_greets_us_hangs(alice, gated, slow_file):
    with socket.socket(socket.AF_UNIX) as connection:
        puppet = alice.puppet(pass_fds=[connection.fileno()])
        recording = start(alice, puppet, gated)
        puppet.do("open", os.O_RDONLY, slow_file)
        puppet.do("map", mmap.PROT_READ | mmap.PROT_EXEC)
        puppet.do("connect", connection.fileno(), alice.socket)
        maps = read_or_empty(f"/proc/{puppet.pid}/maps").splitlines()
        (address,) = (line.split("-")[0] for line in maps if slow_file in line)
        with gated.hanging():
            connection.sendall(frame("op=hello", f"probe={address}"))
            gated.wait_for_callers()
            assert alice.begin_ctl("stop", recording).wait(15) == 0


SHARE_A_POSITION = """
import os, sys, threading
fd = os.open(sys.argv[1], os.O_RDWR)
print(flush=True)
input()
threads = [threading.Thread(target=os.read, args=(fd, 100)) for _ in range(2)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
"""


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_read_that_waits_for_a_shared_position_has_the_offset_that_it_got(
    user, services, gated, slow_file, variant
):
    """Both reads begin at position 0. The first holds the position's lock while it hangs."""
    root = user(services(variant), 0)
    job = root.spawn(sys.executable, "-c", SHARE_A_POSITION, slow_file)
    job.stdout.readline()
    recording = start(root, job, gated)
    with gated.hanging(data_only=True):
        print(file=job.stdin)
        wait_until(lambda: [call["call"] for call in root.in_flight()] == ["read", "read"])
    assert job.wait(30) == 0
    root.ctl("stop", recording)
    first, second = sorted(
        (event["args"] for event in root.trace().named("read")),
        key=lambda args: (args["offset"], "offset_uncertain" in args),
    )
    assert (second["offset"], second["offset_uncertain"]) == (100, 1)
    assert first["offset"] == 0 or first["offset_uncertain"]
