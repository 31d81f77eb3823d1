"""Adds to the wheel what needs a C compiler, or a place of its own."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

LIB = Path(__file__).parents[1]


def listed(variable: str) -> list[str]:
    """The sources that lib/rules.mk gives that name."""
    (names,) = re.findall(rf"(?m)^{variable} := (.*)", (LIB / "rules.mk").read_text("utf-8"))
    return [f"{name}.c" for name in names.split()]


PROTOCOL = sorted(f"protocol/{source.name}" for source in LIB.glob("protocol/*.c"))
SESSION = [*listed("LIB_SESSION"), *PROTOCOL]
EXTENSION = sorted(f"python/native/{source.name}" for source in LIB.glob("python/native/*.c"))
LIBRARIES = {
    "dftracer/_native.abi3.so": [*EXTENSION, *listed("LIB_EVENTS"), *SESSION],
    "dftracer/lib/libdftracer_preload.so": ["preload.c", *SESSION],
}
FLAGS = "-std=gnu11 -D_GNU_SOURCE -fPIC -fvisibility=hidden -fno-lto -fno-plt"


class Hook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise SystemExit("dftracer-ebpf cannot be installed as editable: leave out -e")
        package = Path(self.root, "lib/python")
        files = build_data["force_include"]
        self.scratch = Path(tempfile.mkdtemp())

        for name, sources in LIBRARIES.items():
            files[self.compile(Path(name).name, sources)] = name
        files[str(package / "dftracer_hooks.pth")] = "dftracer_hooks.pth"

        # See dftracer/__init__.py. Type checkers do not follow it, so they get stubs in the usual
        # place; these modules only re-export, and so are their own stubs.
        for index, source in enumerate(sorted(package.glob("dftracer/python/**/*.py"))):
            name = str(source.relative_to(package / "dftracer"))
            files[str(source)] = f"dftracer/_own/{name}"
            files[str(shutil.copy(source, self.scratch / str(index)))] = f"dftracer/{name}i"

        build_data["pure_python"] = False
        build_data["tag"] = f"cp39-abi3-{sysconfig.get_platform().replace('-', '_')}"

    def compile(self, name: str, sources: list[str]) -> str:
        output = str(self.scratch / name)
        compiler = shlex.split(os.environ.get("CC", "cc"))
        headers = sysconfig.get_path("include")
        if not shutil.which(compiler[0]) or not Path(headers, "Python.h").exists():
            raise SystemExit(
                f"dftracer-ebpf needs a C compiler ({compiler[0]}) and {headers}/Python.h "
                "to build: install gcc and python3-dev, or use a built wheel"
            )
        command = [
            *compiler,
            *FLAGS.split(),
            *shlex.split(os.environ.get("CFLAGS", "-O2")),
            f'-DDFTRACERD_VERSION="{self.metadata.version}"',
            *("-I.", "-Ilib/include", "-isystem", headers, "-o", output),
            *(f"lib/{source}" for source in sources),
            *("-shared", "-Wl,-z,nodelete", "-pthread"),
        ]
        subprocess.run(command, cwd=self.root, check=True)
        return output

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self.scratch)
