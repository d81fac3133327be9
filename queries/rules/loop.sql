-- Health: one agent used one tool in more than three turns running. Many calls in one turn are no loop.
-- A missing span could hide a turn that breaks the streak, so a side must be whole.
WITH candidates AS MATERIALIZED (
    SELECT unit, run_id, landed_at, requests_whole FROM (
        SELECT *, if(requests_whole, requested, executed) AS names FROM check_runs WHERE requests_whole OR calls_whole
    )
    WHERE len(names) > 3 AND len(names) - list_unique(names) >= 3
), places AS (
    -- A model call that a tool makes for itself does not break a streak.
    SELECT run_id, turn, row_number() OVER (PARTITION BY run_id ORDER BY turn) AS ordinal
    FROM llm_calls SEMI JOIN candidates USING (run_id, landed_at) WHERE NOT nested
), turns AS (
    SELECT unit, agent, name, list_sort(list_distinct(list((ordinal, turn)))) AS turns
    FROM (
        SELECT unit, run_id, agent, name, turn FROM tool_requests JOIN candidates USING (run_id, landed_at)
        WHERE requests_whole AND outcome <> 'paused'
        UNION ALL
        SELECT unit, run_id, agent, name, turn FROM tool_calls JOIN candidates USING (run_id, landed_at)
        WHERE NOT requests_whole AND NOT nested AND turn > 0
    ) JOIN places USING (run_id, turn)
    GROUP BY ALL HAVING count(*) > 3
), streaks AS (
    -- Within a streak, a turn's ordinal less its place in the list is constant.
    SELECT unit, name, count(*) AS length, min(turn[2]) AS first_turn
    FROM (SELECT unit, agent, name, unnest(turns) AS turn, generate_subscripts(turns, 1) AS place FROM turns)
    GROUP BY unit, agent, name, turn[1] - place
)
SELECT health_contract(), [unit], 'fail', format('{} was used in more than three turns running', clipped(name, 100)),
    format('{} was used in {} turns running, from turn {}', clipped(name, 100), length, first_turn)
FROM streaks WHERE length > 3
