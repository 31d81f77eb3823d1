"""analyse.py NAME: a Python job without PyTorch."""

import fcntl
import itertools
import mmap
import multiprocessing
import os
import queue
import random
import socket
import sqlite3
import sys
import tarfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path

from stopwatch import Stopwatch, compute

forking = multiprocessing.get_context("fork")


def repeat(fetch: Callable[[], object], seconds: float = 0.02) -> None:
    """The time that it loses is that in `fetch`."""
    watch = Stopwatch()
    while watch.running:
        fetch()
        watch.waited()
        compute(seconds)
        watch.worked()


def repeat_off_cpu(fetch: Callable[[], object], seconds: float = 0.02) -> None:
    """For a `fetch` that also does some of the job's work: only its time off the CPU is lost."""
    watch = Stopwatch()
    while watch.running:
        began = time.thread_time()
        fetch()
        watch.lap(watch.elapsed - (time.thread_time() - began))
        compute(seconds)
        watch.worked()


def read_file(index: int) -> int:
    return len(Path(f"data/samples/{index % 16}/{index}.jpg").read_bytes())


def thread_pool() -> None:
    with ThreadPoolExecutor(4) as pool:
        repeat(lambda: list(pool.map(read_file, range(16))))


def process_pool() -> None:
    with forking.Pool(2) as pool:
        repeat(lambda: pool.map(read_file, range(8)))


def fresh_pools() -> None:
    def fetch() -> None:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.map(abs, range(8))

    repeat(fetch, 0.1)


def computing_pool() -> None:
    """The workers do the job's own work, on every core that it has."""
    with forking.Pool(2) as pool:
        watch = Stopwatch()
        while watch.running:
            pool.map(compute, [0.1] * 2)
            watch.worked()


def background_log() -> None:
    lines: queue.Queue = queue.Queue()

    def write() -> None:
        with open("data/metrics.log", "wb", buffering=0) as log:
            while True:
                log.write(lines.get())
                os.fsync(log)

    threading.Thread(target=write, daemon=True).start()
    watch = Stopwatch()
    while watch.running:
        time.sleep(0.03)
        watch.worked()
        lines.put(b"loss 0.1\n")
        watch.waited()


def stats() -> None:
    repeat(lambda: [os.stat(f"data/samples/{n}/{n}.jpg") for n in range(8)])


def tar() -> None:
    def members():
        while True:
            with tarfile.open("data/shard.tar", "r|") as archive:
                yield from (archive.extractfile(member).read() for member in archive)

    samples = members()
    repeat_off_cpu(lambda: list(itertools.islice(samples, 16)))


def sqlite_scan() -> None:
    db = sqlite3.connect("data/records.db")
    query = "SELECT sum(length(value)) FROM records WHERE rowid BETWEEN ?1 AND ?1 + 400"
    starts = itertools.cycle(range(0, 12000, 400))
    repeat_off_cpu(lambda: db.execute(query, [next(starts)]).fetchall())


def sqlite_commits() -> None:
    db = sqlite3.connect("data/records.db", isolation_level=None)
    repeat_off_cpu(lambda: db.execute("INSERT INTO records VALUES (1, 2)"))


def hdf5_chunks() -> None:
    """Reads rows of a dataset that is chunked by columns."""
    import h5py

    frames = h5py.File("data/frames.h5", locking=False, rdcc_nbytes=8 << 20)["frames"]
    repeat(lambda: frames[random.randrange(4096)], 0.08)


def lmdb_lookups() -> None:
    import lmdb

    store = lmdb.open("data/store", readonly=True, lock=False, readahead=False).begin()
    repeat_off_cpu(lambda: [store.get(b"%d" % random.randrange(20000)) for _ in range(4)])


def parquet() -> None:
    import pyarrow.parquet as pq

    table = pq.ParquetFile("data/table.parquet")
    repeat(lambda: table.read_row_group(random.randrange(20), use_threads=False), 0.1)


def remote() -> None:
    server = socket.create_connection(("127.0.0.1", 7000))
    repeat(lambda: server.sendall(b"next") or server.recv(1000))


def quota() -> None:
    repeat_off_cpu(lambda: compute(0.02), 0)


def flock() -> None:
    repeat(lambda: fcntl.flock(os.open("data/cache.lock", os.O_RDWR), fcntl.LOCK_EX))


def lockf() -> None:
    repeat(lambda: fcntl.lockf(os.open("data/cache.lock", os.O_RDWR), fcntl.LOCK_EX))


def polled_lock() -> None:
    from filelock import FileLock

    repeat(FileLock("data/cache.lock").acquire)


def fifo() -> None:
    repeat(Path("data/feed").read_bytes)


def dead_read() -> None:
    repeat(lambda: read_file(0))


def dead_mapping() -> None:
    array = mmap.mmap(os.open("data/array.bin", os.O_RDONLY), 0, prot=mmap.PROT_READ)
    repeat(lambda: array[1 << 30])


def outlive_worker(grow: Callable[[], object]) -> None:
    """Takes results from a worker that dies once the job is watched, and waits on."""
    results = forking.Queue()

    def work() -> None:
        while not os.path.exists("watched"):
            time.sleep(0.02)
            results.put(0)
        grow()

    forking.Process(target=work).start()
    watch = Stopwatch()
    while True:
        results.get()
        watch.worked()


def full_shm() -> None:
    def grow() -> None:
        batch = SharedMemory(create=True, size=64 << 20)
        batch.buf[:] = bytes(batch.size)

    outlive_worker(grow)


def out_of_memory() -> None:
    outlive_worker(lambda: [bytes([1]) * (8 << 20) for _ in range(1000)])


if __name__ == "__main__":
    globals()[sys.argv[1]]()
