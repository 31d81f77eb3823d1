-- Marks the files that are not the job's data: Python's own, and those that stand for shared memory.

CREATE TABLE python_homes AS
SELECT DISTINCT regexp_extract(name,
    '^(.+?)/(bin/(python[0-9.]*(_pth)?|pybuilddir\.txt)$|lib(64)?/python[23]|pyvenv\.cfg$)', 1) AS home
FROM (SELECT path AS name FROM files UNION ALL SELECT name FROM notes WHERE tag = 'SH')
WHERE starts_with(name, '/') AND contains(name, '/py') AND home <> '';

UPDATE files SET apart = 'interpreter' FROM (SELECT list(home) AS homes FROM python_homes)
WHERE regexp_matches(path,
        '/(site-packages|dist-packages|__pycache__|lib(64)?/python[23][0-9.t]*(zip)?)(/|$)|\.pyc?$|/pyvenv\.cfg$')
    -- Resolving a module's path looks at every folder above it.
    OR homes.list_filter(lambda home: starts_with(home || '/', path || '/')
        OR starts_with(path, home) AND regexp_matches(path[length(home) + 1:], '^/(bin|lib|lib64)(/|$)')).len() > 0;

UPDATE files SET apart = 'shared_memory'
WHERE regexp_matches(path,
    '^/(dev|run)/shm(/(torch_|sem\.|pym-|psm_|__KMP_|nccl-|cuda\.shm|sm_segment|vader_segment|mpich_shar|ucx_shm)[^/]*)?$|/pymp-[^/]*(/|$)');

-- Each import looks at every folder on sys.path: the working one, and those that hold modules.
UPDATE files SET apart = 'interpreter'
WHERE apart IS NULL AND EXISTS (FROM python_homes) AND path IN (
        SELECT name FROM file_notes WHERE file IN (SELECT key_of(args ->> 'cwd') FROM lifecycle)
        UNION SELECT unnest([regexp_replace(path, '/[^/]*$', ''), regexp_replace(path, '/[^/]*/__init__\.py$', '')])
        FROM files WHERE ends_with(path, '.py'))
    AND file NOT IN (SELECT file FROM records
        WHERE name_id IN (SELECT name_id FROM names WHERE op = 'sync') AND file IS NOT NULL);
