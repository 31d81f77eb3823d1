"""Runs one job under the tracer, and keeps its traces and its own laps."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from cases import BY_NAME, Case
from support.mounts import mount_tmpfs
from support.namespaces import CLONE_NEWNET, CLONE_NEWNS, unshare
from support.processes import children_of, read_or_empty
from support.tracer import BUILD, CTL, VENVS, Service, Tracer, wait_until

MODES = ("attach", "run")
JOBS = Path(__file__).with_name("jobs")
BUILT = BUILD / "tests/planted"
LIBRARIES = VENVS / "planted"
LIBRARY_VARIABLES = {
    "PYTHONDONTWRITEBYTECODE": "",
    "PYTHONPYCACHEPREFIX": str(BUILT / "bytecode"),
    "HF_HOME": str(LIBRARIES / "models"),
    "HF_HUB_OFFLINE": "1",
    "GLOO_SOCKET_IFNAME": "lo",
}
LAYERS = ("--layers", "waits,stacks")
START_SECONDS = 300
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def compile_libraries() -> None:
    """They are installed without bytecode, which no user's are."""
    modules = "import torch.distributed.run, h5py, pyarrow.parquet, filelock, lmdb\n"
    modules += "from transformers import AutoModelForCausalLM, GPT2LMHeadModel, Trainer"
    command = [LIBRARIES / "bin/python", "-c", modules]
    subprocess.run(command, env={**os.environ, **LIBRARY_VARIABLES}, check=True)


def _python(case: Case) -> Path:
    return LIBRARIES / "bin/python" if case.libraries else Path(sys.executable)


def _command(case: Case) -> list[object]:
    program, *arguments = case.command.split()
    python, rank = _python(case), JOBS / "rank.sh"
    torchrun = [python, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"]
    programs = {
        "torchrun": [*torchrun, rank, python, JOBS / "distributed.py"],
        "mpirun": ["mpirun.mpich", "-n", 2, rank, BUILT / "ranks"],
        "simulation": [BUILT / "simulation"],
        "pipeline.sh": ["bash", JOBS / "pipeline.sh"],
    }
    return [*programs.get(program, [python, JOBS / program]), *arguments]


def _family(pid: int) -> list[int]:
    return [pid, *(member for child in children_of(pid) for member in _family(child))]


def _kill(pids: list[int]) -> None:
    """Stops them all first, so that none sees another die."""
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)


class Stage:
    """A job's folder, with its inputs, its mount and its neighbour."""

    def __init__(self, case: Case, tracer: Tracer, kept: Path) -> None:
        self.case, self.tracer, self.kept = case, tracer, kept
        self.server = None
        local = tracer.folder / "local" if case.mount else tracer.data
        local.mkdir(exist_ok=True)
        if case.inputs:
            tracer.call(_python(case), JOBS / "inputs.py", case.inputs, cwd=local)
        if mount := case.mount:
            delays = [int(ms * 1000) for ms in (mount.look, mount.read, mount.write)]
            slowfs = [BUILT / "slowfs", local, tracer.data, *delays, int(mount.cached)]
            self.server = tracer.spawn(*slowfs)
            wait_until(tracer.data.is_mount)
        if case.neighbour:
            neighbour = tracer.spawn(sys.executable, JOBS / "neighbour.py", case.neighbour)
            assert neighbour.stdout.readline() == "ready\n"

    def close(self) -> None:
        """A process that waits for the mount cannot die before its server does."""
        if self.server:
            self.server.kill()
            self.server.wait()
            self.server = None
            subprocess.run(["umount", "--lazy", self.tracer.data], check=True)

    @contextlib.contextmanager
    def started(self, launcher: list[object], seconds: int) -> Iterator[subprocess.Popen]:
        """Yields once the job has started its stopwatch."""
        laps, output = self.kept / "laps", self.kept / "output"
        with output.open("w") as log:
            job = self.tracer.spawn(
                *launcher,
                *_command(self.case),
                env={"LAPS": str(laps), "JOB_SECONDS": str(seconds)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            wait_until(lambda: read_or_empty(laps) or job.poll() is not None, START_SECONDS)
            assert read_or_empty(laps), output.read_text()
            yield job
        finally:
            if job.poll() is None:
                _kill(_family(job.pid))
            self.close()

    def watch(self) -> None:
        (self.tracer.folder / "watched").touch()
        time.sleep(self.case.seconds)

    def attach(self, entering: list[object]) -> None:
        case, tracer = self.case, self.tracer
        with self.started(entering, 3600) as job:
            recording = tracer.start(job.pid, ("-o", self.kept / "traces/t", *LAYERS))
            self.watch()
            tracer.ctl("stop", recording, status=None if job.poll() is not None else 0)
            stopped = time.time()

            def lapped() -> bool:
                return float(read_or_empty(self.kept / "laps").split()[-2]) > stopped

            wait_until(lambda: case.hangs or lapped() or job.poll() is not None, START_SECONDS)
            assert job.poll() in (None, 0), (self.kept / "output").read_text()

    def run(self, entering: list[object]) -> None:
        launcher = [CTL, "run", "-o", self.kept / "traces/t", *LAYERS, "--", *entering]
        with self.started(launcher, self.case.seconds) as ctl:
            if self.case.hangs:
                self.watch()
                _kill(_family(ctl.pid)[1:])
                self.close()
            status = ctl.wait(START_SECONDS)
            expected = 128 + signal.SIGKILL if self.case.hangs else 0
            assert status == expected, (self.kept / "output").read_text()


class Recorder(Service):
    """Moves this process to two cores, and to a small /dev/shm and a network of its own."""

    def __init__(self) -> None:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
        unshare(CLONE_NEWNS | CLONE_NEWNET)
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        super().__init__()

    def record(self, case: Case, mode: str, kept: Path, cgroup: str = "") -> None:
        """Leaves `traces/`, `laps` and the job's `output` in `kept`."""
        shutil.rmtree(kept, ignore_errors=True)
        kept.mkdir(parents=True)
        variables = LIBRARY_VARIABLES if case.libraries else {"PYTHONDONTWRITEBYTECODE": "1"}
        entering = ["sh", "-c", f'echo $$ >{cgroup}/cgroup.procs; exec "$@"', "sh"]
        with contextlib.ExitStack() as stack:
            shm = mount_tmpfs(Path("/dev/shm"), "size=32m")
            stack.callback(subprocess.run, ["umount", "--lazy", shm], check=True)
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="job-"))
            tracer = stack.enter_context(Tracer(folder, self.socket, **variables))
            stage = stack.enter_context(contextlib.closing(Stage(case, tracer, kept.resolve())))
            getattr(stage, mode)(entering if cgroup else [])


if __name__ == "__main__":
    # recording.py CASE MODE FOLDER [CGROUP], for the guest and the quick tests.
    with Recorder() as recorder:
        recorder.record(BY_NAME[sys.argv[1]], sys.argv[2], Path(sys.argv[3]), *sys.argv[4:])
