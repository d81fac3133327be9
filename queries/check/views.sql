-- What the rules read, and what they leave for callers. check_contracts and check_rules come from rules/plan.py.
--
-- Every file in queries/rules selects the same columns, and no row for what passes:
--   contract
--   units     the runs or conversations that have this finding
--   verdict   fail or unknown
--   cause     a sentence that is the same for like failures, by which they are grouped
--   message   the cause with this run's particulars; NULL when it has none
-- After those, it may select codes, by name. Logic reads these, never the sentences:
--   unrecorded  what an unknown lacks, as a key of dialects/remedies.py; remedies.sql adds the setting that records it
--               'results:NAME' says whose result
--   side        'requests' when a sequence failed there and not in the calls
--   offences    what is to blame in a conversation, from offences_at(), so that a waiver can name the run that holds it

CREATE OR REPLACE TEMP MACRO health_contract() AS 0;
CREATE OR REPLACE TEMP MACRO clipped(text, width) AS if(length(text) > width, text[:width - 1] || '…', text);
CREATE OR REPLACE TEMP MACRO counted(n, noun) AS format('{:,} {}{}', n::BIGINT, noun, if(n = 1, '', 's'));
CREATE OR REPLACE TEMP MACRO spelled(amount) AS rtrim(rtrim(format('{:.6f}', amount), '0'), '.');
-- `places` number a conversation's calls (the kind 'call') or its requests ('request'), or are rows of runs ('run').
CREATE OR REPLACE TEMP MACRO offences_at(units, kind, places) AS CASE WHEN units[1] < 0 THEN
    flatten(list_transform(units, lambda u: list_transform(places, lambda p: {'unit': u, 'kind': kind, 'place': p})))
END;
CREATE OR REPLACE TEMP MACRO uses_of(tool_name, units, requested, executed) AS list_concat(
    offences_at(units, 'call', list_filter(range(1, len(executed) + 1), lambda i: executed[i] = tool_name)),
    offences_at(units, 'request', list_filter(range(1, len(requested) + 1), lambda i: requested[i] = tool_name)));
-- Runs imported from message histories have made-up times.
CREATE OR REPLACE TEMP MACRO seconds_taken(start_time, end_time, emitters) AS
    CASE WHEN 'toolcheck.untimed' NOT IN emitters THEN epoch(end_time - start_time) END;
-- The marks of names.py.
CREATE OR REPLACE TEMP MACRO cut_mark() AS '…[cut]';
CREATE OR REPLACE TEMP MACRO has_marks(text) AS contains(text, cut_mark()) OR contains(text, '[masked]');
CREATE OR REPLACE TEMP MACRO lacks_keys(args, state) AS
    state = 'partial' AND (json_type(args) <> 'OBJECT' OR json_exists(args, '/' || cut_mark()));

CREATE OR REPLACE TEMP MACRO names_tool(pattern, more_patterns, name) AS
    name LIKE pattern ESCAPE '\' OR list_contains(list_transform(more_patterns, lambda more: name LIKE more ESCAPE '\'), true);

CREATE OR REPLACE TEMP VIEW check_members AS
SELECT unit, unit AS run_row, run_id, landed_at, 0 AS turns_before, 0 AS calls_before
FROM check_units WHERE scope = 'run'
UNION ALL
SELECT unit, run_row, run_id, landed_at, turns_before, calls_before FROM check_conversation_runs;

-- The cases that a rule must judge. A gap is the reason why a rule about calls, or about either side, cannot pass.
CREATE OR REPLACE TEMP MACRO cases_of(wanted) AS TABLE
SELECT *,
    CASE WHEN NOT calls_whole THEN coalesce(lost,
        if(executed IS NULL, 'its calls were not recorded', 'only some of its calls were recorded'))
    END AS calls_gap,
    CASE WHEN NOT calls_whole AND lost IS NULL THEN 'calls' END AS calls_unrecorded,
    CASE WHEN NOT (calls_whole OR requests_whole) THEN coalesce(lost,
        'neither its requests nor its calls were recorded whole')
    END AS sides_gap
FROM check_cases
WHERE contract IN (SELECT contract FROM check_rules WHERE rule = wanted);

-- The unknown findings of a rule that needs all calls, and of one that needs all calls or all requests.
CREATE OR REPLACE TEMP MACRO unknown_without_calls(wanted) AS TABLE
SELECT contract, units, 'unknown' AS verdict, calls_gap AS cause, NULL AS message, calls_unrecorded AS unrecorded
FROM cases_of(wanted) WHERE NOT calls_whole;

CREATE OR REPLACE TEMP MACRO unknown_without_either_side(wanted) AS TABLE
SELECT contract, units, 'unknown' AS verdict, sides_gap AS cause, NULL AS message,
    CASE WHEN lost IS NULL THEN 'requests' END AS unrecorded
FROM cases_of(wanted) WHERE sides_gap IS NOT NULL;

-- For a rule with one setting that must look at each unit by itself.
CREATE OR REPLACE TEMP MACRO subjects_of(wanted) AS TABLE
SELECT contract, amount, setting, check_units.*
FROM check_pairs JOIN check_rules USING (contract) JOIN check_units USING (unit)
WHERE applies AND rule = wanted;

-- A run's rows share its landed_at, and joining on that too lets DuckDB skip the older part of each table.
CREATE OR REPLACE TEMP VIEW check_calls AS
SELECT unit, tool_calls.* REPLACE (step + calls_before AS step, turn + turns_before AS turn)
FROM tool_calls JOIN check_members USING (run_id, landed_at);

CREATE OR REPLACE TEMP VIEW check_requests AS
SELECT unit, tool_requests.* REPLACE (turn + turns_before AS turn)
FROM tool_requests JOIN check_members USING (run_id, landed_at)
WHERE outcome <> 'paused' AND refusal IS DISTINCT FROM 'unrequested';

CREATE OR REPLACE TEMP VIEW check_llm_calls AS
SELECT unit, llm_calls.* FROM llm_calls JOIN check_members USING (run_id, landed_at);

-- The health checks judge runs only, and join this to the model's tables themselves.
CREATE OR REPLACE TEMP VIEW check_runs AS FROM check_units WHERE scope = 'run';

-- Placeholders, which tools.sql and sequence_details.sql fill when a rule needs them.
CREATE OR REPLACE TEMP TABLE check_tools AS SELECT *, '' AS name FROM check_rules LIMIT 0;
CREATE OR REPLACE TEMP TABLE check_turns (unit BIGINT, is_call BOOLEAN, turns INTEGER[]);
CREATE OR REPLACE TEMP TABLE check_arguments (contract INTEGER, unit BIGINT, is_call BOOLEAN, arguments VARCHAR);

-- The calls of the tools that a rule names, each beside its row of check_rules.
CREATE OR REPLACE TEMP MACRO calls_of(wanted) AS TABLE
SELECT tools.* EXCLUDE (name), calls.*
FROM check_tools AS tools
JOIN check_calls AS calls USING (name)
JOIN check_pairs AS pairs ON pairs.contract = tools.contract AND pairs.unit = calls.unit
WHERE rule = wanted AND applies;

-- The sides that a sequence is held to: those that are whole, or if neither is, what there is of both.
CREATE OR REPLACE TEMP VIEW check_sides AS
SELECT contract, units, side, if(side = 'calls', executed, requested) AS names, unfinished,
    CASE WHEN sides_gap IS NOT NULL THEN 'gaps' WHEN unfinished IS NOT NULL THEN 'unfinished' ELSE 'whole' END AS extent,
    side = 'requests' AND calls_whole = requests_whole AND requested IS NOT DISTINCT FROM executed AS same_names
FROM cases_of('sequence'), (VALUES ('calls'), ('requests')) AS sides(side)
WHERE names IS NOT NULL AND (sides_gap IS NOT NULL OR if(side = 'calls', calls_whole, requests_whole));

-- A result is as bad as its worst finding: 1 is waived, 2 unknown, 3 a warning and 4 an error.
CREATE OR REPLACE TEMP VIEW check_ranks AS
SELECT contract, unnest(units) AS unit, rank
FROM (
    SELECT contract, units,
        CASE verdict WHEN 'waived' THEN 1 WHEN 'unknown' THEN 2 ELSE if(severity = 'warning', 3, 4) END AS rank
    FROM check_found
);

CREATE OR REPLACE TEMP VIEW check_verdicts AS
SELECT contract, unit,
    CASE max(rank) WHEN 0 THEN 'pass' WHEN 1 THEN 'waived' WHEN 2 THEN 'unknown' ELSE 'fail' END AS verdict,
    CASE max(rank) WHEN 3 THEN 'warning' WHEN 4 THEN 'error' END AS severity
FROM (SELECT contract, unit, 0 AS rank FROM check_pairs UNION ALL FROM check_ranks)
GROUP BY contract, unit;

CREATE OR REPLACE TEMP MACRO run_row_of(unit) AS if(unit < 0, -1 - unit, unit);

CREATE OR REPLACE TEMP VIEW check_results AS
SELECT run_id, trace_id, service, agent, intent, start_time, contracts.name AS contract, verdict, verdicts.severity
FROM check_verdicts AS verdicts
JOIN check_contracts AS contracts USING (contract)
JOIN runs ON runs.rowid = run_row_of(unit);

CREATE OR REPLACE TEMP VIEW check_findings AS
SELECT run_id, trace_id, service, agent, intent, start_time, contracts.name AS contract,
    rule, verdict, found.severity, cause, coalesce(message, cause) AS message, reason
FROM (SELECT * EXCLUDE (units, offences), unnest(units) AS unit FROM check_found) AS found
JOIN check_contracts AS contracts USING (contract)
JOIN runs ON runs.rowid = run_row_of(unit);
