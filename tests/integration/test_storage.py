"""Cache or storage, and page faults. The tests' folder must be on a disk, not on tmpfs."""

import sys
from collections import Counter

from support.cache import make_cold
from support.tracer import WORKLOADS

SIZE = 8 << 20


def test_cold_warm_and_direct_reads_are_told_apart(each_tracer):
    make_cold(each_tracer.data / "f", SIZE)
    script = """for flag in fullblock fullblock direct
        do dd if=data/f of=/dev/null bs=64k iflag=$flag; done"""
    result = each_tracer.run("sh", "-c", script)
    traces = sorted(each_tracer.traces(), key=lambda trace: trace.start["ts"])
    cold, warm, direct = (
        [event["args"]["storage_bytes"] for event in trace.named("read")] for trace in traces
    )
    assert SIZE <= sum(cold) <= SIZE + (64 << 10)  # with the blocks that map the file
    assert set(warm) == {0}
    assert direct == [64 << 10] * 128 + [0]
    assert "fetched, for reads of 24.0 MiB" in result.stderr
    (mount,) = [record["args"] for record in traces[0].records if record["name"] == "FM"]
    expected = each_tracer.call("findmnt", "-n", "-o", "TARGET,FSTYPE", "-T", "data").stdout.split()
    assert [mount["value"], mount["fstype"]] == expected[-2:]


def test_vectored_reads_and_copies_have_it_and_writes_do_not(each_tracer):
    for name in "ab":
        make_cold(each_tracer.data / name, 1 << 16)
    script = """import os
os.preadv(os.open('data/a', 0), [bytearray(1 << 16)], 0)
os.sendfile(os.open('data/c', os.O_WRONLY | os.O_CREAT), os.open('data/b', 0), 0, 1 << 16)"""
    each_tracer.run(sys.executable, "-c", script)
    moved = each_tracer.trace().named("preadv", "read", "write")
    assert [event["args"].get("storage_bytes", -1) >> 16 for event in moved] == [1, 1, -1]


def test_what_a_prefetch_fetches_is_counted(each_tracer):
    make_cold(each_tracer.data / "f", 1 << 16)
    script = """import os
fd = os.open('data/f', 0); os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_WILLNEED)
os.read(fd, 1 << 16)"""
    each_tracer.run(sys.executable, "-c", script)
    events = each_tracer.trace().file_events
    assert [event["args"].get("storage_bytes") for event in events] == [None, 1 << 16, 0]


MEMMAP = """
import mmap, numpy, os, resource
def faults():
    usage = resource.getrusage(resource.RUSAGE_THREAD)
    return usage.ru_majflt, usage.ru_minflt
def touch(array):
    for page in range(0, len(array), 4096): array[page]
array = numpy.memmap('data/f', mode='r', offset=1 << 20)
array._mmap.madvise(mmap.MADV_RANDOM)
touch(numpy.memmap('elsewhere', mode='r')); faults()  # the interpreter's own faults come first
for round in 'cold', 'warm':
    before = faults(); touch(array); after = faults()
    print(after[0] - before[0], after[1] - before[1])
    array._mmap.madvise(mmap.MADV_DONTNEED)
"""


def test_faults_on_a_memmap_agree_with_rusage(each_tracer):
    make_cold(each_tracer.data / "f", 3 << 20)
    make_cold(each_tracer.folder / "elsewhere", 1 << 20)
    flags = ["-o", "out/t", "-d", "data", "--layers", "Faults"]
    result = each_tracer.run(sys.executable, "-c", MEMMAP, flags=flags)
    (major, few), (none, minor) = (map(int, line.split()) for line in result.stdout.splitlines())
    trace = each_tracer.trace()
    faults = trace.named("major_fault", "minor_fault")
    counts = Counter(event["name"] for event in faults)
    assert (counts["major_fault"], none) == (major, 0) == (512, 0)
    assert 0 < minor - 2 <= counts["minor_fault"] <= minor + few  # rusage counts the heap's too
    assert [event["args"]["offset"] for event in trace.named("major_fault")] == list(
        range(1 << 20, 3 << 20, 4096)
    )
    assert {event["path"] for event in faults} == {f"{each_tracer.data}/f"}
    assert sum(event["dur"] for event in trace.named("major_fault")) > 0
    assert "bytes        0 B read" in result.stderr and "faults" in trace.start["args"]["layers"]


def test_no_fault_is_lost_while_other_threads_map_and_unmap(each_tracer):
    (each_tracer.data / "f").write_bytes(bytes(16 * 4096))
    flags = ["-o", "out/t", "-d", "data", "--layers", "faults"]
    each_tracer.run(WORKLOADS / "hard_cases", "fault_in_threads", flags=flags)
    trace = each_tracer.trace()
    assert (len(trace.named("minor_fault", "major_fault")), trace.lost) == (4 * 200 * 16, 0)


def test_a_mapping_on_overlayfs_has_the_path_that_the_program_sees(tracer):
    touch = "import mmap; f = open('data/f', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[0]; m.flush()"
    script = f"""mkdir low up work; echo abc > low/f
        mount -t overlay -o lowerdir=low,upperdir=up,workdir=work none data
        exec {sys.executable} -c "{touch}" """
    flags = ["-o", "out/t", "-d", "data", "--layers", "faults"]
    tracer.run("unshare", "--mount", "sh", "-ec", script, flags=flags)
    events = [
        e for trace in tracer.traces() for e in trace.named("minor_fault", "major_fault", "msync")
    ]
    assert [event["path"] for event in events] == [f"{tracer.data}/f"] * 2


def test_stdio_cannot_be_had_on_an_attach(tracer):
    job = tracer.spawn("cat")
    started = tracer.ctl("start", "--pid", job.pid, "-o", "out/t", "--layers", "stdio,faults")
    assert "needs a program that `dftracer-ctl run` starts" in started.stderr
    tracer.ctl("stop", started.stdout.strip())
    assert 'no layer "tape"' in tracer.run("true", flags=["--layers", "tape"], status=2).stderr
