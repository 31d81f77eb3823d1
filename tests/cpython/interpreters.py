"""The interpreters that rules.mk prepares."""

import os
from pathlib import Path

import pytest
from support.tracer import BUILD

PROGRAMS = Path(__file__).parent / "programs"
NAMES = os.environ.get("DFTRACER_PYTHONS", "system embedded").split()


class Python:
    def __init__(self, name):
        self.name = name
        self.program = BUILD / "tests/cpython" / name / "python"
        self.helper = self.program.with_name("helper.so")
        self.has_gil = not name.endswith("t")

    def command(self, script, *arguments):
        return [self.program, "-I", "-B", PROGRAMS / script, self.helper, *arguments]


SYSTEM = Python("system")


def each_python(test):
    return pytest.mark.each_python(
        pytest.mark.parametrize("python", list(map(Python, NAMES)), ids=NAMES)(test)
    )
