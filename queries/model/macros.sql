-- Shared by the numbered steps, which run in order.

-- Step 6 pairs items, each known by one BIGINT that also sorts it.
-- A request or a result: its model span's id, and in the low 24 bits its position in that span's list.
CREATE OR REPLACE TEMP MACRO list_item(id, position) AS (id::BIGINT << 24) + position;
-- A tool span: its id in the low 32 bits, and a high bit that makes a nested call the last to get a request.
CREATE OR REPLACE TEMP MACRO span_item(id, nested) AS (nested::BIGINT << 60) + id;
CREATE OR REPLACE TEMP MACRO span_of_item(item) AS (item & 4294967295)::INTEGER;

-- Is this the name of a tool that passes the run to another agent?
CREATE OR REPLACE TEMP MACRO hands_off(name) AS
    starts_with(name, 'transfer_to_') OR starts_with(name, 'handoff_to_') OR starts_with(name, 'transfer_back_to_');

-- The tools by which frameworks take an agent's answer. They need no span, and no model call follows them.
CREATE OR REPLACE TEMP MACRO gives_answer(name) AS
    name IN ('final_answer', 'final_output', 'final_result', 'set_model_response') OR starts_with(name, 'final_result_');

-- The tools of the setting final_tools, on which the user's agents end.
CREATE OR REPLACE TEMP MACRO final_tools() AS
    coalesce((SELECT regexp_split_to_array(value, '\s*,\s*') FROM settings WHERE key = 'final_tools'), []);

-- Is `long` the name `short` with a namespace before it?
CREATE OR REPLACE TEMP MACRO is_qualified(long, short) AS
    ends_with(long, '.' || short) OR ends_with(long, '__' || short) OR ends_with(long, '/' || short);

-- Arguments in a form that is the same whether a lone argument was written with its name or bare.
CREATE OR REPLACE TEMP MACRO comparable(args) AS
    CASE
        WHEN args LIKE '"%' THEN args ->> '$'
        WHEN args LIKE '{"%' AND len(json_keys(args)) = 1 THEN (args ->> '$.*')[1]
        ELSE args
    END;

-- A call's arguments under the names that its request used, where the emitter wrote them some other way.
CREATE OR REPLACE TEMP MACRO named_like(args, requested) AS
    CASE
        WHEN requested = '{}' AND args IN ('"None"', '"null"') THEN requested
        WHEN args IS NULL OR requested IS NULL OR requested NOT LIKE '{"%' THEN args
        -- A lone argument that is itself an object, written bare.
        WHEN args LIKE '{%' AND args = comparable(requested) THEN requested
        -- An envelope around the same arguments.
        WHEN args LIKE '{%' THEN CASE WHEN list_contains((args -> '$.*')::VARCHAR[], requested) THEN requested ELSE args END
        -- A bare value.
        WHEN len(json_keys(requested)) = 1 THEN
            CASE
                WHEN comparable(args) = comparable(requested) THEN requested
                -- As Python prints a number or a boolean.
                WHEN lower(comparable(args)) = comparable(requested) AND comparable(requested) IN ('true', 'false') THEN requested
                WHEN try_cast(comparable(args) AS DOUBLE) = try_cast(comparable(requested) AS DOUBLE) THEN requested
                ELSE json_object(json_keys(requested)[1], args::JSON)::VARCHAR
            END
        -- Values by position.
        WHEN list_sort((args -> '$[*]')::VARCHAR[]) = list_sort((requested -> '$.*')::VARCHAR[]) THEN requested
        ELSE args
    END;

-- The tokens of the other models that a provider consulted during a call.
CREATE OR REPLACE TEMP MACRO advisor_tokens(billing, path) AS coalesce(list_sum((billing ->> path)::BIGINT[]), 0);
