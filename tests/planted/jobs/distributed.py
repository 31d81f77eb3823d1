"""distributed.py NAME: one of torchrun's two ranks, on gloo. Rank 0 has the stopwatch."""

import collections
import gc
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist
from stopwatch import Stopwatch

dist.init_process_group("gloo")
rank = dist.get_rank()
if rank:
    os.environ["LAPS"] = os.devnull


def step(watch: Stopwatch, figure: float = 0) -> tuple[bool, float]:
    """Whether to go on, and the largest of the ranks' figures."""
    time.sleep(0.03)
    shared = torch.tensor([float(not watch.running), figure])
    dist.all_reduce(shared, dist.ReduceOp.MAX)
    return not shared[0], float(shared[1])


def uneven_shards() -> None:
    """Rank 1 runs out of data, and waits to be told that the run is over."""
    for _ in range(3):
        dist.all_reduce(torch.ones(8))
    if rank:
        time.sleep(3600)
    step(Stopwatch())


def rank_0_saves() -> None:
    state = {f"layer{n}": torch.ones(1 << 18) for n in range(64)}
    watch, number = Stopwatch(), 0
    while step(watch)[0]:
        watch.worked()
        number += 1
        if number % 10 == 0:
            if rank == 0:
                with open("data/ckpt.pt", "wb") as file:
                    torch.save(state, file)
                    os.fsync(file)
            dist.barrier()
            watch.waited()


def collector() -> None:
    """Each rank keeps a history of its own length, so that their full collections do not meet."""
    collecting = 0.0

    def time_collection(phase: str, _: object) -> None:
        nonlocal collecting
        collecting += time.perf_counter() * (1 if phase == "stop" else -1)

    index = list(range(1000)) * (12_000 + 3000 * rank)
    history: collections.deque = collections.deque(maxlen=20)
    gc.callbacks.append(time_collection)
    dist.barrier()
    watch, going = Stopwatch(), True
    while going:
        collecting = 0
        history.append([[index[n]] for n in range(8000 + 2500 * rank)])
        going, longest = step(watch, collecting)
        watch.lap(longest)


def fit(fetch: Callable[[], object]) -> None:
    """A step loses what its slowest rank takes to fetch."""
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
    watch, going = Stopwatch(), True
    while going:
        began = time.perf_counter()
        fetch()
        fetching = time.perf_counter() - began
        time.sleep(0.07)
        model(torch.ones(8, 64)).sum().backward()
        going, longest = step(watch, fetching)
        watch.lap(longest)


def ddp() -> None:
    fit(lambda: None)


def rank_1_reads() -> None:
    fit(lambda: [Path(f"data/samples/{n}/{n}.jpg").read_bytes() for n in range(12 * rank)])


globals()[sys.argv[1]]()
dist.destroy_process_group()
