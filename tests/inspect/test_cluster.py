"""--scheduler, on a real Dask scheduler and workers that listen on loopback only."""

import gzip
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from dftracer_inspect import InspectError, cluster, shares, sources
from pfw import Process, reader, training_job

# Whichever worker first has read a share after the first is killed before it can hand it over.
KILLER = """
import os, signal
from dftracer_inspect import shares
read = shares._read
def read_and_die(sources, keep_args):
    found = read(sources, keep_args)
    if sources[0][0] > 0:
        try:
            os.mkdir({marker!r})
        except FileExistsError:
            return found
        os.kill({victim}, signal.{name})
    return found
def dask_setup(worker):
    shares._read = read_and_die
"""


class Cluster:
    def __init__(self, folder):
        self.folder, self.workers, self._all = folder, [], []
        file = folder / "scheduler.json"
        self.scheduler = self._start(
            [sys.executable, "-m", "distributed.cli.dask_scheduler", "--port", "0"],
            *("--scheduler-file", file),
        )
        self._until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def _start(self, command, *more, path=None):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        environment = {**os.environ, "TMPDIR": str(self.folder), "OPENBLAS_NUM_THREADS": "1"}
        if path is not None:
            environment["PYTHONPATH"] = path
        self._all.append(
            subprocess.Popen([*command, *local, *more], env=environment, cwd=self.folder)
        )
        return self._all[-1]

    def _until(self, condition):
        while not condition():
            assert all(process.poll() is None for process in self._all)
            time.sleep(0.05)

    def add_workers(self, count, *more, before=(), path=None):
        from distributed import Client

        command = [*before, sys.executable, "-m", "distributed.cli.dask_worker", self.address]
        for _ in range(count):
            self.workers.append(
                self._start(command, "--nthreads=1", "--no-nanny", *more, path=path)
            )
        with Client(self.address, timeout=600, set_as_default=False) as client:
            self._until(lambda: len(client.nthreads()) == len(self.workers))

    def killing(self, victim="os.getpid()", name="SIGKILL"):
        script = self.folder / "killer.py"
        script.write_text(
            KILLER.format(marker=str(self.folder / "killed"), victim=victim, name=name)
        )
        return "--preload", script

    def close(self):
        for process in self._all:
            process.kill()
            process.wait()


@pytest.fixture
def dask(tmp_path_factory, monkeypatch):
    # A busy machine is no dead scheduler.
    monkeypatch.setattr(cluster, "CONNECT_S", 300)
    started = Cluster(tmp_path_factory.mktemp("dask"))
    yield started
    started.close()


def untidy_job(folder):
    """With what no one file settles: copies, a rename, and a hash with two meanings."""
    training_job(folder)
    (folder / "copy.pfw").write_bytes(gzip.decompress(next(folder.glob("*-11.*")).read_bytes()))
    (folder / "cut.pfw").write_bytes(reader(20, host="node2").text()[:-30])
    renamer = Process(21).io("rename", "/data/3.npy", 200_000, 1, newpath_hash="new")
    renamer.note("FH", "/data/final.npy", "new")
    renamer.save(folder)
    for pid in (22, 23):
        process = Process(pid)
        process.note("FH", f"/data/of{pid}", "7")
        process.add("read", "POSIX", 0, 1, fhash="7", ret=pid).save(folder)


def test_the_answer_is_that_of_one_machine_though_a_worker_is_killed(
    tmp_path, cli, dask, monkeypatch
):
    untidy_job(tmp_path)
    command = ("summary", "--json", "--no-cache", "-q", tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(cluster, "WORKERS_S", 0)
        assert "has had no worker" in cli(*command, "--scheduler", dask.address, status=1).err
    dask.add_workers(2, *dask.killing())
    expected = cli(*command).out
    # From here on, this process cannot read a trace.
    monkeypatch.setattr("dftracer_inspect.loader.read_pieces", None)
    assert cli(*command, "--scheduler", dask.address).out == expected
    while not (ends := [worker.poll() for worker in dask.workers if worker.poll()]):
        time.sleep(0.01)
    assert ends == [-signal.SIGKILL]


def test_no_scheduler_and_a_bad_address_are_named(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_S", 0.1)
    command = ("why", reader().save(tmp_path), "--scheduler")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert f"no Dask scheduler answers at {address}" in cli(*command, address, status=1).err
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert "pip install '.[dask]'" in cli(*command, address, status=1).err
    assert "is not like tcp://" in cli(*command, "", status=2).err


def test_a_worker_checks_its_version_and_what_it_sees(tmp_path):
    path = reader().save(tmp_path)
    asked = shares.request([(0, sources.Source(path, path.stat().st_size))], False, True)
    assert shares.answer(asked) == {}
    assert "has another version" in shares.answer({**asked, "version": "0"})["fault"]
    path.write_bytes(bytes(9000))
    assert f"sees another file as {path}" in shares.answer(asked)["fault"]
    path.unlink()
    assert f"cannot read {path}: No such file" in shares.answer(asked)["fault"]


@pytest.mark.soak
def test_a_large_job_gives_the_same_summary_verdict_and_report(tmp_path, cli, dask):
    traces, writer = tmp_path / "traces", Path(__file__).parents[1] / "bench/inspect_traces.py"
    subprocess.run([sys.executable, writer, traces, "500000", "20"], check=True)
    untidy_job(traces)
    dask.add_workers(2, *dask.killing())

    def answers(*more):
        cli("report", traces, "--no-cache", "-o", tmp_path / "page.html", *more)
        texts = [
            cli(name, "--json", "--no-cache", traces, *more).out for name in ("summary", "why")
        ]
        return [*texts, (tmp_path / "page.html").read_text()]

    assert [a == b for a, b in zip(answers("--scheduler", dask.address), answers())] == [True] * 3
    assert {worker.poll() for worker in dask.workers} == {None, -signal.SIGKILL}


@pytest.mark.soak
def test_a_worker_without_the_package_is_named(tmp_path, cli, dask):
    dask.add_workers(1)
    dask.add_workers(1, path="")
    err = cli("why", reader().save(tmp_path), "--scheduler", dask.address, status=1).err
    assert "the Dask worker tcp://127.0.0.1:" in err
    assert "lacks dftracer-inspect" in err


@pytest.mark.soak
def test_a_worker_that_cannot_see_the_files_is_named(tmp_path, cli, dask):
    hiding = ["unshare", "-rm", "sh", "-c", f'mount -t tmpfs none {tmp_path} && exec "$@"', "sh"]
    dask.add_workers(1, before=hiding)
    path = reader().save(tmp_path)
    err = cli("why", path, "--scheduler", dask.address, status=1).err
    assert f"cannot read {path}: No such file or directory. Every worker needs" in err


@pytest.mark.soak
@pytest.mark.parametrize("victim", ["worker", "scheduler"])
def test_losing_the_last_worker_or_the_scheduler_is_an_error(
    tmp_path, cli, dask, monkeypatch, victim
):
    monkeypatch.setattr(cluster, "WORKERS_S", 2)
    monkeypatch.setattr(cluster, "CONNECT_S", 10)
    training_job(tmp_path)
    dask.add_workers(1, *dask.killing("os.getpid()" if victim == "worker" else dask.scheduler.pid))
    err = cli("why", tmp_path, "--scheduler", dask.address, status=1).err
    assert ("has had no worker" if victim == "worker" else "lost the connection") in err


@pytest.mark.soak
@pytest.mark.parametrize("victim", ["worker", "idle worker", "scheduler"])
def test_a_stopped_worker_or_scheduler_is_named(tmp_path, dask, victim):
    """In a process of its own, which must also be able to end."""
    training_job(tmp_path)
    pid = dask.scheduler.pid if victim == "scheduler" else "os.getpid()"
    dask.add_workers(2, *dask.killing(pid, "SIGSTOP"))
    if victim == "idle worker":
        dask.workers[0].send_signal(signal.SIGSTOP)
    script = "from dftracer_inspect import cluster, main; cluster.SILENT_S = 5; exit(main.main())"
    command = [sys.executable, "-c", script, "why", tmp_path, "--scheduler", dask.address]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    cause = "has stopped answering" if victim == "scheduler" else "has been stopped, paused or out"
    assert result.returncode == 1
    assert cause in result.stderr
    assert len(result.stderr.splitlines()) <= 3, result.stderr


def test_a_pipe_is_refused_before_anything_waits_for_it(tmp_path):
    os.mkfifo(pipe := tmp_path / "trace.pfw")
    with pytest.raises(InspectError, match="cannot read a pipe"):
        cluster.read("", [sources.Source(pipe, 0)], False, print)
