"""File systems that hang or are full."""

import contextlib
import fcntl
import itertools
import os
import shutil
import subprocess

import pytest

from support.tracer import BUILD, wait_until

GATEFS = BUILD / "tests/service/gatefs"


class GatedMount:
    """service/programs/gatefs.c at `path`, mirroring `backing`."""

    def __init__(self, folder, *subtype):
        self.path, self.backing = folder / "gated", folder / "backing"
        self._gate, self._log = (folder / "gate").open("w"), folder / "waiting"
        self.path.mkdir()
        self.backing.mkdir(exist_ok=True)
        with self._log.open("w") as log:
            command = [GATEFS, self.backing, self._gate.name, self.path, *subtype]
            self._server = subprocess.Popen(command, stdout=log)
        wait_until(self.path.is_mount)

    @contextlib.contextmanager
    def hanging(self, data_only=False):
        self._gate.truncate(data_only)
        fcntl.flock(self._gate, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(self._gate, fcntl.LOCK_UN)

    def share_one_cpu(self):
        """Returns a launcher for a caller that the server cannot answer while it runs."""
        cpu = min(os.sched_getaffinity(0))
        for thread in sorted(map(int, os.listdir(f"/proc/{self._server.pid}/task"))):
            os.sched_setaffinity(thread, {cpu})
        return "taskset", "--cpu-list", cpu

    def callers(self):
        """How many calls have had to wait."""
        return self._log.read_text().count("\n")

    def wait_for_callers(self, count=1):
        wait_until(lambda: self.callers() >= count)

    def close(self):
        self._gate.close()
        self._server.kill()
        self._server.wait()
        subprocess.run(["umount", "--lazy", self.path], check=True)


def mount_tmpfs(path, options):
    path.mkdir(exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", path], check=True)
    return path


@contextlib.contextmanager
def filled(folder, inodes=False):
    """Leaves a small file system with no free block, or with no free inode."""
    ballast = folder / "ballast"
    ballast.mkdir()
    with pytest.raises(OSError, match="No space left"):
        for number in itertools.count():
            (ballast / str(number)).write_bytes(b"" if inodes else bytes(1 << 20))
    yield
    shutil.rmtree(ballast)
