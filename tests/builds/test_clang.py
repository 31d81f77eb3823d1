"""The newest clangs that there are build programs that the kernel accepts."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest
from roots import Root, assert_demo_records, assert_kernel_accepts
from support.tracer import ROOT


def clang_that_built(build: Path) -> int:
    (path,) = build.glob("obj/bpf/*/tracer_modern.debug.o")
    (version,) = re.findall(rb"clang version (\d+)", path.read_bytes())
    return int(version)


def test_that_of_debian_13_and_its_backports(bare_root: Callable[[int, str], Root]) -> None:
    root = bare_root(13, "clang")
    sources = root.path / "etc/apt/sources.list"
    release = sources.read_text()
    sources.write_text(release + release.replace(" trixie ", " trixie-backports "))
    root.run("apt-get", "-qq", "--error-on=any", "update")
    versions = re.findall(r"^clang-(\d+)$", root.run("apt-cache", "pkgnames", "clang-"), re.M)
    newest = max(map(int, versions))
    root.install("--target-release", "trixie-backports", f"clang-{newest}")
    assert_demo_records(root, "WERROR=1", f"CLANG=clang-{newest}")
    assert clang_that_built(root.source / "build") == newest >= 22
    assert_kernel_accepts(root.run("build/bin/dftracerd", "check"))


@pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba")
def test_that_of_conda_forge_with_this_machines_libbpf(tmp_path: Path) -> None:
    prefix, build = tmp_path / "conda", tmp_path / "build"
    channel = ("--override-channels", "--channel", "conda-forge")
    subprocess.check_call(["micromamba", "create", "-qy", "--prefix", prefix, *channel, "clang"])
    daemon = build / "bin/dftracerd"
    subprocess.check_call(
        ["make", "-j2", f"BUILD={build}", f"CLANG={prefix}/bin/clang", "WERROR=1", daemon],
        cwd=ROOT,
        env={"PATH": os.environ["PATH"]},
    )
    assert clang_that_built(build) >= 22
    assert_kernel_accepts(subprocess.check_output([daemon, "check"], text=True))
