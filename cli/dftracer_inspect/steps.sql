-- Cuts each trainer's time into steps, and each step into what it was spent on.
-- Needs the tables of marks.sql and saves.sql.

INSERT INTO work_regions SELECT process, thread, start, finish, 'checkpoint' FROM saves;

CREATE TABLE body_names AS
SELECT process, body.name_id FROM markers JOIN names marker USING (name_id)
JOIN names body ON body.cat = marker.cat AND body.name <> marker.name AND body.name IN (
    regexp_replace(marker.name, '\.iter$', '.block'), regexp_replace(marker.name, '\.iter$', '.yield'));

CREATE TABLE bodies AS
SELECT thread, start, finish FROM records JOIN body_names USING (process, name_id)
WHERE is_region AND NOT aggregated;

-- The fetches that feed one step, with their time. One that is `empty` only ends the step before it.
CREATE TABLE feeds AS
WITH ordered AS (
    SELECT *, row_number() OVER in_thread AS place, lead(start) OVER in_thread AS next,
        lag(loader) OVER in_thread AS before,
        count(*) FILTER (exhausted) OVER (PARTITION BY thread, loader ORDER BY start, finish
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS pass
    FROM marks WINDOW in_thread AS (PARTITION BY thread ORDER BY start, finish)
), loaders AS (
    SELECT thread, loader, count(*) AS fetches, min(place) AS first FROM ordered GROUP BY ALL
), zipped AS (
    -- Of two loaders that mostly take turns, the one that came first begins the step.
    SELECT turns.thread, before, turns.loader
    FROM (SELECT thread, before, loader, count(*) AS turns FROM ordered WHERE role = 'wait' GROUP BY ALL) turns
    JOIN loaders follower USING (thread, loader)
    JOIN loaders leader ON (leader.thread, leader.loader) = (turns.thread, before)
    WHERE leader.first < follower.first AND turns > 1 AND 2 * turns > greatest(leader.fetches, follower.fetches)
), followed AS (
    SELECT ordered.*, coalesce(work.start < coalesce(next, work.start + 1), false) AS worked,
        row_number() OVER (PARTITION BY ordered.thread, loader, pass ORDER BY place) AS turn
    FROM ordered ASOF LEFT JOIN (FROM work_regions WHERE role IN ('compute', 'update')) work
        ON work.thread = ordered.thread AND work.start >= ordered.finish
), judged AS (
    -- A loop that stays a batch ahead fetches two at first, and works on the last once none is left.
    SELECT followed.*, zipped.loader IS NOT NULL AS zipped,
        bool_or(turn = 1 AND NOT worked) OVER in_pass AND bool_or(turn = 2 AND worked AND before = loader)
            OVER in_pass AND bool_or(exhausted AND worked) OVER in_pass AS ahead
    FROM followed LEFT JOIN zipped USING (thread, before, loader)
    WINDOW in_pass AS (PARTITION BY thread, loader, pass)
)
SELECT process, thread, tid, min(start) AS start, arg_min(finish, place) AS marked_until,
    CASE WHEN bool_and(waited) THEN sum(finish - start)::BIGINT END AS fetching,
    arg_min_null(args, place) AS args, min(role) AS role, bool_or(exhausted AND NOT coalesce(ahead, false)) AS empty
FROM (SELECT *, count(*) FILTER (NOT zipped AND NOT coalesce(ahead AND turn = 2, false))
          OVER (PARTITION BY thread ORDER BY place) AS feed FROM judged)
GROUP BY process, thread, tid, feed;

-- A step is a wait for a batch and what follows it, or a region that the program calls a step.
CREATE TABLE step_spans AS
WITH ordered AS (
    SELECT *, row_number() OVER (PARTITION BY thread ORDER BY start, marked_until) AS nth,
        coalesce(integer_arg(args, 'step'), integer_arg(args, 'count'), nth) AS step
    FROM (SELECT *, lead(start) OVER (PARTITION BY thread ORDER BY start, marked_until) AS next FROM feeds)
    WHERE NOT empty
), counted AS (
    -- With no tag for it, an epoch begins where the steps count anew.
    SELECT *, 1 + count(*) FILTER (anew) OVER (PARTITION BY thread ORDER BY nth) AS pass,
        bool_or(anew) OVER (PARTITION BY thread) AS repeats
    FROM (SELECT *, step < lag(step) OVER (PARTITION BY thread ORDER BY nth) AS anew FROM ordered)
)
SELECT process, counted.thread, tid, nth, role, counted.start, marked_until, fetching, step,
    coalesce(integer_arg(args, 'epoch'), CASE WHEN repeats THEN pass END) AS epoch,
    integer_arg(args, 'count') AS batch,
    CASE WHEN role = 'step' THEN least(marked_until, next) ELSE least(bodies.finish, next) END AS finish
FROM counted ASOF LEFT JOIN bodies
    ON bodies.thread = counted.thread AND bodies.start >= (counted.start + marked_until) // 2;

CREATE TABLE steps AS
WITH work AS (
    SELECT step.thread, nth, region.role,
        greatest(region.start, CASE WHEN step.role = 'wait' THEN marked_until END) AS since,
        least(region.finish, step.finish) AS until
    FROM work_regions region
    ASOF JOIN step_spans step ON step.thread = region.thread AND step.start <= region.start
), shares AS (
    -- Time that two regions share goes to the one that began first. An optimizer's is nobody's.
    SELECT *, greatest(0, until - greatest(since, max(until) FILTER (role <> 'update')
        OVER (PARTITION BY thread, nth ORDER BY since, until DESC, role
              ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING))) AS own
    FROM work WHERE until > since
), sums AS (
    SELECT thread, nth, sum(own) FILTER (role = 'compute') AS compute,
        sum(own) FILTER (role = 'comm') AS comm, sum(own) FILTER (role = 'checkpoint') AS checkpoint,
        min(since) FILTER (role IN ('compute', 'comm')) AS work_began, max(until) AS work_ended
    FROM shares GROUP BY ALL
)
SELECT process, thread, tid, nth, step, epoch, batch, start,
    greatest(coalesce(finish, work_ended, marked_until) - start,
             CASE WHEN finish IS NULL THEN fetching END) AS duration,
    -- A step region is taken to wait until its work begins. With no work marked, nobody knows.
    CASE WHEN role = 'step' THEN work_began - start
        WHEN fetching IS NOT NULL THEN least(fetching, duration) END AS wait,
    coalesce(compute, 0)::BIGINT AS compute, coalesce(comm, 0)::BIGINT AS comm,
    coalesce(checkpoint, 0)::BIGINT AS checkpoint,
    greatest(0, duration - coalesce(wait, 0) - coalesce(compute, 0) - coalesce(comm, 0)
        - coalesce(checkpoint, 0)) AS other
FROM step_spans LEFT JOIN sums USING (thread, nth);

CREATE VIEW unmarked_work AS
FROM steps WHERE wait IS NOT NULL AND process NOT IN (SELECT process FROM activity WHERE role = 'compute');
