-- Finds the saves of a job's state from its file calls, whether or not it marks them. Needs `marks`.

CREATE TABLE written AS
SELECT thread, file, sum(size) AS bytes FROM records
WHERE may_write() AND name_id IN (SELECT name_id FROM names WHERE op = 'write') AND op = 'write' AND NOT aggregated
    AND file >= 0 AND file NOT IN (SELECT file FROM files WHERE apart IS NOT NULL)
    -- A save by any other thread holds nobody up.
    AND thread IN (SELECT thread FROM marks
        UNION SELECT thread FROM thread_ids WHERE tid = pid AND NOT EXISTS (FROM marks))
GROUP BY ALL HAVING bytes >= 1 << 20;

-- A file from its opening to its closing and renaming. One that is open for several steps is a log.
CREATE TABLE writings AS
WITH calls AS (
    SELECT process, thread, file, start, finish, duration, size, records.op, name,
        count(*) FILTER (contains(name, 'open')) OVER so_far AS opening,
        start - lag(finish) OVER so_far AS pause
    FROM records SEMI JOIN written USING (thread, file) JOIN names USING (name_id)
    WHERE NOT aggregated AND (records.op IN ('write', 'sync')
        OR records.op = 'metadata' AND regexp_matches(name, 'open|close|rename'))
    WINDOW so_far AS (PARTITION BY thread, file ORDER BY start, sequence ROWS UNBOUNDED PRECEDING)
), whole AS (
    SELECT process, thread, file, min(start) AS start, max(finish) AS finish, sum(size) AS bytes,
        sum(duration) AS io, coalesce(sum(duration) FILTER (op = 'sync'), 0) AS synced
    FROM calls WHERE name <> 'rename' OR pause < 50000000 GROUP BY process, thread, file, opening
    HAVING bytes >= 1 << 20 AND bool_or(contains(name, 'close'))
)
SELECT whole.*, regexp_extract(path, '[^/]*/?[^/]*$') AS name FROM whole JOIN files USING (file)
ASOF LEFT JOIN (SELECT thread, start, lead(start) OVER (PARTITION BY thread ORDER BY start) AS next
                FROM marks) later ON later.thread = whole.thread AND later.start > whole.start
WHERE coalesce(later.next > whole.finish, true);

CREATE TABLE saves AS
WITH spaced AS (
    -- The files of one save follow each other closely, the more so if they are named alike.
    SELECT *, coalesce(start - lag(finish) OVER in_thread > greatest(5000000, lag(finish - start) OVER in_thread
        * CASE WHEN shape = lag(shape) OVER in_thread THEN 0.05 ELSE 1 END), true) AS first
    FROM (SELECT *, regexp_replace(name, '[0-9]+', '0', 'g') AS shape FROM writings)
    WINDOW in_thread AS (PARTITION BY thread ORDER BY start)
), joined AS (
    SELECT process, thread, min(start) AS start, max(finish) AS finish, sum(bytes) AS bytes,
        sum(io) AS io, sum(synced) AS synced, arg_max(file, (bytes, -file)) AS file,
        bool_or(regexp_matches(name, 'ckpt|checkpoint|snapshot|restart|\.(chk|pth?|safetensors|keras)$', 'i'))
            AS named
    FROM (SELECT *, sum(first::INTEGER) OVER (PARTITION BY thread ORDER BY start) AS save FROM spaced)
    GROUP BY process, thread, save
), series AS (
    SELECT thread, count(*) AS saves, count(DISTINCT file) AS files, bool_or(named) AS named,
        min(start) AS since, max(finish) AS until, sum(finish - start) AS busy, sum(io) AS io,
        sum(bytes) AS bytes, thread IN (SELECT thread FROM marks) AS steps
    FROM joined GROUP BY thread
), read_meanwhile AS (
    SELECT thread, sum(size) AS bytes_read FROM records JOIN (FROM series WHERE saves > 2) USING (thread)
    WHERE op = 'read' AND start BETWEEN since AND until GROUP BY thread
)
SELECT joined.* EXCLUDE (named) FROM joined JOIN series USING (thread) LEFT JOIN read_meanwhile USING (thread)
WHERE CASE WHEN saves = 1 THEN series.named AND (steps OR 10 * series.io >= busy)
    -- A program that never pauses, or reads as much as it writes, is making its output.
    ELSE 10 * busy <= 9 * (until - since) AND (series.named OR steps OR files < saves
        OR saves > 2 AND 2 * coalesce(bytes_read, 0) < series.bytes) END;
