-- Step 3: each comparison's rows of the tally, by side. 0 is the baseline, 1 the window.
--
-- Reads drift_comparisons(look, service, agent, environment, baseline_start, window_start, window_end, pinned, season,
-- step, origin, adopts, alpha, day). Tally rows with a side belong to it whatever their time; the rest are placed by their slot.
-- With a season, the phase says which `step` of it a slot lies in. Both are in seconds.

CREATE OR REPLACE TEMP VIEW drift_placed AS
WITH members AS (
    SELECT *, agent AS member FROM drift_comparisons
    UNION ALL
    -- A run that lost its agent span lost the agent's name too. If incomplete, it counts for the agent that adopts it.
    SELECT *, '' FROM drift_comparisons WHERE adopts
)
SELECT
    look,
    coalesce(side, (slot >= window_start)::INTEGER) AS side,
    intent,
    question,
    coalesce(floor((epoch(slot - origin) % season + season) % season / step), 0)::INTEGER AS phase,
    floor(epoch(slot - window_start) / members.day)::INTEGER AS day,
    member <> members.agent AS adopted,
    slot, profile, setup, tool_set, bindings, runs, first_seen, example
FROM members
JOIN drift_tally AS tally ON tally.service = members.service AND tally.agent = member AND tally.environment = members.environment
WHERE (side IS NOT NULL OR (slot >= if(pinned, window_start, baseline_start) AND slot < window_end))
    -- An adopted run does not count for the unnamed agent as well.
    AND (
        members.agent <> ''
        OR hash(members.service, members.environment) NOT IN (SELECT hash(service, environment) FROM drift_comparisons WHERE adopts)
        OR profile IN (SELECT profile FROM drift_profiles WHERE coalesce(calls, requests) IS NOT NULL)
    );

-- How often each side asked each question. An incomplete run may have lost its question, and is not counted.
CREATE OR REPLACE TEMP TABLE drift_asked AS
SELECT look, intent, question, sum(runs * (1 - side))::BIGINT AS n0, sum(runs * side)::BIGINT AS n1
FROM drift_placed
SEMI JOIN (FROM drift_profiles WHERE coalesce(calls, requests) IS NOT NULL) USING (profile)
SEMI JOIN (FROM drift_placed WHERE side = 1) USING (look, phase)
GROUP BY ALL;
