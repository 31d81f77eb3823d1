"""The README's two commands, on a Debian that has only make."""

import re
from collections.abc import Callable

import pytest
from roots import Root, assert_demo_records, assert_kernel_accepts

pytestmark = pytest.mark.parametrize("release", [12, 13])


def start_with_make_alone(root: Root, release: int) -> None:
    assert (root.path / "etc/debian_version").read_text().startswith(f"{release}.")
    programs = {path.name for path in (root.path / "usr/bin").iterdir()}
    assert programs & {"make", "cc", "gcc", "clang", "python3", "pkg-config"} == {"make"}
    assert not list((root.path / "var/lib/apt/lists").glob("*Packages*"))
    assert "not found" not in assert_demo_records(root, "WERROR=1")
    assert_kernel_accepts(root.run("build/bin/dftracerd", "check"))


def test_make_demo(bare_root: Callable[[int, str], Root], release: int) -> None:
    root = bare_root(release, f"demo-{release}")
    start_with_make_alone(root, release)


def test_make_demo_and_make_test(bare_root: Callable[[int, str], Root], release: int) -> None:
    root = bare_root(release, f"test-{release}")
    start_with_make_alone(root, release)
    count = root.run("make", "test", "WERROR=1").splitlines()[-1]
    assert re.fullmatch(r"[1-9]\d* passed, 0 failed(, \d+ skipped)?", count)
