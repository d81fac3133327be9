"""A store that lasts for one command or one task. It is on the disk, so that its size costs no memory."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.otlp.values import Decoded
from otel_toolcheck.store import landing, settings
from otel_toolcheck.store.access import writing
from otel_toolcheck.store.batches import in_batches
from otel_toolcheck.store.connections import transaction


@contextlib.contextmanager
def scratch_path(*, in_task: bool = False) -> Iterator[Path]:
    # Spark removes its own folders even after a task that was killed.
    parent = os.environ.get("SPARK_LOCAL_DIRS", "").partition(",")[0] if in_task else None
    with tempfile.TemporaryDirectory(prefix="toolcheck-", dir=parent or None) as folder:
        yield Path(folder, "spans.duckdb")


@contextlib.contextmanager
def new_store(path: Path, chosen: Mapping[str, str]) -> Iterator[Connection]:
    with writing(path) as connection:
        for key, value in chosen.items():
            settings.put(connection, key, value)
        yield connection


def land_all(connection: Connection, pieces: Iterable[Decoded]) -> None:
    """A trace that cannot land raises an error. Setting it aside would lose it with the store."""
    for batch in in_batches(pieces):
        with transaction(connection):
            landing.add_prepared(connection, batch)
