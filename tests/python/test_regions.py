"""dft_fn, and the defects of pydftracer that it must not have."""

import random
import signal
import subprocess

from support.python_jobs import PRELUDE
from support.tracer import CTL
from support.traces import contains, tags


def test_decorators_name_their_regions_and_nest(job):
    trace = job.api("""
        d = dft_fn("app")
        class Reader:
            @d.log_init
            def __init__(self, epoch=None):
                self.step, self.image_size = 4, 2
            @d.log(name="renamed")
            def read(self):
                return self.parse(1) + Reader.other(2) + self.made()
            @d.log_static
            @staticmethod
            def parse(step):
                return step
            @staticmethod
            @d.log_static
            def other(step):
                return step
            @d.log
            @classmethod
            def made(cls):
                return 3
        assert Reader(epoch=2).read() == 6
    """)
    assert trace.summary() == [
        ("Reader.__init__", {"epoch": 2}),
        ("Reader.parse", {"epoch": 2}),
        ("Reader.other", {"epoch": 2}),
        ("Reader.made", {"epoch": 2}),
        ("renamed", {"epoch": 2, "step": 4, "image_size": 2.0}),
    ]
    assert [each["level"] for each in trace.regions] == [1, 2, 2, 2, 1]
    assert {each["cat"] for each in trace.regions} == {"app"}
    assert contains(trace.one(name="renamed"), trace.one(name="Reader.parse"))


def test_the_real_arguments_are_recorded(job):
    trace = job.api("""
        import functools
        import numpy
        d = dft_fn("app")
        @d.log(name="f")
        def f(step=0, /, epoch=None, *, image_size=None, **more):
            if step == 9:
                f(10)
        def other_decorator(function):
            return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))
        @d.log(name="g")
        @other_decorator
        def g(first, step, epoch=5):
            pass
        class Optimizer:
            @property
            def epoch(self):
                raise RuntimeError
            @d.log(name="h")
            def step(self):
                pass
        f(), f(7, numpy.int64(3), image_idx=2), f(1, "warm-up", image_size=(2, 3)), f(9)
        g(0, 6), Optimizer().step()
    """)
    assert trace.summary() == [
        ("f", {"step": 0}),
        ("f", {"step": 7, "epoch": 3, "image_idx": 2}),
        ("f", {"step": 1, "epoch_text": "warm-up", "image_size_text": "(2, 3)"}),
        ("f", {"step": 10}),
        ("f", {"step": 9}),
        ("g", {"step": 6, "epoch": 5}),
        ("h", {}),
    ]


def random_function(rng, name):
    names = iter(rng.sample(["step", "epoch", "self", "args", "kwargs", "wrapper", "make", "x"], 8))
    positional = [next(names) for _ in range(rng.randrange(4))]
    required = rng.randint(0, len(positional))
    parts = positional[:required] + [f"{each}=[]" for each in positional[required:]]
    if parts and rng.random() < 0.3:
        parts.insert(rng.randint(1, len(parts)), "/")
    named = [next(names) + rng.choice(["", "=8"]) for _ in range(rng.randrange(3))]
    parts += [f"*{next(names)}"] if rng.random() < 0.4 else ["*"] * bool(named)
    parts += named + [f"**{next(names)}"] * rng.randrange(2)
    return f"def {name}({', '.join(parts)}):\n    return locals()\n"


def test_a_decorated_function_takes_the_calls_that_the_plain_one_takes(job):
    rng = random.Random(5)
    functions = "".join(random_function(rng, f"f{index}") for index in range(150))
    check = """
import inspect, random
rng, d, made = random.Random(6), dft_fn("app"), 0
def outcome(function, args, kwargs):
    try:
        return function(*args, **kwargs)
    except TypeError as error:
        return type(error)
for index in range(150):
    plain = globals()[f"f{index}"]
    traced = d.log(plain)
    assert inspect.signature(traced) == inspect.signature(plain)
    for _ in range(20):
        args = range(rng.randrange(4))
        keys = rng.sample(["step", "epoch", "self", "args", "x"], rng.randrange(3))
        kwargs = dict.fromkeys(keys, 7)
        expected = outcome(plain, args, kwargs)
        assert outcome(traced, args, kwargs) == expected, (index, args, kwargs)
        made += expected is not TypeError
print(made)
"""
    trace = job.run(PRELUDE + functions + check)
    assert len(trace.regions) == int(job.stdout) > 300
    job.start(PRELUDE + functions + check)
    assert int(job.stdout) == len(trace.regions)


def test_decorating_does_not_read_annotations(job):
    """From Python 3.14 on, reading them raises if one names a class that is not defined yet."""
    trace = job.api("""
        class Unresolved(dict):
            def keys(self):
                raise NameError
            __iter__ = keys
        def f(step=3):
            pass
        f.__annotations__ = Unresolved(step="Later")
        dft_fn("app").log(f)()
    """)
    assert trace.summary() == [("f", {"step": 3})]


def test_tags_keep_their_types_and_persist(job):
    trace = job.api("""
        import pathlib
        d = dft_fn("app", epoch=1)
        @d.log
        def f(step):
            d.update(step=step + 1, args={"n": True, "x": 0.5, "path": pathlib.Path("a")})
        f(1)
        with d.update(args={"big": 2**70, "tag": TagValue("7", TagDType.INT, TagType.VALUE)}):
            pass
    """)
    first = {"epoch": 1, "step": 2, "n": 1, "x": 0.5, "path": "a"}
    assert trace.summary() == [("f", first), ("<module>", {**first, "big": str(2**70), "tag": 7})]


def test_any_text_stays_text(job):
    trace = job.api(r"""
        class Unprintable:
            def __str__(self):
                raise ValueError
        for text in ['"\\\n\x1b é😀', "a\0b", "\ud800", "x" * 100000]:
            with dft_fn("app", text[:50]).update(args={"text": text, "other": Unprintable()}):
                pass
    """)
    texts = ['"\\\n\x1b é😀', "a\\x00b", "\\ud800"]
    assert trace.summary()[:3] == [(t, {"text": t, "other": "<Unprintable>"}) for t in texts]
    assert trace.regions[3]["truncated"] == 1


def test_an_exception_still_records_the_region(job):
    trace = job.api("""
        import contextlib
        d = dft_fn("app", "block")
        @d.log
        def f():
            raise KeyboardInterrupt
        for _ in range(2):
            with contextlib.suppress(KeyboardInterrupt), d:
                f()
    """)
    assert [(e["name"], e["level"]) for e in trace.regions] == [("f", 2), ("block", 1)] * 2


def test_flush_and_reset(job):
    trace = job.api("""
        with dft_fn("app", "early") as d:
            d.flush()
            time.sleep(0.2)
        with dft_fn("app", "late") as d:
            time.sleep(0.2)
            d.reset()
        d = dft_fn("app", "bare")
        time.sleep(0.2)
        d.flush()
        with dft_fn("app", "off", enable=False) as d:
            d.log(lambda: None)()
    """)
    durations = [(each["name"], each["dur"] >= 200_000) for each in trace.regions]
    assert durations == [("early", False), ("late", False), ("bare", True)]


def test_iter_records_each_fetch_and_body_however_the_loop_ends(job):
    trace = job.api("""
        d = dft_fn("app", "after").update(args={"stale": 1})
        def slow():
            for item in "ab":
                time.sleep(0.02)
                yield item
        assert list(d.iter(slow())) == ["a", "b"]
        for _ in d.iter(range(5), "broken", "n"):
            break
        try:
            list(d.iter(1 / n for n in [0]))
        except ZeroDivisionError:
            with d:
                pass
    """)
    assert trace.summary() == [
        *((f"loop.{part}", {"step": step}) for step in (1, 2) for part in ("iter", "yield")),
        ("broken.iter", {"n": 1}),
        ("broken.yield", {"n": 1}),
        ("loop.iter", {}),
        ("after", {}),
    ]
    assert {each["level"] for each in trace.regions} == {1}
    assert trace.regions[0]["dur"] >= 20_000 <= trace.regions[2]["dur"]


def test_a_batch_that_the_loop_drops_is_freed(job):
    job.api("""
        import weakref
        class Batch:
            pass
        for loop in (dft_fn("app").iter, ai.dataloader.fetch.iter):
            for batch in loop(Batch() for _ in range(2)):
                reference = weakref.ref(batch)
                del batch
                print(reference())
    """)
    assert job.stdout == "None\n" * 4


def test_threads_share_only_the_main_threads_epoch_and_step(job):
    trace = job.api("""
        import threading
        d = dft_fn("app", "block").update(epoch=3, image_idx=99)
        together = threading.Barrier(4)
        def work(n):
            with d:
                d.update(step=n)
                together.wait()
                time.sleep(0.02 * n)
        threads = [threading.Thread(target=work, args=[n]) for n in range(4)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        d.log(lambda: None, "main")()
    """)
    blocks = sorted(trace.find(name="block"), key=lambda each: each["step"])
    assert [tags(each) for each in blocks] == [{"epoch": 3, "step": n} for n in range(4)]
    assert all(each["dur"] >= 20_000 * each["step"] and each["level"] == 1 for each in blocks)
    assert len({each["tid"] for each in blocks}) == 4
    assert tags(trace.one(name="main")) == {"epoch": 3, "image_idx": 99}


def test_a_generator_is_timed_while_it_runs(job):
    trace = job.api("""
        import inspect
        d = dft_fn("app", "consumer")
        @d.log
        def numbers(step):
            time.sleep(0.02)
            received = yield 1
            time.sleep(0.02)
            try:
                yield received
            except KeyError:
                time.sleep(0.02)
                return "done"
        def outer():
            print((yield from numbers(4)))
            yield
        assert inspect.isgeneratorfunction(numbers)
        running = outer()
        assert next(running) == 1
        with d:
            time.sleep(0.02)
        assert running.send(5) == 5
        running.throw(KeyError())
    """)
    assert job.stdout == "done\n"
    runs, consumer = (
        trace.find(name="numbers", step=4, level=1),
        trace.one(name="consumer", level=1),
    )
    assert [each["dur"] >= 20_000 for each in runs] == [True] * 3
    assert not any(contains(each, consumer) for each in runs)


def test_coroutines_are_timed_from_start_to_end(job):
    trace = job.api("""
        import asyncio, inspect
        d = dft_fn("app", "block")
        @d.log
        async def task(step):
            with d:
                await asyncio.sleep(0.05 * step)
            return step
        @d.log
        async def stream():
            for item in range(2):
                await asyncio.sleep(0.02)
                yield item
        async def main():
            assert await asyncio.gather(task(1), task(3)) == [1, 3]
            assert [item async for item in stream()] == [0, 1]
            cancelled = asyncio.ensure_future(task(1000))
            await asyncio.sleep(0)
            cancelled.cancel()
            await asyncio.wait([cancelled])
        assert inspect.iscoroutinefunction(task) and inspect.isasyncgenfunction(stream)
        asyncio.run(main())
    """)
    tasks, blocks = trace.find(name="task", level=1), trace.find(name="block", level=2)
    assert [each["step"] for each in tasks] == [1, 3, 1000]
    assert all(map(contains, tasks, blocks)) and len(blocks) == 3
    assert blocks[0]["dur"] >= 50_000 and blocks[1]["dur"] >= 150_000
    assert [each["dur"] >= 20_000 for each in trace.find(name="stream")[:2]] == [True, True]


def test_tracers_and_decorated_functions_can_be_pickled(job):
    trace = job.api("""
        import pickle
        d = dft_fn("app", "block").update(epoch=2)
        @d.log
        def f():
            pass
        assert pickle.loads(pickle.dumps(f)) is f
        with d:
            copy, tree = pickle.loads(pickle.dumps([d, ai]))
        with copy, tree.compute:
            pass
    """)
    assert trace.summary() == [("block", {"epoch": 2}), ("compute", {}), ("block", {"epoch": 2})]


def test_events_timed_by_hand(job):
    code = """
        log = dftracer()
        assert log is dftracer.get_instance()
        with dft_fn("app", "outer"):
            time.sleep(0.003)
            start = log.get_time()
            log.enter_event()
            log.log_event("inner", "app", start, 2, {"i": (0, 1)}, {"f": (0, 0.5)}, {"s": "old"})
            log.exit_event()
            time.sleep(0.005)
        log.log_metadata_event("key", "value")
        log.set_app_metadata_int("ranks", 4)
        print(start)
    """
    for unit in ("US", "MS"):
        trace = job.api(code, DFTRACER_TIME_METRIC=unit)
        inner = trace.one(name="inner", dur=2, level=2)
        assert tags(inner) == {"i": 1, "f": 0.5, "s": "old"}
        assert abs(inner["ts"] - int(job.stdout)) <= 50 and contains(trace.one(name="outer"), inner)
        assert trace.metadata()["key"] == "value"
        assert trace.one(name="end")["app"] == {"ranks": 4}


def test_a_killed_process_keeps_its_regions(job):
    code = """
        import os
        dft_fn("app").log(lambda: None, "last")()
        os.kill(os.getpid(), 9)
    """
    assert job.api(code, status=128 + signal.SIGKILL).summary() == [("last", {})]


def test_attaching_turns_the_regions_on(job):
    script = job.script("""
        from dftracer.python import ai, dft_fn
        d = dft_fn("app").update(epoch=7)
        @d.log
        def work(step):
            pass
        work(1)
        with ai.compute:
            input("ready\\n")
            work(2)
        input("done\\n")
        work(3)
    """)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([job.python, script], env=job.env, **pipes) as program:
        assert program.stdout.readline() == "ready\n"
        job.execute(CTL, "start", "--pid", str(program.pid), "-o", "attached")
        print(file=program.stdin, flush=True)
        assert program.stdout.readline() == "done\n"
        job.execute(CTL, "stop", "--pid", str(program.pid))
        program.communicate("\n")
    assert program.returncode == 0
    assert job.trace().summary() == [("work", {"epoch": 7, "step": 2}), ("compute", {"clipped": 1})]


def test_a_change_of_tags_or_of_the_switch_reaches_the_next_region(job):
    trace = job.api("""
        import concurrent.futures, copy
        x = DFTracerAI("app", "x")
        f, d = x(lambda: None), x.profiler
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            for change in (x.disable, x.enable, lambda: x.update(1, None, 2), lambda: d.iter([])):
                change(), pool.submit(f).result(), f()
        d.update(args={"long": "x" * 1000})
        copy.copy(d).log(lambda step: None, "copy")(3)
    """)
    found = [tags(each) for each in sorted(trace.regions, key=lambda each: each["ts"])]
    updated = [{"epoch": 1}, {"epoch": 1, "image_idx": 2}]
    assert found == [{}, {}, *updated, {}, {}, {"long": "x" * 1000, "step": 3}]


def test_a_calls_own_tags_yield_to_an_update_inside_it_and_stay_with_that_call(job):
    trace = job.api("""
        d = dft_fn("app")
        f = d.log(lambda step, then: then(), "f")
        f(1, lambda: f(2, int))
        f(3, lambda: d.update(step=30, args={"k": "v"}))
        f(4, int)
        d.update(args={"k": "x" * 300})
        f(5, int)
    """)
    found = [tags(each) for each in sorted(trace.regions, key=lambda each: each["id"])]
    assert found == [
        {"step": 2},
        {"step": 1},
        {"step": 30, "k": "v"},
        {"step": 4, "k": "v"},
        {"step": 5, "k": "x" * 300},
    ]
