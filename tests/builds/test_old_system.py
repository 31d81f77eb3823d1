"""Debian 11 stands for a site such as RHEL 8: it has libbpf 0.3, clang 11 and the headers of Linux
5.10. The newer libbpf is the release that Debian 13 builds."""

import shutil
from collections.abc import Callable

import pytest
from roots import Root, assert_demo_records, assert_kernel_accepts
from support.tracer import BUILD

ARCHIVE = "LIBBPF_ARCHIVE=../libbpf.tar.gz"
CLANG = "CLANG=clang-16"


@pytest.fixture(scope="module")
def root(bare_root: Callable[[int, str], Root]) -> Root:
    made = bare_root(11, "old-system")
    shutil.copy(BUILD / "libbpf-trixie.tar.gz", made.path / "libbpf.tar.gz")
    made.install("clang-16")
    made.run("make", "deps-build")
    return made


def assert_has_its_own_libbpf(root: Root, daemon: str) -> None:
    libraries = root.run("ldd", daemon)
    assert "libelf" in libraries
    assert "libbpf" not in libraries
    assert_kernel_accepts(root.run(daemon, "check"))


@pytest.mark.parametrize("target", ["all", "demo", "deb", "rpm"])
def test_an_old_libbpf_is_named_before_anything_is_compiled(root: Root, target: str) -> None:
    output = root.run("make", target, CLANG, status=2)
    assert "needs libbpf 1.1 or later, and this system has 0.3" in output
    assert "LIBBPF_ARCHIVE=" in output
    assert "error:" not in output


def test_an_old_clang_is_named(root: Root) -> None:
    output = root.run("make", "-j2", ARCHIVE, status=2)
    assert "needs clang 14 or later, and clang is 11." in output


def test_the_demo_records_with_a_static_libbpf(root: Root) -> None:
    assert_demo_records(root, ARCHIVE, CLANG)
    assert_has_its_own_libbpf(root, "build/bin/dftracerd")
    output = root.run("make", "install", "PREFIX=/opt/tracer", ARCHIVE, CLANG)
    assert "LINK" not in output
    installed = [path.name for path in (root.path / "opt/tracer").rglob("*")]
    assert "dftracerd" in installed
    assert not [name for name in installed if "bpf" in name]


def test_the_deb_has_a_static_libbpf(root: Root) -> None:
    root.run("make", "deb", ARCHIVE, CLANG)
    (deb,) = (f"build/packages/{path.name}" for path in root.source.glob("build/packages/*.deb"))
    assert "libbpf" not in root.run("dpkg-deb", "--field", deb, "Depends")
    root.run("dpkg-deb", "--extract", deb, "/tmp/deb")
    assert_has_its_own_libbpf(root, "/tmp/deb/usr/bin/dftracerd")


def test_the_rpm_has_a_static_libbpf_and_its_source_rpm_the_archive(root: Root) -> None:
    root.run("make", "rpm", ARCHIVE, CLANG)
    packages = sorted(
        root.source.glob("build/packages/*.rpm"), key=lambda path: ".src." in path.name
    )
    binary, source = (f"build/packages/{path.name}" for path in packages)
    query = ("rpm", "--query", "--package")
    assert "libbpf" not in root.run(*query, "--requires", binary)
    assert "bundled(libbpf)" in root.run(*query, "--provides", binary)
    assert "LICENSE.BSD-2-Clause" in root.run(*query, "--list", binary)
    assert "libbpf" not in root.run(*query, "--requires", source)
    assert "libbpf.tar.gz" in root.run(*query, "--list", source).split()
    root.run("sh", "-c", f"mkdir /tmp/rpm && rpm2archive - <{binary} | tar -xz -C /tmp/rpm")
    assert_has_its_own_libbpf(root, "/tmp/rpm/usr/bin/dftracerd")
