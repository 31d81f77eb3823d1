-- How files are striped. A file that was renamed has its layout under both names.

CREATE TABLE layout_notes AS
SELECT DISTINCT file, args
FROM (SELECT DISTINCT file_key_of(key_of(args ->> 'name'), segment) AS key, args
      FROM metadata WHERE tag = 'FL')
JOIN file_ids USING (key);

CREATE TABLE file_stripes (file INTEGER, start BIGINT, "end" BIGINT, stripe_size BIGINT,
    stripe_count INTEGER, pattern VARCHAR, mirror INTEGER, pool VARCHAR, targets INTEGER[]);

-- Processes may have seen a layout as it grew. The longest says most.
CREATE MACRO stripes_of_notes() AS TABLE
WITH parts AS (
    SELECT file, unnest(arg_max(components, (strlen(args), args::VARCHAR)), recursive := false) AS part
    FROM (SELECT *, json_transform(args -> 'components', '[{"start":"BIGINT","end":"BIGINT",
            "stripe_size":"BIGINT","stripe_count":"INTEGER","pattern":"VARCHAR","mirror":"INTEGER",
            "pool":"VARCHAR","targets":["INTEGER"]}]') AS components FROM layout_notes)
    WHERE components IS NOT NULL GROUP BY file
), finals AS (
    SELECT file, file AS final FROM parts UNION
    SELECT opened_as, file FROM records
    WHERE opened_as <> file AND file NOT IN (SELECT file FROM parts)
)
SELECT final, part.start, nullif(part."end", -1), part.stripe_size, part.stripe_count, part.pattern,
    coalesce(part.mirror, 0), part.pool, part.targets
FROM parts JOIN finals USING (file) WHERE part.stripe_size > 0 AND part.start >= 0;
