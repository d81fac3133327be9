-- Step 6: pair requests one to one with tool spans and, separately, with the results that went back to the model.
-- Reads:  facts, tree, turns, asked, answered
-- Writes: pairs, one row per request that has a tool span (`span`), a result (`answer`) or both
--
-- Ids may be missing or reused and clocks may be off, so pairing goes in passes, from the most evidence to the least.
-- Each item has a list of keys, one for each pass. In a pass, the nth unpaired request with a key takes the nth
-- unpaired other item with that key. An item whose key is NULL skips the pass.
CREATE OR REPLACE TEMP TABLE pairs AS
WITH RECURSIVE
spans_and_requests AS MATERIALIZED (
    SELECT
        run, true AS is_request, item, call_id, name, args, turn,
        (server OR structured) IS NOT true AND NOT hands_off(name) AS could_differ, true AS could_hand_off
    FROM asked
    UNION ALL
    SELECT
        run, false, span_item(id, nested), call_id, name, args, asking_turn,
        call_id IS NULL AND NOT nested AND handoff IS NULL AND NOT hands_off(name), handoff IS NOT NULL
    FROM turns JOIN (SELECT id, nested FROM tree) USING (id) JOIN (SELECT * EXCLUDE (kind) FROM facts) USING (id)
    WHERE kind = 'tool' AND paused IS NOT true AND name IS NOT NULL
),
-- Nearly all agree in everything with one other, and need no passes.
exact_matches AS MATERIALIZED (
    SELECT max(item) FILTER (is_request) AS request, max(item) FILTER (NOT is_request) AS span
    FROM spans_and_requests WHERE call_id IS NOT NULL
    GROUP BY run, call_id, name, args, turn HAVING count(*) = 2 AND min(is_request) <> max(is_request)
),
unmatched AS (
    SELECT * REPLACE (comparable(args) AS args) FROM spans_and_requests
    ANTI JOIN (SELECT unnest([true, false]) AS is_request, unnest([request, span]) AS item FROM exact_matches) USING (is_request, item)
),
answers_and_requests AS (
    SELECT run, true AS is_request, item, call_id, name, turn, true AS fresh, true AS nameless
    FROM asked SEMI JOIN answered USING (run)
    UNION ALL
    SELECT run, false, item, call_id, name, asking_turn, fresh IS NOT false, call_id IS NULL AND name IS NULL
    FROM answered
),
passes AS (
    SELECT 'span' AS pairing, run, is_request, item, [
        CASE WHEN call_id IS NOT NULL THEN hash(call_id, name, args, turn) END,     -- 1. exact: id, name, arguments and turn
        CASE WHEN call_id IS NOT NULL THEN hash(call_id, name, args) END,           -- 2. exact, but the clock puts it in another turn
        CASE WHEN call_id IS NOT NULL THEN hash(call_id, name, turn) END,           -- 3. id and name, with changed arguments
        CASE WHEN call_id IS NOT NULL THEN hash(call_id, name) END,                 -- 4. id and name, with changed arguments in another turn
        CASE WHEN call_id IS NOT NULL THEN hash(call_id, turn) END,                 -- 5. id only: another tool ran than was asked for
        hash(name, args, turn),                                                     -- 6. no id: name, arguments and turn
        hash(name, turn),                                                           -- 7. no id: name and turn
        hash(name, args),                                                           -- 8. no id: name and arguments, in any turn
        hash(string_split(name, '.')[-1], turn),                                    -- 9. no id: a namespace on one side only
        CASE WHEN could_hand_off THEN hash(turn) END,                               -- 10. hand-off: its span is named otherwise than its request
        CASE WHEN could_differ THEN hash(turn) END                                  -- 11. leftover: a span with no id, and any request of its turn
    ] AS keys, NULL::BIGINT AS partner
    FROM unmatched
    UNION ALL
    SELECT 'answer', run, is_request, item, [
        CASE WHEN call_id IS NOT NULL THEN hash(call_id, turn) END,                 -- 1. id and turn
        CASE WHEN call_id IS NOT NULL AND fresh THEN hash(call_id) END,             -- 2. id, in any turn
        CASE WHEN fresh THEN hash(name, turn) END,                                  -- 3. name and turn
        CASE WHEN fresh AND nameless THEN hash(turn) END                            -- 4. position: a result with neither id nor name
    ], NULL
    FROM answers_and_requests

    UNION ALL

    -- One pass, which uses up the first key. Of two items, their sum less one is the other.
    SELECT
        pairing, run, is_request, item, keys[2:],
        CASE WHEN keys[1] IS NOT NULL AND count(*) OVER pair = 2 THEN (sum(item) OVER pair - item)::BIGINT END
    FROM (
        SELECT *, row_number() OVER (PARTITION BY pairing, run, keys[1], is_request ORDER BY item) AS nth
        FROM passes
        SEMI JOIN (
            SELECT pairing, run FROM passes WHERE partner IS NULL GROUP BY ALL HAVING min(is_request) <> max(is_request)
        ) USING (pairing, run)
        WHERE partner IS NULL AND len(keys) > 0
    )
    WINDOW pair AS (PARTITION BY pairing, run, keys[1], nth)
)
SELECT
    item AS request,
    span_of_item(max(partner) FILTER (pairing = 'span')) AS span,
    max(partner) FILTER (pairing = 'answer') AS answer
FROM (
    SELECT pairing, item, partner FROM passes WHERE is_request AND partner IS NOT NULL
    UNION ALL
    SELECT 'span', request, span FROM exact_matches
)
GROUP BY item;
