-- Judged runs over time, each at its worst verdict. Hashes group several times faster than ids do.
WITH worst AS (
    SELECT hash(service, agent) AS who, bucket_of(start_time, $origin, $step_us)::SMALLINT AS bucket, max(rank) AS rank
    FROM page_statuses GROUP BY who, bucket, hash(run_id)
), agents AS (
    SELECT DISTINCT service, agent FROM page_runs
)
SELECT named(service) AS service, named(agent) AS agent, bucket, rank, runs
FROM (SELECT who, bucket, rank, count(*) AS runs FROM worst GROUP BY ALL) JOIN agents ON who = hash(service, agent)
