"""workflows.py NAME: jobs in other styles, which compute for real where the rest sleep."""

import asyncio
import fcntl
import gzip
import hashlib
import json
import logging
import multiprocessing
import os
import queue
import subprocess
import sys
import threading
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from stopwatch import Stopwatch, compute

TEXT = json.dumps([{"id": n, "tokens": list(range(n % 50))} for n in range(2000)]).encode()


def event_loop() -> None:
    async def main() -> None:
        paths, watch = sorted(Path("data/samples/3").iterdir())[:4], Stopwatch()
        while watch.running:
            blobs = [await asyncio.to_thread(path.read_bytes) for path in paths]
            watch.waited()
            for _ in range(10):
                zlib.compress(b"".join(blobs))
            watch.worked()

    asyncio.run(main())


def converter() -> None:
    Path("data/page.json").write_bytes(TEXT * 2)
    watch = Stopwatch()
    while watch.running:
        subprocess.run(["xz", "-9c", "data/page.json"], stdout=subprocess.DEVNULL, check=True)
        watch.waited()
        compute(0.06)
        watch.worked()


def back_pressure() -> None:
    frames: queue.Queue = queue.Queue(4)

    def store() -> None:
        with open("data/frames.raw", "wb", buffering=0) as file:
            for frame in iter(frames.get, None):
                file.write(frame)

    threading.Thread(target=store, daemon=True).start()
    watch = Stopwatch()
    while watch.running:
        frame = hashlib.pbkdf2_hmac("sha256", b"frame", b"salt", 30_000) * 1000
        watch.worked()
        frames.put(frame)
        watch.waited()


def shared_ledger() -> None:
    def update(watch: Stopwatch | None, seconds: float) -> None:
        with open("data/ledger", "a") as ledger:
            fcntl.flock(ledger, fcntl.LOCK_EX)
            watch and watch.waited()
            time.sleep(seconds)

    def clerk() -> None:
        while True:
            update(None, 0.07)
            time.sleep(0.005)

    multiprocessing.get_context("fork").Process(target=clerk, daemon=True).start()
    watch = Stopwatch()
    while watch.running:
        update(watch, 0.01)
        compute(0.03)
        watch.worked()


def chatty_log() -> None:
    logging.basicConfig(filename="data/run.log", level=logging.INFO)
    watch = Stopwatch()
    while watch.running:
        compute(0.02)
        watch.worked()
        for cell in range(12):
            logging.info("cell %d converged", cell)
        watch.waited()


def snapshots() -> None:
    import numpy as np

    grid, watch = np.random.rand(700, 700), Stopwatch()
    while watch.running:
        for _ in range(150):
            grid = (grid + np.roll(grid, 1, 0) + np.roll(grid, 1, 1)) / 3
        watch.worked()
        with open("data/.partial", "wb") as file:
            np.savez_compressed(file, grid=grid)
        os.replace("data/.partial", "data/latest.npz")
        watch.waited()


def monitor() -> None:
    """A step loses its time off the CPU, as only the interpreter's lock can hold it up."""

    def summarise() -> None:
        while True:
            sorted(str(n) for n in range(20_000))

    threading.Thread(target=summarise, daemon=True).start()
    watch = Stopwatch()
    while watch.running:
        began = time.thread_time()
        for _ in range(20):
            zlib.compress(TEXT[:100_000])
        watch.lap(watch.elapsed - (time.thread_time() - began))


def crowded() -> None:
    watch = Stopwatch()
    while watch.running:
        began = time.thread_time()
        compute(0.05)
        watch.lap(watch.elapsed - (time.thread_time() - began))


def full_pipe() -> None:
    child = subprocess.Popen(["seq", "1000000"], stdout=subprocess.PIPE)
    Stopwatch()
    child.wait()


def _train(make_batches, steps_a_batch: int) -> None:
    import torch

    torch.set_num_threads(1)
    layers = [torch.nn.Conv2d(3, 16, 3), torch.nn.ReLU(), torch.nn.Conv2d(16, 16, 3)]
    model = torch.nn.Sequential(*layers)
    optimizer, watch = torch.optim.Adam(model.parameters()), None
    for images in make_batches(torch):
        watch = watch or Stopwatch()
        watch.waited()
        for _ in range(steps_a_batch):
            optimizer.zero_grad()
            model(images).square().mean().backward()
            optimizer.step()
        watch.worked()
        if not watch.running:
            return


def _stream(parses: int):
    def batches(torch):
        class Stream(torch.utils.data.IterableDataset):
            def __iter__(self):
                packed = gzip.compress(TEXT)
                while True:
                    for _ in range(parses):
                        json.loads(gzip.decompress(packed))
                    yield torch.rand(3, 48, 48)

        return torch.utils.data.DataLoader(Stream(), 8, num_workers=1, prefetch_factor=4)

    return batches


def json_stream() -> None:
    _train(_stream(2), 3)


def convolutions() -> None:
    _train(_stream(0), 8)


def futures() -> None:
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        watch = Stopwatch()
        while watch.running:
            list(pool.map(compute, [0.03] * 20))
            watch.worked()


def _produce(blocks: multiprocessing.Queue) -> None:
    while True:
        compute(0.01)
        blocks.put(TEXT[:20_000])


def producer() -> None:
    blocks: multiprocessing.Queue = multiprocessing.Queue(3)
    multiprocessing.Process(target=_produce, args=[blocks], daemon=True).start()
    watch = Stopwatch()
    while watch.running:
        blocks.get()
        watch.waited()
        compute(0.04)
        watch.worked()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
