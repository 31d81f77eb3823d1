"""Regions that never end are in the trace as unfinished, once, and abandoned ones are not."""

import signal
import subprocess

import pytest
from support.python_jobs import PRELUDE, line_of
from support.tracer import CTL
from support.traces import tags

KILLED = 128 + signal.SIGKILL
NESTED = """
import ctypes, os, resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
d = dft_fn("app", "block", epoch=2)
def batches():
    yield 1
    {ending}
    yield 2
@d.log
def train(step):
    with d:
        for _ in dft_fn("app").iter([0], "outer", "n"):
            ai.compute.start()
            list(dft_fn("app").iter(batches(), "inner", "n"))
train(7)
"""
ENDED = [("inner.iter", 5, {"n": 1}), ("inner.yield", 5, {"n": 1}), ("outer.iter", 3, {"n": 1})]
OPEN = [
    ("train", 1, {"epoch": 2, "step": 7}),
    ("block", 2, {"epoch": 2}),
    ("outer.yield", 3, {"n": 1}),
    ("compute", 4, {}),
    ("inner.iter", 5, {"n": 2}),
]


def outline(trace, unfinished):
    def own_tags(region):
        return {key: value for key, value in tags(region).items() if key != "unfinished"}

    regions = [each for each in trace.regions if ("unfinished" in each) == unfinished]
    rows = [(each["name"], each["level"], own_tags(each)) for each in regions]
    return sorted(rows, key=lambda row: row[1] if unfinished else row[0])


def names(trace, unfinished):
    return sorted(name for name, _, _ in outline(trace, unfinished))


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("os.kill(os.getpid(), 9)", KILLED),
        ("ctypes.string_at(1)", 128 + signal.SIGSEGV),
        ("os.execlp('true', 'true')", 0),
    ],
    ids=["kill", "crash", "exec"],
)
def test_every_kind_of_region_outlasts_its_program(job, ending, status):
    trace = job.api(NESTED.format(ending=ending), status=status)
    assert (outline(trace, False), outline(trace, True)) == (ENDED, OPEN)


def test_stop_writes_what_is_open(job):
    script = job.script(PRELUDE + "input('ready\\n')" + NESTED.format(ending="input('hung\\n')"))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([job.python, script], env=job.env, **pipes) as program:
        assert program.stdout.readline() == "ready\n"
        job.execute(CTL, "start", "--pid", str(program.pid), "-o", "attached")
        print(file=program.stdin, flush=True)
        assert program.stdout.readline() == "hung\n"
        job.execute(CTL, "stop", "--pid", str(program.pid))
        program.communicate("\n")
    assert program.returncode == 0
    assert (outline(job.trace(), False), outline(job.trace(), True)) == (ENDED, OPEN)


def test_abandoned_regions_are_not_unfinished(job):
    code = """
        import gc, os
        def region(name, **options):
            return dft_fn("app", name, **options)
        def suspended():
            with region("held"):
                yield
        next(suspended())
        cycle = [region("").iter(range(3), "dropped")]
        cycle.append(cycle), next(cycle[0])
        del cycle
        gc.collect()
        list(region("").iter([], "empty"))
        DFTracerAI("app", "orphan").start()
        with region("around"):
            ai.data.start()
        for _ in range(300):
            ai.compute.start()
        ai.compute.stop()
        with region("flushed") as flushed, region("again") as again, region("off", enable=False):
            flushed.flush(), again.flush(), again.reset(), again.reset()
            os.kill(os.getpid(), 9)
    """
    trace = job.api(code, status=KILLED)
    ended = ["again", "around", "compute", "dropped.iter", "dropped.yield", "flushed", "held"]
    assert (names(trace, False), names(trace, True)) == (ended, ["again"])


@pytest.mark.parametrize("ending", ["", "dftracer().finalize()"], ids=["exit", "finalize"])
def test_an_orderly_end_leaves_out_a_start_that_was_never_stopped(job, ending):
    code = f"""
        import threading
        from dftracer.python import ai, dft_fn, dftracer
        dftracer.initialize_log("trace.pfw")
        ready, d = threading.Event(), dft_fn("app", "entered")
        @d.log
        def background():
            ready.set(), threading.Event().wait()
        threading.Thread(target=background, daemon=True).start(), ready.wait()
        d.__enter__(), ai.dataloader.fetch.start()
        {ending}
    """
    trace = job.start(code, DFTRACER_ENABLE="1")
    assert (names(trace, False), names(trace, True)) == ([], ["background", "entered"])


def test_tasks_and_threads_end_each_others_regions_once(job):
    code = """
        import asyncio, os, threading
        d = dft_fn("app", "block")
        def suspended():
            with d:
                yield
        generator = suspended()
        thread = threading.Thread(target=next, args=[generator])
        thread.start(), thread.join(), generator.close()
        @d.log
        async def task(step):
            await asyncio.sleep(1000 * (step == 1))
        async def main():
            tasks = [asyncio.ensure_future(task(step)) for step in range(200)]
            await tasks[-1]
            os.kill(os.getpid(), 9)
        asyncio.run(main())
    """
    trace = job.api(code, status=KILLED)
    assert names(trace, False) == ["block", *["task"] * 199]
    assert outline(trace, True) == [("task", 1, {"step": 1})]


def test_a_forked_child_leaves_its_parents_open_regions_alone(job):
    code = """
        import os
        with dft_fn("app", "left by the child") as d:
            if not os.fork():
                d.reset(), d.flush(), os._exit(0)
            os.wait(), print(os.getpid(), flush=True)
            os.kill(os.getpid(), 9)
    """
    trace = job.api(code, status=KILLED)
    found = sorted((e["pid"] == int(job.stdout), "unfinished" in e) for e in trace.regions)
    assert found == [(False, False), (True, True)]


@pytest.mark.parametrize("environment", ["installed", "without_package"])
def test_a_hung_fetch_is_there_with_the_ranges_around_it(new_job, request, environment):
    job = new_job(request.getfixturevalue(environment))
    code = """
        import os, torch
        def collate(index):
            return index and os.kill(os.getpid(), 9)
        torch.profiler.itt.range_push("epoch")
        with torch.cuda.nvtx.range("load"):
            list(torch.utils.data.DataLoader(range(2), None, collate_fn=collate))
    """
    trace = job.run(code, status=KILLED)
    (ended,) = outline(trace, False)
    assert ended[1:] == (3, {"source": line_of(job.folder / "script.py", "list("), "loader": 1})
    epoch, load, fetch = outline(trace, True)
    assert (epoch[:2], load[:2], fetch) == (("epoch", 1), ("load", 2), ended)
