"""Programs that ask to be traced, and programs that are attached to."""

import gzip
import os
import re
import shutil
import signal
import time

import pytest
from support.c_jobs import NOBODY, PRELOAD, PROGRAMS, PUPPET, STDIO_WRAPPER, written
from support.tracer import DAEMON, wait_until
from support.traces import Trace

INIT = ["init", "", ""]
WORK = ["begin", "r", "write", "f", "end"]
BOTH = [*written("f"), "r"]
PRELOADED = {"LD_PRELOAD": PRELOAD, "DFTRACER_INIT": "PRELOAD"}


@pytest.mark.parametrize("puppet", ["puppet", "puppet-archive"])
@pytest.mark.parametrize(
    ("settings", "steps", "story"),
    [
        ({}, [*INIT, *WORK, "fini"], BOTH),
        ({}, [*INIT, *WORK], BOTH),
        ({"DFTRACER_INIT": "PRELOAD"}, [*INIT, *WORK], BOTH),
        ({}, ["init-no-bind", *WORK, "fini"], ["r"]),
        ({}, WORK, ["r"]),
        ({}, [*INIT, *WORK, "fini-in-handler"], BOTH),
        ({}, [*WORK, *INIT, *WORK], ["r", *BOTH]),
        (PRELOADED, WORK, written("f")),
        (PRELOADED, [*INIT, *WORK, "fini"], BOTH),
        (PRELOADED, [*WORK, *INIT, *WORK], written("f") + BOTH),
        ({}, [*INIT, *WORK, "fini", *WORK, "fini"], BOTH),
        ({}, [*INIT, *WORK, "fini", "dlopen", PROGRAMS / "plugin-archive.so", "call"], BOTH),
    ],
)
def test_mode(job, puppet, settings, steps, story):
    run = job.run(PROGRAMS / puppet, *steps, settings=settings)
    assert job.paths() == [job.out / f"trace-{puppet}-{run.pid}.pfw.gz"]
    assert job.trace().story == story


def test_init_goes_on_in_a_file_that_has_already_begun(job):
    process = job.start(PUPPET, *WORK, "pause", *INIT, *WORK)
    process.paused()
    wait_until(job.paths)
    assert process.finish() == []
    assert job.trace().story == ["r", *BOTH]


def test_preload_traces_a_program_that_knows_nothing_of_us(job):
    job.run("env", "mkdir", "folder", settings=PRELOADED)
    assert job.trace().story == ["mkdir folder"]


def test_yaml_can_enable_tracing(job):
    yaml = job.folder / "settings.yaml"
    settings = {"DFTRACER_CONFIGURATION": yaml}
    for enable, count in [("False", 0), ("True", 1)]:
        yaml.write_text(
            f"enable: {enable}\ntracer:\n  log_file: {job.out}/y\n  data_dirs: {job.data}\n"
        )
        job.run(PUPPET, *INIT, *WORK, env=job.bare, settings=settings)
        assert len(job.paths()) == count
    assert job.trace().story == BOTH


def test_init_names_the_log_and_adds_data_dirs(job):
    (job.folder / "more").mkdir()
    log = job.out / "exact.pfw.gz"
    job.run(PUPPET, "init", log, job.folder / "more", *WORK, "write", "../more/g", "write", "../h")
    assert job.paths() == [log]
    assert job.trace().story == BOTH + written("g")


@pytest.mark.parametrize("enabled", [False, True])
def test_settings_made_in_main_count(job, enabled):
    settings = {"ENABLE": 1, "LOG_FILE": job.out / "late", "DATA_DIR": job.data}
    steps = [
        word for name, value in settings.items() for word in ("setenv", f"DFTRACER_{name}={value}")
    ]
    run = job.run(PUPPET, *steps, *INIT, *WORK, env=job.enabled if enabled else job.bare)
    assert job.paths() == [job.out / f"late-puppet-{run.pid}.pfw.gz"]
    assert job.trace().story == BOTH


def test_main_can_turn_io_off_before_init(job):
    job.run(PUPPET, "setenv", "DFTRACER_DISABLE_IO=1", *INIT, *WORK, *INIT, *WORK)
    assert job.trace().story == ["r", "r"]


def test_main_can_turn_tracing_off_before_init_and_on_again(job):
    off = ["setenv", "DFTRACER_ENABLE=0", *INIT, *WORK, *INIT, *WORK]
    job.run(PUPPET, *off)
    assert job.paths() == []
    job.run(PUPPET, *off, "setenv", "DFTRACER_ENABLE=1", *INIT, *WORK)
    assert job.trace().story == BOTH


@pytest.mark.parametrize("shift", [1000, -5])
def test_a_shifted_clock_is_made_up_for(job, shift):
    job.run("unshare", "--time", f"--monotonic={shift}", "--fork", PUPPET, *INIT, *WORK)
    trace = job.trace()
    assert trace.story == BOTH
    *calls, region = (e for e in trace.events if "path" in e or e["name"] == "r")
    assert region["ts"] <= calls[0]["ts"] <= calls[-1]["ts"] <= region["ts"] + region["dur"]


def test_a_shifted_clock_is_reported_where_there_is_no_ring(job):
    command = ["unshare", "--time", "--monotonic=1000", "--fork", PROGRAMS / "stdio_calls"]
    process = job.start(*command, settings={"LD_PRELOAD": f"{STDIO_WRAPPER} {PROGRAMS}/plugin.so"})
    assert "time namespace" in process.communicate()[1]


def test_in_a_recorded_process_a_named_log_takes_the_regions(job):
    log = job.out / "regions.pfw"
    run = job.run(PUPPET, "init", log, "", *WORK, settings=PRELOADED)
    assert Trace(log).story == ["r"]
    assert job.trace(run.pid).story == written("f")


def test_init_joins_a_recording_without_any_variable(job):
    log = job.out / "regions.pfw"
    job.ctl("run", "-o", job.out / "t", "-d", job.data, "--", PUPPET, "init", log, "", *WORK)
    assert [Trace(path).story for path in job.paths()] == [["r"], written("f")]


def test_fini_completes_the_trace_and_init_begins_another(job):
    puppet = job.start(
        PUPPET, *INIT, *WORK, "fini", "pause", "region", "no", *INIT, "region", "again"
    )
    puppet.paused()
    assert job.trace().story == BOTH
    assert puppet.finish() == []
    assert sorted(Trace(path).story for path in job.paths()) == [["again"], BOTH]


def test_fini_in_one_process_leaves_the_others_recorded(job):
    run = job.run(PUPPET, *INIT, "fork", "region", "child", "fini", "exit", *WORK)
    assert job.trace(int(run.output.split()[1])).story == ["child"]
    assert job.trace(run.pid).story == BOTH


def test_the_trace_holds_what_exit_flushes_and_exit_waits_for_no_reader(job):
    # From glibc 2.38 exit itself waits for the reader, with or without us.
    glibc = tuple(map(int, os.confstr("CS_GNU_LIBC_VERSION").split()[1].split(".")))
    reader = ["hold-a-stream"] if glibc < (2, 38) else []
    job.run(PUPPET, *INIT, *reader, "unflushed", "f")
    assert job.trace().story == ["open f", "write f"]
    assert (job.data / "f").read_text() == "hello"


def test_an_ordinary_user_gets_a_trace_of_their_own(job):
    puppet = shutil.copy(PROGRAMS / "puppet-static", job.folder)
    job.folder.chmod(0o777)
    job.data.chmod(0o777)
    job.run(puppet, *INIT, *WORK, **NOBODY)
    assert job.trace().story == BOTH
    assert job.trace().path.stat().st_uid == NOBODY["user"]


ATTACHED = ["region", "missed", "begin", "open", "pause", *WORK, "tag", "k", "v", "end", "pause"]


def check_attached(trace, attach_began):
    assert trace.story == [*BOTH, "open"]
    assert trace.tagged_regions == [
        ("puppet", "r", {"level": 2}),
        ("puppet", "open", {"level": 1, "k": "v", "clipped": 1}),
    ]
    inner, clipped = trace.regions
    assert attach_began * 1e6 <= clipped["ts"] <= inner["ts"]


@pytest.mark.parametrize("puppet", ["puppet", "puppet-static", "puppet-ringless"])
def test_start_turns_regions_on_and_stop_turns_them_off(job, puppet):
    process = job.start(PROGRAMS / puppet, *ATTACHED, "region", "late", env=job.bare)
    process.paused()
    began = time.time()
    recording = job.record(process.pid)
    process.resume()
    process.paused()
    job.ctl("stop", recording)
    assert process.finish() == []
    check_attached(job.trace(), began)


def test_attach_turns_regions_on_and_is_found_by_its_beacon(job):
    elsewhere = {"DFTRACER_SOCKET": job.folder / "none"}
    steps = [*ATTACHED, "fork", "dlopen", PROGRAMS / "plugin-archive.so", "exit"]
    process = job.start(PUPPET, *steps, env=job.bare, settings=elsewhere)
    process.paused()
    began = time.time()
    options = ["-o", job.out / "trace", "-d", job.data]
    daemon = job.start(DAEMON, "attach", process.pid, *options, env=job.bare, settings=elsewhere)
    assert "attached" in daemon.stderr.readline()
    process.resume()
    process.paused()
    assert process.finish() == []
    assert daemon.wait(timeout=30) == 0
    check_attached(job.trace(process.pid), began)
    assert sorted(Trace(path).story[-1] for path in job.paths()) == ["open", "plugin_constructor"]


def test_a_region_begun_while_only_a_neighbour_was_recorded_is_clipped(job):
    neighbour = job.start(PUPPET, "pause")
    neighbour.paused()
    process = job.start(PUPPET, *ATTACHED, env=job.bare)
    process.paused()
    began = time.time()
    recording = job.record(process.pid)
    process.resume()
    process.paused()
    job.ctl("stop", recording)
    check_attached(job.trace(), began)


def test_fini_after_a_late_attach_completes_the_trace(job):
    process = job.start(PUPPET, "pause", *WORK, "fini", "pause", env=job.bare)
    process.paused()
    job.record(process.pid)
    process.resume()
    process.paused()
    assert job.trace().story == BOTH


def test_stopping_one_recording_leaves_another_on_the_same_library(job):
    first, second = (
        job.start(PUPPET, *["pause", "region", "r"] * 2, "pause", env=job.bare) for _ in "12"
    )
    recordings = []
    for process in first, second:
        process.paused()
        recordings.append(job.record(process.pid))
    for recording in recordings:
        for process in first, second:
            process.resume()
            process.paused()
        job.ctl("stop", recording)
    assert job.trace(first.pid).story == ["r"]
    assert job.trace(second.pid).story == ["r", "r"]


def test_regions_outlive_a_killed_program(job):
    process = job.start(PUPPET, *INIT, *WORK, "pause")
    process.paused()
    process.send_signal(signal.SIGKILL)
    assert job.finished_trace(process.pid).story == BOTH


def test_a_process_that_makes_no_syscall_has_its_rank_and_command(job):
    process = job.start(PUPPET, "spin", env=job.bare, settings={"RANK": 3})
    process.paused()
    recording = job.record(process.pid)
    wait_until(job.paths)
    job.ctl("stop", recording)
    text = gzip.decompress(job.trace().path.read_bytes()).decode()
    assert f'"{PUPPET};spin"' in text
    assert re.search(r'"name":"rank","value":"?3\b', text)
