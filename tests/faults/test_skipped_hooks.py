"""A kernel that skips a hook must not leave a stranger or a setuid program in a recording."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from support.holdings import map_entries
from support.tracer import BUILD, wait_until
from support.traces import writes
from support.users import BOB, Puppet

# Runs a program under a chosen pid, in a clone3 call with set_tid.
UNDER_PID = """
import ctypes, os, signal, struct, sys
pid = ctypes.c_int(int(sys.argv[1]))
request = struct.pack("=10Q", 0, 0, 0, 0, signal.SIGCHLD, 0, 0, 0, ctypes.addressof(pid), 1)
child = ctypes.PyDLL(None).syscall(435, request, len(request))
assert child >= 0
if not child:
    os.setgroups([]), os.setgid(int(sys.argv[2])), os.setuid(int(sys.argv[2]))
    os.execv(sys.argv[3], sys.argv[3:])
os.wait()
"""


@pytest.fixture(params=["modern", "portable"])
def skipping(request, serve):
    def start(*hooks, refused=""):
        variables = (
            f"LD_PRELOAD={BUILD}/tests/faults/skip_hooks.so",
            "ASAN_OPTIONS=verify_asan_link_order=0:" + os.environ.get("ASAN_OPTIONS", ""),
            f"SKIPPED_HOOKS={','.join(hooks)}",
            f"REFUSED_PROGRAM={refused}",
        )
        return serve(launcher=("env", *variables), variant=request.param)

    return start


@pytest.fixture
def setuid_puppet(programs, folder):
    path = Path(shutil.copy(programs / "puppet", folder / "setuid"))
    os.chown(path, BOB, BOB)
    path.chmod(0o4755)
    return path


def test_the_next_holder_of_a_pid_is_not_recorded(skipping, user, programs):
    service = skipping("on_exit", "on_exec", "on_fork")
    alice, root = user(service), user(service, 0)
    alice.data.chmod(0o777)
    puppet, _ = alice.recorded_puppet()
    puppet.do("write", 1, "data/own")
    service.process.send_signal(signal.SIGSTOP)  # no sweep comes between the two
    puppet.exit()
    command = (sys.executable, "-c", UNDER_PID, puppet.pid, BOB, programs / "puppet")
    stranger = Puppet(root.spawn(*command))
    assert stranger.pid == puppet.pid
    stranger.do("write", 1, alice.data / "secret")
    service.process.send_signal(signal.SIGCONT)
    wait_until(lambda: not alice.recordings())
    assert writes(alice.trace()) == {"own": 1}
    assert "secret" not in str(alice.trace().records)
    stranger.exit()


@pytest.mark.parametrize("reaped", [True, False])
def test_a_recording_ends_although_no_exit_was_seen(skipping, user, reaped):
    service = skipping("on_exit")
    alice = user(service)
    puppet, _ = alice.recorded_puppet()
    puppet.do("write", 1, "data/f")
    puppet.process.kill()
    if reaped:
        puppet.process.wait()
    wait_until(lambda: not alice.recordings())
    assert [event["name"] for event in alice.trace().events] == ["open", "pwrite", "close"]


def test_a_setuid_program_leaves_although_no_exec_was_seen(skipping, user, setuid_puppet):
    service = skipping("on_exec", "on_exit")
    alice = user(service)
    alice.data.chmod(0o777)
    puppet, _ = alice.recorded_puppet()
    puppet.do("write", 1, "data/own")
    puppet.do("exec", 0, setuid_puppet)
    puppet.do("write", 1, "data/secret")
    puppet.exit()
    wait_until(lambda: not alice.recordings())
    assert writes(alice.trace()) == {"own": 1}
    assert "secret" not in str(alice.trace().records)
    wait_until(lambda: map_entries(service.process.pid) == 0)


def test_the_daemon_reads_nothing_of_a_setuid_program_that_no_hook_saw(
    skipping, user, setuid_puppet, gated
):
    alice = user(skipping("on_exec", "on_sys_enter", "on_sys_exit"))
    puppet = alice.puppet()
    recording = alice.start(puppet.pid, ("-o", "out/t", "-d", gated.path))
    puppet.do("exec", 0, setuid_puppet)
    with gated.hanging():
        puppet.begin("stat", 0, gated.path / "secret")
        gated.wait_for_callers()
        assert alice.in_flight() == []
        alice.ctl("stop", recording)
    assert alice.traces() == []


def test_an_ordinary_program_stays_although_no_exec_was_seen(skipping, user, programs):
    alice = user(skipping("on_exec"))
    puppet, recording = alice.recorded_puppet()
    puppet.do("write", 1, "data/before")
    puppet.do("exec", 0, programs / "puppet")
    puppet.do("write", 1, "data/after")
    alice.ctl("stop", recording)
    trace = alice.trace()
    assert (writes(trace), trace.lost) == ({"before": 1, "after": 1}, 1)  # the exec itself


def test_calls_whose_entry_was_skipped_are_flagged_or_counted(skipping, user):
    alice = user(skipping("on_sys_enter"))
    puppet, recording = alice.recorded_puppet()
    puppet.do("write", 2, "data/f")
    alice.ctl("stop", recording)
    trace = alice.trace()
    assert [(event["name"], event["args"]["clipped"]) for event in trace.events] == [
        ("open", 1), ("pwrite", 1), ("pwrite", 1)
    ]  # fmt: skip
    assert trace.lost == 1  # the close, whose file was gone


@pytest.mark.parametrize(
    ("program", "layer", "other"),
    [("on_uring_complete", "io_uring", "faults"), ("on_major_fault", "faults", "io_uring")],
)
def test_a_layer_that_the_kernel_refuses_takes_no_other_with_it(
    skipping, user, program, layer, other
):
    alice = user(skipping(refused=program))
    puppet, recording = alice.recorded_puppet("--layers", "faults")
    puppet.do("write", 1, "data/f")
    assert f"lacks the hooks for {layer}," in alice.ctl("stop", recording).stderr
    start = alice.trace().start["args"]
    assert (start["uncovered"], start["layers"]) == (layer, f"posix,aio,{other},regions,mapped")
    assert writes(alice.trace()) == {"f": 1}
