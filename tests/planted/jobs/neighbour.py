"""neighbour.py NAME: another program, which is not recorded. It says when it is ready."""

import fcntl
import os
import signal
import socket
import sys
import time


def flock() -> None:
    fcntl.flock(os.open("data/cache.lock", os.O_RDWR | os.O_CREAT), fcntl.LOCK_EX)


def lockf() -> None:
    fcntl.lockf(os.open("data/cache.lock", os.O_RDWR | os.O_CREAT), fcntl.LOCK_EX)


def silent_writer() -> None:
    os.open("data/feed", os.O_RDWR)


def server(delay: float = 0.04) -> None:
    with socket.create_server(("127.0.0.1", 7000)) as listener:
        print("ready", flush=True)
        client, _ = listener.accept()
    while client.recv(64):
        time.sleep(delay)
        client.sendall(bytes(1000))


def silent_server() -> None:
    server(3600)


globals()[sys.argv[1]]()
print("ready", flush=True)
signal.pause()
