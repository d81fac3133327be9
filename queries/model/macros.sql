-- Shared by the numbered steps, which run in order.

CREATE OR REPLACE TEMP MACRO hands_off(name) AS
    starts_with(name, 'transfer_to_') OR starts_with(name, 'handoff_to_') OR starts_with(name, 'transfer_back_to_');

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
CREATE OR REPLACE TEMP MACRO named_like(args, asked) AS
    CASE
        WHEN asked = '{}' AND args IN ('"None"', '"null"') THEN asked
        WHEN args IS NULL OR asked IS NULL OR asked NOT LIKE '{"%' THEN args
        -- A lone argument that is itself an object, written bare.
        WHEN args LIKE '{%' AND args = comparable(asked) THEN asked
        -- An envelope around the same arguments.
        WHEN args LIKE '{%' THEN CASE WHEN list_contains((args -> '$.*')::VARCHAR[], asked) THEN asked ELSE args END
        -- A bare value.
        WHEN len(json_keys(asked)) = 1 THEN
            CASE
                WHEN comparable(args) = comparable(asked) THEN asked
                -- As Python prints a number or a boolean.
                WHEN lower(comparable(args)) = comparable(asked) AND comparable(asked) IN ('true', 'false') THEN asked
                WHEN try_cast(comparable(args) AS DOUBLE) = try_cast(comparable(asked) AS DOUBLE) THEN asked
                ELSE json_object(json_keys(asked)[1], args::JSON)::VARCHAR
            END
        -- Values by position.
        WHEN list_sort((args -> '$[*]')::VARCHAR[]) = list_sort((asked -> '$.*')::VARCHAR[]) THEN asked
        ELSE args
    END;
