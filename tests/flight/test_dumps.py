"""What a dump holds."""

import os
import random
import re
import signal
import subprocess
import threading

import pytest
from support.c_jobs import Process
from support.mounts import filled, mount_tmpfs
from support.processes import is_stopped
from support.tracer import VENVS, wait_until
from support.traces import Trace, load_traces, writes
from support.users import Puppet
from support.waits import sleeps, totals, wait_for_sleep

from .recorders import FLAGS, KEEP_ALL, dump, flags, state


def test_nothing_is_written_until_a_dump_and_the_recording_goes_on(alice):
    puppet, recording = alice.recorded_puppet(*KEEP_ALL)
    puppet.do("write", 3, "data/first")
    child = puppet.do("fork", 0, "data/of-child")
    puppet.do("reap", child)
    assert state(alice)["held_bytes"] > 0 and not list(alice.out.iterdir())
    assert "holds the last" in alice.ctl("status").stdout

    first = {trace.pid: trace for trace in dump(alice, recording)}
    assert {pid: writes(trace) for pid, trace in first.items()} == {
        puppet.pid: {"first": 3},
        child: {"of-child": 1},
    }
    assert first[child].events[-1]["args"]["signal"] == signal.SIGKILL
    assert first[child].path == alice.out / f"t-puppet-{child}.pfw.gz"
    assert first[child].path.stat().st_uid == alice.uid

    puppet.do("write", 2, "data/second")
    second = {trace.pid: trace for trace in dump(alice, "--pid", puppet.pid)}
    assert writes(second[puppet.pid]) == {"first": 3, "second": 2}
    assert second[child].path.name == f"t-puppet-{child}.dump2.pfw.gz"
    assert "dumps        2" in alice.ctl("stop", recording).stderr
    assert len(alice.traces()) == 4


def test_dftracer_utils_validates_and_counts_a_dump(root):
    puppet, recording = root.recorded_puppet(*KEEP_ALL)
    puppet.do("write", 7, "data/f")
    root.ctl("dump", recording)
    root.call(VENVS / "core/bin/dftracer_validate", "-d", "out")
    counted = root.call(VENVS / "core/bin/dftracer_event_count", "-d", "out").stdout
    assert int(counted) == 7 + 4  # with open, close, start and end


def story(trace):
    return [
        (e["name"], e["path"], e["args"].get("offset"), e["args"]["ret"]) for e in trace.file_events
    ]


def test_dumps_of_a_busy_job_are_each_a_beginning_of_its_full_trace(alice):
    """Its names look like the parts of a line that a dump searches for."""
    parts = ['"', "\\", "}", '},"dur":5,"ts":7}', ',"unfinished":1', ',"dft_cnt":9', "é", "a"]
    choose = random.Random(19)
    puppet, recording = alice.recorded_puppet(*KEEP_ALL, "--no-compress")
    alice.start(puppet.pid, ("-o", "full/t", "-d", "data"))
    puppet.do("write", 1, "data/first")
    has_dumped = threading.Event()

    def work():
        for _ in range(150):
            name = "".join(choose.choices(parts, k=4))
            puppet.do("write", choose.choice([0, 1, 30, 300]), f"data/{name}")
            has_dumped.wait(0.002)

    worker = threading.Thread(target=work)
    worker.start()
    paths = [alice.ctl("dump", recording).stdout.strip() for _ in range(4)]
    has_dumped.set()
    worker.join()
    (last,) = dump(alice, recording)
    alice.ctl("stop", "--all")
    (whole,) = map(story, load_traces(alice.folder / "full"))
    assert story(last) == whole and not last.lost
    for trace in map(Trace, paths):
        in_flight = [event for event in trace.events if flags(event)]
        trace.events = [event for event in trace.events if not flags(event)]
        assert len(in_flight) <= 1 and story(trace) == whole[: len(trace.file_events)]


def test_what_is_older_is_forgotten_but_names_and_long_waits_are_whole(alice):
    puppet, recording = alice.recorded_puppet("--keep-last", "1s", "--layers", "waits,stacks")
    puppet.do("write", 1, "data/kept-open")
    puppet.do("open", os.O_RDONLY, "data/kept-open")
    puppet.do("write", 20000, "data/old")
    wait_until(lambda: state(alice)["held_bytes"] < 20000)

    def dump_of_one_sleep():
        traces = [t for t in dump(alice, recording) if len(t.events) == 1]
        return [t for t in traces if {"stack_hash", "clipped"} <= t.events[0]["args"].keys()]

    (trace,) = wait_until(dump_of_one_sleep)
    since = trace.start["args"]["dump_since_ns"] // 1000
    assert min(record["ts"] for record in trace.records if "ts" in record) == since
    (sleep,) = trace.events
    assert (sleep["ts"], flags(sleep)) == (since, {"clipped", "unfinished"})
    assert "main" in trace.strings[sleep["args"]["stack_hash"]]
    lines = [line["args"] for line in totals(trace, "thread")]
    assert lines[-1]["thread_name"] == "puppet"
    for line in lines:
        assert line["running_ns"] + line["runnable_ns"] + line["sleeping_ns"] == line["interval_ns"]
    assert "short_of_memory" not in trace.start["args"]

    def read_and_dump():
        puppet.do("pread", 0)
        return [event for trace in dump(alice, recording) for event in trace.named("pread")]

    assert wait_until(read_and_dump)[-1]["path"] == f"{alice.data}/kept-open"


def test_a_call_in_flight_is_in_the_dump_and_is_recorded_once_when_it_ends(alice, gated):
    (gated.backing / "slow").write_bytes(bytes(8192))
    puppet = alice.puppet()
    puppet.do("open", os.O_RDWR, gated.path / "slow")
    recording = alice.start(
        puppet.pid, ("-o", "out/t", "-d", gated.path, "--layers", "waits", *KEEP_ALL)
    )
    with gated.hanging():
        puppet.begin("pread", 300)
        gated.wait_for_callers()
        wait_for_sleep(puppet.pid)
        (during,) = dump(alice, recording)
    puppet.answer()
    (after,) = dump(alice, recording)

    (call,), (ended,) = during.named("pread"), after.named("pread")
    assert (flags(call), flags(ended), ended["args"]["ret"]) == ({"unfinished"}, set(), 100)
    assert (call["ts"], call["path"]) == (ended["ts"], str(gated.path / "slow"))
    wait = sleeps(during)[-1]
    assert (wait["path"], flags(wait)) == (call["path"], {"unfinished"})
    assert [flags(e) for e in sleeps(after) if e["ts"] == wait["ts"]] == [set()]
    assert alice.recordings()[0]["unfinished_calls"] == 0
    alice.ctl("stop", recording)


def test_open_regions_and_old_metadata_are_in_the_dump(alice):
    words = ["metadata", "model", "large", "begin", "outer", "region", "old", "pause"]
    words += ["begin", "inner", "pause"]
    env = {"DFTRACER_ENABLE": "1", "DFTRACER_KEEP_LAST": "1s", "DFTRACER_LOG_FILE": "out/t"}
    job = alice.spawn(alice.programs / "puppet-static", *words, env=env)
    Process.paused(job)
    wait_until(lambda: state(alice)["held_bytes"] < 200)
    Process.resume(job)
    Process.paused(job)
    (trace,) = wait_until(lambda: [t for t in dump(alice, "--all") if not t.named("old")])
    assert {e["name"]: flags(e) - {"clipped"} for e in trace.regions} == {
        "outer": {"unfinished"},
        "inner": {"unfinished"},
    }
    assert "clipped" in flags(trace.named("outer")[0])
    assert trace.metadata()["model"] == "large"


def test_a_dump_says_when_memory_held_less(alice):
    puppet, recording = alice.recorded_puppet(*KEEP_ALL, "--keep-memory", "256K")
    while not (held := state(alice))["short_of_memory"]:
        puppet.do("write", 20000, "data/flood")
    assert held["held_bytes"] <= held["memory_limit"] == 256 << 10
    assert "which is too little" in alice.ctl("status").stdout
    puppet.do("write", 5, "data/last")
    made = alice.ctl("dump", recording)
    assert re.search(r"memory held only the last [\d.]+ s of the 3600 s", made.stderr)
    trace = alice.trace()
    assert trace.start["args"]["short_of_memory"] == 1 and writes(trace)["last"] == 5
    assert trace.start["ts"] > trace.start["args"]["recording_start_ns"] // 1000


def test_sums_and_losses_add_up_in_a_dump(serve, user):
    service = serve("ring_size: 64K\nlimits:\n  memory: 64M\n")
    alice = user(service)
    puppet = alice.puppet()
    started = alice.ctl("start", "--pid", puppet.pid, *FLAGS, *KEEP_ALL)
    assert "leaves this recording 16.0 MiB of the 64.0 MiB" in started.stderr
    service.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: is_stopped(service.process.pid))
    puppet.do("write", 5000, "data/f")
    service.process.send_signal(signal.SIGCONT)
    (trace,) = dump(alice, started.stdout.strip())
    assert trace.lost and len(trace.events) + trace.lost == 5002

    other, summing = alice.recorded_puppet(*KEEP_ALL, "--aggregate", "1h")
    assert [r["flight_recorder"]["memory_limit"] for r in alice.recordings()][1] == 8 << 20
    for _ in range(3):
        other.do("write", 100, "data/g")
        alice.recordings()  # which ends a segment
    (trace,) = dump(alice, summing)
    assert trace.summed + len(trace.events) == 306
    assert {line["path"] for line in trace.sums} == {f"{alice.data}/g"}


def test_only_the_owner_and_root_can_dump(alice, bob, root):
    puppet, recording = alice.recorded_puppet(*KEEP_ALL)
    puppet.do("write", 1, "data/f")
    assert f"you have no recording {recording}" in bob.refused("dump", recording)
    assert "no recording" in bob.refused("dump", "--all")
    bob.refused("dump", "--pid", puppet.pid)
    assert not alice.traces()
    (trace,) = dump(root, recording)
    assert (trace.path.parent, trace.path.stat().st_uid) == (alice.out, alice.uid)


def test_a_dump_that_cannot_be_written_fails_and_a_later_one_works(alice):
    mount_tmpfs(alice.out, "size=1m")
    puppet, recording = alice.recorded_puppet(*KEEP_ALL)
    puppet.do("write", 3, "data/f")
    with filled(alice.out):
        assert "No space left on device" in alice.refused("dump", recording)
    assert [writes(trace) for trace in dump(alice, recording)][-1] == {"f": 3}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--keep-last", "10ms"), "from 1s to 24h"),
        ((*KEEP_ALL, "--keep-memory", "1K"), "from 256K to 64G"),
        ((*KEEP_ALL, "--dump-on", "slow"), "slow needs a time"),
        ((*KEEP_ALL, "--dump-on", "signal,hang"), 'no trigger "hang"'),
        ((*KEEP_ALL, "--max-dumps", "0"), "from 1 to"),
        (("--dump-on", "signal"), "--dump-on needs --keep-last"),
    ],
)
def test_mistakes_are_named(alice, words, cause):
    assert cause in alice.run("true", flags=words, status=2).stderr


def test_other_recordings_have_nothing_to_dump(alice):
    puppet, recording = alice.recorded_puppet()
    assert "only a recording with --keep-last" in alice.refused("dump", recording)
    assert "why takes no" in alice.ctl("why", *KEEP_ALL, "--pid", puppet.pid, status=2).stderr


def test_run_and_attach_dump_with_no_service(lone_tracer, programs):
    command = (programs / "dftracer-ctl", "run", *FLAGS, *KEEP_ALL, "--", programs / "puppet")
    puppet = Puppet(lone_tracer.spawn(*command, stderr=subprocess.PIPE))
    (recording,) = re.findall(r"`dftracer-ctl dump (\d+)`", puppet.process.stderr.readline())
    puppet.do("write", 2, "data/f")
    assert [writes(trace) for trace in dump(lone_tracer, recording)] == [{"f": 2}]
    puppet.exit()

    puppet = Puppet(lone_tracer.spawn(programs / "puppet"))
    daemon = lone_tracer.attach(puppet.pid, (*FLAGS, *KEEP_ALL))
    puppet.do("write", 1, "data/g")
    daemon.send_signal(signal.SIGUSR1)
    assert writes(Trace(daemon.stdout.readline().strip())) == {"g": 1}
    lone_tracer.detach(daemon)
    assert len(lone_tracer.traces()) == 2


def test_logs_of_programs_that_have_ended_count_as_memory(alice):
    """Each keeps an agent and a thread for as long as a dump may write to it."""
    program = f"{alice.programs}/puppet-static init out/log$i data region r fini"
    script = f"read go; for i in 1 2 3 4 5; do {program}; done; echo; read go"
    shell = alice.spawn("sh", "-c", script, env={"DFTRACER_ENABLE": "1"})
    recording = alice.start(shell.pid, (*FLAGS, *KEEP_ALL, "--keep-memory", "256K"))
    print(file=shell.stdin)
    shell.stdout.readline()
    wait_until(lambda: state(alice)["short_of_memory"])
    logs = {trace.path.name.split("-")[0] for trace in dump(alice, recording)}
    assert "log5" in logs and "log1" not in logs
