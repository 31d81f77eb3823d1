"""A job that meets every hook, and prints what it computes. Its argument is code to run first."""

import sys
import warnings

import torch

warnings.simplefilter("ignore")
exec(sys.argv[1])
x = torch.arange(3.0, requires_grad=True)


def markers():
    for _ in range(2):
        torch.profiler.itt.range_push("iteration")
        with torch.cuda.nvtx.range("forward"), torch.profiler.record_function("sum"):
            print(sum(torch.utils.data.DataLoader([1, 2])))
        torch.cuda.nvtx.mark("instant")
        torch.profiler.itt.range_pop()
    try:
        torch.profiler.itt.range_push(7)
    except TypeError:
        print("refused")


def profiler():
    from dftracer.python.torch import trace_handler

    for _ in range(2):
        with torch.profiler.profile(on_trace_ready=trace_handler) as profile:
            x.cos()
        print("aten::cos" in [event.name for event in profile.events()])


def graphs():
    from dftracer.python import Dynamo, create_backend

    def function(y):
        return y.sin() * y

    for compiled in (torch.compile(function, backend=create_backend()), Dynamo().compile(function)):
        for _ in range(2):
            print(torch.autograd.grad(compiled(x).sum(), x))


for part in sys.argv[2:]:
    globals()[part]()
