-- The tables of the layers `waits` and `stacks`; docs/inspect-reference.md describes them.
-- As in `records`, `process`, `thread` and `file` are small ids, and times are in nanoseconds.

CREATE MACRO flag_arg(args, key) AS coalesce((args ->> key) IN ('1', 'true'), false);

CREATE TABLE thread_ids AS
SELECT DISTINCT process, thread, host_name AS host, pid, tid FROM parts;

-- `waker_thread` is null if the waker is not in these traces.
CREATE VIEW waits AS
SELECT waited.*, waker.thread AS waker_thread
FROM (
    SELECT records.process, thread, host, pid, records.tid, name AS state, start, finish, duration,
        file, path, "offset", stack_key, stack, args,
        unnest(json_transform(args, '{"call":"VARCHAR","object":"VARCHAR","peer":"VARCHAR",
            "address":"VARCHAR","child":"BIGINT","waker":"VARCHAR","waker_pid":"BIGINT",
            "waker_tid":"BIGINT","gil_holder":"BIGINT"}')),
        flag_arg(args, 'uninterruptible') AS uninterruptible, flag_arg(args, 'stopped') AS stopped,
        flag_arg(args, 'clipped') AS clipped, flag_arg(args, 'unfinished') AS unfinished,
        flag_arg(args, 'stack_cut') AS stack_cut
    FROM records JOIN thread_ids USING (thread) JOIN names USING (name_id)
    LEFT JOIN files USING (file) LEFT JOIN stacks USING (stack_key)
    WHERE raw_kind = 'wait') waited
LEFT JOIN thread_ids waker
    ON (waker.host, waker.pid, waker.tid) = (waited.host, waker_pid, waker_tid);

CREATE VIEW samples AS
SELECT records.process, thread, host, pid, records.tid, start, stack_key, stack,
    greatest(integer_arg(args, 'weight_ns'), 0) AS weight_ns, args ->> 'call' AS call,
    integer_arg(args, 'gil_holder') AS gil_holder, flag_arg(args, 'stack_cut') AS stack_cut
FROM records JOIN thread_ids USING (thread) LEFT JOIN stacks USING (stack_key)
WHERE raw_kind = 'sample';

CREATE MACRO amount_arg(args, key) AS greatest(integer_arg(args, key), 0);

-- `part` is the share of an interval that lies in the window, and `part_arg` that share of an amount.
CREATE VIEW tallies AS
SELECT * EXCLUDE (since, until, began, ended), greatest(began, since) AS start, least(ended, until) AS finish,
    CASE WHEN began >= since AND ended <= until THEN 1
        ELSE greatest(0, finish - start) / greatest(1, ended - began) END AS part
FROM (SELECT whole_records.process, thread, host, pid, whole_records.tid, name, sequence, start AS began,
          start + least(amount_arg(args, 'interval_ns'), (1::BIGINT << 62) - 1) AS ended, args
      FROM whole_records JOIN thread_ids USING (thread) JOIN names USING (name_id)
      WHERE raw_kind = 'tally'), cut;
CREATE MACRO part_arg(args, key, part) AS try(round(amount_arg(args, key) * part)::BIGINT);

-- A line has the name and the CPUs only when they change.
CREATE VIEW thread_times AS
SELECT process, thread, host, pid, tid, start, finish,
    last_value(args ->> 'thread_name' IGNORE NULLS) OVER so_far AS name,
    last_value(args ->> 'cpus' IGNORE NULLS) OVER so_far AS cpus,
    part_arg(args, 'running_ns', part) AS running_ns,
    part_arg(args, 'runnable_ns', part) AS runnable_ns,
    part_arg(args, 'sleeping_ns', part) AS sleeping_ns,
    part_arg(args, 'short_runnables', part) AS short_runnables,
    part_arg(args, 'short_runnable_ns', part) AS short_runnable_ns,
    part_arg(args, 'major_faults', part) AS major_faults,
    part_arg(args, 'minor_faults', part) AS minor_faults
FROM tallies WHERE tallies.name = 'thread'
WINDOW so_far AS (PARTITION BY thread ORDER BY start, sequence ROWS UNBOUNDED PRECEDING)
QUALIFY part > 0;

CREATE VIEW short_sleeps AS
SELECT slept.*, waker.thread AS waker_thread
FROM (
    SELECT process, thread, host, pid, tid, start, finish, part_arg(args, 'count', part) AS count,
        part_arg(args, 'total_ns', part) AS total_ns,
        unnest(json_transform(args,
            '{"call":"VARCHAR","waker":"VARCHAR","waker_pid":"BIGINT","waker_tid":"BIGINT"}'))
    FROM tallies WHERE name = 'short_sleeps' AND part > 0) slept
LEFT JOIN thread_ids waker
    ON (waker.host, waker.pid, waker.tid) = (slept.host, waker_pid, waker_tid);

CREATE VIEW process_states AS
SELECT process, host, pid, start,
    unnest(json_transform(args, '{"resident_bytes":"BIGINT","cpu_quota_ns":"BIGINT",
        "cpu_period_ns":"BIGINT","throttled_ns":"BIGINT","throttled_periods":"BIGINT"}'))
FROM tallies WHERE name = 'process' AND part > 0;
