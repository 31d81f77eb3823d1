"""The markers layer, with the headers and packages of NVIDIA and Intel."""

import collections
import importlib.metadata
import sys

import pytest
from support.c_jobs import INCLUDE, SHARED, tool
from support.python_jobs import PROGRAMS
from support.tracer import BUILD, CTL
from support.traces import contains

COLLECTOR = str((BUILD / "lib/dftracer/libdftracer_markers.so").resolve())
NVTX, ITT = "NVTX_INJECTION64_PATH", "INTEL_LIBITTNOTIFY64"
LAYER = {"DFTRACER_LAYERS": "markers"}


def file_of(package, pattern):
    (found, *_) = (each for each in importlib.metadata.files(package) if each.match(pattern))
    return found.locate()


NVTX_HEADERS = f"-isystem{file_of('nvidia-nvtx', 'nvtx3/nvToolsExt.h').parents[1]}"


@pytest.fixture(scope="module")
def nvtx_program(tmp_path_factory):
    program = tmp_path_factory.mktemp("nvtx") / "ranges"
    tool("gcc", "-pthread", NVTX_HEADERS, PROGRAMS / "nvtx_ranges.c", "-o", program)
    return program


def record(job, *command, **variables):
    job.execute(CTL, "run", "-q", "--layers", "markers", "-o", "run/t", "--", *command, **variables)
    return job.trace("run/*")


def test_nvtx_pairs_by_thread_domain_and_id(job, nvtx_program):
    trace = record(job, nvtx_program, "pairs")
    solver = {"domain": "solver"}
    assert job.stderr == ""
    assert dict(trace.summary()) == {
        **{name: {} for name in ("inner", "first", "mark", "(unnamed)", "outer")},
        **{"apart": solver, "second": solver, "open at exit": {"unfinished": 1}},
    }
    assert len(trace.find(cat="nvtx")) == 8
    outer, inner, mark = (trace.one(name=name) for name in ("outer", "inner", "mark"))
    assert (outer["level"], inner["level"], mark["dur"]) == (1, 2, 0)
    assert inner["dur"] >= 2000 and contains(outer, inner)
    assert contains(trace.one(name="second"), mark)
    assert trace.one(name="first")["tid"] != outer["tid"]


def test_nvtx_strings_categories_and_payloads(job, nvtx_program):
    assert record(job, nvtx_program, "labels").summary() == [
        ('registered "\n', {"domain": "dömain", "category": "wide"}),
        ("registered €", {"domain": "dömain", "category": 2}),
        ("aé😀?", {"category": "plain"}),
        ("ullValue", {"payload": 2.0**63}),
        ("llValue", {"payload": -5_000_000_000}),
        ("dValue", {"payload": 0.1}),
        ("uiValue", {"payload": 4_000_000_000}),
        ("iValue", {"payload": -3}),
        ("fValue", {"payload": 0.5}),
        *[("(unnamed)", {})] * 3,
        ("n" * 999, {}),
        ("€" * (4096 // 3), {"truncated": 1}),
    ]


def test_a_forked_child_ends_its_own_copy_of_a_range(job, nvtx_program):
    trace = record(job, nvtx_program, "forks")
    names = collections.defaultdict(list)
    for each in trace.regions:
        names[each["pid"]].append(each["name"])
    assert sorted(names.values()) == [["child", "both"], ["parent", "both"]]


def test_ranges_that_are_open_at_sigkill_are_unfinished(job, nvtx_program):
    assert dict(record(job, nvtx_program, "killed", status=137).summary()) == {
        "pushed": {"unfinished": 1},
        "started": {"domain": "solver", "unfinished": 1},
    }


def test_a_range_that_finds_no_room_is_unfinished_and_ends_no_other(job, nvtx_program):
    trace = record(job, nvtx_program, "leaks")
    counts = collections.Counter((each["name"], "unfinished" in each) for each in trace.regions)
    assert (counts["deep", False], counts["deep", True]) == (2047, 52)
    assert counts["wide", False] + counts["wide", True] == 17000
    assert 15000 < counts["wide", False] < 16384
    assert counts["afterwards", False] == counts["outer", False] == 1
    assert contains(trace.one(name="outer"), trace.one(name="afterwards"))


def test_threads_and_signal_handlers_at_once(job, nvtx_program):
    trace = record(job, nvtx_program, "crowd")
    expected = {f"domain {i}": 4 for i in range(1000)}
    expected.update(started=4000, handler=int(job.stdout))
    assert collections.Counter(each["name"] for each in trace.regions) == +collections.Counter(
        expected
    )
    assert all(each.get("domain", each["name"]) == each["name"] for each in trace.regions)
    assert not trace.find(unfinished=1)


def test_cpp_ranges_beside_the_programs_own_regions(job):
    (job.folder / "main.cpp").write_text("""
        #include <dftracer/dftracer.h>
        #include <nvtx3/nvtx3.hpp>
        struct library { static constexpr char const *name{"library"}; };
        static void throws() { NVTX3_FUNC_RANGE_IN(library); throw 1; }
        int main() {
            DFTRACER_CPP_FUNCTION();
            nvtx3::scoped_range range{"scoped", nvtx3::payload{42}};
            try { throws(); } catch (int) {}
            nvtx3::unique_range moved{L"unique"};
        }
    """)
    tool("g++", NVTX_HEADERS, INCLUDE, "main.cpp", *SHARED, "-o", "main", cwd=job.folder)
    assert record(job, "./main").summary() == [
        ("throws", {"domain": "library"}),
        ("unique", {}),
        ("scoped", {"payload": 42}),
        ("main", {}),
    ]


@pytest.mark.parametrize("language", ["c", "c++"])
def test_itt_in_a_library(job, language):
    """The part of ITT that a program links is taken from ittapi's module, which needs a Python."""
    header, linked = file_of("torch", "include/ittnotify.h"), file_of("ittapi", "native*.so")
    inputs = "-x", language, PROGRAMS / "itt_ranges.c", "-x", "none", linked
    tool(
        "g++", "-shared", "-fPIC", f"-isystem{header.parent}", *inputs, "-o", job.folder / "work.so"
    )
    trace = record(job, sys.executable, "-c", "import ctypes; ctypes.CDLL('./work.so').work()")
    solver = {"domain": "solver"}
    assert sorted(trace.summary(), key=lambda each: each[0]) == [
        ("(unnamed)", solver),
        ("event", {}),
        ("event", {}),
        ("first", solver),
        ("frame", solver),
        ("inner", {**solver, "rows": -7, "file": "a.txt"}),
        ("marker", solver),
        ("outer", solver),
        ("region", solver),
        ("second", {**solver, "share": 0.25}),
    ]
    assert {each["cat"] for each in trace.regions} == {"itt"}
    assert [trace.one(name=name)["level"] for name in ("outer", "inner", "(unnamed)")] == [1, 2, 3]
    assert contains(trace.one(name="region"), trace.one(name="marker"))
    assert trace.find(name="event")[0]["dur"] == 0


PACKAGES = """
    import ittapi, nvtx
    @nvtx.annotate(domain="model", category="layers")
    def forward():
        nvtx.mark("mark", payload=1.5)
        nvtx.mark("array", payload=[1, 2])
    @ittapi.task
    def step():
        started = nvtx.start_range("started")
        with nvtx.annotate("block", payload=3), ittapi.event("event"):
            forward()
        nvtx.end_range(started)
    a, b = ittapi.overlapped_task("a", "loader"), ittapi.overlapped_task("b", "loader")
    a.begin(), b.begin(), step(), a.end(), b.end()
    nvtx.pop_range()
"""


def test_the_python_packages(job):
    assert job.run(PACKAGES).regions == []
    trace = job.run(PACKAGES, **LAYER)
    assert job.stderr == ""
    assert trace.summary() == [
        ("mark", {"payload": 1.5}),
        ("array", {}),
        ("forward", {"domain": "model", "category": "layers"}),
        ("event", {}),
        ("block", {"payload": 3}),
        ("started", {}),
        ("step", {"domain": "ittapi"}),
        ("a", {"domain": "loader"}),
        ("b", {"domain": "loader"}),
    ]


def test_a_range_that_the_hooks_see_is_written_once(job):
    program = """
        import nvtx, torch
        from torch.profiler import itt, record_function
        with torch.autograd.profiler.emit_itt(), itt.range("step"), record_function("part"):
            with torch.cuda.nvtx.range("hooked"), nvtx.annotate("collected"):
                torch.empty(1)
                torch.cuda.nvtx.mark("mark"), itt.mark("note")
            torch.cuda.nvtx.range_end(torch.cuda.nvtx.range_start("started"))
    """
    trace = job.run(program, **LAYER)
    assert "dftracer" not in job.stderr
    assert sorted((each["name"], each["cat"], "source" in each) for each in trace.regions) == [
        ("aten::empty", "itt", False),
        ("collected", "nvtx", False),
        ("hooked", "nvtx", True),
        ("mark", "nvtx", True),
        ("note", "itt", True),
        ("part", "record_function", True),
        ("started", "nvtx", False),
        ("step", "itt", True),
    ]
    assert contains(trace.one(name="hooked"), trace.one(name="collected"))


def test_the_users_collector_keeps_its_place(job):
    record(job, "printenv", NVTX, ITT, **{NVTX: "/opt/tool.so", ITT: ""})
    assert job.stdout.split() == ["/opt/tool.so", COLLECTOR]
    (warning,) = (line for line in job.stderr.splitlines() if "markers" in line)
    assert "/opt/tool.so" in warning and NVTX in warning

    record(job, "printenv", NVTX, ITT, **{ITT: COLLECTOR})
    assert job.stdout.split() == [COLLECTOR] * 2 and "markers" not in job.stderr


def test_the_collector_is_silent_until_a_recording_starts(job, nvtx_program):
    job.execute(nvtx_program, "pairs", **{NVTX: COLLECTOR})
    assert (job.stderr, list(job.folder.iterdir())) == ("", [])

    program = f"""
        import nvtx, os, subprocess
        def control(*words):
            subprocess.run(["{CTL}", *words, "--pid", str(os.getpid())], check=True)
        nvtx.mark("before")
        with nvtx.annotate("around"):
            control("start", "-o", "late/t")
            nvtx.mark("after")
        control("stop")
    """
    assert job.start(program, **{NVTX: COLLECTOR}).summary() == [
        ("after", {}),
        ("around", {"clipped": 1}),
    ]


def test_a_program_with_the_collector_can_ask_to_be_recorded(job, nvtx_program):
    settings = {NVTX: COLLECTOR, "DFTRACER_ENABLE": "1", "DFTRACER_LOG_FILE": "own/t"}
    job.execute(nvtx_program, "pairs", **settings)
    assert (job.stderr, len(job.trace().find(cat="nvtx"))) == ("", 8)


def test_it_exports_only_its_entry_points():
    assert tool("nm", "-D", "--defined-only", "--format=just-symbols", COLLECTOR).split() == [
        "InitializeInjectionNvtx2",
        "InitializeInjectionNvtxExtension",
        "__itt_api_init",
        "dftracer_markers_mute",
    ]
