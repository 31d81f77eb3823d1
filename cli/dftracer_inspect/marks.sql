-- Finds the regions that mark each trainer's steps, and those that hold its work.
-- Needs `roles`, and `markers`: the names of the former.

CREATE TABLE work_regions AS
SELECT process, thread, start, finish, role
FROM records JOIN (FROM roles WHERE role IN ('compute', 'comm', 'checkpoint', 'update')) USING (name_id)
WHERE is_region AND NOT aggregated;

-- `loader` tells zipped loaders apart. The loops of `iter` have no such tag, but count alike.
CREATE TABLE marked AS
SELECT process, thread, tid, start, finish, args, role, preference,
    flag_arg(args, 'exhausted') OR role <> 'step' AND flag_arg(args, 'unfinished') AS exhausted,
    coalesce(integer_arg(args, 'loader'),
        row_number() OVER (PARTITION BY thread, streak ORDER BY start, finish)) AS loader
FROM (
    SELECT *, count(*) FILTER (alike IS NOT true) OVER (PARTITION BY thread ORDER BY start, finish
        ROWS UNBOUNDED PRECEDING) AS streak
    FROM (SELECT process, thread, tid, start, finish, args, role, preference,
              integer_arg(args, 'count') = lag(integer_arg(args, 'count'))
                  OVER (PARTITION BY thread ORDER BY start, finish) AS alike
          FROM records JOIN markers USING (process, name_id) JOIN roles USING (name_id)
          WHERE is_region AND NOT aggregated))
-- One loader may draw from another.
QUALIFY role = 'step' OR finish >= coalesce(max(finish) OVER (PARTITION BY thread
    ORDER BY start, finish DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), finish)
    OR start = finish;

-- A side thread that fetches and does no work prefetches, for the thread that does most of it.
-- Where no work is marked at all, only PyTorch's own mark may be in a thread that nobody waits for.
CREATE TABLE prefetchers AS
WITH working AS (
    SELECT process, thread, role, count(*) AS count FROM work_regions
    WHERE role IN ('compute', 'update') GROUP BY ALL
), trainers AS (
    SELECT process, thread AS trainer, role FROM working
    QUALIFY row_number() OVER (PARTITION BY process ORDER BY role, count DESC, thread) = 1
)
SELECT DISTINCT process, thread, trainer, trainers.role
FROM (SELECT DISTINCT process, thread, preference FROM marked WHERE role = 'wait')
SEMI JOIN (FROM thread_ids WHERE tid <> pid) USING (thread)
ANTI JOIN working USING (thread) LEFT JOIN trainers USING (process)
WHERE trainer IS NOT NULL OR preference = 2;

-- The trainer takes the batches in order, and waits for each from the end of its work on the last.
CREATE TABLE handed_over AS
WITH batches AS (
    SELECT trainer, start, finish, args,
        row_number() OVER (PARTITION BY trainer ORDER BY finish) AS nth,
        count(*) OVER (PARTITION BY trainer) AS batches
    FROM marked JOIN prefetchers USING (thread)
    WHERE NOT exhausted AND trainer IS NOT NULL AND trainer NOT IN (SELECT thread FROM marked)
), outermost AS (
    SELECT trainer, start, finish FROM work_regions
    JOIN (SELECT DISTINCT trainer, trainer AS thread, role FROM prefetchers) USING (thread, role)
    QUALIFY finish > coalesce(max(finish) OVER (PARTITION BY trainer ORDER BY start, finish DESC
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), 0)
), work AS (
    SELECT trainer, (place - 1) // round(regions / batches)::BIGINT + 1 AS nth,
        min(start) AS began, max(finish) AS ended
    FROM (SELECT *, row_number() OVER (PARTITION BY trainer ORDER BY start) AS place,
              count(*) OVER (PARTITION BY trainer) AS regions FROM outermost)
    JOIN (SELECT DISTINCT trainer, batches FROM batches) USING (trainer)
    WHERE 3 * regions > 2 * batches GROUP BY ALL
)
SELECT process, trainer AS thread, tid, args, finish AS ready, began,
    least(began, greatest(start, lag(ended) OVER (PARTITION BY trainer ORDER BY nth))) AS start
FROM batches JOIN work USING (trainer, nth) JOIN thread_ids ON thread = trainer;

CREATE TABLE marks AS
SELECT process, thread, tid, start, finish, args, marked.role, exhausted, loader,
    prefetchers.thread IS NULL AS waited
FROM marked LEFT JOIN prefetchers USING (process, thread)
WHERE trainer IS NULL OR trainer NOT IN (SELECT thread FROM marked UNION SELECT thread FROM handed_over)
UNION ALL
SELECT process, thread, tid, start, greatest(start, least(ready, began)), args, 'wait', false, 0, true
FROM handed_over;
