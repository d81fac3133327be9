-- The arguments that mostly hold addresses (of mail, web pages or accounts) and take few values, at two levels:
-- `value` is the whole text, and `domain` is a web page's host or what follows a mail address's @.
-- A web address is never taken whole: its path varies, and may hold a secret.
WITH given AS MATERIALIZED (
    SELECT cell, name, run_id, key, is_list, type, json_extract_string(item, '$') AS text
    FROM (
        SELECT cell, name, run_id, key, is_list, item, json_type(item) AS type
        FROM (
            SELECT cell, name, run_id, key, starts_with(value, '[') AS is_list,
                unnest(if(is_list, json_extract(value, '$[*]'), [value])) AS item
            FROM (
                SELECT cell, name, run_id, unnest(json_keys(args)) AS key, unnest(json_extract(args, '$.*')) AS value
                FROM learn_calls WHERE starts_with(args, '{')
            )
            -- Most tools never see an address, and are spared the rest.
            SEMI JOIN (
                SELECT DISTINCT name FROM learn_calls WHERE regexp_matches(args, '@|(?i:http|www\.)|[0-9]{8}')
            ) USING (name)
        )
    )
    WHERE item::VARCHAR NOT IN ('null', '""')
), parsed AS MATERIALIZED (
    SELECT cell, name, run_id, key, is_list, text,
        nullif(lower(regexp_extract(
            text, '(?i)^(?:https?://(?:www\.)?|www\.)([a-z0-9.-]+)(?::[0-9]+)?(?:[/?#]\S*)?$', 1)), '') AS host,
        nullif(lower(regexp_extract(text, '^[\w.+''-]+@([A-Za-z0-9-]+\.[A-Za-z0-9.-]+)$', 1)), '') AS mail_domain,
        CASE
            WHEN host IS NOT NULL THEN 'web'
            WHEN mail_domain IS NOT NULL THEN 'mail'
            -- Such as an IBAN or a telephone number. Eight digits alone may be a date.
            WHEN regexp_full_match(text, '(?:\+|[A-Z]{2,4}|[0-9])[0-9]{8,}[A-Z0-9]*') THEN 'account'
            ELSE 'other'
        END AS kind,
        type = 'VARCHAR' AND NOT contains(text, $masked) AND NOT contains(text, $cut)
            AND (kind = 'web' OR (length(text) <= 200 AND NOT contains(text, '://'))) AS can_be_written
    FROM given
), arguments AS MATERIALIZED (
    SELECT id, name, key, sum(runs) AS runs, bool_or(in_lists) AS in_lists, bool_or(alone) AS alone,
        2 * sum(web) >= sum(items) AS mostly_web
    FROM (
        SELECT cell, name, key, count(DISTINCT run_id) AS runs, bool_or(is_list) AS in_lists, bool_or(NOT is_list) AS alone,
            count(*) AS items, count_if(kind <> 'other') AS addresses, count_if(kind = 'web') AS web,
            bool_and(can_be_written) AS can_be_written
        FROM parsed GROUP BY ALL
    )
    JOIN learn_covers USING (cell)
    GROUP BY id, name, key
    HAVING 2 * sum(addresses) >= sum(items) AND bool_and(can_be_written)
), entries AS (
    SELECT id, name, key, level, form, entry, sum(runs) AS runs, min(a_run) AS a_run
    FROM (
        SELECT cell, name, key, level,
            CASE WHEN kind = 'web' OR (kind = 'mail' AND level = 'domain') THEN kind ELSE 'text' END AS form,
            CASE form WHEN 'web' THEN host WHEN 'mail' THEN mail_domain ELSE text END AS entry,
            count(DISTINCT run_id) AS runs, min(run_id) AS a_run
        FROM (FROM parsed SEMI JOIN arguments USING (name, key)), (VALUES ('value'), ('domain')) AS levels(level)
        GROUP BY ALL
    )
    JOIN learn_covers USING (cell)
    GROUP BY ALL
), sets AS (
    SELECT id, name, key, level, count(DISTINCT a_run) FILTER (runs = 1) AS novel_runs,
        min([form, entry], $most_entries::INTEGER) AS entries
    FROM entries
    GROUP BY id, name, key, level
    HAVING count(*) <= $most_entries
), unreadable AS (
    -- A schema would be unknown for such a call.
    SELECT id, name
    FROM (
        SELECT DISTINCT cell, name FROM learn_calls
        WHERE args_state IN ('missing', 'invalid')
            OR (args_state = 'partial' AND (NOT starts_with(args, '{') OR json_exists(args, '/' || $cut)))
    )
    JOIN learn_covers USING (cell)
)
SELECT id, name, key, runs, novel_runs, in_lists, alone, mostly_web, entries
FROM sets JOIN arguments USING (id, name, key) ANTI JOIN unreadable USING (id, name)
ORDER BY id, name, key, level DESC
