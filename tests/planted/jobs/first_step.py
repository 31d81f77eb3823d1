"""A job that is over soon after it has imported PyTorch."""

import time

from stopwatch import Stopwatch

watch = Stopwatch()
import torch  # noqa: E402

watch.waited()
model = torch.nn.Linear(256, 10)
for _ in range(10):
    model(torch.ones(8, 256)).sum().backward()
    time.sleep(0.03)
watch.worked()
