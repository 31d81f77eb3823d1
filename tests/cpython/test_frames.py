"""Python frames in traces, against Python's own traceback."""

from .interpreters import SYSTEM, each_python
from .recorded import FLAGS, Recorded, follow, functions, python_frames, record


@each_python
def test_every_pause_has_its_traceback(tracer, python):
    scenes = "calls", "threads", "names", "reused_addresses", "forks", "long_code"
    record(tracer, python, *scenes).assert_pauses_match()


def test_each_variant_walks_frames(each_tracer):
    record(each_tracer, SYSTEM, "calls", "names", "forks").assert_pauses_match()


@each_python
def test_attach(tracer, python):
    job = tracer.spawn(*python.command("scenes.py", "greet", "settle", "calls", "forks"))
    job.stdout.readline()
    recording = tracer.start(job.pid, FLAGS)
    said = follow(job, tracer.out)
    tracer.ctl("stop", recording, status=None)
    Recorded(said, tracer.traces()).assert_pauses_match()


@each_python
def test_native_frames_stand_between_the_python_frames(tracer, python):
    recorded = record(tracer, python, "mixed", "far")
    recorded.assert_pauses_match()
    near, far = (event["stack"] for event in recorded.pauses)
    ours = {"<module>", "mixed", "far", "call_back", "middle", "<lambda>", "pause", "doze"}
    inner = ["middle", "call_back", "<lambda>", "pause", "doze"]
    assert [f for f in functions(near) if f in ours] == ["<module>", "mixed", "call_back", *inner]
    assert [f for f in functions(far) if f in ours] == ["<module>", "far", *inner]
    assert ["stack_cut" in event for event in recorded.pauses] == [False, True]
    between = near[near.index("<module>") : near.index("pause (")]
    assert "Py" not in between.replace("PyCFuncPtr", "") and "libpython" not in between


@each_python
def test_a_broken_chain_is_cut_and_flagged(tracer, python):
    recorded = record(tracer, python, "too_deep", "damaged")
    deep, *damaged = (python_frames(event["stack"]) for event in recorded.pauses)
    assert deep == recorded.tracebacks[0][-256:]
    assert damaged == [traceback[-2:] for traceback in recorded.tracebacks[1:]]
    assert all(event["stack_cut"] for event in recorded.pauses)


@each_python
def test_a_wait_for_the_gil_names_its_holder(tracer, python):
    recorded = record(tracer, python, "gil")
    waiter, hog = recorded.tid_of("waiter"), recorded.tid_of("hog")
    for_gil = [event for event in recorded.sleeps if event.get("lock") == "gil"]
    if not python.has_gil:
        assert not for_gil and not any("gil_holder" in event for event in recorded.events)
        return
    assert {event["call"] for event in for_gil} == {"futex"}
    assert len([event for event in for_gil if event["tid"] == waiter]) >= 10
    assert {e["gil_holder"] for e in for_gil if e["tid"] == waiter} == {hog}
    assert {e.get("gil_holder", waiter) for e in for_gil if e["tid"] == hog} <= {waiter}
    (for_a_lock,) = [e for e in recorded.sleeps if "<lambda>" in functions(e["stack"])]
    assert for_a_lock["call"] == "futex" and not {"lock", "gil_holder"} & set(for_a_lock)
    running = [e for e in recorded.samples if e["tid"] == hog and "call" not in e]
    assert [e.get("gil_holder") for e in running].count(hog) > 0.8 * len(running) > 0


@each_python
def test_only_the_thread_that_collects_garbage_says_so(tracer, python):
    recorded = record(tracer, python, "garbage", flags=("--sample-rate", "200"))
    frame = "garbage collection (python)"
    collecting = [
        frame in e["stack"] for e in recorded.samples if "collect_all" in functions(e["stack"])
    ]
    assert collecting and (sum(collecting) > 0.9 * len(collecting) or not python.has_gil)
    beside = [e["stack"] for e in recorded.samples if e["tid"] == recorded.tid_of("hog")]
    assert beside and not any(frame in stack for stack in beside)
