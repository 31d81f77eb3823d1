"""Answers that would puzzle a newcomer."""

import pytest
from schedules import STEP, Program, stack


def test_unknown_cpus_are_not_counted_as_none(explain):
    job = Program(10, cpus="")
    for _ in range(10):
        job.main.run(50, STEP).queue(50)
    (cause,) = explain(job).causes

    assert (cause.kind, cause.lines[0]) == ("cpu_contention", "waiting for a CPU")


@pytest.mark.parametrize(
    "peer, words",
    [
        ("@dftracerd/private/0/68389e363783b4fd", "waiting for the tracer itself"),
        ("/run/dftracer/dftracerd.sock", "waiting for the tracer itself"),
        ("/run/postgresql/db.sock", "waiting on /run/postgresql/db.sock"),
    ],
)
def test_a_wait_for_the_tracer_is_called_that(explain, peer, words):
    job = Program(10)
    for _ in range(10):
        job.main.run(50, STEP).wait(50, "poll", 99, STEP, peer=peer)
    (cause,) = explain(job).causes

    assert cause.lines[0].startswith(words)


@pytest.mark.parametrize("empty, words", [(1, "a read of 8 MiB"), (7, "a read of 1 MiB")])
def test_the_end_of_a_file_is_no_read_unless_the_job_polls(explain, empty, words):
    job = Program(10)
    for _ in range(10):
        job.main.run(50, STEP).call("read", "/data/a", 50, ret=8 << 20)
        for _ in range(empty):
            job.main.call("read", "/data/a")
    (cause,) = explain(job).causes

    assert words in cause.evidence


@pytest.mark.parametrize("call", ["pause", "ppoll"])
def test_a_pause_is_the_same_on_arm(explain, call):
    job = Program(10)
    for _ in range(10):
        job.main.run(50, STEP).wait(50, call, "other", stack(STEP, "pause (libc.so.6)"))

    assert explain(job).causes == []
