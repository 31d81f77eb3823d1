"""With no service and no privilege, a program that asks to be traced gets its regions."""

import shutil
import signal
from pathlib import Path

import pytest
from support.c_jobs import NOBODY, PRELOAD, PROGRAMS
from support.processes import private_daemons
from support.tracer import CTL, DAEMON, wait_until
from support.traces import Trace

INIT = ["init", "", ""]
NO_CAPABILITIES = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
WAYS = {
    "ordinary user": ([], NOBODY),
    "root in a container": (NO_CAPABILITIES, {}),
    "root of a user namespace": (["unshare", "--map-root-user"], NOBODY),
}


@pytest.fixture
def job(lone_job):
    lone_job.folder.chmod(0o777)
    lone_job.data.chmod(0o777)
    lone_job.puppet = shutil.copy(PROGRAMS / "puppet-static", lone_job.folder / "puppet")
    lone_job.enabled["DFTRACER_DAEMON"] = shutil.copy(DAEMON, lone_job.folder)
    return lone_job


def run(job, *steps, **options):
    return job.run(job.puppet, *steps, complaints=1, **NOBODY, **options)


@pytest.mark.parametrize("way", WAYS)
def test_regions_and_one_line(job, way):
    launcher, user = WAYS[way]
    steps = [*INIT, "begin", "r", "tag", "k", "v", "write", "f", "end", "untouched", "0"]
    process = job.run(*launcher, job.puppet, *steps, complaints=1, settings={"RANK": 3}, **user)
    assert "only regions are recorded; the dftracerd service would add" in process.errors[0]
    assert job.paths() == [job.out / f"trace-puppet-{process.pid}.pfw.gz"]
    trace = job.trace()
    assert trace.tagged_regions == [("puppet", "r", {"level": 1, "k": "v"})]
    assert trace.story == ["r"]
    assert trace.path.stat().st_uid == user.get("user", 0)
    wait_until(lambda: not private_daemons(job.socket))


def test_children_and_their_programs_are_recorded(job):
    child = ["region", "forked", "begin", "last", "exec", job.puppet, "region", "next", "exit"]
    process = run(job, "threads", "fork", *child, "region", "parent")
    assert job.trace(process.pid).story == ["nest"] * 2400 + ["parent"]
    trace = job.finished_trace(int(process.output.split()[1]))
    assert trace.story == ["forked", "last", "next"]
    assert trace.regions[1]["args"]["unfinished"] == 1


def test_fini_completes_the_trace_and_init_begins_another(job):
    run(job, *INIT, "region", "first", "fini", "region", "no", *INIT, "region", "again")
    assert sorted(Trace(path).story for path in job.paths()) == [["again"], ["first"]]


def test_open_regions_outlive_a_killed_program(job):
    process = job.start(job.puppet, "region", "done", "begin", "open", "pause", **NOBODY)
    process.paused()
    process.send_signal(signal.SIGKILL)
    assert job.finished_trace(process.pid).tagged_regions == [
        ("puppet", "done", {"level": 1}),
        ("puppet", "open", {"level": 1, "unfinished": 1}),
    ]
    wait_until(lambda: not private_daemons(job.socket))


def test_ranks_share_one_daemon_which_refuses_what_needs_the_kernel(job):
    ranks = [job.start(job.puppet, "region", rank, "pause", **NOBODY) for rank in range(6)]
    for rank in ranks:
        rank.paused()
    assert len(private_daemons(job.socket)) == 1
    ctl = shutil.copy(CTL, job.folder)
    start = job.start(ctl, "start", "--pid", ranks[0].pid, **NOBODY)
    assert "needs root" in start.communicate()[1]
    for number, rank in enumerate(ranks):
        assert len(rank.finish()) == 1
        assert job.trace(rank.pid).story == [str(number)]


def test_a_limit_on_file_size_costs_one_line_and_no_signal(job):
    limited = ["prlimit", f"--fsize={1 << 20}", job.puppet, "region", "a"]
    process = job.run(*limited, complaints=1, **NOBODY)
    assert "regions are not recorded" in process.errors[0]


def test_io_alone_still_needs_the_service(job):
    preload = {"LD_PRELOAD": shutil.copy(PRELOAD, job.folder)}
    process = job.run("true", settings=preload, complaints=1, **NOBODY)
    assert "only root can record I/O" in process.errors[0]


def test_a_child_is_recorded_though_its_parent_has_ended_before_it_runs(job):
    process = job.start(shutil.copy(PROGRAMS / "orphan-archive", job.folder), **NOBODY)
    child = process.paused()
    job.finished_trace(process.pid)
    process.resume()
    assert job.finished_trace(child).story == ["orphaned"]


def test_a_child_under_a_filter_opens_no_socket(job):
    process = run(job, "forbid-sockets", "fork", "region", "child", "exit", "region", "parent")
    assert job.finished_trace(process.pid).story == ["parent"]


def test_init_and_fini_over_and_over_use_two_rings(job):
    process = job.start(job.puppet, *[*INIT, "region", "a", "fini"] * 5, "pause", **NOBODY)
    process.paused()
    assert Path(f"/proc/{process.pid}/maps").read_text().count("dftracer-regions") == 2
    assert [Trace(path).story for path in job.paths()] == [["a"]] * 5


def test_a_copy_of_the_library_that_is_one_too_many_says_so(job):
    puppet = shutil.copy(PROGRAMS / "puppet-archive", job.folder)
    plugin = shutil.copy(PROGRAMS / "plugin-archive.so", job.folder)
    process = job.run(puppet, *["dlopen", plugin, "dlclose"] * 8, complaints=2, **NOBODY)
    assert "too many copies" in process.errors[1]
