"""Runs models twice each, inside regions of cat `case`.

Prints, for each case, the paths that named_modules() has for the Linears that an eager run calls.
"""

import json
import types

import torch
from dftracer.python import Dynamo, dft_fn
from torch import nn
from torch.nn.parallel import DistributedDataParallel

expected = {}


def run(name, root, make, width=4):
    """`make` is given what compiles, and returns what to call."""
    paths = {id(each): path for path, each in root.named_modules()}
    called = expected[name] = []
    hooks = [
        each.register_forward_hook(lambda module, *_: called.append(paths[id(module)]))
        for each in root.modules()
        if isinstance(each, nn.Linear)
    ]
    x = torch.randn(2, width)
    wanted = make(lambda plain: plain)(x)
    wanted.sum().backward()
    for hook in hooks:
        hook.remove()
    torch.compiler.reset()
    compiled = make(Dynamo(name).compile)
    for _ in range(2):
        with dft_fn("case", name):
            output = compiled(x)
            output.sum().backward()
        assert torch.equal(output, wanted), name


class Wide(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.tied = nn.Linear(640, 640), nn.Linear(640, 640)
        self.rest = nn.Sequential(nn.Linear(640, 640))

    def forward(self, x):
        return self.rest(self.tied(self.tied(self.first(x))))


class Part(nn.Module):
    def __init__(self, breaks):
        super().__init__()
        self.before, self.after, self.breaks = nn.Linear(4, 4), nn.Linear(4, 4), breaks

    def encode(self, x):
        x = self.before(x)
        if self.breaks:
            torch._dynamo.graph_break()
        return self.after(x)


class Roundabout(nn.Module):
    """Reaches its modules in ways that differ from their names."""

    def __init__(self, breaks):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(3))
        self.alias = self.layers[0]
        self.heads = nn.ModuleDict({"top[1]": nn.Linear(4, 4)})
        self.left, self.right = Part(breaks), Part(breaks)

    def forward(self, x):
        for layer in self.layers[1:]:
            x = layer(x)
        x = self.heads["top[1]"](self.alias(self.layers[-1](x)))
        return self.right.encode(self.left.encode(x))


for breaks in (False, True):
    model = Roundabout(breaks)
    run(f"roundabout {breaks}", model, lambda compile, model=model: compile(model))

trainer = types.SimpleNamespace(models=[nn.Sequential(nn.Linear(4, 4))])
run("held", trainer.models[0], lambda compile: compile(lambda x: trainer.models[0](x)))

store = torch.distributed.FileStore("store", 1)
torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
for cut in (True, False):
    torch._dynamo.config.optimize_ddp = cut
    ddp = DistributedDataParallel(Wide(), bucket_cap_mb=1)
    run(f"ddp {cut}", ddp, lambda compile, ddp=ddp: compile(ddp), 640)
    if cut:
        loss = Dynamo("retained").compile(ddp)(torch.randn(2, 640)).sum()
        torch.autograd.grad(loss, ddp.module.first.bias, retain_graph=True)
        loss.backward()
torch.distributed.destroy_process_group()
print(json.dumps(expected))
