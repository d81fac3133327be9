-- Pairs of tools where, in every run of the group that calls `name`, a call of `earlier` succeeded in an earlier turn.
WITH firsts AS MATERIALIZED (
    SELECT cell, run_id, name, min(turn) AS first_turn, min(turn) FILTER (error IS NOT true) AS first_success
    FROM learn_calls GROUP BY ALL
), held AS (
    SELECT id, name, earlier, sum(runs) AS runs
    FROM (
        SELECT own.cell, own.name, other.name AS earlier, count(*) AS runs
        FROM firsts AS own JOIN firsts AS other ON own.run_id = other.run_id AND other.first_success < own.first_turn
        GROUP BY ALL
    )
    JOIN learn_covers USING (cell)
    GROUP BY ALL
), called AS (
    SELECT id, name, count(*) AS runs FROM firsts JOIN learn_covers USING (cell) GROUP BY ALL
)
SELECT id, name, earlier FROM held JOIN called USING (id, name, runs) ORDER BY ALL
