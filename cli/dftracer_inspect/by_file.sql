-- What can be worked out for each trace file alone, once its lines are in `raw`.

-- The names that stand in events get the HH and FH records that later releases of DFTracer write.
INSERT INTO inline_notes
SELECT DISTINCT segment, tag, to_json({name: name, value: inline_hash(name)}) FROM (
    SELECT segment, unnest(['HH', 'FH']) AS tag, unnest(inline_names ->> ['$[0]', '$[1]']) AS name
    FROM (SELECT DISTINCT segment, inline_names FROM stored WHERE inline_names IS NOT NULL))
WHERE name IS NOT NULL;

INSERT INTO file_note_uses SELECT segment, digest(tag || args) FROM metadata WHERE tag IN ('FH', 'FM');

INSERT INTO file_note_texts
SELECT digest(tag || args), tag, unnest(note_of(args))
FROM (SELECT DISTINCT tag, args FROM metadata WHERE tag IN ('FH', 'FM'));

INSERT INTO notes
SELECT segment, host, pid, tid, tag, note.name, note.value
FROM (SELECT *, note_of(args) AS note FROM metadata WHERE tag NOT IN ('FH', 'FM'));
