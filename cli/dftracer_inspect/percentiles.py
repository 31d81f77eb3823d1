"""Percentiles of the calls' sizes and latencies, for the rows of each breakdown."""

from __future__ import annotations

import json
from collections import defaultdict

import numpy as np

from . import engine
from .intervals import Columns, Ints, choose
from .trace import Row, Trace

# Enough for any 64-bit amount.
BUCKETS = 4368
MAX_DENSE_KEYS = 1024
MOST_LISTED = 2000
RECORDED = ("op", "process", "file", "mount_id", "group_id")

# A summed call is known only to lie between two extremes, so a bucket has two counts: with all such
# calls at their `low` end, and at their `high`.
HISTOGRAM = """
CREATE TABLE histogram (dimension VARCHAR, key INTEGER, latency BOOLEAN, bucket SMALLINT,
    low HUGEINT, high HUGEINT, value BIGINT)
"""
WHOLE = """
INSERT INTO histogram
SELECT '{dimension}', key, latency_bucket IS NOT NULL AS latency,
    coalesce(latency_bucket, size_bucket) AS bucket, count(*) AS low, low AS high,
    CASE WHEN latency THEN max(duration) ELSE max(size) END
FROM (SELECT *, bucket(duration) AS latency_bucket,
          CASE WHEN size > 0 THEN bucket(size) END AS size_bucket FROM ({calls}))
GROUP BY GROUPING SETS ((key, latency_bucket), (key, size_bucket)) HAVING bucket IS NOT NULL
"""
UNKNOWN = 2**63 - 2
# Sizes are those of calls that moved data, and a sum with an empty read does not say how many did.
SUMMED = f"""
INSERT INTO histogram
SELECT dimension, key, latency, bucket(coalesce(value, {UNKNOWN})) AS bucket, sum(low), sum(high),
    max(value)
FROM (
    SELECT enum_code(op)::INTEGER AS op, process, file, mount_id, group_id, unnest([
        {{latency: true, value: shortest, low: calls, high: 0}},
        {{latency: true, value: coalesce(longest, {UNKNOWN}), low: 0, high: calls}},
        {{latency: false, value: smallest, low: calls, high: 0}},
        {{latency: false, value: coalesce(largest, {UNKNOWN}), low: 0,
            high: calls * sign(smallest)}},
        {{latency: false, value: NULL, low: 0, high: calls * (1 - sign(smallest))}}
    ][:CASE WHEN size > 0 THEN 5 ELSE 2 END], recursive := true)
    FROM sums LEFT JOIN grouped USING (file) WHERE kind = 'io'
) UNPIVOT (key FOR dimension IN ({", ".join(RECORDED)})) SEMI JOIN chosen USING (dimension, key)
GROUP BY ALL
"""
# A percentile is known if it is the same at both ends.
PERCENTILE = "min(value) FILTER (highs * 100 >= total * {0} AND (lows - low) * 100 < total * {0})"
PERCENTILES = f"""
WITH ranked AS (
    SELECT *, sum(low) OVER upto AS lows, sum(high) OVER upto AS highs, sum(low) OVER whole AS total
    FROM (SELECT dimension, key, latency, bucket, sum(low) AS low, sum(high) AS high,
              max(value) AS value
          FROM histogram SEMI JOIN chosen USING (dimension, key) GROUP BY ALL)
    WINDOW whole AS (PARTITION BY dimension, key, latency), upto AS (whole ORDER BY bucket)
)
SELECT dimension, key, latency, {PERCENTILE.format(50)} AS p50, {PERCENTILE.format(90)} AS p90,
    {PERCENTILE.format(99)} AS p99, nullif(max(value), {UNKNOWN}) AS max
FROM ranked GROUP BY ALL
"""


def _rows_of(histogram: Ints) -> Columns:
    bucket, key = np.nonzero(histogram[:, :, 0])
    calls, value = histogram[bucket, key].T
    return dict(key=key, bucket=bucket, low=calls, high=calls, value=value)


class Percentiles:
    """Histograms for each breakdown, and the percentiles that follow from them.

    With few keys, arrays count the calls during the sweep. With many, a query counts them
    afterwards, for the chosen keys alone. Many regions take a query for each batch, since only the
    sweep knows a call's region.
    """

    def __init__(self, trace: Trace, keys: dict[str, int]) -> None:
        self._trace = trace
        # Of sizes and of latencies, for every bucket and key: the calls and their greatest value.
        # The buckets that are out of use take no memory.
        self.dense = {
            dimension: np.zeros((2, BUCKETS, count if count <= MAX_DENSE_KEYS else 0, 2), np.int64)
            for dimension, count in keys.items()
        }
        self._sparse = {dimension for dimension, count in keys.items() if count > MAX_DENSE_KEYS}
        trace.db.execute(HISTOGRAM)

    def add(self, batch: Columns) -> None:
        """Takes a batch that the sweep has been over."""
        if "region" in self._sparse:
            calls = choose(batch, batch["op"] >= 0, {"region", "duration", "size"})
            chosen = "SELECT region AS key, duration, size FROM given WHERE key >= 0"
            engine.insert(self._trace.db, WHOLE.format(dimension="region", calls=chosen), calls)

    def of(self, chosen: dict[str, list[int]]) -> dict[tuple[str, int], Row]:
        """Returns `size` and `latency_s` for each chosen key of each breakdown."""
        trace = self._trace
        trace.db.execute("CREATE TABLE chosen (dimension VARCHAR, key INTEGER)")
        pairs = [(dimension, key) for dimension, keys in chosen.items() for key in keys]
        trace.db.execute(
            """INSERT INTO chosen SELECT pair[1], pair[2]::INTEGER
            FROM (SELECT unnest(from_json(?, '[["VARCHAR"]]')) AS pair)""",
            [json.dumps(pairs)],
        )
        for dimension in chosen:
            if dimension in RECORDED and dimension in self._sparse:
                trace.db.execute(
                    WHOLE.format(dimension=dimension, calls=_calls_of(trace, dimension))
                )
        self._store_dense()
        if trace.has_sums:
            trace.db.execute(SUMMED)
        spreads: dict[tuple[str, int], Row] = defaultdict(lambda: {"size": None, "latency_s": None})
        for row in trace.rows(PERCENTILES):
            spread = spreads[row.pop("dimension"), row.pop("key")]
            if row.pop("latency"):
                spread["latency_s"] = {name: ns and ns / 1e9 for name, ns in row.items()}
            else:
                spread["size"] = row
        return spreads

    def _store_dense(self) -> None:
        parts = []
        for number, measures in enumerate(self.dense.values()):
            for latency, counts in enumerate(measures):
                rows = _rows_of(counts)
                count = len(rows["key"])
                parts.append({**rows, "number": [number] * count, "latency": [latency] * count})
        joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        engine.insert(
            self._trace.db,
            f"""INSERT INTO histogram BY NAME
            SELECT {list(self.dense)}[number + 1] AS dimension, * EXCLUDE (number)
            FROM given WHERE latency = 1 OR value > 0""",
            {name: column.astype(np.int64) for name, column in joined.items()},
        )
        self.dense.clear()


def _calls_of(trace: Trace, dimension: str) -> str:
    """The query for the whole calls of the chosen keys."""
    wanted = f"{dimension} IN (SELECT key FROM chosen WHERE dimension = '{dimension}')"
    grouped = " JOIN grouped USING (file)" if dimension == "group_id" else ""
    if dimension in ("file", "mount_id", "group_id"):
        hashes = f"SELECT file_hash FROM file_ids{grouped} WHERE {wanted}"
        # DuckDB applies a list before the joins, and a query after them.
        found = trace.db.execute(f"{hashes} LIMIT {MOST_LISTED + 1}").fetchall()
        if 0 < len(found) <= MOST_LISTED:
            hashes = ", ".join(f"'{each}'" for (each,) in found)
        wanted += f" AND file_hash IN ({hashes})"
    return f"""SELECT {dimension} AS key, duration, size FROM records{grouped}
        WHERE kind = 'io' AND NOT aggregated AND {wanted}"""
