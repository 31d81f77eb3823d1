"""Each rule of `why` for a job that stands still, on the smallest trace that needs it."""

import json

import pfw
import pytest
from schedules import (
    AWAIT_INDEX,
    LOAD_SAMPLE,
    MAIN,
    NEXT_BATCH,
    STDLIB,
    STEP,
    Program,
    library,
    own,
    stack,
)
from why_jobs import (
    BARRIER,
    POOL_MAP,
    POOL_WORKER,
    SOLVE,
    ranks,
    shares,
)


def stuck(answer):
    cause = answer.causes[0]
    assert (answer.verdict, len(answer.causes)) == ("hung", 1)
    return cause


def test_a_rank_that_never_came(explain):
    waiting, late = ranks(2)
    waiting.main.run(5000, BARRIER)
    late.main.wait(5000, "clock_nanosleep", None, SOLVE)
    cause = stuck(explain(waiting, late))

    assert (cause.kind, cause.rank, cause.stack) == ("peer", 1, SOLVE)


def test_a_job_that_sleeps_or_waits_for_work_under_way_is_not_hung(explain, tmp_path):
    sleeper = Program(10)
    sleeper.main.wait(5000, "clock_nanosleep", None, STEP)
    assert explain(sleeper).verdict == "healthy"

    trainer = Program(10)
    worker = Program(11, parent=trainer)
    trainer.main.wait(5000, "poll", None, NEXT_BATCH, object="pipe:[1]")
    worker.main.run(5000, LOAD_SAMPLE)
    assert shares(explain(trainer, worker)) == ("slow", {"loader_cpu": 100})


def test_polling_for_a_worker_on_a_dead_mount(explain):
    trainer = Program(10)
    idle, reader = Program(11, parent=trainer), Program(12, parent=trainer)
    trainer.main.pause(2000)
    for by in ("interrupt", "interrupt", None):
        trainer.main.run(0.1).wait(1000, "poll", by, NEXT_BATCH, object="pipe:[1]")
    idle.main.wait(5000.3, "poll", None, AWAIT_INDEX)
    reader.main.call("read", "/scratch/a", 5000.3, -1, LOAD_SAMPLE, unfinished=1)
    answer = explain(trainer, idle, reader)
    cause = stuck(answer)

    assert (cause.kind, cause.pid, cause.file) == ("read", 12, "/scratch/a")
    assert "/scratch (lustre) does not answer" in cause.evidence
    assert answer.judged.start_s == pytest.approx(2, abs=0.001)


def test_a_file_locks_holder_comes_from_the_stacks_file(cli, tmp_path):
    job = Program(10)
    job.main.wait(5000, "flock", None, file="/data/x.lock")
    trace = job.save(tmp_path)
    (tmp_path / "end").mkdir()
    stacks = tmp_path / "end/node1.stacks.json"
    thread = {"pid": 10, "tid": 10, "call": "flock", "stack": STEP, "holder_pid": 99}
    stacks.write_text(json.dumps({"threads": [thread]}))
    answer = json.loads(cli("why", "--json", trace, stacks).out)

    (cause,) = answer["causes"]
    assert (answer["verdict"], cause["kind"], cause["holder_pid"]) == ("hung", "lock", 99)
    assert (cause["file"], cause["stack"]) == ("/data/x.lock", STEP)
    assert "need the traces" in cli("why", stacks, status=1).err
    stacks.write_text("[]")
    assert "not the output of" in cli("why", trace, stacks, status=1).err


@pytest.mark.parametrize("call, args, kind", [("flock", {}, "lock"), ("stat", {}, "peer")])
def test_a_retry_loop_is_no_progress(explain, call, args, kind):
    job = Program(10)
    for _ in range(40):
        job.main.call(call, "/data/gate", ret=-1, **args).pause(50)
    cause = stuck(explain(job))

    assert (cause.kind, cause.file) == (kind, "/data/gate")


@pytest.mark.parametrize("used, kind", [("/data/a", "peer"), ("/scratch/a", "metadata")])
def test_an_open_that_never_returns_is_of_a_fifo_unless_its_mount_has_a_server(explain, used, kind):
    job = Program(10)
    job.main.call("open", used)
    job.files.add("/scratch/feed")
    job.note("FH", "/scratch/feed", pfw.digest("/scratch/feed"))
    job.main.wait(5000, "openat", None, STEP, file="/scratch/feed")
    cause = stuck(explain(job))

    assert (cause.kind, cause.file) == (kind, "/scratch/feed")
    assert ("FIFO" in cause.evidence) == (kind == "peer")


def test_a_child_that_is_joined_while_its_pipe_is_full(explain):
    parent = Program(10)
    child = Program(11, parent=parent)
    parent.main.wait(5000, "wait4", None, stack(MAIN, own("finish", 8)))
    child.main.wait(5000, "futex", None, library("join", "threading.py", root=STDLIB))
    child.thread(12).wait(5000, "write", None, object="pipe:[7]")
    cause = stuck(explain(parent, child))

    assert cause.lines == [
        "thread 12 of job.py (pid 11) cannot write to pipe:[7], which is full",
        "job.py (pid 10) waits for it, at finish (job.py:8)",
    ]


def test_workers_that_are_killed_with_the_job_are_not_its_cause(explain):
    owner = Program(10)
    first, second = Program(11, parent=owner), Program(12, parent=owner)
    owner.main.run(100, STEP).wait(4900, "futex", None, POOL_MAP)
    first.main.run(200, stack(POOL_WORKER, own("fit", 5)))
    second.main.wait(5001, "read", None, POOL_WORKER, object="pipe:[1]")
    for program in (owner, first, second):
        program.exit(signal=9)
    answer = explain(owner, first, second)

    assert (answer.causes[0].kind, answer.causes[0].pid) == ("worker_death", 11)
    assert not any("pid 12" in note for note in answer.notes)


def test_a_deadlock(explain):
    job = Program(10)
    job.main.wait(3000, "futex", None, stack(MAIN, own("a_then_b", 3)), address=1)
    job.thread(11).wait(3000, "futex", None, own("b_then_a", 9), address=2)
    cause = stuck(explain(job))

    assert (cause.kind, cause.code) == ("lock", "b_then_a (job.py:9)")
    assert cause.evidence.startswith("a deadlock")


def test_a_worker_that_died(explain):
    owner = Program(10)
    worker = Program(11, parent=owner)
    owner.main.wait(5000, "futex", None, POOL_MAP)
    worker.main.run(500, stack(POOL_WORKER, own("fit", 5)))
    worker.exit(signal=9, oom_killed=1)
    cause = stuck(explain(owner, worker))

    assert (cause.kind, cause.pid, cause.code) == ("worker_death", 11, "fit (job.py:5)")
    assert "for lack of memory" in cause.evidence
