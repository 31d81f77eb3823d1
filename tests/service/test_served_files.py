"""Reads, mappings and stripes on file systems that a server or another file system backs."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from support.cache import make_cold
from support.lustre import component, composite, plain
from support.mounts import GatedMount
from support.tracer import VARIANTS, WORKLOADS, wait_until

MAPPED = WORKLOADS / "mapped"
SIZE = 64 << 10
READ_TWICE = """import os, sys
fd = os.open(sys.argv[1], os.O_RDONLY)
for _ in range(2): os.pread(fd, 1 << 16, 0)"""


@pytest.fixture
def steady(folder):
    (folder / "backing").mkdir()
    (folder / "backing/.steady").touch()
    mount = GatedMount(folder)
    yield mount
    mount.close()


def sources(tracer, *names):
    return [
        {key: event["args"][key] for key in ("storage_bytes", "waited") if key in event["args"]}
        for trace in sorted(tracer.traces(), key=lambda trace: trace.file_events[0]["ts"])
        for event in trace.named(*names)
    ]


def mapped_bytes(tracer):
    return sum(source["storage_bytes"] for source in sources(tracer, "page_in"))


def on_overlay(tracer, lower, script):
    mount = (
        f"mkdir up work; mount -t overlay -o lowerdir={lower},upperdir=up,workdir=work none data"
    )
    return tracer.run("unshare", "--mount", "sh", "-ec", f"{mount}; {script}")


def test_overlayfs_counts_as_the_disk_beneath_it_does(each_tracer):
    (lower := each_tracer.folder / "low").mkdir()
    for name in "ab":
        make_cold(lower / name, SIZE)
    read = "dd if=data/a of=/dev/null bs=64k count=1"
    on_overlay(each_tracer, lower, f"{read}; {read}; {MAPPED} touch data/b")
    assert sources(each_tracer, "read") == [{"storage_bytes": SIZE}, {"storage_bytes": 0}]
    assert mapped_bytes(each_tracer) == SIZE


def test_overlayfs_on_fuse_says_whether_a_read_waited(tracer, gated):
    (gated.backing / "a").write_bytes(bytes(SIZE))
    on_overlay(tracer, gated.path, "dd if=data/a of=/dev/null bs=64k count=1")
    assert sources(tracer, "read") == [{"waited": 1}]


@pytest.mark.parametrize("variant", VARIANTS)
def test_on_fuse_a_read_says_whether_it_waited_and_a_mapping_has_bytes(
    user, services, steady, variant
):
    root = user(services(variant), 0)
    for name in "ab":
        (steady.backing / name).write_bytes(bytes(SIZE))
    script = f"{sys.executable} -ISc '{READ_TWICE}' {steady.path}/a; {MAPPED} touch {steady.path}/b"
    result = root.run("sh", "-ec", script, flags=["-o", "out/t", "-d", steady.path])
    assert sources(root, "pread") == [{"waited": 1}, {"waited": 0}]
    assert mapped_bytes(root) == SIZE
    assert "waited       1 of 2 reads" in result.stderr


def test_sums_count_the_reads_that_waited(tracer, gated):
    (gated.backing / "a").write_bytes(bytes(SIZE))
    (gated.backing / ".uncached").touch()
    flags = ["-o", "out/t", "-d", gated.path, "--aggregate", "1h"]
    read = "dd", f"if={gated.path}/a", "of=/dev/null", "bs=4k", "count=16"
    tracer.run(*gated.share_one_cpu(), *read, flags=flags)
    sums = [line["args"] for line in tracer.trace().sums if line["name"] == "read"]
    assert sum(args["waited_sum"] for args in sums) == 16
    assert not any("storage_bytes_sum" in args for args in sums)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_wait_for_pages_that_another_process_fetches_has_no_bytes(user, services, gated, variant):
    root = user(services(variant), 0)
    (gated.backing / "f").write_bytes(bytes(4096))
    (gated.backing / ".steady").touch()
    jobs = [root.spawn(MAPPED, "wait", gated.path / "f") for _ in range(2)]
    for job in jobs:
        job.stdout.readline()
    recording = root.start(jobs[1].pid, ["-o", "out/t", "-d", gated.path])
    with gated.hanging(data_only=True):
        for job in jobs:
            job.send_signal(signal.SIGUSR1)
            gated.wait_for_callers()
            wait_until(lambda job=job: ") D " in Path(f"/proc/{job.pid}/stat").read_text())
    for job in jobs:
        job.communicate()
    root.ctl("stop", recording)
    assert sources(root, "page_in") == [{"storage_bytes": 0}]


@pytest.fixture
def lustre(folder, tmp_path):
    """Stands in for Lustre. It is backed by a disk, which takes attributes on any kernel."""
    (folder / "backing").symlink_to(tmp_path)
    mount = GatedMount(folder, "lustre")
    yield mount
    mount.close()


def stripe(lustre, name, attribute):
    (lustre.backing / name).write_text("line\n")
    if attribute:
        os.setxattr(lustre.backing / name, "user.lov", attribute)
    return lustre.path / name


def layouts(trace):
    return {
        Path(trace.files[note["name"]]).name: note.get("components") or note["error"]
        for note in trace.notes("FL")
    }


def test_the_stripes_of_files_that_are_read_are_asked_for_as_the_user(alice, lustre, programs):
    simple = component(1 << 20, 4, pool="flash", targets=[3, 7, 1, 0])
    growing = [component(1 << 16, 0, 0, 1 << 16, "mdt"), component(4 << 20, -1, start=1 << 16)]
    attributes = {"simple": plain(simple), "growing": composite(growing), "odd": b"?", "bare": None}
    paths = [stripe(lustre, name, attribute) for name, attribute in attributes.items()]
    unread, mapped = (stripe(lustre, name, plain(simple)) for name in ("unread", "mapped"))
    program = shutil.copy(MAPPED, alice.folder)
    script = f'md5sum "$@" "$@"; test -r {unread}; {program} touch {mapped}'
    alice.run("sh", "-ec", script, "sh", *paths, flags=["-o", "out/t", "-d", lustre.path])
    found = {trace.app: trace for trace in alice.traces()}
    assert layouts(found["md5sum"]) == {
        "simple": [simple],
        "growing": growing,
        "odd": "its format is not known",
        "bare": "No data available",
    }
    assert len(found["md5sum"].notes("FL")) == 4
    assert (layouts(found["mapped"]), layouts(found["sh"])) == ({"mapped": [simple]}, {})


def test_a_mount_that_does_not_answer_costs_only_its_layouts(alice, lustre):
    path = stripe(lustre, "f", plain(component(1 << 20, 1)))
    (hang := lustre.backing / ".lov-hangs").touch()
    job = alice.spawn("sh", "-c", f"read go; read line <{path}; read go; echo >data/after")
    recording = alice.start(job.pid, ["-o", "out/t", "-d", lustre.path, "-d", "data"])
    print(file=job.stdin)
    lustre.wait_for_callers()
    job.communicate("\n")
    alice.ctl("stop", recording)
    hang.unlink()
    trace = alice.trace()
    assert (layouts(trace), trace.lost) == ({"f": "no answer"}, 0)
    assert [event["path"] for event in trace.named("write")] == [f"{alice.data}/after"]
