"""Samples of running threads."""

import os
from pathlib import Path

from support.tracer import wait_until
from support.traces import load_traces

from .frames import FLAGS, PROGRAMS, chain, own, stack_of

SPIN_NS = 400_000_000


def weight_of(trace, stack):
    samples = [event for event in trace.named("sample") if own(stack_of(trace, event)) == stack]
    return sum(event["args"]["weight_ns"] for event in samples)


def test_samples_add_up_to_the_running_time(each_tracer):
    each_tracer.run(PROGRAMS / "chain", "spin", "time", flags=(*FLAGS, "--sample-rate", 997))
    trace = each_tracer.trace()
    assert 0.7 < weight_of(trace, chain("spin")) / SPIN_NS < 1.4
    assert {(e["cat"], e["dur"], e["args"]["weight_ns"]) for e in trace.named("sample")} == {
        ("SAMPLE", 0, 10**9 // 997)
    }
    stacks = [own(stack_of(trace, event)) for event in trace.named("sample")]
    in_vdso = [stack for stack in stacks if stack and "([vdso])" in stack[-1]]
    assert len([stack for stack in in_vdso if stack[:6] == chain("ask_the_time")]) > 10


def test_a_sample_in_a_call_names_it(tracer):
    tracer.run(PROGRAMS / "chain", "save", flags=(*FLAGS, "--sample-rate", 1000))
    trace = tracer.trace()
    writing = [event for event in trace.named("sample") if event["args"].get("call") == "write"]
    assert len(writing) > 3
    assert [own(stack_of(trace, event)) for event in writing] == [chain("save")] * len(writing)


def test_each_recording_has_its_own_rate_and_layers(tracer):
    job = tracer.spawn(PROGRAMS / "chain", "line", "spin", "line")
    job.stdout.readline()
    rates = {"quick": 1000, "slow": 250, "never": 0}
    recordings = [
        tracer.start(
            job.pid, ("-o", f"{name}/t", "--layers", "waits,stacks", "--sample-rate", rate)
        )
        for name, rate in rates.items()
    ]
    recordings.append(tracer.start(job.pid, ("-o", "plain/t", "--layers", "waits")))
    print(file=job.stdin)
    job.stdout.readline()
    for recording in recordings:
        tracer.ctl("stop", recording)
    (quick,), (slow,), (never,), (plain,) = (
        load_traces(tracer.folder / name) for name in (*rates, "plain")
    )
    assert 2 < len(quick.named("sample")) / len(slow.named("sample")) < 8
    assert 0.5 < weight_of(slow, chain("spin")) / SPIN_NS < 1.7
    assert not never.named("sample")
    assert plain.named("sleep")
    assert not [e for e in plain.events if {"stack_hash", "stack_missing"} & set(e["args"])]


def test_a_wait_for_a_cpu_has_the_stack_that_was_preempted(tracer):
    both = f"{PROGRAMS}/chain spin & {PROGRAMS}/chain spin; wait"
    tracer.run("taskset", "-c", min(os.sched_getaffinity(0)), "sh", "-c", both, flags=FLAGS)
    stacks = [own(stack_of(t, event)) for t in tracer.traces() for event in t.named("runnable")]
    spinning = [stack for stack in stacks if stack and stack[:6] == chain("spin")]
    assert len(spinning) > max(10, 0.8 * len(stacks))


def test_the_clock_runs_only_while_a_recording_wants_it(serve, user):
    def clocks():
        links = Path(f"/proc/{service.process.pid}/fd").iterdir()
        return sum("perf_event" in os.path.realpath(link) for link in links)

    service = serve()
    alice = user(service)
    puppet, _ = alice.recorded_puppet("--layers", "stacks", "--sample-rate", 0)
    without = clocks()
    recording = alice.start(puppet.pid, FLAGS)
    assert clocks() == without + os.cpu_count()
    alice.ctl("stop", recording)
    wait_until(lambda: clocks() == without)
