-- The calls of MPI and HDF5, and what lies beneath them. docs/parallel-io.md describes the tables.
-- levels.py makes them once the window is known.

-- DFTracer also records the calls that a library makes of itself. Time counts in the outermost.
CREATE TABLE placed_calls AS
SELECT * EXCLUDE (reach), CASE WHEN aggregated THEN duration
    ELSE greatest(0, finish - greatest(start, reach)) END AS counted
FROM (SELECT *, max(finish) OVER (PARTITION BY thread, level, aggregated ORDER BY start, finish DESC
          ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS reach
      FROM library_records WHERE level <> 'mpi');

CREATE MACRO outermost(wanted) AS TABLE
SELECT thread, start, max(finish) AS finish, arg_max(place, finish) AS place FROM placed_calls
WHERE level = wanted AND NOT aggregated AND counted > 0 GROUP BY thread, start;

-- Rounding can push a call's end just past that of the call around it, so its middle decides.
CREATE MACRO enclosed(source) AS TABLE
SELECT inner_call.* EXCLUDE (middle),
    CASE WHEN middle <= hdf5.finish THEN hdf5.place END AS hdf5_call,
    CASE WHEN middle <= mpiio.finish THEN mpiio.place END AS mpiio_call
FROM (SELECT *, CASE WHEN NOT aggregated THEN start + duration // 2 END AS middle
      FROM query_table(source)) inner_call
ASOF LEFT JOIN outermost('hdf5') hdf5 ON hdf5.thread = inner_call.thread AND hdf5.start <= middle
ASOF LEFT JOIN outermost('mpiio') mpiio ON mpiio.thread = inner_call.thread AND mpiio.start <= middle;

-- DFTracer's library calls may name no file, and any of that process's files may then be theirs.
CREATE VIEW nearby_calls AS
SELECT place, process, thread, file, op::VARCHAR AS op, name_id, start, finish, duration, calls,
    aggregated, size, ret,
    name_id IN (SELECT name_id FROM names WHERE name = 'fcntl')
        AND integer_arg(args, 'cmd') IN (6, 7, 37, 38) AS is_lock
FROM records WHERE kind = 'io' AND op IS NOT NULL AND file >= 0 AND file NOT IN (SELECT file FROM files WHERE apart IS NOT NULL)
    AND (hash(process, file) IN (SELECT hash(process, file) FROM placed_calls)
        OR process IN (SELECT process FROM placed_calls WHERE file IS NULL AND is_transfer));
CREATE TABLE placed_posix AS FROM enclosed('nearby_calls');

CREATE TABLE library_files AS
SELECT process, file, bool_or(level = 'hdf5') AS has_hdf5, bool_or(level = 'mpiio') AS has_mpiio
FROM (SELECT process, file, level FROM placed_calls WHERE file IS NOT NULL
      UNION ALL
      SELECT posix.process, posix.file, level
      FROM (SELECT process, file, unnest([hdf5_call, mpiio_call]) AS place FROM placed_posix
            WHERE op IN ('read', 'write')) posix
      JOIN (SELECT place, level FROM placed_calls WHERE file IS NULL) USING (place))
GROUP BY ALL;

-- A library also works outside its recorded calls, as when it flushes a cache or writes from a
-- thread of its own. So all calls on its file count, unless the program opened that file itself.
CREATE TABLE posix_beneath AS
WITH opens AS (
    SELECT process, file, start, bool_and(coalesce(hdf5_call, mpiio_call) IS NULL) AS is_plain
    FROM placed_posix WHERE NOT aggregated AND ret >= 0
        AND name_id IN (SELECT name_id FROM names WHERE op = 'metadata' AND contains(name, 'open'))
    GROUP BY ALL)
SELECT posix.*, has_hdf5, has_mpiio
FROM placed_posix posix JOIN library_files USING (process, file)
ASOF LEFT JOIN opens ON opens.process = posix.process AND opens.file = posix.file
    AND opens.start <= posix.start
WHERE coalesce(hdf5_call, mpiio_call) IS NOT NULL OR aggregated OR NOT coalesce(is_plain, false);
DROP TABLE placed_posix;

-- Each call with the POSIX calls inside it. One without a file takes theirs, or its process's only one.
CREATE TABLE level_calls AS
WITH beneath AS (
    SELECT around AS place, arg_max(file, (coalesce(size, -1), -file)) AS posix_file, count(*) AS posix_calls,
        sum(duration) AS posix_ns, count(*) FILTER (op = 'read') AS posix_reads,
        count(*) FILTER (op = 'write') AS posix_writes,
        sum(size) FILTER (op = 'read') AS posix_bytes_read,
        sum(size) FILTER (op = 'write') AS posix_bytes_written
    FROM (SELECT *, unnest([hdf5_call, mpiio_call]) AS around FROM posix_beneath)
    WHERE around IS NOT NULL GROUP BY around
), sole AS (
    SELECT process, min(file) AS sole_file FROM library_files GROUP BY process HAVING count(*) = 1
)
SELECT placed.* EXCLUDE (mpiio_call) REPLACE (coalesce(file, posix_file, sole_file) AS file,
        CASE WHEN level = 'mpiio' THEN hdf5_call END AS hdf5_call),
    CASE WHEN NOT aggregated THEN coalesce(COLUMNS('^posix_(calls|ns|reads|writes|bytes_.*)$'), 0)::BIGINT END
        AS 'posix_\1'
FROM enclosed('placed_calls') placed LEFT JOIN beneath USING (place) LEFT JOIN sole USING (process);
DROP TABLE placed_calls;

-- The three levels alike. `above` is the level that a call serves, and `below` the one that serves it.
CREATE VIEW leveled AS
SELECT level, process, file, start, finish, counted, calls, aggregated, bytes,
    CASE WHEN is_transfer THEN direction END AS direction,
    CASE WHEN level = 'mpiio' AND (has_hdf5 OR hdf5_call IS NOT NULL) THEN 'hdf5' END AS above,
    CASE WHEN level = 'hdf5' AND coalesce(has_mpiio, process IN (SELECT process FROM library_files
        WHERE has_hdf5 AND has_mpiio)) THEN 'mpiio' ELSE 'posix' END AS below,
    CASE WHEN hdf5_call IS NOT NULL THEN 'hdf5' END AS inside
FROM level_calls LEFT JOIN library_files USING (process, file)
UNION ALL
SELECT 'posix', process, file, start, finish, duration, calls, aggregated, size,
    CASE WHEN op IN ('read', 'write') THEN op END,
    CASE WHEN has_mpiio THEN 'mpiio' ELSE 'hdf5' END, NULL,
    CASE WHEN mpiio_call IS NOT NULL THEN 'mpiio' WHEN hdf5_call IS NOT NULL THEN 'hdf5' END
FROM posix_beneath;

-- The public table.
CREATE VIEW library_calls AS
SELECT host, pid, tid, mpi_rank AS rank, level, name, direction, path AS file, dataset, bytes,
    collective, nonblocking, (start - zero) / 1e9 AS time, start AS ts_ns, duration AS dur_ns, calls,
    posix_calls, posix_ns, posix_bytes_read, posix_bytes_written, args
FROM level_calls JOIN processes USING (process) LEFT JOIN files USING (file), span;
