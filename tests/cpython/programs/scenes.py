"""Sleeps in the places that its arguments name, and prints Python's own traceback of each."""

import asyncio
import ctypes
import functools
import gc
import json
import os
import select
import sys
import threading
import time
import traceback

helper = ctypes.PyDLL(sys.argv[1])  # keeps the GIL
free_helper = ctypes.CDLL(sys.argv[1])
for function in helper.call_back, helper.call_back_from_afar, helper.call_from_a_native_thread:
    function.argtypes = [ctypes.py_object]
    function.restype = None


def tell(**facts):
    os.write(
        1,
        json.dumps({"pid": os.getpid(), "tid": threading.get_native_id(), **facts}).encode()
        + b"\n",
    )


def frames():
    """Those of the caller."""
    return [f"{f.name} ({f.filename}:{f.lineno})" for f in traceback.extract_stack()[:-1]]


# time.sleep has a deadline, which a busy machine can use up before the sleep begins.
SLEEP = functools.partial(select.select, [], [], [])


def pause(sleep=SLEEP, how=0.01):
    return tell(frames=frames()), sleep(how)


def in_threads(*functions):
    threads = [threading.Thread(target=function) for function in functions]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


class Thing:
    def __init__(self):
        pause()

    def __getitem__(self, _):
        return [pause() for _ in range(1)]

    @property
    def value(self):
        return sorted(
            [1],
            key=lambda _: pause(),
        )


def generate():
    yield pause()
    try:
        raise ValueError
    except ValueError:
        yield pause()


async def awaited():
    await asyncio.sleep(0)
    pause()


def descend(depth, *arguments):
    return descend(depth - 1, *arguments) if depth else pause(*arguments)


def calls():
    thing = Thing()
    _ = thing[0], thing.value
    list(generate())
    asyncio.run(awaited())
    descend(150)


def specialized():
    """Code that has run often is rewritten, and from 3.13 has a hidden frame before __init__."""

    class Warm:
        def __init__(self, turn):
            if turn == 999:
                pause()

    for turn in range(1000):
        Warm(turn)


def threads():
    in_threads(calls, *[specialized] * 40)
    helper.call_from_a_native_thread(pause)


def names():
    class Text(str):
        pass

    for name in "café", "读取", "𠀀", "plain":
        for file in f"/nowhere/{name}.py", Text(f"{name}.py"), "/not-utf-8-\udcff.py":
            scope = {"pause": pause}
            exec(compile(f"def {name}(): pause()", "", "exec"), scope)
            scope[name].__code__ = scope[name].__code__.replace(co_filename=file)
            scope[name]()


def long_code():
    """Its line table is more than the kernel sends, so the daemon must read it in time."""
    source = "pause()\n" + "x = len('')\n" * 10000 + "pause()\nsettle()"
    exec(compile(source, "long", "exec"), globals())


def reused_addresses():
    for turn in range(10, 50):
        exec(compile("\n" * (turn % 3) + "pause()", f"made-{turn // 2 + 10}", "exec"), globals())


def forks():
    """Each child has code of its own, and is gone at once."""

    def fork():
        if not (child := os.fork()):
            exec(compile("pause()", f"child-{os.getpid()}", "exec"), globals())
            os._exit(0)
        os.waitpid(child, 0)

    fork()
    in_threads(fork)


def middle():
    helper.call_back(lambda: pause(free_helper.doze, 0))


def mixed():
    helper.call_back(middle)


def far():
    helper.call_back_from_afar(middle)


def too_deep():
    descend(400)


def damaged():
    for damage in range(3):
        descend(2, helper.doze_with_damage, damage)


def hog(seconds):
    tell(role="hog")
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


def gil():
    """One thread takes the GIL from another after each of its sleeps."""
    thread = threading.Thread(target=hog, args=(1,))
    thread.start()
    tell(role="waiter")
    for _ in range(50):  # on a busy machine the other does not always get a turn
        time.sleep(0.002)
    thread.join()
    lock = threading.Lock()
    lock.acquire()
    pause(lambda seconds: lock.acquire(timeout=seconds))


def collect_all():
    gc.collect()


def garbage():
    """A collection, and then one that is stuck in a finalizer while another thread runs."""

    class Stuck:
        def __del__(self):
            in_threads(lambda: hog(0.2))

    gc.disable()
    heap = [[] for _ in range(1000000)]
    end = time.monotonic() + 0.3
    while time.monotonic() < end:
        collect_all()
    del heap
    stuck = Stuck()
    stuck.loop = stuck
    del stuck
    gc.collect()


def stay():
    """Until it is killed."""
    threading.Thread(target=descend, args=(3, time.sleep, 1000), daemon=True).start()
    pause(time.sleep, 1000)


def hold():
    tell(held=True)
    os.read(0, 1)


def greet():
    tell()


def settle():
    """Until the test has seen its caller's frame in the trace."""
    tell(awaited=frames()[-2])
    while not select.select([0], [], [], 0.01)[0]:
        pass
    os.read(0, 1)


for scene in sys.argv[2:]:
    globals()[scene]()
