"""Operator and graph events, from real PyTorch. The programs check outputs and gradients."""

import json

import pytest
from support.python_jobs import PROGRAMS, TORCH, line_of
from support.traces import contains

MODELS = PROGRAMS / "models.py"


@pytest.fixture(scope="module")
def case(new_job):
    trace = new_job().start(MODELS, DFTRACER_ENABLE="1")

    def events(title, run=0, cat="dynamo", **fields):
        region = trace.find(cat="case", name=title)[run]
        return [each for each in trace.find(cat=cat, **fields) if contains(region, each)]

    return events


def modules(events, name):
    return [each["module"] for each in events if each["name"] == name]


def test_each_operator_has_one_event_in_each_run(case):
    for phase in ("forward", "backward"):
        first, second = (case("backend", run, phase=phase) for run in range(2))
        assert [each["node"] for each in first] == list(range(len(first)))
        assert [each["name"] for each in first] == [each["name"] for each in second]
    events = case("backend")
    convolutions = ["features.0.conv", "features.1.conv"]
    assert modules(events, "aten.convolution.default") == convolutions
    assert modules(events, "aten.convolution_backward.default") == convolutions[::-1]
    assert modules(events, "aten.addmm.default") == ["heads.main"]


def test_operators_say_where_and_when(case):
    events = case("backend")
    assert {(e["model"], e["epoch"], e["step"], e["graph"]) for e in events} == {
        ("my_model", 2, 7, "0/0")
    }
    convolutions = [each for each in events if "convolution" in each["name"]]
    assert {(each["phase"], each["source"], each["module_type"]) for each in convolutions} == {
        (phase, line_of(MODELS, "x = self.conv(x)"), "Conv2d") for phase in ("forward", "backward")
    }
    assert {(each["phase"], each["step"]) for each in case("inference")} == {("inference", 8)}


def test_compiling_is_a_region_of_its_own(case):
    compiles = case("backend", cat="dynamo_compile")
    assert [(e["phase"], e["graph"]) for e in compiles] == [("forward", "0/0"), ("backward", "0/0")]
    assert not any(contains(outer, inner) for outer in compiles for inner in case("backend"))
    assert not case("backend", run=1, cat="dynamo_compile")
    assert case("breaks", cat="dynamo_compile")[0]["graph"] == "0/0+1"


def test_a_retained_graph_runs_backward_twice(case):
    once = [each["name"] for each in case("backend", phase="backward")]
    assert [each["name"] for each in case("retained", phase="backward")] == once * 2


def test_a_disabled_tracer_is_silent(case):
    assert not case("disabled")


def test_modules_that_share_a_graph_keep_their_own_paths(case):
    events = case("breaks")
    convolutions = ["features.0.conv", "features.1.conv"]
    assert modules(events, "aten.convolution.default") == convolutions
    assert modules(events, "aten.convolution_backward.default") == convolutions[::-1]
    norms = modules(events, "aten.native_batch_norm_backward.default")
    assert norms == ["features.1.norm", "features.0.norm"]
    assert len({each["graph"] for each in events if "batch_norm" in each["name"]}) == 1


def test_checkpointing_shows_its_second_forward_pass(case):
    again = case("checkpoint", name="aten.convolution.default", synchronized=1)
    assert [(each["phase"], each["module"]) for each in again] == [
        ("forward", "conv"),
        ("backward", "conv"),
    ]


def test_a_model_made_of_torchs_own_modules(case):
    assert modules(case("sequential"), "aten.convolution.default") == ["0"]
    assert {each["source"] for each in case("sequential")} == {line_of(MODELS, "output = call(")}


def test_without_autograd_only_the_forward_pass_is_recorded(case):
    assert modules(case("no autograd"), "conv2d") == ["conv"]
    assert {each["phase"] for each in case("no autograd")} == {"forward"}


def test_a_decorated_forward_takes_its_step_from_the_ai_tree(case):
    (event,) = case("decorated", cat="mine", name="aten.addmm.default")
    assert (event["module"], event["epoch"], event["step"]) == ("0.fc", 3, 4)


def test_regions_do_not_break_a_graph(case):
    assert len(case("annotated", name="aten.sin.default")) == 2
    assert len({each["graph"] for each in case("annotated")}) == 1


def test_a_failed_operator_leaves_nothing_behind(case):
    events = [(each["name"].split(".")[1], each["level"]) for each in case("failure")]
    assert events == [("exp", 2), ("exp", 2), ("index_select", 2)]


@pytest.fixture(scope="module")
def paths(new_warm_job):
    job = new_warm_job()
    trace = job.run(PROGRAMS / "paths.py", GLOO_SOCKET_IFNAME="lo")
    assert "dftracer:" not in job.stderr
    return trace, json.loads(job.stdout)


@pytest.mark.parametrize(
    "title", ["ddp True", "ddp False", "roundabout False", "roundabout True", "held"]
)
def test_module_paths_are_those_of_named_modules(paths, title):
    trace, expected = paths
    for region in trace.find(cat="case", name=title):
        events = [each for each in trace.find(cat="dynamo") if contains(region, each)]
        assert modules(events, "aten.addmm.default") == expected[title]
        # A bias's gradient is a sum.
        backward = [each for each in events if each["phase"] == "backward"]
        assert modules(backward, "aten.sum.dim_IntList") == expected[title][::-1]


def test_the_pieces_that_ddp_cuts_are_graphs_of_their_own(paths):
    trace, _ = paths
    first, second = (
        [(e["graph"], e["phase"], e["node"]) for e in trace.find(cat="dynamo") if contains(run, e)]
        for run in trace.find(cat="case", name="ddp True")
    )
    assert first == second and len(set(first)) == len(first)
    whole, *pieces = dict.fromkeys(graph for graph, _, _ in first)
    assert pieces == [f"{whole}.{number}" for number in (1, 2, 3)]
    assert len({each["graph"] for each in trace.find(model="ddp False")}) == 1


@pytest.mark.skipif(TORCH >= (2, 16), reason="this PyTorch has no TorchScript")
def test_decorated_code_can_be_scripted(warm_job):
    trace = warm_job.api("""
        import torch
        from torch.nn.functional import relu
        d = dft_fn("app")
        def build():
            @d.log
            def helper(x: torch.Tensor, step: int = 2) -> torch.Tensor:
                with torch.profiler.record_function("scripted"):
                    return relu(x) * step
            class Net(torch.nn.Module):
                @d.log
                @ai.compute.forward
                def forward(self, x):
                    return self.last(helper(x))
                @torch.jit.export
                @d.log
                def last(self, x):
                    return x + 1
            return Net(), helper
        (net, helper), x = build(), torch.tensor([-1.0, 2.0])
        calls = torch.jit.script(net), torch.jit.script(helper), net
        print(*(call(x).tolist() for call in calls))
    """)
    assert warm_job.stdout == "[1.0, 5.0] [0.0, 4.0] [1.0, 5.0]\n"
    assert [each["level"] for each in trace.regions] == [4, 3, 3, 2, 1]


@pytest.mark.timeout(400)
@pytest.mark.parametrize("kernel", ["library", pytest.param("generated", marks=pytest.mark.soak)])
def test_inductor_graphs_are_recorded_with_a_cold_and_a_warm_cache(warm_job, kernel):
    for cache in ("cold", "warm"):
        trace = warm_job.run(PROGRAMS / "fused.py", kernel)
        assert warm_job.stdout == f"{cache}\n"
        graphs = trace.find(cat="dynamo")
        assert [(e["name"], e["phase"], e["step"], e["graph"]) for e in graphs] == [
            ("graph", phase, step, "0/0") for step in range(2) for phase in ("forward", "backward")
        ]
        compiles = trace.find(cat="dynamo_compile")
        flagged = trace.find(includes_compile=1)
        if cache == "cold" and TORCH < (2, 7):
            assert flagged == [graphs[1]]
        elif TORCH >= (2, 7):
            assert not flagged
        assert compiles and not any(contains(e, inner) for e in graphs for inner in compiles)
