"""Regions that are open when their program, or its recording, ends."""

import json
import os
import signal

import pytest
from support.c_jobs import PROGRAMS, PUPPET
from support.tracer import wait_until

OPEN = ["region", "done", "begin", "outer", "tag", "step", "7", "begin", "inner"]
OPEN += ["begin-on-thread", "aside"]
UNFINISHED = {
    "done": {"level": 1},
    "outer": {"level": 1, "step": "7", "unfinished": 1},
    "inner": {"level": 2, "unfinished": 1},
    "aside": {"level": 1, "unfinished": 1},
}


def by_name(trace):
    regions = {name: args for _, name, args in trace.tagged_regions}
    assert len(regions) == len(trace.regions), "each is written once"
    assert trace.end["args"]["lost_events"] == 0
    return regions


@pytest.mark.parametrize("ending", [["exit"], ["fini"], ["crash"], ["exec", "/bin/true"], []])
def test_however_the_program_ends(job, ending):
    process = job.start(PUPPET, *OPEN, "pause", *ending)
    thread = int(process.stdout.readline().split()[1])
    process.paused()
    if ending:
        process.resume()
    else:
        process.kill()
    process.wait()
    trace = job.finished_trace(process.pid)
    assert by_name(trace) == UNFINISHED
    assert {r["name"]: r["tid"] for r in trace.regions if r["tid"] != r["pid"]} == {"aside": thread}
    assert all(0 < r["dur"] <= trace.end["ts"] - r["ts"] for r in trace.regions[1:])


def test_at_stop_for_that_recording_alone(job):
    process = job.start(PUPPET, "pause", *OPEN, "pause", "end", "pause", env=job.bare)
    process.paused()
    first = job.record(process.pid)
    second = job.ctl("start", "--pid", process.pid, "-o", job.folder / "second/trace").strip()
    process.resume()
    process.paused()
    job.ctl("stop", first)
    assert by_name(job.trace()) == UNFINISHED
    process.resume()
    process.paused()
    job.ctl("stop", second)
    job.out = job.folder / "second"
    assert by_name(job.trace()) == {**UNFINISHED, "inner": {"level": 2}}


def test_in_a_child_that_is_killed_at_once(job):
    process = job.start(PUPPET, "begin", "parents", "fork", "begin", "childs", "pause", "exit")
    child = process.paused()
    os.kill(child, signal.SIGKILL)
    assert by_name(job.finished_trace(child)) == {"childs": {"level": 2, "unfinished": 1}}


def test_the_next_program_comes_after_those_of_the_last(job):
    run = job.run(PUPPET, "begin", "last", "exec", PUPPET, "region", "next")
    last, following = job.finished_trace(run.pid).regions
    assert (last["name"], following["name"]) == ("last", "next")
    assert last["ts"] + last["dur"] <= following["ts"]


def test_a_long_name_is_cut_and_marked(job):
    process = job.start(PUPPET, "begin", "é" * 200, "pause")
    process.paused()
    process.kill()
    assert job.finished_trace(process.pid).tagged_regions == [
        ("puppet", "é" * 108, {"level": 1, "unfinished": 1, "truncated": 1})
    ]


def test_top_and_stacks_show_the_region_of_each_thread(job):
    process = job.start(PUPPET, *OPEN, "pause")
    thread = int(process.stdout.readline().split()[1])
    process.paused()
    expected = {process.pid: ["outer", "inner"], thread: ["aside"]}
    threads = json.loads(job.ctl("stacks", "--pid", process.pid, "--json"))["threads"]
    assert {each["tid"]: each["regions"] for each in threads} == expected
    assert "in outer > inner" in job.ctl("stacks", "--pid", process.pid)
    rows = [
        line.split() for line in job.ctl("top").splitlines() if line.endswith(("inner", "aside"))
    ]
    assert [(int(row[2]), row[-1]) for row in rows] == [(process.pid, "inner"), (thread, "aside")]


def test_one_that_has_just_been_written_is_not_written_again(job):
    def is_read():
        recordings = json.loads(job.ctl("status", "--json"))["recordings"]
        return any(p["events"] for r in recordings for p in r["processes"] if p["pid"] == pid)

    pid = job.start(PROGRAMS / "lingerer-archive").paused()
    wait_until(is_read)
    os.kill(pid, signal.SIGKILL)
    assert by_name(job.finished_trace(pid)) == {"ended": {"level": 1}}
