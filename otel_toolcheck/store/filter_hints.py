"""Why a filter may have kept no run."""

from collections.abc import Iterator

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.rules.patterns import pointer
from otel_toolcheck.store.rows import scalar
from otel_toolcheck.store.selection import ENVIRONMENT, NO_NAME, Selection, values_by_key
from otel_toolcheck.text import shorten

_NAMES_WIDTH = 200


def unknown_names(connection: Connection, selection: Selection) -> Iterator[str]:
    """A sentence, with no full stop, for each name or attribute in the filter that no stored run has."""
    attributes = values_by_key(selection.where)
    named = [("service", selection.service), ("agent", selection.agent), ("intent", selection.intent)]
    for column, name in [*named, *(("environment", each) for each in attributes.pop(ENVIRONMENT, ()))]:
        stored = f"SELECT list(DISTINCT coalesce({column}, '{NO_NAME}')) FROM runs"
        if name and (names := scalar(connection, stored)) and name not in names:
            yield f"no run has the {column} {name!r}; there are: {shorten(', '.join(sorted(names)), _NAMES_WIDTH)}"
    for key in attributes:  # their values are not listed, as they may be personal
        if scalar(connection, "SELECT NOT bool_or(json_exists(attributes, ?)) FROM runs", [pointer(key)]):
            yield f"no run has the attribute {key!r}"
