-- The verdicts that a page shows: the stored ones that still hold, and for the rest those judged just now.
-- pages/verdicts.py puts conditions in place of the words in braces.

CREATE OR REPLACE TEMP MACRO shown() AS getvariable('shown');

-- Rows of a stored table and of its twin. `inside` is false for a conversation whose last run is beyond the scope.
-- `whole` is false where the run lacks the verdicts of other contracts.
CREATE OR REPLACE TEMP MACRO shown_rows(stored_table, judged_table) AS TABLE
SELECT *, true AS stored, true AS inside, NOT (shown()).unstored OR start_time >= (shown()).judged_since AS whole
FROM query_table(stored_table)
WHERE list_contains((shown()).stored, contract) AND in_traffic(service, agent, intent) AND in_range(start_time)
    AND {unchanged} AND {where}
UNION ALL BY NAME
SELECT *, true AS stored, false AS inside, false AS whole
FROM query_table(stored_table)
WHERE len((shown()).conversations) > 0 AND list_contains((shown()).conversations, contract) AND list_contains((shown()).stored, contract)
    AND start_time >= (page()).since AND run_id IN (SELECT run_id FROM page_outside) AND {unchanged}
UNION ALL BY NAME
SELECT *, false AS stored, run_id NOT IN (SELECT run_id FROM page_outside) AS inside, NOT (shown()).unloaded AS whole
FROM query_table(judged_table)
WHERE (NOT list_contains((shown()).stored, contract) OR NOT {unchanged}) AND (in_range(start_time) OR NOT inside);

CREATE OR REPLACE TEMP VIEW page_verdicts AS
SELECT run_id, service, agent, start_time, contract, rank_of(verdict, severity) AS rank, stored, inside, whole
FROM shown_rows('verdicts', 'page_judged');

CREATE OR REPLACE TEMP VIEW page_findings AS
SELECT * REPLACE (coalesce(cause, message) AS cause), rank_of(verdict, severity) AS rank,
    verdict = 'fail' AND severity = 'error' AS is_error
FROM shown_rows('findings', 'page_found');

-- The verdicts that tell a run's status. While it lacks some, only a failure does.
CREATE OR REPLACE TEMP VIEW page_statuses AS
FROM page_verdicts WHERE inside AND (whole OR rank = rank_of('fail', 'error'));

-- The failures that the watch will store once their runs have settled.
CREATE OR REPLACE TEMP VIEW page_waiting AS
SELECT run_id, contract FROM page_judged
WHERE verdict = 'fail' AND severity = 'error' AND list_contains((shown()).stored, contract)
    AND run_id IN (SELECT run_id FROM page_changed WHERE is_due) AND run_id NOT IN (SELECT run_id FROM page_outside);
