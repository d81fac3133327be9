"""Settings kept in the store, so that every process that lands or checks it reads spans the same way."""

from datetime import timedelta

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.times import parse_duration

# Those that a user may change, with their defaults.
DEFAULTS = {"intent_attribute": "", "conversation_attribute": "", "conversation_idle": "30m"}


def read(connection: Connection) -> dict[str, str]:
    return DEFAULTS | dict(connection.execute("SELECT key, value FROM settings").fetchall())


def put(connection: Connection, key: str, value: str) -> None:
    connection.execute(
        """MERGE INTO settings USING (SELECT $key AS key, $value AS value) USING (key)
        WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT""",
        {"key": key, "value": value},
    )


def conversation_idle(connection: Connection) -> timedelta:
    """How long a conversation must be quiet to have ended."""
    return parse_duration(read(connection)["conversation_idle"], "conversation_idle")
