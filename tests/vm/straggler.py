"""straggler.c, with torch.distributed on gloo."""

import itertools
import os
import signal
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist


def await_input():
    Path("stopped").touch()
    signal.pause()


def solve(seconds):
    time.sleep(seconds)


rank, size = int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_NTASKS"])
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
dist.init_process_group("gloo", f"file://{Path.cwd()}/meeting", rank=rank, world_size=size)
is_late = rank == int(sys.argv[1])
for step in itertools.count():
    if is_late and step == 2:
        Path("ready").touch()
    if is_late and Path("stop").exists():
        await_input()
    solve(0.8 if is_late else 0.1)
    dist.all_reduce(torch.ones(8))
