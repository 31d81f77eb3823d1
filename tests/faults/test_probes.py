"""A library on a file system that refuses root, and so serves a uprobe only from its cache."""

import shutil

import pytest

STEPS = ("pause", "region", "r", "pause")


@pytest.fixture
def trusted(serve, user):
    return user(serve("probe_user_mounts: yes"))


def program_on(gated, user, *faults):
    for fault in faults:
        (gated.backing / fault).touch()
    shutil.copy(user.programs / "puppet-static", gated.backing)
    return gated.path / "puppet-static"


def regions(user):
    return [region["name"] for trace in user.traces() for region in trace.regions]


def attach_and_finish(user, program):
    """Returns what `start` said."""
    job = user.spawn(program, *STEPS)
    job.stdout.readline()
    started = user.ctl("start", "--pid", job.pid, "-o", "out/t", "-d", "data")
    print(file=job.stdin, flush=True)
    job.stdout.readline()
    user.ctl("stop", started.stdout.strip())
    job.communicate("\n")
    return started.stderr


def test_attach_reads_the_probes_page_as_the_user(trusted, gated):
    assert attach_and_finish(trusted, program_on(gated, trusted, ".no-root")) == ""
    assert regions(trusted) == ["r"]


def test_attach_warns_of_a_probe_that_cannot_be_set(trusted, gated):
    said = attach_and_finish(trusted, program_on(gated, trusted, ".no-root", ".uncached"))
    assert "cannot attach to libdftracer's probe" in said and regions(trusted) == []


def test_a_program_that_greets_us_needs_no_probe(trusted, gated):
    program = program_on(gated, trusted, ".no-root", ".uncached")
    result = trusted.run(program, "region", "r")
    assert regions(trusted) == ["r"] and "dftracer:" not in result.stderr


def test_the_warning_for_older_libraries_hides_no_other(alice, gated):
    env = {"DFTRACER_ENABLE": "1", "DFTRACER_LOG_FILE": "out/t", "DFTRACER_TIME_METRIC": "hours"}
    (line,) = alice.call(program_on(gated, alice), "region", "r", env=env).stderr.splitlines()
    assert regions(alice) == ["r"] and "TIME_METRIC" in line
