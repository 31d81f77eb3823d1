"""Files that are not in the page cache. Only the test's own are ever dropped from it."""

import os


def evict(path):
    with open(path, "rb") as stream:
        os.fsync(stream.fileno())
        os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def make_cold(path, size):
    with open(path, "wb") as stream:
        stream.write(os.urandom(size))
    evict(path)
