-- Affected runs from the window and unaffected ones from the baseline, from the strata that changed most.
SELECT finding, side, arg_max(example, (stratum_excess, slot, example), 3) AS examples
FROM drift_affected
WHERE affected = (side = 1)
GROUP BY finding, side;
