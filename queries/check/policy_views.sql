-- What the rules with expressions share: conditions, order, limits and provenance.
--
-- Such a rule's file runs once for each `variant`, which stands for the entries that compile alike. rules/compiling.py
-- gives the SQL for each word in braces, and the parameters. The files write `unnest([x])` for a value that takes work:
-- it is just x, but DuckDB cannot copy it into the filters that follow, so it is worked out once.

-- The runs of each unit that a contract applies to. window_runs.sql fills check_window_runs when a limit needs it.
CREATE OR REPLACE TEMP VIEW check_applied_runs AS
SELECT contract, applies, check_members.* FROM check_pairs JOIN check_members USING (unit) WHERE applies;

CREATE OR REPLACE TEMP TABLE check_window_runs AS
SELECT *, '' AS service, landed_at AS run_start, landed_at AS run_end, false AS untimed, true AS complete, '' AS doubt
FROM check_applied_runs LIMIT 0;

-- Those of check_applied_runs whose unit calls a tool that one variant's entries hold to a rule. Often few do.
CREATE OR REPLACE TEMP MACRO variant_runs(wanted, wanted_variant) AS TABLE
SELECT contract, true AS applies, complete, check_members.*
FROM (
    SELECT contract, lost IS NULL AS complete, unnest(units) AS unit
    FROM check_cases JOIN (
        SELECT contract, list(name) AS held FROM check_tools
        WHERE rule = wanted AND variant = wanted_variant AND setting NOT IN ('other', 'source') GROUP BY contract
    ) USING (contract)
    WHERE list_has_any(executed, held)
) JOIN check_members USING (unit);

-- The calls, in the runs of the table `members`, of the tools that one variant's entries name.
CREATE OR REPLACE TEMP MACRO variant_calls(members, wanted, wanted_variant) AS TABLE
SELECT contract, place, setting, pointers, names, applies, complete, unit, run_row, tool_calls.rowid AS call_row,
    name, agent, args::VARCHAR AS args, args_state,
    result::VARCHAR AS result, error IS true AS failed, start_time,
    step + calls_before AS step, turn + turns_before AS turn, turn AS turn_in_run,
    request_step IS NOT NULL AS was_requested, turnless OR nested AS run_by_code
FROM (FROM check_tools WHERE rule = wanted AND variant = wanted_variant)
JOIN tool_calls USING (name)
JOIN query_table(members) USING (contract, run_id, landed_at);

CREATE OR REPLACE TEMP TABLE check_read_results (call_row BIGINT, result VARCHAR);  -- read_results.sql fills it

CREATE OR REPLACE TEMP MACRO judged_calls(wanted, wanted_variant, reads_result) AS TABLE
WITH calling AS NOT MATERIALIZED (FROM variant_runs(wanted, wanted_variant))
SELECT * FROM (SELECT * EXCLUDE (result) FROM variant_calls('calling', wanted, wanted_variant))
LEFT JOIN (FROM check_read_results WHERE reads_result) USING (call_row);

-- The requests that only their result's text shows as refused, as failed calls of the tools that `never_after` names.
-- `step` is that of the last call before it.
CREATE OR REPLACE TEMP MACRO said_refused(wanted_variant) AS TABLE
SELECT contract, place, setting, pointers, names, applies, complete, unit, run_row, name, agent, args::VARCHAR AS args,
    args_state, true AS failed, turn + turns_before AS turn, turn AS turn_in_run, true AS was_requested,
    calls_before + (
        SELECT count(*) FROM tool_calls AS made
        WHERE made.run_id = request.run_id
            AND (made.turn < request.turn OR made.turn = request.turn AND made.request_step < request.step)
    ) AS step
FROM (FROM check_tools WHERE rule = 'order' AND variant = wanted_variant AND setting = 'other')
SEMI JOIN (FROM check_rules WHERE rule = 'order' AND setting = 'never_after') USING (contract, place)
JOIN (FROM tool_requests WHERE refusal = 'text') AS request USING (name)
JOIN variant_runs('order', wanted_variant) USING (contract, run_id, landed_at);

-- The rows of the table `source` with the other names that an expression can read. The flags spare needless joins.
-- A lost span may hold an agent's name or a later message, so those are known only in a complete run.
CREATE OR REPLACE TEMP MACRO with_names(source, reads_args, reads_result, reads_run, reads_user) AS TABLE
SELECT given.*, model, attributes::VARCHAR AS attributes, labels_whole,
    coalesce(to_json(given.agent)::VARCHAR, CASE WHEN complete THEN 'null' END) AS agent_json,
    coalesce(to_json(intent)::VARCHAR, CASE WHEN labels_whole THEN 'null' END) AS intent_json,
    CASE WHEN complete THEN if(said.turn IS NULL, 'null', to_json(said.text)::VARCHAR) END AS user_message_json,
    {args: reads_args AND args IS NULL, result: reads_result AND result IS NULL AND NOT failed, lost: NOT complete}
        AS missing
FROM query_table(source) AS given
LEFT JOIN (
    SELECT rowid AS run_row, run_id, landed_at, intent, model, attributes, labels_whole FROM runs WHERE reads_run
) AS run USING (run_row)
LEFT JOIN (
    SELECT run_id, landed_at, turn, text, lead(turn) OVER (PARTITION BY run_id ORDER BY position) AS next_turn
    FROM user_messages SEMI JOIN check_members USING (run_id, landed_at) WHERE reads_user
) AS said
    ON said.run_id = run.run_id AND said.turn <= turn_in_run AND turn_in_run < coalesce(next_turn, 2147483647);

-- For a message: "args.amount is 500 and args.order is 7".
CREATE OR REPLACE TEMP MACRO values_told(paths, reads, verb) AS nullif(array_to_string(list_transform(reads,
    lambda told, i: concat(paths[i], verb, clipped(coalesce(told, 'not known'), 60))), ' and '), '');

-- Why an expression is unknown for a call of `tool_name`, as a cause and its `unrecorded` code. NULL if all that it
-- reads is there. `roots` is the name that each path starts with, and `missing` is from with_names.
CREATE OR REPLACE TEMP MACRO doubt_about(tool_name, paths, roots, reads, missing) AS list_filter(list_transform(reads,
    lambda seen, i: CASE
        WHEN has_marks(seen) THEN {cause: paths[i] || ' was masked or cut', unrecorded: NULL}
        WHEN seen IS NOT NULL THEN NULL
        WHEN roots[i] = 'args' AND missing['args'] THEN
            {cause: 'the arguments of ' || clipped(tool_name, 100) || ' were not recorded', unrecorded: 'arguments'}
        WHEN roots[i] = 'result' AND missing['result'] THEN
            {cause: 'the result of ' || clipped(tool_name, 100) || ' was not recorded',
                unrecorded: 'results:' || tool_name}
        WHEN roots[i] IN ('args', 'result') THEN
            {cause: paths[i] || ' is under a value that is null, has no keys or was cut', unrecorded: NULL}
        WHEN missing['lost'] THEN {cause: paths[i] || ' may be on a span that is missing', unrecorded: NULL}
        WHEN roots[i] = 'user_message' THEN
            {cause: 'what the user said was not recorded, or was no text', unrecorded: 'questions'}
        ELSE {cause: 'the run has no ' || paths[i], unrecorded: NULL}
    END), lambda doubt: doubt IS NOT NULL)[1];
CREATE OR REPLACE TEMP MACRO wrong_kind() AS 'a value is null, or not of the kind that is needed';

-- An argument's name with dots is a path, unless the call has a key of that very name. What is left out is 'null'.
CREATE OR REPLACE TEMP MACRO is_nested(args, pointer) AS
    CASE WHEN contains(pointer, '.') THEN starts_with(args, '{') AND NOT json_exists(args, pointer) END;
CREATE OR REPLACE TEMP MACRO nested_argument(args, pointer) AS list_reduce(string_split(pointer[2:], '.'),
    lambda parent, child: if(parent = 'null', parent, expr_key(parent, '/' || child)), args);

-- Every text, number and boolean in some JSON, as text. With `with_keys`, the keys of its maps too.
CREATE OR REPLACE TEMP MACRO values_in(j, with_keys) AS CASE WHEN starts_with(j, '"') THEN [expr_text(j)] ELSE
    list_transform(
        list_filter(regexp_extract_all(j, '"(?:[^"\\]|\\.)*":?|true|false|[-+.0-9eE]+'),
            lambda token: with_keys OR NOT ends_with(token, ':')),
        lambda token: if(starts_with(token, '"'), expr_text(rtrim(token, ':')), token))
END;

-- The ways that a text may write a value: 1200.5 is also 1200.50, 1,200.5 and 1,200.50.
CREATE OR REPLACE TEMP MACRO spellings(value) AS CASE
    WHEN regexp_full_match(value, '(0|[1-9][0-9]{0,14})(\.[0-9]+)?') THEN list_distinct(flatten(list_transform(
        [split_part(value, '.', 1), format('{:,}', try_cast(split_part(value, '.', 1) AS BIGINT))],
        lambda whole: list_transform([rtrim(split_part(value, '.', 2), '0')], lambda part: [
            value, rtrim(whole || '.' || part, '.'),
            whole || '.' || rpad(part, greatest(length(part), 1)::INTEGER, '0'),
            whole || '.' || rpad(part, greatest(length(part), 2)::INTEGER, '0')])[1])))
    ELSE [value]
END;
