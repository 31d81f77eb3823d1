"""The shared memory that regions go through: its capacity, and what a job may do to it."""

import collections
import gzip
import json
import os
import signal
import subprocess

import pytest
from support.c_jobs import PROGRAMS, PUPPET
from support.processes import is_stopped
from support.tracer import Service, wait_until

FLOODS = PROGRAMS / "floods"
BURST = 320_000
TOO_LONG_TO_REPEAT = "x" * 250


def count(job, pid):
    """The regions in the trace, and those that it says were lost, without parsing each."""
    (path,) = job.out.glob(f"*-{pid}.pfw.gz")
    written, gaps, end = 0, [], None
    with gzip.open(path) as trace:
        while block := trace.read(1 << 24) + trace.readline():
            written += block.count(b'"name":"step"')
            for line in block.splitlines() if b'"cat":"dftracer"' in block else []:
                if b'"cat":"dftracer"' in line:
                    event = json.loads(line)
                    gaps += [event["args"]["count"]] if event["name"] == "lost" else []
                    end = event if event["name"] == "end" else end
    assert end["args"]["lost_events"] == sum(gaps)
    return written, sum(gaps)


def flood_while_stopped(job, *arguments):
    with Service() as service:
        job.enabled["DFTRACER_SOCKET"] = service.socket
        process = job.start(FLOODS, *arguments)
        process.paused()
        service.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: is_stopped(service.process.pid))
        process.resume()
        process.paused()
        service.process.send_signal(signal.SIGCONT)
        errors = process.communicate()[1]
    written, lost = count(job, process.pid)
    assert f"{lost} events were lost" in errors if lost else not errors
    return written, lost


@pytest.mark.parametrize("threads", [1, 64, 640])
def test_a_burst_fits_even_if_the_daemon_reads_nothing(lone_job, threads):
    assert flood_while_stopped(lone_job, threads, BURST) == (BURST, 0)


@pytest.mark.parametrize(
    ("tag", "regions"),
    [(TOO_LONG_TO_REPEAT, 200_000), pytest.param("", 5_000_000, marks=pytest.mark.soak)],
    ids=["whole", "repeats"],
)
def test_past_that_the_job_runs_on_and_the_gap_is_counted(lone_job, tag, regions):
    lone_job.enabled.update({"FLOODS_TAG": tag} if tag else {})
    written, lost = flood_while_stopped(lone_job, 4, regions)
    assert lost > 0
    assert written + lost == regions


@pytest.mark.parametrize(("regions", "announcements"), [(5_000, 1), (22_000, 4)])
def test_a_thread_that_fills_the_ring_announces_itself_again(lone_job, regions, announcements):
    """That is what wakes a calm daemon. The first time is at the thread's first region.

    The larger flood takes between 6 and 7 MiB, so it announces itself at 4, 5 and 6.
    """
    script = 'usdt:*:dftracer:arm { @fired = count(); } interval:ms:20 { printf("tick\\n"); }'
    with Service() as service:
        lone_job.enabled |= {"DFTRACER_SOCKET": service.socket, "FLOODS_TAG": TOO_LONG_TO_REPEAT}
        process = lone_job.start(FLOODS, 1, regions)
        process.paused()
        command = ["bpftrace", "-q", "-B", "line", "-p", process.pid, "-e", script]
        bpftrace = lone_job.start(*command, env=lone_job.bare, stderr=subprocess.DEVNULL)
        assert [bpftrace.stdout.readline() for _ in range(10)] == ["tick\n"] * 10
        service.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: is_stopped(service.process.pid))
        process.resume()
        process.paused()
        service.process.send_signal(signal.SIGCONT)
        bpftrace.send_signal(signal.SIGTERM)
        assert bpftrace.communicate()[0].split()[-2:] == ["@fired:", str(announcements)]
        assert process.communicate()[1] == ""
    assert count(lone_job, process.pid) == (regions, 0)


def test_chunks_are_used_again(job):
    burst = 50_000  # half of the ring

    def written():
        recordings = json.loads(job.ctl("status", "--json"))["recordings"]
        return sum(
            p["events"] for r in recordings for p in r["processes"] if p["pid"] == process.pid
        )

    process = job.start(FLOODS, 2, burst, settings={"FLOODS_TAG": TOO_LONG_TO_REPEAT})
    for bursts in range(3):
        process.paused()
        wait_until(lambda: written() == bursts * burst)  # noqa: B023
        process.resume()
    assert process.communicate()[1] == ""
    assert count(job, process.pid) == (3 * burst, 0)


def test_a_late_attach_takes_the_ring_and_sets_no_trap(job):
    process = job.start(FLOODS, 1, BURST, env=job.bare)
    process.paused()
    recording = job.record(process.pid)
    process.resume()
    process.paused()
    with open(f"/proc/{process.pid}/status") as status:
        shared = next(int(line.split()[1]) for line in status if line.startswith("RssShmem"))
    job.ctl("stop", recording)
    assert shared > 64
    assert count(job, process.pid) == (BURST, 0)


def test_a_program_that_is_not_recorded_pays_one_page(job):
    recorded = job.start(PUPPET, "pause")
    recorded.paused()
    process = job.start(FLOODS, 4, BURST, env=job.bare)
    process.paused()
    process.resume()
    process.paused()
    with open(f"/proc/{process.pid}/status") as status:
        shared = next(int(line.split()[1]) for line in status if line.startswith("RssShmem"))
    assert shared * 1024 <= os.sysconf("SC_PAGE_SIZE")


@pytest.mark.parametrize(("harm", "seed"), [("noise", 1), ("noise", 2), ("shrink", 0)])
def test_a_job_that_spoils_its_ring_harms_only_its_own_trace(job, harm, seed):
    bystander = job.start(PUPPET, "region", "a", "pause", "region", "b")
    bystander.paused()
    process = job.start(PROGRAMS / "scribbler-archive", harm, seed)
    process.paused()
    assert process.finish() == bystander.finish() == []
    assert job.finished_trace(process.pid).regions[0]["name"] == "before"
    assert job.trace(bystander.pid).story == ["a", "b"]


def test_a_new_daemon_takes_over_from_one_that_was_killed(lone_job):
    steps = ["pause", "region", "unread", "pause", "region", "read", "pause"]
    process = lone_job.start(PUPPET, *steps, env=lone_job.bare)
    process.paused()
    for is_first in True, False:
        with Service() as service:
            lone_job.bare["DFTRACER_SOCKET"] = str(service.socket)
            recording = lone_job.record(process.pid)
            if is_first:
                service.process.send_signal(signal.SIGSTOP)
                wait_until(lambda: is_stopped(service.process.pid))  # noqa: B023
            process.resume()
            process.paused()
            if is_first:
                service.process.kill()
                service.process.wait()
            else:
                lone_job.ctl("stop", recording)
    assert lone_job.trace().story == ["read"]


def test_threads_in_a_container_have_the_ids_that_the_recording_sees(job):
    inside = ["unshare", "--pid", "--fork", "--mount-proc", PUPPET]
    process = job.start(*inside, "pause", "threads", "write", "f", "pause", env=job.bare)
    assert process.paused() == 1
    recording = job.record(process.pid)
    process.resume()
    process.paused()
    job.ctl("stop", recording)
    trace = job.trace()
    by_thread = collections.Counter(region["tid"] for region in trace.regions)
    assert list(by_thread.values()) == [600] * 4
    assert not by_thread.keys() & {2, 3, 4, 5, trace.regions[0]["pid"]}


def test_only_a_recorded_process_that_has_no_ring_makes_a_syscall_for_a_region(job):
    def offers(puppet, **options):
        log = job.folder / "log"
        steps = ["region", "a", "region", "b"]
        job.run("strace", "-e", "futex", "-o", log, PROGRAMS / puppet, *steps, **options)
        return log.read_text().count(f"FUTEX_WAKE_PRIVATE, {0x7DF7DF7})")

    assert offers("puppet-ringless") == 2
    assert job.trace().story == ["a", "b"]
    job.start(PROGRAMS / "puppet-ringless", "pause").paused()
    assert (offers("puppet"), offers("puppet-ringless", env=job.bare)) == (0, 0)


def test_a_child_is_heard_though_its_parent_has_ended_before_it_runs(job):
    process = job.start(PROGRAMS / "orphan-archive")
    child = process.paused()
    job.finished_trace(process.pid)
    process.resume()
    assert job.finished_trace(child).story == ["orphaned"]


def test_thread_sanitizer_finds_no_race_in_the_library(job):
    job.run("setarch", "--addr-no-randomize", PROGRAMS / "sanitized")
    assert job.trace().story == ["mark"] * 80


def test_the_regions_of_several_threads_are_written_as_they_ended(job):
    job.run(PUPPET, "region", "first", "threads", "region", "middle", "threads", "region", "last")
    assert job.trace().story == ["first", *["nest"] * 2400, "middle", *["nest"] * 2400, "last"]
