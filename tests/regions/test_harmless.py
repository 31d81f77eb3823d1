"""Whatever the daemon does, the program runs on. The puppet checks errno at every step."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess

import pytest
from mock_daemon import MockDaemon, fields, frame
from support.c_jobs import NOBODY, PRELOAD, PROGRAMS, PUPPET
from support.tracer import DAEMON, Service, wait_until

WORK = [
    "init",
    "",
    "",
    "begin",
    "a",
    "tag",
    "k",
    "v",
    "write",
    "f",
    "end",
    "fini",
    "untouched",
    "0",
]
NO_DAEMON = {"DFTRACER_DAEMON": "/nonexistent"}


def test_a_program_that_is_not_enabled_is_silent_and_leaves_nothing(lone_job):
    lone_job.run(PUPPET, *WORK, env=lone_job.bare)
    for value in ["0", "false", " Off\r", "N", "no", ""]:
        lone_job.run(PUPPET, *WORK, settings={"DFTRACER_ENABLE": value, **NO_DAEMON})
    assert sorted(path.name for path in lone_job.folder.rglob("*")) == ["data", "f"]


def test_an_unrecorded_region_makes_no_syscall_and_no_allocation(lone_job):
    lone_job.run(PROGRAMS / "idle", env=lone_job.bare)


def test_one_library_serves_a_process_that_greeted_and_one_that_was_attached_to(job):
    late = job.start(PUPPET, "pause", "region", "late", env=job.bare)
    late.paused()
    early = job.start(PUPPET, "pause", "region", "early")
    early.paused()
    job.record(late.pid)
    assert early.finish() == late.finish() == []
    assert [job.finished_trace(p.pid).story for p in (early, late)] == [["early"], ["late"]]


def test_no_daemon_costs_one_line_however_many_copies_ask(lone_job):
    steps = [*WORK, "dlopen", PROGRAMS / "plugin.so", "dlopen", PROGRAMS / "plugin-archive.so"]
    for preload in ["", PRELOAD]:
        settings = {**NO_DAEMON, "LD_PRELOAD": preload}
        run = lone_job.run(PROGRAMS / "puppet-archive", *steps, settings=settings, complaints=1)
        assert "dftracerd was not found" in run.errors[0]
        assert str(lone_job.socket) in run.errors[0]


def test_a_daemon_that_cannot_run_or_dies_at_once_costs_one_line(lone_job):
    daemon = lone_job.folder / "dftracerd"
    for text, complaint in [("nonsense", "did not start"), ("#!/bin/sh\nexit 1", "has gone")]:
        daemon.write_text(text)
        daemon.chmod(0o755)
        run = lone_job.run(PUPPET, *WORK, settings={"DFTRACER_DAEMON": daemon}, complaints=1)
        assert complaint in run.errors[0]


def test_the_one_line_neither_blocks_nor_raises_sigpipe(lone_job):
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(writer, bytes(4096))
    os.set_blocking(writer, True)
    lone_job.run(PUPPET, *WORK, settings=NO_DAEMON, stderr=writer)
    os.close(reader)
    lone_job.run(PUPPET, *WORK, settings=NO_DAEMON, stderr=writer)
    os.close(writer)


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [
        (None, "has gone"),
        (b"HTTP/1.0 400 Bad Request\r\n", "cannot read"),
        (frame(b"", version=9), "cannot read"),
        (frame(fields(error="no\nway\x1b[2J", code="denied")), "dftracer: no?way?[2J"),
        (frame(fields(error="a\x9b2J\u202eb\u2066\u00e9\U000e0041")), "dftracer: a?2J?b?\u00e9?"),
        (frame(b"error=a\x9b2J\xe2\x80\0"), "dftracer: a?2J??"),
        (frame(fields(error="x" * 100000)), "dftracer: xxx"),
    ],
    ids=[
        "hang-up",
        "nonsense",
        "later-version",
        "control-characters",
        "reordering",
        "not-utf-8",
        "long",
    ],
)
def test_a_bad_reply_costs_one_line(lone_job, reply, complaint):
    with MockDaemon(lone_job.socket, lambda request: reply):
        assert complaint in lone_job.run(PUPPET, *WORK, complaints=1).errors[0]


def test_a_daemon_that_never_answers_runs_into_one_deadline(lone_job):
    with MockDaemon(lone_job.socket, lambda request: b"") as daemon:
        run = lone_job.run(PUPPET, *WORK, env=lone_job.bare, complaints=1)
    assert "does not answer" in run.errors[0]
    assert len(daemon.requests) == 1


def test_a_stopped_daemon_costs_one_line_before_or_during_a_recording(lone_job):
    with Service() as service:
        lone_job.enabled["DFTRACER_SOCKET"] = service.socket
        during = lone_job.start(PUPPET, "init", "", "", "pause", "threads", *WORK)
        during.paused()
        service.process.send_signal(signal.SIGSTOP)
        before = lone_job.start(PUPPET, "pause", *WORK)
        during.resume()
        for process in before, during:
            (line,) = process.finish()
            assert "is stopped" in line


def test_a_killed_daemon_costs_one_line(lone_job):
    with Service() as service:
        lone_job.enabled["DFTRACER_SOCKET"] = service.socket
        puppet = lone_job.start(PUPPET, "begin", "a", "tag", "k", "v", "pause", "end", "threads")
        puppet.paused()
        service.process.kill()
        service.process.wait()
        assert puppet.finish() == ["dftracer: the recording ended before this program did"]


@contextlib.contextmanager
def listening_as_nobody(name):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(name)
        os.seteuid(NOBODY["user"])
        try:
            listener.listen()
        finally:
            os.seteuid(0)
        yield listener


def test_another_users_beacon_is_told_nothing(lone_job):
    with listening_as_nobody("\0dftracerd/beacon/15") as listener:
        lone_job.run(PUPPET, env=lone_job.bare)
        with listener.accept()[0] as connection:
            assert connection.recv(100) == b""


def test_another_user_on_the_private_name_does_not_prevent_tracing(lone_job):
    def private_names():
        with open("/proc/self/net/unix") as table:
            return {line.split()[-1] for line in table if "@dftracerd/private/" in line}

    puppet = lone_job.start(PUPPET, "pause")
    puppet.paused()
    (name,) = private_names()
    puppet.finish()
    wait_until(lambda: not private_names())
    with listening_as_nobody("\0" + name[1:]) as listener:
        run = lone_job.run(PUPPET, "region", "a")
        with listener.accept()[0] as connection:
            assert connection.recv(100) == b""
    assert lone_job.trace(run.pid).story == ["a"]


def test_another_users_daemon_beside_the_program_is_not_run(lone_job):
    puppet = shutil.copy(PROGRAMS / "puppet-static", lone_job.folder)
    stray = lone_job.folder / "dftracerd"
    stray.write_text(f"#!/bin/sh\n: >{lone_job.folder}/ran")
    stray.chmod(0o755)
    os.chown(stray, NOBODY["user"], NOBODY["group"])
    lone_job.run(puppet, "region", "a", settings={"PATH": DAEMON.parent}, stderr=subprocess.DEVNULL)
    assert not (lone_job.folder / "ran").exists()
    assert lone_job.trace().story == ["a"]


def test_a_setuid_program_ignores_its_callers_variables(lone_job):
    """It falls back on the default socket, so it is given an empty /run."""
    script = f"""set -e; mount -t tmpfs none /run; cp {PROGRAMS}/puppet-static /run/puppet
        chown {NOBODY["user"]} /run/puppet; chmod u+s /run/puppet; exec /run/puppet "$@" """
    with MockDaemon(lone_job.socket, lambda request: None) as daemon:
        lone_job.run("unshare", "--mount", "sh", "-c", script, "sh", "init", "", "", "fini")
    assert daemon.requests == []
