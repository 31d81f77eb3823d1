"""bundle.py PORTABLE OUT: puts the programs' libraries and their licences in the wheel that was
built under PORTABLE, and has auditwheel check and name the result.

auditwheel could bundle them itself, but not where the installed programs would find them.
"""

from __future__ import annotations

import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

# Not under lib/, which `pip install --target` drops.
BUNDLED = "libexec/dftracer/bundled"
# Every manylinux system has it, and glibc loads it by name.
LEFT_TO_THE_SYSTEM = {"libgcc_s.so.1"}
GPL_3 = Path("/usr/share/common-licenses/GPL-3")


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def is_elf(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def needed_from(folder: Path, programs: list[Path]) -> set[Path]:
    found: set[Path] = set()
    waiting = list(programs)
    while waiting:
        names = set(output("patchelf", "--print-needed", waiting.pop()).split())
        more = {folder / name for name in names - LEFT_TO_THE_SYSTEM if (folder / name).exists()}
        waiting += more - found
        found |= more
    return found


def set_search_path(path: Path, folder: str) -> None:
    """An RPATH, unlike a RUNPATH, comes before whatever a job has put in LD_LIBRARY_PATH."""
    output("patchelf", "--force-rpath", "--set-rpath", folder, path)


def bundle_libraries(wheel: Path, tools: Path) -> set[Path]:
    # The compiler adds its own folder to each, and on another machine anyone might make that.
    for path in filter(is_elf, wheel.rglob("*")):
        output("patchelf", "--remove-rpath", path)
    (prefix,) = wheel.glob("*.data/data")
    programs = list(prefix.glob("bin/*"))
    libraries = needed_from(tools / "lib", programs)
    (prefix / BUNDLED).mkdir(parents=True)
    for library in libraries:
        copy = Path(shutil.copy(library, prefix / BUNDLED))
        output("strip", "--strip-unneeded", copy)
        set_search_path(copy, "$ORIGIN")
    for program in programs:
        set_search_path(program, f"$ORIGIN/../{BUNDLED}")
    return libraries


def packages_with(files: set[Path], tools: Path) -> list[dict[str, Any]]:
    names = {str(file.resolve().relative_to(tools.resolve())) for file in files}
    records = [json.loads(path.read_text()) for path in sorted(tools.glob("conda-meta/*.json"))]
    owners = [record for record in records if names & set(record["files"])]
    if orphans := names.difference(*(record["files"] for record in owners)):
        sys.exit(f"No package has {', '.join(sorted(orphans))}, so its licence is unknown")
    return owners


def add_licences(wheel: Path, portable: Path, libraries: set[Path]) -> None:
    tools = portable / "tools"
    (metadata,) = wheel.glob("*.dist-info")
    folder = metadata / "licenses/bundled"
    index = []
    for package in packages_with({*libraries, tools / "include/xxhash.h"}, tools):
        info = Path(package["extracted_package_dir"], "info")
        shutil.copytree(info / "licenses", folder / package["name"])
        if "LGPL-3" in package["license"]:
            shutil.copy(GPL_3, folder / package["name"])  # which the LGPL only amends
        home = json.loads((info / "about.json").read_text()).get("home", "")
        index.append(f"{package['name']} {package['version']}, {package['license']}, {home}")

    libbpf = portable / "build/libbpf"
    version = output("pkg-config", "--modversion", libbpf / "lib/pkgconfig/libbpf.pc").strip()
    uthash = (tools / "include/uthash.h").read_text()
    for name, text in {
        "libbpf": (libbpf / "source/LICENSE.BSD-2-Clause").read_text(),
        "uthash": uthash[uthash.index("/*") + 2 : uthash.index("*/")],
    }.items():
        (folder / name).mkdir()
        (folder / name / "LICENSE").write_text(text)
    index += [
        f"libbpf {version}, BSD-2-Clause, https://github.com/libbpf/libbpf",
        "uthash, BSD-1-Clause, https://github.com/troydhanson/uthash",
    ]
    (folder / "README").write_text(
        "libbpf, uthash and xxhash are compiled into the programs. The others are conda-forge's\n"
        f"builds, as shared libraries in {BUNDLED}, where you may replace them.\n"
        "Each one's source is at its address.\n\n" + "\n".join(sorted(index)) + "\n"
    )


def main(portable: Path, out: Path) -> None:
    os.environ["PATH"] += f":{portable}/tools/bin"
    (built,) = portable.glob("build/python/dist/*.whl")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        output(sys.executable, "-m", "wheel", "unpack", "--dest", scratch, built)
        (wheel,) = scratch.iterdir()
        add_licences(wheel, portable, bundle_libraries(wheel, portable / "tools"))
        output(sys.executable, "-m", "wheel", "pack", "--dest-dir", scratch, wheel)
        policy = ("--only-plat", "--plat", f"manylinux_2_28_{platform.machine()}")
        repair = (sys.executable, "-m", "auditwheel", "repair", *policy, "--wheel-dir", out)
        output(*repair, scratch / built.name)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
