"""Data that is reached through symlinks, when the name that led there is in danger."""

import signal
import sys
import textwrap
from collections import Counter

import pytest
from support.holdings import map_entries
from support.tracer import VARIANTS, wait_until

PRELUDE = """
import os, sys, time
def step():
    print(flush=True)
    sys.stdin.readline()
step()
"""
READS = 100
TABLE_OF_FILES = 131072


def begin(user, script, *flags):
    """A recorded Python program, which stops at each `step()`."""
    store = user.folder / "store"
    (store / "set/sub").mkdir(parents=True)
    for name in ("shard", "set/f"):
        (store / name).write_text("x")
    (user.data / "train").symlink_to("../store/shard")
    (user.data / "set").symlink_to("../store/set")
    job = user.spawn(sys.executable, "-Sc", PRELUDE + textwrap.dedent(script))
    job.stdout.readline()
    return job, user.start(job.pid, ("-o", "out/t", "-d", "data", *flags))


def step(job):
    print(file=job.stdin, flush=True)
    assert job.stdout.readline() == "\n"


def reads(user):
    """{(path, whether it is flagged): count}"""
    found = Counter()
    for trace in user.traces():
        for line in (*trace.events, *trace.sums):
            if line["name"] == "pread":
                path = line["path"].removeprefix(f"{user.folder}/")
                found[path, "filter_uncertain" in line["args"]] += line["args"].get("dft_cnt", 1)
    return found


@pytest.mark.parametrize("flags", [(), ("--aggregate", "1s")])
@pytest.mark.parametrize("variant", VARIANTS)
def test_what_was_opened_or_entered_during_a_gap_is_kept_and_flagged(serve, user, variant, flags):
    service = serve("ring_size: 256K", variant=variant)
    root = user(service, 0)
    script = f"""
        early = os.open("store/shard", os.O_RDONLY)
        step()
        for _ in range(5000):
            os.close(os.open("data", os.O_RDONLY))
        file, folder = os.open("data/train", os.O_RDONLY), os.open("data/set", os.O_RDONLY)
        os.chdir("data/set")
        step()
        below = os.open("f", os.O_RDONLY), os.open("f", os.O_RDONLY, dir_fd=folder)
        os.chdir("sub")
        deeper = os.open("../f", os.O_RDONLY)
        outside = os.open("{root.folder}/store/shard", os.O_RDONLY)
        for fd in (file, *below, deeper, early, outside) * {READS}:
            os.pread(fd, 1, 0)
        step()
    """
    job, recording = begin(root, script, *flags)
    step(job)
    service.process.send_signal(signal.SIGSTOP)
    step(job)
    service.process.send_signal(signal.SIGCONT)
    root.status()  # it has caught up
    step(job)
    root.ctl("stop", recording)
    assert reads(root) == {("store/shard", True): READS, ("store/set/f", True): 3 * READS}


def test_a_path_that_climbs_within_a_linked_folder_is_kept_and_flagged(user, service):
    root = user(service, 0)
    script = """
        os.chdir("data/set/sub")
        os.pread(os.open("../f", os.O_RDONLY), 1, 0)
        os.chdir("..")
        os.pread(os.open("f", os.O_RDONLY), 1, 0)
        step()
    """
    job, recording = begin(root, script)
    step(job)
    root.ctl("stop", recording)
    assert reads(root) == {("store/set/f", True): 2}


def test_a_working_directory_keeps_its_name_among_many_chdirs(serve, user):
    root = user(serve(), 0)
    script = """
        os.chdir("data/set")
        if not os.fork():
            for i in range(210_000):
                os.chdir("/")
                if i % 5000 == 0:
                    time.sleep(0.02)
            os._exit(0)
        os.wait()
        time.sleep(0.5)
        os.pread(os.open("f", os.O_RDONLY), 1, 0)
        step()
    """
    job, recording = begin(root, script)
    step(job)
    root.ctl("stop", recording)
    assert reads(root) == {("data/set/f", False): 1}


@pytest.mark.soak
def test_a_full_table_of_files_forgets_no_name(serve, user):
    service = serve()
    root = user(service, 0)
    script = f"""
        import resource
        early = os.open("data/train", os.O_RDONLY)
        each = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], 4100) - 100
        resource.setrlimit(resource.RLIMIT_NOFILE, (each + 100,) * 2)
        (ready, say_ready), (release, _) = os.pipe(), os.pipe()
        for _ in range({TABLE_OF_FILES} // each + 2):
            if not os.fork():
                os.close(release + 1)
                held = [os.open("/", os.O_RDONLY) for _ in range(each)]
                os.write(say_ready, b"x")
                os.read(release, 1)
                os._exit(0)
            os.read(ready, 1)
        late = os.open("data/set/f", os.O_RDONLY)
        os.close(os.dup(0))  # the thread forgets the files that it knew
        for fd in (early, late) * {READS}:
            os.pread(fd, 1, 0)
        step()
        os.close(release + 1)
        step()
    """
    job, recording = begin(root, script)
    step(job)
    assert map_entries(service.process.pid) >= TABLE_OF_FILES
    step(job)
    # Their files were closed by exit, which no hook reports.
    wait_until(lambda: map_entries(service.process.pid) < TABLE_OF_FILES / 10)
    root.ctl("stop", recording)
    assert reads(root) == {("data/train", False): READS, ("store/set/f", True): READS}
