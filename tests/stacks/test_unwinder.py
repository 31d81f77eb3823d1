"""Who unwinds, and what becomes of events when that goes wrong."""

import contextlib
import os
import re
import select
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from support.tracer import wait_until
from support.users import ALICE, TEAM

from .frames import FLAGS, chain, naps, sleeps, stack_of
from .test_processes import begin, finish, in_plugin

NOBODY = 65534


def unwinders(service):
    """{pid: its status}"""
    found = {}
    for children in Path(f"/proc/{service.process.pid}/task").glob("*/children"):
        try:
            for pid in children.read_text().split():
                lines = Path(f"/proc/{pid}/status").read_text().splitlines()
                found[int(pid)] = {line.split(":")[0]: line.split()[1:] for line in lines}
        except (FileNotFoundError, ProcessLookupError):
            continue
    return {pid: each for pid, each in found.items() if each["Name"] == ["dftracerd-stack"]}


def end_stopped(pidfd):
    with contextlib.suppress(ProcessLookupError):
        signal.pidfd_send_signal(pidfd, signal.SIGKILL)
    os.close(pidfd)


def step(job):
    print(file=job.stdin)
    job.stdout.readline()


def naps_so_far(who, count):
    return wait_until(lambda: len(found := naps(*who.traces(complete=False))) >= count and found)


@pytest.fixture
def own_service(serve):
    return serve()


def test_it_runs_as_the_jobs_user_and_never_as_root(own_service, user, built):
    root, alice = user(own_service, 0), user(own_service, groups=[TEAM])
    os.chown(built / "chain", 0, TEAM)
    (built / "chain").chmod(0o750)
    jobs = [who.spawn(built / "chain", "line", "nap", "line") for who in (alice, root)]
    for job in jobs:
        job.stdout.readline()
        root.start(job.pid, FLAGS)
        step(job)
    assert naps_so_far(root, 2) == [chain("nap")] * 2
    found = sorted(
        (each["Uid"], each["Groups"], int(each["CapPrm"][0], 16), each["NoNewPrivs"])
        for each in unwinders(own_service).values()
    )
    assert found == [([f"{ALICE}"] * 4, [f"{TEAM}"], 0, ["1"]), ([f"{NOBODY}"] * 4, [], 0, ["1"])]
    root.ctl("stop", "--all")
    wait_until(lambda: not unwinders(own_service))


def test_it_gains_the_groups_of_a_later_process(own_service, user, built):
    alone, in_team = user(own_service), user(own_service, groups=[TEAM])
    private = Path(shutil.copy(built / "chain", alone.data))
    os.chown(private, 0, TEAM)
    private.chmod(0o750)
    for who, program in (alone, built / "chain"), (in_team, private):
        job, _ = begin(who, program, "line", "nap", "line")
        step(job)
        assert naps_so_far(who, 1) == [chain("nap")]


def test_it_is_bounded_by_the_users_limit_and_dies_with_the_daemon(serve, user, built, stack):
    service = serve("limits: {memory: 256M}")
    alice = user(service)
    step(begin(alice, built / "chain", "line", "nap", "line")[0])
    assert naps_so_far(alice, 1) == [chain("nap")]
    (pid,) = unwinders(service)
    assert re.search(rf"data size +{256 << 20} ", Path(f"/proc/{pid}/limits").read_text())
    stack.callback(end_stopped, pidfd := os.pidfd_open(pid))
    os.kill(pid, signal.SIGSTOP)
    service.process.kill()
    assert select.select([pidfd], [], [], 30)[0]


def test_a_process_that_forbids_looking_shows_its_stack_to_root_alone(alice, root, built):
    job, recording = begin(alice, built / "chain", "line", "nap", "line", "secret", "nap", "line")
    roots = root.start(job.pid, FLAGS)
    step(job)
    naps_so_far(alice, 1)  # by then the daemon has read its mappings
    step(job)
    naps_so_far(root, 2)
    assert finish(alice, job, recording) == [chain("nap"), None]
    root.ctl("stop", roots, status=None)
    assert naps(*root.traces()) == [chain("nap")] * 2


def test_a_stopped_unwinder_holds_up_only_stacks(own_service, user, built, stack):
    alice = user(own_service)
    job, recording = begin(alice, built / "chain", "line", "nap", "line", "nap", "save", "line")
    step(job)
    naps_so_far(alice, 1)
    (pid,) = unwinders(own_service)
    stack.callback(end_stopped, os.pidfd_open(pid))
    os.kill(pid, signal.SIGSTOP)
    step(job)
    (trace,) = wait_until(lambda: [t for t in alice.traces(complete=False) if t.named("pwrite")])
    assert len(naps(trace)) == 1
    assert finish(alice, job, recording) == [chain("nap"), None]
    trace = alice.trace()
    assert [stack_of(trace, event) for event in trace.named("write")] == [None]
    assert (len(trace.named("pwrite")), trace.lost) == (1000, 0)


def test_a_killed_unwinder_is_replaced(own_service, user, built):
    def has_stack_again():
        step(job)
        return naps_so_far(alice, len(before) + 1)[-1] == chain("nap")

    alice = user(own_service)
    job, _ = begin(alice, built / "chain", "line", *["nap", "line"] * 4000)
    step(job)
    before = naps_so_far(alice, 1)
    (pid,) = unwinders(own_service)
    os.kill(pid, signal.SIGKILL)
    wait_until(has_stack_again)
    assert set(unwinders(own_service)) - {pid}


def test_a_library_on_a_hung_mount_costs_only_its_own_frames(alice, built, gated):
    shutil.copy(built / "libfirst.so", gated.backing)
    words = ("load", gated.path / "libfirst.so", "plugin", "line", "plugin", "nap", "line")
    job, recording = begin(alice, built / "chain", *words, stderr=subprocess.DEVNULL)
    with gated.hanging():
        step(job)
        found = naps_so_far(alice, 2)
    assert found == [["...", "?? (libfirst.so)", in_plugin("first")[-1]], chain("nap")]
    assert finish(alice, job, recording) == found


def test_snapshots_leave_a_small_ring_to_the_events(serve, user, built):
    service = serve(arguments=("--ring-size", "1M"))
    alice = user(service)
    words = ("line", "nap", "line", *["nap"] * 99, "save", "line")
    job, recording = begin(alice, built / "chain", *words)
    step(job)
    naps_so_far(alice, 1)  # by then the daemon has read its mappings
    service.process.send_signal(signal.SIGSTOP)
    step(job)
    service.process.send_signal(signal.SIGCONT)
    print(file=job.stdin)
    assert job.wait(30) == 0
    warnings = alice.ctl("stop", recording).stderr
    trace = alice.trace()
    found, missing = naps(trace), sum("stack_missing" in e["args"] for e in trace.events)
    assert f"warning: {missing} of " in warnings
    assert (len(sleeps(trace, "clock_nanosleep")), len(trace.named("pwrite"))) == (100, 1000)
    assert (found[1], found[-1], trace.lost) == (chain("nap"), None, 0)
