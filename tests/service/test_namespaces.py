"""Callers in containers name pids and paths as they see them, and pids come round again."""

import os
import signal

import pytest
from support.processes import children_of
from support.traces import load_traces, writes
from support.users import ALICE, BOB, Puppet, become


@pytest.fixture
def container(user, service):
    """Makes pid and mount namespaces. Returns the command that enters them, and their pid 1."""

    def make():
        root = user(service, 0)
        root.launcher = ("unshare", "--pid", "--mount-proc", "--fork", "--kill-child")
        (first,) = children_of(root.puppet().process.pid)
        return ("nsenter", "--target", str(first), "--pid", "--mount"), first

    return make


def move_in(user, enter):
    user.enter(*enter, "env", "--chdir", user.folder)


def spawn_with_pid(user, enter, pid):
    script = f'echo {pid - 1} > /proc/sys/kernel/ns_last_pid; cd {user.folder}; "$@"; true'
    command = (*enter, "sh", "-c", script, "sh", *become(user.uid), user.programs / "puppet")
    puppet = Puppet(user.spawn(*command))
    assert puppet.pid == pid
    return puppet


def test_a_caller_in_a_pid_namespace_names_and_sees_its_own_pids(container, user, service):
    outside = user(service).puppet()
    twins = []
    for _ in range(2):
        alice, (enter, _) = user(service), container()
        move_in(alice, enter)
        twins.append((alice, spawn_with_pid(alice, enter, 40)))
    (other, twin), (alice, puppet) = twins
    assert "no such process" in alice.refused("start", "--pid", outside.pid)

    recording = alice.start(40, ("-o", "out/t", "-d", alice.data, "-d", other.data))
    twin.do("write", 1, "data/twin")
    puppet.do("write", 1, "data/parent")
    child = puppet.do("fork", 0, "data/child")
    (listed,) = (each for each in alice.recordings() if each["id"] == int(recording))
    assert sorted(process["pid"] for process in listed["processes"]) == [40, child]
    alice.ctl("stop", "--pid", 40)
    assert {trace.path.name: (trace.pid, writes(trace)) for trace in alice.traces()} == {
        "t-puppet-40.pfw.gz": (40, {"parent": 1}),
        f"t-puppet-{child}.pfw.gz": (child, {"child": 1}),
    }


def test_a_caller_in_a_mount_namespace_names_its_own_paths(container, alice, root):
    enter, first = container()
    root.call(*enter, "mount", "-t", "tmpfs", "tmpfs", root.data)
    move_in(alice, enter)
    flags = ("-o", root.data / "out/t", "-d", root.data)
    alice.run("sh", "-c", f"echo > {root.data}/f", flags=flags)
    assert list(root.data.iterdir()) == []
    (trace,) = load_traces(f"/proc/{first}/root{root.data}/out")
    assert [event["path"] for event in trace.named("write")] == [f"{root.data}/f"]
    assert trace.path.stat().st_uid == ALICE


def test_root_of_a_user_namespace_is_the_user_outside(alice, bob, root):
    others = bob.recorded_puppet()[0], root.puppet()
    alice.launcher = ("unshare", "--user", "--map-root-user", "--mount")
    assert alice.recordings() == []
    for puppet in others:
        assert "permission denied" in alice.refused("start", "--pid", puppet.pid)
    assert "Permission denied" in alice.refused("run", "-o", root.data / "t", "--", "true")
    assert alice.can_trace()
    alice.run("sh", "-c", "echo > data/f")
    assert alice.trace().path.stat().st_uid == ALICE


@pytest.fixture
def enclosed(container, serve, user, stack, gated):
    """A service inside the pid namespace, so that the pids which it sees are the reused ones."""
    enter, _ = container()
    service = serve(launcher=enter)
    (daemon,) = children_of(service.process.pid)
    stack.callback(service.process.wait, 60)
    stack.callback(os.kill, daemon, signal.SIGTERM)
    users = user(service), user(service, BOB)
    for each in users:
        move_in(each, enter)
    return enter, *users


def test_a_reused_pid_does_not_inherit_a_recording(enclosed):
    enter, alice, _ = enclosed
    parent, recording = alice.recorded_puppet()
    child = parent.do("fork", 0, "data/child")
    parent.do("reap", child)
    heir = spawn_with_pid(alice, enter, child)
    heir.do("write", 1, "data/heir")
    assert "in no recording" in alice.refused("stop", "--pid", child)
    alice.ctl("stop", recording)
    assert [writes(trace) for trace in alice.traces()] == [{"child": 1}]


@pytest.mark.parametrize("heir_is_own", [True, False])
def test_a_pid_reused_during_start_is_not_traced(enclosed, gated, heir_is_own):
    enter, alice, bob = enclosed
    target = spawn_with_pid(alice, enter, 500)
    with gated.hanging():
        start = alice.begin_ctl("start", "--pid", 500, "-o", gated.path / "t")
        gated.wait_for_callers()
        target.exit()
        spawn_with_pid(alice if heir_is_own else bob, enter, 500)
    assert "no such process" in start.communicate()[1] and start.returncode == 1
    assert alice.recordings() == []


def test_a_caller_outside_the_services_pid_namespace_is_told_so(enclosed, user):
    assert "outside the daemon's pid namespace" in user(enclosed[1]).refused("status")
