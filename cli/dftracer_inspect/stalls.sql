-- For each wait in `slowest`, the threads of that rank that finished work during it.
-- Work that was still going on when the wait ended cannot be what it waited for.

CREATE TABLE held AS
SELECT stall, teams.process, slowest.process AS trainer, slowest.thread AS waiter, batch,
    start AS since, released
FROM slowest JOIN teams ON teams.rank = slowest.process;

CREATE TABLE waited_regions AS
SELECT stall, process, thread, tid, name_id, start, finish, finish - greatest(start, since) AS overlap
FROM records JOIN held USING (process) JOIN roles USING (name_id)
WHERE is_region AND role IN ('', 'checkpoint') AND NOT aggregated
    AND finish > since AND finish <= released AND (thread <> waiter OR start >= since)
    -- The loop's body, which can share its edge with the wait.
    AND name_id NOT IN (SELECT name_id FROM body_names);

-- A sample may have been read before the wait, and decoded during it.
CREATE TABLE waited_calls AS
WITH windows AS (
    SELECT *, least(since, (SELECT min(start) FROM waited_regions r
        WHERE r.stall = held.stall AND r.process = held.process)) AS earliest FROM held
)
SELECT stall, process, thread, tid, file, start, finish,
    greatest(0, finish - greatest(start, since)) AS overlap, finish >= since AS during
FROM records JOIN windows USING (process)
WHERE kind = 'io' AND NOT aggregated AND finish >= earliest AND finish <= released
    -- Taking a batch out of shared memory is no work on it.
    AND (thread <> waiter OR file IS NULL OR file NOT IN (SELECT file FROM files WHERE apart IS NOT NULL));

-- A thread's `item` regions, or else its outermost ones.
CREATE TABLE items AS
FROM (FROM waited_regions JOIN (SELECT name_id, name = 'item' AS item FROM names) USING (name_id)
      QUALIFY item = bool_or(item) OVER (PARTITION BY stall, thread))
QUALIFY finish > coalesce(max(finish) OVER (PARTITION BY stall, thread ORDER BY start, finish DESC
    ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), 0);

CREATE TABLE suspects AS
WITH work AS (
    SELECT stall, process, thread, tid, finish, overlap FROM waited_regions UNION ALL
    SELECT stall, process, thread, tid, finish, overlap FROM waited_calls WHERE during
), busy AS (
    SELECT stall, process, thread, tid, max(finish) AS last, sum(own) AS busy FROM (
        SELECT *, greatest(0, finish - greatest(finish - overlap, max(finish) OVER (
            PARTITION BY stall, thread ORDER BY finish - overlap
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING))) AS own FROM work)
    GROUP BY ALL
), used AS (
    SELECT c.stall, c.thread, file, sum(c.finish - c.start) AS io, sum(c.overlap) AS io_overlap,
        CASE WHEN (c.start + c.finish) // 2 <= s.finish THEN {start: s.start, overlap: s.overlap} END AS sample
    FROM waited_calls c ASOF LEFT JOIN items s
        ON s.stall = c.stall AND s.thread = c.thread AND s.start <= (c.start + c.finish) // 2
    WHERE file >= 0 AND file NOT IN (SELECT file FROM files WHERE apart IS NOT NULL)
        AND (during OR (c.start + c.finish) // 2 <= s.finish) GROUP BY ALL
), blamed AS (
    -- The rest of a sample's time is shared among its files, so one that is slow to decode is named too.
    SELECT stall, thread, file, sum(io) AS file_io, sum(cost) AS file_cost FROM (
        SELECT *, io_overlap + coalesce((sample.overlap - sum(io_overlap) OVER same_sample)
            * (io + 1) / sum(io + 1) OVER same_sample, 0) AS cost
        FROM used WINDOW same_sample AS (PARTITION BY stall, thread, sample))
    GROUP BY stall, thread, file
    QUALIFY row_number() OVER (PARTITION BY stall, thread ORDER BY sum(cost) DESC, file) = 1
), turns AS (
    -- PyTorch hands batches to its workers in rotation, in the order in which it started them.
    SELECT stall, process, (batch - 1) % count(*) OVER (PARTITION BY stall) + 1
        = row_number() OVER (PARTITION BY stall ORDER BY process) AS its_turn
    FROM held JOIN (SELECT process, min(born * scale) AS born, max(died * scale) AS died
                     FROM parts GROUP BY process) USING (process)
    WHERE process <> trainer AND born <= released AND died >= since
)
SELECT busy.*, label, pid, path, file_io, file_cost, coalesce(its_turn, false) AS its_turn
FROM busy JOIN processes USING (process) LEFT JOIN turns USING (stall, process)
LEFT JOIN blamed USING (stall, thread) LEFT JOIN files USING (file);
