-- What a page covers. The other files here read these views; pages/scope.py sets the variables `page` and
-- `traffic`, and puts the condition of store/selection.py in place of the word in braces.

CREATE OR REPLACE TEMP MACRO page() AS getvariable('page');
-- A filter has to be able to ask for the runs that have no such name.
CREATE OR REPLACE TEMP MACRO named(name) AS coalesce(name, '(none)');
CREATE OR REPLACE TEMP MACRO fits(name, wanted) AS wanted IS NULL OR named(name) = wanted;
CREATE OR REPLACE TEMP MACRO in_traffic(service, agent, intent) AS
    fits(service, (page()).service) AND fits(agent, (page()).agent) AND fits(intent, (page()).intent);
CREATE OR REPLACE TEMP MACRO in_range(time) AS time >= (page()).since AND time < (page()).until;

CREATE OR REPLACE TEMP MACRO bucket_of(time, origin, step_us) AS (epoch_us(time) - epoch_us(origin)) // step_us;
-- An even sample. Without the cast the remainder would be taken in 128 bits, ten times more slowly.
CREATE OR REPLACE TEMP MACRO is_sampled(place, one_in) AS hash(place) % one_in::UBIGINT = 0;
-- A run's status is the worst of its verdicts: see STATUSES in pages/verdicts.py.
CREATE OR REPLACE TEMP MACRO rank_of(verdict, severity) AS
    CASE verdict WHEN 'pass' THEN 1 WHEN 'waived' THEN 2 WHEN 'unknown' THEN 3 ELSE if(severity = 'warning', 4, 5) END::TINYINT;

-- Does one tool follow the other directly? An empty name stands for the start, or the end.
CREATE OR REPLACE TEMP MACRO takes_step(path, source, target) AS
    CASE
        WHEN source = '' AND target = '' THEN len(path) = 0
        WHEN source = '' THEN path[1] = target
        WHEN target = '' THEN path[-1] = source
        WHEN NOT list_contains(path, target) OR NOT list_contains(path, source) THEN false
        ELSE list_bool_or(list_transform(path, lambda tool, i: tool = source AND path[i + 1] = target))
    END;

-- A run with spans missing has no path here: lost telemetry must not look like a step that was skipped.
CREATE OR REPLACE TEMP VIEW all_runs AS
SELECT rowid AS place, *,
    complete AND 'whole' IN (calls_recorded, requests_recorded) AS has_path,
    if(calls_recorded = 'whole', executed, requested) AS path
FROM runs;

CREATE OR REPLACE TEMP VIEW page_traffic AS FROM all_runs WHERE {traffic};

CREATE OR REPLACE TEMP VIEW page_runs AS FROM page_traffic WHERE in_range(start_time);
