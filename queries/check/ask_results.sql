-- The distinct results that Python must hold to a contract's schema. A failed call has no result to judge.
CREATE OR REPLACE TEMP TABLE check_questions AS
SELECT contract, place, name, result::VARCHAR AS value, list(unit) AS units,
    list({unit: unit, kind: 'call', place: step}) FILTER (unit < 0) AS offences
FROM calls_of('results')
WHERE error IS NOT true
GROUP BY ALL
