"""--metrics-file."""

import fcntl
import os
import signal
import subprocess

import pytest
from support.cache import make_cold
from support.tracer import DAEMON, WORKLOADS, wait_until
from support.traces import Trace
from support.users import ALICE, BOB, recorded_load

from summaries.metrics import Metrics

KINDS = ((), ("--aggregate", "1s"), ("--layers", "waits,stacks", "--min-wait", "10us"))


@pytest.fixture
def metrics(serve, folder):
    return Metrics(serve, folder)


def test_each_call_counts_once_by_job_user_and_mount(metrics, user, mount, tmp_path):
    first, second, unwatched = map(mount, ("first", 'a "second"\\', "unwatched"))
    alice, bob, root = (user(metrics.service, uid) for uid in (ALICE, BOB, 0))
    job = 'x"\\\n'
    puppet = alice.puppet(env={"SLURM_JOB_ID": job})
    for flags in KINDS:
        alice.start(puppet.pid, ("-o", "out/t", "-d", first, *flags))
    root.start(puppet.pid, ("--summary", "-o", "out/t", "-d", first, "-d", second))
    for place, count in ((first, 1000), (second, 30), (unwatched, 5)):
        puppet.do("write", count, place / "f")
    puppet.begin("stat", 0, first / "missing")
    puppet.answer()
    alice.ctl("stop", "--all")
    puppet.do("write", 2000, first / "f")  # these the kernel sums
    puppet.exit()
    bob.run("dd", "if=/dev/zero", f"of={first}/g", "count=2", flags=("-o", "out/t", "-d", first))
    wait_until(lambda: not root.recordings())
    metrics.await_rounds()

    written = metrics.series("io_bytes_total", op="write")
    assert {(*labels.values(), value) for labels, value in written} == {
        (job, str(ALICE), str(first), "write", 300_000),
        (job, str(ALICE), str(second), "write", 3000),
        ("", str(BOB), str(first), "write", 1024),
    }
    own = {"user": ALICE, "mount": first}
    assert metrics.total("io_calls_total", op="metadata", **own) == 5
    assert metrics.total("io_errors_total", **own) == 1
    assert metrics.total("io_wait_seconds_total", op="write", **own) > 0
    buckets = [n for _, n in metrics.series("io_latency_seconds_bucket", mount=first, op="write")]
    assert buckets == sorted(buckets) and buckets[-1] == 3002
    assert metrics.total("cpu_seconds_total") > 0 and metrics.total("resident_memory_bytes") > 0
    assert metrics.path.stat().st_mode & 0o777 == 0o644

    for name in "ab":
        make_cold(tmp_path / name, 256 << 10)
    mapper = (WORKLOADS / "mapped", "touch", tmp_path / "a", tmp_path / "b")
    root.run(*mapper, flags=("-o", "out/t", "-d", tmp_path))
    metrics.await_rounds()
    assert metrics.total("io_mapped_bytes_total", user="root") == 512 << 10

    # A job id is the user's own word, so it must not give them more than their part.
    script = f"for n in $(seq 150); do SLURM_JOB_ID=$n sh -c 'echo >{first}/h'; done"
    bob.run("sh", "-c", script, flags=("--summary", "-o", "out/t", "-d", first))
    metrics.await_rounds()
    assert len(metrics.series("io_bytes_total", user=BOB, op="write")) == 128 + 1
    assert metrics.total("io_bytes_total", user=BOB, op="write") == 1024 + 150
    assert metrics.total("io_bytes_total", job_id="(other)") > 0


def test_one_users_mounts_leave_room_for_anothers(metrics, user, mount):
    *many, last = (mount(f"m{number}") for number in range(66))
    alice, bob = (user(metrics.service, uid) for uid in (ALICE, BOB))
    flags = ("--summary", "-o", "out/t", "-d", last.parent)
    jobs = (f"SLURM_JOB_ID={n // 13} sh -c 'echo >{place}/f'" for n, place in enumerate(many))
    bob.run("sh", "-c", ";".join(jobs), flags=flags)
    alice.run("sh", "-c", f"echo >{last}/f", flags=flags)
    metrics.await_rounds()
    assert metrics.total("io_bytes_total", user=BOB, op="write") == len(many)
    assert metrics.total("io_bytes_total", user=ALICE, op="write", mount=last) == 1


def test_stalls_losses_and_the_end_of_a_job_and_of_the_service(serve, folder, user, gated):
    metrics = Metrics(serve, folder, linger="1ms", config="ring_size: 64K")
    root = user(metrics.service, 0)
    os.mkfifo(root.data / "fifo")
    env = {"SLURM_JOB_ID": "7"}
    locker = root.spawn("sh", "-c", "read go; exec flock data/lock true", env=env)
    opener, stuck = root.puppet(env=env), root.puppet(env=env)
    for pid in (locker.pid, opener.pid, stuck.pid, stuck.pid):
        root.start(pid, ("--summary", "-o", "out/t"))
    with (root.data / "lock").open("w") as lock, gated.hanging():
        fcntl.flock(lock, fcntl.LOCK_EX)
        print(file=locker.stdin)
        opener.begin("open", os.O_RDONLY, "data/fifo")
        stuck.begin("stat", 0, gated.path / "f")
        wait_until(lambda: metrics.total("io_longest_stall_seconds") >= 1.5)
        stalled = [({"job_id": "7", "user": "root", "mount": str(gated.path)}, 1)]
        wait_until(lambda: [s for s in metrics.series("io_stalled_calls") if s[1]] == stalled)
        assert metrics.total("recordings") == 4
    wait_until(lambda: not metrics.total("io_stalled_calls"))
    for process in (locker, opener.process, stuck.process):
        process.kill()
    wait_until(lambda: not any(name.startswith("dftracer_io") for name, *_ in metrics.samples()))

    load, recording = recorded_load(root)
    metrics.service.process.send_signal(signal.SIGSTOP)
    load.do("files", 1000)
    metrics.service.process.send_signal(signal.SIGCONT)
    root.ctl("stop", recording)
    (trace,) = root.out.glob("t-load-*")
    metrics.await_rounds()
    assert metrics.total("lost_events_total") == Trace(trace).lost > 0
    metrics.service.process.terminate()
    metrics.service.process.wait()
    assert not list(folder.glob("dftracer.prom*"))


def test_a_file_that_cannot_be_written_is_a_usage_error(scratch, folder):
    command = [
        "unshare",
        "--net",
        DAEMON,
        "serve",
        "--config",
        "/dev/null",
        "--socket",
        folder / "s",
    ]
    result = subprocess.run(
        [*command, "--metrics-file", folder / "missing/x.prom"], capture_output=True, text=True
    )
    assert result.returncode == 2 and "missing/x.prom: No such file" in result.stderr
    assert not list(folder.iterdir())
