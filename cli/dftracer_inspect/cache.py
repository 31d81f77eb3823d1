"""Keeps what a command worked out in a hidden file beside the traces, for the next command.

A cache is never needed: whatever is wrong with one, the traces are read instead. It is a database,
and so as powerful as a query. Only a file that is this user's alone is read, or written.
"""

from __future__ import annotations

import errno
import hashlib
import json
import os
import stat
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import IO, Any

import duckdb
import numpy as np
from isal import isal_zlib

from .classes import definitions
from .sources import GZIP_FRAMING, GzipError

PREFIX = ".dftracer-inspect-"
MOST_FILES = 12
# A file system may count time in whole seconds, so a change soon after another may not show.
SETTLED_S = 2.0
# A job may still be writing its traces to the same disk.
SHARE_OF_FREE = 0.1
ABANDONED_S = 24 * 3600
CHUNK_BYTES = 1 << 20
MOST_UNPACKERS = 4
HEADING_BYTES = 200
# Each checkpoint of DuckDB's changes these first bytes of its file.
HEADER_BYTES = 3 * 4096
_FAULTS = (OSError, EOFError, ValueError, GzipError)


@cache
def code_version() -> str:
    """Differs between any two versions of dftracer-inspect, released or not."""
    package, digest = Path(__file__).parent, hashlib.sha256(definitions().encode())
    for path in sorted(package.rglob("*")):
        if path.suffix in (".py", ".sql", ".html", ".c", ".h"):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def identities(paths: Iterable[Path]) -> list[tuple[int, ...]]:
    """Opening proves the right to read, and makes NFS ask its server. No user can set a ctime."""
    found: list[tuple[int, ...]] = []
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            status = os.fstat(descriptor)
        finally:
            os.close(descriptor)
        found.append((status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino))
    return found


def _digest(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, default=str).encode()).hexdigest()


def _is_private(status: os.stat_result) -> bool:
    is_mine = status.st_uid == os.geteuid() and not status.st_mode & 0o077
    return is_mine and stat.S_ISREG(status.st_mode) and status.st_nlink <= 1


def _chunks_in(file: IO[bytes]) -> Iterator[range]:
    """Where each lies. A chunk is a gzip member after its length, so threads can share them."""
    size = os.fstat(file.fileno()).st_size
    while length := file.read(8):
        chunk = range(file.tell(), file.tell() + int.from_bytes(length, "little"))
        if not chunk.start < chunk.stop <= size:
            raise EOFError
        yield chunk
        file.seek(chunk.stop)


def _unpack(descriptor: int, chunk: range) -> bytes:
    """This compares gzip's checksum."""
    packed = os.pread(descriptor, len(chunk), chunk.start)
    return isal_zlib.decompress(packed, GZIP_FRAMING, CHUNK_BYTES + 1)


def _transposed(chunk: bytes, shape: tuple[int, int]) -> Any:
    return chunk if 1 in shape else np.frombuffer(chunk, np.uint8).reshape(shape).T.copy().data


def _unpack_files(descriptor: int, chunks: list[range], sizes: dict[Path, list[int]]) -> None:
    places = [(path, at) for path, (size, _) in sizes.items() for at in range(0, size, CHUNK_BYTES)]
    if len(places) != len(chunks):
        raise EOFError

    def unpack(chunk: range, place: tuple[Path, int]) -> None:
        with open(os.open(place[0], os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.seek(place[1])
            file.write(_transposed(_unpack(descriptor, chunk), (sizes[place[0]][1], -1)))

    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), MOST_UNPACKERS)) as pool:
        list(pool.map(unpack, chunks, places))


def _folder_of(given: Path) -> Path:
    return given if given.is_dir() else given.parent


def _prefix() -> str:
    return f"{PREFIX}{os.geteuid()}-"


@contextmanager
def _private(path: Path) -> Iterator[IO[bytes]]:
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        if not _is_private(os.fstat(descriptor)):
            raise PermissionError
        with open(descriptor, "rb", closefd=False) as file:
            yield file
    finally:
        os.close(descriptor)


def _is_abandoned(draft: Path) -> bool:
    return draft.lstat().st_mtime < time.time() - ABANDONED_S


def prune(given: Iterable[str | Path]) -> None:
    """Removes this user's entries for traces that are gone or have changed, from beside these."""
    checked: dict[str, bool] = {}

    def is_current(file: IO[bytes]) -> bool:
        try:
            file.readline(HEADING_BYTES)
            paths, digest = json.loads(_unpack(file.fileno(), next(_chunks_in(file))))
            if digest not in checked:
                checked[digest] = _digest(identities(paths)) == digest
            return checked[digest]
        except (*_FAULTS, StopIteration):
            return False

    with suppress(OSError):
        folders = {_folder_of(Path(path)) for path in given}
        for path in (path for folder in folders for path in folder.glob(f"{_prefix()}*")):
            with suppress(OSError), _private(path) as file:
                if _is_abandoned(path) if path.suffix == ".part" else not is_current(file):
                    path.unlink()


class Cache:
    """The entries for one choice of traces. `given` are the paths as the user gave them."""

    def __init__(self, given: list[Path], traces: list[Path], warn: Callable[[str], None]) -> None:
        self._folder, self._prefix = _folder_of(given[0]), _prefix()
        self._given = [os.path.realpath(path) for path in given]
        self._traces, self._warn = traces, warn
        self._identities = identities(traces)
        newest = max(ctime for ctime, *_ in self._identities)
        self._may_write = newest < time.time_ns() - SETTLED_S * 1e9

    def _path(self, entry: str) -> Path:
        return self._folder / f"{self._prefix}{_digest(self._given)[:12]}-{entry}"

    def _heading(self, entry: str, options: object) -> bytes:
        key = _digest(code_version(), duckdb.__version__, self._identities, entry, options)
        return f"dftracer-inspect cache {key}\n".encode()

    def read(self, entry: str, options: object, folder: Path | None = None) -> Any:
        """The entry's facts, or None. Its files are unpacked to `folder`."""
        heading, unpacked = self._heading(entry, options), list[Path]()
        try:
            with _private(self._path(entry)) as file:
                if file.read(len(heading)) != heading:
                    return None
                _, first, *chunks = _chunks_in(file)
                facts, sizes = json.loads(_unpack(file.fileno(), first))
                if folder:
                    unpacked = [folder / name for name in sizes]
                    _unpack_files(file.fileno(), chunks, dict(zip(unpacked, sizes.values())))
                return facts
        except _FAULTS:
            for path in unpacked:
                path.unlink(missing_ok=True)
            return None

    def write(self, entry: str, options: object, facts: object) -> None:
        self._write(entry, options, (facts, {}), iter(()))

    @contextmanager
    def writing(
        self, entry: str, options: object, facts: object, files: dict[Path, int]
    ) -> Iterator[None]:
        """Writes while the command goes on.

        The first file is the database. DuckDB leaves alone what its last checkpoint holds. Each
        file comes with the width of its numbers, if their high bytes pack better apart, or else 1.
        """
        stop = threading.Event()
        sizes = {path.name: (path.stat().st_size, width) for path, width in files.items()}
        with ExitStack() as stack:
            opened = [stack.enter_context(path.open("rb", buffering=0)).fileno() for path in files]
            header = os.pread(opened[0], HEADER_BYTES, 0)

            def chunks() -> Iterator[bytes]:
                for descriptor, (size, width) in zip(opened, sizes.values()):
                    for at in range(0, size, CHUNK_BYTES):
                        if stop.is_set():
                            raise InterruptedError
                        chunk = os.pread(descriptor, min(CHUNK_BYTES, size - at), at)
                        yield _transposed(chunk, (-1, width))
                if os.pread(opened[0], HEADER_BYTES, 0) != header:
                    raise InterruptedError

            writer = threading.Thread(
                target=self._write, args=(entry, options, (facts, sizes), chunks())
            )
            writer.start()
            try:
                yield
                writer.join()
            finally:
                stop.set()
                writer.join()

    @property
    def may_write(self) -> bool:
        """Not for traces that have changed lately, or since this command began to read them."""
        try:
            return self._may_write and identities(self._traces) == self._identities
        except OSError:
            return False

    def _write(self, entry: str, options: object, facts: object, chunks: Iterator[bytes]) -> None:
        if not self.may_write:
            return
        try:
            with self._replacing(self._path(entry)) as file:
                space = os.fstatvfs(file.fileno())
                room = SHARE_OF_FREE * space.f_bavail * space.f_frsize
                file.write(self._heading(entry, options))
                traces = list(map(os.path.abspath, self._traces)), _digest(self._identities)
                for chunk in chain((json.dumps(each).encode() for each in (traces, facts)), chunks):
                    packed = isal_zlib.compress(chunk, 1, GZIP_FRAMING)
                    file.write(len(packed).to_bytes(8, "little"))
                    file.write(packed)
                    if file.tell() > room:
                        raise OSError(errno.ENOSPC, "the disk is nearly full")
            self._remove_old()
        except InterruptedError:
            pass
        except OSError as error:
            self._may_write = False
            self._warn(f"No cache was kept in {self._folder}: {error.strerror}.")

    @contextmanager
    def _replacing(self, path: Path) -> Iterator[IO[bytes]]:
        """A reader sees the old file or the new one, and never a part."""
        descriptor, scratch = tempfile.mkstemp(".part", self._prefix, self._folder)
        try:
            with open(descriptor, "wb") as file:
                if not _is_private(os.fstat(descriptor)):
                    raise OSError(errno.EPERM, "its file system would let others read it")
                yield file
            os.replace(scratch, path)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(scratch)

    def _remove_old(self) -> None:
        whole = []
        for path in self._folder.glob(f"{self._prefix}*"):
            with suppress(OSError):
                if not _is_private(status := path.lstat()):
                    continue
                if path.suffix != ".part":
                    whole.append((status.st_mtime_ns, path))
                elif _is_abandoned(path):
                    path.unlink()
        for _, path in sorted(whole)[:-MOST_FILES]:
            path.unlink(missing_ok=True)
