"""`make lint-dependencies`, on small trees that break its rules."""

import subprocess
import sys

import pytest
from support.tracer import ROOT

LINT = ROOT / "tests/lint"
INSPECT = "cli/dftracer_inspect"
SOUND = {
    "daemon/main.c": '#include "agent/main.h"\n#include "lib/base/text.h"',
    "daemon/agent/main.h": '#include "bpf/layer_table.h"\n#include <stdio.h>',
    "daemon/control/server.c": '#include "server.h"\n#include "bpf/records.h"',
    "daemon/control/server.h": "",
    "bpf/layer_table.h": "",
    "bpf/records.h": "",
    "lib/base/text.h": "",
    f"{INSPECT}/__init__.py": "",
    f"{INSPECT}/main.py": "import os\nfrom . import Error, units",
    f"{INSPECT}/units.py": "from . import Error",
}


def lint(folder, files, table=LINT / "dependencies.txt"):
    for name, text in {**SOUND, **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    command = [sys.executable, LINT / "dependencies.py", table]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == bool(result.stderr)
    return result.stderr.splitlines()


def test_a_sound_tree_passes(tmp_path):
    assert lint(tmp_path, {}) == []


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("daemon/serve.c", '#include "agent/main.h"', "uses daemon/agent/main.h"),
        ("daemon/output/a.c", '#include "../control/server.h"', "uses daemon/control/server.h"),
        ("daemon/agent/a.c", '#include "bpf/records.h"', "uses bpf/records.h"),
        ("cli/ctl/a.c", "#  include <daemon/control/server.h>", "uses daemon/control/server.h"),
        ("lib/a.c", '#include "base/text.h"', "uses lib/base/text.h"),
        ("daemon/new/a.c", "", "is in no part"),
        (f"{INSPECT}/units.py", "def late():\n    from .main import run", "in a circle"),
        (f"{INSPECT}/__init__.py", "import dftracer_inspect.units", "in a circle"),
    ],
)
def test_each_kind_of_use_is_judged(tmp_path, name, text, said):
    (found,) = lint(tmp_path, {name: text})
    assert said in found


def test_a_source_and_its_header_are_one_module(tmp_path):
    files = {"lib/a.c": '#include "b.h"', "lib/a.h": "", "lib/b.c": '#include "a.h"', "lib/b.h": ""}
    assert lint(tmp_path, files) == ["modules use each other in a circle: lib/a -> lib/b -> lib/a"]


def test_the_table_may_not_allow_a_circle(tmp_path):
    assert lint(tmp_path, {"table": "cli: lib\nlib: cli"}, "table") == [
        "the table has a circle: cli -> lib -> cli"
    ]
