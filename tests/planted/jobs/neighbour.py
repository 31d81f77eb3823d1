"""neighbour.py NAME: another program, which is not recorded. It says when it is ready."""

import fcntl
import http.server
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


def web_server() -> None:
    class Slow(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            time.sleep(0.03)
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + bytes(20_000))

        def log_message(self, *_: object) -> None:
            pass

    listener = http.server.ThreadingHTTPServer(("127.0.0.1", 7000), Slow)
    print("ready", flush=True)
    listener.serve_forever()


def crowd() -> None:
    """Three busy processes for each core, which end with this one."""
    parent = os.getpid()
    for _ in range(6):
        if not os.fork():
            while os.getppid() == parent:
                sum(range(100_000))
            os._exit(0)


globals()[sys.argv[1]]()
print("ready", flush=True)
signal.pause()
