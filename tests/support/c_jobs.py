"""Runs the programs of regions/programs, which ask to be traced, in a folder of their own."""

import contextlib
import os
import subprocess

from support.tracer import BUILD, CTL, ROOT, wait_until
from support.traces import Trace

SOURCES = ROOT / "tests/regions/programs"
PROGRAMS = BUILD / "tests/regions"
LIB = BUILD / "lib"
PUPPET = PROGRAMS / "puppet"
STDIO_WRAPPER = LIB / "dftracer/libdftracer_stdio.so"
PRELOAD = LIB / "libdftracer_preload.so"
INCLUDE = f"-I{ROOT / 'lib/include'}"
SHARED = [f"-L{LIB}", "-ldftracer", f"-Wl,-rpath,{LIB}"]
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


def tool(*command, **options):
    """Runs a compiler or the like, which must have nothing to complain about."""
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout + result.stderr
    return result.stdout


def written(name):
    """What lies beneath fopen, fwrite and fclose."""
    return [f"{call} {name}" for call in ("open", "write", "close")]


class Process(subprocess.Popen):
    def paused(self):
        """Waits for the puppet's next `pause`, and returns the pid that reached it."""
        while not (line := self.stdout.readline()).startswith("paused"):
            assert line, self.stderr.read()
        return int(line.split()[1])

    def resume(self):
        self.stdin.write("\n")
        self.stdin.flush()

    def finish(self):
        """Resumes the last pause; returns the lines of stderr."""
        _, errors = self.communicate("\n", timeout=60)
        assert self.returncode == 0, errors
        return errors.splitlines()


class Job:
    def __init__(self, folder, socket):
        self.folder = folder
        self.data = folder / "data"
        self.out = folder / "out"
        self.socket = socket
        self.processes = []
        self.data.mkdir()
        self.bare = {k: v for k, v in os.environ.items() if not k.startswith(("DFTRACER_", "MAKE"))}
        self.bare["DFTRACER_SOCKET"] = str(socket)
        self.enabled = {
            **self.bare,
            "DFTRACER_ENABLE": "1",
            "DFTRACER_LOG_FILE": str(self.out / "trace"),
            "DFTRACER_DATA_DIR": str(self.data),
        }

    def start(self, *command, env=None, settings=None, **options):
        """Tracing is enabled unless `env` is given."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        env = {**(self.enabled if env is None else env), **(settings or {})}
        process = Process(
            list(map(str, command)),
            env={name: str(value) for name, value in env.items()},
            text=True,
            **{"cwd": self.data, **pipes, **options},
        )
        self.processes.append(process)
        return process

    def run(self, *command, complaints=0, **options):
        process = self.start(*command, **options)
        process.output, errors = process.communicate(timeout=120)
        process.errors = (errors or "").splitlines()
        assert (process.returncode, len(process.errors)) == (0, complaints), errors
        return process

    def ctl(self, *arguments):
        process = self.start(CTL, *arguments, env=self.bare)
        output, errors = process.communicate(timeout=60)
        assert process.returncode == 0, errors
        return output

    def record(self, pid):
        return self.ctl("start", "--pid", pid, "-o", self.out / "trace", "-d", self.data).strip()

    def paths(self):
        return sorted(self.out.glob("*"))

    def trace(self, pid=None, complete=True):
        """The one trace there is, or the one of that process."""
        (path,) = [p for p in self.paths() if pid is None or f"-{pid}.pfw" in p.name]
        return Trace(path, complete)

    def finished_trace(self, pid):
        """For a process that does not itself wait for its trace."""

        def read():
            with contextlib.suppress(ValueError, EOFError, AssertionError, IndexError):
                return self.trace(pid, complete=False).end

        wait_until(read)
        return self.trace(pid)

    def close(self):
        for process in self.processes:
            with process:
                process.kill()
