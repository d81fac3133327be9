-- Affected runs from the window and unaffected ones from the baseline, from the strata that changed most.
-- A stratum may hold other tasks too, so paths that the other side seldom takes there come first.
WITH cells AS (
    SELECT *,
        sum(runs * side) OVER path / sum(runs * side) OVER stratum
            - sum(runs * (1 - side)) OVER path / greatest(sum(runs * (1 - side)) OVER stratum, 1) AS gain
    FROM drift_affected JOIN (SELECT profile, calls, requests FROM drift_profiles) USING (profile)
    WINDOW stratum AS (PARTITION BY finding, stratum), path AS (PARTITION BY finding, stratum, calls, requests)
)
SELECT finding, side, arg_max(example, (stratum_excess, round(if(side = 1, gain, -gain), 6), slot, example), 3) AS examples
FROM cells
WHERE affected = (side = 1)
GROUP BY finding, side;
