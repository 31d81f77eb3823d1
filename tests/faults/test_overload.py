"""A daemon that is stopped, outrun or killed, and a job that is killed."""

import contextlib
import os
import signal
import time
from collections import Counter

import pytest
from support.holdings import kernel_objects, open_kernel_object
from support.processes import children_of, read_or_empty
from support.tracer import VARIANTS, WORKLOADS, wait_until
from support.traces import assert_rightly_named, totals
from support.users import recorded_load

CHURNERS = 3


def calls_in(trace):
    return [event for event in trace.events if event["name"] != "exit"]


def assert_accounted_for(user, load, issued, summary):
    """Returns the parent's trace. Each child of `churn` makes two writes."""
    traces = {trace.pid: trace for trace in user.traces()}
    assert_rightly_named(traces.values(), user.data)
    assert totals(summary) == (
        sum(len(trace.events) for trace in traces.values()),
        sum(trace.lost for trace in traces.values()),
    )
    parent = traces.pop(load.pid)
    assert len(calls_in(parent)) + parent.lost == issued
    for child in traces.values():
        assert len(calls_in(child)) + child.lost == 2
        assert child.named("exit")[0]["args"]["status"] == 0
    return parent, list(traces.values())


def marks_loss(user, pid):
    """Whether a trace that is still growing has a `lost` event."""
    text = user.call("sh", "-c", f"zcat out/*-{pid}.pfw.gz", status=None).stdout
    return '"name":"lost"' in text


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    ("ring", "rounds", "seconds"),
    [("256K", 500, 2), pytest.param("32M", 25000, 10, marks=pytest.mark.soak)],
)
def test_a_daemon_that_is_stopped_under_load(serve, user, variant, ring, rounds, seconds):
    service = serve(f"{{shards: 2, ring_size: {ring}}}", variant=variant)
    alice = user(service)
    load, recording = recorded_load(alice)
    load.do("churn", 10)
    service.process.send_signal(signal.SIGSTOP)
    load.do("churn", rounds)
    in_the_gap = time.time_ns() // 1000
    time.sleep(seconds)
    load.begin("churn", 100)
    service.process.send_signal(signal.SIGCONT)
    before_last = load.answer()
    alice.recordings()  # returns once the daemon has caught up
    caught_up = time.time_ns() // 1000
    # The threads that lost events have ended, and their process is idle.
    wait_until(lambda: marks_loss(alice, load.pid))
    issued = load.do("churn", 3)  # mostly on files that were opened in or just after the gap
    load.exit()

    summary = alice.ctl("stop", recording).stderr
    parent, children = assert_accounted_for(alice, load, issued, summary)
    assert len(children) == CHURNERS * (rounds // 100 + 1)
    assert parent.lost > 0 and "a larger ring" in summary
    gaps = [notice for notice in parent.notices if notice["name"] == "lost"]
    assert min(gap["ts"] for gap in gaps) < in_the_gap < max(g["ts"] + g["dur"] for g in gaps)
    assert sum(event["ts"] >= caught_up for event in calls_in(parent)) == issued - before_last


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("rounds", [2000, pytest.param(100_000, marks=pytest.mark.soak)])
def test_a_tiny_ring(serve, user, variant, rounds):
    service = serve("{shards: 2, ring_size: 64K}", variant=variant)
    alice = user(service)
    load, recording = recorded_load(alice)
    service.process.send_signal(signal.SIGSTOP)  # so that it overflows on the fastest machine too
    load.do("churn", 100)
    service.process.send_signal(signal.SIGCONT)
    issued = load.do("churn", rounds)
    load.exit()
    summary = alice.ctl("stop", recording).stderr
    parent, children = assert_accounted_for(alice, load, issued, summary)
    assert parent.lost > 0 and len(children) == CHURNERS * (rounds // 100 + 1)


def is_in_kernel(kind, number):
    fd = open_kernel_object(kind, number)
    if fd >= 0:
        os.close(fd)
    return fd >= 0


def test_a_killed_daemon_leaves_the_job_running_a_readable_trace_and_nothing_attached(serve, user):
    service = serve()
    alice, daemon = user(service), service.process.pid
    regions = alice.spawn(alice.programs / "puppet-static", "pause", "region", "r", "pause")
    regions.stdout.readline()
    alice.start(regions.pid, ("-o", "regions/t"))
    puppet, _ = alice.recorded_puppet("--layers", "faults")
    puppet.keep_writing("data/f", 1000)
    wait_until(lambda: alice.recordings()[1]["io_calls"] > 100)
    objects = [(kind, n) for kind in ("link", "prog", "map") for n in kernel_objects(daemon, kind)]
    writers = children_of(daemon)
    assert {kind for kind, _ in objects} == {"link", "prog", "map"}

    moment = time.time_ns() // 1000

    def has_reached_the_moment():
        with contextlib.suppress(EOFError, AssertionError, ValueError):  # in mid-write
            return alice.traces(complete=False)[0].events[-1]["ts"] > moment

    wait_until(lambda: any(alice.out.iterdir()) and has_reached_the_moment())
    killed = time.time_ns() // 1000
    service.process.kill()
    service.process.wait()
    wait_until(lambda: not any(is_in_kernel(*each) for each in objects))
    wait_until(lambda: not any(read_or_empty(f"/proc/{pid}/cmdline") for pid in writers))

    puppet.do("write", 1, "data/after")
    assert (alice.data / "after").stat().st_size == 100
    regions.communicate("\n\n")
    assert regions.returncode == 0
    (trace,) = alice.traces(complete=False)
    assert trace.end is None and not trace.lost and trace.events[-1]["ts"] > moment
    print(f"the trace ends {(killed - trace.events[-1]['ts']) / 1e6:.2f} s before the kill")


def test_a_job_that_is_killed_under_load_has_all_that_it_did_in_its_traces(alice):
    # Each dd appends a byte at a time, so its file's size says how many writes it made.
    dd = "dd if=/dev/zero of=data/$n bs=1 count=30000 status=none"
    script = f"for n in 1 2 3; do {dd} & done; echo $$; wait; exec cat"
    run = alice.begin_ctl("run", "-o", "out/t", "-d", "data", "setsid", "sh", "-c", script)
    group = int(run.stdout.readline())
    wait_until(lambda: sum(path.stat().st_size > 1000 for path in alice.data.iterdir()) == 3)
    os.killpg(group, signal.SIGKILL)
    assert run.wait(60) == 137
    traces = alice.traces()
    written = Counter(
        event["path"]
        for trace in traces
        for event in trace.named("write")
        if event["args"]["ret"] == 1
    )
    assert written == {str(path): path.stat().st_size for path in alice.data.iterdir()}
    assert not any(trace.lost for trace in traces)


def test_a_recording_stops_for_parent_and_children_at_once(serve, user):
    service = serve()
    root = user(service, 0)
    job = root.spawn(WORKLOADS / "hard_cases", "read_in_turns")
    recording = root.start(job.pid)
    service.process.send_signal(signal.SIGSTOP)
    time.sleep(1)  # a backlog, for the stop to wait for
    stop = root.begin_ctl("stop", recording)
    time.sleep(0.1)
    service.process.send_signal(signal.SIGCONT)
    assert totals(stop.communicate()[1])[1] == 0
    offsets = sorted(e["args"]["offset"] for t in root.traces() for e in t.named("pread"))
    assert len(offsets) > 10 and offsets == list(range(offsets[0], offsets[-1] + 1))
