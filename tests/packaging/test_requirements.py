"""A build that lacks something says what. `make soak-libbpf` meets a real old system."""

import os
import subprocess
import tarfile
from pathlib import Path

import pytest
from support.tracer import ROOT


def failed_build(folder: Path, *variables: str, **environment: str) -> str:
    result = subprocess.run(
        ["make", f"BUILD={folder / 'build'}", *variables],
        cwd=ROOT,
        env={"PATH": os.environ["PATH"], **environment},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 2
    assert "error:" not in result.stderr
    return result.stderr


@pytest.mark.parametrize("version", ["0.5.0", "1.0.1"])
def test_an_old_libbpf(tmp_path: Path, version: str) -> None:
    (tmp_path / "libbpf.pc").write_text(f"Name: libbpf\nDescription: old\nVersion: {version}\n")
    words = failed_build(tmp_path, PKG_CONFIG_PATH=str(tmp_path))
    assert f"needs libbpf 1.1 or later, and this system has {version}." in words
    assert "LIBBPF_ARCHIVE=" in words


def test_all_that_is_missing_is_named_at_once(tmp_path: Path) -> None:
    words = failed_build(tmp_path, "CLANG=no-such-clang", PKG_CONFIG_LIBDIR=str(tmp_path))
    assert (
        "lacks no-such-clang, jansson, libbpf, libdw, libelf, libsystemd, yaml-0.1, zlib." in words
    )
    named = words.split("apt install ")[1].splitlines()[0].split()
    assert len(named) == 8
    assert set(named) <= set((ROOT / "packaging/deps/build.apt").read_text().split())


@pytest.mark.parametrize("name", ["missing.tar.gz", "other.tar.gz", "."])
def test_an_archive_that_is_not_libbpf(tmp_path: Path, name: str) -> None:
    with tarfile.open(tmp_path / "other.tar.gz", "w:gz") as archive:
        archive.add(ROOT / "LICENSE", "other-1.0/LICENSE")
    words = failed_build(tmp_path, f"LIBBPF_ARCHIVE={tmp_path / name}")
    assert f"{tmp_path / name} is no archive of libbpf's source" in words


def test_no_compiler(tmp_path: Path) -> None:
    words = failed_build(tmp_path, "CC=no-such-cc")
    assert "lacks no-such-cc" in words and "apt install gcc" in words
