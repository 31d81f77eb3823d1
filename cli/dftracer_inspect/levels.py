"""Time and bytes at each level (HDF5, MPI-IO, POSIX), and the amplification between them."""

from __future__ import annotations

from .trace import Row, Trace, resource

NAMES = {"hdf5": "HDF5", "mpiio": "MPI-IO", "posix": "POSIX"}

# Bytes are unknown if those of any one call are.
_MOVED = ", ".join(
    f"""coalesce(sum(calls) FILTER (direction = '{op}'), 0) AS {op}_calls,
    CASE WHEN count(*) FILTER (direction = '{op}' AND bytes IS NULL) = 0
        THEN coalesce(sum(bytes) FILTER (direction = '{op}'), 0) END AS bytes_{done}"""
    for op, done in (("read", "read"), ("write", "written"))
)
# Summed calls have no place in time, so what lies inside what is then unknown.
_LEVELS = f"""
WITH covered AS (
    SELECT *, greatest(0, finish - greatest(start, max(finish) OVER (PARTITION BY level
        ORDER BY start ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING))) AS fresh FROM leveled
), beneath AS (
    SELECT inside AS level, sum(counted) AS beneath FROM leveled GROUP BY ALL
)
SELECT level, CASE WHEN NOT bool_or(aggregated) THEN sum(fresh) / 1e9 END AS time_s,
    sum(counted) / 1e9 AS call_time_s,
    CASE WHEN level = 'posix' OR NOT EXISTS (FROM leveled WHERE aggregated)
        THEN greatest(0, sum(counted) - coalesce(min(beneath), 0)) / 1e9 END AS own_time_s,
    sum(calls) AS calls, {_MOVED}
FROM covered LEFT JOIN beneath USING (level) GROUP BY level ORDER BY level
"""
_SIDES = f"SELECT level, {{}} AS other, {_MOVED} FROM leveled GROUP BY ALL ORDER BY ALL"
_DATASETS = """
SELECT path, dataset, min(args ->> 'shape') AS shape, min(args ->> 'layout') AS layout,
    min(args ->> 'chunk') AS chunk, min(args ->> 'filters') AS filters,
    sum(counted) / 1e9 AS call_time_s, sum(calls) AS calls,
    coalesce(sum(bytes) FILTER (direction = 'read'), 0) AS bytes_read,
    coalesce(sum(bytes) FILTER (direction = 'write'), 0) AS bytes_written,
    CASE WHEN NOT EXISTS (FROM leveled WHERE aggregated)
        THEN sum(posix_bytes_read + posix_bytes_written) END AS posix_bytes
FROM level_calls JOIN files USING (file) WHERE is_transfer AND dataset IS NOT NULL
GROUP BY path, dataset ORDER BY call_time_s DESC, path, dataset LIMIT ?
"""


def prepare(trace: Trace) -> None:
    """Makes the tables of libraries.sql."""
    trace.progress.stage("nesting the libraries' calls")
    trace.db.execute(resource("libraries.sql"))


def describe(trace: Trace, top: int) -> Row:
    if not trace.has_libraries:
        return {"levels": [], "amplification": [], "datasets": []}
    served = {(row["other"], row["level"]): row for row in trace.rows(_SIDES.format("above"))}
    return {
        "levels": trace.rows(_LEVELS),
        "amplification": [
            _between(upper, served[upper["level"], upper["other"]])
            for upper in trace.rows(_SIDES.format("below"))
            if (upper["level"], upper["other"]) in served and _calls(upper)
        ],
        "datasets": trace.rows(_DATASETS, top),
    }


def unsized(trace: Trace) -> list[str]:
    """The levels with a read or write whose bytes the trace does not give."""
    query = "SELECT DISTINCT level FROM level_calls WHERE is_transfer AND bytes IS NULL"
    return [row["level"] for row in trace.rows(query)] if trace.has_libraries else []


def _calls(side: Row) -> int:
    return int(side["read_calls"] + side["write_calls"])


def _bytes(side: Row) -> int | None:
    both = side["bytes_read"], side["bytes_written"]
    return None if None in both else sum(both)


def _ratio(lower: int | None, upper: int | None) -> float | None:
    return lower / upper if upper and lower is not None else None


def _between(upper: Row, lower: Row) -> Row:
    return {
        "upper": upper["level"],
        "lower": lower["level"],
        "upper_bytes": _bytes(upper),
        "lower_bytes": _bytes(lower),
        "ratio": _ratio(_bytes(lower), _bytes(upper)),
        "read_ratio": _ratio(lower["bytes_read"], upper["bytes_read"]),
        "write_ratio": _ratio(lower["bytes_written"], upper["bytes_written"]),
        "call_ratio": _ratio(_calls(lower), _calls(upper)),
    }
