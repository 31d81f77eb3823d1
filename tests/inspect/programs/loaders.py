"""Training loops of several shapes, each in a process of its own, whose pid goes to stdout."""

import itertools
import json
import os
import queue
import threading
import time

import torch
from dftracer.python import ai
from torch.utils.data import DataLoader, Dataset

PAUSE = 0.2


class Slow(Dataset):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        time.sleep(0.01)
        return index


class Files(Dataset):
    def __len__(self):
        return 12

    def __getitem__(self, index):
        with open(f"data/{index}.bin", "rb") as file:
            return torch.tensor(len(file.read()))


def compute(seconds=0.002):
    with ai.compute:
        time.sleep(seconds)


def in_epochs(batches):
    for _ in range(3):
        for _ in batches():
            compute()
        time.sleep(PAUSE)


def loader():
    in_epochs(lambda: DataLoader(range(4)))


@ai.dataloader.fetch
def generated():
    yield from range(4)


def generator():
    in_epochs(generated)


def iterator():
    class Batches:
        def __iter__(self):
            self.rest = iter(range(4))
            return self

        @ai.dataloader.fetch
        def __next__(self):
            return next(self.rest)

    in_epochs(Batches)


def block():
    def batches():
        rest = iter(range(4))
        while True:
            try:
                with ai.dataloader.fetch:
                    batch = next(rest)
            except StopIteration:
                return
            yield batch

    in_epochs(batches)


def zipped():
    first, second = DataLoader(range(4)), DataLoader(range(5))
    in_epochs(lambda: zip(first, second))


def zipped_generators():
    in_epochs(lambda: zip(generated(), generated()))


def zipped_iters():
    in_epochs(lambda: zip(*(ai.dataloader.fetch.iter(range(4)) for _ in range(2))))


def validated():
    """Four batches to train on, and after the second, eight to check."""
    for step, _ in enumerate(DataLoader(range(4))):
        compute()
        if step == 1:
            list(DataLoader(range(8)))


def ahead():
    """Fetches one batch ahead, as Hugging Face's accelerate does."""
    for _ in itertools.pairwise(itertools.chain(DataLoader(range(12)), [None])):
        compute(0.01)


def prefetched(seconds):
    ready = queue.Queue(2)

    def fetch():
        for batch in itertools.chain(DataLoader(Slow()), [None]):
            ready.put(batch)

    threading.Thread(target=fetch).start()
    while ready.get() is not None:
        compute(seconds)


def prefetch_hides():
    prefetched(0.1)


def prefetch_starves():
    prefetched(0.001)


def saving():
    """Has no mark of its own."""
    state = {n: torch.zeros(1 << 20) for n in range(8)}
    for step, _ in enumerate(DataLoader(Files(), num_workers=2), 1):
        time.sleep(0.01)
        if step % 4 == 0:
            with open("data/.partial", "wb") as file:
                torch.save(state, file)
                os.fsync(file)
            os.rename("data/.partial", f"data/state-{step}.pt")


torch.set_num_threads(1)
for number in range(12):
    with open(f"data/{number}.bin", "wb") as sample:
        sample.write(bytes(100))
pids = {}
for loop in (
    *(loader, generator, iterator, block, zipped, zipped_generators, zipped_iters),
    *(validated, ahead, prefetch_hides, prefetch_starves, saving),
):
    if not (pid := os.fork()):
        loop()
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0
    pids[loop.__name__] = pid
print(json.dumps(pids))
