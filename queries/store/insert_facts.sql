-- `size` is about how many bytes a span's facts take while its trace is derived.
INSERT INTO span_facts BY NAME
SELECT
    *, $landed_at AS landed_at,
    400 + coalesce(strlen(input), 0) + coalesce(strlen(output), 0) + coalesce(strlen(args), 0) + coalesce(strlen(result), 0)
        + coalesce(list_sum([strlen(text) FOR text IN list_concat(said, said_earlier)]), 0)
        + coalesce(list_sum([100 + coalesce(strlen(r.args), 0) + coalesce(strlen(r.result), 0) FOR r IN requests]), 0)
        + coalesce(list_sum([50 + coalesce(strlen(answer.result), 0) FOR answer IN answers]), 0) AS size
FROM incoming
