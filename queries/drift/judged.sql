-- With `compare`: each contract's verdicts on each side. Every run counts, also those that tally.sql leaves out,
-- since one failure may be a finding. The verdicts have run_id, contract, verdict and severity.
CREATE OR REPLACE TEMP TABLE drift_judged AS
SELECT
    coalesce(covered.service, '') AS service, coalesce(covered.agent, '') AS agent, covered.environment,
    (list_position(getvariable('arms')::VARCHAR[], compared) - 1)::INTEGER AS side,
    contract, verdict, severity, count(*) AS runs, min(run_id, 3) AS examples
FROM {verdicts} JOIN drift_covered AS covered USING (run_id)
WHERE list_contains(getvariable('arms')::VARCHAR[], compared)
GROUP BY ALL;
