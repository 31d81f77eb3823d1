"""Traces of real programs, recorded by the daemon."""

import fcntl
import gzip
import json
import sys
from collections import Counter
from contextlib import ExitStack

import pytest
from dftracer.inspect import Inspector
from support.tracer import ROOT, VENVS, Service, Tracer, wait_until
from support.traces import byte_totals, load_traces

TORCH_PYTHON = VENVS / "torch/bin/python"

# Worker 1 of 3 gets batch 8, whose second sample is a very large file. However slow the machine,
# the workers all start in step 1, and that file is read in step 8.
LOADER_WITH_ONE_SLOW_FILE = """
import multiprocessing, os, time, torch
from dftracer.python import ai

started, due = multiprocessing.Barrier(3), multiprocessing.Event()

class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 24

    @ai.data.item
    def __getitem__(self, index):
        if index == 15:
            due.wait()
        with open(f"data/{index}", "rb", buffering=0) as file:
            began = time.monotonic()
            while file.read(1 << 24) and time.monotonic() < began + 1.5:
                pass
        return os.getpid()

loader = torch.utils.data.DataLoader(
    Samples(), batch_size=2, num_workers=3, worker_init_fn=lambda _: started.wait())
for step, pids in enumerate(ai.dataloader.fetch.iter(loader), 1):
    print(pids[0].item())
    with ai.compute:
        time.sleep(0.02)
    if step == 7:
        due.set()
"""


def test_a_slow_file_is_traced_to_its_step_and_worker(tracer, summary):
    for index in range(24):
        with (tracer.data / str(index)).open("wb") as file:
            file.truncate(1 << 36 if index == 15 else 1000)
    workers = tracer.run(TORCH_PYTHON, "-c", LOADER_WITH_ONE_SLOW_FILE).stdout.split()
    found = summary(tracer.out)

    # The first step waits for the workers to start, for as long as the machine likes.
    stall = next(stall for stall in found["stalls"] if stall["step"] > 1)
    assert (stall["step"], stall["worker_pid"]) == (8, int(workers[7]))
    assert stall["file"] == found["files"][0]["path"] == str(tracer.data / "15")
    assert "starved_loader" in [finding["kind"] for finding in found["findings"]]
    assert (found["problems"], found["step_count"], found["ranks"][0]["workers"]) == ([], 12, 3)
    assert found["events"] == sum(len(trace.events) for trace in tracer.traces())
    assert found["bytes_read"] == sum(byte_totals(tracer.traces()).values())


def test_the_inspector_accounts_for_a_training_run(tracer):
    example = ROOT / "docs/examples/train_cnn.py"
    tracer.run(TORCH_PYTHON, example, "data", "--samples", 96, "--epochs", 1, "--workers", 0)
    operators = [e for trace in tracer.traces() for e in trace.regions if e["cat"] == "dynamo"]
    inspector = Inspector(tracer.out)

    forward, backward = inspector.event_blocks
    assert (forward.name, backward.name) == ("cnn 0/0 forward", "cnn 0/0 backward")
    assert {len(event.perf_data.raw) for event in forward.events + backward.events} == {3}
    assert 3 * len(inspector.to_dataframe()) == len(operators)
    first, second = (event for event in forward.events if "convolution" in event.name)
    (hierarchy,) = second.module_hierarchy.values()
    assert hierarchy["features.1.conv"] == ("features.1.conv", "Conv2d")
    assert all("train_cnn.py" in text for text in first.stack_traces.values())
    inside = sum(e["dur"] for e in operators if e["args"]["module"].startswith("features.1"))
    assert inspector.find_total_for_module("features.1") == pytest.approx(inside / 3 / 1000) != 0


def record_with_parity(tracer, parity, *command):
    """Runs a command with an even or an odd pid, by which the analyzer deals out its work."""
    while True:
        child = tracer.spawn("sh", "-c", 'echo && read _ && exec "$@"', "sh", *command)
        if child.pid % 2 == parity:
            break
    child.stdout.readline()
    tracer.start(child.pid)
    child.communicate("\n")
    assert child.returncode == 0


@pytest.mark.soak
def test_a_dask_cluster_agrees_on_traces_from_several_hosts(tmp_path, summary):
    writer = "for n in range(50): open(f'data/{n % 5}', 'wb').write(bytes(1000 + n))"
    for host in ("node1", "node2", "node3"):
        renamed = ("unshare", "--uts", "sh", "-c", f'hostname {host} && exec "$@"', "sh")
        with Service(launcher=renamed) as service, Tracer(tmp_path, service.socket) as tracer:
            record_with_parity(tracer, 0, sys.executable, "-S", "-c", writer)
            record_with_parity(tracer, 1, "cat", *tracer.data.iterdir())
    found = summary(tracer.out)
    assert Counter(row["host"] for row in found["processes"]) == dict(node1=2, node2=2, node3=2)

    tools, address_file = VENVS / "core/bin", tmp_path / "scheduler.json"
    private = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    with ExitStack() as stack:
        cluster = stack.enter_context(Tracer(tmp_path, USER="test", PYTHONPATH=""))
        logs = [tmp_path / f"{name}.log" for name in ("scheduler", "first", "second")]

        def dask(log, *arguments):
            common = (*private, "--scheduler-file", address_file)
            with log.open("w") as file:
                cluster.spawn(tools / "dask", *arguments, *common, stdout=file, stderr=file)

        dask(logs[0], "scheduler", "--port", 0)
        for log in logs[1:]:
            preload = ("--preload", ROOT / "docs/examples/analyzer_worker.py")
            dask(log, "worker", *preload, "--no-nanny", "--nthreads", 1, "--local-directory", ".")
        index = "from dftracer.utils.dfanalyzer import ensure_index as e; e('out', None, 1000)"
        cluster.call(tools / "python", "-c", index)
        # The worst order of events: to each worker, another seems to have the index open.
        fcntl.lockf(stack.enter_context((tracer.out / ".dftindex/LOCK").open("w")), fcntl.LOCK_EX)
        wait_until(lambda: all("Registered to" in log.read_text() for log in logs[1:]), 90)
        address = json.loads(address_file.read_text())["address"]
        cluster.call(
            tools / "dfanalyzer",
            f"trace_path={tracer.out}",
            "analyzer/preset=posix",
            "view_types=[proc_name]",
            "cluster=external",
            f"cluster.scheduler_address={address}",
            "output=json",
            "output.file_path=theirs.json",
        )

    assert all("scanning 3 trace files" in log.read_text() for log in logs[1:])
    (view,) = json.loads((tmp_path / "theirs.json").read_text())["views"].values()
    theirs = view["summary"]
    calls = [e for trace in load_traces(tracer.out) for e in trace.events]
    assert theirs["unique_host_count"] == found["host_count"] == 3
    assert theirs["layers"]["posix"]["count"] == found["events"] == len(calls)
    moved = 3 * (sum(range(1000, 1050)) + sum(range(1045, 1050)))
    assert theirs["layers"]["posix"]["size_bytes"] == moved
    assert found["bytes_read"] + found["bytes_written"] == moved


def test_recorded_layers(tracer, summary):
    size = 1 << 20
    for name in ("ring", "direct", "warm", "mapped", "stream"):
        (tracer.data / name).write_bytes(b"x" * size)

    def fio(name, *options):
        return f"fio --name=j --filename=data/{name} --bs=64k --invalidate=0 {' '.join(options)}"

    commands = [
        fio("ring", "--ioengine=io_uring", "--direct=1", "--iodepth=8", "--iodepth_batch=8"),
        fio("direct", "--ioengine=psync", "--direct=1"),
        fio("warm", "--ioengine=psync"),
        fio("mapped", "--ioengine=mmap"),
        "md5sum data/stream",
    ]
    flags = ("-o", "out/t", "-d", "data", "--layers", "faults,stdio")
    tracer.run("sh", "-ec", "; ".join(commands), flags=flags)
    found = summary(tracer.out)

    assert (found["bytes_read"], found["problems"]) == (4 * size, [])
    assert {row["layer"]: row["bytes"] for row in found["layers"]} == {
        "syscall": 3 * size,
        "io_uring": size,
        "mmap": 0,
        "stdio": size,
    }
    cached = {row["path"].rpartition("/")[2]: row["cached_share"] for row in found["files"]}
    assert (cached["direct"], cached["warm"], cached["ring"]) == (0, 1, None)
    (depth,) = filter(None, (row["queue_depth"] for row in found["processes"]))
    assert 1 <= depth["mean"] <= depth["max"] <= 8


PREFETCH_THEN_FINALIZE = """
import os
from dftracer.python import dftracer

log = dftracer.initialize_log(None, None, -1)
file = os.open("data/cold", os.O_RDONLY)
os.fsync(file)
os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
os.posix_fadvise(file, 0, 0, os.POSIX_FADV_WILLNEED)
os.read(file, 1 << 20)
log.finalize()
os.close(file)
"""


def test_a_prefetch_and_a_second_file_after_finalize(tracer, summary):
    (tracer.data / "cold").write_bytes(b"x" * (1 << 20))
    tracer.run(sys.executable, "-c", PREFETCH_THEN_FINALIZE)
    found = summary(tracer.out)
    assert (found["trace_files"], found["problems"], found["notes"]) == (2, [], [])
    assert (found["bytes_read"], found["cached_share"]) == (1 << 20, 0)

    (second,) = tracer.out.glob("*.1.pfw.gz")
    *lines, _end = gzip.decompress(second.read_bytes()).splitlines(keepends=True)
    second.write_bytes(b"".join(lines))
    (problem,) = summary(tracer.out)["problems"]
    assert "No end record" in problem
