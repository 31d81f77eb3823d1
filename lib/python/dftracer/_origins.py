"""Which module and which source line an operator comes from."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from types import FrameType
from typing import NamedTuple

import dftracer_hooks
import torch

from ._module_paths import innermost_module

_LIBRARY_FILES = (
    os.path.dirname(torch.__file__) + os.sep,
    os.path.dirname(__file__) + os.sep,
    os.path.dirname(dftracer_hooks.__file__) + os.sep,
    contextlib.__file__,
    "<dftracer>",
    "<eval_with_key>",
)
_FRAME = re.compile(r'^\s*File "(.*)", line (\d+)', re.MULTILINE)


class Origin(NamedTuple):
    module_key: str
    module_type: str
    source: str


def origin_of(node: torch.fx.Node, call_site: str) -> Origin:
    """`call_site` stands in for an operator that no line of the model asked for."""
    key, _, kind = innermost_module(node) or ("", "", "")
    module_type = getattr(kind, "__name__", str(kind).rpartition(".")[2])
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    own = [frame for frame in frames if not frame[0].startswith(_LIBRARY_FILES)]
    return Origin(key, module_type, ":".join(own[-1]) if own else call_site)


def calling_line() -> str:
    """The innermost line on this thread's stack that is not PyTorch's, ours or Python's."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_filename.startswith(_LIBRARY_FILES):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else ""
