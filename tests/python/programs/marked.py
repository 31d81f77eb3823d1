"""A script that knows nothing of dftracer."""

import sys

import torch
from torch.cuda.nvtx import range_pop, range_push
from torch.profiler import record_function


@record_function("recursive")
def descend(depth):
    return depth and descend(depth - 1)


def marked(x):
    torch.profiler.itt.range_push("compiled")
    range_push("inner")
    with record_function("in graph"):
        x = x.sin()
    range_pop()
    torch.profiler.itt.range_pop()
    return x


def scripted(x):
    with record_function("scripted"):
        return x + 1


with torch.profiler.profile() as profile:
    for i in range(2):
        torch.profiler.itt.range_push(f"iteration_{i}")
        range_push("forward")
        with record_function("sum"):
            torch.ones(3).sum()
        range_pop()
        torch.profiler.itt.range_pop()
        profile.step()
profile.export_chrome_trace("chrome.json")

with torch.cuda.nvtx.range("block {}", 1):
    descend(1)
torch.cuda.nvtx.mark("instant")
torch.profiler.itt.range_pop()

if "compile" in sys.argv:
    x = torch.ones(2)
    assert torch.equal(torch.compile(marked, backend="eager")(x), x.sin())
    # PyTorch 2.16 has no TorchScript.
    if hasattr(torch.jit, "script"):
        assert torch.equal(torch.jit.script(scripted)(x), x + 1)
