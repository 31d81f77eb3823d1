"""Programs that ask to be traced, in the ways that DFTracer's pages show."""

import pytest
from support.python_jobs import PROGRAMS
from support.traces import contains

WRITER = """
    import json, os
    from {module} import dftracer, dft_fn
    os.makedirs("data", exist_ok=True)
    log = dftracer.initialize_log({arguments})
    @dft_fn("data_io").log
    def write(name):
        with open(name, "w") as file:
            file.write("12345")
    write("data/inside"), write("outside")
    dftracer().log_metadata_event("key", "value")
    log.finalize()
    if os.path.exists("logs"):
        print([json.loads(line)["name"] for line in open("logs/trace.pfw")][-1])
"""


@pytest.mark.parametrize(
    ("module", "arguments"),
    [
        ("dftracer.python", 'log_file="logs/trace.pfw", data_dir="data", process_id=-1'),
        ("dftracer.logger", 'logfile="logs/trace.pfw", data_dir="data:absent", process_id=3'),
        ("dftracer_dbg.logger", '"logs/trace.pfw", "data", -1'),
    ],
)
def test_the_named_file_is_complete_when_finalize_returns(job, module, arguments):
    trace = job.start(WRITER.format(module=module, arguments=arguments), DFTRACER_ENABLE="1")
    assert (job.stdout, job.stderr) == ("end\n", "")
    assert trace.paths == [job.folder / "logs/trace.pfw"]
    (written,) = trace.find(cat="POSIX", name="write", ret=5)
    assert [contains(each, written) for each in trace.find(cat="data_io")] == [True, False]
    assert trace.metadata()["key"] == "value"


def test_nothing_happens_unless_tracing_is_enabled(job):
    job.start(WRITER.format(module="dftracer.python", arguments='"logs/trace.pfw"'))
    assert job.stderr == ""
    assert {path.name for path in job.folder.iterdir()} == {"script.py", "data", "outside"}


def test_a_private_daemon_serves_where_there_is_no_service(job):
    trace = job.start(
        WRITER.format(module="dftracer.python", arguments='"logs/trace.pfw", "data"'),
        DFTRACER_ENABLE="1",
        DFTRACER_SOCKET=str(job.folder / "none"),
    )
    assert len(trace.regions) == 2 and len(trace.io("write", "inside")) == 1


def test_without_a_daemon_one_line_says_how_to_get_one(job):
    trace = job.start(
        WRITER.format(module="dftracer.python", arguments='"logs/trace.pfw"'),
        DFTRACER_ENABLE="1",
        DFTRACER_SOCKET=str(job.folder / "none"),
        DFTRACER_DAEMON=str(job.folder / "absent"),
    )
    (line,) = job.stderr.splitlines()
    assert "dftracerd" in line and "install" in line and not trace.paths


def test_import_leaves_the_process_alone(job):
    code = """
        import signal, sys
        before = list(map(signal.getsignal, range(1, 32)))
        import dftracer.dynamo, dftracer.python.dbg.torch, dftracer.python.torch.profiler
        from dftracer.python.dynamo import create_backend
        from dftracer.python import *
        from dftracer.python import __version__
        from importlib.metadata import version
        assert list(map(signal.getsignal, range(1, 32))) == before
        assert "torch" not in sys.modules and __version__ == version("dftracer-ebpf")
        assert isinstance(ai, DFTracerAI) and isinstance(dynamo, Dynamo)
        print(DFTRACER_ENABLE, DFTRACER_INIT_PRELOAD, DFTRACER_LOG_LEVEL)
    """
    job.start(code, DFTRACER_ENABLE="1", DFTRACER_INIT="FUNCTION", DFTRACER_LOG_LEVEL="INFO")
    assert job.stdout == "True False INFO\n"
    job.start(code)
    assert job.stdout == "False True ERROR\n"


@pytest.mark.parametrize(
    ("value", "on"), [("y", True), (" On\r", True), ("TRUE", True), ("yes", True), ("N", False)]
)
def test_python_and_the_daemon_read_the_switch_alike(job, value, on):
    code = """
        from dftracer.python import DFTRACER_ENABLE, dft_fn
        from dftracer_hooks import _Finder
        with dft_fn("app", "work"):
            print(DFTRACER_ENABLE)
        assert ("torch" in _Finder.waiting) == DFTRACER_ENABLE
    """
    trace = job.start(code, DFTRACER_ENABLE=value)
    assert (job.stdout, job.stderr, len(trace.regions)) == (f"{on}\n", "", on)


@pytest.mark.parametrize("mode", ["application", "preload", "hybrid"])
def test_a_spawned_pool_is_recorded(job, installed, mode):
    preload = {"LD_PRELOAD": str(installed.site / "dftracer/lib/libdftracer_preload.so")}
    (job.folder / "data").mkdir()
    trace = job.start(
        PROGRAMS / "pool.py",
        mode,
        DFTRACER_ENABLE="1",
        DFTRACER_LOG_FILE="log",
        DFTRACER_DATA_DIR=f"/dev/shm/absent/:{job.folder}/data",
        **({} if mode == "application" else {"DFTRACER_INIT": "PRELOAD", **preload}),
    )
    assert job.stderr == ""
    (parent,), (child,) = trace.io("write", "parent"), trace.io("write", "child")
    assert {path.name for path in trace.paths} == {
        f"log-pool.py-{each['pid']}.pfw.gz" for each in (parent, child)
    }
    regions = trace.find(cat="COMPUTE")
    assert list(map(contains, regions, [parent, child])) == [True] * 2 * (mode != "preload")


def test_the_resnet_job_script_gets_regions_and_io_in_files_of_their_own(job, installed):
    (job.folder / "data").mkdir()
    for index in range(4):
        (job.folder / f"data/{index}").write_bytes(b"x" * 10)
    job.start(
        """
        import os, pathlib, torch
        from dftracer.logger import dftracer as logger, dft_fn as region
        log = logger.initialize_log(f"./resnet50/py-{os.getpid()}.pfw", "", os.getpid())
        paths = sorted(pathlib.Path("data").iterdir())
        loader = torch.utils.data.DataLoader(
            paths, batch_size=None, num_workers=2, collate_fn=pathlib.Path.read_bytes
        )
        for i, content in region("IO", name="real_IO").iter(enumerate(loader)):
            with region("compute", name="forward", step=i, epoch=0):
                pass
        log.finalize()
        """,
        DFTRACER_ENABLE="1",
        DFTRACER_INIT="PRELOAD",
        DFTRACER_INC_METADATA="1",
        DFTRACER_DATA_DIR="./data",
        DFTRACER_LOG_FILE="./posix.pfw",
        LD_PRELOAD=str(installed.site / "dftracer/lib/libdftracer_preload.so"),
    )
    regions, calls = job.trace("resnet50/py-*.pfw"), job.trace("posix-*.pfw")
    fetches = regions.find(cat="record_function")
    names = [each["name"] for each in regions.regions if each not in fetches]
    assert names == ["loop.iter", "forward", "loop.yield"] * 4 and len(fetches) == 5
    assert [len(calls.io("read", f"data/{index}")) for index in range(4)] == [1] * 4
    assert not calls.regions and not regions.find(cat="POSIX", name="read")
