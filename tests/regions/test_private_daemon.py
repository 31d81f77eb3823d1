"""With no service, a privileged program gets a daemon of its own."""

import os
import re
import signal
from pathlib import Path

import pytest
from support.c_jobs import INCLUDE, PRELOAD, PUPPET, SHARED, SOURCES, tool, written
from support.processes import private_daemons
from support.tracer import wait_until

WORK = ["init", "", "", "begin", "r", "write", "f", "end"]
BOTH = [*written("f"), "r"]


@pytest.mark.parametrize(
    ("ending", "settings"),
    [(["fini"], {}), ([], {"LD_PRELOAD": PRELOAD}), ([], {"DFTRACER_BPF_VARIANT": "portable"})],
)
def test_the_trace_is_complete_at_exit_and_the_daemon_leaves(lone_job, ending, settings):
    lone_job.run(PUPPET, *WORK, *ending, settings=settings)
    assert lone_job.trace().story == BOTH
    wait_until(lambda: not private_daemons(lone_job.socket))


def test_the_program_sees_no_child_and_the_daemon_holds_nothing_of_the_job(lone_job):
    def prepare():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD, signal.SIGUSR2])
        signal.signal(signal.SIGWINCH, signal.SIG_IGN)
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

    with open(lone_job.data / "held", "w") as held:
        puppet = lone_job.start(
            *[PUPPET, "untouched", 1, "pause"],
            settings={"LD_PRELOAD": PRELOAD, "SECRET": "1"},
            pass_fds=[held.fileno()],
            preexec_fn=prepare,
        )
    puppet.paused()
    (pid,) = private_daemons(lone_job.socket)
    daemon = Path(f"/proc/{pid}")
    status = dict(re.findall(r"(\w+):\s+(.*)", (daemon / "status").read_text()))
    # Not readlink, which fails on a descriptor that the daemon has just closed.
    descriptors = {int(link.name): os.path.realpath(link) for link in (daemon / "fd").iterdir()}

    assert [descriptors[fd] for fd in range(3)] == ["/dev/null"] * 3
    assert held.name not in descriptors.values()
    assert os.readlink(daemon / "cwd") == "/"
    assert int(status["PPid"]) != puppet.pid
    assert not int(status["SigIgn"], 16) >> (signal.SIGWINCH - 1) & 1
    assert not int(status["SigBlk"], 16) >> (signal.SIGUSR2 - 1) & 1
    assert os.sched_getaffinity(pid) >= os.sched_getaffinity(0)
    assert not re.search(b"LD_PRELOAD|SECRET", (daemon / "environ").read_bytes())
    assert puppet.finish() == []


def test_a_program_with_no_standard_streams(lone_job):
    lone_job.run("sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", PUPPET, *WORK)
    assert lone_job.trace().story == BOTH


def test_ranks_that_start_together_share_one_daemon(lone_job):
    ranks = [lone_job.start(PUPPET, *WORK, "pause", "region", "last") for _ in range(8)]
    for rank in ranks:
        rank.paused()
    assert len(private_daemons(lone_job.socket)) == 1
    for rank in ranks:
        assert rank.finish() == []
        assert lone_job.trace(rank.pid).story == [*BOTH, "last"]
    wait_until(lambda: not private_daemons(lone_job.socket))


def test_a_child_that_outlives_the_program_stays_recorded(lone_job):
    script = f"exec 3<&0; {PUPPET} pause write f <&3 &"
    shell = lone_job.start("bash", "-c", script, settings={"LD_PRELOAD": PRELOAD})
    child = shell.paused()
    assert shell.wait(timeout=30) == 0
    shell.resume()
    assert lone_job.finished_trace(child).story == written("f")
    wait_until(lambda: not private_daemons(lone_job.socket))


def test_run_finds_regions_through_its_private_daemon(lone_job):
    lone_job.ctl("run", "-o", lone_job.out / "t", "-d", lone_job.data, "--", PUPPET, *WORK[3:])
    assert lone_job.trace().story == BOTH


def test_a_sanitized_program_can_start_one(lone_job):
    program = lone_job.folder / "program"
    tool("gcc", "-fsanitize=address,undefined", INCLUDE, SOURCES / "api.c", *SHARED, "-o", program)
    lone_job.run(program)
    assert lone_job.trace().story[0] == "function_macros"
