"""Averages random samples of a data set. It is slow by mistake, and `make demo` asks why."""

import random
import statistics
import sys
from pathlib import Path

SAMPLE_SIZE = 2048
STEPS = 1000


def load_sample(shard: Path, start: int) -> bytes:
    return shard.read_bytes()[start : start + SAMPLE_SIZE]


def main() -> None:
    shards = [(shard, shard.stat().st_size) for shard in Path(sys.argv[1]).glob("shard-*.bin")]
    means = []
    for _ in range(STEPS):
        shard, size = random.choice(shards)
        sample = load_sample(shard, random.randrange(0, size, SAMPLE_SIZE))
        means.append(statistics.fmean(value / 255 for value in sample))
    print(f"The mean of {STEPS} samples is {statistics.fmean(means):.3f}.")


if __name__ == "__main__":
    main()
