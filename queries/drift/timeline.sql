-- Each finding slot by slot, for its onset.
SELECT
    finding, side, slot, sum(runs)::BIGINT AS runs, sum(residual) AS residual, sum(variance) AS variance,
    min(first_seen) FILTER (affected AND stratum_excess > 0) AS first_affected
FROM drift_affected
GROUP BY finding, side, slot
ORDER BY finding, side, slot;
