"""Answers that would puzzle a newcomer."""

import pytest
from schedules import STEP, Program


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
