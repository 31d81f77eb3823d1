-- Turns the table `shown` into the lines of a Chrome trace. Times count from the trace's start.

-- Viewers know a process by its pid alone, so each host after the first gets a range of its own.
-- Pids stay below 2^22 and viewers take 31 bits; past 200 hosts the ids are plain serial numbers.
CREATE TABLE viewer_ids AS
WITH numbered AS (
    SELECT *, dense_rank() OVER (ORDER BY host) - 1 AS host_number,
        (SELECT count(DISTINCT host) > 200 FROM processes) AS serial,
        (SELECT count(*) FROM processes) AS process_count, count(*) OVER () AS thread_count
    FROM (SELECT DISTINCT process, thread, tid FROM parts) JOIN processes USING (process)
)
SELECT process, thread, label, tid, pid,
    CASE WHEN serial THEN process + 1 ELSE host_number * 10000000 + pid END AS viewer_pid,
    CASE WHEN serial THEN process_count + thread + 1
        ELSE host_number * 10000000 + coalesce(nullif(tid, 0), pid) END AS viewer_tid,
    viewer_tid + CASE WHEN serial THEN thread_count ELSE 5000000 END AS state_tid,
    coalesce(name, CASE WHEN tid IN (0, pid) THEN 'main' ELSE 'thread' END) AS thread_label
FROM numbered LEFT JOIN (SELECT thread, arg_max(name, start) AS name FROM thread_times GROUP BY thread)
    USING (thread);

CREATE VIEW timeline_names AS
WITH used AS (FROM viewer_ids WHERE thread IN (SELECT thread FROM shown)
    OR process IN (SELECT process FROM with_states))
SELECT DISTINCT to_json({name: 'process_name', ph: 'M', pid: viewer_pid, tid: 0, args: {name: label}})
    AS line FROM used
UNION ALL
SELECT to_json({name: 'thread_name', ph: 'M', pid: viewer_pid, tid: viewer_tid,
    args: {name: thread_label}}) FROM used;

CREATE TABLE hash_names AS
SELECT hash, min(name) AS path
FROM (SELECT key_of(value) AS key, name FROM notes WHERE tag = 'SH' UNION ALL SELECT file, name FROM file_notes)
JOIN (SELECT hash, key_of(hash) AS key FROM (
    SELECT DISTINCT unnest(args ->> ['$.newpath_hash', '$.peer_fhash', '$.pathname_hash', '$.path2_hash',
                                     '$.exec_hash']) AS hash
    FROM shown WHERE contains(args, '_hash"') OR contains(args, 'peer_fhash'))) USING (key)
GROUP BY hash;

CREATE VIEW timeline_events AS
WITH described AS (
    SELECT shown.*, viewer_pid, viewer_tid, shown.rowid AS place,
        json_merge_patch(
            CASE WHEN json_type(args) = 'OBJECT' THEN
                CASE WHEN regexp_matches(args, '(?i)[:,\[] *-?(nan|inf)') THEN finite_json(args)::JSON ELSE args END
                ELSE '{}' END,
            to_json({hhash: NULL, fhash: NULL, newpath_hash: NULL, peer_fhash: NULL,
                pathname_hash: NULL, path2_hash: NULL, exec_hash: NULL, stack_hash: NULL}),
            json_merge_patch('{}', to_json({stack: stack})),
            json_merge_patch('{}', CASE WHEN contains(args, '"exec_hash"')
                THEN to_json({file: coalesce(files.path, hash_names.path)})
                ELSE to_json({file: files.path, other_file: hash_names.path}) END)) AS detail
    FROM shown JOIN viewer_ids USING (thread) LEFT JOIN files USING (file)
    LEFT JOIN stacks USING (stack_key)
    LEFT JOIN hash_names ON hash_names.hash = CASE
        WHEN contains(args, '_hash"') OR contains(args, 'peer_fhash') THEN coalesce(
            args ->> 'newpath_hash', args ->> 'peer_fhash', args ->> 'pathname_hash', args ->> 'path2_hash',
            args ->> 'exec_hash') END
), phased AS (
    SELECT described.*, coalesce(trimmed, finish) AS until, unnest(CASE
        WHEN kind = 'counter' THEN ['C'] WHEN kind IN ('tracer', 'sample') THEN ['i']
        WHEN async OR aggregated OR crosses THEN ['b', 'e'] ELSE ['X'] END) AS ph
    FROM described LEFT JOIN misfits USING (place)
)
SELECT json_merge_patch(
    to_json({name: name, cat: cat, ph: ph, pid: viewer_pid, tid: viewer_tid,
        ts: CASE WHEN ph = 'e' THEN until ELSE start END / 1e3}),
    CASE ph WHEN 'X' THEN to_json({dur: (until - start) / 1e3, args: detail})
        WHEN 'b' THEN to_json({id2: {local: printf('0x%x', place)}, args: detail})
        WHEN 'e' THEN to_json({id2: {local: printf('0x%x', place)}})
        WHEN 'i' THEN to_json({s: CASE kind WHEN 'sample' THEN 't' ELSE 'p' END, args: detail})
        ELSE to_json({args: detail}) END) AS line
FROM phased ORDER BY start, until DESC, sequence DESC, ph;
