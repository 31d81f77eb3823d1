"""Regions that are told by their difference from earlier ones, and timed by the CPU's counter."""

import collections

import pytest
from support.c_jobs import PROGRAMS, PUPPET
from support.tracer import CTL
from support.traces import Trace

CLOCK_ERROR_NS = 200


@pytest.mark.parametrize(("seed", "threads"), [(1, 1), (2, 3), (3, 100)])
def test_every_region_comes_out_as_it_was_marked(job, seed, threads):
    process = job.run(PROGRAMS / "varied", seed, threads, settings={"DFTRACER_TIME_METRIC": "ns"})
    marked, found = collections.defaultdict(list), collections.defaultdict(list)
    for line in process.output.splitlines():
        tid, *words = line.split()
        marked[int(tid)].append(words)
    for region in job.trace().regions:
        found[region["tid"]].append(region)
    assert found.keys() == marked.keys()

    least, most = [], []
    for tid, regions in found.items():
        assert [
            [r["name"], str(r["args"]["level"]), str(r["args"].get("number", -1))]
            + [r["args"].get("text", "-")]
            for r in regions
        ] == [words[:4] for words in marked[tid]]
        for region, words in zip(regions, marked[tid]):
            before_start, after_start, before_end, after_end = map(int, words[4:])
            start, end = region["ts"], region["ts"] + region["dur"]
            least += start - after_start, end - after_end
            most += start - before_start, end - before_end
    # One distance from the true clock to the trace's must fit them all.
    assert max(least) <= min(most) + CLOCK_ERROR_NS


@pytest.mark.parametrize("steps", ["end", "end begin else"])
def test_a_child_of_a_raw_clone_has_its_own_regions(job, steps):
    command = [PUPPET, "begin", "both", "raw-clone", *steps.split(), "_exit", "exit", "end"]
    job.run(CTL, "run", "-q", "-o", job.out / "trace", "--", *command, env=job.bare)
    traces = [Trace(path).regions for path in job.paths()]
    assert all(region["tid"] == region["pid"] for regions in traces for region in regions)
    assert sorted([region["name"] for region in regions] for regions in traces) == [
        ["both"],
        ["both", *steps.split()[2:]],
    ]


def test_a_child_of_a_raw_clone_may_mark_the_first_region(job):
    command = [PUPPET, "raw-clone", "region", "first", "_exit", "exit"]
    job.run(CTL, "run", "-q", "-o", job.out / "trace", "--", *command, env=job.bare)
    regions = [region for trace in map(Trace, job.paths()) for region in trace.regions]
    assert [region["name"] for region in regions] == ["first"]


@pytest.mark.parametrize("steps", ["end", "end begin else"])
def test_one_that_goes_unnoticed_neither_crashes_its_parent_nor_renames_its_region(job, steps):
    """Without madvise, the two have one slot for their regions."""
    strace = ["strace", "-o", "/dev/null", "-e", "inject=madvise:error=EINVAL"]
    job.run(*strace, PUPPET, "begin", "both", "raw-clone", *steps.split(), "_exit", "exit", "end")
    regions = [region for trace in map(Trace, job.paths()) for region in trace.regions]
    assert [region["name"] for region in regions] == ["both", "both"]
