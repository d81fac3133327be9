-- The latest looks of a service, an agent and a range of time that met new questions.
-- $environments is a list, or NULL for all.
WITH looks AS (
    SELECT
        row_number() OVER (ORDER BY window_end DESC, service, agent, environment) AS place,
        service, agent, environment, window_start, window_end,
        new_questions ->> 'message' AS message, (new_questions -> 'examples')::VARCHAR[] AS examples
    FROM drift_looks
    WHERE new_questions IS NOT NULL AND window_end > $since AND window_start < $until
        AND named(service) = coalesce($service::VARCHAR, named(service))
        AND named(agent) = coalesce($agent::VARCHAR, named(agent))
        AND coalesce(list_contains($environments::VARCHAR[], named(environment)), true)
)
SELECT * EXCLUDE (place) FROM looks WHERE place <= $most ORDER BY place
