"""Stacks of processes that fork, exec, load libraries, live in containers and exit at once."""

import contextlib
import json
import re
import shutil
import signal
import subprocess
from pathlib import Path

from support.tracer import wait_until
from support.waits import wait_for_sleep

from .frames import FLAGS, chain, frames, naps


def in_plugin(name, library=None):
    inside = frames(library or f"lib{name}.so", "run", f"in_{name}")
    return [*chain("call_plugin"), *inside, "nap (chain)"]


def begin(who, *command, **options):
    """Records a chain from its first "line"."""
    job = who.spawn(*command, **options)
    job.stdout.readline()
    return job, who.start(job.pid, FLAGS)


def finish(who, job, recording):
    print(file=job.stdin)
    assert job.wait(30) == 0
    who.ctl("stop", recording, status=None)
    return naps(*who.traces())


def test_across_fork_and_exec(alice, built):
    words = ("nap", *["fork"] * 4, "exec", built / "chain-stripped", "exec", built / "chain", "nap")
    alice.run(built / "chain", *words, flags=FLAGS)
    assert naps(*alice.traces()) == [chain("nap"), *[chain("in_child", "nap")] * 4, chain("nap")]


def test_workers_that_have_gone_before_the_daemon_looks(serve, user, built):
    service = serve("shards: 2\n")
    alice = user(service)
    script = f"echo; read line; for i in 1 2 3; do {built}/chain nap fork; done; echo; read line"
    job, recording = begin(alice, "sh", "-c", script)
    service.process.send_signal(signal.SIGSTOP)
    print(file=job.stdin)
    job.stdout.readline()
    service.process.send_signal(signal.SIGCONT)
    assert finish(alice, job, recording) == [chain("nap"), chain("in_child", "nap")] * 3


def test_a_program_that_was_replaced_meanwhile_gives_no_wrong_frames(serve, user, built):
    service = serve()
    alice = user(service)
    job, recording = begin(
        alice, "sh", "-c", f"echo; read line; {built}/chain nap; echo; read line"
    )
    service.process.send_signal(signal.SIGSTOP)
    print(file=job.stdin)
    job.stdout.readline()
    shutil.copyfile(built / "chain-debug", built / "chain")
    service.process.send_signal(signal.SIGCONT)
    assert finish(alice, job, recording) == [["...", "?? (chain)"]]


def test_a_library_in_the_place_of_one_that_was_closed(alice, built):
    words = [
        word for name in ("first", "second") for word in ("load", built / f"lib{name}.so", "plugin")
    ]
    places = alice.run(built / "chain", *words, flags=FLAGS).stderr.split()[:2]
    assert places[0] == places[1]
    assert naps(*alice.traces()) == [in_plugin("first"), in_plugin("second")]


def test_a_library_and_a_program_that_were_deleted(alice, built):
    words = ("load", built / "libfirst.so", "line", "plugin", "line")
    job = alice.spawn(built / "chain", *words, stderr=subprocess.DEVNULL)
    job.stdout.readline()
    (built / "chain").unlink()
    (built / "libsecond.so").rename(built / "libfirst.so")
    alice.start(job.pid, FLAGS)
    print(file=job.stdin)
    assert wait_until(lambda: naps(*alice.traces(complete=False))) == [in_plugin("first")]


def test_in_a_rootless_container(alice, built):
    script = f"""
        mount -t tmpfs tmpfs /mnt; cp {built}/chain /mnt; cp {built}/libfirst.so /mnt/libown.so
        /mnt/chain load /mnt/libown.so plugin; /mnt/chain fork; echo; read line"""
    container = ("unshare", "--map-root-user", "--mount", "--pid", "--fork")
    job = alice.begin_ctl("run", *FLAGS, "--", *container, "sh", "-ec", script)
    job.stdout.readline()
    wait_until(lambda: len(naps(*alice.traces(complete=False))) == 2)
    job.communicate("\n")
    assert naps(*alice.traces()) == [in_plugin("first", "libown.so"), chain("in_child", "nap")]


def test_execs_use_up_no_entries(serve, user):
    """One tenant has room for some 18,000 threads, so a leak would show only much later."""
    service = serve()
    alice = user(service)
    alice.run("sh", "-c", "for i in 1 2 3 4 5; do /bin/true; done", flags=FLAGS)
    wait_until(lambda: not claimed_slots(service))


def claimed_slots(service):
    count = 0
    for info in Path(f"/proc/{service.process.pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            text = info.read_text()
            if "map_type:\t1\nkey_size:\t4\nvalue_size:\t1\n" in text:
                map_id = re.search(r"map_id:\t(\d+)", text)[1]
                dump = ["/usr/sbin/bpftool", "-j", "map", "dump", "id", map_id]
                count += len(json.loads(subprocess.check_output(dump)))
    return count


def test_a_process_that_has_forbidden_looking_gives_no_stack_at_stop(alice):
    code = "import ctypes; print(); input(); ctypes.CDLL(None).prctl(4, 0); print(); input()"
    job, recording = begin(alice, "/usr/bin/python3", "-uc", code)
    print(file=job.stdin)
    job.stdout.readline()
    wait_for_sleep(job.pid)
    alice.ctl("stop", recording)
    (last,) = [e for e in alice.trace().named("sleep") if "unfinished" in e["args"]]
    assert last["args"]["call"] == "read" and "stack_hash" not in last["args"]
