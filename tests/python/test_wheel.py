"""The whole product from the built wheel. tests/builds has the ways to install that download."""

import ast
import re
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest
from support import installs
from support.python_jobs import WHEEL, Environment
from support.tracer import BUILD, ROOT, VENVS
from support.users import ALICE


@pytest.fixture(scope="module")
def install():
    with tempfile.TemporaryDirectory(prefix="dft-") as name:
        Path(name).chmod(0o755)
        environment = Environment(Path(name, "env"))
        environment.pip("install", "--no-deps", "--no-compile", WHEEL)
        (libraries,) = VENVS.glob("inspect/lib/python*/site-packages")
        (environment.site / "inspect.pth").write_text(str(libraries))
        yield installs.Install(Path(name, "env"), name)


def test_it_has_every_library_and_nothing_that_root_loads_by_itself(install):
    built = {path.relative_to(BUILD) for path in BUILD.glob("lib/**/*dftracer*.*")}
    lacking = {path.name for path in built if not (install.prefix / path).is_file()}
    assert lacking <= {"spank_dftracer.so"} and len(built) > 10
    with zipfile.ZipFile(WHEEL) as wheel:
        assert not [name for name in wheel.namelist() if re.search("spank|systemd", name)]


def test_it_depends_on_all_that_inspect_imports():
    imported = set()
    for source in ROOT.glob("cli/dftracer_inspect/**/*.py"):
        for node in ast.walk(ast.parse(source.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    with zipfile.ZipFile(WHEEL) as wheel:
        metadata = wheel.read(next(n for n in wheel.namelist() if n.endswith("/METADATA"))).decode()
    required = set(re.findall(r"(?m)^Requires-Dist: (\w+)[^;\n]*$", metadata))
    in_extras = set(re.findall(r"(?m)^Requires-Dist: (\w+).*; extra", metadata))
    assert required == imported - sys.stdlib_module_names - in_extras


def test_root_records_a_job_and_has_it_explained(install):
    installs.assert_explains(install, 0, install.prefix / "bin/python")


def test_the_preload_library_is_where_job_scripts_look_and_finds_the_daemon(install):
    installs.assert_preloads(install, "lib64")


def test_a_user_builds_against_the_package_and_gets_regions_with_no_service(install):
    installs.assert_links(install, install.package() / "lib64")


def test_a_user_records_through_a_service(install, service):
    through = installs.Install(install.prefix, install.scratch)
    through.socket = service.socket
    installs.assert_records(through, ALICE)
