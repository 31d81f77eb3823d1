"""Compiling Dynamo's graphs so that their runs are recorded."""

from __future__ import annotations

import copy
import functools
import operator
import threading
import weakref
from typing import Any, Callable, NamedTuple

import torch
from torch._dynamo import callback_handler, exc
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._guards import CompileContext, TracingContext
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from . import _native
from ._dynamo import Dynamo, guard
from ._module_paths import Places
from ._origins import Origin, calling_line, origin_of
from ._tags import Tags

CAT_COMPILE = "dynamo_compile"
# What Dynamo expects from a backend, and answers by tracing again or by running the code as it is.
SIGNALS = (exc.TorchDynamoException, *exc.exceptions_allowed_to_be_fallback)


class Graph(NamedTuple):
    id: str
    call_site: str
    places: Places


class Run(NamedTuple):
    """What the events of one run of a graph, forward and backward, have in common."""

    cat: str
    graph: Graph
    tags: Tags
    modules: dict[str, Tags]
    now: Callable[[], Any]

    @guard
    def emit(self, start: int, end: int, tags: Tags) -> None:
        level = _native.depth() + 1
        _native.emit("graph", self.cat, start, end, level, self.tags, self.modules[""], tags)


@guard
def _synchronized_now() -> int:
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return _native.now()


@functools.lru_cache(maxsize=4096)
def _module_tags(path: str) -> Tags:
    return {"module": (0, path)}


@guard
def _new_run(tracer: Dynamo, graph: Graph, of_operators: bool = True) -> Run | None:
    # DDP runs each piece of a graph once while it compiles the next, on tensors without data.
    if not (_native.recording() and tracer.profiler._enable) or TracingContext.try_get():
        return None
    paths = graph.places.paths(of_operators)
    modules = dict(zip(paths, map(_module_tags, paths.values())))
    now = _synchronized_now if tracer.synchronize else _native.now
    return Run(tracer.cat, graph, tracer._run_tags(), modules, now)


class _Thread(threading.local):
    run: Run | None = None
    backward_start = 0
    backward_compiles = False
    compiled_at = 0


_thread = _Thread()


def _graph_id(compile_id: object = None) -> str:
    """PyTorch's own id, which starts over at each torch.compiler.reset(): those are counted."""
    plain = str(compile_id or CompileContext.current_compile_id() or "")
    return f"{plain}+{_Compilation.resets}" if _Compilation.resets > 0 else plain


_pieces: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()


def _current_graph(gm: GraphModule) -> Graph:
    """DDP cuts a graph at its buckets, and each piece comes to us with the same compile id."""
    compilation = TracingContext.try_get() or Graph
    piece = _pieces[compilation] = _pieces.get(compilation, -1) + 1
    whole = _graph_id() or "fx"
    return Graph(f"{whole}.{piece}" if piece else whole, calling_line(), Places(gm))


class _Compilation:
    """Dynamo calls these around the outermost compilation, under a lock of its own."""

    resets = -1
    start = 0
    under_way = False
    tags: Tags = {}

    @classmethod
    @guard
    def begin(cls, about: Any = None) -> None:
        phase = (
            "backward" if "BACKWARD" in str(getattr(about, "callback_trigger", "")) else "forward"
        )
        cls.tags = {
            "phase": (0, phase),
            "graph": (0, _graph_id(getattr(about, "compile_id", None))),
        }
        cls.under_way, cls.start = True, _native.now()

    @classmethod
    @guard
    def end(cls, about: Any = None) -> None:
        cls.under_way = False
        _thread.compiled_at = end = _native.now()
        _native.emit("compile", CAT_COMPILE, cls.start, end, _native.depth() + 1, cls.tags)


@guard
def watch_compilation() -> bool:
    """Returns whether that was news. torch.compiler.reset() makes Dynamo forget it."""
    if _Compilation.end in callback_handler.end_callbacks:
        return False
    _Compilation.resets += 1
    callback_handler.register_start_callback(_Compilation.begin)
    callback_handler.register_end_callback(_Compilation.end)
    return True


def _calls(gm: GraphModule) -> list[Node]:
    """Without getitem on the tuple that an operator returns, which is no work."""
    return [
        node
        for node in gm.graph.nodes
        if node.op.startswith("call_")
        and not (node.target is operator.getitem and _is_sequence(node.args[0]))
    ]


def _is_sequence(node: Any) -> bool:
    meta = getattr(node, "meta", {})
    return not isinstance(meta.get("val", meta.get("example_value")), torch.Tensor)


def _operator_name(node: Node) -> str:
    if isinstance(node.target, (str, torch._ops.OpOverload)):
        return str(node.target)
    return getattr(node.target, "__name__", str(node.target))


def _site_tags(phase: str, graph: Graph, origin: Origin) -> Tags:
    values = {"phase": phase, "graph": graph.id, "source": origin.source}
    return {key: (0, value) for key, value in values.items() if value}


class _Timer(NamedTuple):
    """Of the operators of one run. `end` takes the start and the operator's number."""

    start: Callable[[], int | None]
    end: Callable[[int | None, int], None]


_NO_TIMER = _Timer(int, lambda start, row: None)


def _instrument(
    gm: GraphModule, phase: str, graph: Graph, find_run: Callable[[], Run | None]
) -> None:
    """Puts a call before and after each operator. The timer and the start are graph values."""
    rows = []
    calls = _calls(gm)
    for index, node in enumerate(calls):
        origin = origin_of(node, graph.call_site)
        tags = {**_site_tags(phase, graph, origin), "node": (0, index)}
        if origin.module_type:
            tags["module_type"] = 0, origin.module_type
        rows.append((_operator_name(node), origin.module_key, tags))

    # Operators empty the caches, so each Python frame between them would cost microseconds.
    def dftracer_run() -> _Timer:
        run = find_run()
        if run is None:
            return _NO_TIMER
        plan = run.now, run.cat, run.tags, run.modules, rows
        return _Timer(run.now, functools.partial(_native.end_operator, plan))

    for index, node in enumerate(calls):
        with gm.graph.inserting_before(node):
            if index == 0:
                timer = gm.graph.call_function(dftracer_run)
            start = gm.graph.call_method("start", (timer,))
        with gm.graph.inserting_after(node):
            gm.graph.call_method("end", (timer, start, index))
    gm.recompile()


def instrument_in_place(gm: GraphModule, tracer: Dynamo) -> None:
    graph = _current_graph(gm)
    _instrument(gm, "forward", graph, lambda: _new_run(tracer, graph))


def _time_operators(
    gm: GraphModule, inputs: object, *, tracer: Dynamo, phase: str, graph: Graph
) -> Callable[..., Any]:
    def find_run() -> Run | None:
        # A backward pass has no run if recording began after its forward pass.
        run = _thread.run
        return run if run and run.graph is graph else _new_run(tracer, graph)

    # A backward graph is compiled inside the job's backward(), where nothing else would catch.
    @guard
    def instrumented() -> GraphModule:
        timed = GraphModule(gm, copy.deepcopy(gm.graph))
        _instrument(timed, phase, graph, find_run)
        return timed

    timed = instrumented() or gm

    def run(*arguments: Any) -> Any:
        wanted = _native.recording() and tracer.profiler._enable and guard.on
        return (timed if wanted else gm).forward(*arguments)

    return run


@guard
def _decline_donations() -> None:
    """Only inductor reuses the buffers that are on offer, and the offer rules out retain_graph."""
    if metadata := getattr(TracingContext.try_get(), "fw_metadata", None):
        metadata.bw_donated_idxs = []


def _compile_operators(gm: GraphModule, inputs: list[Any], tracer: Dynamo, graph: Graph) -> Any:
    def compile_part(phase: str, part: GraphModule, part_inputs: object) -> Any:
        start = _native.now()
        _decline_donations()
        timed = _time_operators(part, part_inputs, tracer=tracer, phase=phase, graph=graph)
        # PyTorch 2.6 does not announce that it compiles a backward graph.
        if not _Compilation.under_way:
            tags: Tags = {"phase": (0, phase), "graph": (0, graph.id)}
            _native.emit("compile", CAT_COMPILE, start, _native.now(), _native.depth() + 1, tags)
        return make_boxed_func(timed)

    # Without the last two, activation checkpointing fails in backward on a model with BatchNorm.
    return aot_autograd(
        fw_compiler=functools.partial(compile_part, "forward"),
        bw_compiler=functools.partial(compile_part, "backward"),
        inference_compiler=functools.partial(compile_part, "inference"),
        partition_fn=min_cut_rematerialization_partition,
        keep_inference_input_mutations=True,
    )(gm, inputs)


def _backward_node(values: object, first_sequence: int) -> Any:
    """The node that will run this call's backward graph. Outputs may be views made after it."""
    pending = [leaf.grad_fn for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]
    seen = set()
    while pending:
        node = pending.pop()
        if node is None or node in seen or node._sequence_nr() < first_sequence:
            continue
        if node.name() == "CompiledFunctionBackward":
            return node
        seen.add(node)
        pending.extend(following for following, _ in node.next_functions)
    return None


@guard
def _before_backward(run: Run, function: object, gradients: object) -> None:
    _thread.run = run
    _thread.backward_compiles = getattr(function, "compiled_bw", True) is None
    _thread.backward_start = run.now() or 0


@guard
def _after_backward(run: Run, tags: Tags | None, results: object, gradients: object) -> None:
    _thread.run = None
    if tags is not None and _native.recording():
        # The first backward pass begins by compiling its graph.
        start = max(_thread.backward_start, _thread.compiled_at)
        if _thread.backward_compiles and start == _thread.backward_start:
            tags = {**tags, "includes_compile": (0, 1)}
        run.emit(start, run.now(), tags)


def _follow_backward(node: Any, run: Run, graph_tags: Tags | None) -> None:
    """Hands the run to the backward pass, which on an accelerator has a thread of its own."""
    function = getattr(node, "_forward_cls", None)
    node.register_prehook(functools.partial(_before_backward, run, function))
    node.register_hook(functools.partial(_after_backward, run, graph_tags))


def _track_runs(
    compiled: Callable[..., Any],
    tracer: Dynamo,
    graph: Graph,
    graph_tags: Callable[[str], Tags] | None = None,
) -> Callable[..., Any]:
    """With `graph_tags`, which takes the phase, each run is one event."""

    @guard
    def begin() -> tuple[Run, int, int | None] | None:
        run = _new_run(tracer, graph, graph_tags is None)
        return run and (run, torch.autograd._get_sequence_nr(), run.now())

    @guard
    def end(run: Run, first_sequence: int, start: int, arguments: object, outputs: object) -> None:
        now = run.now()
        node = None
        if torch.autograd._get_sequence_nr() != first_sequence:
            # A graph that only changes its inputs in place is reached through them.
            node = _backward_node(outputs, first_sequence) or _backward_node(
                arguments, first_sequence
            )
        if graph_tags:
            phase = "inference" if node is None else "forward"
            run.emit(max(start, _thread.compiled_at), now, graph_tags(phase))
        if node is not None:
            _follow_backward(node, run, graph_tags("backward") if graph_tags else None)

    def run_graph(*arguments: Any) -> Any:
        begun = begin() if _native.recording() else None
        if begun is None:
            return compiled(*arguments)
        outer, _thread.run = _thread.run, begun[0]
        try:
            outputs = compiled(*arguments)
        finally:
            _thread.run = outer
        end(*begun, arguments, outputs)
        return outputs

    return run_graph


def _begin_graph(gm: GraphModule) -> Graph:
    if watch_compilation():
        _Compilation.begin()
    return _current_graph(gm)


def record_runs(
    gm: GraphModule, tracer: Dynamo
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Reads the graph before inductor changes it, and gives a wrapper for inductor's result."""
    graph = _begin_graph(gm)
    first = next((origin_of(node, graph.call_site) for node in _calls(gm)), Origin("", "", ""))
    return lambda compiled: _track_runs(
        compiled, tracer, graph, lambda phase: _site_tags(phase, graph, first)
    )


def record_operators(
    gm: GraphModule, inputs: list[Any], tracer: Dynamo, autograd: bool
) -> Callable[..., Any]:
    try:
        graph = _begin_graph(gm)
        if autograd:
            compiled = _compile_operators(gm, inputs, tracer, graph)
        else:
            compiled = _time_operators(gm, inputs, tracer=tracer, phase="forward", graph=graph)
    except SIGNALS:
        raise
    except Exception as error:
        guard.turn_off(error)
        return gm.forward
    return _track_runs(compiled, tracer, graph)
