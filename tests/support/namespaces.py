"""Moves the tests' own process out of the machine's namespaces."""

import contextlib
import ctypes
import fcntl
import os
import socket
import struct
from collections.abc import Iterator

CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
LIBC = ctypes.CDLL(None, use_errno=True)


def unshare(kind: int) -> None:
    assert LIBC.unshare(kind) == 0, os.strerror(ctypes.get_errno())


def leave_network() -> None:
    """Only the loopback remains."""
    unshare(CLONE_NEWNET)
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


@contextlib.contextmanager
def new_network() -> Iterator[None]:
    with open("/proc/self/ns/net") as original:
        leave_network()
        yield
        assert LIBC.setns(original.fileno(), CLONE_NEWNET) == 0
