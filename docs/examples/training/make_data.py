"""Writes the data set of docs/tutorial.md: 32,768 small images in 4 files, 96 MiB in all."""

from pathlib import Path

import numpy as np

SHARDS = 4
IMAGES_PER_SHARD = 8192

Path("data").mkdir(exist_ok=True)
generator = np.random.default_rng(0)
# An image's label is the last digit of its row, and brighter images have higher labels.
brightness = (np.arange(IMAGES_PER_SHARD) % 10 * 20).astype(np.uint8).reshape(-1, 1, 1, 1)
for shard in range(SHARDS):
    noise = generator.integers(64, size=(IMAGES_PER_SHARD, 3, 32, 32), dtype=np.uint8)
    np.save(f"data/shard-{shard}.npy", noise + brightness)
