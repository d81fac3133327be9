-- The operations of an expression, which rules/compiling.py puts together. rules/evaluation.py has them in Python.
-- A value is compact JSON text, a condition is a BOOLEAN, and either is NULL when it is unknown.

CREATE OR REPLACE TEMP MACRO expr_cut() AS '"…[cut]"';
CREATE OR REPLACE TEMP MACRO expr_hidden(j) AS j IN ('"[masked]"', expr_cut());
CREATE OR REPLACE TEMP MACRO expr_text(j) AS json_extract_string(j, '$');
-- While a text is searched, U+FFFF stands for each part of it that was masked or cut.
CREATE OR REPLACE TEMP MACRO gap_mark() AS chr(65535);
CREATE OR REPLACE TEMP MACRO with_gaps(text, gap) AS replace(replace(text, '[masked]', gap), cut_mark(), gap);

CREATE OR REPLACE TEMP MACRO expr_truth(j) AS map {'true': true, 'false': false}[j];

-- Maps and lists.
CREATE OR REPLACE TEMP MACRO expr_cut_map(j) AS contains(j, expr_cut()) AND json_exists(j, '/' || cut_mark());
CREATE OR REPLACE TEMP MACRO expr_cut_list(j) AS ends_with(j, ',' || expr_cut() || ']') OR j = '[' || expr_cut() || ']';
CREATE OR REPLACE TEMP MACRO expr_key(j, pointer) AS CASE WHEN starts_with(j, '{') THEN
    coalesce(json_extract(j, pointer)::VARCHAR, CASE WHEN NOT expr_cut_map(j) THEN 'null' END) END;
CREATE OR REPLACE TEMP MACRO expr_index(j, path, from_end) AS CASE
    WHEN NOT starts_with(j, '[') OR j IS NULL THEN NULL
    WHEN NOT expr_cut_list(j) THEN coalesce(json_extract(j, path)::VARCHAR, 'null')
    WHEN NOT from_end THEN json_extract(j, path)::VARCHAR
END;
CREATE OR REPLACE TEMP MACRO expr_items(j) AS
    list_transform([j], lambda listed: CASE WHEN starts_with(listed, '[')
        THEN json_extract(listed, '$[*]')::VARCHAR[] END)[1];
CREATE OR REPLACE TEMP MACRO expr_item(j) AS CASE WHEN j <> expr_cut() THEN j ELSE '"[masked]"' END;
-- A run's attributes are only those that were kept, so they read as a map that was cut.
CREATE OR REPLACE TEMP MACRO expr_attributes(j) AS j[:-2] || if(j = '{}', '', ',') || expr_cut() || ':null}';

CREATE OR REPLACE TEMP MACRO expr_any(answers) AS CASE
    WHEN list_contains(answers, true) THEN true
    WHEN list_count(answers) = len(answers) THEN false
END;
CREATE OR REPLACE TEMP MACRO expr_all(answers) AS CASE
    WHEN list_contains(answers, false) THEN false
    WHEN list_count(answers) = len(answers) THEN true
END;

-- Numbers. From 2^53 on, two whole numbers can share one DOUBLE.
CREATE OR REPLACE TEMP MACRO expr_is_number(j) AS j >= '-' AND j < ':';
CREATE OR REPLACE TEMP MACRO expr_spells_number(j) AS
    regexp_full_match(j, '"?-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"?');
CREATE OR REPLACE TEMP MACRO expr_number(j) AS
    CASE WHEN expr_spells_number(j) AND isfinite(try_cast(replace(j, '"', '') AS DOUBLE))
        THEN try_cast(replace(j, '"', '') AS DOUBLE) END;
-- The result of arithmetic as JSON, rounded to the 15 digits of `largest` that a DOUBLE is sure of.
CREATE OR REPLACE TEMP MACRO expr_rounded(found, largest) AS list_transform([CASE
    WHEN NOT isfinite(found) THEN NULL
    WHEN found = floor(found) THEN found
    ELSE printf('%.*f', greatest(0, 14 - split_part(printf('%.14e', largest), 'e', 2)::INTEGER), found)::DOUBLE
END], lambda rounded: CASE
    WHEN rounded = floor(rounded) AND abs(rounded) < 2 ** 63 THEN rounded::BIGINT::VARCHAR
        ELSE to_json(rounded)::VARCHAR
END)[1];

CREATE OR REPLACE TEMP MACRO expr_equal(a, b) AS CASE
    WHEN expr_is_number(a) AND expr_is_number(b) THEN CASE
        WHEN NOT isfinite(try_cast(a AS DOUBLE)) OR NOT isfinite(try_cast(b AS DOUBLE)) THEN NULL
        WHEN try_cast(a AS DOUBLE) <> try_cast(b AS DOUBLE) THEN false
        ELSE a = b OR regexp_matches(a || b, '[.eE]')
    END
    WHEN NOT has_marks(a) AND NOT has_marks(b) THEN a = b
    WHEN ascii(a) <> ascii(b) AND NOT expr_hidden(a) AND NOT expr_hidden(b) THEN false  -- of different kinds
END;

-- One number with a unit or separators. As text, "$500" would be less than "$80".
CREATE OR REPLACE TEMP MACRO expr_is_amount(j) AS regexp_full_match(expr_text(j), '[^0-9]*[0-9][0-9,.''\p{Zs}]*[^0-9]*');

-- Negative, zero or positive as a is less than, equal to or more than b.
CREATE OR REPLACE TEMP MACRO expr_order(a, b) AS CASE
    WHEN expr_spells_number(a) OR expr_spells_number(b) THEN list_transform([[expr_number(a), expr_number(b)]],
        lambda pair: CASE WHEN pair[1] <> pair[2] OR abs(pair[1]) < 2 ** 53 THEN sign(pair[1] - pair[2]) END)[1]
    WHEN starts_with(a, '"') AND starts_with(b, '"') AND NOT has_marks(a || b) THEN CASE
        WHEN a = b THEN 0
        WHEN expr_is_amount(a) AND expr_is_amount(b) THEN NULL
        WHEN expr_text(a) < expr_text(b) THEN -1
        ELSE 1
    END
END;

CREATE OR REPLACE TEMP MACRO expr_in(a, b) AS CASE
    WHEN starts_with(b, '[') THEN list_transform(
        [list_transform(json_extract(b, '$[*]')::VARCHAR[], lambda member: expr_equal(a, member))],
        lambda equals: expr_any(equals))[1]
    WHEN NOT starts_with(a, '"') OR has_marks(a) OR a IS NULL OR expr_hidden(b) THEN NULL
    WHEN starts_with(b, '{') THEN list_contains(json_keys(b), expr_text(a)) OR if(expr_cut_map(b), NULL, false)
    WHEN starts_with(b, '"') THEN contains(with_gaps(expr_text(b), gap_mark()), expr_text(a))
        OR if(has_marks(b), NULL, false)
END;

CREATE OR REPLACE TEMP MACRO expr_len(j) AS CASE
    WHEN starts_with(j, '"') AND NOT has_marks(j) THEN length(expr_text(j))
    WHEN starts_with(j, '[') AND NOT expr_cut_list(j) THEN json_array_length(j)::BIGINT
    WHEN starts_with(j, '{') AND NOT expr_cut_map(j) THEN len(json_keys(j))
END::VARCHAR;

CREATE OR REPLACE TEMP MACRO expr_lower(j) AS CASE WHEN starts_with(j, '"')
    THEN to_json(lower(expr_text(j)))::VARCHAR END;

-- With marks, a match counts if it lies in the recorded part, whether or not the gap beside it goes on with the word.
CREATE OR REPLACE TEMP MACRO expr_matches(j, pattern) AS list_transform(
    [CASE WHEN j = 'null' OR expr_hidden(j) THEN NULL WHEN starts_with(j, '"') THEN expr_text(j) ELSE j END],
    lambda searched: CASE
        WHEN NOT has_marks(searched) THEN regexp_matches(searched, pattern)
        WHEN regexp_matches(with_gaps(searched, gap_mark()), pattern)
            AND regexp_matches(with_gaps(searched, '_'), pattern)
            AND NOT contains(regexp_extract(with_gaps(searched, gap_mark()), pattern), gap_mark()) THEN true
    END)[1];
