"""Findings about calls that hold a thread up: syncs, locks, saves, faults and slow mounts."""

from __future__ import annotations

from collections.abc import Iterator

from ..patterns import pattern_of
from ..trace import Row
from ..transfers import SMALL
from ..units import plural, seconds, share, size, some
from .advice import remedy
from .case import ON_DATA, Case, finding
from .lookups import LOOKUPS

MANY_SYNCS = 5
MANY_FAULTS = 50
MANY_SLOW = 20
SLOW_SHARE = 0.1
LOCKS = "kind = 'io' AND name IN ('flock', 'fcntl', 'lockf')"
# F_SETLKW and F_OFD_SETLKW, and flock without LOCK_NB or LOCK_UN. A sum has no such args.
LOCK_WAIT = """duration >= 1000000 * calls AND coalesce(integer_arg(args, 'operation') & 12 = 0,
    integer_arg(args, 'cmd') IN (1, 7, 38), true)"""
# 1 ms, and the time that its bytes take at 100 MB/s. A read from the cache was only preempted.
SLOW = """duration > 1000000::HUGEINT * calls + 10::HUGEINT * coalesce(size, 0)
    AND storage_bytes IS DISTINCT FROM 0 AND waited IS DISTINCT FROM 0"""
FINISHED = "NOT coalesce(flag_arg(args, 'unfinished'), false)"


def sync_storm(case: Case) -> Iterator[Row]:
    if sum(case.names("op = 'sync'").values()) < MANY_SYNCS:
        return
    # The syncs of a save are that finding's.
    outside = """NOT EXISTS (FROM saves s
        WHERE s.thread = records.thread AND records.start BETWEEN s.start AND s.finish)"""
    if (
        syncs := case.choose("op = 'sync'", f"{ON_DATA} AND {FINISHED} AND {outside}")
    ) < MANY_SYNCS:
        return
    mean = case.trace.value("SELECT sum(duration) / 1e9 FROM calls") / syncs
    worst, written = case.costliest(), case.sweep.writes.total_bytes
    yield finding(
        "sync_storm",
        "Frequent syncs",
        case.cost(),
        f"{syncs:,} syncs took {seconds(mean)} each on average, with one for every "
        f"{size(written / syncs)} written, above all on {worst['pattern']}.",
        remedy("sync_storm", case.format_of(worst["path"])),
        syncs=syncs,
        mean_s=mean,
        file=worst["path"],
    )


def lock_waits(case: Case) -> Iterator[Row]:
    if not case.names(LOCKS):
        return
    sieved = (-1, -1, *case.explained.nonzero()[0].tolist())
    waits = case.choose(LOCKS, f"{LOCK_WAIT} AND {FINISHED} AND file NOT IN {sieved}")
    if not waits:
        return
    worst = case.costliest()
    longest = case.trace.row(
        """SELECT process, label, duration / calls / 1e9 AS time
        FROM calls JOIN processes USING (process) WHERE file = ?
        ORDER BY time DESC, process LIMIT 1""",
        worst["file"],
    )
    others = case.trace.value(
        f"""SELECT list(DISTINCT label ORDER BY label) FROM records JOIN processes USING (process)
        WHERE name_id IN (SELECT name_id FROM names WHERE {LOCKS}) AND file = ? AND process <> ?
            AND coalesce(integer_arg(args, 'cmd') IN (1, 2, 6, 7, 37, 38) AND ret = 0, true)""",
        worst["file"],
        longest["process"],
    )
    yield finding(
        "lock_waits",
        "Waits for a file lock",
        case.cost(),
        f"{plural(waits, 'call')} waited for a lock, above all on {worst['pattern']}: "
        f"{longest['label']} for up to {seconds(longest['time'])}. "
        + (
            f"It was also locked by {some(others)}."
            if others
            else "No other process was seen to take it."
        ),
        remedy("lock_waits", case.format_of(worst["path"])),
        waits=waits,
        longest_s=longest["time"],
        file=worst["path"],
        process=longest["label"],
    )


def page_faults(case: Case) -> Iterator[Row]:
    counts = case.names("op = 'fault'")
    if (
        sum(counts.values()) < MANY_FAULTS
        or (faults := case.choose("op = 'fault'", ON_DATA)) < MANY_FAULTS
    ):
        return
    major = case.trace.value(
        """SELECT coalesce(sum(calls), 0) FROM calls JOIN names USING (name_id)
        WHERE name IN ('major_fault', 'page_in')"""
    )
    worst = case.costliest()
    fetched = case.sweep.storage.figures(case.sweep.is_data)["mapped_bytes"]
    bytes_ = "What they read is in no count of bytes."
    if fetched is not None:
        bytes_ = f"Mapped files took {size(fetched)} from storage."
    cached = "The pages were in memory. Map the file with MAP_POPULATE, or read it in large pieces."
    yield finding(
        "page_faults",
        "Faults on mapped files",
        case.cost(),
        f"{faults:,} page faults, of which {major:,} waited for storage, above all on "
        f"{worst['pattern']}. {bytes_}",
        remedy("page_faults", case.format_of(worst["path"])) if major else cached,
        faults=faults,
        major_faults=major,
        mapped_bytes=fetched,
        file=worst["path"],
    )


def slow_mounts(case: Case) -> Iterator[Row]:
    names = f"op IN ('read', 'write') OR {LOOKUPS}"
    moving = f"{ON_DATA} AND {FINISHED} AND size IS DISTINCT FROM 0"
    # A bound in the trace's own unit is applied before the joins.
    least = case.trace.value("SELECT coalesce(1000000 // max(scale), 0) FROM parts")
    slow = f"raw_duration > {least} AND {SLOW} AND {moving} AND NOT async"
    if case.choose(names, slow) < MANY_SLOW:
        return
    # One kind of call may be slow while the others come from a cache.
    mounts: dict[int, Row] = {}
    for row in case.trace.rows(
        f"""FROM (SELECT mount_id, op, sum(calls) AS slow, median(duration / calls) / 1e9 AS usual,
                sum(size) / sum(calls) AS size, sum(duration) AS time
            FROM calls JOIN names USING (name_id) GROUP BY ALL)
        JOIN mounts USING (mount_id) WHERE slow >= {MANY_SLOW} AND fstype IS DISTINCT FROM 'tmpfs'
        ORDER BY mount, time DESC, op"""
    ):
        if row["mount_id"] in mounts:
            continue
        # Counting stops once the slow calls are sure to be too few.
        row["total"] = case.trace.value(
            f"""SELECT sum(calls) FROM (SELECT calls FROM records
                WHERE name_id IN (SELECT name_id FROM names WHERE {names}) AND {moving}
                    AND mount_id = {row["mount_id"]} AND op = '{row["op"]}'
                LIMIT {min(int(row["slow"] / SLOW_SHARE) + 2, 1 << 60)})"""
        )
        if row["total"] and row["slow"] >= SLOW_SHARE * row["total"]:
            mounts[row["mount_id"]] = row
    for mount in mounts.values():
        case.choose(names, f"mount_id = {mount['mount_id']} AND {ON_DATA} AND {FINISHED}")
        what = "lookups" if mount["op"] == "metadata" else f"{mount['op']}s"
        each = f" for {size(mount['size'])} on average" if mount["size"] else ""
        fewer = " Each call costs that much however small, so make fewer and larger ones."
        yield finding(
            "slow_mount",
            "A slow mount",
            case.cost(),
            f"{mount['mount']} ({mount['fstype'] or 'guessed'}) takes {seconds(mount['usual'])} a "
            f"call{each}, in {mount['slow']:,} of {mount['total']:,} {what} "
            f"({share(mount['slow'], mount['total'])}), "
            f"above all on {case.costliest()['pattern']}.",
            "Work on a faster or local disk and copy the data in one go, or keep more calls in "
            "flight with more workers." + (fewer if (mount["size"] or 0) < 4 * SMALL else ""),
            mount=mount["mount"],
            fstype=mount["fstype"],
            latency_s=mount["usual"],
            slow_calls=mount["slow"],
        )


def unfinished_calls(case: Case) -> Iterator[Row]:
    # The faults layer sees a fault when it ends, so only a wait shows one that never did.
    stuck = case.trace.rows(
        """SELECT label, pid, tid, call, path, mount, fstype, duration / 1e9 AS time, clipped FROM (
            SELECT process, tid, name AS call, file, duration, flag_arg(args, 'clipped') AS clipped
            FROM records JOIN names USING (name_id)
            WHERE raw_kind = 'io' AND args IS NOT NULL AND records.op IS NOT NULL AND NOT async
                AND flag_arg(args, 'unfinished')
            UNION ALL SELECT process, tid, 'a page fault', file, duration, clipped FROM waits
            WHERE unfinished AND call = 'fault' AND file IS NOT NULL)
        JOIN processes USING (process) LEFT JOIN files USING (file)
        ORDER BY duration DESC, pid, tid"""
    )
    if not stuck:
        return
    worst = stuck[0]
    where = f" on {worst['path']}" if worst["path"] else ""
    where += f" ({worst['fstype']} at {worst['mount']})" if worst["fstype"] else ""
    others = f" {plural(len(stuck) - 1, 'other call')} did not return either." if stuck[1:] else ""
    is_lock = worst["call"] in ("flock", "fcntl", "lockf")
    yield finding(
        "unfinished_calls",
        "A call never returned",
        worst["time"],
        f"{worst['label']} was still blocked in {worst['call']}{where} when its recording ended, "
        f"after {'at least ' if worst['clipped'] else ''}{seconds(worst['time'])}.{others}",
        f"While it hangs, `dftracer-ctl stacks --pid {worst['pid']}` "
        + (
            "names the lock's holder."
            if is_lock
            else "shows where. Check that the mount answers, or that a FIFO's other end is open."
        ),
        calls=len(stuck),
        call=worst["call"],
        file=worst["path"],
        process=worst["label"],
    )


def checkpoints(case: Case) -> Iterator[Row]:
    """Saves that the file calls show, each widened to the job's own region around it."""
    trace = case.trace
    trace.db.execute(
        """CREATE OR REPLACE TABLE calls AS
        SELECT process, thread, min(start) AS start, max(finish) AS finish, false AS aggregated,
            max(finish) - min(start) AS duration, sum(bytes) AS size,
            arg_max(file, (bytes, -file)) AS file
        FROM (SELECT saves.process, saves.thread, bytes, file,
                  least(saves.start, min(region.start)) AS start,
                  greatest(saves.finish, max(region.finish)) AS finish
              FROM saves LEFT JOIN work_regions region ON region.thread = saves.thread
                  AND role = 'checkpoint' AND saves.start BETWEEN region.start AND region.finish
              GROUP BY saves.process, saves.thread, bytes, file, saves.start, saves.finish)
        GROUP BY process, thread, start"""
    )
    savers = trace.rows(
        """SELECT thread, label, count(*) AS saves, avg(duration) / 1e9 AS mean, avg(size) AS size,
            (max(start) - min(start)) / 1e9 / nullif(count(*) - 1, 0) AS period,
            arg_max(path, start) AS path
        FROM calls JOIN processes USING (process) JOIN files USING (file)
        GROUP BY thread, label ORDER BY sum(duration) DESC, thread"""
    )
    if not savers:
        return
    worst = savers[0]
    pattern = pattern_of(trace, f"SELECT file FROM calls WHERE thread = {worst['thread']}")
    each = f" each, every {seconds(worst['period'])}" if worst["period"] else ""
    others = f" {plural(len(savers) - 1, 'other process')} saved too." if savers[1:] else ""
    yield finding(
        "checkpoints",
        "Saving checkpoints",
        case.cost(),
        f"{worst['label']} stopped {plural(worst['saves'], 'time')} to save {pattern}: "
        f"{size(worst['size'])} in {seconds(worst['mean'])}{each}.{others}",
        "Save less often; or copy the state to memory and write it from another thread, as "
        "torch.distributed.checkpoint.async_save does; or save to a faster disk and copy it later.",
        saves=worst["saves"],
        mean_s=worst["mean"],
        mean_bytes=worst["size"],
        file=worst["path"],
        process=worst["label"],
    )
