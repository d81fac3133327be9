-- A run that lost its first span may have lost its environment with it. Where all the whole runs of its service name
-- the same one, it belongs to that. Otherwise nothing says whose loss it is, and it counts for none of them.
UPDATE drift_tally SET environment = sole.environment
FROM (
    SELECT service, min(environment) AS environment
    FROM drift_tally SEMI JOIN (FROM drift_profiles WHERE coalesce(calls, requests) IS NOT NULL) USING (profile)
    GROUP BY service HAVING count(DISTINCT environment) = 1
) AS sole
WHERE drift_tally.service = sole.service AND drift_tally.environment = '' AND sole.environment <> ''
    AND profile IN (SELECT profile FROM drift_profiles WHERE coalesce(calls, requests) IS NULL);
