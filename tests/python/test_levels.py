"""`level` among tasks, generators and regions that are never ended, and what those cost."""

import pytest


def levels(trace):
    return [(each["name"], each["level"]) for each in trace.regions]


@pytest.mark.parametrize(
    "block", ["with x:", "with contextlib.ExitStack() as stack:", "if x.start() is None:"]
)
def test_concurrent_tasks_count_their_own_levels(job, block):
    enter = "stack.enter_context(x)" if "Stack" in block else "pass"
    leave = "x.stop()" if "start" in block else "pass"
    trace = job.api(f"""
        import asyncio, contextlib
        x = DFTracerAI("app", "x")
        async def task(step):
            {block}
                {enter}
                with dft_fn("app", "inner", step=step):
                    await asyncio.sleep(0)
                {leave}
        async def main():
            await asyncio.gather(*map(task, range(3)))
            with dft_fn("app", "outer"):
                await asyncio.gather(*map(task, range(3)))
        asyncio.run(main())
    """)
    assert levels(trace) == [
        *[("inner", 2), ("x", 1)] * 3,
        *[("inner", 3), ("x", 2)] * 3,
        ("outer", 1),
    ]
    # Each task ended its own region, so they end in the order in which they began.
    starts = [each["ts"] for each in trace.find(name="x")]
    assert starts == sorted(starts)


def test_a_task_outlives_the_region_that_made_it_and_a_thread_starts_at_the_top(job):
    trace = job.api("""
        import asyncio
        d = dft_fn("app")
        @d.log(name="link")
        async def link(left, done):
            if left:
                asyncio.ensure_future(link(left - 1, done))
            else:
                await asyncio.to_thread(d.log(lambda: None, "thread"))
                done.set()
        async def main():
            done = asyncio.Event()
            await link(50, done)
            await done.wait()
        asyncio.run(main())
    """)
    assert sorted(levels(trace)) == [("link", 1)] * 51 + [("thread", 1)]


def test_a_suspended_generators_regions_count_only_inside_it(job):
    trace = job.api("""
        import asyncio
        d = dft_fn("app", "held")
        def mark(name):
            with dft_fn("mark", name):
                pass
        @d.log
        def plain():
            with d:
                yield
                mark("inside")
        @d.log
        async def awaited():
            with d:
                yield
                mark("inside")
        async def main():
            for _ in plain():
                mark("between")
            async for _ in awaited():
                mark("between")
        asyncio.run(main())
    """)
    assert [each["level"] for each in trace.find(cat="mark")] == [1, 3] * 2


def test_a_start_that_is_never_stopped_stops_counting(job):
    trace = job.api("""
        fetch = ai.dataloader.fetch
        def epoch():
            fetch.start()
            for _ in range(2):
                fetch.stop()
                with ai.compute:
                    pass
                fetch.start()
        for _ in ai.pipeline.epoch.iter(range(2), include_iter=False):
            ai.pipeline.train(epoch)()
            with ai.checkpoint:
                pass
        epoch(), epoch()
    """)
    inside = [*[("fetch", 3), ("compute", 3)] * 2, ("train", 2), ("checkpoint", 2)]
    assert levels(trace) == [*inside, ("epoch.block", 1)] * 2 + [("fetch", 1), ("compute", 1)] * 4


def test_each_stop_still_ends_a_start(job):
    trace = job.api("""
        import asyncio
        x = DFTracerAI("app", "x")
        x.start(), x.start(), x.stop(), x.stop(), x.stop()
        async def call(function):
            function()
        asyncio.run(call(x.start)), asyncio.run(call(x.stop))
    """)
    inner, outer, _ = trace.regions
    assert outer["ts"] <= inner["ts"]


def test_deep_recursion_counts_every_level(job):
    trace = job.api("""
        @dft_fn("app").log
        def descend(left):
            return left and descend(left - 1)
        descend(99), descend(0)
    """)
    assert [each["level"] for each in trace.regions] == [*range(100, 0, -1), 1]


def test_a_regions_cost_does_not_grow_with_the_number_that_are_open(job):
    """The cost is counted in lines of Python. `make bench-python` times the extension's part."""
    job.api("""
        import asyncio, contextlib, sys
        x = DFTracerAI("app", "x")
        async def block():
            with x, contextlib.ExitStack() as stack:
                stack.enter_context(x)
                x.start()
                await asyncio.sleep(0)
                x.stop()
        async def gather(count):
            await asyncio.gather(*(block() for _ in range(count)))
        def tasks(count):
            asyncio.run(gather(count))
        def suspended():
            with x:
                yield
        def generators(count):
            list(zip(*(suspended() for _ in range(count))))
        def forgotten(count):
            for _ in range(count):
                with x:
                    x.start(), dftracer().enter_event()
        def lines(function, count):
            total = 0
            def trace(frame, event, argument):
                nonlocal total
                total += 1
                return trace
            sys.settrace(trace)
            function(count)
            sys.settrace(None)
            return total / count
        for function in (tasks, generators, forgotten):
            print(lines(function, 1000) / lines(function, 250))
    """)
    assert [float(ratio) < 1.2 for ratio in job.stdout.split()] == [True] * 3


def test_regions_hold_on_to_nothing(job):
    job.api("""
        import gc, sys, weakref
        class Reader:
            epoch, image_size = "warm-up", 3
            def __init__(self):
                self.tracer = dft_fn("app")
                self.batches = self.read()
                next(self.batches)
            @dft_fn("app").log
            def read(self, step=2**40):
                with self.tracer:
                    yield from self.tracer.iter(range(2))
        def blocks_after(count):
            for _ in range(count):
                reference = weakref.ref(Reader())
                ai.compute.start()
            gc.collect()
            assert reference() is None
            return sys.getallocatedblocks()
        warm = blocks_after(300)
        assert blocks_after(1000) < warm + 100
    """)


def test_a_long_chain_of_forgotten_regions_is_freed(job):
    job.start("""
        import threading
        from dftracer.python import DFTracerAI, dft_fn
        def forget():
            tracers = [DFTracerAI("app") for _ in range(20_000)]
            with dft_fn("app"):
                [each.start() for each in tracers]
        threading.stack_size(128 << 10)
        thread = threading.Thread(target=forget)
        thread.start(), thread.join()
        print("freed")
    """)
    assert (job.stdout, job.stderr) == ("freed\n", "")


def test_the_collector_may_close_a_generator_at_any_allocation(job):
    trace = job.api(
        """
        import gc
        d = dft_fn("app")
        work = d.log(lambda: None, "work")
        @d.log
        def suspended():
            yield
        for threshold in range(1, 100):
            gc.collect(0), gc.disable()
            cycle = [suspended()]
            cycle.append(cycle), next(cycle[0])
            del cycle
            assert not gc.isenabled()
            gc.set_threshold(threshold), gc.enable()
            work()
            assert gc.isenabled()
        gc.collect()
    """,
        PYTHONMALLOC="debug",
    )
    assert (len(trace.find(name="work")), len(trace.find(name="suspended"))) == (99, 198)
