"""Trains a small CNN on the CPU. It is slow by mistake, and docs/tutorial.md finds out why."""

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, RandomSampler

SHARDS = 4
IMAGES_PER_SHARD = 8192
BATCH_SIZE = 64
STEPS = 60


class Images(Dataset):
    def __len__(self):
        return SHARDS * IMAGES_PER_SHARD

    def __getitem__(self, index):
        shard, row = divmod(index, IMAGES_PER_SHARD)
        images = np.load(f"data/shard-{shard}.npy")
        return torch.tensor(images[row]) / 255, row % 10


def main():
    torch.manual_seed(0)
    torch.set_num_threads(1)  # Two cores are then enough: one trains, and one loads.
    images = Images()
    sampler = RandomSampler(images, num_samples=STEPS * BATCH_SIZE)
    loader = DataLoader(images, BATCH_SIZE, sampler=sampler, num_workers=1)
    model = nn.Sequential(
        nn.Conv2d(3, 32, 3),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(32, 64, 3),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(64, 10),
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for step, (batch, labels) in enumerate(loader, 1):
        loss = nn.functional.cross_entropy(model(batch), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 20 == 0:
            print(f"step {step}: loss {loss.item():.2f}")


if __name__ == "__main__":
    main()
