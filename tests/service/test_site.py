"""The site's recording of every job. Here a job is a process; tests/vm has Slurm's."""

import os
import re
import shutil
import signal
import stat
import subprocess
import time

import pytest
from support.holdings import holdings, memory, wait_for_holdings
from support.mounts import mount_tmpfs
from support.processes import children_of, cpu_seconds, is_stopped, read_or_empty
from support.protocol import ask
from support.site_jobs import Site, Summary
from support.tracer import DAEMON, wait_until
from support.traces import load_traces, writes
from support.users import ALICE, BOB

CAROL = 61003
DAY = 24 * 3600


@pytest.fixture
def make_site(serve, user, folder):
    return lambda *settings, **options: Site(serve, user, folder, *settings, **options)


def now_us():
    return time.time_ns() // 1000


def shared_folder(folder):
    (folder / "shared").mkdir()
    (folder / "shared").chmod(0o1777)
    return folder / "shared"


def test_a_job_leaves_a_summary_of_itself_that_only_its_user_reads_and_nobody_changes(make_site):
    site = make_site()
    alice, bob = site.user(ALICE), site.user(BOB)
    shutil.copy(alice.programs / "puppet", alice.folder / "setuid")
    (alice.folder / "setuid").chmod(0o4755)
    job, outsider = site.job(alice, "partition=gpu"), alice.puppet()
    job.do("write", 3, "data/own")
    job.do("reap", job.do("fork", 0, "data/child"))
    outsider.do("write", 5, "data/outside")
    job.begin("exec", 0, alice.folder / "setuid")
    job.answer()
    job.do("write", 7, "data/secret")
    summary = site.finish(job)

    assert summary.written == {"own": 300, "child": 100} and not summary.gaps
    assert summary.header["left_out_processes"] == 1
    assert "secret" not in summary.text and "outside" not in summary.text
    facts = [summary.header[key] for key in ("value", "uid", "partition", "reason")]
    assert facts == [str(job.job), ALICE, "gpu", "exited"] and job.warnings == ""
    path = site.path(job)
    alice.call("gzip", "--test", path)
    assert "Permission denied" in bob.call("cat", path, status=1).stderr
    assert "Permission denied" in bob.call("ls", path.parents[1], status=2).stderr
    for change in (("rm", "-f"), ("chmod", "666"), ("truncate", "--size=0")):
        alice.call(*change, path, status=1)
    alice.call("mkdir", path.parents[1] / "job-99", status=1)
    wait_until(lambda: os.listdir(site.notes) == [".wait_ms"])


def test_users_record_beside_it_and_can_neither_stop_nor_forge_it(make_site):
    site = make_site("opt_out: false")
    alice = site.user(ALICE)
    job = site.job(alice, "opt_out=1")
    assert "allows no opting out" in job.warnings
    recording = site.recordings()[job.job]["id"]
    assert alice.recordings() == []
    for target in ((recording,), ("--pid", job.pid), ("--job", job.job)):
        alice.refused("stop", *target)
    assert "only root" in alice.refused("announce", "job=9", "uid=1", "gid=1", f"pid={job.pid}")
    (note,) = (name for name in os.listdir(site.notes) if name[0] != ".")
    assert ask(alice.connection(), "op=job", f"note={note}")["code"] == "denied"
    assert ask(site.root.connection(), "op=job", "note=../socket")["code"] == "not-found"
    assert site.socket.stat().st_mode & stat.S_ISVTX  # so linked programs do not wait for it
    for number in range(4):
        alice.start(job.pid, ("-o", f"out/{number}", "-d", "data"))
    assert not site.socket.stat().st_mode & stat.S_ISVTX
    job.do("write", 2, "data/both")
    alice.ctl("stop", "--all"), site.root.ctl("stop", "--all")
    assert site.socket.stat().st_mode & stat.S_ISVTX
    job.do("write", 1, "data/later")
    assert [writes(trace) for trace in alice.traces()] == [{"both": 2}] * 4
    assert site.finish(job).written == {"both": 200, "later": 100}

    variables = {"DFTRACER_ENABLE": "1", "DFTRACER_LOG_FILE": "own/t", "DFTRACER_DATA_DIR": "data"}
    steps = ("init", "own/t", "data", "region", "r", "write", "data/f", "fini", "write", "data/g")
    job.process = alice.spawn(alice.programs / "puppet-static", "pause", *steps, env=variables)
    job.process.stdout.readline()
    job.job, _ = site.announce(alice, job.process.pid)
    job.process.communicate("\n")
    assert set(site.finish(job).written) == {"f", "g"}
    (trace,) = load_traces(alice.folder / "own")
    assert [word for word in trace.story if word[0] in "rw"] == ["r", "write f"]

    stopped = site.job(alice)
    site.root.ctl("stop", site.recordings()[stopped.job]["id"])
    site.announce(alice, stopped.pid, number=stopped.job)
    assert site.recordings() == {}


def test_the_lists_and_the_opt_out_choose_jobs_and_mounts(make_site, folder):
    site = make_site(
        "opt_out: true\n"
        f"take: {{partitions: [gpu*, cpu], users: [{ALICE}, {BOB}], mounts: tmpfs}}\n"
        f"leave: {{partitions: gpu-debug, users: {BOB}, mounts: [{folder}/left*]}}"
    )
    alice, bob, carol = map(site.user, (ALICE, BOB, CAROL))
    taken = [site.job(alice, f"partition={name}") for name in ("gpu-big", "cpu", "")]
    left = [site.job(alice, f"partition={name}") for name in ("gpu-debug", "cpu2")]
    left += [site.job(user, "partition=cpu") for user in (bob, carol)]
    left.append(site.job(alice, "partition=cpu", "opt_out=1"))
    site.announce(alice, left[-1].pid, "partition=cpu", number=left[-1].job)  # a later step
    assert set(site.recordings()) == {job.job for job in taken}
    assert not any(job.warnings or site.path(job).parent.exists() for job in left)
    assert alice.start(left[-1].pid)

    mount = mount_tmpfs(folder / "left out", "mode=777")
    taken[0].do("write", 1, mount / "unseen")
    taken[0].do("write", 2, "data/seen")
    assert site.finish(taken[0]).written == {"seen": 200}


def test_a_restarted_service_takes_up_the_running_jobs_and_marks_the_gap(make_site):
    site = make_site()
    alice = site.user(ALICE)
    job, ended = site.job(alice), site.job(alice)
    job.do("write", 1, "data/first")
    site.end(signal.SIGTERM)
    assert site.read(job).header["complete"] == 0
    outages = [now_us()]
    job.do("write", 1, "data/missed")
    ended.exit()
    newcomer = site.job(alice)
    assert newcomer.warnings == "" and len(os.listdir(site.notes)) == 3
    outages.append(now_us())
    newcomer.do("write", 1, "data/missed")
    newcomer.do("dumpable", 0)
    newcomer.do("fork", 0, "data/hidden")
    newcomer.do("dumpable", 1)
    site.start()
    wait_until(lambda: set(site.recordings()) == {job.job, newcomer.job})
    job.do("write", 2, "data/second")
    newcomer.do("write", 4, "data/late")
    summary = site.finish(newcomer)
    ((start, end),) = summary.gaps
    assert summary.written == {"late": 400} and start < outages[1] < end
    assert summary.header["left_out_processes"] == 1

    wait_until(lambda: "second" in site.read(job).written)
    site.end(signal.SIGKILL)
    outages[1] = now_us()
    site.start()
    wait_until(site.recordings)
    job.do("write", 3, "data/third")
    summary = site.finish(job)
    assert summary.written == {"first": 100, "second": 200, "third": 300}
    for (start, end), outage in zip(summary.gaps, outages, strict=True):
        assert start < outage < end


def test_steps_that_follow_at_once_or_overlap_never_overwrite_each_other(make_site):
    site = make_site()
    alice = site.user(ALICE)
    first = site.job(alice)
    first.do("write", 1, "data/first")
    site.finish(first)
    steps = [alice.puppet() for _ in range(4)]
    for number, step in enumerate(steps):
        site.announce(alice, step.pid, number=first.job)
        step.do("write", 1, f"data/{number}")
        if number < 2:
            step.exit()
    steps[3].exit(), steps[2].exit()
    wait_until(lambda: not site.recordings())
    parts = [Summary(path.read_bytes()) for path in site.path(first).parent.iterdir()]
    written = [pair for part in parts for pair in part.written.items()]
    assert sorted(written) == [(name, 100) for name in (*"0123", "first")]


def test_a_stopped_service_is_waited_for_once_and_then_catches_up(make_site):
    site = make_site(wait="200ms")
    alice, daemon = site.user(ALICE), site.service.process
    daemon.send_signal(signal.SIGSTOP)
    wait_until(lambda: is_stopped(daemon.pid))
    jobs = [site.job(alice)]
    (site.notes / ".wait_ms").write_text("86400000")  # so a second wait would outlast the test
    jobs.append(site.job(alice))
    missed = now_us()
    daemon.send_signal(signal.SIGCONT)
    wait_until(lambda: len(site.recordings()) == 2 and not (site.notes / ".unanswered").exists())
    for job in jobs:
        job.do("write", 1, "data/late")
        summary = site.finish(job)
        ((start, end),) = summary.gaps
        assert (job.warnings, summary.written) == ("", {"late": 100}) and start < missed < end


def test_a_folder_that_hangs_holds_no_job_back(make_site, gated):
    (gated.backing / "summaries").mkdir(0o755)
    site = make_site(summaries=gated.path / "summaries", wait="100ms")
    alice = site.user(ALICE)
    with gated.hanging():
        job = site.job(alice)
        job.do("write", 1, "data/a")
        assert alice.can_trace() and job.warnings == ""


def test_in_a_shared_folder_the_writer_has_only_the_users_rights_and_is_not_theirs(
    make_site, folder
):
    site = make_site(summaries=shared_folder(folder))
    alice, bob, carol = map(site.user, (ALICE, BOB, CAROL))
    job = site.job(alice)
    for child in children_of(site.service.process.pid):
        alice.call("sh", "-c", f"kill -0 {child}", status=1)
    job.do("write", 1, "data/a")
    assert site.finish(job).written == {"a": 100}
    status = site.path(job).stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (ALICE, ALICE, 0o600)
    bob.call("cat", site.path(job), status=1)

    elsewhere = bob.folder / "elsewhere"
    bob.call("mkdir", "-m", "777", elsewhere)
    bob.call("ln", "-s", elsewhere, site.summaries / f"uid-{BOB}")
    bob.call("mkdir", "-m", "777", site.summaries / f"uid-{CAROL}")
    alice.call("ln", "-s", elsewhere, site.summaries / f"uid-{ALICE}/job-{job.job + 3}")
    refused = [site.job(user) for user in (bob, carol, alice)]
    for each in refused:
        assert re.search(rf"job {each.job} of .* is not a folder of that user", site.service.log())
    assert site.recordings() == {} and os.listdir(elsewhere) == []
    assert os.listdir(site.summaries / f"uid-{CAROL}") == []

    (site.summaries / f"uid-{CAROL}").rmdir()
    wait_until(site.recordings)
    refused[1].do("write", 1, "data/late")
    summary = site.finish(refused[1])
    assert summary.written == {"late": 100} and len(summary.gaps) == 1


@pytest.mark.parametrize("is_shared", [False, True])
def test_old_summaries_are_removed_and_nothing_else(make_site, folder, is_shared):
    top = shared_folder(folder) if is_shared else folder / "summaries"
    owner = ALICE if is_shared else 0

    def plant(path, days):
        path.parent.mkdir(0o755, parents=True, exist_ok=True)
        path.touch()
        for each in (path, path.parent, path.parents[1]):
            if each.is_relative_to(top / f"uid-{ALICE}"):
                os.chown(each, owner, owner)
            os.utime(each, (time.time() - days * DAY,) * 2)
        return path

    own = top / f"uid-{ALICE}"
    gone = [plant(own / "job-1" / name, 8) for name in ("summary-a.pfw.gz", ".dftracer-1-2")]
    kept = [
        plant(own / "job-2/summary-a.pfw.gz", 6),
        plant(own / "job-3/notes.txt", 8),
        plant(own / "results/summary-a.pfw.gz", 8),
        plant(folder / "other/job-4/summary-a.pfw.gz", 8),
    ]
    for link, target in ((own / "job-4", kept[-1].parent), (top / "uid-0", folder / "other")):
        link.symlink_to(target)
        os.utime(link, (0, 0), follow_symlinks=False)
    site = make_site("keep: 7d", summaries=top)
    wait_until(lambda: "removed the summaries of 1 jobs" in site.service.log())
    assert not gone[0].parent.exists() and all(path.exists() for path in kept)


def test_roots_top_ranks_the_jobs_by_user_and_mount(make_site, folder):
    site = make_site("take: {mounts: tmpfs}")
    alice, bob = site.user(ALICE), site.user(BOB)
    mount = mount_tmpfs(folder / "meta", "mode=777")
    writer, idle = site.job(bob), site.job(bob)
    idle.do("write", 1000, "data/earlier")
    writer.keep_writing("data/stream", 2000)
    storms = []
    for _ in range(2):
        loop = f"read go; while :; do : >{mount}/f; sleep 0.01; done"
        shell = alice.spawn("sh", "-c", loop)
        storms.append(site.announce(alice, shell.pid)[0])
        print(file=shell.stdin)

    def table():
        parts = site.root.ctl("top").stdout.split("\n\n")
        rows = [row.split() for row in parts[1].splitlines()[1:]]
        return parts[1].startswith("USER") and len(rows) == 4 and rows[3][2] == "0" and rows

    first, *jobs, last = wait_until(table)
    assert first[:3] + first[-2:] == [str(ALICE), "2", "jobs", str(mount), "(tmpfs)"]
    assert sorted(int(row[0]) for row in jobs) == storms
    assert last[:2] == [str(BOB), str(writer.job)]
    assert "job_load" not in alice.status()

    def totals():
        loads = (each for each in site.root.status()["job_load"] if each["job_id"] == str(idle.job))
        return [(load["metadata_calls"], load["bytes_written"]) for load in loads]

    wait_until(lambda: totals() == [(2, 100_000)])


def test_readers_are_told_the_folder(folder):
    def asked(text):
        (folder / "config.yaml").write_text(text)
        command = [DAEMON, "site-folder", folder / "config.yaml"]
        return subprocess.run(command, capture_output=True, text=True)

    assert asked("site: {folder: /a b, leave: {users: [unknown-here]}}").stdout == "/a b\n"
    result = asked("shards: 1")
    assert result.returncode == 1 and "has no site.folder" in result.stderr


def allocated(service):
    """Exactly. Its resident size also has what the allocator keeps for later."""
    command = ["gdb", "-batch", "-p", str(service.process.pid), "-ex", "call (void)malloc_stats()"]
    subprocess.run(command, capture_output=True, check=True)
    return int(re.findall(r"in use bytes += +(\d+)", service.log())[-1])


@pytest.mark.soak
@pytest.mark.timeout(1800)
def test_2000_jobs_in_turn_leave_memory_and_descriptors_flat(make_site):
    site = make_site()
    users, pid = [site.user(uid) for uid in (ALICE, BOB, CAROL)], site.service.process.pid

    def run_jobs(count):
        sizes, jobs = [], []
        for number in range(count):
            job = site.job(users[number % 3])
            job.do("write", 5, f"data/{job.job}")
            job.exit()
            job.process.stdout.close()
            jobs.append(job)
        for job in jobs:
            wait_until(site.path(job).exists)
            wait_until(lambda job=job: site.read(job).header["complete"])
            summary = site.read(job)
            assert (summary.written, summary.gaps) == ({str(job.job): 500}, [])
            sizes.append(site.path(job).stat().st_size)
        return max(sizes)

    def is_at_rest():
        names = "".join(map(read_comm, os.listdir(f"/proc/{pid}/task")))
        return not re.search("session|share|shard|client|output", names) and not children_of(pid)

    def read_comm(task):
        return read_or_empty(f"/proc/{pid}/task/{task}/comm")

    run_jobs(200)
    wait_until(is_at_rest)
    held, sizes, cpu = holdings(site.service), [allocated(site.service)], cpu_seconds(pid)
    for _ in range(3):
        largest = run_jobs(600)
        wait_for_holdings(site.service, held)
        sizes.append(allocated(site.service))
    print(f"after 200, 800, 1,400 and 2,000 jobs: {held}, {[size >> 10 for size in sizes]} KiB")
    print(f"a job: {(cpu_seconds(pid) - cpu) / 1.8:.1f} ms of CPU, {largest} bytes of summary")
    print(f"resident: {memory(site.service) >> 10} KiB")
    assert sizes[-1] - sizes[0] < 128 << 10 and memory(site.service) < 64 << 20
    wait_until(lambda: os.listdir(site.notes) == [".wait_ms"])
