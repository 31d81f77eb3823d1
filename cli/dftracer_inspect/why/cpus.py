"""How many CPUs some threads may use, and how busy those were."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass

from .job import Job, Thread


@dataclass
class Room:
    # The CPUs that the threads may run on, and those that any thread of the job on their host may.
    allowed: set[int]
    widest: set[int]
    quota: float | None
    is_throttled: bool
    # On average: the job's threads that ran on the allowed CPUs, and those that waited for one.
    running: float
    queued: float

    @property
    def limit(self) -> float:
        return min(len(self.allowed), self.quota or len(self.allowed))

    @property
    def is_confined(self) -> bool:
        return self.is_throttled or self.allowed != self.widest

    @property
    def is_full(self) -> bool:
        """The job's own threads fill the CPUs."""
        return self.running > 0.75 * len(self.allowed) > 0

    @property
    def spare(self) -> float:
        """Threads that wait for a CPU show that there is none, whoever has them."""
        if self.queued > 0.1 + 0.15 * self.running:
            return 0
        return max(0, self.limit - self.running)


def _parse(cpus: str) -> set[int]:
    ranges = re.findall(r"(\d{1,4})(?:-(\d{1,4}))?", cpus)
    return {cpu for low, high in ranges for cpu in range(int(low), int(high or low) + 1)}


def listed(cpus: set[int]) -> str:
    starts = sorted(cpu for cpu in cpus if cpu - 1 not in cpus)
    ends = sorted(cpu for cpu in cpus if cpu + 1 not in cpus)
    return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in zip(starts, ends))


def room_of(job: Job, threads: Collection[Thread], start: float, end: float) -> Room:
    """The first of the threads chooses the host."""
    process = next(iter(threads)).process
    on_host = [thread for thread in job.threads.values() if thread.process.host == process.host]
    masks = {cpus: _parse(cpus) for cpus in {thread.cpus for thread in on_host}}
    allowed = set().union(*(masks[t.cpus] for t in threads if t.process.host == process.host))
    running = queued = 0.0
    for thread in on_host:
        mask = masks[thread.cpus]
        for tally in thread.tallies if mask & allowed else ():
            overlap = max(0, min(end, tally.end) - max(start, tally.start))
            part = overlap / (tally.end - tally.start) * len(mask & allowed) / len(mask)
            running += tally.running * part
            queued += tally.runnable * part
    length = max(1, end - start)
    is_throttled = process.throttled > (process.end - process.start) / 50
    widest = set().union(*masks.values())
    return Room(allowed, widest, process.quota, is_throttled, running / length, queued / length)
