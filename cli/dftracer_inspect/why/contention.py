"""Decides when a wait for a CPU is a cause of its own, and when it is part of another."""

from __future__ import annotations

from collections import defaultdict

from . import waiting
from .calls import KINDS
from .charges import Charge, total, weigh
from .cpus import Room, room_of
from .job import Job
from .result import LEAST_SLOW, OWN_WORK, UNKNOWN

CONTENTION = "cpu_contention"
# Beyond this share of a cause, its waits for a CPU are the cause. These keep a CPU busy, or
# several at once.
_MOST_QUEUED = {"imports": 0.6, "checkpoint": 0.6, "gc": 0.6, "worker_start": 0.8}
_MOST_IN_OTHERS = 0.4
_MOST_IN_FULL_LOADER = 0.6


def settle(job: Job, charges: list[Charge]) -> None:
    """Each wait for a CPU comes with the kind of what it delayed. Doing without that saves both."""
    _join_wake_ups(charges)
    by_kind: dict[str, list[Charge]] = defaultdict(list)
    for charge in charges:
        if not charge.route.lock or charge.state != waiting.CPU:
            by_kind[charge.kind].append(charge)
    for kind, own in by_kind.items():
        queued = [charge for charge in own if charge.state == waiting.CPU]
        if queued and total(queued) > _most_queued(job, kind, own, queued) * total(own):
            for charge in queued:
                charge.kind = CONTENTION


def may_be_the_recorders(job: Job, charges: list[Charge]) -> bool:
    """The recorder needs some CPU too. A little of other work cannot be told from it."""
    queued = [charge for charge in charges if charge.kind == CONTENTION]
    if not queued or total(queued) >= LEAST_SLOW * total(charges):
        return False
    room = _room(job, queued, charges[0].at, charges[-1].until)
    return not room.is_confined and room.running + room.queued < len(room.allowed) + 0.2


def _room(job: Job, queued: list[Charge], start: float, end: float) -> Room:
    return room_of(job, [weigh(queued, lambda charge: charge.thread)[0][0]], start, end)


def _join_wake_ups(charges: list[Charge]) -> None:
    """A thread that is woken waits for a CPU only because it slept."""
    for before, charge in zip(charges, charges[1:]):
        wait = charge.wait
        if not wait or wait.is_sleep or charge.kind in _MOST_QUEUED or charge.route.lock:
            continue
        slept = charge.thread.waits_in(wait.start - 2000, wait.start - 1000)
        call = charge.thread.calls.around(charge.start, charge.end)
        if call and call.kind < len(KINDS):
            charge.kind = KINDS[call.kind]
        elif slept and slept[0].is_sleep and before.kind not in (OWN_WORK, UNKNOWN):
            charge.kind = before.kind


def _most_queued(job: Job, kind: str, own: list[Charge], queued: list[Charge]) -> float:
    if kind in _MOST_QUEUED:
        return _MOST_QUEUED[kind]
    start, end = own[0].at, own[-1].until
    # These waits may add to a cause, but not make one.
    if kind in (OWN_WORK, UNKNOWN) or total(own) - total(queued) < LEAST_SLOW * (end - start):
        return 0
    room = _room(job, queued, start, end)
    if room.is_confined or len(room.allowed) == 1:
        return 0
    return _MOST_IN_FULL_LOADER if kind == "loader_cpu" and room.is_full else _MOST_IN_OTHERS
