-- The agents whose runs from before `recent` are read too: those with fewer than `few` runs since.
SET VARIABLE small = (
    SELECT list(agent) FROM (
        SELECT hash(service, agent, environment) AS agent FROM drift_selected
        WHERE start_time >= getvariable('recent')::TIMESTAMP AND start_time < getvariable('until')
        GROUP BY ALL HAVING count(*) < getvariable('few')::BIGINT
    )
);
