-- What each segment holds of each thread.

INSERT INTO seen
SELECT segment, host, pid, tid, count(*) AS row_count, min(ts) AS first, max(ts) AS last,
    max(ts::UBIGINT + dur::UBIGINT)::HUGEINT AS latest,
    -- A sum is dated by its interval, which may begin long before the process.
    min(CASE WHEN NOT aggregated THEN ts END) AS born,
    max(ts::UBIGINT + CASE WHEN aggregated THEN 0 ELSE dur END::UBIGINT)::HUGEINT AS died
FROM raw WHERE kind <> 'metadata' GROUP BY ALL;
