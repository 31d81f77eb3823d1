"""Runs the built programs with a socket and folders of the test's own."""

import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from support.traces import load_traces

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("DFTRACER_BUILD", ROOT / "build"))
VENVS = Path(os.environ.get("DFTRACER_VENVS", BUILD / "venvs"))
BIN = Path(os.environ.get("DFTRACER_TEST_BIN", BUILD / "bin"))
DAEMON, CTL = BIN / "dftracerd", BIN / "dftracer-ctl"
WORKLOADS = BUILD / "tests" / "workloads"
VARIANTS = ("modern", "portable", "preemptible")


def clean_environment(socket, **variables):
    kept = {key: value for key, value in os.environ.items() if not key.startswith("DFTRACER_")}
    kept.pop("PWD", None)
    return {**kept, "DFTRACER_SOCKET": str(socket), "DFTRACER_DAEMON": str(DAEMON), **variables}


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


class Service:
    """`dftracerd serve`, as a context manager. `config` is the text of its YAML file."""

    def __init__(self, variant="auto", config="", arguments=(), launcher=(), daemon=DAEMON):
        self._folder = tempfile.TemporaryDirectory(prefix="dft-")  # short enough for a socket
        folder = Path(self._folder.name)
        folder.chmod(0o755)
        self.socket, self._log = folder / "socket", folder / "log"
        (folder / "config.yaml").write_text(config)
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*launcher, daemon, "serve", "--config", folder / "config.yaml", *arguments],
                env=clean_environment(self.socket, DFTRACER_BPF_VARIANT=variant),
                stdin=subprocess.DEVNULL,
                stderr=log,
            )
        # In an emulated guest, the verifier alone can take over half a minute.
        try:
            wait_until(lambda: "ready" in self.log() or self.process.poll() is not None, seconds=90)
        except AssertionError:
            self.process.kill()
            raise
        assert self.process.poll() is None, self.log()

    def log(self):
        return self._log.read_text()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        status, log = self.process.wait(60), self.log()
        self._folder.cleanup()
        assert status in (0, -signal.SIGKILL), log


class Tracer:
    """A working directory with `data` and `out` in it. With no socket, it has no service."""

    def __init__(self, folder, socket=None, **variables):
        self.folder = Path(folder).resolve()
        self.data, self.out = self.folder / "data", self.folder / "out"
        self.data.mkdir(exist_ok=True)
        self.env = clean_environment(socket or f"/nonexistent/{hash(self.folder)}", **variables)
        self._children = []

    def _options(self, env, options):
        return {"cwd": self.folder, "env": {**self.env, **(env or {})}, "text": True, **options}

    def call(self, *command, env=None, status=0, **options):
        """Runs any command to its end. `status=None` accepts any."""
        result = subprocess.run(
            list(map(str, command)),
            capture_output=True,
            errors="surrogateescape",
            **self._options(env, options),
        )
        assert status in (None, result.returncode), (result.returncode, result.stderr)
        return result

    def spawn(self, *command, env=None, **options):
        """Starts a command with pipes for stdin and stdout. It is killed when the test ends."""
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 1, **options}
        self._children.append(subprocess.Popen(map(str, command), **self._options(env, options)))
        return self._children[-1]

    def ctl(self, *arguments, **options):
        return self.call(CTL, *arguments, **options)

    def run(self, *command, flags=("-o", "out/t", "-d", "data"), **options):
        return self.ctl("run", *flags, "--", *command, **options)

    def start(self, pid, flags=("-o", "out/t", "-d", "data"), **options):
        return self.ctl("start", "--pid", pid, *flags, **options).stdout.strip()

    def attach(self, pid, flags=("-o", "out/t", "-d", "data"), **options):
        """Returns `dftracerd attach` once it has attached; see `detach`."""
        daemon = self.spawn(DAEMON, "attach", pid, *flags, stderr=subprocess.PIPE, **options)
        line = daemon.stderr.readline()
        assert "attached" in line, line
        return daemon

    @staticmethod
    def detach(daemon):
        daemon.send_signal(signal.SIGINT)
        summary = daemon.communicate(timeout=60)[1]
        assert daemon.returncode == 0, summary
        return summary

    def traces(self, complete=True):
        return load_traces(self.out, complete)

    def trace(self):
        (only,) = self.traces()
        return only

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for child in self._children:
            with child:
                child.kill()
