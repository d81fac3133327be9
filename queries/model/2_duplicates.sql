-- Step 2: find the spans that record one and the same call, as when two instrumentors are on.
-- Steps 2 and 3 run only if step 1 found a duplicate inside its original, or a possible one beside it.
-- Reads:  facts, tree, possible_duplicates
-- Writes: duplicates, one row per span of a call that has several; `kept_id` is the span that stands for the call
CREATE OR REPLACE TEMP TABLE duplicates AS
WITH
call_spans AS MATERIALIZED (
    SELECT
        id, trace, tree.kind, original, invocation, scope, start_ns, end_ns, input_tokens, args,
        coalesce(name, '') AS name, coalesce(call_id, response_id) AS given_id
    FROM tree JOIN facts USING (id)
    WHERE tree.kind IN ('llm', 'tool')
),
-- One row for each outermost span, with what it and the duplicates inside it recorded.
originals AS MATERIALIZED (
    SELECT
        original AS id, trace, call_spans.kind, list(DISTINCT call_spans.scope) AS scopes,
        arg_min(call_spans.scope, id) AS scope, arg_min(call_spans.name, id) AS name,
        min(call_spans.start_ns) AS start_ns, max(call_spans.end_ns) AS end_ns, arg_min(given_id, id) AS given_id,
        arg_min(call_spans.input_tokens, id) AS input_tokens,
        arg_min(CASE WHEN args_state = 'whole' AND call_spans.args LIKE '{%' THEN call_spans.args END, id) AS args,
        arg_min([request.name FOR request IN requests], id) AS requested_names,
        arg_min(requests[1].call_id, id) AS first_call_id
    FROM call_spans SEMI JOIN possible_duplicates USING (trace, kind) JOIN (SELECT id, args_state, requests FROM facts) USING (id)
    GROUP BY original, trace, call_spans.kind
),
-- A provider that gives two calls of one reply the same id.
ids_asked_twice AS (
    SELECT trace, request.call_id AS given_id
    FROM (SELECT id, trace, unnest(requests) AS request FROM facts SEMI JOIN possible_duplicates USING (trace))
    GROUP BY id, trace, request.call_id HAVING count(*) > 1
),
-- An id alone proves nothing: duplicates also overlap in time, and agree on all that both recorded.
candidates AS (
    SELECT
        a.id AS a, b.id AS b, least(a.start_ns, b.start_ns) AS start_ns, greatest(a.end_ns, b.end_ns) AS end_ns,
        a.scope = b.scope AS same_scope,
        hash(
            a.trace, a.kind, a.name, a.scope, b.scope, CASE WHEN a.given_id = b.given_id THEN a.given_id END,
            CASE WHEN a.args = b.args THEN a.args END, CASE WHEN a.first_call_id = b.first_call_id THEN a.first_call_id END,
            CASE WHEN a.input_tokens = b.input_tokens THEN a.input_tokens END
        ) AS evidence
    FROM originals AS a
    JOIN originals AS b ON a.trace = b.trace AND a.kind = b.kind AND a.name = b.name AND (a.scope, a.id) < (b.scope, b.id)
        AND a.start_ns <= b.end_ns AND b.start_ns <= a.end_ns
    WHERE coalesce(a.given_id = b.given_id, true)
        AND CASE
            WHEN list_has_any(a.scopes, b.scopes) THEN
                a.given_id = b.given_id AND a.start_ns = b.start_ns AND a.end_ns = b.end_ns
                AND a.args IS NOT DISTINCT FROM b.args AND a.requested_names IS NOT DISTINCT FROM b.requested_names
                AND NOT EXISTS (FROM ids_asked_twice AS twice WHERE twice.trace = a.trace AND twice.given_id = a.given_id)
            WHEN a.given_id = b.given_id THEN true
            ELSE coalesce(a.args = b.args, true) AND coalesce(a.requested_names = b.requested_names, true)
                AND coalesce(a.input_tokens = b.input_tokens, true)
                AND 2 * (least(a.end_ns, b.end_ns) - greatest(a.start_ns, b.start_ns))::HUGEINT
                    >= least(a.end_ns - a.start_ns, b.end_ns - b.start_ns)
        END
),
-- Identical calls made side by side all match one another: pair them one to one, so that two stay two.
-- A burst is a stretch of candidates with the same evidence that overlap in time.
bursts AS (
    SELECT *, sum((opens IS true)::INTEGER) OVER (PARTITION BY evidence ORDER BY start_ns, a, b) AS burst
    FROM (
        SELECT *, start_ns > max(end_ns) OVER (
            PARTITION BY evidence ORDER BY start_ns, a, b ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS opens
        FROM candidates
    )
),
pairs AS (
    SELECT a, b FROM bursts
    QUALIFY same_scope OR dense_rank() OVER (PARTITION BY evidence, burst ORDER BY a)
        = dense_rank() OVER (PARTITION BY evidence, burst ORDER BY b)
),
siblings AS (SELECT greatest(a, b) AS original, min(least(a, b)) AS earliest FROM pairs GROUP BY ALL),
calls AS (
    SELECT id, invocation, id = call_spans.original AS outermost,
        coalesce(further.earliest, siblings.earliest, call_spans.original) AS call
    FROM call_spans
    LEFT JOIN siblings USING (original)
    LEFT JOIN siblings AS further ON further.original = siblings.earliest
),
shared AS (SELECT DISTINCT call FROM calls WHERE id <> call)
-- The span that sits inside an agent stands for the call.
SELECT id, first(id) OVER (PARTITION BY call ORDER BY NOT outermost, invocation NULLS LAST, id) AS kept_id
FROM calls SEMI JOIN shared USING (call);
