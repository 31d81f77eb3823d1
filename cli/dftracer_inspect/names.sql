-- Resolves hosts, threads and time units. Runs once all lines are in `raw`.

-- A part is what one segment holds of one thread. Without DFTRACER_INC_METADATA events name no host,
-- and after dftracer_split a segment may lack the records that describe it.
CREATE TABLE parts AS
WITH hosts AS (
    SELECT segment, key_of(value) AS host, min(name) AS name FROM notes WHERE tag = 'HH' GROUP BY ALL
), located AS (
    SELECT seen.*, coalesce(own.name, anywhere.name, unnamed.name,
        CASE WHEN seen.host = 0 THEN 'unknown' ELSE printf('unknown-%x', seen.host) END) AS host_name
    FROM seen
    LEFT JOIN hosts own USING (segment, host)
    LEFT JOIN (SELECT host, min(name) AS name FROM hosts GROUP BY host) anywhere
        ON anywhere.host = seen.host
    LEFT JOIN (SELECT segment, 0 AS host, min(name) AS name FROM hosts GROUP BY segment) unnamed
        ON unnamed.segment = seen.segment AND unnamed.host = seen.host
), units AS (
    SELECT segment, host, pid, max(CASE upper(value) WHEN 'NS' THEN 1 WHEN 'US' THEN 1000
        WHEN 'MS' THEN 1000000 WHEN 'SEC' THEN 1000000000 END) AS scale
    FROM notes WHERE tag = 'CM' AND name = 'time_metric' GROUP BY ALL
)
SELECT located.*,
    dense_rank() OVER (ORDER BY host_name, located.pid)::INTEGER - 1 AS process,
    dense_rank() OVER (ORDER BY host_name, located.pid, tid)::INTEGER - 1 AS thread,
    coalesce(own.scale, shared.scale, CASE WHEN first > 1e17 THEN 1 END, anywhere.scale, 1000)::BIGINT AS scale
FROM located
LEFT JOIN (SELECT segment, pid, max(scale) AS scale FROM units GROUP BY ALL) own USING (segment, pid)
-- A record without a pid speaks for its whole segment.
LEFT JOIN (SELECT segment, max(scale) AS scale FROM units WHERE pid IS NULL GROUP BY ALL) shared
    ON shared.segment = located.segment
LEFT JOIN (SELECT host, pid, min(scale) AS scale FROM units GROUP BY ALL) anywhere
    ON anywhere.host = located.host AND anywhere.pid = located.pid;
