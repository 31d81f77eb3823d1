"""teams.py NAME: jobs whose threads and processes depend on each other."""

import fcntl
import gc
import hashlib
import json
import multiprocessing
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from stopwatch import Stopwatch, compute

forking = multiprocessing.get_context("fork")


def background(work, *arguments) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def consume(fetch, seconds: float = 0.02) -> None:
    """A sleep stands for the accelerator."""
    watch = Stopwatch()
    while watch.running:
        fetch()
        watch.waited()
        time.sleep(seconds)
        watch.worked()


def repeat(step) -> None:
    watch = Stopwatch()
    while watch.running:
        step()
        watch.worked()


def map_reduce() -> None:
    with forking.Pool(2) as pool:
        repeat(lambda: (pool.map(compute, [0.05] * 8), compute(0.012)))


def hashing_threads() -> None:
    block = bytes(8 << 20)
    with ThreadPoolExecutor(2) as pool:
        repeat(lambda: list(pool.map(hashlib.sha512, [block] * 16)))


def blas() -> None:
    import numpy as np

    matrix = np.random.rand(700, 700)
    repeat(lambda: np.linalg.solve(matrix @ matrix, matrix))


def heartbeat() -> None:
    """Paces itself with an event's timeout, beside a thread that reports on it."""
    stop = threading.Event()

    def report() -> None:
        while not stop.wait(0.1):
            Path("data/status.json").write_text(json.dumps({"time": time.time()}))

    background(report)
    repeat(lambda: (compute(0.01), stop.wait(0.03)))


def quick_steps() -> None:
    import torch

    torch.set_num_threads(1)
    data = torch.utils.data.TensorDataset(torch.rand(20000, 64), torch.zeros(20000))
    batches = iter(torch.utils.data.DataLoader(data, 16, shuffle=True, num_workers=2))
    next(batches)
    consume(lambda: next(batches), 0.025)


def imap() -> None:
    with forking.Pool(1) as pool:
        consume(pool.imap(compute, [0.06] * 5000).__next__)


def polled_queue() -> None:
    ready: queue.Queue = queue.Queue()

    def fill() -> None:
        while True:
            ready.put([Path(f"data/samples/{n}/{n}.jpg").read_bytes() for n in range(6)])

    def fetch() -> None:
        while ready.empty():
            time.sleep(0.002)
        ready.get()

    background(fill)
    consume(fetch)


def decompressor() -> None:
    script = "while cat data/samples/*/*; do :; done | gzip -1 | gzip -d"
    with subprocess.Popen(script, shell=True, stdout=subprocess.PIPE) as source:
        consume(lambda: source.stdout.read(256 << 10))


def downloads() -> None:
    import torch

    class Objects(torch.utils.data.IterableDataset):
        def __iter__(self):
            while True:
                yield len(urllib.request.urlopen("http://127.0.0.1:7000/object").read())

    batches = iter(torch.utils.data.DataLoader(Objects(), 4, num_workers=2))
    next(batches)
    consume(lambda: next(batches))


def shared_cache() -> None:
    lock = threading.Lock()

    def refresh() -> None:
        while True:
            with lock:
                time.sleep(0.08)
            time.sleep(0.03)

    def look_up() -> None:
        with lock:
            pass

    background(refresh)
    consume(look_up, 0.01)


def pickles() -> None:
    state, watch = {str(n): [n, float(n)] for n in range(300_000)}, Stopwatch()
    while watch.running:
        compute(0.3)
        watch.worked()
        packed = pickle.dumps(state)
        with open("data/progress.bin", "wb") as file:
            file.write(packed)
        watch.waited()


def object_graph() -> None:
    collecting = 0.0

    def time_collection(phase: str, _: object) -> None:
        nonlocal collecting
        collecting += time.perf_counter() * (1 if phase == "stop" else -1)

    nodes = [{"edges": [n]} for n in range(300_000)]
    gc.callbacks.append(time_collection)
    watch = Stopwatch()
    while watch.running:
        collecting = 0
        len([[node] for node in nodes[:200_000]])
        watch.lap(collecting)


def python_threads() -> None:
    """Three threads interpret, so each loses its time off the CPU."""
    for _ in range(2):
        background(compute, 3600)
    watch = Stopwatch()
    while watch.running:
        compute(0.02)
        watch.lap(watch.elapsed - 0.02)


def direct_reads() -> None:
    import mmap
    import random

    Path("data/table").write_bytes(os.urandom(16 << 20))
    table, page = os.open("data/table", os.O_RDONLY | os.O_DIRECT), mmap.mmap(-1, 4096)
    os.fsync(table)
    consume(lambda: [os.preadv(table, [page], random.randrange(4096) << 12) for _ in range(200)])


def _fragile(_: int) -> None:
    time.sleep(0.02)
    if os.path.exists("watched") and not os.path.exists("died"):
        Path("died").touch()
        os.kill(os.getpid(), signal.SIGKILL)


def lost_task() -> None:
    with forking.Pool(2) as pool:
        watch = Stopwatch()
        while True:
            pool.map(_fragile, range(4))
            watch.worked()


def crossed_locks() -> None:
    both = forking.Barrier(2)

    def take(*names: str) -> None:
        for name in names:
            fcntl.flock(os.open(f"data/{name}", os.O_RDWR | os.O_CREAT), fcntl.LOCK_EX)
            both.wait()

    forking.Process(target=take, args=("index", "table")).start()
    Stopwatch()
    take("table", "index")


def early_join() -> None:
    results = forking.Queue()
    worker = forking.Process(target=results.put, args=[bytes(1 << 20)])
    worker.start()
    Stopwatch()
    worker.join()


def stuck_worker() -> None:
    import torch

    class Files(torch.utils.data.Dataset):
        def __len__(self) -> int:
            return 100

        def __getitem__(self, index: int) -> int:
            return len(Path("data/samples/0/0.jpg").read_bytes()) if index == 9 else 0

    Stopwatch()
    list(torch.utils.data.DataLoader(Files(), 2, num_workers=2))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
