-- Requests paired one to one with tool spans, and with the results that went back to the model.
--
-- Ids may be missing or reused and clocks may be off, so pairing goes in passes, from the most evidence to the least.
-- In each pass the nth request with a key takes the nth other item with that key. A NULL key sits the pass out.
CREATE OR REPLACE TEMP TABLE pairs AS
WITH RECURSIVE
spans_and_requests AS MATERIALIZED (
    SELECT
        run, true AS is_request, item, call_id, name, args, turn,
        NOT coalesce(server, false) AND NOT hands_off(name) AS could_differ, true AS could_hand_off
    FROM asked
    UNION ALL
    SELECT
        run, false, (nested::BIGINT << 60) + id, call_id, name, args, asking_turn,
        call_id IS NULL AND NOT nested AND handoff IS NULL AND NOT hands_off(name), handoff IS NOT NULL
    FROM turns JOIN (SELECT id, nested FROM tree) USING (id) JOIN (SELECT * EXCLUDE (kind) FROM facts) USING (id)
    WHERE kind = 'tool' AND paused IS NOT true AND name IS NOT NULL
),
-- Nearly all agree in everything with one other, and need no passes.
evident AS MATERIALIZED (
    SELECT max(item) FILTER (is_request) AS request, max(item) FILTER (NOT is_request) AS span
    FROM spans_and_requests WHERE call_id IS NOT NULL
    GROUP BY run, call_id, name, args, turn HAVING count(*) = 2 AND min(is_request) <> max(is_request)
),
doubtful AS (
    SELECT * REPLACE (comparable(args) AS args) FROM spans_and_requests
    ANTI JOIN (SELECT unnest([true, false]) AS is_request, unnest([request, span]) AS item FROM evident) USING (is_request, item)
),
answers_and_requests AS (
    SELECT run, true AS is_request, item, call_id, name, turn, true AS fresh, true AS nameless
    FROM asked SEMI JOIN answered USING (run)
    UNION ALL
    SELECT run, false, item, call_id, name, asking_turn, fresh IS NOT false, call_id IS NULL AND name IS NULL
    FROM answered
),
passes AS (
    SELECT 'span' AS game, run, is_request, item, [
        CASE WHEN call_id IS NOT NULL THEN hash(call_id, name, args, turn) END,
        CASE WHEN call_id IS NOT NULL THEN hash(call_id, name, args) END,
        CASE WHEN call_id IS NOT NULL THEN hash(call_id, name, turn) END,
        CASE WHEN call_id IS NOT NULL THEN hash(call_id, name) END,
        CASE WHEN call_id IS NOT NULL THEN hash(call_id, turn) END,  -- another tool ran than was asked for
        hash(name, args, turn),
        hash(name, turn),
        hash(name, args),
        CASE WHEN could_hand_off THEN hash(turn) END,
        CASE WHEN could_differ THEN hash(turn) END
    ] AS keys, NULL::BIGINT AS partner
    FROM doubtful
    UNION ALL
    SELECT 'answer', run, is_request, item, [
        CASE WHEN call_id IS NOT NULL THEN hash(call_id, turn) END,
        CASE WHEN call_id IS NOT NULL AND fresh THEN hash(call_id) END,
        CASE WHEN fresh THEN hash(name, turn) END,
        CASE WHEN fresh AND nameless THEN hash(turn) END
    ], NULL
    FROM answers_and_requests

    UNION ALL

    SELECT
        game, run, is_request, item, keys[2:],
        CASE WHEN keys[1] IS NOT NULL AND count(*) OVER couple = 2 THEN (sum(item) OVER couple - item)::BIGINT END
    FROM (
        SELECT *, row_number() OVER (PARTITION BY game, run, keys[1], is_request ORDER BY item) AS nth
        FROM passes
        SEMI JOIN (
            SELECT game, run FROM passes WHERE partner IS NULL GROUP BY ALL HAVING min(is_request) <> max(is_request)
        ) USING (game, run)
        WHERE partner IS NULL AND len(keys) > 0
    )
    WINDOW couple AS (PARTITION BY game, run, keys[1], nth)
)
SELECT
    item AS request,
    (max(partner) FILTER (game = 'span') & 4294967295)::INTEGER AS span,
    max(partner) FILTER (game = 'answer') AS answer
FROM (
    SELECT game, item, partner FROM passes WHERE is_request AND partner IS NOT NULL
    UNION ALL
    SELECT 'span', request, span FROM evident
)
GROUP BY item;
