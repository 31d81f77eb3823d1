"""Writes folded stacks, which flamegraph.pl and speedscope open."""

from __future__ import annotations

from pathlib import Path

from . import InspectError
from .trace import Trace
from .units import printable, seconds, share, size

ROWS_PER_FETCH = 10_000
NO_STACK = "[no stack]"

# Each gives a process, a stack's key, what the thread did below the stack, and a weight. What has
# no stack of its own is there too, so that the graph's width is the whole.
WEIGHTS = {
    "running": """SELECT process, stack_key, '[' || call || ']' AS leaf, weight_ns AS weight
        FROM samples""",
    "waiting": """SELECT process, stack_key, duration AS weight, CASE state
            WHEN 'runnable' THEN '[waiting for a CPU]'
            ELSE '[' || coalesce(call, 'asleep') || ']' END AS leaf
        FROM waits
        UNION ALL SELECT process, NULL, total_ns, '[' || coalesce(call, 'asleep') || ']'
        FROM short_sleeps
        UNION ALL SELECT process, NULL, short_runnable_ns, '[waiting for a CPU]'
        FROM thread_times""",
    "bytes": """SELECT process, stack_key, '[' || op || ']' AS leaf, size AS weight FROM records
        WHERE raw_kind = 'io' AND size > 0""",
}
WHY_NONE = {
    "running": "",
    "waiting": " Waits under --min-wait have none.",
    "bytes": " Only calls that took --min-wait or longer have one.",
}


def write_folded(trace: Trace, output: Path, weight: str) -> tuple[int, str]:
    """Returns the number of lines, and a sentence on the part that has no stack."""
    if not trace.has_stacks:
        raise InspectError("the traces hold no stacks. Record with --layers waits,stacks")
    trace.progress.stage("folding stacks")
    unit = 1 if weight == "bytes" else 1000
    trace.db.execute(
        f"""CREATE TABLE folded AS
        SELECT concat_ws(';', replace(app, ';', ':'), coalesce(stack, '{NO_STACK}'), leaf)
            AS frames, stack IS NULL AS bare, round(sum(weight) / {unit})::HUGEINT AS amount
        FROM ({WEIGHTS[weight]}) JOIN processes USING (process) LEFT JOIN stacks USING (stack_key)
        GROUP BY ALL HAVING amount > 0"""
    )
    sums = trace.row(
        """SELECT count(*) AS lines, sum(amount) AS whole,
            coalesce(sum(amount) FILTER (bare), 0) AS bare FROM folded"""
    )
    what = "bytes" if weight == "bytes" else f"{weight} time"
    if not sums["lines"]:
        raise InspectError(f"the traces hold no {what} to weigh stacks by")
    cursor = trace.db.execute("SELECT frames, amount FROM folded ORDER BY frames")
    with output.open("w", encoding="utf-8") as file:
        while rows := cursor.fetchmany(ROWS_PER_FETCH):
            file.writelines(f"{printable(frames)} {amount}\n" for frames, amount in rows)
    bare, whole = (
        size(n) if unit == 1 else seconds(n / 1e6) for n in (sums["bare"], sums["whole"])
    )
    remark = (
        f"Of the {what}, {bare} of {whole} ({share(sums['bare'], sums['whole'])}) has no stack."
    )
    return sums["lines"], remark + (WHY_NONE[weight] if sums["bare"] else "")
