-- How many runs each agent has in each slot: what pooling and seasons are decided on.
SELECT service, agent, side, slot, sum(runs)::BIGINT AS runs
FROM drift_tally
-- Incomplete runs that name no agent are adopted by one that is named, if their service has any: see counts.sql.
WHERE agent <> ''
    OR service NOT IN (SELECT service FROM drift_tally WHERE agent <> '')
    OR profile IN (SELECT profile FROM drift_profiles WHERE coalesce(calls, requests) IS NOT NULL)
GROUP BY ALL
ORDER BY ALL;
