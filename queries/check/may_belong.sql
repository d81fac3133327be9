-- How many runs the filter leaves out only for a label that may be on a missing span, or that was masked.
SELECT count(*)
FROM runs
WHERE NOT ({selected})
    AND {in_service_and_time}
    AND ($agent::VARCHAR IS NULL OR coalesce(agent = $agent::VARCHAR, NOT labels_whole))
    AND ($intent::VARCHAR IS NULL OR coalesce(intent = $intent::VARCHAR, NOT labels_whole))
    AND ($environments::VARCHAR[] IS NULL OR coalesce(environment IN $environments::VARCHAR[], NOT labels_whole))
    AND ($pointers::VARCHAR[] IS NULL OR list_bool_and(list_transform(
        json_extract_string(attributes, $pointers::VARCHAR[])::VARCHAR[],
        lambda found, place: coalesce(found = '[masked]' OR list_contains(($values::VARCHAR[][])[place], found), NOT labels_whole))))
