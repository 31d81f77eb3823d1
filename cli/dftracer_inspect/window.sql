-- Cuts `records` and `span` down to the stretch of time in `cut`.
-- A call that straddles an edge is clipped, and its bytes count where it began. So does a sum.

CREATE OR REPLACE VIEW records AS
SELECT whole_records.* REPLACE (
    CASE WHEN aggregated THEN start ELSE greatest(start, since) END AS start,
    CASE WHEN aggregated THEN finish ELSE least(finish, until) END AS finish,
    CASE WHEN aggregated THEN duration ELSE least(finish, until) - greatest(start, since) END AS duration,
    CASE WHEN aggregated OR start >= since THEN size ELSE 0 * size END AS size,
    CASE WHEN aggregated OR start >= since THEN stdio_bytes ELSE 0 * stdio_bytes END AS stdio_bytes,
    CASE WHEN aggregated OR start >= since THEN storage_bytes END AS storage_bytes)
FROM whole_records, cut, span
WHERE start < until AND (greatest(start, zero) >= since OR finish > since AND NOT aggregated);

UPDATE span SET origin = since, latest = least(latest, until) FROM cut;
UPDATE files SET has_io = file IN (SELECT file FROM records WHERE raw_kind = 'io' AND file IS NOT NULL);
