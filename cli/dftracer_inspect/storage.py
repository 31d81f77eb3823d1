"""What storage did beneath the calls: pages of mapped files, reads that waited, and stripes."""

from __future__ import annotations

import numpy as np

from . import spill
from .intervals import Flags
from .trace import Row, Trace
from .units import plural, some

_BY_FILE = """
SELECT file,
    coalesce(sum(calls) FILTER (is_page_in), 0) AS page_ins,
    coalesce(sum(greatest(storage_bytes, 0)) FILTER (is_page_in), 0) AS mapped_bytes,
    coalesce(sum(duration) FILTER (is_page_in), 0) AS mapped_ns,
    coalesce(sum(calls) FILTER (is_uncounted), 0) AS uncounted_reads,
    coalesce(sum(least(greatest(waited, 0), calls)) FILTER (is_uncounted), 0) AS waited_reads
FROM (SELECT *, layer = 'mmap' AND name_id IN (FROM page_in_names) AS is_page_in,
          op = 'read' AND waited IS NOT NULL AS is_uncounted
      FROM records WHERE raw_kind = 'io' AND file IS NOT NULL)
WHERE is_page_in OR is_uncounted GROUP BY file
"""
_FIGURES = ("page_ins", "mapped_bytes", "mapped_ns", "uncounted_reads", "waited_reads")
_MOST = (1 << 63) - 1


class Storage:
    """Totals for each file."""

    def __init__(self, trace: Trace, files: int) -> None:
        self._trace = trace
        self._of = {name: spill.zeros(files) for name in _FIGURES}
        has_page_ins = trace.value("SELECT EXISTS (FROM page_in_names)")
        self.knows_mappings: bool = has_page_ins or trace.value(
            "SELECT EXISTS (FROM processes WHERE list_contains(layers, 'mapped'))"
        )
        self._has_any = has_page_ins or trace.value(
            "SELECT EXISTS (FROM raw WHERE waited IS NOT NULL)"
        )
        if self._has_any:
            bounded = ", ".join(f"least({name}, {_MOST})::BIGINT AS {name}" for name in _FIGURES)
            found = trace.db.execute(f"SELECT file, {bounded} FROM ({_BY_FILE})").fetchnumpy()
            for name, totals in self._of.items():
                totals[np.asarray(found["file"], np.intp)] = found[name]

    def figures(self, files: Flags | slice) -> Row:
        """Those of mappings are null if the trace did not record them."""
        total = {
            name: int(totals[files].sum()) if self._has_any else 0
            for name, totals in self._of.items()
        }
        return {
            "mapped_bytes": total["mapped_bytes"] if self.knows_mappings else None,
            "mapped_wait_s": total["mapped_ns"] / 1e9 if self.knows_mappings else None,
            "page_ins": total["page_ins"],
            "uncounted_reads": total["uncounted_reads"],
            "waited_reads": total["waited_reads"],
        }

    def mapped_files(self, top: int) -> list[Row]:
        """Those that were waited for longest."""
        used = np.flatnonzero(self._of["page_ins"])
        chosen = used[np.argsort(-self._of["mapped_ns"][used], kind="stable")][:top].tolist()
        query = "SELECT file, path FROM files WHERE file IN (SELECT unnest(?::INTEGER[]))"
        paths = dict(self._trace.db.execute(query, [chosen]).fetchall())
        return [{"path": paths[file], **self.figures(slice(file, file + 1))} for file in chosen]

    @property
    def mapped_file_count(self) -> int:
        return int(np.count_nonzero(self._of["page_ins"]))


def layouts(trace: Trace, top: int) -> list[Row]:
    """Each layout with the files that have it, the commonest first."""
    return trace.rows(
        """SELECT min(path) AS path, count(*) AS file_count, components FROM (
            SELECT file, list({'start': start, 'end': "end", 'stripe_size': stripe_size,
                'stripe_count': stripe_count, 'pattern': pattern, 'mirror': mirror, 'pool': pool}
                ORDER BY mirror, start) AS components
            FROM file_stripes GROUP BY file)
        JOIN files USING (file) WHERE has_io GROUP BY components
        ORDER BY file_count DESC, 1 LIMIT ?""",
        top,
    )


def layout_notes(trace: Trace) -> list[str]:
    return [
        f"The stripes of {plural(len(row['paths']), 'file')} are unknown ({row['error']}): "
        f"{some(row['paths'])}."
        for row in trace.rows(
            """SELECT args ->> 'error' AS error, list(DISTINCT path ORDER BY path) AS paths
            FROM layout_notes ANTI JOIN file_stripes USING (file) JOIN files USING (file)
            WHERE error IS NOT NULL GROUP BY error ORDER BY error"""
        )
    ]
