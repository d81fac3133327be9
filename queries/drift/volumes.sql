-- How many runs each agent has in each slot: what pooling and seasons are decided on.
SELECT service, agent, environment, side, slot, sum(runs)::BIGINT AS runs
FROM drift_tally
-- Incomplete runs that name no agent are adopted by one that is named, if their service has any there: see cells.sql.
WHERE agent <> ''
    OR hash(service, environment) NOT IN (SELECT hash(service, environment) FROM drift_tally WHERE agent <> '')
    OR profile IN (SELECT profile FROM drift_profiles WHERE coalesce(calls, requests) IS NOT NULL)
GROUP BY ALL
ORDER BY ALL;
