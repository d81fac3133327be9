-- How many runs each agent has in each slot: what pooling and seasons are decided on.
SELECT service, agent, side, slot, sum(runs)::BIGINT AS runs
FROM drift_tally
GROUP BY ALL
ORDER BY ALL;
