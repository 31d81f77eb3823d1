"""A process in several recordings at once."""

import os
import select
import shutil
import signal
import subprocess
from collections import Counter

import pytest
from support.processes import children_of
from support.protocol import ask
from support.tracer import VARIANTS, WORKLOADS, wait_until
from support.traces import load_traces, writes
from support.users import ALICE, BOB, become

CHOICES = {
    "whole": ("-d", "data"),
    "other folder": ("-d", "store", "-d", "data/d"),
    "everything": ("-d", "all", "--layers", "faults"),
    "summed": ("-d", "data", "--aggregate", "1h"),
    "summed elsewhere": ("-d", ".", "--min-duration", "1h"),
}
BY_CHANCE = {"hhash", "storage_bytes"}


def start(user, pid, name, *flags):
    return user.start(pid, ("-o", f"{name}/t", *(flags or ("-d", "data"))))


def trace_of(user, name):
    (only,) = load_traces(user.folder / name)
    return only


def content(user, name, pid):
    """All that the workload's trace says, less times, addresses and pids."""
    traces = [trace for trace in load_traces(user.folder / name) if trace.pid == pid]
    events, sums = [], Counter()

    def plain(line, trace):
        names = {**trace.files, **trace.strings}
        args = {k: names.get(v, v) for k, v in line["args"].items() if k not in BY_CHANCE}
        if line["name"] in ("fork", "mmap"):
            args.pop("ret", None)
        text = str(sorted(args.items())).replace(str(user.folder), "")
        return line["name"], text.replace(f"/{pid}", "/PID")

    for trace in traces:
        assert trace.lost == 0
        # The shell's wait, and faults on the program's own file, are not the workload's.
        first = next(i for i, event in enumerate(trace.events) if event["name"] == "exec")
        events += [plain(e, trace) for e in trace.events[first:] if e["cat"] != "MMAP"]
        for line in trace.sums:
            path = line["path"].removeprefix(str(user.folder))
            key = line["name"], path, line["args"].get("errno"), line["args"].get("op")
            sums[(*key, "calls")] += line["args"]["dft_cnt"]
            sums[(*key, "bytes")] += line["args"].get("ret_sum", 0)
    return events, sums


def record(user, workload, names):
    job = user.spawn("sh", "-c", f"echo; read go; exec {WORKLOADS}/{workload}")
    job.stdout.readline()
    recordings = [start(user, job.pid, name, *CHOICES[name]) for name in names]
    job.communicate("\n")
    for recording in recordings:
        user.ctl("stop", recording)
    return {name: content(user, name, job.pid) for name in names}


@pytest.mark.parametrize("workload", ["syscalls", "uring 0", "aio"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_each_gets_what_it_would_have_got_alone(user, services, variant, workload):
    service = services(variant)
    together = record(user(service, 0), workload, CHOICES)
    assert len(together["whole"][0]) > 10 and together["summed"][1]
    for name in CHOICES:
        assert together[name] == record(user(service, 0), workload, [name])[name], name


def test_sums_with_different_intervals_are_each_exact(alice):
    puppet = alice.puppet()
    intervals = {"short": 30, "long": 70}
    recordings = [
        start(alice, puppet.pid, name, "-d", "data", "--aggregate", f"{ms}ms")
        for name, ms in intervals.items()
    ]
    puppet.do("write", 300_000, "data/f")
    for recording, (name, ms) in zip(recordings, intervals.items(), strict=True):
        alice.ctl("stop", recording)
        lines = [line for line in trace_of(alice, name).sums if line["name"] == "pwrite"]
        assert sum(line["args"]["dft_cnt"] for line in lines) == 300_000
        assert all(line["ts"] % (ms * 1000) == 0 for line in lines)
        # A line that took in the next interval's calls would hold more time than its own has.
        assert all(line["args"]["dur_sum"] - line["args"]["dur_max"] <= ms * 1000 for line in lines)


def test_others_come_and_go_and_leave_no_gap(alice, root):
    job = alice.spawn(shutil.copy(WORKLOADS / "hard_cases", alice.folder), "read_in_turns")
    lasting = start(alice, job.pid, "lasting")
    for turn in range(12):
        who, flags = [(alice, ("-d", "none")), (root, ("-d", alice.data, "--aggregate", "1s"))][
            turn % 2
        ]
        who.ctl("stop", start(who, job.pid, f"brief{turn}", *flags))
    alice.ctl("stop", lasting)
    traces = load_traces(alice.folder / "lasting")
    offsets = sorted(event["args"]["offset"] for t in traces for event in t.named("pread"))
    assert len(offsets) > 20 and offsets == list(range(offsets[0], offsets[-1] + 1))
    assert not any(trace.lost for trace in traces)


def test_four_recordings_take_no_more_of_the_ring_than_one(serve, user):
    service = serve("ring_size: 64K")
    kept = []
    for count in (1, 4):
        alice = user(service)
        puppet = alice.puppet()
        recordings = [start(alice, puppet.pid, f"out{i}") for i in range(count)]
        puppet.do("stat", 0, "/")
        alice.status()
        service.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, service.process.pid, os.WSTOPPED)  # its threads stop one by one
        puppet.do("write", 5000, "data/f")
        service.process.send_signal(signal.SIGCONT)
        for i, recording in enumerate(recordings):
            alice.ctl("stop", recording)
            trace = trace_of(alice, f"out{i}")
            assert len(trace.events) + trace.lost == 5002
            kept.append(len(trace.events))
    assert 500 < kept[0] < 5000 and max(kept) - min(kept) <= 1


def test_a_user_has_four_and_leaves_room_for_root(alice, root):
    puppet = alice.puppet()
    own = [start(alice, puppet.pid, f"out{i}") for i in range(4)]
    assert "as many recordings as it can be" in alice.refused("start", "--pid", puppet.pid)
    roots = [start(root, puppet.pid, f"out{i}", "-d", alice.data) for i in range(2)]
    puppet.do("write", 1, "data/before")
    assert sorted(str(recording["id"]) for recording in alice.recordings()) == sorted(own)
    assert ask(alice.connection(), "op=find", f"pid={puppet.pid}")["id"] in own
    assert alice.ctl("stop", "--pid", puppet.pid).stderr.count("ended after") == 4
    assert "id" not in ask(alice.connection(), "op=find", f"pid={puppet.pid}")
    puppet.do("write", 1, "data/after")
    again = start(alice, puppet.pid, "again")
    assert root.ctl("stop", "--pid", puppet.pid).stderr.count("ended after") == len(roots)
    alice.ctl("stop", again)
    assert [writes(trace_of(alice, f"out{i}")) for i in range(4)] == [{"before": 1}] * 4
    assert [writes(trace_of(root, f"out{i}")) for i in range(2)] == [{"before": 1, "after": 1}] * 2


def test_a_later_recording_has_the_path_that_the_file_has_by_then(alice):
    (alice.data / "link").symlink_to("../stored")
    puppet = alice.puppet()
    puppet.do("write", 1, "stored")
    first = start(alice, puppet.pid, "first")
    puppet.do("open", os.O_RDONLY, "data/link")
    puppet.do("pread")
    (alice.folder / "stored").rename(alice.data / "moved")
    second = start(alice, puppet.pid, "second")
    puppet.do("pread")
    alice.ctl("stop", first), alice.ctl("stop", second)
    for name, paths in (("first", ["link", "link"]), ("second", ["moved"])):
        reads = trace_of(alice, name).named("pread")
        assert [event["path"] for event in reads] == [str(alice.data / path) for path in paths]


@pytest.mark.parametrize("ends", [False, True])
def test_a_blocked_call_that_the_first_does_not_want_is_in_the_second(alice, gated, ends):
    (gated.backing / "slow").write_bytes(bytes(100))
    puppet = alice.puppet()
    first = start(alice, puppet.pid, "first")
    puppet.do("open", os.O_RDONLY, gated.path / "slow")
    alice.status()  # by now it is muted
    with gated.hanging():
        puppet.begin("pread")
        gated.wait_for_callers()
        second = start(alice, puppet.pid, "second", "-d", gated.path)
        assert [call["began_earlier"] for call in alice.in_flight()] == [True]
        if not ends:
            alice.ctl("stop", second)
    puppet.answer()
    alice.ctl("stop", "--all")
    (event,) = trace_of(alice, "second").events
    assert (event["name"], event["args"]["clipped"]) == ("pread", 1)
    assert (event["args"]["ret"], first != second) == (100 if ends else -1, True)
    assert load_traces(alice.folder / "first") == []


@pytest.fixture
def setuid(programs, folder):
    path = shutil.copy(programs / "puppet", folder / "setuid")
    os.chown(path, BOB, BOB)
    os.chmod(path, 0o4755)
    return path


def test_a_setuid_program_leaves_only_its_users_recording(alice, root, setuid):
    alice.data.chmod(0o777)
    puppet, own = alice.recorded_puppet()
    roots = root.start(puppet.pid, ("-o", "out/t", "-d", alice.data))
    puppet.do("write", 1, "data/before")
    puppet.do("exec", 0, setuid)
    puppet.do("write", 1, "data/secret")
    child = puppet.do("fork", 0, "data/secret too")
    assert alice.recordings()[0]["processes"] == []
    puppet.do("reap", child)
    puppet.exit()
    alice.ctl("stop", own), root.ctl("stop", roots)
    assert "secret" not in str(alice.trace().records) and not alice.trace().named("exit")
    assert writes(alice.trace()) == {"before": 1}
    assert [
        writes(trace) for trace in sorted(root.traces(), key=lambda t: t.pid != puppet.pid)
    ] == [
        {"before": 1, "secret": 1},
        {"secret too": 1},
    ]


def test_each_owner_sees_the_ids_of_their_own_pid_namespace(alice, root, programs):
    script = f"""
        exec 3<&0
        {programs}/puppet <&3 &
        {programs}/dftracer-ctl start --pid $! -o out/t -d data >&2
        wait
        {programs}/dftracer-ctl stop --all
    """
    alice.enter("unshare", "--pid", "--fork", "--mount-proc")
    job = alice.spawn(*alice.launcher, "sh", "-c", script, stderr=subprocess.PIPE)
    inner = int(job.stdout.readline())
    job.stderr.readline()
    roots = root.start(job.pid, ("-o", "out/t", "-d", alice.data))
    job.communicate("write 1 data/f\n")
    root.ctl("stop", roots)
    wait_until(lambda: not root.recordings())
    own, outer = alice.trace(), root.trace()
    assert {(event["pid"], event["tid"]) for event in own.events} == {(inner, inner)}
    host_pid = own.start["args"]["host_pid"]
    assert (
        {(e["pid"], e["tid"]) for e in outer.events} == {(host_pid, host_pid)} != {(inner, inner)}
    )


def instrumented(user, *steps, **variables):
    job = user.spawn(user.programs / "puppet-static", "pause", *steps, env=variables)
    job.stdout.readline()
    return job


def resume(job):
    """Until its next pause."""
    print(file=job.stdin, flush=True)
    assert job.stdout.readline()


STEPS = ("region", "r", "write", "data/f", "write", "extra", "fini")


def files_in(trace):
    return {os.path.basename(event["path"]) for event in trace.named("write")}


def test_init_changes_only_the_newest_recording_of_its_own_user(alice, root):
    job = instrumented(alice, "init", "own.pfw", "extra", *STEPS)
    start(alice, job.pid, "older"), start(alice, job.pid, "newer")
    roots = start(root, job.pid, "out", "-d", alice.data)
    job.communicate("\n")
    alice.ctl("stop", "--all"), root.ctl("stop", roots)
    for user, name in ((alice, "older"), (root, "out")):
        (trace,) = load_traces(user.folder / name)
        assert (files_in(trace), len(trace.named("r"))) == ({"f"}, 1)
    newer = trace_of(alice, "newer")
    assert (files_in(newer), newer.named("r")) == ({"f", "extra"}, [])
    assert '"name":"r"' in (alice.folder / "own.pfw").read_text()


def test_a_programs_own_recording_gets_its_io_though_a_newer_one_takes_the_init(alice):
    variables = {"DFTRACER_ENABLE": "1", "DFTRACER_LOG_FILE": "own/t", "DFTRACER_DATA_DIR": "data"}
    job = instrumented(alice, "init", "named.pfw", "extra", *STEPS, **variables)
    newer = start(alice, job.pid, "newer")
    job.communicate("\n")
    alice.ctl("stop", newer)
    own, newer = trace_of(alice, "own"), trace_of(alice, "newer")
    assert (files_in(own), len(own.named("r"))) == ({"f"}, 1)
    assert (files_in(newer), newer.named("r")) == ({"f", "extra"}, [])
    assert '"name":"r"' in (alice.folder / "named.pfw").read_text()


def test_root_without_capabilities_does_not_change_roots_recording(root):
    powerless = ("setpriv", "--bounding-set=-all", "--inh-caps=-all")
    steps = ("pause", "init", "own.pfw", "extra", *STEPS)
    job = root.spawn(*powerless, root.programs / "puppet-static", *steps)
    job.stdout.readline()
    recording = start(root, job.pid, "out")
    job.communicate("\n")
    root.ctl("stop", recording)
    assert (files_in(root.trace()), len(root.trace().named("r"))) == ({"f"}, 1)
    assert not (root.folder / "own.pfw").exists()


def test_finalize_does_not_wait_for_another_users_output_that_hangs(alice, root, gated):
    job = instrumented(alice, *STEPS, "pause", DFTRACER_ENABLE="1", DFTRACER_LOG_FILE="own/t")
    roots = root.start(job.pid, ("-o", gated.path / "t", "-d", alice.data))
    with gated.hanging():
        print(file=job.stdin, flush=True)
        gated.wait_for_callers()
        # Its own output would have it wait for 20 s.
        assert select.select([job.stdout], [], [], 15)[0] and job.stdout.readline()
        assert len(trace_of(alice, "own").named("r")) == 1
    root.ctl("stop", roots)
    assert [files_in(trace) for trace in load_traces(gated.backing)] == [{"f"}]


def test_owners_in_two_nested_pid_namespaces_leave_root_a_view(alice, root, programs):
    starting = f"{programs}/dftracer-ctl start -o out/t --pid"
    (alice.folder / "inner").write_text(f"{starting} $$; read _")
    # The outer namespace's pids are 1 for this shell, 2 for unshare and 3 for the inner shell.
    (alice.folder / "outer").write_text(
        f"exec 3<&0; unshare --pid --fork --mount-proc {' '.join(become(ALICE))} sh inner <&3 &\n"
        f"read _ <go; {' '.join(become(ALICE))} {starting} 3 2>&1; wait"
    )
    os.mkfifo(alice.folder / "go")
    outer = ("unshare", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "outer")
    job = root.spawn(*outer, cwd=alice.folder)
    assert job.stdout.readline().strip().isdigit()
    (alice.folder / "go").write_text("\n")
    assert "as many recordings as it can be" in job.stdout.readline()
    innermost = job.pid
    for _ in range(3):
        (innermost,) = children_of(innermost)
    root.ctl("stop", root.start(innermost))


def test_a_program_that_root_records_can_ask_for_a_trace_of_its_own(alice, root):
    job = instrumented(alice, "init", "own/t", "extra", *STEPS, DFTRACER_ENABLE="1")
    roots = start(root, job.pid, "out", "-d", alice.data)
    job.communicate("\n")
    root.ctl("stop", roots)
    for trace, files in ((trace_of(alice, "own"), {"extra"}), (root.trace(), {"f"})):
        assert (files_in(trace), len(trace.named("r"))) == (files, 1)


def overflow(service, action):
    service.process.send_signal(signal.SIGSTOP)
    action()
    service.process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_paused_recording_has_its_own_loss_and_not_the_setuid_programs(
    serve, user, setuid, variant
):
    service = serve("ring_size: 64K", variant=variant)
    alice, root = user(service), user(service, 0)
    alice.data.chmod(0o777)
    puppet, own = alice.recorded_puppet()
    roots = root.start(puppet.pid, ("-o", "out/t", "-d", alice.data))

    def both():
        puppet.do("write", 5000, "data/own")
        puppet.do("exec", 0, setuid)
        puppet.do("write", 7000, "data/secret")

    overflow(service, both)
    (listed,) = alice.recordings()
    puppet.do("write", 1, "data/secret")  # closes the setuid program's gap
    puppet.exit()
    alice.ctl("stop", own), root.ctl("stop", roots)
    trace = alice.trace()
    assert len(trace.events) + trace.lost == 5002 and listed["lost_events"] == trace.lost > 0
    # The new program's own start-up is lost too, so the filter never sees it.
    assert 0 <= len(root.trace().events) + root.trace().lost - (5002 + 1 + 7002 + 3 + 1) < 10


def test_a_finalized_recording_has_no_part_in_later_loss(serve, user):
    service = serve("ring_size: 64K")
    alice, root = user(service), user(service, 0)
    steps = ("init", "own/t", "data", "region", "r", "fini", "pause")
    job = instrumented(alice, *steps, *("write", "data/f") * 1000, "pause", DFTRACER_ENABLE="1")
    resume(job)
    roots = root.start(job.pid, ("-o", "out/t", "-d", alice.data))
    overflow(service, lambda: resume(job))
    root.ctl("stop", roots), alice.ctl("stop", "--all")
    assert root.trace().lost > 0
    assert (len(trace_of(alice, "own").named("r")), trace_of(alice, "own").lost) == (1, 0)
