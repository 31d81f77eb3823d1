"""Each key of the configuration file."""

import os
import subprocess

import pytest
from support.processes import children_of
from support.protocol import ask, receive
from support.tracer import DAEMON, clean_environment, wait_until
from support.traces import writes
from support.users import ALICE, BOB, TEAM


def ready_line(path, *flags, **variables):
    environment = clean_environment("", **variables)
    command = [DAEMON, "serve", "--config", path, *flags]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as daemon:
        line = daemon.stderr.readline()
        daemon.terminate()
    return line


def test_flags_beat_the_environment_which_beats_the_file(folder):
    path = folder / "config.yaml"
    path.write_text(f"socket: {folder}/new/a\nring_size: 1M\nshards: 3\nvariant: portable\n")
    line = ready_line(path)
    assert f"on {folder}/new/a:" in line and "portable programs, rings 3 x 1024 KiB" in line
    variables = {"DFTRACER_SOCKET": f"{folder}/b", "DFTRACER_RING_SIZE": "2M"}
    line = ready_line(path, "--ring-size", "100k", **variables)
    assert f"on {folder}/b:" in line and "3 x 128 KiB" in line


def test_a_file_saved_on_windows_reads_the_same(folder):
    path = folder / "config.yaml"
    text = (
        f"\ufeff# ours\n\nSocket: {folder}/s \nRing-Size: 2 MiB\nSHARDS: '2'\nVariant: Portable\n"
    )
    path.write_bytes(text.replace("\n", "\r\n").encode())
    line = ready_line(path)
    assert f"on {folder}/s:" in line and "portable programs, rings 2 x 2048 KiB" in line


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("alow:\n  users: [root]", "line 2: alow.users is not a setting"),
        ("allow: root", "allow is not a setting"),
        ("allow:\n  users: []", "allow.users is empty"),
        ("allow:\n  groups: ' , '", "allow.groups is empty"),
        ("allow:\n  users: [no-such-user]", "no-such-user"),
        ("ring_size: lots", "a size from 4K to 1G"),
        ("ring_size: 2G", "a size from 4K to 1G"),
        ("ring_size: [1M, 2M]", "more than one value"),
        ("limits:\n  recordings: 1\nlimits.recordings: 2", "more than one value"),
        ("shards: 65", "from 1 to 64"),
        ("cpus: 3-1", "CPU numbers and ranges"),
        ("cpus: 8191", "cannot run on the CPUs"),
        ("memory_max: 10M", "memory_max is below"),
        ("limits:\n  recordings: -1", "a number above 0"),
        ("limits:\n  duration: soon", "a time"),
        ("limits:\n  trace_bytes: 1,5G", "a size"),
        ("site:\n  folder: summaries", "a folder's full path"),
        ("site:\n  keep: 30", "such as 30d"),
        ("site:\n  keep: 5m", "1h or more"),
        ("site:\n  interval: 0", "from 1s to 30m"),
        ("site:\n  wait: 250", "from 0 to 20s"),
        ("site:\n  take:\n    partitions: []", "site.take.partitions is empty"),
        ("site:\n  leave:\n    users: [no-such-user]", "no-such-user"),
        ("site:\n  take:\n    mounts: scratch/a", "mount points or types"),
        ("site:\n  leave:\n    mounts: /home /scratch", "such as [/home, tmpfs]"),
        ("site:\n  take:\n    mounts: lustre nfs", "such as [/scratch, lustre]"),
        ("socket: /" + "x" * 120, "at most 107 bytes"),
        ("shards: 1\nshards: 2", "given twice"),
        ("limits:\n\trecordings: 1", "line 2"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(folder, text, words):
    (folder / "config.yaml").write_text(text)
    command = [DAEMON, "serve", "--config", folder / "config.yaml"]
    result = subprocess.run(
        command, env=clean_environment(folder / "s"), capture_output=True, text=True, timeout=20
    )
    assert result.returncode == 2 and words in result.stderr


def test_cpus_bind_every_thread_and_writer(serve, user):
    cpu = max(os.sched_getaffinity(0))
    service = serve(f"cpus: [{cpu}]")
    user(service).recorded_puppet()
    pid = service.process.pid
    (writer,) = children_of(pid)
    for task in (writer, *map(int, os.listdir(f"/proc/{pid}/task"))):
        assert os.sched_getaffinity(task) == {cpu}


def test_allow_admits_by_user_or_by_any_group(serve, user):
    service = serve(f"allow:\n  users: [{ALICE}, nobody]\n  groups: {TEAM}")
    for allowed in (user(service), user(service, BOB, groups=[5, TEAM]), user(service, 0)):
        assert allowed.can_trace()
    assert "open to those in `allow`" in service.log()
    bob = user(service, BOB)
    for arguments in (["status"], ["run", "--", "true"], ["stop", "--all"]):
        assert "may not use this service" in bob.refused(*arguments)
    assert f"refused: uid {BOB}," in service.log()
    assert "add you to `allow`" in bob.ctl("doctor", status=1).stdout


def test_the_limit_on_recordings_is_for_each_user_but_root(serve, user):
    service = serve("limits:\n  recordings: 2")
    alice, root = user(service), user(service, 0)
    first, _ = (alice.recorded_puppet()[1] for _ in range(2))
    refusal = alice.refused("start", "--pid", alice.puppet().pid, "-o", "new/t")
    assert "limit of 2 recordings" in refusal and not (alice.folder / "new").exists()
    assert user(service, BOB).can_trace()
    assert len({root.recorded_puppet()[1] for _ in range(3)}) == 3
    alice.ctl("stop", first)
    assert alice.can_trace()


def test_the_limit_on_processes_spans_a_users_recordings(serve, user):
    service = serve("limits:\n  processes: 3")
    alice = user(service)
    puppet, recording = alice.recorded_puppet()
    for index in range(4):
        puppet.do("fork", 0, f"data/f{index}")
    assert "limit on recorded processes" in alice.refused("start", "--pid", alice.puppet().pid)
    assert user(service, BOB).can_trace()
    assert "at the limit on recorded processes: 2" in alice.ctl("stop", recording).stderr
    assert sorted(name for trace in alice.traces() for name in writes(trace)) == ["f0", "f1"]


def test_processes_past_the_limit_at_start_are_counted_once(serve, user):
    alice = user(serve("limits:\n  processes: 3"))
    puppet = alice.puppet()
    for _ in range(5):
        puppet.do("fork", 0, "data/f")
    recording = alice.start(puppet.pid)
    assert "at the limit on recorded processes: 3" in alice.ctl("stop", recording).stderr


def test_a_trace_says_that_processes_were_left_out_even_if_none_had_events(serve, user):
    alice = user(serve("limits: {processes: 1}"))
    alice.run("sh", "-c", "(echo > data/a); (echo > data/b); true")
    assert alice.trace().end["args"]["left_out_processes"] == 2


def test_the_limit_on_connections(serve, user):
    service = serve("limits:\n  connections: 3")
    alice = user(service)
    *held, extra = alice.connections(4)
    assert receive(extra)["code"] == "limit"
    assert "limit of 3 connections" in alice.refused("status")
    assert all("status" in ask(connection, "op=status") for connection in held)
    assert user(service, BOB).can_trace()
    held[0].shutdown(2)
    wait_until(lambda: alice.ctl("status", status=None).returncode == 0)


def test_the_limit_on_duration(serve, user):
    service = serve("limits:\n  duration: 1s")
    alice, root = user(service), user(service, 0)
    root.recorded_puppet()
    puppet, recording = alice.recorded_puppet("--duration", "1h")
    puppet.do("write", 1, "data/f")
    wait_until(lambda: not alice.recordings())
    assert "by the service's limits.duration" in alice.ctl("stop", recording).stderr
    assert writes(alice.trace()) == {"f": 1}
    assert len(root.recordings()) == 1


def test_the_limit_on_bytes_ends_the_largest_of_a_users_recordings(serve, user):
    service = serve("limits:\n  trace_bytes: 1M")
    alice = user(service)
    (small, _), (large, largest) = (alice.recorded_puppet("--no-compress") for _ in range(2))
    small.do("write", 2000, "data/small")
    assert [r["stopping"] for r in alice.recordings()] == [False, False]
    large.do("write", 4000, "data/large")
    wait_until(lambda: len(alice.recordings()) == 1)
    assert "by the service's limits.trace_bytes" in alice.ctl("stop", largest).stderr
    alice.ctl("stop", "--pid", small.pid)
    assert all(trace.path.stat().st_size < 1 << 20 for trace in alice.traces())


@pytest.mark.skipif("DFTRACER_TEST_BIN" in os.environ, reason="a sanitizer takes the memory")
def test_the_memory_ceiling_ends_the_heaviest_recording(serve, user, gated):
    service = serve("memory_max: 72M\nring_size: 4M\nshards: 1")
    alice, bob = user(service), user(service, BOB)
    bystander, recording = bob.recorded_puppet()
    puppets = [alice.recorded_puppet("--no-compress", "-o", gated.path / "t")[0] for _ in range(3)]
    with gated.hanging():
        for puppet in puppets:
            puppet.keep_writing("data/f", 0)
        wait_until(lambda: any(each["stopping"] for each in alice.recordings()))
        for puppet in puppets:
            puppet.process.kill()
        assert "memory limit" in bob.refused("start", "--pid", bob.puppet().pid)
    wait_until(lambda: not alice.recordings())
    assert "reason memory_max" in service.log()
    bystander.do("write", 1, "data/f")
    bob.ctl("stop", recording)
    assert writes(bob.trace()) == {"f": 1} and bob.can_trace()
