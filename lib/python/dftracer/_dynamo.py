"""The Dynamo API. PyTorch is imported only when something is compiled."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from dftracer_hooks.guard import Guard

from ._ai import DFTracerAI
from ._ai_tree import ai
from ._regions import position_of
from ._tags import Tags

if TYPE_CHECKING:
    from types import ModuleType

CAT_DYNAMO = "dynamo"

guard = Guard("compiled graphs are not recorded")


@guard
def _import_graphs() -> ModuleType:
    from . import _graphs

    return _graphs


def _graphs() -> ModuleType | None:
    """None if we cannot work with this PyTorch."""
    if not (sys.modules.get("torch") or importlib.util.find_spec("torch")):
        raise RuntimeError(
            "tracing needs PyTorch: pip install torch, or pip install '.[dynamo]' in a checkout"
        )
    importlib.import_module("torch")
    return _import_graphs() if guard.admits_torch() else None


def _inductor(gm: Any, inputs: list[Any], mode: str | None, options: Mapping[str, Any]) -> Any:
    """What torch.compile does without us. An error in it is the job's own."""
    import torch

    try:
        compiler = torch._TorchCompileInductorWrapper(mode, options, None)
    except (AttributeError, TypeError):
        from torch import _inductor

        patches = {**_inductor.list_mode_options(mode or "default"), **options}
        return _inductor.compile(gm, inputs, patches)
    return compiler(gm, inputs)


class Dynamo(DFTracerAI):
    """Compiles models so that each operator is recorded, or with `inductor` each fused graph.

    Durations are host time. `synchronize` waits for the accelerator around each event.
    """

    def __init__(
        self,
        name: str | None = None,
        epoch: int | None = None,
        step: int | None = None,
        image_idx: int | None = None,
        image_size: float | None = None,
        enable: bool = True,
        *,
        inductor: bool = False,
        synchronize: bool = False,
    ) -> None:
        super().__init__(CAT_DYNAMO, name, epoch, step, image_idx, image_size, enable)
        self.inductor = inductor
        self.synchronize = synchronize
        # DFTracer keeps its open operators here. Ours are values in the graph.
        self.call_stack: list[Any] = []
        self._backends: dict[bool, Backend] = {}

    def _run_tags(self) -> Tags:
        """A script that calls ai.update(step=...) need not tell us as well."""
        own = self.profiler
        tags: Tags = {"model": (0, self.name), **own._initial, **position_of(ai.profiler._tags())}
        tags.update(own._position)
        tags.update(own._thread.updates)
        if self.synchronize:
            tags["synchronized"] = 0, 1
        return tags

    def backend(self, autograd: bool = True) -> Backend:
        """For torch.compile. Without `autograd`, the backward pass stays eager and unrecorded."""
        if graphs := _graphs():
            graphs.watch_compilation()
        # Dynamo compiles again for each backend object that it has not seen.
        return self._backends.setdefault(autograd, Backend(self, autograd))

    def compile(self, f_py: Any = None, autograd: bool = True, **options: Any) -> Any:
        """torch.compile with our backend and these options, for a function or a module."""
        if f_py is None:
            return lambda later: self.compile(later, autograd, **options)
        if not (self.inductor or (self.profiler._enable and _graphs())):
            return f_py
        backend = self.backend(autograd)
        import torch

        return torch.compile(f_py, backend=backend, **options)

    def __call__(self, fn: Any = None, **options: Any) -> Any:
        """Compiles a module. Anything else becomes one region, as with any DFTracerAI."""
        if hasattr(fn, "named_modules"):
            return self.compile(fn, **options)
        return super().__call__(fn, **options)

    def add_enhanced_timing_to_graph(self, gm: Any) -> Any:
        """Makes an FX graph module record its operators, for use in a backend of your own."""
        if graphs := _graphs():
            guard(graphs.instrument_in_place)(gm, self)
        return gm

    def count_parameters(self, module: Any) -> int | None:
        if not hasattr(module, "parameters"):
            return None
        return sum(parameter.numel() for parameter in module.parameters())


class Backend:
    """What torch.compile calls for each graph. `tracer` is the Dynamo whose tags it uses."""

    __name__ = "dftracer"

    def __init__(self, tracer: Dynamo, autograd: bool) -> None:
        self.tracer = tracer
        self.autograd = autograd
        self.update = tracer.update

    def __call__(
        self,
        gm: Any,
        example_inputs: list[Any],
        mode: str | None = None,
        options: Mapping[str, Any] | None = None,
        **unused: Any,
    ) -> Any:
        if (mode or options) and not self.tracer.inductor:
            raise ValueError("mode and options are inductor's: give dftracer inductor=True")
        graphs = _graphs()
        if self.tracer.inductor:
            wrap = graphs and guard(graphs.record_runs)(gm, self.tracer)
            compiled = _inductor(gm, example_inputs, mode, options or {})
            return wrap(compiled) if wrap else compiled
        if graphs:
            return graphs.record_operators(gm, example_inputs, self.tracer, self.autograd)
        return gm.forward


def create_backend(
    name: str | None = None,
    epoch: int | None = None,
    step: int | None = None,
    image_idx: int | None = None,
    image_size: float | None = None,
    enable: bool = True,
    autograd: bool = True,
    *,
    inductor: bool = False,
    synchronize: bool = False,
) -> Backend:
    """The backend of a new Dynamo, for `torch.compile(model, backend=...)`."""
    tags = epoch, step, image_idx, image_size
    return Dynamo(name, *tags, enable, inductor=inductor, synchronize=synchronize).backend(autograd)


dynamo = Dynamo()
