"""Runs models through each entry point, inside a region of cat `case`, and checks their numbers."""

import copy

import torch
from dftracer.dynamo import dft_fn as dyn_fn
from dftracer.python import Dynamo, ai, dft_fn, dftracer
from dftracer.python.dynamo import create_backend
from torch import nn
from torch.utils.checkpoint import checkpoint

helper = dft_fn("helper")
ENTERS_ANY_OBJECT = torch.__version__ >= "2.15"


class Block(nn.Module):
    def __init__(self, breaks=False):
        super().__init__()
        self.conv = nn.Conv2d(3, 3, 3, padding=1)
        self.norm = nn.BatchNorm2d(3)
        self.breaks = breaks

    def forward(self, x):
        x = self.conv(x)
        if self.breaks:
            torch._dynamo.graph_break()
        return self.norm(x).relu_()


class Net(nn.Module):
    def __init__(self, breaks=False):
        super().__init__()
        self.features = nn.Sequential(Block(breaks), Block(breaks))
        self.heads = nn.ModuleDict({"main": nn.Linear(48, 2)})

    def forward(self, x):
        x = nn.functional.dropout(self.features(x).flatten(1), 0.2)
        return self.heads["main"](x)


class Checkpointed(Block):
    def forward(self, x):
        return checkpoint(lambda y: self.norm(self.conv(y)).relu(), x, use_reentrant=False)


def results(model, call, batch=4):
    torch.manual_seed(1)
    model.zero_grad()
    output = call(torch.randn(batch, 3, 4, 4))
    output.square().sum().backward()
    return [output, *(parameter.grad for parameter in model.parameters())]


def compare(name, model, compile_model, runs=1, buffers=True):
    plain = copy.deepcopy(model)
    compiled = compile_model(model)
    for run in range(runs):
        with dft_fn("case", name, step=run):
            traced = results(model, compiled)
        assert all(map(torch.equal, traced, results(plain, plain))), name
        assert not buffers or all(map(torch.equal, model.buffers(), plain.buffers())), name
    return compiled


def with_backend(**options):
    return lambda model: torch.compile(model, backend=create_backend(**options))


log = dftracer.initialize_log(logfile=None, data_dir=None, process_id=-1)

backend = create_backend(name="my_model", epoch=2, step=7, enable=True)
compiled = compare("backend", Net(), lambda model: torch.compile(model, backend=backend), runs=2)
with dft_fn("case", "retained"):
    loss = compiled(torch.randn(4, 3, 4, 4)).sum()
    loss.backward(retain_graph=True)
    loss.backward()
with dft_fn("case", "inference"), torch.no_grad():
    backend.update(step=8)
    compiled(torch.randn(4, 3, 4, 4))
with dft_fn("case", "disabled"):
    backend.tracer.disable()
    results(compiled, compiled)

torch.compiler.reset()
assert isinstance(compare("breaks", Net(breaks=True), dyn_fn("dynamo")), nn.Module)
compare("checkpoint", Checkpointed(), Dynamo(synchronize=True), buffers=False)
compare("sequential", nn.Sequential(nn.Conv2d(3, 2, 1), nn.ReLU()), Dynamo())
compare("no autograd", Block(), with_backend(autograd=False))

dyn = dyn_fn("mine")


class Decorated(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 2)

    @dyn.compile
    def forward(self, x):
        return self.fc(x)


with dft_fn("case", "decorated"):
    ai.update(epoch=3, step=4)
    model = nn.Sequential(Decorated())
    results(model, model)


@helper.log
@ai.compute.forward
def annotated(x, step):
    helper.update(image_idx=step)
    log.enter_event()
    log.exit_event()
    with dft_fn("helper", "inner", step=step):
        for _ in helper.iter(range(2)):
            x = x.sin()
    # An older Dynamo enters no context manager that was made outside its graph.
    if ENTERS_ANY_OBJECT:
        with helper, ai.compute(step=step):
            x = x.clone()
    return sum(halves(x))


@helper.log
def halves(x):
    yield from x.chunk(2)


with dft_fn("case", "annotated"):
    whole = Dynamo().compile(lambda x: annotated(x, 1).cos(), fullgraph=True)
    x = torch.ones(4)
    assert torch.equal(whole(x), sum(x.sin().sin().chunk(2)).cos())


@Dynamo().compile
def pick(x, index):
    return x.exp().index_select(0, index)


with dft_fn("case", "failure"):
    try:
        pick(x, torch.tensor([9]))
    except IndexError:
        pick(x, torch.tensor([0]))

log.finalize()
