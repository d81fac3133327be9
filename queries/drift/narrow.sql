-- A saved baseline's rows, less those that the filter leaves out. A parameter that is NULL leaves out none.
DELETE FROM drift_tally
WHERE side = 0 AND (
    coalesce(nullif(service, ''), $no_name) <> $service::VARCHAR
    OR coalesce(nullif(agent, ''), $no_name) <> $agent::VARCHAR
    OR coalesce(nullif(intent, ''), $no_name) <> $intent::VARCHAR
    OR NOT list_contains($environments::VARCHAR[], coalesce(nullif(environment, ''), $no_name))
)
