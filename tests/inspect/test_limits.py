"""dftracer-inspect under the resource limits of a login node."""

import resource
import subprocess
import sys

import pytest
from pfw import reader

LIMITS = {"-v": resource.RLIMIT_AS, "-d": resource.RLIMIT_DATA}


def limited(flag, mebibytes, *arguments):
    return subprocess.run(
        [sys.executable, "-m", "dftracer_inspect", *arguments],
        preexec_fn=lambda: resource.setrlimit(LIMITS[flag], (mebibytes << 20,) * 2),
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize(
    "flag, mebibytes", [("-v", 100), ("-v", 512), ("-v", 700), ("-v", 900), ("-d", 60), ("-d", 256)]
)
def test_a_tight_limit_gives_the_answer_or_is_named(tmp_path, flag, mebibytes):
    # Without -q, a busy machine adds a line of progress.
    result = limited(flag, mebibytes, "summary", "-q", reader().save(tmp_path))
    if result.returncode == 0:
        assert "\n20 events" in result.stdout
    else:
        (line,) = result.stderr.splitlines()
        assert result.returncode == 1
        assert f"limited to {mebibytes} MiB of" in line
        assert f"(ulimit {flag})" in line


def test_a_query_that_outgrows_the_limit_names_it(tmp_path):
    query = "SELECT len(list(range)) FROM range(1000000000)"
    result = limited("-v", 2048, "sql", "-q", "--memory", "64G", query, reader().save(tmp_path))
    assert result.returncode == 1
    assert "limited to 2 GiB of address space (ulimit -v)" in result.stderr
    assert "--memory" not in result.stderr
