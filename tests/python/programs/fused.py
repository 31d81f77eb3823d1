"""Trains two steps with inductor, and compares them with those of plain torch.compile."""

import sys

import torch
from dftracer.python import create_backend
from torch._dynamo.utils import counters


def forward(x):
    """A product of matrices is a call of a library, which needs no C++ compiler."""
    return (x.sin() * x if sys.argv[1] == "generated" else x @ x.detach().t()).view(1, -1)


def results(function):
    x = torch.arange(8.0).view(2, 4).requires_grad_()
    output = function(x)
    output.sum().backward()
    return output, x.grad


backend = create_backend("fused", epoch=1, inductor=True)
traced = torch.compile(forward, backend=backend, options={"cpp.simdlen": 1})
for step in range(2):
    backend.update(step=step)
    got = results(traced)
print("warm" if counters["inductor"]["fxgraph_cache_hit"] else "cold")
assert all(map(torch.equal, got, results(torch.compile(forward, options={"cpp.simdlen": 1}))))
