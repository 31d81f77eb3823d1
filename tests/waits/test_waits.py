"""The waits of a job that `run` starts. The guests run these on each kernel too."""

import json
import os
from pathlib import Path

import pytest
from support.tracer import WORKLOADS
from support.waits import FLAGS, facts, sleeps, totals

WAITS = WORKLOADS / "waits"


def play(tracer, scene, *flags):
    output = tracer.run(WAITS, scene, flags=(*FLAGS, *flags)).stdout
    trace = tracer.trace()
    assert not trace.lost
    return trace, [json.loads(line) for line in output.splitlines()]


def test_every_kind_of_sleep_names_its_call_its_object_and_its_waker(each_tracer):
    folder = each_tracer.folder
    (folder / "elsewhere").mkdir()
    (folder / "link").symlink_to("elsewhere")
    trace, (known,) = play(each_tracer, "each-kind")
    helper = {"waker": "thread", "waker_pid": trace.pid, "waker_tid": known["helper"]}
    own, peer = (f"socket:[{inode}]" for inode in known["unix"])
    tcp = {"object": f"socket:[{known['tcp']}]", "peer": f"127.0.0.1:{known['port']}"}
    found = [facts(e) for e in sleeps(trace, trace.pid) if "uninterruptible" not in e["args"]]
    first = [each.get("object") for each in found].index(f"pipe:[{known['pipe']}]")
    # A sandbox may hide an interrupt that breaks into one of its own tasks.
    assert found[first + 6].pop("waker", "interrupt") == "interrupt"
    assert found[first : first + 7] == [
        {"call": "read", "object": f"pipe:[{known['pipe']}]", **helper},
        {"call": "ppoll", "object": own, "peer": peer, **helper},
        {"call": "recvfrom", **tcp, **helper},
        {"call": "futex", "address": known["word"], **helper},
        {"call": "flock", "path": f"{folder}/link/lock", **helper},
        {"call": "openat", "path": f"{folder}/fifo", **helper},
        {"call": "clock_nanosleep"},
    ]
    assert "interrupt" in {e["args"].get("waker") for e in sleeps(trace, known["helper"])}
    names = [line["args"].get("thread_name") for line in totals(trace, "thread", known["helper"])]
    assert [name for name in names if name][-1] == 'the "waker"'
    assert not [e for e in trace.file_events if e["cat"] == "POSIX"], "they are in no data dir"


def stolen_ns(cpu):
    """What interrupts and the hypervisor have taken, which schedstat leaves out of running time."""
    line = next(s for s in Path("/proc/stat").read_text().split("\n") if s.startswith(f"cpu{cpu} "))
    return sum(map(int, line.split()[6:9])) * 10**9 // os.sysconf("SC_CLK_TCK")


def disagreements_with_schedstat(tracer):
    found = []
    before = {cpu: stolen_ns(cpu) for cpu in os.sched_getaffinity(0)}
    trace, (pinned, *threads) = play(tracer, "crowd")
    trace.path.unlink()
    stolen = stolen_ns(pinned["cpu"]) - before[pinned["cpu"]]
    for thread in threads:
        lines = [line["args"] for line in totals(trace, "thread", thread["tid"])]
        spent = {
            state: sum(line[f"{state}_ns"] for line in lines)
            for state in ("running", "runnable", "sleeping", "interval")
        }
        for state, ns in zip(("running", "runnable"), map(int, thread["schedstat"].split())):
            if not 0.95 * ns <= spent[state] <= 1.05 * ns + stolen:
                found.append((state, spent[state], ns))
        assert spent["running"] + spent["runnable"] + spent["sleeping"] == spent["interval"]
        assert {line["cpus"] for line in lines if "cpus" in line} == {str(pinned["cpu"])}

        waited = [e["dur"] for e in trace.named("runnable") if e["tid"] == thread["tid"]]
        short = sum(line.get("short_runnable_ns", 0) for line in lines)
        assert min(waited) >= 999
        assert abs(sum(waited) * 1000 + short - spent["runnable"]) <= 1000 * len(waited)
    return found


def test_every_threads_time_agrees_with_schedstat(each_tracer):
    """The two read the clock a moment apart, and a busy host can stall a guest in between."""
    runs = []
    while found := disagreements_with_schedstat(each_tracer):
        runs.append(found)
        assert len(runs) < 3, runs


@pytest.mark.parametrize("floor", ["1ms", "10us", "1h"])
def test_short_sleeps_are_summed_and_none_is_dropped(tracer, floor):
    trace, (known,) = play(tracer, "ping-pong", "--min-wait", floor)
    whole = [e for e in sleeps(trace, trace.pid) if "clipped" not in e["args"]]
    sums = [line["args"] for line in totals(trace, "short_sleeps", trace.pid)]
    assert (floor == "1h") <= (not whole)
    by_helper = [
        each.get("count", 1)
        for each in [*sums, *(e["args"] for e in whole)]
        if (each.get("call"), each.get("waker_tid")) == ("recvfrom", known["helper"])
    ]
    # A thread that is woken on its way off the CPU has not slept, though the kernel counts it.
    assert known["sleeps"] / 2 <= sum(by_helper) <= known["sleeps"]
    slept = sum(line["args"]["sleeping_ns"] for line in totals(trace, "thread", trace.pid))
    events = sleeps(trace, trace.pid)
    accounted = sum(each["total_ns"] for each in sums) + 1000 * sum(e["dur"] for e in events)
    assert abs(accounted - slept) <= 1000 * len(events)


def test_a_pipeline_is_followed_from_process_to_process(tracer):
    tracer.run("sh", "-c", "sleep 0.3 | cat", flags=FLAGS)
    by_app = {trace.app: trace for trace in tracer.traces()}
    longest = max(sleeps(by_app["cat"]), key=lambda event: event["dur"])["args"]
    assert (longest["call"], longest["waker_pid"]) == ("read", by_app["sleep"].pid)
    assert all(totals(trace, "thread") for trace in by_app.values())


def test_without_the_layer_there_is_none_of_it(tracer):
    tracer.run("sh", "-c", "sleep 0.05; echo > data/x")
    assert not [r for trace in tracer.traces() for r in trace.records if r["cat"] == "WAIT"]


@pytest.mark.parametrize(
    ("flag", "value"),
    [("--min-wait", "5"), ("--min-wait", "1us"), ("--sample-rate", "1001"), ("--sample-rate", "x")],
)
def test_a_bad_value_is_refused_by_name(tracer, flag, value):
    job = tracer.spawn("cat")
    error = tracer.ctl("start", "--pid", job.pid, *FLAGS, flag, value, status=None)
    assert error.returncode and flag in error.stderr and f'"{value}"' in error.stderr
