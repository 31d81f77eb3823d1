"""Ways to use files, each in a process of its own, whose pid goes to stdout."""

import fcntl
import json
import mmap
import os
import random
import sqlite3
import time
from pathlib import Path

import h5py
import numpy

MIB = 1 << 20


def prepare():
    Path("data/large").write_bytes(bytes(8 * MIB))
    for label in range(4):
        Path(f"data/set/class{'abcd'[label]}").mkdir(parents=True)
        for n in range(30):
            Path(f"data/set/class{'abcd'[label]}/img_{n}.jpg").write_bytes(bytes(65536 + 100))
    with h5py.File("data/rows.h5", "w") as file:
        file.create_dataset("x", data=numpy.ones((256, 1024)), chunks=(256, 64), fletcher32=True)
    with sqlite3.connect("data/table") as database:
        database.execute("CREATE TABLE t (x)")
        database.executemany("INSERT INTO t VALUES (?)", [(bytes(1000),)] * 2000)
    database.close()


def tails():
    for path in Path("data/set").glob("*/*.jpg"):
        with path.open("rb", buffering=0) as file:
            while file.read(65536):
                pass


def syncs():
    with open("data/journal.log", "wb", buffering=0) as file:
        for _ in range(20):
            file.write(bytes(65536))
            os.fsync(file)


def commits():
    database = sqlite3.connect("data/commits.db", isolation_level=None)
    database.execute("CREATE TABLE t (x)")
    for n in range(40):
        database.execute("INSERT INTO t VALUES (?)", [n])


def scans():
    database = sqlite3.connect("data/table")
    database.execute("PRAGMA cache_size = 10")
    for _ in range(5):
        database.execute("SELECT sum(length(hex(x))) FROM t").fetchall()


def chunks():
    with h5py.File("data/rows.h5", rdcc_nbytes=MIB) as file:
        for row in range(20):
            file["x"][row]


def small_writes():
    with open("data/lines.log", "wb", buffering=0) as file:
        for _ in range(2000):
            file.write(b"a line\n")


def random_writes():
    file = os.open("data/scattered", os.O_WRONLY | os.O_CREAT)
    for block in random.Random(1).sample(range(200), 200):
        os.pwrite(file, bytes(65536), block * 65536)


def locked():
    """Waits for a lock that its child holds, among many lookups."""
    ready, told = os.pipe()
    if not os.fork():
        held = os.open("data/lock", os.O_RDWR | os.O_CREAT)
        fcntl.flock(held, fcntl.LOCK_EX)
        os.write(told, b"x")
        while f" {os.getppid()} " not in Path("/proc/locks").read_text():
            time.sleep(0.01)
        time.sleep(0.2)
        os._exit(0)
    os.read(ready, 1)
    for n in range(400):
        os.path.exists(f"data/{'abcd'[n % 4]}/{n}" if n < 200 else f"/dev/shm/torch_0_0_{n}")
        os.path.exists(f"data/set/classa/{n}")
    fcntl.flock(os.open("data/lock", os.O_RDWR), fcntl.LOCK_EX)


def saves():
    """Through a temporary file, in a temporary folder."""
    for step in (10, 20, 30):
        time.sleep(0.1)
        os.mkdir("data/tmp")
        with open("data/tmp/.tmpROxUp2", "wb") as file:
            file.write(bytes(2 * MIB))
            os.fsync(file)
        os.rename("data/tmp/.tmpROxUp2", "data/tmp/model.safetensors")
        os.rename("data/tmp", f"data/checkpoint-{step}")


def converts():
    """Writes numbered files too, but saves no state."""
    for shard in range(4):
        with open("data/large", "rb") as source:
            source.seek(shard * 2 * MIB)
            data = source.read(2 * MIB)
        time.sleep(0.05)
        Path(f"data/shard-{shard}.tar").write_bytes(data)


def maps():
    with open("data/large", "rb") as file:
        os.fsync(file)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        mapped = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    mapped.madvise(mmap.MADV_RANDOM)
    sum(mapped[::65536])


pids = {}
for habit in (
    *(prepare, tails, syncs, commits, scans, chunks, small_writes, random_writes),
    *(locked, saves, converts, maps),
):
    if not (pid := os.fork()):
        habit()
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0
    pids[habit.__name__] = pid
print(json.dumps(pids))
