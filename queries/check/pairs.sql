-- Evaluates `when`, for the contracts whose input pattern is $input (NULL: those that have none), so that the pattern
-- is compiled once. A contract applies to a conversation if it applies to any of its runs.
--
-- A label that a run lacks is not its label, unless it may be on a span that is missing.
-- $members is a table of units and their runs, and $contracts the numbers of the contracts to try.
WITH candidates AS NOT MATERIALIZED (
    SELECT unit, unit < 0 AS is_conversation, service, agent, intent, model, labels_whole, input, attributes
    FROM query_table($members::VARCHAR) JOIN runs ON runs.rowid = run_row
), labelled AS (
    -- Labels repeat, so each distinct set meets the contracts once.
    SELECT labels.*, contract, attributes AS wanted,
        (services IS NULL OR coalesce(list_contains(services, service), if(labels_whole, false, NULL)))
        AND (agents IS NULL OR coalesce(list_contains(agents, agent), if(labels_whole, false, NULL)))
        AND (intents IS NULL OR coalesce(list_contains(intents, intent), if(labels_whole, false, NULL)))
        AND (models IS NULL OR list_bool_or(list_transform(models, lambda wanted: model LIKE wanted ESCAPE '\'))) AS labels_fit
    FROM (SELECT DISTINCT is_conversation, service, agent, intent, model, labels_whole FROM candidates) AS labels
    JOIN check_contracts ON is_conversation = (scope = 'conversation')
    WHERE list_contains($contracts::INTEGER[], contract) AND input IS NOT DISTINCT FROM $input::VARCHAR AND labels_fit IS NOT false
), judged AS (
    SELECT contract, unit, labels_fit,
        CASE WHEN wanted IS NOT NULL THEN list_transform(wanted, lambda pair: CASE
            WHEN json_extract(attributes, pair.pointer)::VARCHAR = '"[masked]"' THEN NULL
            ELSE coalesce(json_extract(attributes, pair.pointer)::VARCHAR IN pair.spellings, if(candidates.labels_whole, false, NULL))
        END) END AS each_attribute,
        CASE
            WHEN wanted IS NULL THEN true
            WHEN list_contains(each_attribute, false) THEN false
            WHEN list_count(each_attribute) = len(wanted) THEN true
        END AS attributes_fit,
        CASE
            WHEN $input::VARCHAR IS NULL OR regexp_matches(input, $input::VARCHAR) THEN true
            WHEN NOT has_marks(input) THEN false
        END AS input_fits
    FROM candidates JOIN labelled
        ON candidates.is_conversation = labelled.is_conversation AND candidates.labels_whole = labelled.labels_whole
        AND candidates.service IS NOT DISTINCT FROM labelled.service
        AND candidates.agent IS NOT DISTINCT FROM labelled.agent
        AND candidates.intent IS NOT DISTINCT FROM labelled.intent
        AND candidates.model IS NOT DISTINCT FROM labelled.model
)
SELECT contract, unit, bool_or((labels_fit AND attributes_fit AND input_fits) IS true)
FROM judged
WHERE (attributes_fit AND input_fits) IS NOT false
GROUP BY contract, unit
