"""Runs Python programs in an environment that has the built wheel."""

import importlib.metadata
import json
import subprocess
import sys
import textwrap
import venv
from pathlib import Path

from support.tracer import BUILD, CTL, ROOT, clean_environment
from support.traces import Recording

PROGRAMS = ROOT / "tests/python/programs"
(WHEEL,) = (BUILD / "python/dist").glob("*.whl")
TORCH = tuple(map(int, importlib.metadata.version("torch").split(".")[:2]))
PRELUDE = "import time\nfrom dftracer.python import *\n"


class Environment:
    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.python = folder / "bin/python"
        (self.site,) = folder.glob("lib/python*/site-packages")

    def pip(self, *arguments):
        pip = [sys.executable, "-m", "pip", "--python", self.python, "--disable-pip-version-check"]
        done = subprocess.run([*pip, *arguments], cwd="/", capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def line_of(path, text):
    (number,) = (n for n, line in enumerate(path.read_text().splitlines(), 1) if text in line)
    return f"{path}:{number}"


class Job:
    def __init__(self, folder, environment, socket):
        self.folder = folder
        self.python = environment.python
        # Without its caches, PyTorch takes five times as long to import.
        kept = {k: v for k, v in clean_environment(socket).items() if not k.startswith("PYTHON")}
        self.env = {
            **kept,
            "OMP_NUM_THREADS": "1",
            "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor"),
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
        }

    def script(self, program):
        if isinstance(program, Path):
            return program
        path = self.folder / "script.py"
        path.write_text(textwrap.dedent(program))
        return path

    def execute(self, *command, status=0, **variables):
        done = subprocess.run(
            command, cwd=self.folder, env={**self.env, **variables}, capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout + done.stderr
        self.stdout, self.stderr = done.stdout, done.stderr

    def start(self, program, *arguments, **variables):
        """Runs a program as it is, and reads whatever traces that left."""
        self.execute(self.python, self.script(program), *arguments, **variables)
        return self.trace()

    def run(self, program, *arguments, **variables):
        """Runs a program under `dftracer-ctl run`."""
        for earlier in self.folder.glob("run/*"):
            earlier.unlink()
        recorder = CTL, "run", "--quiet", "-o", "run/trace", "--"
        self.execute(*recorder, self.python, self.script(program), *arguments, **variables)
        return self.trace("run/*")

    def api(self, code, **variables):
        return self.run(PRELUDE + textwrap.dedent(code), **variables)

    def trace(self, pattern="**/*.pfw*"):
        return Recording(self.folder.glob(pattern))


class WarmJob(Job):
    """Saves the seconds that importing PyTorch takes: `run` is served by programs/warm.py."""

    def __init__(self, folder, environment, socket, server):
        super().__init__(folder, environment, socket)
        self.server = server

    def run(self, program, *arguments, **variables):
        for earlier in self.folder.glob("run/*"):
            earlier.unlink()
        request = self.folder, {**self.env, **variables}, [self.script(program), *arguments]
        self.execute(CTL, "start", "--pid", str(self.server.pid), "-o", "run/trace")
        print(json.dumps(request, default=str), file=self.server.stdin, flush=True)
        status = self.server.stdout.readline()
        self.execute(CTL, "stop", "--pid", str(self.server.pid))
        self.stdout, self.stderr = ((self.folder / n).read_text() for n in ("stdout", "stderr"))
        assert status == "0\n", self.stdout + self.stderr
        return self.trace("run/*")
