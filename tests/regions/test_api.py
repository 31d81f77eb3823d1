"""What each macro and function leaves in the trace."""

import itertools
import shutil
from pathlib import Path

import pytest
from support.c_jobs import INCLUDE, LIB, PROGRAMS, PUPPET, SHARED, SOURCES, tool, written
from support.tracer import ROOT

C_REGIONS = [
    (
        "C_APP",
        "function_macros",
        {
            "level": 1,
            "int": 2,
            "wide": -(2**53) - 1,
            "text": "first",
            "real": 0.1,
            "digits": "17",
            "whole": 3.0,
        },
    ),
    (
        "C_APP",
        "inner",
        {"level": 2, "a": 1, "b": "two", "c": 3.5, "d": 4, "e": "five", "f": -6e300},
    ),
    ("C_APP", "without_semicolons", {"level": 1}),
    *[("C_APP", "early_return", {"level": 1, "path": path}) for path in range(3)],
    ("C_APP", "first", {"level": 1}),
    ("C_APP", "second", {"level": 2}),
    ("C_APP", "jumped", {"level": 1, "evaluations": 1}),
    ("mine", "by_hand", {"level": 1, "a": 1, "b": "two", "c": 3, "d": "", "by_callee": 1}),
    ("C_APP", "scoped", {"level": 1, "a": 1}),
    ("C_APP", "mixed", {"level": 1, "a": 1}),
    ("C_APP", "abandoned", {"level": 2, "unfinished": 1}),
]
CXX_REGIONS = [
    ("CPP_APP", "Loader", {"level": 1}),
    (
        "CPP_APP",
        "typed_tags",
        {
            "level": 1,
            "int": -1,
            "size": 2**40,
            "byte": 200,
            "bool": 1,
            "enum": 1,
            "float": 0.5,
            "double": 2.0,
            "temporary": "42",
            "string": "text",
        },
    ),
    ("CPP_APP", "heap", {"level": 3, "c": 3, "d": 4.5}),
    ("CPP_APP", "scoped", {"level": 2, "a": 1, "b": "two"}),
    ("CPP_APP", "without_semicolons", {"level": 1}),
    ("CPP_APP", "throws", {"level": 1}),
    ("mine", "moved", {"level": 1, "a": 1}),
    ("mine", "assigned", {"level": 1}),
]
ARCHIVE = LIB / "libdftracer.a"


def metadata(trace):
    return [(m["name"], m["value"]) for m in trace.notes("CM") if m["name"] != "time_metric"]


def typed(regions):
    """Python holds 3 equal to 3.0, and a trace's reader does not."""
    return [(*names, {key: repr(value) for key, value in args.items()}) for *names, args in regions]


def build(job, command, source):
    program = job.folder / "program"
    libraries = [ARCHIVE, "-Wl,--gc-sections"] if "-flto" in command else SHARED
    tool(*command.split(), INCLUDE, source, *libraries, "-o", program)
    return program


@pytest.mark.parametrize(
    "command", ["gcc -O0", "gcc -O3 -flto", "clang -O2 -flto", "gcc -O1 -no-pie -fno-pie"]
)
def test_c_api(job, command):
    job.run(build(job, command, SOURCES / "api.c"))
    trace = job.trace()
    assert typed(trace.tagged_regions) == typed(C_REGIONS)
    assert metadata(trace) == [("dataset", "small"), ("key", "value")]
    assert trace.end["args"]["app"] == {"ranks": 8, "model": "tiny", "site": "here"}
    assert sorted(trace.end["args"]["used"]) == ["C_APP", "loader"]


@pytest.mark.parametrize("command", ["g++ -O2 -flto", "clang++ -O0"])
def test_cxx_api(job, command):
    job.run(build(job, command, SOURCES / "api.cpp"))
    trace = job.trace()
    assert typed(trace.tagged_regions) == typed(CXX_REGIONS)
    assert metadata(trace) == [("dataset", "small"), ("key", "value")]
    assert trace.end["args"]["app"] == {"ranks": 4, "model": "tiny"}


def test_lifecycle_functions_take_a_log(job):
    job.run(build(job, "gcc", SOURCES / "api.c"), job.out / "named.pfw", job.data)
    assert job.paths() == [job.out / "named.pfw"]
    assert job.trace().tagged_regions == C_REGIONS


@pytest.mark.parametrize("command", ["gcc -O0", "gcc -O2", "gcc -Os", "clang -O2"])
def test_a_goto_past_a_region_leaves_no_event(job, command):
    job.run(build(job, command, SOURCES / "jump_past.c"))
    assert job.trace().tagged_regions == [("C_APP", "work", {"level": 1, "key": "value"})]


def test_the_c_example(job):
    job.run(build(job, "gcc", ROOT / "docs/examples/regions.c"))
    steps = [[*written(f"checkpoint-{step}.txt"), "checkpoint"] for step in range(3)]
    assert job.trace().story == [*itertools.chain(*steps), "simulation"]


def test_the_cxx_example(job):
    (job.data / "f").write_text("1\n2\n")
    program = build(job, "g++", ROOT / "docs/examples/regions.cpp")
    assert job.ctl("run", "-o", job.out / "t", "-d", job.data, "--", program, "f") == "2 f\n"
    trace = job.trace()
    assert trace.story == ["open f", "read f", "read f", "close f", "count_lines", "all_files"]
    assert trace.tagged_regions[0][2] == {"level": 2, "path": "f", "lines": 2}


@pytest.mark.parametrize("unit", ["US", "NS"])
def test_regions_contain_their_io_and_no_other(job, unit):
    steps = ["begin", "r", "write", "inside", "end", "write", "outside"] * 100
    job.run(PUPPET, "init", "", "", *steps, settings={"DFTRACER_TIME_METRIC": unit})
    trace = job.trace()
    assert trace.story == [*written("inside"), "r", *written("outside")] * 100
    events = [e for e in trace.events if e["name"] in ("open", "write", "close", "r")]
    spans = [(e["ts"], e["ts"] + e["dur"]) for e in events]
    for at in range(0, 700, 7):
        inside, (start, end), outside = spans[at : at + 3], spans[at + 3], spans[at + 4 : at + 7]
        assert start <= inside[0][0] and inside[-1][1] <= end <= outside[0][0]


@pytest.mark.parametrize("ending", [["fini", "tag", "late", "1", "end", "end"], ["exit"]])
def test_regions_still_open_at_the_end_are_written_once(job, ending):
    steps = ["begin", "outer", "tag", "k", "v", "begin", "inner", "fork", "exit", *ending]
    job.ctl("run", "-o", job.out / "t", "-d", job.data, "--", PUPPET, *steps)
    assert job.trace().tagged_regions == [
        ("puppet", "inner", {"level": 2, "unfinished": 1}),
        ("puppet", "outer", {"level": 1, "k": "v", "unfinished": 1}),
    ]


def test_deep_nesting_with_tags(job):
    opening = [word for level in range(1, 61) for word in ("begin", "r", "tag", "at", level)]
    job.run(PUPPET, *opening, *["end"] * 60)
    expected = [("puppet", "r", {"level": level, "at": str(level)}) for level in range(60, 0, -1)]
    assert job.trace().tagged_regions == expected


def test_each_thread_nests_on_its_own(job):
    job.run(PUPPET, "begin", "main", "threads", "end")
    threads = {}
    for event in job.trace().regions[:-1]:
        threads.setdefault(event["tid"], []).append(event)
    assert len(threads) == 4
    for events in threads.values():
        assert [(e["args"]["level"], e["args"]["depth"]) for e in events] == [
            (3, 3),
            (2, 2),
            (1, 1),
        ] * 200
        for inner, outer in zip(events, events[1:]):
            if inner["args"]["level"] > 1:
                assert outer["ts"] <= inner["ts"]
                assert inner["ts"] + inner["dur"] <= outer["ts"] + outer["dur"]


def test_regions_in_a_signal_handler(job):
    output = job.run(PUPPET, "interrupt").output.split()
    story = job.trace().story
    assert (story.count("nest"), story.count("on_timer")) == (int(output[1]), int(output[3]))


def tags(values):
    return [word for key, value in values.items() for word in ("tag", key, value)]


MANY = {f"key{i}": str(i) for i in range(256)}
LARGE = {"a": "a" * 16384, "b": "b" * 16384}
AWKWARD = '"\\\n\t</script>é😀'


@pytest.mark.parametrize(
    ("name", "given", "kept_name", "kept"),
    [
        ("n" * 4096, {"k" * 4096: "v" * 16384}, None, None),
        ("many", MANY, None, None),
        (AWKWARD, {AWKWARD: AWKWARD}, None, None),
        ("n" * 4097, {}, "n" * 4096, {}),
        ("n" * 4095 + "é", {}, "n" * 4095, {}),
        ("r", {"k": "v" * 16385}, "r", {"k": "v" * 16384}),
        ("r", {"k" * 4097: "v"}, "r", {"k" * 4096: "v"}),
        ("r", {**MANY, "more": "1"}, "r", MANY),
        ("r", {**LARGE, "c": "c" * 16384, "d": "d"}, "r", {**LARGE, "d": "d"}),
    ],
    ids=["longest", "most", "awkward", "name", "utf-8", "value", "key", "count", "total"],
)
def test_limits(job, name, given, kept_name, kept):
    job.run(PUPPET, "begin", name, *tags(given), "end")
    expected = {**given, "level": 1} if kept is None else {**kept, "level": 1, "truncated": 1}
    assert job.trace().tagged_regions == [("puppet", kept_name or name, expected)]


@pytest.mark.parametrize(("length", "truncated"), [(16384, None), (16385, 1)])
def test_metadata_past_its_limit_is_marked(job, length, truncated):
    job.run(PUPPET, "metadata", "k", "v" * length, "app", "k", "v" * length)
    trace = job.trace()
    record = trace.notes("CM")[-1]
    assert (record["value"], record.get("truncated")) == ("v" * 16384, truncated)
    assert (trace.end["args"]["app"], trace.end["args"].get("truncated")) == (
        {"k": "v" * 16384},
        truncated,
    )


def test_updating_one_key_never_reaches_a_limit(job):
    updates = [word for i in range(1000) for word in ("tag", "key", "v" * (i % 200))]
    job.run(PUPPET, "begin", "r", *updates, "tag", "other", "1", "tag", "key", "last", "end")
    assert job.trace().tagged_regions == [
        ("puppet", "r", {"level": 1, "key": "last", "other": "1"})
    ]


def test_a_tag_cannot_pass_for_the_tracers_own_args(job):
    job.run(PUPPET, "begin", "r", *tags({"hhash": "mine", "level": "high"}), "end")
    trace = job.trace()
    args = trace.regions[0]["args"]
    assert (args["hhash"], args["level"]) == (trace.notes("HH")[0]["value"], 1)
    assert {"mine", "high"} <= set(args.values())


@pytest.mark.parametrize("way", ["futex", "probe"])
def test_garbage_harms_only_its_own_trace(job, tmp_path, way):
    program = Path(shutil.copy(PROGRAMS / "garbage-archive", tmp_path))
    if way == "probe":  # as in a library that has only `event`, and is heard through its uprobe
        program.write_bytes(program.read_bytes().replace(b"dftracer\0arm", b"dftracer\0off"))
    neighbour = job.start(PROGRAMS / "puppet-archive", "region", "a", "pause", "region", "b")
    neighbour.paused()
    trace = job.trace(job.run(program, 4, 5000, way, complaints=1).pid)
    assert [name for category, name, _ in trace.tagged_regions if category == "good"] == [
        "before",
        "last bytes",
        "after",
    ]
    assert trace.end["args"]["lost_events"] >= 4
    assert all(e["ts"] >= 0 and e["dur"] >= 0 for e in trace.regions)
    assert neighbour.finish() == []
    assert job.trace(neighbour.pid).story == ["a", "b"]
