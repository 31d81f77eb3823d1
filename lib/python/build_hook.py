"""Adds to the wheel what needs a C compiler, or a place of its own."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

LIB = Path(__file__).parents[1]
sys.path.append(str(LIB / "python"))

from build_prefix import Prefix  # noqa: E402


def listed(variable: str) -> list[str]:
    """The sources that lib/rules.mk gives that name."""
    (names,) = re.findall(rf"(?m)^{variable} := (.*)", (LIB / "rules.mk").read_text("utf-8"))
    return [f"{name}.c" for name in names.split()]


PROTOCOL = sorted(f"protocol/{source.name}" for source in LIB.glob("protocol/*.c"))
SESSION = [*listed("LIB_SESSION"), *PROTOCOL]
EXTENSION = sorted(f"python/native/{source.name}" for source in LIB.glob("python/native/*.c"))
INSPECT = [f"../cli/dftracer_inspect/native/{name}.c" for name in ("scan", "order", "sweep")]
PRELOAD = "lib/libdftracer_preload.so"
FLAGS = "-std=gnu11 -D_GNU_SOURCE -fPIC -fvisibility=hidden -fno-lto -fno-plt"


class Hook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise SystemExit("dftracer-ebpf cannot be installed as editable: leave out -e")
        package = Path(self.root, "lib/python")
        files = build_data["force_include"]
        self.scratch = Path(tempfile.mkdtemp())

        self.find_compiler()
        prefix = Prefix(Path(self.root), self.scratch)
        prefix.build()
        extension = self.scratch / "_native.abi3.so"
        self.compile(extension, [*EXTENSION, *listed("LIB_EVENTS"), *SESSION], prefix.flags)
        files[str(extension)] = f"dftracer/{extension.name}"
        self.compile(self.scratch / "libinspect.so", INSPECT, prefix.flags, "-lm")
        files[str(self.scratch / "libinspect.so")] = "dftracer_inspect/libinspect.so"
        if not (prefix.path / PRELOAD).exists():  # there is no make
            self.compile(prefix.path / PRELOAD, ["preload.c", *SESSION], prefix.flags)
        self.add_prefix(prefix, build_data)
        files[str(package / "dftracer_hooks.pth")] = "dftracer_hooks.pth"

        # See dftracer/__init__.py. Type checkers do not follow it, so they get stubs in the usual
        # place; these modules only re-export, and so are their own stubs.
        for index, source in enumerate(sorted(package.glob("dftracer/python/**/*.py"))):
            name = str(source.relative_to(package / "dftracer"))
            files[str(source)] = f"dftracer/_own/{name}"
            files[str(shutil.copy(source, self.scratch / str(index)))] = f"dftracer/{name}i"

        build_data["pure_python"] = False
        build_data["tag"] = f"cp39-abi3-{sysconfig.get_platform().replace('-', '_')}"

    def add_prefix(self, prefix: Prefix, build_data: dict[str, Any]) -> None:
        """The environment is the prefix. Job scripts know DFTracer's places, in the package."""
        for name, path in prefix.files().items():
            build_data["shared_data"][str(path)] = name
            top, _, rest = name.partition("/")
            for place in {"lib": ("lib", "lib64"), "include": ("include",)}.get(top, ()):
                copy = self.scratch / "package" / place / rest
                copy.parent.mkdir(parents=True, exist_ok=True)
                build_data["force_include"][shutil.copy(path, str(copy))] = (
                    f"dftracer/{place}/{rest}"
                )

    def find_compiler(self) -> None:
        self.compiler = shlex.split(os.environ.get("CC", "cc"))
        self.headers = sysconfig.get_path("include")
        if not shutil.which(self.compiler[0]):
            raise SystemExit(
                f"dftracer-ebpf needs a C compiler to build, and {self.compiler[0]} is missing: "
                "install gcc, or use a built wheel"
            )
        if not Path(self.headers, "Python.h").exists():
            raise SystemExit(
                f"dftracer-ebpf needs {self.headers}/Python.h to build: "
                "install python3-dev (python3-devel on RHEL), or use a built wheel"
            )
        check = ["/bin/sh", "packaging/check-needs.sh", "stdio.h"]
        if subprocess.run(check, cwd=self.root).returncode:
            raise SystemExit(1)

    def compile(self, output: Path, sources: list[str], flags: list[str], *libraries: str) -> None:
        output.parent.mkdir(exist_ok=True)
        command = [
            *self.compiler,
            *FLAGS.split(),
            *shlex.split(os.environ.get("CFLAGS", "-O2")),
            *flags,
            f'-DDFTRACERD_VERSION="{self.metadata.version}"',
            *("-I.", "-Ilib/include", "-isystem", self.headers, "-o", str(output)),
            *(f"lib/{source}" for source in sources),
            *("-shared", "-Wl,-z,nodelete", "-pthread", *libraries),
        ]
        subprocess.run(command, cwd=self.root, check=True)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self.scratch)
