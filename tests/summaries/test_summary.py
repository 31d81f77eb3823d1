"""--summary on real jobs."""

import os
import signal
import socket
import sys
from collections import Counter

import pytest
from support.analyzer import analyze
from support.cache import make_cold
from support.holdings import memory
from support.summaries import Summary
from support.tracer import BUILD, VARIANTS, WORKLOADS, wait_until
from support.traces import READS, WRITES, load_traces, totals
from support.users import ALICE, problems, recorded_load

FLAGS = ("--summary", "-o", "out/t")
PYTHON = (sys.executable, "-I", "-S", "-c")

pytestmark = pytest.mark.usefixtures("scratch")  # before any service starts


def summary_of(user, complete=True):
    (path,) = user.out.glob("t-*")
    return Summary(path, complete)


def written_so_far(user):
    return any(user.out.glob("t-*")) and summary_of(user, complete=False).total("write")


@pytest.mark.parametrize("variant", VARIANTS)
def test_it_agrees_with_a_full_trace_of_the_same_calls(services, user, variant):
    root = user(services(variant), 0)
    script = f"read go; for w in syscalls aio 'uring 0'; do {WORKLOADS}/$w; rm -rf data/*; done"
    job = root.spawn("sh", "-c", script)
    root.start(job.pid, (*FLAGS, "-d", "data"))
    root.start(job.pid, ("-o", "whole/t", "-d", "data"))
    job.communicate("\n")
    wait_until(lambda: not root.recordings())
    summary, calls, moved = summary_of(root), Counter(), Counter()
    for sign, events in (
        (1, [event for trace in load_traces(root.folder / "whole") for event in trace.events]),
        (-1, summary.sums),
    ):
        for event in (event for event in events if event["name"] not in ("fork", "exec", "exit")):
            args = event["args"]
            key = event["name"], args.get("via"), args.get("errno")
            calls[key] += sign * args.get("dft_cnt", 1)
            if event["name"] in READS | WRITES:
                moved[key] += sign * max(args.get("ret_sum", args.get("ret", 0)), 0)
    assert len(calls) > 60 and not any(calls.values()) and not any(moved.values())
    assert summary.path.name == f"t-{socket.gethostname()}.pfw.gz"
    assert {mount for mount, _ in summary.mounts} == {str(root.folder.parents[1]), "(other)"}
    assert summary.total("read", "async_ns") > 0


def test_sizes_are_exact_where_the_kernel_sums(each_tracer):
    script = """
import os, threading
def write():
    for _ in range(500):
        for size in (0, 100, 101, 1024, 1025, 20000):
            os.pwrite(fd, bytes(size), 0)
        os.lseek(fd, 1 << 30, 0)
fd = os.open("data/f", os.O_WRONLY | os.O_CREAT)
for _ in range(2):
    threading.Thread(target=write).start()
"""
    each_tracer.run(*PYTHON, script, flags=(*FLAGS, "-d", "data"), env={"SLURM_JOB_ID": "12"})
    summary = summary_of(each_tracer)
    folder = str(each_tracer.data)
    assert summary.folders[folder, "write"]["sizes"] == [2000, 2000, 1000, 1000]
    assert [summary.folders[folder, op]["calls"] for op in ("metadata", "other")] == [1, 1000]
    assert summary.busiest[f"{folder}/f"]["bytes_written"] == 1000 * 22250
    assert (summary.head["value"], summary.metadata()["job_id"]) == ("12", "12")


def test_mapped_files_count_apart_from_reads(tracer):
    for name in "ab":
        make_cold(tracer.data / name, 256 << 10)
    tracer.run(WORKLOADS / "mapped", "populate", "data/a", "data/b", flags=(*FLAGS, "-d", "data"))
    summary = summary_of(tracer)
    assert (summary.total("mapped", "bytes"), summary.total("read", "bytes")) == (512 << 10, 0)
    assert summary.total("mapped", "ns") == 0 < summary.total("other", "ns")  # it is mmap's
    assert summary.busiest[f"{tracer.data}/a"]["mapped_bytes"] == 256 << 10


def test_threads_that_end_early_together_or_never_all_count(each_tracer):
    script = """
import os, sys, threading, time
def work(name, stays):
    with open(f"/proc/self/task/{threading.get_native_id()}/comm", "w") as comm:
        comm.write(name)
    while time.thread_time() < 0.05 and not stays:
        pass
    ready.release()
    time.sleep(1000 * stays)
ready = threading.Semaphore(0)
sys.stdin.readline()
for name, stays in [("busy", False)] * 2 + [("idle", True)] * 20:
    threading.Thread(target=work, args=(name, stays)).start()
    ready.acquire()
print(flush=True)
sys.stdin.readline()
os._exit(0)
"""
    job = each_tracer.spawn(*PYTHON, script)
    exits, stops = (each_tracer.start(job.pid, ("--summary", "-o", f"{o}/t")) for o in ("a", "b"))
    print(file=job.stdin)
    job.stdout.readline()
    each_tracer.ctl("stop", stops)
    job.communicate("\n")
    each_tracer.ctl("stop", exits)
    for folder in "ab":
        summary = Summary(*(each_tracer.folder / folder).iterdir())
        rows = {name: row for (_, name), row in summary.threads.items()}
        # A thread that is first measured before it has named itself counts under both names.
        assert sum(row["threads"] for row in rows.values()) == 23
        assert sum(row["running_ns"] for row in rows.values()) >= 2 * 0.05e9
        assert rows["busy"]["running_ns"] > 0 and rows["idle"]["sleeping_ns"] > 0
        assert sum(row["processes"] for row in summary.programs.values()) == 1


@pytest.mark.parametrize(
    ("flags", "taken"),
    [
        (("--mounts", "*/nothing"), None),
        (("--mounts", "tmp?s", "--skip-mounts", "{folder}/b/ ,/nowhere"), "ac"),
        (("--mounts", "{folder}/a", "--mounts", "{folder}/[b]"), "ab"),
    ],
)
def test_mounts_to_take_or_leave(alice, mount, folder, flags, taken):
    mounts = {name: mount(name) for name in "abc"}
    script = "for m; do echo x >$m/f; test -e $m/missing; done; true"
    flags = (*FLAGS, *(flag.format(folder=folder) for flag in flags))
    result = alice.run(
        "sh", "-c", script, "sh", *mounts.values(), flags=flags, status=0 if taken else 2
    )
    if not taken:
        assert "whole path" in result.stderr and not alice.out.exists()
        return
    summary = summary_of(alice)
    assert {mount for mount, _ in summary.mounts} == {str(mounts[name]) for name in taken}
    for name in taken:
        assert summary.mounts[str(mounts[name]), "write"]["bytes"] == 2
        assert summary.mounts[str(mounts[name]), "metadata"]["errors"] == 1
    assert summary.head["uid"] == summary.path.stat().st_uid == ALICE


def test_a_call_by_path_counts_on_the_mount_that_a_known_symlink_leads_to(alice, mount):
    far = mount("far")
    for name in "abc":
        (far / name).mkdir()
        (far / name / "f").touch()
    (alice.folder / "link").symlink_to(far)
    script = "exec 3<link/a/f 4<link/b/f; test -e link/c/missing; test -e data/missing; true"
    alice.run("sh", "-c", script, flags=FLAGS)
    folders = summary_of(alice).folders
    assert folders[f"{far}/c", "metadata"]["mount"] == str(far)
    assert folders[str(alice.data), "metadata"]["errors"] == 1


def test_a_containers_own_mounts_and_python_modules_count(root):
    script = "mount -t tmpfs none data && exec sh -c 'test -e data/x.py; echo; read go'"
    job = root.spawn("sh", "-c", f'read go; exec unshare -m sh -c "{script}"')
    recording = root.start(job.pid, (*FLAGS, "--skip-mounts", "/"))
    print(file=job.stdin)
    job.stdout.readline()
    root.ctl("stop", recording)
    assert summary_of(root).busiest[f"{root.data}/x.py"]["mount"] == str(root.data)


def test_options_that_make_no_sense_with_it(alice):
    assert "add --summary" in alice.run("true", flags=("--mounts", "/"), status=2).stderr
    assert "is empty" in alice.run("true", flags=(*FLAGS, "--mounts", " ,"), status=2).stderr
    env = {"DFTRACER_TIME_METRIC": "NS", "DFTRACER_KEEP_LAST": "1m"}
    words = alice.run("true", flags=(*FLAGS, "--layers", "waits", "--no-compress"), env=env).stderr
    assert all(f"{name} has no effect on a summary" in words for name in ("--layers", *env))
    assert summary_of(alice).path.suffix == ".pfw"
    alice.run("true", flags=(*FLAGS, "--no-compress"))
    assert len(list(alice.out.glob("t-*.1.pfw"))) == 1


def test_a_killed_job_leaves_its_slowest_calls_and_the_one_that_hung(root, gated):
    (gated.backing / "f").write_bytes(bytes(1000))
    puppet = root.puppet()
    recording = root.start(puppet.pid, (*FLAGS, "--min-duration", "1us"))
    puppet.do("open", os.O_RDONLY, gated.path / "f")
    with gated.hanging(data_only=True):
        puppet.begin("pread")
        gated.wait_for_callers()
        root.ctl("stop", recording)
    (hung,) = [call for call in summary_of(root).slowest if "unfinished" in call]
    assert (hung["name"], hung["value"]) == (str(gated.path / "f"), "pread")
    assert (hung["mount"], hung["pid"], hung["program"]) == (str(gated.path), puppet.pid, "puppet")

    recording = root.start(puppet.pid, ("--summary", "-o", "killed/t"))
    puppet.answer()
    puppet.do("write", 7, "data/f")
    puppet.process.kill()
    puppet.process.wait()
    root.ctl("stop", recording)
    assert Summary(*(root.folder / "killed").iterdir()).total("write", "bytes") == 700


def test_it_marks_losses_and_outlasts_the_daemon(serve, user):
    service = serve("{shards: 1, ring_size: 64K}")
    alice = user(service)
    load, _ = recorded_load(alice, "--summary")
    service.process.send_signal(signal.SIGSTOP)
    issued = load.do("files", 2000)
    service.process.send_signal(signal.SIGCONT)

    def accounted_for():
        summary = any(alice.out.glob("t-*")) and summary_of(alice, complete=False)
        return summary and summary.summed + summary.lost == issued

    wait_until(accounted_for)
    service.process.kill()
    service.process.wait()
    summary = summary_of(alice, complete=False)
    assert accounted_for() and summary.lost and not summary.end


def test_a_write_that_fails_keeps_the_last_one_and_the_next_makes_up(alice):
    puppet, recording = alice.recorded_puppet("--summary")
    puppet.do("write", 3, "data/f")
    wait_until(lambda: written_so_far(alice) == 3)
    alice.out.chmod(0o555)
    wait_until(lambda: "Permission denied" in problems(alice))
    puppet.do("write", 4, "data/f")
    assert written_so_far(alice) == 3
    alice.out.chmod(0o755)
    words = alice.ctl("stop", recording).stderr
    assert written_so_far(alice) == 7 and "denied" not in words and str(alice.data / "f") in words
    assert totals(words) == (summary_of(alice).summed, 0)


def test_a_program_that_asks_to_be_traced_gets_a_recording_of_its_own(root):
    env = {"DFTRACER_ENABLE": "1", "DFTRACER_LOG_FILE": "own/t", "DFTRACER_DATA_DIR": "data"}
    preload = f"LD_PRELOAD={BUILD}/lib/libdftracer_preload.so"
    command = ("env", preload, "dd", "if=/dev/zero", "of=data/f", "count=3", "status=none")
    root.run(*command, flags=(*FLAGS, "-d", "data"), env=env)
    wait_until(lambda: not root.recordings())
    (own,) = load_traces(root.folder / "own")
    assert len(own.named("write")) == summary_of(root).total("write") == 3


@pytest.mark.soak
def test_a_million_files_and_many_processes_take_no_more_memory(serve, user):
    service = serve()
    alice = user(service)
    load, recording = recorded_load(alice, "--summary")
    held = []
    for files, processes in ((100_000, 2_000), (900_000, 18_000)):
        load.do("files", files)
        load.do("short", processes)
        alice.recordings()
        held.append(memory(service))
    load.exit()
    words = alice.ctl("stop", recording).stderr
    summary = summary_of(alice)
    print(
        f"{summary.summed:,} calls; {summary.path.stat().st_size:,} bytes; the daemon held {held}"
    )
    assert totals(words) == (summary.summed, 0) and summary.summed > 4_000_000
    assert summary.programs["load"]["processes"] == 20_001
    assert held[1] < held[0] + (16 << 20)


@pytest.mark.soak
def test_dftracers_analyzer_reads_it(tracer):
    script = "dd if=/dev/zero of=data/f bs=4k count=100; sleep 2; cat data/f >/dev/null"
    tracer.run("sh", "-c", script, flags=(*FLAGS, "-d", "data"))
    analyzed = analyze(tracer, tracer.out)
    assert analyzed["layers"]["posix"]["size_bytes"] == 2 * 100 * 4096
