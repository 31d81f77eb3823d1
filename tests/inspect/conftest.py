import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from dftracer_inspect import cache, engine, loader, spill, why
from dftracer_inspect.main import main
from dftracer_inspect.trace import open_trace


@pytest.fixture(scope="session")
def venvs():
    return Path(os.environ["DFTRACER_VENVS"])


@pytest.fixture
def as_large(monkeypatch):
    """Takes any trace the way of a large one: through the scanner, to disk and into a cache."""
    monkeypatch.setattr(engine, "SMALL_BYTES", 0)
    monkeypatch.setattr(loader, "LINES_PER_LESSON", 0)
    monkeypatch.setattr(spill, "LARGE_BYTES", 1)
    monkeypatch.setattr(why.calls, "MANY_CALLS", 0)
    monkeypatch.setattr(cache, "SETTLED_S", 0)


@pytest.fixture(autouse=True)
def all_as_large(request):
    """`make soak-inspect-large` sets this."""
    if os.environ.get("INSPECT_AS_LARGE"):
        request.getfixturevalue("as_large")


@pytest.fixture
def cli(capsys):
    """Runs dftracer-inspect in this process, and checks its exit status."""

    def run(*arguments, status=0):
        try:
            actual = main([str(argument) for argument in arguments])
        except SystemExit as usage:
            actual = usage.code
        out, err = capsys.readouterr()
        assert actual == status, err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def summary(cli):
    return lambda *arguments: json.loads(cli("summary", "--json", *arguments).out)


@pytest.fixture
def sql(cli):
    def query(text, *paths):
        lines = cli("sql", "--json", text, *paths).out.splitlines()
        return [tuple(json.loads(line).values()) for line in lines]

    return query


@pytest.fixture
def explain(tmp_path):
    def of(*programs):
        for program in programs:
            program.save(tmp_path)
        with open_trace([tmp_path]) as trace:
            return why.explain(trace)

    return of
