-- Contracts that judged runs of an agent's window and none of its pinned baseline, whose rows alone have a side.
SELECT service, agent, environment, list_sort(list(contract))
FROM (
    SELECT service, agent, environment, basis[len('verdicts of ') + 1:] AS contract
    FROM (SELECT DISTINCT service, agent, environment, side, profile FROM drift_tally)
    JOIN (SELECT profile, unnest(marks).basis AS basis FROM drift_profiles) USING (profile)
    WHERE starts_with(basis, 'verdicts of ')
    GROUP BY ALL HAVING count(side) = 0
)
GROUP BY ALL
