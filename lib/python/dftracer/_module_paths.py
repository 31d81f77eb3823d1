"""The path, as in named_modules(), of the module that an operator runs for.

One graph serves every instance of a class, and Dynamo spells a module as the code reached it. So
compiling finds each module's place, and each run finds what is at that place now.
"""

from __future__ import annotations

import functools
import re
import sys
import weakref
from collections.abc import Mapping
from types import CodeType, FrameType
from typing import Any, NamedTuple

import torch
from torch._dynamo import symbolic_convert
from torch.nn import Module

_VARIABLE = re.compile(r"\b([LG])\['([^']*)'\]")
_NOT_A_NAME = re.compile(r"^[LG]\['[^']*'\]|\._modules\b|\[slice\([^]]*\)\]")
_GETATTR = re.compile(r"getattr\((.*), '([^']*)'\)")
_CALL_CODE = Module._call_impl.__code__

Names = tuple[str, ...]


class Place(NamedTuple):
    """`names` lead down from the module in a variable, or with no `scope` from the running one.

    `scope` is L or G. `steps` lead from the variable's value to that module, as in trainer.model.
    """

    names: Names = ()
    scope: str = ""
    variable: str = ""
    steps: Names = ()


def innermost_module(node: torch.fx.Node) -> tuple[str, str, Any] | None:
    """Dynamo's key, spelling and class. A backward node has those of its forward node."""
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack")
    if not stack:
        return None
    key, (spelling, kind) = list(stack.items())[-1]
    return key, spelling, kind


def _spelled_names(spelling: str) -> Names:
    """Turns Dynamo's `L['self']._modules['a'][0].b` into a, 0, b."""
    while (plain := _GETATTR.sub(r"\1.\2", spelling)) != spelling:
        spelling = plain
    return tuple(re.findall(r"[^.\[\]']+", _NOT_A_NAME.sub("", spelling)))


@functools.lru_cache(maxsize=4096)
def _path(*parts: str) -> str:
    """Without the step that torch.compile puts above a module."""
    return ".".join(name for name in ".".join(parts).split(".") if name not in ("", "_orig_mod"))


def _follow(value: Any, steps: Names) -> tuple[Module | None, Names]:
    """The first module on the way, and the steps to it. It runs no property of the program's."""
    for count in range(len(steps) + 1):
        if isinstance(value, Module):
            return value, steps[:count]
        step = steps[count] if count < len(steps) else ""
        if isinstance(value, (list, tuple)) and re.fullmatch(r"-?\d+", step):
            value = value[int(step)] if -len(value) <= int(step) < len(value) else None
        else:
            value = dict.get(value if isinstance(value, dict) else _attributes(value), step)
    return None, ()


def _attributes(value: object) -> dict[str, Any]:
    found = getattr(value, "__dict__", None)
    return found if isinstance(found, dict) else {}


def _running_modules(frame: FrameType | None) -> list[Module]:
    """The modules that are being called around a frame, innermost first."""
    modules = []
    while frame:
        if frame.f_code is _CALL_CODE:
            modules.append(frame.f_locals["self"])
        frame = frame.f_back
    return modules


class _Paths:
    """The paths in one model. Modules are known by id, since a class may redefine equality."""

    models: dict[int, _Paths] = {}

    def __init__(self, root: Module) -> None:
        key, models = id(root), self.models
        self.root = weakref.ref(root, lambda _: models.pop(key, None))
        self.known: dict[int, tuple[weakref.ref[Module], str | None]] = {}
        models[key] = self

    @classmethod
    def find(cls, root: Module, module: Module) -> str | None:
        known = (cls.models.get(id(root)) or cls(root)).known
        entry = known.get(id(module))
        if entry is None or entry[0]() is not module:
            known[id(module)] = weakref.ref(module), None
            for name, each in root.named_modules():
                known[id(each)] = weakref.ref(each), _path(name)
        return known[id(module)][1]


class Places:
    """The modules of one graph, by Dynamo's keys. It is made while Dynamo compiles the graph."""

    def __init__(self, gm: torch.fx.GraphModule) -> None:
        translator = getattr(symbolic_convert.tls, "current_tx", None)
        self.code: CodeType | None = translator.f_code if translator else None
        scopes = {"L": translator.f_locals, "G": translator.f_globals} if translator else {}
        running = next(iter(_running_modules(sys._getframe())), None)
        below: dict[int, dict[str, str]] = {}

        def names_below(base: Module | None, key: str) -> Names | None:
            if base is None:
                return None
            if id(base) not in below:
                below[id(base)] = {str(id(each)): name for name, each in base.named_modules()}
            # A key is the module's id, with @N from its second call on.
            name = below[id(base)].get(key.partition("@")[0])
            return None if name is None else tuple(filter(None, name.split(".")))

        def place(key: str, spelling: str) -> Place:
            spelled = _spelled_names(spelling)
            if found := _VARIABLE.search(spelling):
                scope, variable = found.groups()
                base, steps = _follow(scopes.get(scope, {}).get(variable), spelled)
                if base is not running and (names := names_below(base, key)) is not None:
                    return Place(names, scope, variable, steps)
            names = names_below(running, key)
            return Place(spelled if names is None else names)

        graphs = (each.graph for each in gm.modules() if isinstance(each, torch.fx.GraphModule))
        modules = filter(None, (innermost_module(node) for each in graphs for node in each.nodes))
        spellings = {key: spelling for key, spelling, _ in modules}
        self.places = {key: place(key, spelling) for key, spelling in spellings.items()}

    def _compiled_frame(self) -> FrameType | None:
        """Dynamo runs a rewritten copy of the code. Below it are the modules that DDP cut."""
        frame: FrameType | None = sys._getframe()
        while frame and self.code:
            code = frame.f_code
            if (code.co_firstlineno, code.co_filename, code.co_name) == (
                self.code.co_firstlineno,
                self.code.co_filename,
                self.code.co_name,
            ):
                return frame
            frame = frame.f_back
        return None

    def paths(self, of_operators: bool) -> Mapping[str, str]:
        """For a run that is beginning. The key "" has the module that runs the graph."""
        frame = self._compiled_frame()
        running = _running_modules(frame or sys._getframe())
        known = (_Paths.find(running[-1], each) for each in running)
        own = next((path for path in known if path is not None), "")
        paths = {"": own}
        for key, place in self.places.items() if of_operators else ():
            base = running[0] if running else None
            if place.scope and frame:
                scope = frame.f_locals if place.scope == "L" else frame.f_globals
                base = _follow(scope.get(place.variable), place.steps)[0]
            module = base
            for name in place.names:
                module = None if module is None else module._modules.get(name)
            path = None
            if running and module is not None:
                path = _Paths.find(running[-1], module)
            paths[key] = _path(own, *place.names) if path is None else path
        return paths
