-- The timeline's second track for each thread: its state, with an arrow from whoever woke it.
-- Needs timeline.sql, and `filters`: the window in nanoseconds, and the chosen processes.

-- A thread counts as running between its long waits, so the short ones are in those slices.
CREATE TABLE states AS
WITH lives AS (
    SELECT thread, min(start) AS born, max(finish) AS died FROM (
        SELECT thread, start, finish FROM thread_times UNION ALL SELECT thread, start, finish FROM waits)
    GROUP BY thread
), waited AS (
    -- Rounding can make a wait begin just before the last one ends.
    SELECT * REPLACE (least(finish, greatest(start, free)) AS start), coalesce(free, born) AS resumed
    FROM (SELECT *, max(finish) OVER (PARTITION BY thread ORDER BY start, finish
              ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS free FROM waits)
    JOIN lives USING (thread)
), slices AS (
    SELECT thread, start, finish, waker_thread,
        CASE state WHEN 'sleep' THEN 'sleeping' || coalesce(' in ' || call, '') ELSE state END AS name,
        json_merge_patch('{}', CASE WHEN regexp_matches(args, '(?i)[:,\[] *-?(nan|inf)') THEN finite_json(args)::JSON ELSE args END,
            to_json({hhash: NULL, fhash: NULL, stack_hash: NULL, file: path, stack: stack})) AS args
    FROM waited
    UNION ALL SELECT thread, resumed, start, NULL, 'running', '{}' FROM waited
    UNION ALL SELECT thread, coalesce(max(finish), born), died, NULL, 'running', '{}'
    FROM lives LEFT JOIN waits USING (thread) GROUP BY thread, born, died
)
SELECT thread, viewer_pid, state_tid, name, args, greatest(start - origin, since) AS began,
    least(finish - origin, until) AS ended,
    CASE WHEN finish - origin <= until THEN waker_thread END AS waker_thread
FROM slices JOIN viewer_ids USING (thread), span, filters
WHERE ended > began AND list_contains(processes, process);

CREATE VIEW timeline_states AS
WITH arrows AS (
    -- An arrow is bound to the slice around each of its ends, so both lie just inside one.
    SELECT woken.rowid + 1 AS id, woken.viewer_pid, woken.state_tid, woken.ended - 1 AS moment,
        waker.viewer_pid AS from_pid, waker.state_tid AS from_tid, least(moment, waker.ended - 1) AS sent
    FROM states woken ASOF JOIN states waker
        ON waker.thread = woken.waker_thread AND waker.began < woken.ended
)
SELECT to_json({name: 'thread_name', ph: 'M', pid: viewer_pid, tid: state_tid,
    args: {name: printf('state of %s %d', thread_label, tid)}}) AS line
FROM viewer_ids WHERE thread IN (SELECT thread FROM states)
UNION ALL SELECT to_json({name: name, cat: 'WAIT', ph: 'X', pid: viewer_pid, tid: state_tid,
    ts: began / 1e3, dur: (ended - began) / 1e3, args: args}) FROM states
UNION ALL SELECT unnest([
    to_json({name: 'wakes', cat: 'WAIT', ph: 's', id: id, pid: from_pid, tid: from_tid, ts: sent / 1e3}),
    to_json({name: 'wakes', cat: 'WAIT', ph: 'f', bp: 'e', id: id, pid: viewer_pid, tid: state_tid,
        ts: moment / 1e3})]) FROM arrows;
