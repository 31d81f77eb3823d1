"""pip as a user runs it: from the wheel, from a git URL, and on machines that lack something."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest
from support import installs
from support.installs import Install
from support.tracer import BUILD, Service
from support.users import ALICE

PROGRAM = "from dftracer.python import ai, dftracer; dftracer.initialize_log(); ai.compute(int)()"
CMAKE_LISTS = """
cmake_minimum_required(VERSION 3.16)
project(regions C)
find_package(dftracer REQUIRED)
add_executable(regions regions.c)
target_link_libraries(regions dftracer)
"""


@pytest.fixture
def install() -> Iterator[Install]:
    """An empty environment, of a Python that every user can run."""
    with tempfile.TemporaryDirectory(prefix="dft-") as name:
        Path(name).chmod(0o755)
        subprocess.check_call(["/usr/bin/python3", "-m", "venv", f"{name}/env"])
        yield Install(Path(name, "env"), name)


@pytest.fixture
def source(tmp_path: Path) -> Path:
    (archive,) = (BUILD / "packages").glob("dftracerd-*.tar.gz")
    subprocess.check_call(["tar", "-xf", archive, "--strip-components=1", "-C", tmp_path])
    return tmp_path


def pip(install: Install, *words: object, status: int = 0, **variables: str) -> str:
    """With no terminal, and with none of the settings of the make that runs the tests."""
    wanted = ("PATH", "HOME", "PIP_", "CCACHE_")
    kept = {k: v for k, v in os.environ.items() if k.startswith(wanted) or "proxy" in k.lower()}
    done = subprocess.run(
        [install.prefix / "bin/pip", *map(str, words)],
        cwd="/",
        env={**kept, **variables},
        capture_output=True,
        text=True,
        start_new_session=True,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_from_a_git_url(install: Install, source: Path) -> None:
    for command in ("init", "add .", "-c user.name=test -c user.email=test@localhost commit -m."):
        subprocess.run(["git", *command.split()], cwd=source, check=True, capture_output=True)
    # As in a conda environment.
    pip(
        install, "install", "--no-cache-dir", f"git+file://{source}", BUILD="x86_64-conda-linux-gnu"
    )
    shutil.rmtree(source)
    installs.assert_works_for_everyone(install)
    backend = "from dftracer.python import create_backend; create_backend()"
    refusal = install.call(install.prefix / "bin/python", "-c", backend, status=1).stderr
    assert "pip install '.[dynamo]'" in refusal


def test_from_the_wheel_to_a_prefix_that_then_moves(install: Install) -> None:
    pip(install, "install", *BUILD.glob("python/dist/*.whl"))
    installs.assert_works_for_everyone(install)

    moved = Install(install.prefix.rename(install.scratch / "moved"), install.scratch)
    for prefix in (moved.prefix, moved.package()):
        installs.assert_links(moved, prefix / "lib")
        shutil.rmtree(moved.home / "out")
        (moved.home / "CMakeLists.txt").write_text(CMAKE_LISTS)
        cmake = shutil.which("cmake", path="/usr/bin:/usr/local/bin")
        moved.call(cmake, "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}")
        moved.call(cmake, "--build", "build")
        regions = [*["checkpoint"] * 3, "simulation"]
        installs.assert_regions_alone(moved, "build/regions", "data", regions=regions)

    moved.prefix.rename(install.prefix)
    pip(install, "uninstall", "--yes", "dftracer-ebpf")
    assert not [path for path in install.prefix.rglob("*dftracer*") if path.is_file()]


def only_a_compiler(folder: Path) -> dict[str, str]:
    folder.mkdir()
    for name in ("cc", "as", "ld"):
        (folder / name).symlink_to(f"/usr/bin/{name}")
    return {"PATH": str(folder)}


@pytest.mark.parametrize("lack", ["clang", "libjansson-dev", "make"])
def test_where_the_daemon_cannot_be_built(install: Install, source: Path, lack: str) -> None:
    variables = {
        "clang": {"CLANG": "no-such-clang"},
        "libjansson-dev": {"PKG_CONFIG_LIBDIR": str(source)},
        "make": only_a_compiler(install.scratch / "tools"),
    }[lack]
    said = [pip(install, "install", "--verbose", "--no-deps", source, **variables)]
    python, path = install.prefix / "bin/python", f"{install.prefix}/bin:/usr/bin:/bin"
    preload = install.package() / "lib64/libdftracer_preload.so"
    install.log_in(0)
    said += [
        install.call("dftracer-ctl", "run", "--", "true", status=1, PATH=path).stderr,
        install.call("dftracerd", "check", status=1, PATH=path).stderr,
        install.call(python, "-c", PROGRAM, PATH=path, **installs.ENABLED).stderr,
        install.call("true", LD_PRELOAD=preload, **installs.ENABLED).stderr,
    ]
    for words in said:
        (line,) = (line for line in words.splitlines() if "without dftracerd" in line)
        assert f" {lack}" in line and "--force-reinstall" in line

    # A site's dftracer-ctl, later in PATH, takes the script's place.
    site = install.scratch / "site"
    site.mkdir()
    shutil.copy(BUILD / "bin/dftracer-ctl", site)
    with Service(launcher=("unshare", "--net")) as service:
        install.socket = service.socket
        install.log_in(ALICE)
        run = ("dftracer-ctl", "run", "-o", "out/t", "-d", "data", "--")
        install.call(*run, python, "-c", PROGRAM, PATH=f"{path}:{site}")
        assert len(install.trace().named("compute")) == 1


def test_with_no_compiler(install: Install, source: Path) -> None:
    words = pip(install, "install", source, status=1, PATH="/nonexistent")
    assert "needs a C compiler to build, and cc is missing: install gcc" in words
