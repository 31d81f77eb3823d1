-- Gives the names that stand in events the HH and FH records that later releases of DFTracer write.

INSERT INTO inline_notes
SELECT DISTINCT segment, tag, to_json({name: name, value: inline_hash(name)}) FROM (
    SELECT segment, unnest(['HH', 'FH']) AS tag, unnest(inline_names ->> ['$[0]', '$[1]']) AS name
    FROM (SELECT DISTINCT segment, inline_names FROM raw WHERE inline_names IS NOT NULL))
WHERE name IS NOT NULL;
