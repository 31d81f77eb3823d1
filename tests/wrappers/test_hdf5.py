"""The hdf5 layer, with each kind of build of HDF5."""

import re
import sys
from pathlib import Path

import pytest
from support.analyzer import analyze
from support.traces import byte_totals, contains
from support.wrapped import LOCAL, PROGRAMS, TWO_RANKS, args, notices, ranks, run

SERIAL = PROGRAMS / "hdf5_calls-serial"


@pytest.fixture(params=["debian", pytest.param("newest", marks=pytest.mark.soak)])
def program(request):
    return SERIAL if request.param == "debian" else request.getfixturevalue("newest")


def test_transfers_have_their_dataset_its_storage_and_their_selection(tracer, program):
    run(tracer, program, "selections")
    trace = tracer.trace()
    keys = ("op", "dataset", "selection", "start", "box", "elements", "bytes")
    transfers = trace.named("H5Dread", "H5Dwrite")
    assert [args(e, *keys) for e in transfers] == [
        ("write", "/g/x", "all", "0x0", "20x8", 160, 1280),
        ("read", "/g/x", "block", "3x0", "1x8", 8, 32),
        ("read", "/g/x", "strided", "1x2", "9x2", 6, 24),
        ("read", "/g/x", "points", "0x1", "6x6", 2, 8),
        ("read", "/g/x", "none", None, None, 0, 0),
        ("write", "/one", "all", None, None, 1, 4),
    ]
    form = ("shape", "type_size", "layout", "chunk", "filters")
    table = ("20x8", 4, "chunked", "10x4", "shuffle,deflate")
    assert [args(e, *form) for e in transfers] == [*[table] * 5, ("", 4, "contiguous", None, None)]
    assert args(trace.named("H5Dcreate2")[0], *form) == table
    assert transfers[0]["args"]["chunk_cache"] >= 2**20
    (attribute,) = trace.named("H5Awrite")
    assert args(attribute, "object", "attribute", "bytes") == ("/g/x", "units", 12)
    above = [e for e in trace.events if e["cat"] != "POSIX"]
    assert {e["cat"] for e in above} == {"h5f", "h5g", "h5d", "h5a"}
    assert {e["path"] for e in above} == {str(tracer.data / "f.h5")}
    for write in trace.named("pwrite"):
        assert any(contains(call, write) for call in above)
    assert [layer for (layer,) in notices(trace, "wrapped", "layer")] == ["hdf5"]
    assert not notices(trace, "unwrapped")


def test_names_files_and_shapes_follow_the_dataset(tracer, program):
    run(tracer, program, "changes")
    reads = tracer.trace().named("H5Dread")
    assert [(Path(e["path"]).name, *args(e, "dataset", "shape", "bytes")) for e in reads] == [
        ("f.h5", "/x", "20x8", 640),
        ("f.h5", "/x", "5x8", 160),
        ("f.h5", "/y", "5x8", 160),
        ("other.h5", "/far", "20x8", 640),
        ("f.h5", "(unnamed)", "5x8", 160),
        ("f.h5", "(unnamed)", "2", 8),
        ("f.h5", "/z", "2", 8),
        ("f.h5", "/z", "2", 8),
    ]
    assert {Path(e["path"]).parent for e in reads} == {tracer.data}


def test_what_was_learnt_of_a_name_or_a_type_is_kept_only_while_it_is_true(tracer, program):
    run(tracer, program, "reopens")
    assert [args(e, "dataset", "shape", "bytes") for e in tracer.trace().named("H5Dread")] == [
        *[("/x", "20x8", 640)] * 2,
        ("/x", "5x8", 160),
        ("/x", "3", 12),
        ("/x", "4", 16),
        *[("/x", "6", 24)] * 2,
        ("/x", "6", 12),
    ]


def test_the_wrappers_cause_no_io_of_their_own(tracer, program):
    stories = []
    for layers in ("posix", "hdf5"):
        tracer.run(program, "changes", flags=("-o", "out/t", "-d", "data", "--layers", layers))
        calls = [e for e in tracer.trace().file_events if e["cat"] == "POSIX"]
        stories.append([(e["name"], e["path"], *args(e, "offset", "count")) for e in calls])
        for made in (*tracer.out.iterdir(), *tracer.data.iterdir()):
            made.unlink()
    assert stories[0] == stories[1]


def test_failures_errno_and_the_error_stack_stay_as_they_are(tracer, program):
    def steady(text):
        return re.sub(r"thread \d+|0x\w+|time = .*", "", text)

    plain = tracer.call(program, "errors")
    (tracer.data / "f.h5").unlink()
    traced = run(tracer, program, "errors", flags=["-q"])
    assert traced.stdout == plain.stdout
    assert steady(traced.stderr) == steady(plain.stderr) != ""
    failed = [e for e in tracer.trace().events if "failed" in e["args"]]
    assert len(failed) == plain.stdout.count("1, ")
    assert failed[0]["path"] == str(tracer.data / "none.h5")
    assert args(failed[1], "link", "ret") == ("none", -1)


def test_chunks_that_bypass_the_filters_count_as_stored(tracer, program):
    run(tracer, program, "chunks")
    moves = [e for e in tracer.trace().events if "_chunk" in e["name"]]
    assert [args(e, "op", "dataset", "bytes") for e in moves] == [
        ("write", "/x", 160),
        ("read", "/x", 160),
    ]


@pytest.mark.soak
def test_calls_on_many_datasets_and_asynchronous_ones(tracer, newest):
    run(tracer, newest, "newer")
    moves = [e for e in tracer.trace().events if "op" in e["args"]]
    assert [(e["name"], *args(e, "dataset", "bytes")) for e in moves] == [
        ("H5Dwrite_multi", "/x", 640),
        ("H5Dwrite_multi", "/y", 1280),
        ("H5Dread_async", "/y", 640),
    ]


LONE_READS = [("independent", name, "contiguous", "20x8") for name in ("/y", "(unnamed)")]


def lone_reads(traces):
    reads = [read for trace in traces for read in trace.named("H5Dread")]
    return [args(read, "mode", "dataset", "layout", "shape") for read in reads]


def test_parallel_hdf5_encloses_mpi_io_which_encloses_syscalls(tracer):
    run(tracer, *TWO_RANKS["mpich"], PROGRAMS / "hdf5_calls-mpich", "parallel")
    traces = ranks(tracer)
    for rank, trace in enumerate(traces):
        (top,) = trace.named("H5Dwrite")
        assert args(top, "mode", "start", "bytes") == ("collective", f"{10 * rank}x0", 320)
        (middle,) = [e for e in trace.named("MPI_File_write_at_all") if contains(top, e)]
        (bottom,) = [e for e in trace.named("pwrite") if contains(middle, e)]
        assert args(middle, "offset", "bytes") == args(bottom, "offset", "ret")
        assert args(top, "fhash", "bytes") == args(middle, "fhash", "bytes")
        assert args(top, "fhash") == args(bottom, "fhash")
    assert lone_reads(traces) == LONE_READS


@pytest.mark.soak
def test_the_wrappers_start_no_collective_when_one_rank_reads_alone(tracer, newest_parallel):
    launcher = (newest_parallel.parent / "bin/mpiexec", *TWO_RANKS["mpich"][1:])
    job = ("timeout", 60, *launcher, newest_parallel, "parallel")
    run(tracer, *job, env={"FI_PROVIDER": "shm"})
    assert lone_reads(ranks(tracer)) == LONE_READS


def test_netcdf(tracer):
    run(tracer, PROGRAMS / "netcdf_calls")
    (write,) = tracer.trace().named("H5Dwrite")
    assert write["path"] == str(tracer.data / "f.nc")
    assert args(write, "dataset", "shape", "chunk", "bytes") == ("/heat", "6x4", "3x2", 96)


H5PY = """
import os, h5py, numpy
with h5py.File("data/f.h5", "w") as file:
    file.create_dataset("g/x", data=numpy.ones((30, 20)), chunks=(30, 1), compression="lzf")
    file["g/x"].attrs["scale"] = 2.5
with h5py.File("data/f.h5") as file:
    table = file["g"]["x"]
    if not os.fork():
        print(table[4].sum(), flush=True)
        os._exit(0)
    os.wait()
    print(table[5:7, 10:].sum(), table.attrs["scale"])
"""


def test_h5py_and_its_forked_worker(tracer):
    assert run(tracer, sys.executable, "-c", H5PY).stdout == "20.0\n20.0 2.5\n"
    traces = [trace for trace in tracer.traces() if trace.named("H5Dread")]
    keys = ("dataset", "chunk", "filters", "start", "box", "bytes")
    assert sorted(args(e, *keys) for trace in traces for e in trace.named("H5Dread")) == [
        ("/g/x", "30x1", "lzf", "4x0", "1x20", 160),
        ("/g/x", "30x1", "lzf", "5x10", "2x10", 160),
    ]
    for trace in traces:
        ((library,),) = notices(trace, "wrapped", "library")
        assert "h5py.libs" in library
        above = [e for e in trace.events if e["cat"] != "POSIX"]
        for move in trace.named("pread", "pwrite"):
            assert any(contains(call, move) and call["path"] == move["path"] for call in above)


COPIES = """
import ctypes, _ctypes, os, sys
def load(path, mode):
    plugin = ctypes.CDLL(path, mode)
    plugin.create.restype = ctypes.c_int64
    plugin.flush.argtypes = plugin.finish.argtypes = [ctypes.c_int64]
    return plugin
for turn in "12":
    a = load(sys.argv[1], getattr(os, sys.argv[3]))
    first = a.create(f"data/a{turn}".encode())
    a.flush(first)
    b = load(sys.argv[2], os.RTLD_LOCAL)
    second = b.create(f"data/b{turn}".encode())
    print(first == second, a.open_files(), b.open_files())
    print(a.finish(first), a.open_files(), b.open_files())
    print(b.finish(second), a.open_files(), b.open_files())
    _ctypes.dlclose(a._handle), _ctypes.dlclose(b._handle)
    sys.argv[1:3] = sys.argv[2:0:-1]
"""


@pytest.mark.parametrize("scope", ["RTLD_LOCAL", "RTLD_GLOBAL"])
def test_two_copies_each_get_their_own_calls_even_tail_calls_and_after_dlclose(tracer, scope):
    plugins = [PROGRAMS / f"hdf5_plugin-{build}.so" for build in ("serial", "mpich")]
    job = (sys.executable, "-c", COPIES, *plugins, scope)
    plain = tracer.call(*job, env=LOCAL).stdout
    assert plain.startswith("True 1 1\n0 0 1\n0 0 0\n")
    assert run(tracer, *job).stdout == plain
    closed = [Path(e["path"]).name for e in tracer.trace().named("H5Fclose")]
    assert closed == ["a1", "b1", "a2", "b2"]


BESIDE_H5PY = """
import ctypes, sys, h5py
plugin = ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
plugin.create.restype = ctypes.c_int64
with h5py.File("data/a", "w") as file:
    other = plugin.create(b"data/b")
    file["x"] = [1, 2]
    print(plugin.finish(ctypes.c_int64(other)), file["x"][1])
"""


def test_a_copy_that_becomes_global_later_does_not_take_h5pys_calls(tracer):
    job = (sys.executable, "-c", BESIDE_H5PY, PROGRAMS / "hdf5_plugin-serial.so")
    assert run(tracer, *job).stdout == "0 2\n"
    (trace,) = [trace for trace in tracer.traces() if trace.named("H5Dwrite")]
    calls = trace.named("H5Dwrite", "H5Fclose")
    assert [(e["name"], Path(e["path"]).name) for e in calls] == [
        ("H5Dwrite", "a"),
        ("H5Fclose", "b"),
    ]
    assert len(notices(trace, "wrapped")) == 2


def test_hdf5_linked_into_the_program_is_said_to_be_left_alone(tracer):
    program = PROGRAMS / "hdf5_calls-static"
    assert "could not be wrapped" in run(tracer, program, "selections").stderr
    trace = tracer.trace()
    assert notices(trace, "unwrapped", "layer", "reason", "library") == [
        ("hdf5", "static", str(program))
    ]
    assert trace.named("pwrite") and not trace.regions


def test_so_is_hdf5_linked_into_a_library(tracer):
    plugin = str(PROGRAMS / "stranger.so")
    run(tracer, sys.executable, "-c", f"import ctypes; ctypes.CDLL({plugin!r})")
    assert notices(tracer.trace(), "unwrapped", "reason", "library") == [("static", plugin)]


def test_so_are_libraries_of_an_unknown_abi(tracer):
    assert run(tracer, PROGRAMS / "stranger").stdout == "11 22\n"
    assert sorted(notices(tracer.trace(), "unwrapped", "layer", "reason")) == [
        ("hdf5", "static"),
        ("hdf5", "unknown_abi"),
        ("mpi", "unknown_abi"),
    ]


def test_so_is_a_program_that_never_loads_the_wrappers(tracer):
    run(tracer, "env", "-u", "LD_PRELOAD", SERIAL, "selections")
    assert notices(tracer.trace(), "unwrapped", "layer", "reason") == [
        ("mpi", "not_loaded"),
        ("hdf5", "not_loaded"),
    ]


def test_a_program_that_uses_neither_gets_no_notice(tracer):
    assert "warning" not in run(tracer, "sh", "-c", "(echo > data/a); touch data/b").stderr
    assert [notices(trace, "unwrapped") for trace in tracer.traces()] == [[], []]


@pytest.mark.soak
def test_dftracers_analyzer_loads_a_trace_with_both_layers(tracer):
    run(tracer, *TWO_RANKS["mpich"], PROGRAMS / "hdf5_calls-mpich", "parallel")
    run(tracer, *TWO_RANKS["mpich"], PROGRAMS / "mpi_calls-mpich", "messages")
    assert any(trace.sums for trace in tracer.traces())
    moved = sum(byte_totals(tracer.traces()).values())
    summary = analyze(tracer, tracer.out)
    assert summary["layers"]["posix"]["size_bytes"] == moved
