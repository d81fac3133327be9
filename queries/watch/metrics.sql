-- Every verdict gets a row, so that a rate of failures is 0 and not absent.
SELECT coalesce(service, ''), coalesce(agent, ''), contract, wanted,
    coalesce(sum(runs) FILTER (verdict = wanted), 0), coalesce(sum(recent) FILTER (verdict = wanted), 0)
FROM (
    SELECT service, agent, contract, verdict, count(*) AS runs, count(*) FILTER (start_time BETWEEN $recent AND $settled) AS recent
    FROM verdicts GROUP BY ALL
), unnest(['pass', 'fail', 'unknown', 'waived']) AS t(wanted)
GROUP BY ALL
ORDER BY ALL;
