-- The verdicts that a page shows: the stored ones, or those of a check made just now.
CREATE OR REPLACE TEMP VIEW page_verdicts AS
SELECT run_id, service, agent, start_time, contract, rank_of(verdict, severity) AS rank
FROM {verdicts} WHERE in_traffic(service, agent, intent) AND in_range(start_time);

CREATE OR REPLACE TEMP VIEW page_findings AS
SELECT run_id, start_time, contract, rule, rank_of(verdict, severity) AS rank, coalesce(cause, message) AS cause, message
FROM {findings} WHERE in_traffic(service, agent, intent) AND in_range(start_time);
