-- The tables that lines are read into, and the macros that classify them.
-- classes.py defines the types `kind` and `layer`, and what else follows from the daemon's tables.

CREATE TYPE phase AS ENUM ('event', 'sum', 'counter', 'metadata');
CREATE TYPE op AS ENUM ('read', 'write', 'metadata', 'sync', 'other', 'fault');

-- For the calls that only other tools record.
CREATE MACRO guessed_op_of(name) AS CASE
    WHEN regexp_matches(name, '^(__)?(p?readv?(64)?(v|v2|2)?|fread|fgets|f?getc|getchar|getw|getline|getdelim)(_unlocked)?(_chk)?$')
        OR regexp_matches(name, '^(__isoc(99|23)_)?v?f?scanf$')
        THEN 'read'
    WHEN regexp_matches(name, '^(__)?(p?writev?(64)?(v|v2|2)?|fwrite|f?puts|f?putc|putchar|putw|v?f?printf|sendfile(64)?|copy_file_range)(_unlocked|_chk)?$')
        THEN 'write'
    WHEN regexp_matches(name, 'sync|^fflush$') THEN 'sync'
    -- Calls that touch no file. The time that a parent spends in waitpid is not I/O.
    WHEN regexp_matches(name, '^(v?fork|clone3?|exec.*|_?exit.*|wait.*|kill|pipe2?|sysconf|umask|munmap|madvise|mprotect|m(un)?lock(all)?|(__)?getcwd.*)$')
        THEN NULL
    WHEN regexp_matches(name, 'open|close|creat|stat|seek|tell|access|link|dir|rename|remove|chmod|chown|utime|truncate|fcntl|^lockf|xattr|realpath|mknod|mkfifo|[gs]etpos|rewind|tmpfile')
        THEN 'metadata'
    ELSE 'other' END;

-- No row has our `exit`: it is the end of a process, however that came.
CREATE MACRO op_of(name) AS
    CASE WHEN name <> 'exit' THEN listed_op_of(name, guessed_op_of(name)) END::op;

CREATE MACRO integer_arg(args, key) AS try_cast(args ->> key AS BIGINT);

-- Hashes are kept as numbers: they are only join keys, and 1.x writes them as numbers anyway.
-- One of 16 hex digits is its own number, as in scan.c.
CREATE MACRO key_of(text) AS CASE WHEN regexp_full_match(text, '[0-9a-f]{16}')
    THEN ('0x' || text)::UBIGINT WHEN text IS NOT NULL THEN hash(text) END;

-- DuckDB's `hash` carries a difference only to later bytes of its 8-byte word, so similar texts such
-- as `layers.0.expert1` and `layers.9.expert4` often share one. Hashes as above are too random for
-- that. For other text, one of three shifts puts each byte early in a word. MD5 is far slower.
CREATE MACRO digest(text) AS CASE WHEN strlen(text) <= 8 THEN hash(text)
    WHEN text IS NOT NULL THEN hash(text, '...' || text, '......' || text) END;
CREATE MACRO name_key_of(kind, cat, name) AS hash(kind, digest(cat), digest(name));

CREATE MACRO note_of(args) AS
    json_transform(args, '{"name":"VARCHAR","value":"VARCHAR","fstype":"VARCHAR"}');

-- Histogram buckets, 1% wide. sweep.c has the same formula.
CREATE MACRO bucket(amount) AS (100 * ln(1 + amount))::SMALLINT;

-- An arg over all the calls of a record. A sum gives a value that never varied without `_sum`.
CREATE MACRO total_arg(args, key, calls) AS
    coalesce(integer_arg(args, key || '_sum'), try(integer_arg(args, key) * calls));

-- We give `bytes`. With DFTracer they follow from what each function returns, if it recorded that.
CREATE MACRO stdio_bytes_of(name, args, ret, calls) AS coalesce(total_arg(args, 'bytes', calls), CASE
    WHEN regexp_matches(name, 'fread|fwrite') THEN try(total_arg(args, 'ret', calls)
        * coalesce(integer_arg(args, 'size'), integer_arg(args, 'size_max'), 1))
    WHEN regexp_matches(name, 'getc|putc') THEN calls * (coalesce(ret, 0) >= 0)::INTEGER
    WHEN name IN ('getw', 'putw') THEN try(4 * calls * (ret IS DISTINCT FROM -1)::INTEGER)
    WHEN contains(name, 'gets') THEN total_arg(args, 'ret_len', calls)
    WHEN contains(name, 'puts') THEN try(total_arg(args, 'str_len', calls) + calls * (name = 'puts')::INTEGER)
    WHEN NOT contains(name, 'scanf') THEN total_arg(args, 'ret', calls) END);

-- DFTracer gives a count and a raw datatype. One that is built into MPICH holds its size.
CREATE MACRO mpiio_bytes_of(args, ret, calls) AS coalesce(total_arg(args, 'bytes', calls), CASE
    WHEN ret = 0 AND integer_arg(args, 'datatype') >> 16 = 19456
        THEN try(total_arg(args, 'count', calls) * (integer_arg(args, 'datatype') >> 8 & 255)) END);

-- A wait for nonblocking MPI-IO names its file, and is time in MPI-IO.
CREATE MACRO level_of(layer, file) AS CASE WHEN is_async(layer) OR layer = 'syscall' THEN 'posix'
    WHEN layer = 'mpi' AND file IS NOT NULL THEN 'mpiio' ELSE layer::VARCHAR END;
CREATE MACRO direction_of(name) AS
    nullif(regexp_extract(name, '^(?:MPI_File_i?|H5[AD])(read|write)', 1), '');
CREATE MACRO is_collective(name, args) AS coalesce((args ->> 'mode') = 'collective',
    regexp_matches(name, '^MPI_File_(.*_(all|ordered)|(open|close|sync|preallocate|seek_shared)$|set_[vsia])'));

-- DFTracer up to 1.0.5 names the host and the file in each event; its first release says `filename`.
-- Such a name gets a hash here, and by_file.sql makes the record that later releases write for it.
CREATE MACRO inline_file(args, interface) AS
    CASE WHEN interface IS NOT NULL THEN coalesce(args ->> 'fname', args ->> 'filename') END;
CREATE MACRO inline_hash(name) AS digest(name)::VARCHAR;

-- `dftracer_view --counters` has its own words for a sum.
CREATE MACRO usual_sum(args) AS CASE WHEN (args ->> 'sum_dur') IS NULL THEN args
  ELSE json_merge_patch(args, to_json({
    dft_cnt: args -> 'count', count: NULL, dur_sum: args -> 'sum_dur', dur_min: args -> 'min_dur',
    dur_max: args -> 'max_dur', ret_sum: args -> 'sum_ret', ret_min: args -> 'min_ret',
    ret_max: args -> 'max_ret', bytes_sum: args -> 'sum_bytes'})) END;

-- A program may choose a layer's category and names for its regions, which have a level.
CREATE MACRO is_own_event(phase_of_line, args) AS
    phase_of_line = 'event'::phase AND (args ->> 'level') IS NULL;

-- The names met so far. Later rows hold only the key.
CREATE TABLE spellings (name_key UBIGINT, kind kind, cat VARCHAR, name VARCHAR);

-- One row a line. For one that is no record, `kind` is NULL and `id` its line.
-- Times are in the process's own unit.
-- Each branch of a CASE is cast by itself, which makes it a constant instead of a lookup a row.
CREATE MACRO read_lines(paths, keep_args) AS TABLE
WITH lines AS (
    SELECT *, file_index::INTEGER AS piece,
        json_transform(args, '{"hhash":"VARCHAR","fhash":"VARCHAR","ret":"BIGINT",
                               "offset":"BIGINT","via":"VARCHAR","storage_bytes":"BIGINT",
                               "filter_uncertain":"BOOLEAN","unfinished":"BOOLEAN",
                               "stack_hash":"VARCHAR","waited":"BIGINT"}') AS common,
        CASE WHEN (ph = 'X' OR ph = '1') AND id IS NOT NULL THEN 'event'::phase
            -- dftracer_aggregator can write its sums as events.
            WHEN ph IN ('X', '1') THEN
                CASE WHEN (args ->> 'dft_cnt') IS NULL THEN 'event'::phase ELSE 'sum'::phase END
            WHEN ph IN ('M', '4') THEN 'metadata'::phase
            -- We and DFTracer 2.0 mark sums as counters.
            WHEN ph IN ('A', '3') OR ph = 'C' AND coalesce(
                args ->> 'dur_sum', args ->> 'dft_cnt', args ->> 'dur') IS NOT NULL THEN 'sum'::phase
            WHEN ph IN ('C', '2') THEN CASE WHEN (args ->> 'sum_dur') IS NULL
                THEN 'counter'::phase ELSE 'sum'::phase END END AS phase,
        CASE WHEN cat = 'POSIX' OR cat = 'posix' THEN 'syscall'::layer
            WHEN cat IN ('STDIO', 'stdio') THEN 'stdio'::layer
            WHEN cat = 'MMAP' AND name IN ('major_fault', 'minor_fault') THEN 'mmap'::layer
            WHEN cat = 'MMAP' AND name = 'page_in' AND (args ->> 'level') IS NULL THEN 'mmap'::layer
            -- A program may choose a layer's category for its regions, too.
            -- Up to 2.0, DFTracer gives every event a level and a parent, and only calls a result.
            WHEN outer_layer_of(cat, name) IS NOT NULL AND ((args ->> 'level') IS NULL
                OR (args ->> 'p_idx') IS NOT NULL AND (args ->> 'ret') IS NOT NULL)
                THEN outer_layer_of(cat, name)
            END AS interface
    FROM read_json(paths, format = 'newline_delimited', ignore_errors = true, records = true,
        hive_partitioning = false,
        columns = {id: 'BIGINT', name: 'VARCHAR', cat: 'VARCHAR', pid: 'BIGINT', tid: 'BIGINT',
                   ts: 'BIGINT', dur: 'BIGINT', ph: 'VARCHAR', args: 'JSON', line: 'BIGINT'})
), alike AS (
    SELECT * REPLACE (CASE WHEN phase = 'sum'::phase THEN usual_sum(args) ELSE args END AS args)
    FROM lines
), typed AS (
    SELECT *, phase = 'sum'::phase AS aggregated,
        CASE phase WHEN 'event'::phase THEN dur WHEN 'sum'::phase
            THEN coalesce(integer_arg(args, 'dur_sum'),
                          try(integer_arg(args, 'dur') * coalesce(integer_arg(args, 'dft_cnt'), 1)), 0)
            ELSE 0 END AS duration,
        CASE WHEN name IS NULL OR phase IS NULL THEN NULL
            WHEN phase = 'metadata'::phase THEN 'metadata'::kind
            WHEN pid IS NULL OR ts IS NULL OR duration IS NULL OR ts < 0 OR duration < 0 THEN NULL
            WHEN phase = 'counter'::phase THEN
                CASE WHEN cat = 'WAIT' AND name IN ('thread', 'short_sleeps', 'process')
                    THEN 'tally'::kind ELSE 'counter'::kind END
            WHEN interface IS NOT NULL THEN 'io'::kind
            WHEN cat = 'WAIT' AND name IN ('sleep', 'runnable') AND is_own_event(phase, args)
                THEN 'wait'::kind
            WHEN cat = 'SAMPLE' AND name = 'sample' AND is_own_event(phase, args) THEN 'sample'::kind
            WHEN cat IS DISTINCT FROM 'dftracer' THEN 'region'::kind
            -- A program may choose this category for its regions, too.
            WHEN name IN ('start', 'end') OR (args ->> 'level') IS NULL THEN 'tracer'::kind
            ELSE 'region'::kind END AS kind
    FROM alike
)
SELECT piece, kind, CASE WHEN kind IS NULL THEN line ELSE id END AS id, name_key,
    CASE WHEN NOT known THEN to_json([coalesce(cat, ''), name]) END AS spelling,
    CASE WHEN common.hhash IS NOT NULL THEN key_of(common.hhash)
        ELSE coalesce(key_of(inline_hash(args ->> 'hostname')), 0) END AS host,
    pid, coalesce(tid, pid) AS tid, ts, duration AS dur,
    CASE WHEN common.fhash IS NOT NULL THEN key_of(common.fhash)
        WHEN common.hhash IS NULL THEN key_of(inline_hash(inline_file(args, interface))) END AS file,
    CASE WHEN common.hhash IS NULL THEN nullif(
        to_json([args ->> 'hostname', inline_file(args, interface)]), '[null,null]') END AS inline_names,
    CASE WHEN kind <> 'region'::kind THEN key_of(common.stack_hash) END AS stack_key,
    CASE WHEN NOT aggregated THEN common."offset" END AS "offset",
    CASE WHEN aggregated
        THEN coalesce(integer_arg(args, 'storage_bytes_sum'), common.storage_bytes)
        ELSE common.storage_bytes END AS storage_bytes,
    CASE WHEN aggregated THEN integer_arg(args, 'waited_sum') ELSE common.waited END AS waited,
    CASE WHEN kind <> 'io'::kind THEN NULL
        WHEN common.via IS NULL OR interface <> 'syscall'::layer THEN interface
        WHEN is_async(common.via) THEN common.via::layer ELSE interface END AS layer,
    -- 2.0 hides the number of folded reads and writes under their own `count`.
    CASE WHEN aggregated THEN greatest(1, coalesce(integer_arg(args, 'dft_cnt'),
        CASE WHEN (args ->> 'count_sum') IS NULL THEN integer_arg(args, 'count') END))
        END AS summed,
    CASE WHEN aggregated THEN coalesce(integer_arg(args, 'ret_sum'), try(common.ret * summed),
            CASE WHEN (args ->> 'errno') IS NOT NULL THEN -1 END)
        ELSE common.ret END AS ret,
    CASE WHEN interface = 'stdio'::layer
        THEN stdio_bytes_of(name, args, common.ret, coalesce(summed, 1))
        WHEN interface = 'mpiio'::layer THEN mpiio_bytes_of(args, common.ret, coalesce(summed, 1))
        WHEN interface = outer_layer_of(cat, name)
        THEN total_arg(args, 'bytes', coalesce(summed, 1)) END AS stdio_bytes,
    CASE WHEN interface = 'stdio'::layer THEN contains(args, '"bytes') END AS our_stdio,
    CASE WHEN keep_args OR aggregated OR kind <> 'io'::kind OR common.filter_uncertain
        OR common.unfinished OR common.via IS NOT NULL AND contains(args, '"result_uncertain"')
        OR is_library(interface) OR name IN ('rename', 'flock', 'fcntl', 'lockf', 'exit')
        THEN args END AS args
FROM (SELECT *, name_key IN (SELECT s.name_key FROM spellings s) AS known
      FROM (SELECT *, name_key_of(kind, coalesce(cat, ''), name) AS name_key FROM typed));

-- Left to choose a compression, DuckDB tries them all, which takes half as long as parsing.
-- These halve the table at no cost in time. A column that holds one value throughout takes no room.
CREATE TABLE stored (
    segment BIGINT USING COMPRESSION rle, piece INTEGER USING COMPRESSION rle, host UBIGINT,
    pid BIGINT USING COMPRESSION rle, tid BIGINT USING COMPRESSION rle, kind kind,
    id BIGINT USING COMPRESSION bitpacking, name_key UBIGINT USING COMPRESSION rle, spelling JSON,
    ts BIGINT USING COMPRESSION bitpacking, dur BIGINT USING COMPRESSION bitpacking,
    file UBIGINT USING COMPRESSION rle, layer layer, "offset" BIGINT USING COMPRESSION bitpacking,
    ret BIGINT USING COMPRESSION bitpacking, summed BIGINT,
    stdio_bytes BIGINT, our_stdio BOOLEAN, storage_bytes BIGINT, inline_names JSON, args JSON,
    stack_key UBIGINT, opened_as INTEGER, waited BIGINT,
    aggregated AS (summed IS NOT NULL), calls AS (coalesce(summed, 1)));

-- Every line. plain.py adds the plain calls, which are in no table and have no `place`.
CREATE VIEW stored_raw AS SELECT *, rowid AS place, false AS is_plain FROM stored;
CREATE VIEW raw AS FROM stored_raw;

CREATE TABLE series (series UINTEGER, segment BIGINT, host UBIGINT, pid BIGINT, tid BIGINT,
    name_key UBIGINT, layer layer, has_file BOOLEAN, has_stack_key BOOLEAN, has_offset BOOLEAN,
    has_ret BOOLEAN, has_storage_bytes BOOLEAN, has_waited BOOLEAN);
-- plain.py replaces this too. It spares the queries that only count a join for each call.
CREATE VIEW series_totals AS
SELECT *, 0::BIGINT AS row_count, 0::BIGINT AS first, 0::BIGINT AS last, 0::UBIGINT AS latest
FROM series;

-- What scanner.py knows of each shape of line.
CREATE TABLE shapes (shape INTEGER, name_key UBIGINT, kind kind, layer layer, our_stdio BOOLEAN,
    cat VARCHAR, name VARCHAR);

-- Every process repeats the FH and FM records of the files that it uses, so a text has a key.
CREATE TABLE file_note_uses (segment BIGINT USING COMPRESSION rle, text_key UBIGINT);
CREATE TABLE file_note_texts (text_key UBIGINT, tag VARCHAR, name VARCHAR, value VARCHAR, fstype VARCHAR);
CREATE TABLE notes (segment BIGINT, host UBIGINT, pid BIGINT, tid BIGINT, tag VARCHAR, name VARCHAR,
    value VARCHAR);
CREATE TABLE seen (segment BIGINT, host UBIGINT, pid BIGINT, tid BIGINT, row_count BIGINT, first BIGINT,
    last BIGINT, latest HUGEINT, born BIGINT, died HUGEINT);
CREATE TABLE inline_notes (segment BIGINT, tag VARCHAR, args JSON);

CREATE VIEW metadata AS
SELECT segment, host, pid, tid, spellings.name AS tag, args
FROM stored JOIN spellings USING (name_key) WHERE stored.kind = 'metadata'
UNION ALL BY NAME FROM inline_notes;
