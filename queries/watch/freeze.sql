-- One agent's baseline, to be kept as it is while an alert is open.
CREATE OR REPLACE TEMP TABLE drift_kept AS
SELECT * REPLACE (0 AS side) FROM drift_tally
WHERE service = $service AND agent = $agent AND environment = $environment
    AND side IS NULL AND slot >= $since AND slot < $until;
