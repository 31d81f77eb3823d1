"""Floods, many jobs, and the triggers that must not fire, which only time can show."""

import sys
import time

import pytest
from support.analyzer import analyze
from support.holdings import holdings, memory, wait_for_holdings
from support.tracer import CTL
from support.traces import writes

from .recorders import FLAGS, KEEP_ALL, dump, flags, state, wait_for_dumps

pytestmark = pytest.mark.soak


def test_memory_stays_bounded_under_a_flood_and_dumps_cost_no_event(serve, user):
    service = serve()
    alice = user(service)
    puppet, recording = alice.recorded_puppet(*KEEP_ALL, "--keep-memory", "4M")
    while not state(alice)["short_of_memory"]:
        puppet.do("write", 100_000, "data/f")
    puppet.keep_writing("data/f", 1)
    before = memory(service)
    for _ in range(5):
        alice.ctl("dump", recording)
        time.sleep(2)
    print(f"{before >> 20} MiB when full, and {memory(service) >> 20} after five dumps")
    assert memory(service) < before + (24 << 20)
    assert alice.recordings()[0]["lost_events"] == 0


def test_many_recorders_in_turn_leave_nothing(serve, user):
    service = serve()
    alice = user(service)
    idle = holdings(service)

    def run(count):
        for _ in range(count):
            script = "for i in 1 2 3; do cat /dev/null >data/f; done"
            alice.run("sh", "-c", script, flags=(*FLAGS, *KEEP_ALL, "--dump-on", "end,slow=1s"))
        wait_for_holdings(service, idle)
        return memory(service)

    warm = run(200)  # until each of malloc's arenas has had a dump
    assert run(200) - warm < 4 << 20


def test_work_is_no_stall_and_a_stall_is_dumped_once(alice):
    script = (
        "timeout 3 sh -c 'while :; do :; done'; for i in $(seq 30); do echo >data/f; sleep .1; done"
    )
    job = alice.spawn("sh", "-c", f"read go; {script}; echo; read go")
    alice.start(job.pid, (*FLAGS, *KEEP_ALL, "--dump-on", "stall=2s", "--dump-pause", "1s"))
    print(file=job.stdin)
    job.stdout.readline()
    assert state(alice)["dump_count"] == 0
    wait_for_dumps(alice)
    time.sleep(5)
    assert state(alice)["dump_count"] == 1


def test_dumps_of_endless_slow_calls_follow_each_other_with_no_overlap(alice):
    job = alice.spawn(
        "sh",
        "-c",
        "while :; do head -c 8M /dev/zero | dd of=data/f bs=8M iflag=fullblock status=none; done",
    )
    recording = alice.start(
        job.pid, (*FLAGS, "--keep-last", "2s", "--dump-on", "slow=1ms", "--max-dumps", "4")
    )
    wait_for_dumps(alice, 4)
    alice.ctl("stop", recording)
    starts = [trace.start["args"] for trace in alice.traces()]
    spans = sorted({(args["dump_since_ns"], args["dump_until_ns"]) for args in starts})
    assert len(spans) == 4
    assert [since for since, _ in spans[1:]] == [until for _, until in spans[:-1]]


def test_an_output_that_hangs_fails_the_dump_and_costs_no_event(alice, gated):
    puppet = alice.puppet()
    recording = alice.start(puppet.pid, ("-o", gated.path / "t", "-d", "data", *KEEP_ALL))
    puppet.do("write", 3, "data/before")
    with gated.hanging():
        stuck = alice.begin_ctl("dump", recording)
        gated.wait_for_callers()
        puppet.do("write", 5, "data/during")
        assert state(alice)["dump_count"] == 0
        assert "does not answer" in stuck.communicate()[1] and stuck.returncode == 1
    assert writes(dump(alice, recording)[-1]) == {"before": 3, "during": 5}


def test_a_request_in_flight_is_in_the_dump_whatever_its_age(tracer):
    source = """
import ctypes, os, struct, sys
libc, context = ctypes.CDLL(None), ctypes.c_ulong()
setup, submit = {"x86_64": (206, 209), "aarch64": (0, 2)}[os.uname().machine]
fd, buffer = os.open("data/f", os.O_RDWR | os.O_CREAT), ctypes.create_string_buffer(8)
iocb = ctypes.create_string_buffer(struct.pack("16xH2xIQQ24x", 1, fd, ctypes.addressof(buffer), 8))
assert libc.syscall(setup, 1, ctypes.byref(context)) == 0
assert libc.syscall(submit, context, 1, ctypes.byref(ctypes.c_void_p(ctypes.addressof(iocb)))) == 1
print(flush=True); sys.stdin.read()
"""
    job = tracer.spawn(
        CTL, "run", "-q", *FLAGS, "--keep-last", "1s", "--", sys.executable, "-c", source
    )
    job.stdout.readline()
    time.sleep(1.5)
    (trace,) = dump(tracer, "--all")
    assert [(e["args"]["via"], flags(e)) for e in trace.events] == [
        ("aio", {"clipped", "unfinished"})
    ]


def test_dftracers_analyzer_reads_a_dump(tracer):
    script = "dd if=/dev/zero of=data/f bs=1000 count=40 status=none; echo; read go"
    layers = ("--layers", "waits,stacks")
    job = tracer.spawn(CTL, "run", "-q", *FLAGS, *KEEP_ALL, *layers, "--", "sh", "-c", script)
    job.stdout.readline()
    dump(tracer, "--all")
    assert analyze(tracer, "out")["layers"]["posix"]["size_bytes"] == 40_000
