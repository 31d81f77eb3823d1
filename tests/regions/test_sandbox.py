"""A job under a seccomp allow-list, and one that has not asked to be traced."""

import signal
import socket

import pytest
from support.c_jobs import PROGRAMS, PUPPET
from support.namespaces import new_network
from support.processes import is_stopped
from support.tracer import CTL, Service, wait_until

CONFINED = PROGRAMS / "confined"
STORY = ["nest", "nest", "nest", "outer"]
LAUNCHES = pytest.mark.parametrize(
    "command", [[CONFINED], [CONFINED, CONFINED]], ids=["confines-itself", "starts-confined"]
)


@LAUNCHES
@pytest.mark.parametrize("has_neighbour", [False, True])
def test_untraced(job, command, has_neighbour):
    if has_neighbour:
        job.start(PUPPET, "pause").paused()
    process = job.start(*command, env=job.bare)
    process.paused()
    assert process.finish() == []


@LAUNCHES
def test_attached_to(job, command):
    process = job.start(*command, env=job.bare)
    process.paused()
    job.record(process.pid)
    assert process.finish() == []
    assert job.finished_trace(process.pid).story == STORY


@LAUNCHES
def test_under_run(job, command):
    run = [CTL, "run", "-q", "-o", job.out / "trace", "--"]
    process = job.start(*run, *command, env=job.bare)
    process.paused()
    assert process.finish() == []
    assert job.trace().story == STORY


def test_enabled(job):
    process = job.start(CONFINED)
    process.paused()
    assert process.finish() == []
    assert job.finished_trace(process.pid).story == STORY


def test_started_confined_by_a_launcher_that_was_attached_to(job):
    process = job.start("sh", "-c", f"read go; exec {CONFINED} {CONFINED}", env=job.bare)
    job.record(process.pid)
    process.resume()
    process.paused()
    job.ctl("start", "--pid", process.pid, "-o", job.folder / "second/trace")
    assert process.finish() == []
    assert job.finished_trace(process.pid).story == STORY


def socket_calls(job):
    log = job.folder / "log"
    steps = ["init", "", "", "region", "a", "fini"]
    job.run("strace", "-e", "socket,sendmsg,sendto,poll", "-o", log, PUPPET, *steps, env=job.bare)
    return [line.partition("(")[0] for line in log.read_text().splitlines()[:-1]]


@new_network()
def test_with_tracing_off_no_daemon_is_asked_unless_it_records_this_process(lone_job):
    assert socket_calls(lone_job) == ["socket"] * 2
    with Service() as service:
        lone_job.bare["DFTRACER_SOCKET"] = lone_job.enabled["DFTRACER_SOCKET"] = service.socket
        assert set(socket_calls(lone_job)) == {"socket"}
        lone_job.start(PUPPET, "pause").paused()
        assert set(socket_calls(lone_job)) == {"socket", "sendto"}
        assert waits_when_recorded(lone_job)
        service.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: is_stopped(service.process.pid))
        assert set(socket_calls(lone_job)) == {"socket", "sendto"}
        service.process.send_signal(signal.SIGCONT)


def waits_when_recorded(job):
    log = job.folder / "recorded-log"
    command = f"read go; exec strace -e poll -o {log} {PUPPET} region a"
    process = job.start("sh", "-c", command, env=job.bare)
    job.record(process.pid)
    process.resume()
    assert process.finish() == []
    return "poll(" in log.read_text()


@new_network()
def test_a_stranger_cannot_answer_the_roll_call_in_the_daemons_place(lone_job):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as stranger:
        stranger.bind("\0dftracerd/beacon/0")
        with Service() as service:
            lone_job.bare["DFTRACER_SOCKET"] = str(service.socket)
            assert waits_when_recorded(lone_job)
            assert "poll" not in socket_calls(lone_job)


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_one_that_outlives_its_recording(lone_job, ending):
    with Service() as service:
        lone_job.bare["DFTRACER_SOCKET"] = str(service.socket)
        process = lone_job.start("sh", "-c", f"read go; exec {CONFINED}", env=lone_job.bare)
        recording = lone_job.record(process.pid)
        process.resume()
        process.paused()
        if ending == "stop":
            lone_job.ctl("stop", recording)
        else:
            service.process.kill()
            service.process.wait()
        assert process.finish() == []


def test_one_that_starts_confined_and_enabled_can_be_told_that_its_filter_forbids_sockets(job):
    process = job.start(CONFINED, CONFINED, settings={"DFTRACER_SECCOMP_FILTERS": 0})
    process.paused()
    job.record(process.pid)
    assert process.finish() == []
    assert job.finished_trace(process.pid).story == STORY
