-- The distinct arguments that Python must hold to a contract's schema.
CREATE OR REPLACE TEMP TABLE check_questions AS
SELECT contract, place, name, args::VARCHAR AS value, args_state AS state, list(unit) AS units,
    list({unit: unit, kind: 'call', place: step}) FILTER (unit < 0) AS offences
FROM calls_of('args')
GROUP BY ALL
