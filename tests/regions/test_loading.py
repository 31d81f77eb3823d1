"""No region is lost, however and whenever the library comes into a process."""

import os
import shutil
from collections import Counter

import pytest
from support.c_jobs import INCLUDE, LIB, PROGRAMS, PUPPET, SOURCES, tool
from support.tracer import wait_until
from support.traces import Trace

LIFETIME = ["constructor", "main", "exit_handler", "destructor"]
PLUGIN = ["plugin_constructor", "plugin_work"]
LIBRARY = LIB / "libdftracer.so.1"


@pytest.fixture(params=["asked", "run"])
def record(request, job):
    if request.param == "asked":
        return job.run
    return lambda *command: job.ctl("run", "-o", job.out / "trace", "-d", job.data, "--", *command)


@pytest.mark.parametrize("program", ["lifetime", "lifetime-archive", "lifetime-static"])
def test_from_the_first_constructor_to_the_last_destructor(job, record, program):
    record(PROGRAMS / program)
    assert job.trace().story == LIFETIME


def test_a_constructor_that_runs_before_ours(job, record):
    record(PROGRAMS / "lifetime-with-plugin")
    assert job.trace().story == ["plugin_constructor", *LIFETIME]


def test_straight_after_fork_and_exec(job, record):
    child = ["region", "forked", "exec", PROGRAMS / "puppet-static", "region", "spawned", "exit"]
    record(PUPPET, "fork", *child, "region", "parent", "exec", PROGRAMS / "lifetime-archive")
    stories = sorted(Trace(path).story for path in job.paths())
    assert stories == [["forked", "spawned"], ["parent", *LIFETIME]]


def test_dlopen_and_three_copies_of_the_library(job, record):
    steps = [
        word
        for plugin in ["plugin.so", "plugin-archive.so"] * 2
        for word in ("dlopen", PROGRAMS / plugin, "call", "dlclose", "region", "host")
    ]
    record(PROGRAMS / "puppet-archive", *steps)
    assert job.trace().story == [*PLUGIN, "host"] * 4


def test_dlopen_in_a_program_that_has_no_copy(job, record):
    record(PROGRAMS / "loader", PROGRAMS / "plugin.so", PROGRAMS / "plugin.so")
    assert job.trace().story == PLUGIN * 2


def test_unloading_the_only_copy_ends_nothing(job):
    job.run(PROGRAMS / "loader", PROGRAMS / "plugin-archive.so", PROGRAMS / "plugin-archive.so")
    assert [Trace(path).story for path in job.paths()] == [PLUGIN, PLUGIN]


def test_fork_from_a_threaded_program(job):
    run = job.run(PUPPET, "fork-among-threads")
    children = [Trace(path).story for path in job.paths() if f"-{run.pid}." not in path.name]
    assert children == [["nest"] * 3] * 20


def attach_and_finish(job, process):
    pid = process.paused()
    recording = job.record(pid)
    process.resume()
    process.paused()
    job.ctl("stop", recording)
    assert process.finish() == []
    return job.trace(pid).story


def test_a_library_that_was_deleted_and_replaced(job):
    copy = shutil.copy(LIBRARY, job.folder)
    steps = ["pause", "pause", "region", "r", "pause"]
    process = job.start(PUPPET, *steps, env=job.bare, settings={"LD_LIBRARY_PATH": job.folder})
    process.paused()
    os.unlink(copy)
    with open(copy, "w") as replacement:
        replacement.write("something else")
    with open(f"/proc/{process.pid}/maps") as maps:
        assert f"{copy} (deleted)" in maps.read()
    process.resume()
    assert attach_and_finish(job, process) == ["r"]


def in_container(job, name, *command):
    """Runs with the library on an overlay that only the new mount namespace has."""
    for folder in "lower", f"{name}/scratch", f"{name}/root":
        (job.folder / folder).mkdir(parents=True, exist_ok=True)
    if not (job.folder / "lower" / LIBRARY.name).exists():
        shutil.copy(LIBRARY, job.folder / "lower")
    script = f"""set -e; cd {job.folder / name}
        mount -t tmpfs none scratch; mkdir scratch/upper scratch/work
        mount -t overlay none -o lowerdir=../lower,upperdir=scratch/upper,workdir=scratch/work root
        LD_LIBRARY_PATH=$PWD/root exec "$@" """
    return ["unshare", "--mount", "sh", "-c", script, "sh", *command]


def test_attaching_to_a_library_in_a_container(job):
    command = in_container(job, "a", PUPPET, "pause", "region", "r", "pause")
    assert attach_and_finish(job, job.start(*command, env=job.bare)) == ["r"]


def test_two_containers_of_one_image_see_each_region_once(job):
    first, second = (
        job.start(*in_container(job, name, PUPPET, "pause", "threads")) for name in "ab"
    )
    first.paused()
    second.paused()
    for process in first, second:
        assert process.finish() == []
        assert Counter(job.trace(process.pid).story) == {"nest": 2400}


def test_a_program_with_its_own_pid_namespace_asks_to_be_traced(job):
    job.run("unshare", "--pid", "--fork", "--mount-proc", PUPPET, "region", "r")
    assert job.trace().story == ["r"]


def test_the_probe_is_released_with_its_last_recorded_user(job):
    copy = shutil.copy(LIBRARY, job.folder)
    settings = {"LD_LIBRARY_PATH": job.folder}
    semaphore = int(tool("readelf", "-n", copy).split("Semaphore: ")[1].split()[0], 16)
    neighbour = job.start(PUPPET, "pause", env=job.bare, settings=settings)
    neighbour.paused()

    def tracers():
        with (
            open(f"/proc/{neighbour.pid}/maps") as maps,
            open(f"/proc/{neighbour.pid}/mem", "rb", 0) as memory,
        ):
            memory.seek(
                next(int(line.split("-")[0], 16) for line in maps if str(copy) in line) + semaphore
            )
            return memory.read(2)

    shell = job.start(
        "sh", "-c", f"read _; {PUPPET} pause; read _", env=job.bare, settings=settings
    )
    job.record(shell.pid)
    shell.resume()
    shell.paused()
    assert tracers() != b"\0\0"
    shell.resume()
    wait_until(lambda: tracers() == b"\0\0")
    assert shell.finish() == []


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_a_program_that_starts_while_its_probe_is_already_set(job, linker):
    """The kernel then raises the semaphore in the first writable mapping of its page."""
    program = job.folder / "program"
    flags = [f"-fuse-ld={linker}", "-D_GNU_SOURCE", "-Wl,--gc-sections", INCLUDE]
    tool("gcc", *flags, SOURCES / "puppet.c", LIB / "libdftracer.a", "-o", program)
    first = job.start(program, "region", "first", "pause")
    first.paused()
    assert job.trace(job.run(program, "region", "second").pid).story == ["second"]
    assert first.finish() == []
    assert job.trace(first.pid).story == ["first"]
