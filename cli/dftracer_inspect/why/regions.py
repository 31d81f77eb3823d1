"""Says which of the program's own regions a cause lies in."""

from __future__ import annotations

from collections import defaultdict
from statistics import median_low

import numpy as np

from ..trace import Trace
from .charges import Charge, commonest
from .job import Job, Thread

# A cause's time is looked at in this many places.
_LOOKS = 101

_AROUND = """
SELECT name, moment, min(duration), max(coalesce(integer_arg(args, 'level'), 0))
FROM records JOIN names USING (name_id)
JOIN (SELECT unnest([{moments}]) AS moment) ON start <= moment AND moment < finish
WHERE is_region AND NOT aggregated AND thread = {thread}
    -- PyTorch marks every fetch so, which tells nothing of the program.
    AND name NOT LIKE 'enumerate(DataLoader)%'
GROUP BY ALL ORDER BY ALL
"""


class Regions:
    def __init__(self, trace: Trace, job: Job):
        self._db, self._origin = trace.db, job.origin
        self._has_any = trace.value("SELECT EXISTS (FROM names WHERE kind = 'region')")

    def around(self, charges: list[Charge], blamed: Thread) -> tuple[Thread, str] | None:
        """The region of the blamed thread, or else of one that it holds up or waits for."""
        if not self._has_any:
            return None
        others = (commonest(charges, _held_up), commonest(charges, lambda charge: charge.thread))
        for thread in dict.fromkeys(filter(None, (blamed, *others))):
            own = [c for c in charges if thread is c.thread or thread in c.route.passed]
            if own and (name := self._innermost(thread, own)):
                return thread, name
        return None

    def _innermost(self, thread: Thread, charges: list[Charge]) -> str | None:
        """Of the regions that hold most of the charges' time."""
        sums = np.cumsum([charge.ns for charge in charges])
        looks = (np.arange(_LOOKS) + 0.5) * sums[-1] / _LOOKS
        moments = {
            self._origin + _moment(charges[n], sums[n] - look)
            for n, look in zip(sums.searchsorted(looks), looks)
        }
        query = _AROUND.format(moments=", ".join(map(str, moments)), thread=thread.id)
        lengths: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for name, _, duration, level in self._db.execute(query).fetchall():
            # Regions that were open throughout a recording are equally long.
            lengths[name].append((duration, -level))
        most = [name for name, found in lengths.items() if 2 * len(found) > len(moments)]
        return min(most, key=lambda name: median_low(lengths[name]), default=None)


def _moment(charge: Charge, before_end: float) -> int:
    return int(charge.end - (charge.end - charge.start) * before_end / charge.ns)


def _held_up(charge: Charge) -> Thread:
    return charge.first_wait.thread if charge.first_wait else charge.thread
