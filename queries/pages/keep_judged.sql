-- Keeps the outcome of the last check, whose own views are slow to read often and last only until the next.
CREATE OR REPLACE TEMP TABLE page_judged AS FROM check_results;
CREATE OR REPLACE TEMP TABLE page_found AS FROM check_findings;
