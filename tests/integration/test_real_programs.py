"""Real programs, with strace as the second oracle; and DFTracer's own readers on the result."""

import json
import os
import random
import re
import sys
from collections import Counter
from pathlib import Path

import pytest
from integration.test_syscalls import table_rows
from support.traces import byte_totals

NUMPY_JOB = """
import multiprocessing, numpy
def work(i):
    numpy.save(f'data/{i}.npy', numpy.arange(1000 * (i + 1)))
    numpy.savez(f'data/{i}.npz', a=numpy.load(f'data/{i}.npy'))
    mapped = numpy.load(f'data/{i}.npy', mmap_mode='r')
    return int(numpy.load(f'data/{i}.npz')['a'].sum() + mapped[1])
if __name__ == '__main__':
    for method in 'fork', 'spawn':
        with multiprocessing.get_context(method).Pool(2) as pool:
            pool.map(work, range(6))
"""
FIO = [
    "fio",
    "--name=job",
    "--directory=data",
    "--size=1m",
    "--bs=4k",
    "--rw=randrw",
    "--numjobs=2",
]
PROGRAMS = {
    "tar": [
        "sh",
        "-c",
        "tar cf data/all.tar data/tree && mkdir data/x && tar xf data/all.tar -C data/x",
    ],
    "cp": ["cp", "-r", "data/tree", "data/copy"],
    "fio": [*FIO, "--ioengine=psync", "--fsync=50"],
    "fio-vectored": [*FIO, "--ioengine=pvsync2", "--thread"],
    "numpy": [sys.executable, "job.py"],
}
TRANSFERS = re.compile(r"p?(read|write)(v|v2|64)?$")
# Which descriptor arguments a copy reads and writes.
COPIES = {"copy_file_range": (0, 1), "splice": (0, 1), "sendfile": (1, 0)}
PATH_CALLS = {row[0] for row in table_rows() if row[3] not in ("fork", "exec")} - {
    "close_range",
    "msync",
    "sync",
}


def make_tree(tracer):
    generator = random.Random(1)
    for index in range(40):
        path = tracer.data / "tree" / f"d{index % 5}" / f"f{index}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(generator.randbytes(generator.randrange(200000)))
    (tracer.data / "tree" / "link").symlink_to("d0/f0")
    (tracer.folder / "job.py").write_text(NUMPY_JOB)


def files_in_call(call, arguments, folder):
    """The files that a line of `strace -y` names, in the order of its arguments."""
    found, base = [], None
    for descriptor, string in re.findall(r'(?:\d+|AT_FDCWD)<([^>]*)>|"([^"]*)"', arguments):
        if descriptor:
            found.append(base := descriptor)
        elif string and not TRANSFERS.match(call) and "xattr" not in call:
            found = found[:-1] if base else found
            found.append(os.path.normpath(os.path.join(base or folder, string)))
            base = None
    return (
        found[-1:]
        if call.startswith("symlink")
        else found[:1]
        if call.startswith("readlink")
        else found
    )


def strace_events(tracer):
    """Counts (tid, syscall, path, result) for the calls on data files."""
    events = Counter()
    for log in (tracer.folder / "logs").iterdir():
        tid = int(log.suffix[1:])
        for call, arguments, result in re.findall(
            r"^(\w+)\((.*)\) += (-?\w+)", log.read_text(), re.MULTILINE
        ):
            files = files_in_call(call, arguments, tracer.folder) if call in PATH_CALLS else []
            for path in [files[side] for side in COPIES[call]] if call in COPIES else files[:1]:
                if Path(path).is_relative_to(tracer.data):
                    events[
                        tid, call, path, int(result, 8 if re.fullmatch(r"0\d+", result) else 0)
                    ] += 1
    return events


@pytest.mark.parametrize("program", PROGRAMS)
def test_we_see_what_strace_sees_in_the_same_run(each_tracer, program):
    make_tree(each_tracer)
    (each_tracer.folder / "logs").mkdir()
    strace = ["strace", "-ff", "-y", "-s0", "-e", "verbose=none", "-o", "logs/log"]
    each_tracer.run(*strace, *PROGRAMS[program])
    ours = Counter(
        (
            event["tid"],
            event["args"].get("syscall", event["name"]),
            event["path"],
            event["args"]["ret"],
        )
        for trace in each_tracer.traces()
        if trace.app != "strace"  # which does not see its own look at the file of an ioctl
        for event in trace.file_events
    )
    assert ours.total() > 200
    assert ours == strace_events(each_tracer)


def test_fio_reports_the_bytes_that_we_do(tracer):
    tracer.call(*FIO, "--create_only=1")
    report = json.loads(tracer.run(*FIO, "--ioengine=sync", "--output-format=json").stdout)
    ours = Counter()
    for (_, _, direction), size in byte_totals(tracer.traces()).items():
        ours[direction] += size
    assert ours == {
        way: sum(job[way]["io_bytes"] for job in report["jobs"]) for way in ("read", "write")
    }
