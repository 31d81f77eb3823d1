"""Jobs that time one round for each line of input, and what a service spends meanwhile."""

import contextlib
from pathlib import Path

TRAINING = f"""
import sys, time, pathlib, torch
sys.path.insert(0, {str(Path(__file__).parents[2] / "docs/examples")!r})
import train_cnn
count = int(sys.argv[1]) if sys.argv[1:] else 512
samples = train_cnn.Samples(train_cnn.write_samples(pathlib.Path("data"), count))
loader = torch.utils.data.DataLoader(samples, 32, num_workers=2, persistent_workers=True)
model = train_cnn.Net()
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
for line in sys.stdin:
    start = time.perf_counter()
    train_cnn.train(model, loader, optimizer)
    print(time.perf_counter() - start, flush=True)
"""


def one_round(job):
    job.stdin.write("\n")
    return float(job.stdout.readline())


def cpu_seconds(pid):
    """Of the process and its descendants, so far as they are alive."""
    seconds = 0
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            seconds += int((task / "schedstat").read_text().split()[0]) / 1e9
            seconds += sum(map(cpu_seconds, (task / "children").read_text().split()))
    return seconds
