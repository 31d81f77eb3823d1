"""Finds why a rank was late, when it lost its time before the others began to wait for it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from . import waiting
from .charges import RUNNING, Charge, Route, commonest, total, weigh
from .job import MS, Thread
from .result import OWN_WORK, UNKNOWN

Walk = Callable[[Thread, int, int, Route], list[Charge]]

# One wait for a rank may be cut by work as short as this.
_SLIVER = 2 * MS


def trace_back(charges: list[Charge], walk: Walk) -> list[Charge]:
    """A rank that reads for long, and then takes its step, is waited for during that step."""
    return [c for work, wait in _rounds(charges) for c in (*work, *_explained(work, wait, walk))]


def _rounds(charges: list[Charge]) -> Iterator[tuple[list[Charge], list[Charge]]]:
    """What the leading rank did from one collective to the next, and its wait in that."""
    work: list[Charge] = []
    wait: list[Charge] = []
    since: list[Charge] = []
    for charge in charges:
        sorts = (charge.state, *(link.wait.sort for link in charge.route.links))
        if waiting.COLLECTIVE not in sorts:
            since.append(charge)
            continue
        if total(since) > _SLIVER:
            yield work, wait
            work, wait, since = since, [], []
        wait += [*since, charge]
        since = []
    yield work, wait
    yield since, []


def _is_late_work(charge: Charge) -> bool:
    links = charge.route.links
    return (
        charge.kind == "peer"
        and charge.state in (RUNNING, waiting.PAUSE, waiting.ACCELERATOR)
        and bool(links)
        and links[-1].wait.sort == waiting.COLLECTIVE
        and not charge.route.endless
    )


def _explained(work: list[Charge], wait: list[Charge], walk: Walk) -> list[Charge]:
    """Puts what only the late rank lost meanwhile in the place of as much of its work."""
    late = commonest(filter(_is_late_work, wait), lambda charge: charge.thread)
    if not late or not work:
        return wait
    theirs = [charge for charge in wait if charge.thread is late and _is_late_work(charge)]
    losses = [
        charge
        for charge in walk(late, work[0].start, work[-1].end, theirs[0].route)
        if charge.kind not in (OWN_WORK, UNKNOWN, "peer") and charge.state != waiting.CPU
    ]
    ours = dict(weigh(work, lambda charge: charge.kind))
    beyond = {kind: 1 - ours.get(kind, 0) / ns for kind, ns in weigh(losses, lambda c: c.kind)}
    losses = [replace(c, ns=c.ns * beyond[c.kind]) for c in losses if beyond[c.kind] > 0]
    if not losses:
        return wait
    moved = min(total(losses), total(theirs))
    for group, scale in ((losses, moved / total(losses)), (theirs, 1 - moved / total(theirs))):
        for charge in group:
            charge.ns *= scale
    return [charge for charge in (*losses, *wait) if charge.ns > 0]
