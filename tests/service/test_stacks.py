"""`dftracer-ctl stacks`, and the waits that `status`, `top` and `stop` tell of."""

import fcntl
import json
import mmap
import os
import socket
import struct

import pytest
from support.processes import children_of, private_daemons, read_or_empty
from support.protocol import ask, frame, receive
from support.tracer import wait_until
from support.users import ALICE

from .jobs import PATIENT, hang, main_thread_in, threads
from .test_views import NASTY, NASTY_SHOWN


def functions(thread):
    return [each.split(" (")[0] for each in thread["stack"].split(";")]


def python_functions(thread):
    return [each.split(" (")[0] for each in thread["stack"].split(";") if "hangs.py:" in each]


def waits(user):
    return [wait for recording in user.recordings() for wait in recording["waits"]]


@pytest.mark.parametrize(
    ("arguments", "call"),
    [
        (("lock", "flock"), "flock"),
        (("lock", "posix"), "fcntl"),
        (("lock", "ofd"), "fcntl"),
        (("inherited_lock",), "flock"),
    ],
)
def test_a_lock_has_its_file_and_its_holder(alice, stack, arguments, call):
    job, (holder,) = hang(alice, stack, *arguments)
    waiter = main_thread_in(alice, job.pid, call)
    assert (waiter["pid"], waiter["tid"], waiter["state"]) == (job.pid, job.pid, "sleeping")
    assert (waiter["file"], waiter["holder_pid"]) == (f"{alice.data}/lock", holder)
    assert python_functions(waiter) == ["<module>", arguments[0], "take_lock"]
    assert {each["pid"] for each in threads(alice, job.pid)} == {job.pid, *children_of(job.pid)}
    lines = alice.ctl("stacks", "--pid", job.pid, *PATIENT).stdout.splitlines()
    assert lines[0].startswith(f"1 thread sleeping in {call} for ")
    assert lines[1] == (
        f"  process {job.pid} hangs.py, main thread: {alice.data}/lock, locked by process {holder}"
    )


def test_pipes_sockets_and_mutexes_are_named(alice, stack):
    job, (inode,) = hang(alice, stack, "pipe")
    assert main_thread_in(alice, job.pid, "read")["object"] == f"pipe:[{inode}]"
    job, (port,) = hang(alice, stack, "tcp")
    assert main_thread_in(alice, job.pid, "recvfrom")["peer"] == f"127.0.0.1:{port}"
    job, _ = hang(alice, stack, "mutex", env={"RANK": "3"})
    first, second = (main_thread_in(alice, job.pid, "futex") for _ in range(2))
    assert first["address"] == second["address"] and first["blocked_s"] < second["blocked_s"] < 60
    assert (first["rank"], first["ppid"]) == ("3", os.getpid())


def test_like_threads_are_one_group(alice, stack):
    job, _ = hang(alice, stack, "idle_pools", "sleep")
    wait_until(lambda: sum(each.get("blocked_s", 0) > 0.1 for each in threads(alice, job.pid)) == 5)
    main, pool = alice.ctl("stacks", "--pid", job.pid, *PATIENT).stdout.split("\n\n")
    assert main.startswith("1 thread sleeping in clock_nanosleep")
    assert pool.startswith("4 threads sleeping in futex") and pool.count("_worker (") == 1


@pytest.mark.parametrize("main", ["spin", "nap"])
def test_a_thread_that_does_not_keep_still_has_its_stack(alice, stack, main):
    job, _ = hang(alice, stack, "idle_pools", main)
    thread = threads(alice, job.pid)[0]
    assert python_functions(thread)[:2] == ["<module>", "idle_pools"]


def test_a_native_thread_that_runs_has_its_stack(alice):
    puppet = alice.puppet()
    puppet.keep_writing("data/f", 0)
    wait_until(
        lambda: any(
            each["state"] == "running" and "write_for_ever" in functions(each)
            for each in threads(alice, puppet.pid)
        )
    )


def test_a_dead_worker_is_shown_with_its_signal(alice, stack):
    job, (worker,) = hang(alice, stack, "dead_worker")
    _, dead = threads(alice, job.pid)
    assert (dead["pid"], dead["state"], dead["signal"], dead["stack"]) == (worker, "ended", 9, "")


def test_a_fault_on_a_dead_mount_shows_everywhere(alice, stack, gated):
    path = gated.path / "slow"
    (gated.backing / "slow").write_bytes(b"x" * 8192)
    job, _ = hang(alice, stack, "fault", path)
    recording = alice.start(job.pid)
    with gated.hanging():
        print(file=job.stdin)
        thread = main_thread_in(alice, job.pid, "fault")
        assert (thread["file"], thread["offset"]) == (str(path), 4096)
        assert python_functions(thread) == ["<module>", "fault"]
        assert [(w["call"], w["file"]) for w in wait_until(lambda: waits(alice))] == [
            ("fault", str(path))
        ]
        for command in ("status", "top"):
            (line,) = (x for x in alice.ctl(command).stdout.splitlines() if str(path) in x)
            assert line.split()[:3] == [recording, str(job.pid), str(job.pid)] and "fault" in line
        stderr = alice.ctl("stop", recording).stderr
        assert f"{job.pid} is still blocked in a page fault on {path}\n" in stderr
    assert job.stdout.readline() == f"{ord('x')}\n"


def test_memory_that_hangs_holds_one_thread_however_often_it_is_asked_for(user, serve, gated):
    service = serve()
    alice = user(service)
    (gated.backing / "slow").write_bytes(b"x" * 8192)
    puppet = alice.puppet()
    puppet.do("open", os.O_RDONLY, gated.path / "slow")
    puppet.do("map", mmap.PROT_READ)
    with gated.hanging():
        puppet.begin("stat")  # its path lies in the mapping
        gated.wait_for_callers()
        for _ in range(3):
            result = alice.ctl("stacks", "--json", "--pid", puppet.pid, *PATIENT, timeout=15)
            (thread,) = json.loads(result.stdout)["threads"]
            assert thread["call"] in ("newfstatat", "stat") and "file" not in thread
            assert "main" in functions(thread) and "does not answer" in result.stderr
        tasks = f"/proc/{service.process.pid}/task"

        def stuck_threads():
            names = [read_or_empty(f"{tasks}/{tid}/comm") for tid in os.listdir(tasks)]
            return names.count("dft-deadline\n")

        wait_until(lambda: stuck_threads() == 1)


def test_a_user_sees_only_what_they_could_ptrace(alice, bob, root, stack):
    parent = alice.puppet()
    child = parent.do("fork", 0, "data/f")
    assert "permission denied" in bob.refused("stacks", "--pid", parent.pid)
    assert [each["pid"] for each in threads(root, parent.pid)] == [parent.pid, child]
    parent.do("dumpable", 0)
    hidden = parent.do("fork", 0, "data/f")
    assert "permission denied" in alice.refused("stacks", "--pid", parent.pid)
    parent.do("dumpable", 1)
    result = alice.ctl("stacks", "--json", "--pid", parent.pid)
    assert [each["pid"] for each in json.loads(result.stdout)["threads"]] == [parent.pid, child]
    assert "left out 1 processes" in result.stderr and str(hidden) not in result.stderr


def test_another_users_lock_has_the_holder_that_proc_locks_shows(alice, stack, folder):
    """It shows the pid of an flock to everyone, and that of an OFD lock to no one."""
    with (folder / "lock").open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        job, _ = hang(alice, stack, "others_lock", held.name)
        assert main_thread_in(alice, job.pid, "flock")["holder_pid"] == os.getpid()
    with (alice.data / "lock").open("w") as held:
        os.chown(held.name, ALICE, ALICE)
        fcntl.fcntl(held, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 10, 0))
        job = hang(alice, stack, "own_lock", "ofd")[0]
        assert "holder_pid" not in main_thread_in(alice, job.pid, "fcntl")


def test_pids_are_those_of_the_callers_namespace(user, service, stack, folder):
    root, alice = user(service, 0), user(service)
    root.launcher = ("unshare", "--pid", "--mount-proc", "--fork", "--kill-child")
    (first,) = children_of(root.puppet().process.pid)
    alice.enter("nsenter", "--target", str(first), "--pid", "--mount", "env", "-C", alice.folder)
    _, (holder,) = hang(alice, stack, "lock", "flock")
    waiter = main_thread_in(alice, holder - 1, "flock")
    assert (waiter["pid"], waiter["tid"], waiter["holder_pid"]) == (holder - 1, holder - 1, holder)
    recording = alice.start(holder - 1)
    assert [wait["holder_pid"] for wait in wait_until(lambda: waits(alice))] == [holder]
    alice.ctl("stop", recording)
    with (folder / "lock").open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        _, (pid,) = hang(alice, stack, "others_lock", held.name)
        assert "holder_pid" not in main_thread_in(alice, pid, "flock")


def test_root_needs_no_service(root, stack):
    job, (holder,) = hang(root, stack, "lock", "flock")
    nowhere = str(root.folder / "none")
    waiter = main_thread_in(root, job.pid, "flock", env={"DFTRACER_SOCKET": nowhere})
    assert (waiter["holder_pid"], python_functions(waiter)[-1]) == (holder, "take_lock")
    wait_until(lambda: not private_daemons(nowhere))


def test_names_stay_text(alice, stack):
    job, _ = hang(alice, stack, "fifo", NASTY)
    main_thread_in(alice, job.pid, "read")
    assert NASTY_SHOWN.replace("\\xff", "\ufffdff") in alice.ctl("stacks", "--pid", job.pid).stdout
    text = alice.ctl("stacks", "--json", "--pid", job.pid).stdout
    assert text.isascii() and text.replace("\n", "").isprintable()


def test_an_old_daemon_gives_a_clear_error(root):
    root.env["DFTRACER_SOCKET"] = str(root.folder / "mock")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(root.env["DFTRACER_SOCKET"])
        listener.listen()
        asking = root.begin_ctl("stacks", "--pid", 1)
        with listener.accept()[0] as connection:
            assert receive(connection)["op"] == "find"
            connection.sendall(frame())
            with listener.accept()[0] as second:
                assert receive(second) == {"op": "dump"}
                second.sendall(frame("error=this socket takes no request", "code=protocol"))
    stdout, stderr = asking.communicate()
    assert (asking.returncode, stdout) == (1, "")
    assert "older than this dftracer-ctl, and lacks the command stacks" in stderr


def test_bad_requests_are_refused(alice):
    for line in ("", "--pid 1 --job 2", "--pid x", "--job x", "--pid 1 x", "--pid 1 --timeout 1h"):
        result = alice.ctl("stacks", *line.split(), status=2)
        assert result.stdout == "" and result.stderr.count("\n") == 1
    assert "no such process" in alice.refused("stacks", "--pid", 2**31 - 1)
    assert ask(alice.connection(), "op=stacks")["code"] == "usage"


def test_hangs_show_in_status_and_at_stop_and_idle_pools_do_not(alice, stack):
    hung = {
        ("lock", "flock"): f"flock on {alice.data}/lock, locked by process {{}}",
        ("fifo", "fifo"): f"read on {alice.folder}/fifo",
        ("pipe",): "read on pipe:[{}]",
        ("tcp",): "to 127.0.0.1:{}",
        ("mutex",): "blocked in futex",
    }
    idle = [hang(alice, stack, "idle_pools", main)[0] for main in ("nap", "sleep")]
    jobs = {words: hang(alice, stack, *arguments) for arguments, words in hung.items()}
    for job in idle:
        alice.start(job.pid)
    recordings = {job.pid: alice.start(job.pid) for job, _ in jobs.values()}
    wait_until(lambda: len(waits(alice)) >= len(hung))
    assert sorted(wait["tid"] for wait in waits(alice)) == sorted(recordings)
    assert f"stalled calls: {len(hung)} " in alice.ctl("top").stdout
    for words, (job, numbers) in jobs.items():
        stderr = alice.ctl("stop", "-q", recordings[job.pid]).stderr
        (line,) = (line for line in stderr.splitlines() if "matched nothing" not in line)
        assert f"{job.pid} is still blocked in " in line and line.endswith(words.format(*numbers))
    assert "blocked" not in alice.ctl("stop", "--all").stderr
