"""When a flight recorder dumps by itself."""

import os
import signal
import time

import pytest
from support.tracer import wait_until
from support.traces import writes
from support.waits import wait_for_sleep

from .recorders import FLAGS, KEEP_ALL, flags, reasons, state, wait_for_dumps


@pytest.fixture
def on_gate(alice, gated):
    def start(*options):
        (gated.backing / "slow").write_bytes(bytes(8192))
        puppet = alice.puppet()
        return puppet, alice.start(puppet.pid, ("-o", "out/t", "-d", gated.path, *options))

    return start


def test_a_slow_call_is_dumped_in_flight_and_not_again_at_its_end(alice, gated, on_gate):
    puppet, recording = on_gate(*KEEP_ALL, "--dump-on", "slow=100ms")
    with gated.hanging():
        puppet.begin("stat", 0, gated.path / "slow")
        (made,) = wait_for_dumps(alice)
    assert f"on {gated.path}/slow has not returned" in made["cause"]
    puppet.answer()
    assert made["cause"] in alice.ctl("stop", "-q", recording).stderr
    assert reasons(alice) == {1: "slow"}
    assert [flags(event) for event in alice.trace().events] == [{"unfinished"}]


def test_slow_calls_get_no_more_dumps_than_are_allowed(alice):
    """Such a write takes over a millisecond on any machine."""
    job = "dd if=/dev/zero of=data/f bs=32M count=1 status=none"
    shell = alice.spawn("sh", "-c", f"while read go; do {job}; echo; done")
    limits = ("--dump-on", "slow=1ms", "--dump-pause", "1s", "--max-dumps", "2")
    recording = alice.start(shell.pid, (*FLAGS, *KEEP_ALL, *limits))
    for count in (1, 2, 2):
        print(file=shell.stdin)
        shell.stdout.readline()
        wait_for_dumps(alice, count)
    assert "got no dump" in alice.ctl("stop", recording).stderr
    assert reasons(alice) == {1: "slow", 2: "slow"}
    first, second = sorted({trace.start["args"]["dump_until_ns"] for trace in alice.traces()})
    assert second - first >= 10**9


def test_a_job_that_stands_still_is_dumped(alice):
    puppet = alice.puppet()
    wait_for_sleep(puppet.pid)
    options = (*FLAGS, *KEEP_ALL, "--layers", "waits", "--dump-on", "stall=500ms")
    alice.start(puppet.pid, options)
    (made,) = wait_for_dumps(alice)
    assert made["reason"] == "stall"
    assert [flags(e) for e in alice.trace().named("sleep")] == [{"clipped", "unfinished"}]


@pytest.mark.soak
def test_calls_that_the_daemon_has_yet_to_read_are_no_silence(alice):
    """The pauses are shorter than the rule, but not by as much as a calm shard sleeps."""
    script = """
import time
with open('data/f', 'wb', 0) as file:
    for _ in range(40):
        file.write(b'x')
        time.sleep(0.43)
"""
    options = (*FLAGS, *KEEP_ALL, "--dump-on", "silence=500ms")
    alice.run("python3", "-S", "-c", script, flags=options)
    assert reasons(alice) == {}


def test_a_job_that_spins_is_silent(alice):
    job = alice.spawn("sh", "-c", "while :; do :; done")
    alice.start(job.pid, (*FLAGS, *KEEP_ALL, "--dump-on", "silence=500ms"))
    assert [made["reason"] for made in wait_for_dumps(alice)] == ["silence"]


@pytest.mark.parametrize(
    ("script", "status", "dumped"),
    [
        ("kill -SEGV $$", 139, True),
        ("kill -TERM $$", 143, True),
        ("sh -c 'kill -KILL $$'; true", 0, True),
        ("sh -c 'kill -TERM $$'; yes | head -1; exit 3", 3, False),
    ],
)
def test_fatal_signals_are_dumped_but_not_the_ordinary_ends_of_workers(
    alice, script, status, dumped
):
    options = (*FLAGS, *KEEP_ALL, "--dump-on", "signal")
    command = ("sh", "-c", f"ulimit -c 0; echo >data/f; {script}")
    errors = alice.run(*command, flags=options, status=status).stderr
    assert reasons(alice) == ({1: "signal"} if dumped else {})
    assert ("was killed by signal" in errors) == dumped


def test_the_end_is_dumped_if_that_is_asked_for(alice):
    puppet, recording = alice.recorded_puppet(*KEEP_ALL, "--dump-on", "end")
    puppet.do("write", 2, "data/f")
    alice.ctl("stop", recording)
    assert reasons(alice) == {1: "end"} and writes(alice.trace()) == {"f": 2}


def test_the_time_limit_is_dumped_once_before_its_signal(alice):
    limit = int(time.time())
    puppet = alice.puppet(env={"SLURM_JOB_END_TIME": str(limit)})
    options = (*FLAGS, *KEEP_ALL, "--layers", "waits", "--dump-on", "time-limit,signal")
    recording = alice.start(puppet.pid, options)
    wait_for_dumps(alice)
    assert state(alice)["time_limit"] == limit
    os.kill(puppet.pid, signal.SIGTERM)
    wait_until(lambda: not alice.recordings())
    alice.ctl("stop", recording)
    assert reasons(alice) == {1: "time-limit"}


def test_a_trigger_that_comes_while_another_waits_gets_its_own_turn(alice):
    shell = alice.spawn("sh", "-c", "while read go; do sh -c 'kill -KILL $$'; echo; done 2>&-")
    limits = ("--keep-last", "1s", "--dump-on", "signal", "--max-dumps", "1")
    alice.start(shell.pid, (*FLAGS, *limits))
    for _ in range(3):
        print(file=shell.stdin)
        shell.stdout.readline()
        wait_for_dumps(alice)
    wait_until(lambda: state(alice)["skipped_triggers"] == 2)


@pytest.mark.soak
def test_a_slow_call_in_a_sum_does_not_make_the_later_calls_slow(alice, gated, on_gate):
    limits = ("--dump-on", "slow=1s", "--dump-pause", "1s")
    puppet, recording = on_gate(*KEEP_ALL, "--aggregate", "1h", *limits)
    puppet.do("open", os.O_RDWR, gated.path / "slow")
    puppet.do("pread", 0)
    with gated.hanging():
        puppet.begin("pread", 5000)
        wait_for_dumps(alice)
    puppet.answer()
    for _ in range(40):
        puppet.do("pread", 0)
        time.sleep(0.1)
    alice.ctl("stop", recording)
    assert reasons(alice) == {1: "slow"}
