"""Hangs in the way that its argument names, after printing the pids that take part."""

import fcntl
import mmap
import os
import signal
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor


def tell(*words: object) -> None:
    print(*words, flush=True)


def take_lock(kind: str, start: int = 0) -> int:
    fd = os.open("data/lock", os.O_RDWR | os.O_CREAT)
    if kind == "flock":
        fcntl.flock(fd, fcntl.LOCK_EX)
    else:
        command = fcntl.F_SETLKW if kind == "posix" else fcntl.F_OFD_SETLKW
        fcntl.fcntl(fd, command, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, start, 10, 0))
    return fd


def child(action: Callable[[], object]) -> int:
    if not (pid := os.fork()):
        action()
        time.sleep(600)
    return pid


def holder(kind: str, start: int = 0) -> int:
    taken, told = os.pipe()
    pid = child(lambda: (take_lock(kind, start), os.write(told, b"x")))
    os.read(taken, 1)
    return pid


def lock(kind: str) -> None:
    """A bystander holds another range of the file, where the kind has ranges."""
    if kind != "flock":
        holder(kind, 100)
    tell(holder(kind))
    take_lock(kind)


def inherited_lock() -> None:
    """As `flock 9` in a script: the process that took the lock is gone."""
    fd = os.open("data/lock", os.O_RDWR | os.O_CREAT)
    heir = child(lambda: None)
    os.waitpid(child(lambda: (fcntl.flock(fd, fcntl.LOCK_EX), os._exit(0))), 0)
    os.close(fd)
    tell(heir)
    take_lock("flock")


def own_lock(kind: str) -> None:
    tell()
    take_lock(kind)


def others_lock(path: str) -> None:
    tell(os.getpid())
    fcntl.flock(os.open(path, os.O_RDONLY), fcntl.LOCK_EX)


def fifo(name: str) -> None:
    os.mkfifo(name)
    fd = os.open(name, os.O_RDWR)
    tell()
    os.read(fd, 1)


def pipe() -> None:
    fd, _ = os.pipe()
    tell(os.fstat(fd).st_ino)
    os.read(fd, 1)


def tcp() -> None:
    server = socket.create_server(("127.0.0.1", 0))
    connection = socket.create_connection(server.getsockname())
    tell(server.getsockname()[1])
    connection.recv(1)


def mutex() -> None:
    held = threading.Lock()
    held.acquire()
    tell()
    held.acquire()


def fault(path: str) -> None:
    mapped = mmap.mmap(os.open(path, os.O_RDONLY), 0, prot=mmap.PROT_READ)
    tell()
    input()
    tell(mapped[4096])


def dead_worker() -> None:
    pid = child(lambda: os.kill(os.getpid(), signal.SIGKILL))
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    tell(pid)
    time.sleep(600)


def idle_pools(main: str) -> None:
    """Four threads and two processes have no work, while the main thread spins, naps or sleeps."""
    for _ in range(2 * (main != "sleep")):
        child(lambda: os.read(os.pipe()[0], 1))
    pool, barrier = ThreadPoolExecutor(4), threading.Barrier(4)
    list(pool.map(lambda _: barrier.wait(), range(4)))
    tell()
    while True:
        if main != "spin":
            time.sleep(0.002 if main == "nap" else 600)


globals()[sys.argv[1]](*sys.argv[2:])
