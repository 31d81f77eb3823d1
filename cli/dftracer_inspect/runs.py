"""Tells apart the runs that were recorded into one folder."""

from __future__ import annotations

from duckdb import DuckDBPyConnection

# A trace does not name its recording. So a run begins where nothing is left running, and a command
# that began an earlier run is started again by another parent, or attached to again.
STRETCHES = """
WITH starts AS (
    SELECT process, segment, min(ts) AS born,
        arg_min({command: args ->> 'cmd_hash', parent: args ->> 'ppid'}, ts) AS began
    FROM lifecycle WHERE name = 'start' GROUP BY ALL
), lives AS (
    SELECT process, segment, coalesce(min(starts.born), min(first * scale)) AS born,
        max(died * scale)::BIGINT AS died, min(began) AS began
    FROM parts LEFT JOIN starts USING (process, segment) GROUP BY ALL
), apart AS (
    SELECT *, coalesce(born > max(died) OVER earlier, true) AS first FROM lives
    WINDOW earlier AS (ORDER BY born, process ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
)
SELECT min(born) AS since, max(died) AS until,
    arg_min({command: began.command, parent: began.parent, host: host, pid: pid, job: job_id},
        (born, process))
FROM (SELECT *, sum(first::INTEGER) OVER (ORDER BY born, process ROWS UNBOUNDED PRECEDING)
      AS stretch FROM apart) JOIN processes USING (process)
GROUP BY stretch ORDER BY since
"""
# After finalize a process goes on in a second file at once.
LEAST_PAUSE_NS = 100_000_000


def find_runs(db: DuckDBPyConnection) -> None:
    """Fills the table `runs`."""
    runs: list[list[int]] = []
    earlier: dict[object, dict[str, object]] = {}
    job = None
    for since, until, first in db.execute(STRETCHES).fetchall():
        before = earlier.get((first["host"], first["command"])) if first["command"] else None
        again = before and (
            before["parent"] != first["parent"]
            or (before["pid"] == first["pid"] and since - runs[-1][1] > LEAST_PAUSE_NS)
        )
        if not runs or again or (job and first["job"] and first["job"] != job):
            runs.append([since, until])
        runs[-1][1] = until
        earlier[first["host"], first["command"]], job = first, first["job"]
    db.execute(
        """INSERT INTO runs SELECT unnest(range(1, len($1::BIGINT[]) + 1)),
            unnest($1::BIGINT[]), unnest($2::BIGINT[])""",
        [[run[0] for run in runs], [run[1] for run in runs]],
    )
