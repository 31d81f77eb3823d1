"""The stdio layer: `run --layers stdio` and its preloaded wrapper."""

import errno
import shutil
from pathlib import Path

import pytest
from support.c_jobs import PRELOAD, PROGRAMS, PUPPET, SOURCES, STDIO_WRAPPER, tool
from support.tracer import CTL
from support.traces import Trace

CALLS = PROGRAMS / "stdio_calls"
FD = 3
BASICS = [
    ("fopen", {"ret": FD, "mode": "w+"}),
    ("fgetpos", {"ret": 0}),
    ("fwrite", {"ret": 3, "size": 2, "count": 3, "bytes": 6}),
    ("fputs", {"ret": 1, "str_len": 5, "bytes": 5}),
    ("fputc", {"ret": 1, "bytes": 1}),
    ("fprintf", {"ret": 13, "bytes": 13}),
    ("fflush", {"ret": 0}),
    ("ftell", {"ret": 25}),
    ("fseek", {"ret": 0, "offset": 2, "whence": 0}),
    ("fread", {"ret": 4, "size": 1, "count": 4, "bytes": 4}),
    ("fgets", {"ret": 5, "num": 10, "ret_len": 5, "bytes": 5}),
    ("fgetc", {"ret": 1, "bytes": 1}),
    ("getdelim", {"ret": 6, "bytes": 6}),
    ("fscanf", {"ret": 1}),
    ("fread", {"ret": 1, "size": 5, "count": 3, "bytes": 5}),
    ("fgetc", {"ret": -1, "bytes": 0}),
    ("fsetpos", {"ret": 0}),
    ("rewind", {"ret": 0}),
    ("fclose", {"ret": 0}),
]


def run(job, *command, flags=("--layers", "stdio"), ctl=CTL, **options):
    output = ["-o", job.out / "t", "-d", job.data]
    return job.run(ctl, "run", "-q", *flags, *output, "--", *command, env=job.bare, **options)


def stdio(trace):
    """(file, function, args) of each STDIO event."""
    assert trace.end["args"]["lost_events"] == 0
    return [
        (
            Path(trace.files[e["args"]["fhash"]]).name,
            e["name"],
            {k: v for k, v in e["args"].items() if k not in ("hhash", "fhash", "symbol")},
        )
        for e in trace.events
        if e["cat"] == "STDIO"
    ]


def test_each_call_is_an_event_around_its_syscalls(job):
    run(job, CALLS, "basics", settings={"DFTRACER_TIME_METRIC": "NS"})
    trace = job.trace()
    assert stdio(trace) == [("f", *call) for call in BASICS]
    events = [e for e in trace.events if "fhash" in e["args"]]
    for at, call in enumerate(events):
        if call["cat"] == "POSIX":
            around = next(e for e in events[at:] if e["cat"] == "STDIO")
            assert around["ts"] <= call["ts"]
            assert call["ts"] + call["dur"] <= around["ts"] + around["dur"]
    assert sum(e["args"]["ret"] for e in events if e["name"] == "write") == 25


def test_fortified_calls_keep_the_names_that_readers_know(job):
    run(job, PROGRAMS / "stdio_calls-fortified", "basics")
    trace = job.trace()
    assert stdio(trace) == [("f", *call) for call in BASICS]
    symbols = {e["args"].get("symbol") for e in trace.events}
    assert {"__fread_chk", "__fgets_chk", "__fprintf_chk"} <= symbols


def test_failures_have_their_file_and_errno(job):
    (job.data / "f").touch()
    run(job, CALLS, "failures")
    assert stdio(job.trace()) == [
        ("missing", "fopen", {"ret": -1, "errno": errno.ENOENT, "mode": "r"}),
        ("f", "fopen", {"ret": FD, "mode": "r"}),
        ("f", "fwrite", {"ret": 0, "errno": errno.EBADF, "size": 1, "count": 3, "bytes": 0}),
        ("f", "fseek", {"ret": -1, "errno": errno.EINVAL, "offset": -1, "whence": 0}),
        ("f", "fclose", {"ret": 0}),
    ]


def test_a_stream_follows_its_descriptor(job):
    run(job, CALLS, "reopen")
    expected = ["g fdopen", "g fputs", "h freopen", "h fputs", "h fclose"]
    assert [f"{file} {name}" for file, name, _ in stdio(job.trace())] == expected


def test_streams_that_are_not_data_files_leave_nothing(job):
    assert run(job, CALLS, "no-data", "reopen", "no-data").output == "3\n3\n"
    assert [file for file, _, _ in stdio(job.trace())] == list("gghhh")


def test_output_that_is_redirected_to_a_data_file(job):
    with open(job.data / "log", "w") as log:
        run(job, CALLS, "no-data", stdout=log)
    assert stdio(job.trace()) == [("log", "printf", {"ret": 2, "bytes": 2})]


def test_forked_and_executed_children(job):
    run(job, "env", CALLS, "fork")
    calls = sorted([name for _, name, _ in stdio(Trace(path))] for path in job.paths())
    assert calls == [["fopen", "fclose"], ["fputs", "fclose"]]


def test_regions_contain_stdio_events(job):
    steps = ["begin", "r", "write", "f", "end"]
    run(job, PUPPET, *steps, flags=(), settings={"DFTRACER_DISABLE_STDIO": "0"})
    calls = ["open", "fopen", "fwrite", "write", "close", "fclose"]
    assert job.trace().story == [*(f"{call} f" for call in calls), "r"]


@pytest.mark.parametrize("own", ["", "libm.so.6"])
def test_the_users_preload_comes_first_and_is_alone_without_the_layer(job, own):
    options = {"settings": {"LD_PRELOAD": own}, "complaints": 1}  # the data dir goes unused
    assert run(job, "printenv", "LD_PRELOAD", flags=(), **options).output == f"{own}\n"
    preload = run(job, "printenv", "LD_PRELOAD", **options).output.strip().split(":")
    assert preload == [*own.split(), str(STDIO_WRAPPER.resolve())]


def test_run_refuses_when_the_wrapper_is_missing(job):
    (job.folder / "bin").mkdir()
    ctl = shutil.copy(CTL, job.folder / "bin")
    process = job.start(
        ctl, "run", "--layers", "stdio", "-o", job.out / "t", "--", "touch", "ran", env=job.bare
    )
    assert "libdftracer_stdio.so" in process.communicate(timeout=60)[1]
    assert process.returncode != 0
    assert not (job.data / "ran").exists()


def test_with_nothing_recording_the_wrapper_changes_nothing(lone_job):
    parts = ["basics", "failures", "reopen", "no-data", "fork"]
    lone_job.run(CALLS, *parts, env=lone_job.bare, settings={"LD_PRELOAD": STDIO_WRAPPER})


def test_a_sanitized_program_survives_either_preload(lone_job):
    program = lone_job.folder / "program"
    tool("gcc", "-fsanitize=address", SOURCES / "stdio_calls.c", "-o", program)
    for library in STDIO_WRAPPER, PRELOAD:
        lone_job.run(program, "basics", env=lone_job.bare, settings={"LD_PRELOAD": library})
