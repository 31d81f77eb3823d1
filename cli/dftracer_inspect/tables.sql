-- Resolves files and processes, and defines the views that every command reads.

-- There may be millions of files, and DuckDB cannot move every step of a query to disk. So these
-- steps group and join by numbers, and only one has the paths.
CREATE TABLE file_notes AS
SELECT text_key, name, key_of(value) AS file, md5_number_lower(name) AS path_key
FROM file_note_texts WHERE tag = 'FH' AND name IS NOT NULL;

CREATE TABLE noted_mounts AS
SELECT row_number() OVER (ORDER BY mount, fstype)::INTEGER AS noted_mount, *
FROM (SELECT DISTINCT value AS mount, fstype FROM file_note_texts WHERE tag = 'FM' AND value IS NOT NULL);

CREATE TABLE noted AS
SELECT text_key, file, path_key, NULL::INTEGER AS noted_mount FROM file_notes UNION ALL
SELECT text_key, key_of(name), NULL, noted_mount FROM file_note_texts texts JOIN noted_mounts known
    ON known.mount = value AND known.fstype IS NOT DISTINCT FROM texts.fstype
WHERE tag = 'FM' AND name IS NOT NULL;
DROP TABLE file_note_texts;

CREATE TABLE named AS
SELECT file AS key, min(path_key) AS least_path, max(path_key) AS most_path, min(noted_mount) AS noted_mount
FROM noted GROUP BY file;

-- One hash may name different files in different traces. Each segment then keeps its own meaning.
CREATE TABLE ambiguous AS SELECT key AS file FROM named WHERE least_path <> most_path;
CREATE MACRO file_key_of(hashed, segment) AS
    CASE WHEN hashed IN (FROM ambiguous) THEN hash(hashed, segment) ELSE hashed END;

INSERT INTO named
SELECT hash(file, segment), min(path_key), max(path_key), min(noted_mount)
FROM file_note_uses JOIN (FROM noted SEMI JOIN ambiguous USING (file)) USING (text_key) GROUP BY ALL;
DROP TABLE noted;
DROP TABLE file_note_uses;

CREATE TABLE used_keys AS
SELECT file_key_of(file, segment) AS key, file AS file_hash, bool_or(kind = 'io') AS has_io
FROM raw WHERE kind IN ('io', 'wait') AND file IS NOT NULL GROUP BY ALL;

-- A key with no name stands for its own path.
CREATE TABLE file_keys AS
SELECT key, file_hash, has_io, coalesce(least_path, key) AS path_key, least_path IS NULL AS unnamed,
    nullif(most_path, least_path) AS hidden_path, noted_mount
FROM used_keys LEFT JOIN named USING (key);
DROP TABLE used_keys;
DROP TABLE named;

CREATE TABLE path_keys AS
SELECT path_key, bool_or(has_io) AS has_io, min(noted_mount) AS noted_mount FROM file_keys GROUP BY path_key;

-- A path comes once for each record that gives it.
CREATE TABLE paths AS
SELECT name AS path, path_keys.* FROM file_notes JOIN path_keys USING (path_key) UNION ALL
SELECT printf('(unnamed file %x)', key), path_key, has_io, noted_mount FROM file_keys WHERE unnamed;

-- DFTracer records no mounts, and no tracer knows that of a file that was never open. The longest
-- known mount above the file stands in, or else its top folder. Only waits name a file without `has_io`.
CREATE TABLE files AS
WITH known AS (
    SELECT list({mount: mount, fstype: fstype, folder: rtrim(mount, '/') || '/'}
        ORDER BY length(mount) DESC, noted_mount) AS longest_first
    FROM noted_mounts SEMI JOIN (SELECT DISTINCT noted_mount FROM path_keys) USING (noted_mount)
), numbered AS (
    SELECT *, dense_rank() OVER in_order AS place FROM paths
    WINDOW in_order AS (ORDER BY path) QUALIFY row_number() OVER in_order = rank() OVER in_order
), placed AS (
    SELECT *, CASE WHEN mount IS NULL THEN
        longest_first.list_filter(lambda above: starts_with(path || '/', above.folder))[1] END AS nearest
    FROM numbered LEFT JOIN noted_mounts USING (noted_mount), known
)
SELECT place::INTEGER - 1 AS file, path, has_io,
    coalesce(mount, nearest.mount, nullif(regexp_extract(path, '^/[^/]*'), ''), '(unknown)') AS mount,
    coalesce(fstype, nearest.fstype) AS fstype, NULL::VARCHAR AS apart, path_key,
    placed.fstype IS NOT NULL AS has_own_mount
FROM placed;
DROP TABLE paths;
DROP TABLE path_keys;

CREATE TABLE mounts AS
SELECT row_number() OVER (ORDER BY mount)::INTEGER - 1 AS mount_id, mount, min(fstype) AS fstype
FROM files GROUP BY mount;

CREATE TABLE path_ids AS SELECT path_key, file, mount_id FROM files JOIN mounts USING (mount);
CREATE TABLE file_ids AS SELECT key, file_hash, file, mount_id FROM file_keys JOIN path_ids USING (path_key);
DROP TABLE path_ids;

CREATE TABLE stacks AS
SELECT key_of(value) AS stack_key, min(name) AS stack FROM notes
WHERE tag = 'SH' AND key_of(value) IN (SELECT stack_key FROM raw WHERE stack_key IS NOT NULL)
GROUP BY ALL;

CREATE TABLE lifecycle AS
SELECT process, raw.segment, spellings.name, ts * scale AS ts, scale, args
FROM raw JOIN parts USING (segment, host, pid, tid) JOIN spellings USING (name_key)
WHERE raw.kind = 'tracer';

CREATE TABLE processes AS
WITH strings AS (
    SELECT value, min(name) AS text FROM notes WHERE tag = 'SH' GROUP BY value
), lives AS (
    SELECT process,
        arg_max(args, (ts, args::VARCHAR)) FILTER (name = 'start') AS start,
        max(try(integer_arg(args, 'interval') * scale)) FILTER (name = 'start') AS period,
        -- A pid may be used again, and each of our traces has its end. DFTracer starts anew at exec.
        greatest(sign(count(*) FILTER (name = 'start')),
                 count(*) FILTER (name = 'start' AND (args ->> 'format') IS NOT NULL))
            > count(*) FILTER (name = 'end') AS unfinished,
        -- `end` repeats the sum of the `lost` events, unless one of the two is missing.
        greatest(sum(integer_arg(args, 'count')) FILTER (name = 'lost'),
                 sum(integer_arg(args, 'lost_events')) FILTER (name = 'end')) AS lost,
        min(integer_arg(args, 'rank')) FILTER (name = 'mpi') AS inline_rank,
        sum(integer_arg(args, 'count')) FILTER (name = 'unsupported') AS unsupported,
        sum(integer_arg(args, 'num_events')) FILTER (name = 'end') AS announced
    FROM lifecycle GROUP BY process
), ranks AS (
    SELECT process, min(try_cast(value AS BIGINT)) FILTER (name = 'rank') AS noted_rank,
        min(value) FILTER (name = 'job_id') AS job_id
    FROM notes JOIN parts USING (segment, pid)
    WHERE tag IN ('PR', 'CM') AND name IN ('rank', 'job_id') GROUP BY process
)
SELECT process, host_name AS host, pid, integer_arg(start, 'ppid') AS ppid,
    coalesce(noted_rank, inline_rank) AS mpi_rank, job_id, period,
    integer_arg(start, 'clock_synced') = 1 AS clock_synced,
    integer_arg(start, 'clock_error_us') AS clock_error_us,
    -- DFTracer calls a program DEFAULT when its name is the last word of the command.
    coalesce(nullif(coalesce(executable.text, start ->> 'exec'), 'DEFAULT'),
             nullif(regexp_extract(coalesce(command.text, start ->> 'cmd'), '[^/;]*$'), ''),
             'process') AS app,
    printf('%s %s:%d', app, host_name, pid) || coalesce(' rank ' || mpi_rank, '') AS label,
    start ->> 'uncovered' AS uncovered, string_split(start ->> 'layers', ',') AS layers,
    (start ->> 'format') IS NOT NULL AS from_daemon, coalesce(unfinished, false) AS unfinished,
    coalesce(lost, 0) AS lost, coalesce(unsupported, 0) AS unsupported, announced
FROM (SELECT DISTINCT process, host_name, pid FROM parts)
LEFT JOIN lives USING (process) LEFT JOIN ranks USING (process)
LEFT JOIN strings executable ON executable.value = (start ->> 'exec_hash')
LEFT JOIN strings command ON command.value = (start ->> 'cmd_hash');

-- A filter such as dftracer_view drops `start`, and then only our stdio events show whose they are.
CREATE TABLE threads AS
SELECT hash(segment, parts.host, parts.pid, tid) AS part_key, process, thread, scale,
    coalesce(list_contains(layers, 'faults'), false) AS has_faults,
    from_daemon OR process IN (SELECT process FROM parts JOIN (
        SELECT DISTINCT host, pid FROM raw WHERE our_stdio) USING (host, pid)) AS from_daemon
FROM parts JOIN processes USING (process);

CREATE TABLE names AS
SELECT row_number() OVER (ORDER BY cat, name, kind)::INTEGER - 1 AS name_id, *,
    CASE WHEN kind = 'io' THEN outer_layer_of(cat, name) END AS outer_layer,
    CASE WHEN kind <> 'io' OR outer_layer IS NOT NULL THEN NULL
        WHEN cat = 'MMAP' THEN 'fault'::op ELSE op_of(name) END AS op,
    coalesce(op IN ('read', 'write'), false) AS moves_data, cat IN ('STDIO', 'stdio') AS stdio,
    CASE WHEN outer_layer IS NOT NULL THEN outer_layer::VARCHAR::kind
        WHEN kind = 'io' AND op IS NULL THEN 'process'::kind ELSE kind END AS shown_kind
FROM spellings WHERE kind <> 'metadata';

-- Where each fault is recorded too, its time holds that of the page-in, which is then no operation.
CREATE TABLE page_in_names AS SELECT name_id FROM names WHERE op = 'fault' AND name = 'page_in';

-- plain.py adds the plain calls to `described`. They are joined once for each series.
CREATE MACRO with_thread_and_name(source) AS TABLE
SELECT lines.*, process, thread, scale, has_faults, from_daemon, name_id, name, outer_layer, op,
    moves_data, stdio, shown_kind
FROM query_table(source) lines
JOIN threads ON part_key = hash(segment, host, pid, tid) JOIN names USING (name_key);
CREATE TABLE described_series AS FROM with_thread_and_name('series');
CREATE VIEW described AS FROM with_thread_and_name('stored_raw');

-- Every event by small ids, with times in nanoseconds. The daemon records the system calls beneath
-- stdio as well, so its STDIO events are a kind apart: as I/O their bytes would count twice.
-- order.c works out the same for the plain calls.
-- A filter on `is_region`, `raw_kind`, `raw_duration` or `file_hash` is applied before the joins, unlike one on `kind` or `file`.
CREATE VIEW whole_records AS
SELECT process, thread, name_id, file_ids.file, mount_id, raw.kind = 'region' AS is_region,
    raw.kind AS raw_kind, place, is_plain, coalesce(opened_as, file_ids.file) AS opened_as, stack_key,
    raw.file AS file_hash, dur AS raw_duration,
    coalesce(id, (piece::BIGINT << 36) + place) AS sequence,
    CASE WHEN stdio AND from_daemon AND op IS NOT NULL THEN 'stdio'::kind ELSE shown_kind END AS kind,
    CASE WHEN NOT (stdio AND from_daemon OR has_faults AND op = 'fault' AND name = 'page_in')
        THEN op END AS op,
    ts * scale AS start, dur * scale AS duration, (ts + dur) * scale AS finish,
    CASE WHEN moves_data AND NOT (stdio AND from_daemon)
        THEN CASE WHEN ret < 0 THEN 0 WHEN stdio THEN stdio_bytes ELSE ret END END AS size,
    tid, id, "offset", ret, calls, aggregated, args, layer, storage_bytes, waited,
    coalesce(is_async(layer), false) AS async,
    CASE WHEN stdio AND moves_data OR outer_layer IS NOT NULL AND stdio_bytes IS NOT NULL
        THEN greatest(stdio_bytes, 0) END AS stdio_bytes
FROM (SELECT *, file_key_of(file, segment) AS file_key FROM described) raw
LEFT JOIN file_ids ON file_ids.key = file_key;

-- window.sql narrows these three. `zero` stays the start of the trace.
CREATE VIEW records AS FROM whole_records;
CREATE TABLE cut AS SELECT 0::BIGINT AS since, 9223372036854775807 AS until;
CREATE TABLE span AS
SELECT coalesce(min(born * scale), min(first * scale), 0) AS origin, origin AS zero,
    coalesce(max(died * scale), 0)::BIGINT AS latest
FROM parts;

-- Summed calls: between when they were made, and their extremes, of which the upper may be
-- unknown. DFTracer does not state its interval, but it is no longer than the least gap between two.
CREATE VIEW sums AS
WITH gaps AS (
    SELECT process, min(gap) AS gap FROM (
        SELECT process, start - lag(start) OVER (PARTITION BY process ORDER BY start) AS gap
        FROM (SELECT DISTINCT process, start FROM records WHERE aggregated))
    GROUP BY process
), lives AS (
    SELECT process, min(born * scale) AS born, max(died * scale)::BIGINT AS died, max(scale) AS scale
    FROM parts GROUP BY process
), summed AS (
    SELECT *, json_transform(args, '{"dur":"BIGINT","dur_min":"BIGINT","dur_max":"BIGINT","span":"BIGINT",
                                     "ret":"BIGINT","ret_min":"BIGINT","ret_max":"BIGINT"}') AS given
    FROM records WHERE aggregated
)
SELECT summed.* EXCLUDE (given), greatest(start, born, origin) AS since,
    -- A sum of fast MPI calls states its own span.
    greatest(since, start + least(coalesce(try(given.span * scale), period, gap), died - start)) AS until,
    CASE WHEN calls = 1 THEN duration
        ELSE greatest(0, try(coalesce(given.dur_min, given.dur) * scale)) END AS shortest,
    CASE WHEN calls = 1 THEN duration
        ELSE try(abs(coalesce(given.dur_max, given.dur)) * scale) END AS longest,
    -- fread and fwrite return items, so their extremes are not in bytes.
    CASE WHEN calls = 1 THEN size WHEN layer = 'stdio' THEN 0
        ELSE greatest(0, coalesce(given.ret_min, given.ret)) END AS smallest,
    CASE WHEN calls = 1 THEN size WHEN layer <> 'stdio' AND coalesce(given.ret_max, given.ret) > 0
        THEN coalesce(given.ret_max, given.ret) END AS largest
FROM summed JOIN gaps USING (process) JOIN lives USING (process)
JOIN (SELECT process, period FROM processes) USING (process), span;

CREATE VIEW library_records AS
SELECT place, process, thread, tid, name, file, start, finish, duration, calls, aggregated, args,
    level_of(layer, file) AS level, direction_of(name) AS direction,
    direction IS NOT NULL AND NOT ends_with(name, '_end') AS is_transfer,
    coalesce((args ->> 'unfinished') IN ('1', 'true'), false) AS unfinished,
    CASE WHEN NOT is_transfer THEN NULL WHEN unfinished OR (args ->> 'failed') IS NOT NULL THEN 0
        ELSE stdio_bytes END AS bytes,
    is_collective(name, args) AS collective, args ->> 'dataset' AS dataset,
    regexp_matches(name, '^MPI_File_(i(read|write)|.*_begin)|^H5.*_async') AS nonblocking
FROM records JOIN (SELECT name_id, name FROM names) USING (name_id) WHERE is_library(layer);

-- runs.py fills it.
CREATE TABLE runs (run INTEGER, since BIGINT, until BIGINT);

-- The public table: docs/inspect.md describes it.
CREATE VIEW events AS
SELECT processes.host, pid, tid, app, records.kind::VARCHAR AS kind, cat, name,
    records.op::VARCHAR AS op, files.path AS file, files.mount, size, "offset", ret,
    (start - zero) / 1e9 AS time, start // 1000 AS ts, duration / 1e3 AS dur, start AS ts_ns,
    duration AS dur_ns, calls, id, args,
    CASE WHEN records.kind <> 'process' THEN layer::VARCHAR END AS layer, storage_bytes, stack,
    final.path AS final_file,
    CASE WHEN (SELECT count(*) FROM runs) = 1 THEN 1
        ELSE len(list_filter((SELECT list(since ORDER BY since) FROM runs)[2:], lambda since: since <= start)) + 1
        END::INTEGER AS run,
    CASE WHEN is_call(records.kind) THEN level_of(layer, records.file) END AS level,
    CASE WHEN outer_layer IS NOT NULL THEN direction_of(name) WHEN moves_data THEN names.op::VARCHAR
        END AS direction,
    CASE WHEN layer <> 'mpi' THEN coalesce(size, stdio_bytes) END AS bytes,
    CASE WHEN layer = 'hdf5' THEN args ->> 'dataset' END AS dataset,
    waited
FROM records JOIN processes USING (process) JOIN names USING (name_id)
LEFT JOIN files ON files.file = opened_as LEFT JOIN files final ON final.file = records.file
LEFT JOIN stacks USING (stack_key), span
WHERE is_call(records.kind) OR records.kind IN ('region', 'process', 'wait', 'sample');
