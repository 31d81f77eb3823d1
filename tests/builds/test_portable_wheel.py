"""The portable wheel, in a root that has glibc 2.28, Python 3.9, and none of the build's libraries.
Its glibc is conda-forge's copy of that of RHEL 8's rebuilds."""

import os
import platform
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

from roots import IN_ROOT, ROOTS, assert_kernel_accepts
from support import installs
from support.tracer import BUILD, VENVS

(WHEEL,) = (BUILD / "packages").glob("*.whl")
POLICY = f"manylinux_2_28_{platform.machine()}"
PACKAGES = ("python=3.9", "pip", "bash", "coreutils", "util-linux", "libstdcxx")
PIP_SETTINGS = ("/etc/hosts", "/etc/resolv.conf", "/etc/pip.conf", os.environ.get("PIP_CERT", ""))
# Each bundled library's package.
OWNERS = {
    **{"libdw": "elfutils", "libelf": "elfutils", "libz": "libzlib", "libbz2": "bzip2"},
    **{"libzstd": "zstd", "libyaml": "yaml", "libsystemd": "libsystemd0", "libisal": "isa-l"},
    **{"libjansson": "jansson", "liblzma": "liblzma", "libcap": "libcap"},
}


def test_auditwheel_accepts_it() -> None:
    report = subprocess.check_output(
        [VENVS / "auditwheel/bin/auditwheel", "show", WHEEL], text=True
    )
    (minor,) = re.findall(r'platform tag: "manylinux_2_(\d+)_', " ".join(report.split()))
    assert int(minor) <= 28 and WHEEL.name.endswith(f"-cp39-abi3-{POLICY}.whl")


def test_it_has_the_licence_of_all_that_it_bundles() -> None:
    with zipfile.ZipFile(WHEEL) as wheel:
        names = "\n".join(file.filename for file in wheel.infolist() if file.file_size)
    bundled = set(re.findall(r"/libexec/dftracer/bundled/(lib[a-z0-9]+)", names))
    licensed = set(re.findall(r"/licenses/bundled/([^/\n]+)/", names))
    assert licensed == {OWNERS[name] for name in bundled} | {"libbpf", "uthash", "xxhash"}


def test_nothing_in_it_loads_from_a_folder_outside_it(tmp_path: Path) -> None:
    shutil.unpack_archive(WHEEL, tmp_path, "zip")
    files = [*tmp_path.glob("*.data/data/bin/*"), *tmp_path.rglob("*.so*")]
    sections = subprocess.check_output(["readelf", "--dynamic", *files], text=True)
    paths = set(re.findall(r"Library r\w*path: \[(.*)\]", sections))
    assert paths == {"$ORIGIN", "$ORIGIN/../libexec/dftracer/bundled"}


def make_root(root: Path) -> None:
    shutil.rmtree(root, ignore_errors=True)
    for folder in ("proc", "sys", "dev", "src", "root", "tmp", "etc"):
        (root / folder).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    create = ("micromamba", "create", "-qy", "--override-channels", "--channel", "conda-forge")
    subprocess.check_call(
        [*create, "--prefix", root / "usr", "--relocate-prefix", "/usr", *PACKAGES],
        env={**os.environ, "CONDA_OVERRIDE_GLIBC": "2.28"},
    )
    (glibc,) = BUILD.glob("portable/tools/*/sysroot/lib64")
    shutil.copytree(glibc, root / "lib64", symlinks=True)
    for name in ("libgcc_s.so.1", "libstdc++.so.6", "libz.so.1"):  # for numpy's and DuckDB's wheels
        shutil.copy(root / "usr/lib" / name, root / "lib64")
    (root / "bin").symlink_to("usr/bin")
    for path in (*PIP_SETTINGS, "/etc/ssl/certs/ca-certificates.crt"):
        if os.path.isfile(path):
            subprocess.check_call(["cp", "--dereference", "--parents", path, root])
    shutil.copy(WHEEL, root / "src")


def test_it_records_and_explains_on_glibc_2_28() -> None:
    root = ROOTS / "glibc-2.28"
    ROOTS.mkdir(mode=0o700, exist_ok=True)
    make_root(root)
    subprocess.check_call([IN_ROOT, root, "python", "-m", "venv", "/opt/env"])
    only_wheels = ("--quiet", "--only-binary", ":all:")
    subprocess.check_call([IN_ROOT, root, "/opt/env/bin/pip", "install", *only_wheels, WHEEL.name])

    install = installs.Install("/opt/env", "/tmp", root, (IN_ROOT, root))
    install.log_in(0)
    version = "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))"
    assert install.call("python", "-c", version).stdout == "glibc 2.28\n"
    assert not [
        path for name in ("libbpf*", "libdw*", "clang*") for path in root.glob(f"usr/*/{name}")
    ]
    assert_kernel_accepts(install.call("/opt/env/bin/dftracerd", "check").stdout)
    installs.assert_works_for_everyone(install)

    target = ("--no-deps", "--target", "/opt/target")
    subprocess.check_call([IN_ROOT, root, "/opt/env/bin/pip", "install", *target, WHEEL.name])
    install = installs.Install("/opt/target", "/tmp", root, (IN_ROOT, root))
    installs.assert_records_stdio(install, 0)
    shutil.rmtree(root)
