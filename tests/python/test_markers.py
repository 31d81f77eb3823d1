"""Ranges of unmodified scripts under `dftracer-ctl run`, and PyTorch's profiler."""

import json

import pytest
from support.python_jobs import PROGRAMS, TORCH, line_of
from support.traces import contains

MARKED = PROGRAMS / "marked.py"
ITERATIONS = [
    region
    for i in range(2)
    for region in [
        ("record_function", "sum", 3),
        ("nvtx", "forward", 2),
        ("itt", f"iteration_{i}", 1),
    ]
]
AFTERWARDS = [
    ("record_function", "recursive", 3),
    ("record_function", "recursive", 2),
    ("nvtx", "block 1", 1),
    ("nvtx", "instant", 1),
]


def outline(trace):
    """Without the ranges that PyTorch 2.6 puts around its own compiling."""
    regions = [each for each in trace.regions if not each["name"].endswith("(dynamo_timed)")]
    return [(each["cat"], each["name"], each["level"]) for each in regions]


@pytest.mark.parametrize("environment", ["installed", "without_package"])
def test_ranges_reach_our_trace_pytorchs_and_the_native_tools(new_job, request, environment):
    job = new_job(request.getfixturevalue(environment))
    collector = str(job.folder / "collector.so")
    job.execute("cc", "-shared", "-fPIC", PROGRAMS / "collector.c", "-o", collector)
    tools = {"INTEL_LIBITTNOTIFY64": collector, "NVTX_INJECTION64_PATH": collector}
    trace = job.run(MARKED, "compile", INTEL_ITTNOTIFY_GROUPS="structure", **tools)

    assert "dftracer" not in job.stderr
    assert outline(trace) == [
        *ITERATIONS,
        *AFTERWARDS,
        ("nvtx", "inner", 2),
        ("itt", "compiled", 1),
    ]
    # In the code that Dynamo 2.6 rewrites, a call has the line of its function.
    compiled = "def marked" if TORCH < (2, 7) else '"compiled"'
    assert trace.one(name="compiled")["source"] == line_of(MARKED, compiled)
    assert trace.one(name="iteration_1")["source"] == line_of(MARKED, "iteration_")
    assert trace.one(name="block 1")["source"] == line_of(MARKED, "block {}")
    assert {each["source"] for each in trace.find(name="sum")} == {line_of(MARKED, '"sum"')}

    exported = json.loads((job.folder / "chrome.json").read_text())["traceEvents"]
    annotations = [each["name"] for each in exported if each.get("cat") == "user_annotation"]
    assert sorted(annotations) == sorted(name for _, name, _ in ITERATIONS)
    assert {"itt iteration_0", "itt compiled", "nvtx forward"} <= set(job.stdout.splitlines())


def test_ranges_stay_out_of_the_graphs_that_a_program_makes(warm_job):
    trace = warm_job.run(f"""
        import torch
        from torch.fx.experimental.proxy_tensor import make_fx
        def model(x):
            with torch.profiler.itt.range("traced"):
                return x.sin()
        x = torch.ones(2)
        if {TORCH < (2, 16)}:
            print(*(node.kind() for node in torch.jit.trace(model, x).graph.nodes()))
        for mode in ("real", "fake"):
            print(*(node.target for node in make_fx(model, tracing_mode=mode)(x).graph.nodes))
        torch.profiler.itt.range_push("open at exit")
    """)
    assert (
        warm_job.stdout == "aten::sin\n" * (TORCH < (2, 16)) + "x_1 aten.sin.default output\n" * 2
    )
    assert trace.find(name="traced")


def test_a_range_under_our_own_loop_has_the_programs_line(warm_job):
    trace = warm_job.api("""
        import torch
        for _ in ai.dataloader.fetch.iter(torch.utils.data.DataLoader([1])):
            pass
    """)
    sources = {each["source"] for each in trace.find(cat="record_function")}
    assert sources == {line_of(warm_job.folder / "script.py", "for _ in")}


def test_a_build_without_itt_and_nvtx(job):
    """PyTorch then has no such native modules, and puts stubs that raise in their place."""
    trace = job.run(f"""
        import runpy, sys
        class Hide:
            def find_spec(name, path, target):
                if name == "torch.cuda.nvtx":
                    vars(sys.modules["torch._C"]).pop("_nvtx", None)
                    sys.modules.pop("torch._C._nvtx", None)
                if name == "torch.profiler.itt":
                    vars(sys.modules["torch._C"]).pop("_itt", None)
                    sys.modules.pop("torch._C._itt", None)
        sys.meta_path.insert(0, Hide)
        import torch
        assert not torch.profiler.itt.is_available()
        runpy.run_path("{MARKED}")
    """)
    assert outline(trace) == ITERATIONS + AFTERWARDS


@pytest.mark.parametrize("environment", ["installed", "without_package"])
def test_the_users_sitecustomize_and_path_are_as_they_were(new_job, request, environment):
    job = new_job(request.getfixturevalue(environment))
    (job.folder / "own").mkdir()
    (job.folder / "own/sitecustomize.py").write_text("print('customized')\nmine = True")
    code = "import sys\nprint(sys.path, hasattr(sys.modules.get('sitecustomize'), 'mine'))"
    for variables in ({}, {"PYTHONPATH": "own"}):
        job.start(code, **variables)
        untraced = job.stdout
        job.run(code, **variables)
        assert (job.stdout, job.stderr) == (untraced, "")
    assert untraced.startswith("customized\n") and untraced.endswith("True\n")


def test_the_hook_is_not_loaded_outside_run(job):
    job.start("import sys\nprint([name for name in sys.modules if 'dftracer' in name])")
    assert job.stdout == "[]\n"


def test_trace_handler_puts_profiler_events_on_our_clock_and_ranges_once(warm_job):
    trace = warm_job.api("""
        import torch
        from dftracer.python.torch import trace_handler
        with torch.profiler.profile(on_trace_ready=trace_handler, record_shapes=True):
            torch.profiler.itt.range_push("iteration")
            time.sleep(0.02)
            torch.ones(2, 3) @ torch.ones(3, 2)
            time.sleep(0.02)
            torch.profiler.itt.range_pop()
    """)
    product = trace.one(cat="PP", name="aten::mm", device=0, input_size=4)
    assert contains(trace.one(name="iteration"), product)


@pytest.mark.parametrize("accumulate", [False, True])
def test_trace_handler_writes_each_cycle_and_each_range_once(warm_job, accumulate):
    trace = warm_job.api(f"""
        import torch
        from dftracer.python.torch import trace_handler
        from torch.profiler import profile, record_function, schedule
        def unmarked(x):
            record = torch.autograd._record_function_with_args_enter("same")
            x.sin()
            torch.autograd._record_function_with_args_exit(record)
        def twice(profiler):
            trace_handler(profiler), trace_handler(profiler)
        plan = schedule(wait=1, warmup=1, active=2, repeat=3)
        options = dict(schedule=plan, on_trace_ready=twice)
        with profile(acc_events={accumulate}, **options) as profiler:
            trace_handler(profiler)
            for step in range(12):
                with dft_fn("app", "step", step=step):
                    time.sleep(0.002)
                    with record_function("same"), torch.cuda.nvtx.range("inner"):
                        x = torch.ones(2).cos()
                    time.sleep(0.002)
                    unmarked(x)
                    time.sleep(0.002)
                profiler.step()
    """)
    assert "dftracer" not in warm_job.stderr
    steps = [each for each in trace.find(name="step") if each["step"] % 4 >= 2]
    for name in ("aten::cos", "same"):
        events = trace.find(cat="PP", name=name)
        assert len(events) == 6 and all(map(contains, steps, events))
    # Only the range that was opened as C++ opens one is the profiler's alone.
    assert all(map(contains, events, trace.find(cat="PP", name="aten::sin")))
    assert len(trace.find(cat="record_function", name="same")) == 12
    assert {each["cat"] for each in trace.find(name="inner")} == {"nvtx"}
    named = [each for each in trace.regions if each["name"].startswith("ProfilerStep")]
    assert {each["cat"] for each in named} == {"record_function"}


def test_trace_handler_leaves_out_earlier_cycles_that_it_never_saw(warm_job):
    trace = warm_job.api("""
        import torch
        from dftracer.python.torch import trace_handler
        profiler = torch.profiler.profile(acc_events=True, profile_memory=True)
        for function in (torch.sin, torch.cos):
            with profiler:
                function(torch.ones(2))
        trace_handler(profiler)
    """)
    assert trace.one(name="aten::cos") and not trace.find(name="aten::sin")
    assert [each["cpu_memory"] for each in trace.find(name="[memory]")] == [-8, -8]


@pytest.mark.parametrize("environment", ["installed", "without_package"])
def test_ranges_of_concurrent_tasks_keep_their_own_ends_and_levels(new_job, request, environment):
    trace = new_job(request.getfixturevalue(environment)).run("""
        import asyncio, torch
        async def task(name):
            with torch.cuda.nvtx.range(name), torch.profiler.record_function(name):
                await asyncio.sleep(0)
        async def main():
            await asyncio.gather(task("a"), task("b"))
        asyncio.run(main())
    """)
    assert outline(trace) == [
        region for name in "ab" for region in [("record_function", name, 2), ("nvtx", name, 1)]
    ]
