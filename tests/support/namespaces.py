"""Moves the tests' own process out of the machine's namespaces."""

import contextlib
import ctypes
import os
from collections.abc import Iterator

CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000
LIBC = ctypes.CDLL(None, use_errno=True)


def unshare(kind: int) -> None:
    assert LIBC.unshare(kind) == 0, os.strerror(ctypes.get_errno())


@contextlib.contextmanager
def new_network() -> Iterator[None]:
    with open("/proc/self/ns/net") as original:
        unshare(CLONE_NEWNET)
        yield
        assert LIBC.setns(original.fileno(), CLONE_NEWNET) == 0
