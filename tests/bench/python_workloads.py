"""For each line on stdin, does one round of a workload and prints its time, on either tracer."""

import contextvars
import importlib
import os
import random
import sys
import time
from pathlib import Path

from dftracer.python import ai, dft_fn, dftracer

CALLS = 20_000


def cost(target):
    start = time.perf_counter_ns()
    for index in range(CALLS):
        target(index)
    return (time.perf_counter_ns() - start) / CALLS


def calls():
    """Nanoseconds that the decorator adds to a function, and to a method that has tags."""
    region = dft_fn("bench")

    def function(index):
        return index

    class Reader:
        epoch = 1

        def read(self, image_idx, step=0):
            return image_idx

        traced = region.log(read)

    traced, reader = dft_fn("bench").log(function), Reader()
    return lambda: (cost(traced) - cost(function), cost(reader.traced) - cost(reader.read))


def blocks():
    """Nanoseconds for a `with` block and a pass of `iter`, and for a block among many open ones."""
    region, crowded = dft_fn("bench"), dft_fn("bench")

    def block(index):
        with region:
            pass

    def suspended():
        with crowded:
            yield

    def oldest_first(count):
        """Each has a context of its own, as a task has."""
        start = time.perf_counter_ns()
        for _ in range(CALLS // count):
            tasks = [(contextvars.Context(), suspended()) for _ in range(count)]
            for context, generator in tasks * 2:
                context.run(next, generator, None)
        return (time.perf_counter_ns() - start) / CALLS

    def one_round():
        loop, plain = dft_fn("bench").iter(range(CALLS)), iter(range(CALLS))
        return (
            cost(block) - cost(lambda index: None),
            cost(lambda index: next(loop)) - cost(lambda index: next(plain)),
            oldest_first(5000) / oldest_first(500),
        )

    return one_round


def example():
    sys.path.insert(0, str(Path(__file__).parents[2] / "docs/examples"))
    return importlib.import_module("torch"), importlib.import_module("train_cnn")


def model_alone():
    """Seconds for a step with its operators recorded and not, back to back, with no loader."""
    torch, train_cnn = example()
    from dftracer.python import Dynamo

    tracer = Dynamo()
    model, images = tracer(train_cnn.Net()), torch.rand(32, *train_cnn.SHAPE)

    def step(switch):
        switch()
        start = time.perf_counter()
        model(images).sum().backward()
        return time.perf_counter() - start

    def one_round():
        """The first steps after a pause are slower, so they are left out."""
        step(tracer.enable), step(tracer.disable)
        switches = random.sample([tracer.enable, tracer.disable], 2)
        seconds = {switch: step(switch) for switch in switches}
        return seconds[tracer.enable], seconds[tracer.disable]

    return one_round


def training(operators):
    """Seconds for an epoch of the example: 512 files, batches of 32, 2 workers."""
    torch, train_cnn = example()
    from dftracer.python.dynamo import create_backend

    samples = train_cnn.Samples(train_cnn.write_samples(Path("data"), 512))
    loader = torch.utils.data.DataLoader(samples, 32, num_workers=2, persistent_workers=True)
    model = train_cnn.Net()
    if operators:
        model = torch.compile(model, backend=create_backend())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)

    def epoch():
        start = time.perf_counter()
        with ai.pipeline.epoch:
            train_cnn.train(model, loader, optimizer)
        return [time.perf_counter() - start]

    return epoch


log = dftracer.initialize_log(None, os.path.abspath("data"), -1)
workloads = {"calls": calls, "blocks": blocks, "model": model_alone}
one_round = workloads.get(sys.argv[1], lambda: training(sys.argv[1] == "operators"))()
for _ in sys.stdin:
    print(*one_round(), flush=True)
log.finalize()
