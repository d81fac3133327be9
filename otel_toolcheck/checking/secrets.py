"""Masking the secrets that findings quote. Rules judge the real values; nobody who reads the verdicts sees them."""

import re

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.masking import HINTS, is_secret_path, mask_sentence, mask_text
from otel_toolcheck.names import MASKED
from otel_toolcheck.store.rows import load_rows, run

_VALUE = r'(?P<value>"(?:[^"\\…]|\\.)*+["…]|[\[{][^…]{0,60}?(?:…|[\]}](?= and |, | \(call|$))|-?\d[\d.]*)'
# How the SQL of policies puts a value beside its key: `args.pin is 7`, and `7 in pin did not come from the user`.
_KEYED_VALUES = (
    re.compile(rf"\b(?:args|result|attributes)(?P<path>[.\[]\S{{1,200}}) (?:is|was) {_VALUE}"),
    re.compile(rf"(?<=: ){_VALUE} in (?P<path>\S{{1,200}}) did not come from"),
)


def mask_findings(connection: Connection) -> None:
    """Rewrite the causes and messages in check_found."""
    suspects = "regexp_matches(lower(concat(cause, ' ', message)), ?)"
    rows = run(connection, f"SELECT rowid, cause, message FROM check_found WHERE {suspects}", ["|".join(HINTS)])
    changed = []
    for finding, cause, message in rows.fetchall():
        masked = mask_sentence(cause or "") or cause, message and _masked_message(cause or "", message)
        if masked != (cause, message):
            changed.append({"finding": finding, "cause": masked[0], "message": masked[1]})
    if changed:
        load_rows(connection, "check_masked", {"finding": "BIGINT", "cause": "VARCHAR", "message": "VARCHAR"}, changed)
        connection.execute(
            """UPDATE check_found SET cause = check_masked.cause, message = check_masked.message
            FROM check_masked WHERE check_found.rowid = finding"""
        )


def _masked_message(cause: str, message: str) -> str:
    """What follows the cause in a message comes from the run, and can be any text."""
    for pattern in _KEYED_VALUES:
        message = pattern.sub(_without_secret, message)
    if message.startswith(cause):
        message = cause + mask_text(message[len(cause) :])
    return mask_sentence(message)


def _without_secret(found: re.Match[str]) -> str:
    if not is_secret_path(found["path"]):
        return found[0]
    start, end = found.span("value")
    return f'{found.string[found.start() : start]}"{MASKED}"{found.string[end : found.end()]}'
