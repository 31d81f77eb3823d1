"""Calls that do not simply enter and return."""

import errno
import fcntl
import os
import platform
import signal
import time
from pathlib import Path

import pytest
from support.tracer import CTL, WORKLOADS, wait_until

HARD_CASES = WORKLOADS / "hard_cases"
FLOCK = {"x86_64": "73 ", "aarch64": "32 "}[platform.machine()]


def wait_for_state(pid, state):
    wait_until(lambda: f"State:\t{state}" in Path(f"/proc/{pid}/status").read_text())
    # Arm's kernel forgets a call as soon as a signal breaks it off.
    call = "-1 " if (state, platform.machine()) == ("T", "aarch64") else FLOCK
    wait_until(lambda: Path(f"/proc/{pid}/syscall").read_text().startswith(call))


@pytest.fixture
def blocked(each_tracer):
    """Starts a case that waits for a lock. Gives `run`, the workload's pid and the lock."""
    with open(each_tracer.data / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)

        def start(case):
            run = each_tracer.spawn(CTL, "run", "-q", "-o", "out/t", "-d", "data", HARD_CASES, case)
            pid = int(run.stdout.readline())
            wait_for_state(pid, "S")
            return run, pid, lock

        yield start


def test_a_restarted_call_counts_once_from_its_first_start(each_tracer, blocked):
    run, pid, lock = blocked("lock_restarting")
    before_signals = time.time_ns() // 1000
    for _ in range(3):
        os.kill(pid, signal.SIGUSR1)
        assert run.stdout.readline() == "handled\n"
        wait_for_state(pid, "S")
    os.kill(pid, signal.SIGSTOP)
    wait_for_state(pid, "T")
    os.kill(pid, signal.SIGCONT)
    lock.close()
    assert (run.stdout.read(), run.wait()) == ("0\n", 0)
    trace = each_tracer.trace()
    (flock,) = trace.named("flock")
    assert flock["args"]["ret"] == 0 and flock["ts"] <= before_signals + 1000
    assert (len(trace.named("write")), trace.lost) == (3, 0)
    assert flock["ts"] < trace.named("write")[0]["ts"]


def test_an_interrupted_call_fails_with_eintr(each_tracer, blocked):
    run, pid, _ = blocked("lock_interrupted")
    os.kill(pid, signal.SIGUSR1)
    assert (run.stdout.read(), run.wait()) == ("handled\n-1\n", 0)
    (flock,) = each_tracer.trace().named("flock")
    assert (flock["path"], flock["args"]["errno"]) == (f"{each_tracer.data}/lock", errno.EINTR)


def test_a_call_that_its_process_dies_in_is_unfinished(each_tracer, blocked):
    run, pid, _ = blocked("lock_restarting")
    os.kill(pid, signal.SIGKILL)
    assert run.wait() == 137
    (flock,) = each_tracer.trace().named("flock")
    assert flock["args"]["unfinished"] == 1


def test_calls_that_a_handler_jumps_out_of_keep_their_own_times(each_tracer):
    each_tracer.run(HARD_CASES, "lock_abandoned")
    calls = sorted(each_tracer.trace().named("flock"), key=lambda event: event["ts"])
    assert [call["args"].get("unfinished") for call in calls] == [None, 1, 1, 1, None]
    assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in zip(calls, calls[1:]))


def test_a_call_of_a_stopped_process_is_unfinished_at_the_end(each_tracer, blocked):
    run, pid, _ = blocked("lock_restarting")
    os.kill(pid, signal.SIGSTOP)
    wait_for_state(pid, "T")
    each_tracer.ctl("stop", "--pid", pid)
    os.kill(pid, signal.SIGKILL)
    run.wait()
    assert [call["args"]["unfinished"] for call in each_tracer.trace().named("flock")] == [1]


def test_a_call_that_seccomp_refuses(each_tracer):
    each_tracer.run(HARD_CASES, "refused_by_seccomp")
    events = each_tracer.trace().file_events
    assert [(e["name"], e["args"].get("errno"), e["args"].get("clipped")) for e in events] == [
        ("open", None, None), ("fsync", errno.EPERM, None), ("write", None, None)
    ]  # fmt: skip
    assert [event["args"].get("refused") for event in events] == [None, 1, None]


def outcomes(tracer):
    keys = ("ret", "errno", "refused", "result_uncertain", "filter_uncertain")
    return [
        (e["name"], e["path"].removeprefix(f"{tracer.data}/"), *map(e["args"].get, keys))
        for e in tracer.trace().file_events
    ]


def test_a_call_that_seccomp_traps_has_not_run(each_tracer):
    (each_tracer.data / "link").symlink_to("../store")
    each_tracer.run(HARD_CASES, "trapped_by_seccomp")
    refused = (-1, errno.ENOSYS, 1, None, None)
    assert outcomes(each_tracer) == [
        ("open", "link", 3, None, None, None, None),
        ("pwrite", "link", *refused),
        ("open", "never", *refused),
        ("close", "link", *refused),
        ("dup2", "link", 7, None, None, None, None),
        ("write", "link", 1, None, None, None, None),
    ]


def test_a_success_that_seccomp_feigns_names_no_descriptor(each_tracer):
    each_tracer.run(HARD_CASES, "feigned_by_seccomp")
    assert outcomes(each_tracer) == [("open", "never", 0, None, None, 1, None)]


x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs i386 emulation")


def unsupported_calls(trace):
    return sum(note["args"]["count"] for note in trace.notices if note["name"] == "unsupported")


@x86_only
def test_a_32_bit_call_from_64_bit_code_is_reported_and_not_misread(each_tracer):
    result = each_tracer.run(HARD_CASES, "call_32_bit")
    trace = each_tracer.trace()
    assert [(e["name"], e["args"].get("offset")) for e in trace.file_events] == [
        ("open", None),
        ("write", 7),
    ]
    assert unsupported_calls(trace) == 1
    assert "32-bit syscalls are unsupported" in result.stderr


@x86_only
def test_a_32_bit_program_is_reported_and_not_misread(each_tracer):
    # creat, write, exit. As x86-64 numbers those are lseek, stat and write.
    (each_tracer.folder / "old.s").write_text("""
        .globl _start
        _start: mov $8, %eax; mov $name, %ebx; mov $0644, %ecx; int $0x80
                mov %eax, %ebx; mov %eax, %edi
                mov $4, %eax; mov $name, %ecx; mov $4, %edx; int $0x80
                mov $1, %eax; mov $0, %ebx; int $0x80
        name:   .asciz "data/f"
    """)
    each_tracer.call("cc", "-m32", "-nostdlib", "-static", "old.s", "-o", "old")
    each_tracer.run("./old")
    trace = each_tracer.trace()
    assert (each_tracer.data / "f").read_text() == "data"
    assert ([event["name"] for event in trace.events], unsupported_calls(trace)) == (
        ["exec", "exit"],
        3,
    )
