-- For each comparison and side, the runs left out because another run of their conversation was counted.
SELECT look, coalesce(side, (slot >= window_start)::INTEGER), sum(runs)::BIGINT
FROM drift_comparisons JOIN drift_folded USING (service, agent, environment)
WHERE side IS NOT NULL OR (slot >= if(pinned, window_start, baseline_start) AND slot < window_end)
GROUP BY ALL;
