"""train.py NAME: a PyTorch job of one rank. A sleep stands for the accelerator."""

import copy
import gc
import os
import pickle
import queue
import random
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stopwatch import Stopwatch, compute
from torch.utils.data import DataLoader, Dataset

BATCH = 8
torch.set_num_threads(1)
model = torch.nn.Linear(256, 10)


class Samples(Dataset):
    """Each sample comes with the share of its time that the planted cause took, if it knows."""

    def __init__(self, load: Callable[[int], Any], count: int = 100_000) -> None:
        self.load, self.count = load, count

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> tuple[torch.Tensor, float, float]:
        began = time.perf_counter()
        lost = self.load(index)
        taken = time.perf_counter() - began
        return torch.ones(256), taken, taken if lost is None else lost


def read_file(index: int) -> None:
    Path(f"data/samples/{index % 16}/{index % 512}.jpg").read_bytes()


def loader(load: Callable[[int], Any], workers: int, count: int = 100_000, **more: Any) -> Iterable:
    return DataLoader(Samples(load, count), BATCH, num_workers=workers, **more)


def step(inputs: torch.Tensor, seconds: float) -> None:
    model(inputs).square().mean().backward()
    with torch.no_grad():
        for weights in model.parameters():
            weights -= 1e-4 * weights.grad
    model.zero_grad()
    time.sleep(seconds)


def fit(batches: Iterable, seconds: float = 0.03) -> None:
    """The time that it loses is its wait for batches, from the first on."""
    watch = None
    while True:
        for inputs, taken, lost in batches:
            watch = watch or Stopwatch()
            watch.lap(watch.elapsed * float(lost.sum() / taken.sum()))
            step(inputs, seconds)
            watch.worked()
            if not watch.running:
                return


def cached() -> None:
    fit(loader(read_file, 2))


def prefetched() -> None:
    fit(loader(read_file, 4), 0.06)


def in_memory() -> None:
    fit(loader(lambda _: None, 0), 0.05)


def storage() -> None:
    fit(loader(read_file, 2))


def mapped() -> None:
    array = np.memmap("data/array.bin", np.uint8, "r")

    def load(_: int) -> None:
        array[random.randrange(len(array))].item()

    fit(loader(load, 2))


def decode() -> None:
    fit(loader(lambda index: read_file(index) or compute(0.012), 1))


def no_workers() -> None:
    fit(loader(lambda index: read_file(index) or compute(0.008), 0))


def slow_sample() -> None:
    fit(loader(lambda index: compute(0.5 if index % 136 == 100 else 0.0005), 2))


def restarts() -> None:
    fit(loader(lambda _: None, 4, count=4 * BATCH))


def pinned() -> None:
    def load(_: int) -> float:
        began = time.perf_counter() - time.thread_time()
        compute(0.01)
        return time.perf_counter() - time.thread_time() - began

    core = {min(os.sched_getaffinity(0))}
    fit(loader(load, 4, worker_init_fn=lambda _: os.sched_setaffinity(0, core)), 0.02)


def refcounts() -> None:
    """Touching an object copies its page. Touching it again shows what the work alone takes."""
    records = [bytes([n % 256]) * 4000 for n in range(128_000)]

    def load(index: int) -> float:
        times = [time.perf_counter()]
        for _ in range(2):
            sum(map(len, records[index * 500 : (index + 1) * 500]))
            times.append(time.perf_counter())
        return (times[1] - times[0]) - (times[2] - times[1])

    fit(loader(load, 1, count=256), 0.004)


def zipped() -> None:
    class Pairs:
        def __iter__(self) -> Iterator:
            for _, second in zip(loader(lambda _: None, 1), loader(read_file, 1)):
                yield second

    fit(Pairs())


def prefetch_thread() -> None:
    ready: queue.Queue = queue.Queue(2)

    def fill() -> None:
        for batch in loader(read_file, 0):
            ready.put(batch)

    threading.Thread(target=fill, daemon=True).start()
    fit(iter(ready.get, None))


def save() -> None:
    state = {f"layer{n}": torch.ones(1 << 18) for n in range(64)}
    watch = None
    for number, (inputs, *_) in enumerate(loader(read_file, 2), 1):
        watch = watch or Stopwatch()
        step(inputs, 0.03)
        watch.worked()
        if number % 10 == 0:
            torch.save(state, "data/ckpt.pt")
            watch.waited()
        if not watch.running:
            return


def async_save() -> None:
    """The saving thread keeps the interpreter. A step loses all but its CPU time and its sleep."""
    state = [{"step": n, "name": str(n), "moments": [0.1, 0.2]} for n in range(20_000)]
    gc.disable()

    def saver() -> None:
        while True:
            Path("data/ckpt.pkl").write_bytes(pickle.dumps(copy.deepcopy(state)))
            time.sleep(0.2)

    threading.Thread(target=saver, daemon=True).start()
    inputs, watch = torch.ones(BATCH, 256), Stopwatch()
    while watch.running:
        began = time.thread_time()
        step(inputs, 0.02)
        watch.lap(watch.elapsed - 0.02 - (time.thread_time() - began))


def threads() -> None:
    """Four processes each start a thread for every core. A step needs what it takes alone."""

    def multiply() -> float:
        began = time.perf_counter()
        for _ in range(10):
            torch.mm(matrix, matrix)
        return time.perf_counter() - began

    matrix = torch.ones(384, 384)
    gate, opener = os.pipe()
    for _ in range(3):
        if not os.fork():
            parent = os.getppid()
            torch.set_num_threads(2)
            os.read(gate, 1)
            while os.getppid() == parent:
                multiply()
            os._exit(0)
    torch.set_num_threads(2)
    needed = sorted(multiply() for _ in range(15))[7]
    os.write(opener, b"go!")
    watch = Stopwatch()
    while watch.running:
        watch.lap(multiply() - needed)


def fork_lock() -> None:
    """Another thread holds the lock at the fork, so no one in the worker will release it."""
    cache_lock, held = threading.Lock(), threading.Event()

    def refresh() -> None:
        with cache_lock:
            held.set()
            time.sleep(0.3)

    def load(_: int) -> None:
        with cache_lock:
            pass

    threading.Thread(target=refresh).start()
    held.wait()
    batches = iter(loader(load, 2))
    Stopwatch()
    next(batches)


def scan() -> None:
    """Looks at every file over and over before its few steps."""
    watch = Stopwatch()
    while watch.running:
        for folder, _, names in os.walk("data/samples"):
            sum(os.path.getsize(os.path.join(folder, name)) for name in names)
            watch.waited()
    for inputs, *_ in loader(lambda _: None, 0, count=5 * BATCH):
        step(inputs, 0.03)
    watch.worked()


globals()[sys.argv[1]]()
