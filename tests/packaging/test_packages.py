"""`make install`, the deb and the rpm, unpacked into folders of the tests' own."""

import os
import re
import subprocess

import pytest
from support.tracer import BUILD, CTL, ROOT

SERVICE_FILES = {
    "bin/dftracerd",
    "bin/dftracer-ctl",
    "bin/dftracer-inspect",
    "libexec/dftracer/setup-inspect",
    "lib/systemd/system/dftracerd.service",
    "lib/systemd/system/dftracerd.socket",
    "lib/dftracer/libdftracer_markers.so",
    "lib/dftracer/libdftracer_mpi.so",
    "lib/dftracer/libdftracer_hdf5.so",
    "lib/dftracer/markers.zip",
    "lib/dftracer/spank_dftracer.so",
    "share/dftracer/plugstack.conf",
    "share/bash-completion/completions/dftracerd",
    "share/bash-completion/completions/dftracer-ctl",
    "share/bash-completion/completions/dftracer-inspect",
    "share/dftracer/dftracer-alerts.yml",
    "share/dftracer/dftracerd.yaml",
    "share/man/man1/dftracer-ctl.1",
    "share/man/man1/dftracer-inspect.1",
    "share/man/man5/dftracerd.yaml.5",
    "share/man/man8/dftracerd.8",
    "include/dftracer/dftracer.h",
    "lib/libdftracer.so.1",
}
CONFIGS = [
    "/etc/dftracer/dftracer-alerts.yml",
    "/etc/dftracer/dftracerd.yaml",
    "/etc/dftracer/plugstack.conf",
]


def output(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def make(*arguments):
    environment = {name: value for name, value in os.environ.items() if "MAKE" not in name}
    build = os.path.relpath(BUILD, ROOT)
    output("make", f"BUILD={build}", *arguments, cwd=ROOT, env=environment, umask=0o077)


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def package(pattern):
    (only,) = (BUILD / "packages").glob(pattern)
    return only


def names_of(paths):
    """Without what distributions differ in: folders, compression and documentation."""
    kept = (path for path in paths if not re.search(r"/(doc|licenses|lintian|\.build-id)/", path))
    return {os.path.basename(path).removesuffix(".gz") for path in kept}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    stage = tmp_path_factory.mktemp("stage")
    make("install", f"DESTDIR={stage}", "PREFIX=/opt/tracer")
    return stage


def test_install_stays_under_its_prefix_and_is_readable_whatever_the_umask(installed):
    prefix = installed / "opt/tracer"
    assert files_in(installed) == {f"opt/tracer/{name}" for name in files_in(prefix)}
    assert files_in(prefix) >= SERVICE_FILES
    assert {path.stat().st_mode & 0o7777 for path in prefix.rglob("*")} == {0o644, 0o755}
    unit = (prefix / "lib/systemd/system/dftracerd.service").read_text()
    assert "\nExecStart=/opt/tracer/bin/dftracerd serve\n" in unit


def test_the_installed_programs_record_from_wherever_they_are(installed, tmp_path):
    ctl = installed / "opt/tracer/bin/dftracer-ctl"
    environment = {"PATH": os.defpath, "DFTRACER_SOCKET": str(tmp_path / "none")}
    output(ctl, "run", "--", "touch", "file", cwd=tmp_path, env=environment)
    assert len(list(tmp_path.glob("trace-touch-*.pfw.gz"))) == 1


def test_inspect_names_the_admins_step_or_runs_the_users_own(installed, tmp_path):
    prefix = installed / "opt/tracer"
    command = [prefix / "bin/dftracer-inspect", "why", "a b"]
    environment = {"PATH": f"{prefix}/bin:{tmp_path}:/usr/bin:/bin"}
    refused = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert refused.returncode == 1
    assert refused.stderr.endswith(f"run {prefix}/libexec/dftracer/setup-inspect\n")
    (tmp_path / "dftracer-inspect").symlink_to("/bin/echo")
    assert output(*command, env=environment) == "why a b\n"


def test_uninstall_removes_all_that_was_installed_and_no_more(tmp_path):
    (tmp_path / "usr/local/bin").mkdir(parents=True)
    (tmp_path / "usr/local/bin/other").touch()
    make("install", f"DESTDIR={tmp_path}")
    assert "usr/local/bin/dftracerd" in files_in(tmp_path)
    make("uninstall", f"DESTDIR={tmp_path}")
    assert files_in(tmp_path) == {"usr/local/bin/other"}


def test_the_deb_is_lintian_clean():
    checks = ("--pedantic", "--fail-on", "error,warning,pedantic")
    assert output("lintian", *checks, package("*.deb")) == ""


def test_the_deb_holds_all_that_is_installed(installed, tmp_path):
    output("dpkg-deb", "--raw-extract", package("*.deb"), tmp_path)
    paths = {path for path in files_in(tmp_path) if not path.startswith("DEBIAN/")}
    assert names_of(paths) == names_of(files_in(installed))
    assert (tmp_path / "DEBIAN/conffiles").read_text().split() == CONFIGS


def test_the_rpm_holds_all_that_is_installed(installed, tmp_path):
    query = ("rpm", "--dbpath", tmp_path, "--query", "--package", package("*[0-9].rpm"))
    listing = output(*query, "--queryformat", "[%{FILEMODES:perms} %{FILENAMES}\n]")
    paths = [line.split()[1] for line in listing.splitlines() if not line.startswith("d")]
    assert names_of(paths) == names_of(files_in(installed))
    assert output(*query, "--configfiles").split() == CONFIGS
    assert "libbpf.so" in output(*query, "--requires")


def test_the_packages_have_the_programs_version():
    version = output(CTL, "--version").split()[1]
    assert output("dpkg-deb", "--field", package("*.deb"), "Version").strip() == version
    assert package("*.src.rpm").name.startswith(f"dftracerd-{version}-")
