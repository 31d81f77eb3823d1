"""How a job times itself. It knows nothing of the tracer.

Each lap is a line of $LAPS: its start and end since the epoch, and the seconds that it lost.
"""

import os
import time


class Stopwatch:
    def __init__(self) -> None:
        self._log = os.open(os.environ["LAPS"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        self._since = time.time()
        self._deadline = self._since + float(os.environ["JOB_SECONDS"])
        self.worked()

    @property
    def running(self) -> bool:
        return time.time() < self._deadline

    @property
    def elapsed(self) -> float:
        return time.time() - self._since

    def lap(self, lost: float) -> None:
        now = time.time()
        os.write(self._log, f"{self._since:.6f} {now:.6f} {lost:.6f}\n".encode())
        self._since = now

    def worked(self) -> None:
        self.lap(0)

    def waited(self) -> None:
        self.lap(self.elapsed)


def compute(seconds: float) -> None:
    """Interpreted arithmetic for that much CPU time."""
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        sum(n * n for n in range(4000))
