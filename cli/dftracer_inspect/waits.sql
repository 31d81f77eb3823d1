-- The tables of the layers `waits` and `stacks`; docs/inspect.md describes them.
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

CREATE VIEW tallies AS
SELECT records.process, thread, host, pid, records.tid, name, sequence, start,
    start + least(amount_arg(args, 'interval_ns'), (1::BIGINT << 62) - 1) AS finish, args
FROM records JOIN thread_ids USING (thread) JOIN names USING (name_id) WHERE raw_kind = 'tally';

-- A line has the name and the CPUs only when they change.
CREATE VIEW thread_times AS
SELECT process, thread, host, pid, tid, start, finish,
    last_value(args ->> 'thread_name' IGNORE NULLS) OVER so_far AS name,
    last_value(args ->> 'cpus' IGNORE NULLS) OVER so_far AS cpus,
    amount_arg(args, 'running_ns') AS running_ns, amount_arg(args, 'runnable_ns') AS runnable_ns,
    amount_arg(args, 'sleeping_ns') AS sleeping_ns,
    amount_arg(args, 'short_runnables') AS short_runnables,
    amount_arg(args, 'short_runnable_ns') AS short_runnable_ns,
    amount_arg(args, 'major_faults') AS major_faults, amount_arg(args, 'minor_faults') AS minor_faults
FROM tallies WHERE tallies.name = 'thread'
WINDOW so_far AS (PARTITION BY thread ORDER BY start, sequence ROWS UNBOUNDED PRECEDING);

CREATE VIEW short_sleeps AS
SELECT slept.*, waker.thread AS waker_thread
FROM (
    SELECT process, thread, host, pid, tid, start, finish, amount_arg(args, 'count') AS count,
        amount_arg(args, 'total_ns') AS total_ns,
        unnest(json_transform(args,
            '{"call":"VARCHAR","waker":"VARCHAR","waker_pid":"BIGINT","waker_tid":"BIGINT"}'))
    FROM tallies WHERE name = 'short_sleeps') slept
LEFT JOIN thread_ids waker
    ON (waker.host, waker.pid, waker.tid) = (slept.host, waker_pid, waker_tid);

CREATE VIEW process_states AS
SELECT process, host, pid, start,
    unnest(json_transform(args, '{"resident_bytes":"BIGINT","cpu_quota_ns":"BIGINT",
        "cpu_period_ns":"BIGINT","throttled_ns":"BIGINT","throttled_periods":"BIGINT"}'))
FROM tallies WHERE name = 'process';
