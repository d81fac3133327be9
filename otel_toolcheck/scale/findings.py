"""The folder that --findings names: a Parquet file for each shard, and _SUCCESS once they are all there."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.sql import query

if TYPE_CHECKING:
    from otel_toolcheck.scale.places import Place

_DONE = "_SUCCESS"


@dataclass(frozen=True)
class FindingsFolder:
    place: "Place"

    @classmethod
    def claim(cls, path: str) -> Self:
        from otel_toolcheck.scale.places import Place  # here, since every check loads this module

        place = Place.parse(path)
        if any(not name.startswith(".") for name in place.names()):
            raise ToolcheckError(f"--findings: {place} is not empty, and two checks' findings must not mix")
        return cls(place)

    def write(self, connection: Connection, shard: int = 0, *, in_task: bool = False) -> None:
        """What judge() left. The name depends on the shard alone, so a second attempt replaces the first."""
        from otel_toolcheck.scale.scratch import scratch_path

        with scratch_path(in_task=in_task) as draft:
            connection.execute(query("scale/write_findings"), {"path": str(draft)})
            with draft.open("rb") as content:
                (self.place / _part(shard)).write(content)

    def finish(self, shards: Iterable[int] = (0,)) -> None:
        if missing := sorted(set(map(_part, shards)) - set(self.place.names())):
            raise ToolcheckError(
                f"--findings: {self.place / missing[0]} is not there. The executors must share the folder"
            )
        (self.place / _DONE).write(io.BytesIO())


def _part(shard: int) -> str:
    return f"findings-{shard:05d}.parquet"
