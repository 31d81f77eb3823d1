"""The mpi layer, with MPICH and Open MPI."""

import array
import os
import signal

import pytest
from support.tracer import CTL, VENVS, wait_until
from support.traces import contains
from support.wrapped import (
    FLAGS,
    LOCAL,
    PROGRAMS,
    TWO_RANKS,
    args,
    library,
    notices,
    ranks,
    run,
    total,
)

each_mpi = pytest.mark.parametrize("mpi", TWO_RANKS)
MPICH = PROGRAMS / "mpi_calls-mpich"


def writes_of(trace, path):
    calls = [e for e in trace.file_events if e["cat"] == "MPIIO" and e["path"] == str(path)]
    return [call for call in calls if call["args"].get("op") == "write" and "bytes" in call["args"]]


@pytest.mark.parametrize(("mpi", "io"), [("mpich", ""), ("ompi", "ompio"), ("ompi", "^ompio")])
def test_each_write_says_where_its_bytes_went(tracer, mpi, io):
    run(tracer, *TWO_RANKS[mpi], PROGRAMS / f"mpi_calls-{mpi}", "writes", env={"OMPI_MCA_io": io})
    content = array.array("i", (tracer.data / "f").read_bytes())
    traces = ranks(tracer)
    assert len(traces) == 2
    for rank, trace in enumerate(traces):
        writes = writes_of(trace, tracer.data / "f")
        assert [
            (e["name"][len("MPI_File_") :], *args(e, "mode", "nonblocking")) for e in writes
        ] == [
            ("write_at", "independent", None),
            ("write", "independent", None),
            ("write_all", "collective", None),
            ("iwrite_at", "independent", 1),
            ("write_at_all", "collective", None),
            ("write_all", "collective", None),
            ("write_all", "collective", None),
            ("write_at_all_begin", "collective", 1),
        ]
        for number, write in enumerate(writes):
            at = [4 * i for i, mark in enumerate(content) if mark == 100 * (rank + 1) + number]
            truth = (at[0], 4 * len(at), at[-1] + 4 - at[0], 2)
            assert args(write, "offset", "bytes", "extent", "comm_size") == truth, number

        below = [e for e in trace.file_events if e["cat"] == "POSIX" and contains(writes[0], e)]
        assert {e["args"]["fhash"] for e in below} == {writes[0]["args"]["fhash"]}
        first, _ = trace.named("MPI_File_open")
        assert first["args"]["hints"] == "cb_buffer_size=65536"
        assert "cb_buffer_size=65536" in first["args"]["hints_used"].split(";")
        keys = ("disp", "etype_size", "filetype_size", "filetype_extent", "datarep")
        assert args(trace.named("MPI_File_set_view")[1], *keys) == (
            1000 + 8 * rank,
            4,
            8,
            16,
            "native",
        )
        (read,) = trace.named("MPI_File_read_at")
        assert args(read, "op", "count", "offset", "bytes") == ("read", 100, 16, 24)
        (wait,) = trace.named("MPI_Wait")
        assert (wait["path"], wait["args"]["io_requests"]) == (str(tracer.data / "f"), 1)
        assert not any(path.endswith("elsewhere") for path in trace.files.values())
        assert total(trace, "MPI_Barrier") == 1  # and none of those that MPI-IO makes
        assert notices(trace, "wrapped", "layer", "abi") == [
            ("mpi", mpi.replace("ompi", "openmpi"))
        ]
        assert not notices(trace, "unwrapped")


def test_the_pointer_in_a_view_with_holes_is_followed_without_a_walk_through_the_file(tracer):
    run(tracer, MPICH, "far")
    (trace,) = ranks(tracer)
    offsets = [write["args"]["offset"] for write in writes_of(trace, tracer.data / "f")]
    assert offsets == [24, *range(2**40, 2**40 + 160, 16)]


@each_mpi
def test_slow_messages_are_whole_and_fast_ones_add_up(tracer, mpi):
    job = (*TWO_RANKS[mpi], PROGRAMS / f"mpi_calls-{mpi}", "messages", "requests")
    assert run(tracer, *job).stdout == "1 6\n"
    first, second = ranks(tracer)
    (late,) = first.named("MPI_Sendrecv")
    assert late["cat"] == "p2p"
    assert args(late, "dest", "source", "bytes", "comm", "comm_size") == (1, 1, 8, "world", 2)
    assert total(first, "MPI_Recv", "bytes") == 12
    for trace in (first, second):
        assert (total(trace, "MPI_Allreduce"), total(trace, "MPI_Allreduce", "bytes")) == (100, 800)
        assert total(trace, "MPI_Allgather", "bytes") == 12
        assert total(trace, "MPI_Wait") == 10
        assert not any("fhash" in wait["args"] for wait in trace.named("MPI_Wait"))
        assert all(e["dur"] >= 99 for e in trace.events if e["cat"] in ("p2p", "collective"))
        assert all(args(line, "thread") == (trace.pid,) for line in trace.sums)


@each_mpi
def test_failures_errno_and_the_exit_status_stay_as_they_are(tracer, mpi):
    job = (PROGRAMS / f"mpi_calls-{mpi}", "errors")
    plain = tracer.call(*job, env=LOCAL, status=7)
    assert run(tracer, *job, status=7).stdout == plain.stdout
    (trace,) = ranks(tracer)  # no launcher gave it a rank
    failed = [e for e in trace.events if "failed" in e["args"]]
    assert [(e["name"], e.get("path", "").replace(f"{tracer.data}/", "")) for e in failed] == [
        ("MPI_File_open", "none/f"),
        ("MPI_File_write_at", "f"),
        ("MPI_File_write", "f"),
        ("MPI_File_read", ""),
        ("MPI_Send", ""),
    ]
    assert all(e["args"]["ret"] and "bytes" not in e["args"] for e in failed)


@pytest.mark.parametrize("mpi", ["mpich", "openmpi"])
def test_fortrans_three_bindings(tracer, mpi):
    run(tracer, PROGRAMS / f"bindings-{mpi}")
    (trace,) = ranks(tracer)
    for name in ("header", "module", "f08"):
        (write,) = writes_of(trace, tracer.data / name)
        assert (write["name"], *args(write, "offset", "bytes")) == ("MPI_File_write_at_all", 8, 12)
    assert total(trace, "MPI_Barrier") == total(trace, "MPI_File_close") == 3


MPI4PY = """
from mpi4py import MPI
world = MPI.COMM_WORLD
file = MPI.File.Open(world, "data/f", MPI.MODE_CREATE | MPI.MODE_WRONLY)
file.Write_at_all(10 * world.rank, b"0123456789")
file.Close()
world.Barrier()
"""


WHEEL = VENVS / "mpi4py/bin/python"


@pytest.mark.parametrize(
    ("mpi", "python"),
    [
        ("ompi", "/usr/bin/python3"),
        pytest.param("ompi", WHEEL, marks=pytest.mark.soak),
        pytest.param("mpich", WHEEL, marks=pytest.mark.soak),
    ],
)
def test_mpi4py(tracer, mpi, python):
    folder = tracer.call("pkg-config", "--variable=libdir", "mpich").stdout.strip()
    (tracer.folder / "libmpi.so.12").symlink_to(f"{folder}/libmpich.so.12")  # the wheel's name
    env = {"LD_LIBRARY_PATH": str(tracer.folder), "MPI4PY_MPIABI": mpi.replace("ompi", "openmpi")}
    run(tracer, *TWO_RANKS[mpi], python, "-c", MPI4PY, env=env)
    found = [
        (*args(write, "offset", "bytes"), total(trace, "MPI_Barrier"))
        for trace in ranks(tracer)
        for write in writes_of(trace, tracer.data / "f")
    ]
    assert found == [(0, 10, 1), (10, 10, 1)]


LARGE_COUNTS = """
import ctypes, sys
mpi = ctypes.CDLL("libmpi.so.40", ctypes.RTLD_GLOBAL)
everything = ctypes.CDLL(None)
world = ctypes.byref(ctypes.c_char.in_dll(mpi, "ompi_mpi_comm_world"))
byte = ctypes.byref(ctypes.c_char.in_dll(mpi, "ompi_mpi_byte"))
buffer = ctypes.create_string_buffer(3)
everything.MPI_Init(None, None)
for count in (3, 2**32):
    print(everything.MPI_Bcast_c(buffer, ctypes.c_int64(count), byte, 0, world))
everything.MPI_Finalize()
"""


def test_a_large_count_function_that_only_the_wrappers_have_still_works(tracer):
    assert run(tracer, "/usr/bin/python3", "-c", LARGE_COUNTS).stdout.split() == ["0", "2"]
    (trace,) = ranks(tracer)
    assert total(trace, "MPI_Bcast", "bytes") + total(trace, "MPI_Bcast_c", "bytes") == 3


@pytest.mark.parametrize("ours_first", [False, True])
def test_another_profiler_sees_each_call_once_and_so_do_we(tracer, ours_first):
    preloads = [library("mpi")] * ours_first + [str(PROGRAMS / "profiler.so")]
    script = f'LD_PRELOAD="{":".join(preloads)}:$LD_PRELOAD" exec {MPICH} paths data/f'
    assert run(tracer, "sh", "-c", script).stdout == "10 writes, 1 closes\n"
    (trace,) = ranks(tracer)
    assert (total(trace, "MPI_File_write_at"), total(trace, "MPI_File_close")) == (10, 1)


def test_a_file_has_the_name_and_the_verdict_of_its_syscalls(tracer):
    (tracer.data / "deep/er").mkdir(parents=True)
    (tracer.folder / "door").symlink_to("data/deep/er")
    (tracer.data / "exit").symlink_to("..")
    paths = ["door/a", "door/../b", "ufs:data/c", "data//./d", "data/exit/e", 'data/"é\n', "f"]
    run(tracer, MPICH, "paths", *paths)
    (trace,) = ranks(tracer)
    above, below = trace.named("MPI_File_write_at"), trace.named("pwrite")
    assert [e["path"] for e in above] == [e["path"] for e in below]
    assert len(above) == 60


def test_calls_are_summed_on_request_and_bytes_count_once(tracer):
    summary = run(tracer, MPICH, "paths", "data/f", flags=["--aggregate", "1s"]).stderr
    (trace,) = tracer.traces()
    lines = [line for line in trace.sums if line["name"] == "MPI_File_write_at"]
    assert {(line["path"], *args(line, "mode")) for line in lines} == {
        (str(tracer.data / "f"), "independent")
    }
    assert (total(trace, "MPI_File_write_at"), total(trace, "MPI_File_write_at", "bytes")) == (
        10,
        40,
    )
    assert "0 B read, 40 B written" in summary


def test_a_killed_rank_keeps_its_sums_and_the_call_that_it_was_in(tracer):
    job = tracer.spawn(CTL, "run", *FLAGS, "--", MPICH, "hang", env=LOCAL)
    pid = int(job.stdout.readline())
    wait_until(lambda: "MPI_Recv" in tracer.ctl("status", "--json").stdout)
    os.kill(pid, signal.SIGKILL)
    assert job.wait() == 128 + signal.SIGKILL
    (trace,) = ranks(tracer)
    assert (total(trace, "MPI_Send"), total(trace, "MPI_Send", "bytes")) == (1000, 0)
    (stuck,) = trace.named("MPI_Recv")
    assert args(stuck, "unfinished", "source", "tag", "ret") == (1, 0, 9, None)


def test_a_call_that_is_left_by_a_jump_is_unfinished_and_hides_no_other(tracer):
    run(tracer, MPICH, "jumps")
    (trace,) = ranks(tracer)
    assert [(e["dur"], *args(e, "unfinished")) for e in trace.named("MPI_Ssend")] == [(0, 1)]
    assert total(trace, "MPI_Barrier") == 5


def test_threads_that_come_and_go_lose_nothing(tracer):
    run(tracer, MPICH, "threads")
    (trace,) = ranks(tracer)
    assert total(trace, "MPI_Send") == len(writes_of(trace, tracer.data / "f")) == 4000


@pytest.mark.parametrize("order", ["{mpi}", "{preload}:{mpi}", "{mpi}:{hdf5}:{preload}"])
def test_preloading_by_hand(tracer, order):
    preload = CTL.parent.parent / "lib/libdftracer_preload.so"
    env = {
        **LOCAL,
        "LD_PRELOAD": order.format(mpi=library("mpi"), hdf5=library("hdf5"), preload=preload),
        "DFTRACER_ENABLE": "1",
        "DFTRACER_LOG_FILE": "out/t",
        "DFTRACER_DATA_DIR": "data",
    }
    assert tracer.call(MPICH, "paths", "data/f", env=env).stderr == ""
    (trace,) = ranks(tracer)
    assert total(trace, "MPI_File_write_at") == total(trace, "pwrite") == 10


def test_a_recording_that_comes_later_gets_the_file_the_view_and_the_rank(tracer):
    job = tracer.spawn(MPICH, "late", env={**LOCAL, "LD_PRELOAD": library("mpi")})
    assert job.stdout.readline() == "ready\n"
    recording = tracer.start(job.pid, flags=FLAGS)
    job.communicate("\n")
    tracer.ctl("stop", recording, status=None)
    wait_until(lambda: recording not in tracer.ctl("status").stdout.split())
    trace = tracer.trace()
    (write,) = writes_of(trace, tracer.data / "f")
    assert args(write, "offset", "bytes") == (68, 8)
    assert trace.metadata("PR") == {"rank": "0"}
