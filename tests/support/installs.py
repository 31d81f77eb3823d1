"""An installation far from the checkout, and what its users must be able to do with it."""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from support.tracer import ROOT, wait_until
from support.traces import load_traces, writes
from support.users import ALICE

WRITE = ("dd", "if=/dev/zero", "of=data/file", "bs=4096", "count=3", "status=none")
JOB = """
import os, time
file, end = os.open("data/file", os.O_WRONLY | os.O_CREAT), time.monotonic() + 0.2
while time.monotonic() < end:
    os.pwrite(file, bytes(4096), 0)
"""
ENABLED = {"DFTRACER_ENABLE": "1", "DFTRACER_LOG_FILE": "out/t", "DFTRACER_DATA_DIR": "data"}


class Install:
    """Paths are as seen inside `root`, which `launcher` enters. PATH does not have the prefix."""

    def __init__(self, prefix, scratch, root=Path("/"), launcher=()):
        self.prefix, self.scratch, self.root = Path(prefix), Path(scratch), root
        self.launcher = ("unshare", "--net", *launcher)
        self.ctl, self.socket = self.prefix / "bin/dftracer-ctl", self.scratch / "socket"

    def outside(self, path):
        return self.root / Path(path).relative_to("/")

    def package(self):
        (found,) = self.outside(self.prefix).glob("lib/python3*/site-packages/dftracer")
        return "/" / found.relative_to(self.root)

    def log_in(self, uid):
        """Later commands run as that user, in a new folder with `data` in it."""
        home = Path(tempfile.mkdtemp(dir=self.outside(self.scratch)))
        (home / "data").mkdir()
        for path in (home, home / "data"):
            os.chown(path, uid, uid)
        self.uid, self.home = uid, home

    def command(self, *words, **variables):
        folder = "/" / self.home.relative_to(self.root)
        variables = {"PATH": "/usr/bin:/bin", "DFTRACER_SOCKET": self.socket, **variables}
        settings = [f"{name}={value}" for name, value in {"HOME": folder, **variables}.items()]
        env = ("env", "--ignore-environment", f"--chdir={folder}", *settings)
        # Not every root has setpriv.
        become = ("chroot", f"--userspec={self.uid}:{self.uid}", "--groups=", "/")
        return list(map(str, (*self.launcher, *become, *env, *words)))

    def call(self, *words, status=0, **variables):
        done = subprocess.run(self.command(*words, **variables), capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def trace(self):
        (only,) = load_traces(self.home / "out")
        return only

    @contextmanager
    def service(self):
        self.log_in(0)
        log = self.home / "log"
        serve = self.command(self.prefix / "bin/dftracerd", "serve", "--config", "/dev/null")
        with log.open("w") as file, subprocess.Popen(serve, stderr=file) as daemon:
            try:
                wait_until(lambda: "ready" in log.read_text() or daemon.poll() is not None, 90)
                assert daemon.poll() is None, log.read_text()
                yield
            finally:
                daemon.terminate()


def written(install):
    return [event["args"]["ret"] for event in install.trace().named("write")]


def assert_records(install, uid):
    install.log_in(uid)
    install.call(install.ctl, "run", "-o", "out/t", "-d", "data", "--", *WRITE)
    assert written(install) == [4096] * 3
    assert install.trace().path.stat().st_uid == uid


def assert_records_stdio(install, uid):
    """That layer takes a library, which dftracer-ctl must find."""
    install.log_in(uid)
    (install.home / "data/file").write_text("line\n")
    run = (install.ctl, "run", "-o", "out/t", "-d", "data", "--layers", "stdio")
    install.call(*run, "--", "sha256sum", "data/file")
    assert {event["cat"] for event in install.trace().events} == {"POSIX", "STDIO"}


def assert_explains(install, uid, python):
    install.log_in(uid)
    # Root may ask in a folder where others can write.
    (install.home / "duckdb.py").write_text("raise SystemExit('imported from the working folder')")
    why = (install.ctl, "why", "--json", "-o", "out/t", "-d", "data")
    answer = json.loads(install.call(*why, "--", python, "-c", JOB).stdout)
    assert answer["verdict"] in ("healthy", "slow")
    assert abs(sum(answer["time"].values()) - 1) < 0.01
    assert sum(writes(trace).get("file", 0) for trace in load_traces(install.home / "out")) > 0


def assert_preloads(install, folder, uid=0):
    install.log_in(uid)
    library = install.package() / folder / "libdftracer_preload.so"
    assert install.call(*WRITE, LD_PRELOAD=library, DFTRACER_INIT="PRELOAD", **ENABLED).stderr == ""
    assert written(install) == [4096] * 3


def assert_regions_alone(install, *command, regions):
    """For an ordinary user with no service."""
    errors = install.call(*command, **ENABLED).stderr
    assert len(errors.splitlines()) == 1 and "I/O" in errors, errors
    assert [event["name"] for event in install.trace().events] == regions


def assert_links(install, libraries):
    install.log_in(ALICE)
    shutil.copy(ROOT / "docs/examples/regions.c", install.home)
    query = ("pkg-config", "--cflags", "--libs", "dftracer")
    flags = shlex.split(install.call(*query, PKG_CONFIG_LIBDIR=libraries / "pkgconfig").stdout)
    assert all(str(install.prefix) in flag for flag in flags if flag != "-ldftracer")
    install.call("cc", "regions.c", *flags, "-o", "regions")
    assert_regions_alone(install, "./regions", "data", regions=[*["checkpoint"] * 3, "simulation"])


def assert_works_for_everyone(install):
    """Needs a Python, with the wheel's dependencies, that every user can run."""
    python = install.prefix / "bin/python"
    assert_records(install, 0)
    assert_explains(install, 0, python)
    for folder in ("lib", "lib64"):
        assert_preloads(install, folder)

    install.log_in(ALICE)
    program = (
        "from dftracer.python import ai, dftracer; dftracer.initialize_log(); ai.compute(int)()"
    )
    assert_regions_alone(install, python, "-c", program, regions=["compute"])
    inspect = install.prefix / "bin/dftracer-inspect"
    summary = json.loads(install.call(inspect, "summary", "--json", "out").stdout)
    assert [row["name"] for row in summary["regions"]] == ["compute"]

    with install.service():
        assert_records(install, ALICE)
        assert_explains(install, ALICE, python)
        assert_records_stdio(install, ALICE)
