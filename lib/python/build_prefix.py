"""Builds the programs and libraries of a wheel, as a prefix that can be moved."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

PROGRAMS = ("dftracerd", "dftracer-ctl")
REINSTALL = "then run the same pip install again with --force-reinstall --no-cache-dir"


class Unbuilt(Exception):
    """The message says why, in one line."""


def cause_in(log: str) -> str:
    """Our own checks begin their lines with dftracerd or with the setting that is wrong."""
    lines = [line.strip() for line in log.splitlines() if line.strip()]
    named = [line for line in lines if line.startswith(("dftracerd", "LIBBPF_ARCHIVE"))]
    errors = [line for line in lines if "error" in line]
    return (named or errors or lines[-1:] or ["make failed"])[0].rstrip(".")[:500]


def tell(message: str) -> None:
    """pip hides what a successful build prints, so this goes to its terminal too."""
    print(message, file=sys.stderr)
    try:
        with open("/dev/tty", "w", encoding="utf-8") as terminal:
            print(f"\n{message}", file=terminal)
    except OSError:
        return


class Prefix:
    def __init__(self, source: Path, scratch: Path) -> None:
        self.source, self.scratch = source, scratch
        self.path = scratch / "stage/usr/local"
        # `make wheel` names the folder that it has built in, and wants all or nothing.
        self.built = os.environ.get("DFTRACERD_BUILD")
        self.flags: list[str] = []

    def build(self) -> None:
        try:
            self.make("wheel-programs")
            self.run(self.path / "bin/dftracerd", "--version")
        except Unbuilt as error:
            if self.built:
                raise SystemExit(f"dftracerd was not built. {error}") from None
            self.do_without_programs(str(error))
        if shutil.which("make"):
            try:
                self.make("wheel-libraries")
            except Unbuilt as error:
                raise SystemExit(f"libdftracer was not built. {error}") from None
            self.make_movable()

    def make(self, target: str) -> None:
        if not shutil.which("make"):
            raise Unbuilt("dftracerd's build lacks make. Install the package of that name")
        # A conda environment sets BUILD, and a shell may have set any of the others.
        self.run(
            *("make", "--silent", f"--jobs={len(os.sched_getaffinity(0))}", target),
            *("PREFIX=/usr/local", "LIBDIR=/usr/local/lib", f"DESTDIR={self.scratch}/stage"),
            f"BUILD={self.built or self.scratch / 'build'}",
            f"PYTHON={sys.executable}",
            *([f"CPPFLAGS={shlex.join(self.flags)}"] if self.flags else []),
        )

    def run(self, *command: str | Path) -> None:
        environment = {"CFLAGS": "-O2", **os.environ, "LC_ALL": "C"}
        done = subprocess.run(
            command, cwd=self.source, env=environment, capture_output=True, errors="replace"
        )
        print(done.stderr, end="", file=sys.stderr)
        if done.returncode:
            raise Unbuilt(cause_in(done.stderr))

    def do_without_programs(self, cause: str) -> None:
        """The libraries, and scripts under the programs' names, say why when they are needed."""
        cure = (
            f"pip installed this package without dftracerd and dftracer-ctl. {cause}; {REINSTALL}"
        )
        tell(f"dftracer-ebpf: {cure}")
        header = self.scratch / "cure.h"
        header.write_text(f"#define DFTRACER_DAEMON_CURE {json.dumps(cure)}\n")
        self.flags = [*shlex.split(os.environ.get("CPPFLAGS", "")), "-include", str(header)]

        find_other = (self.source / "packaging/launchers/find-other.sh").read_text("utf-8")
        shutil.rmtree(self.path, ignore_errors=True)
        (self.path / "bin").mkdir(parents=True)
        for name in PROGRAMS:
            script = self.path / "bin" / name
            script.write_text(
                f"#!/bin/sh\n# A stand-in.\n{find_other}\n"
                f'set -- "$(find_other {name})" "$@"\n'
                '[ -z "$1" ] || exec "$@"\n'
                f"printf '%s\\n' {shlex.quote(f'{name}: {cure}')} >&2\n"
                "exit 1\n",
                encoding="utf-8",
            )
            script.chmod(0o755)

    def make_movable(self) -> None:
        """CMake's files are so already. No loader searches an environment, hence the run path."""
        path = self.path / "lib/pkgconfig/dftracer.pc"
        text = path.read_text("utf-8").replace("libdir=/usr/local/lib", "libdir=${pcfiledir}/..")
        text = text.replace("prefix=/usr/local", "prefix=${pcfiledir}/../..")
        path.write_text(text.replace("-L${libdir}", "-L${libdir} -Wl,-rpath,${libdir}"), "utf-8")

    def files(self) -> dict[str, Path]:
        """By their names in the prefix. A wheel cannot hold links, so each becomes a copy."""
        paths = sorted(path for path in self.path.rglob("*") if path.is_file())
        for path in paths:
            if path.is_symlink():
                shutil.copy(path, self.scratch / "copy")
                os.replace(self.scratch / "copy", path)
            if path.read_bytes().startswith((b"\x7fELF", b"!<arch>")) and shutil.which("strip"):
                subprocess.run(["strip", "--strip-debug", path], check=True)
        return {str(path.relative_to(self.path)): path for path in paths}
