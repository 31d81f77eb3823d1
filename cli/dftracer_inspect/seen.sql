-- What each segment holds of each thread.

INSERT INTO seen
SELECT segment, host, pid, tid, sum(row_count), min(first), max(last), max(latest), min(born), max(died)
FROM (
    SELECT segment, host, pid, tid, 1 AS row_count, ts AS first, ts AS last,
        ts::UBIGINT + dur::UBIGINT AS latest,
        -- A sum is dated by its interval, which may begin long before the process.
        CASE WHEN NOT aggregated THEN ts END AS born,
        CASE WHEN aggregated THEN ts::UBIGINT ELSE latest END AS died
    FROM stored WHERE kind <> 'metadata'
    UNION ALL SELECT segment, host, pid, tid, row_count, first, last, latest, first, latest FROM series_totals)
GROUP BY ALL;
