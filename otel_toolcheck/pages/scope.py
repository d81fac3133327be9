"""Which runs a page covers: the filter in its address, made into times and SQL views."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple, Self

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck import times
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.sql import query

Row = dict[str, Any]
Query = Mapping[str, str]

NO_NAME = "(none)"  # as in queries/pages/scope.sql
TRAFFIC_KEYS = ("service", "agent", "intent")
RANGE_KEYS = ("last", "since", "until")

# No span starts outside these, so times are held within them and no sum of times leaves the calendar.
EARLIEST, LATEST = datetime(1600, 1, 1), datetime(2600, 1, 1)  # noqa: DTZ001


class NotFoundError(ToolcheckError):
    """The address names something that the store does not hold."""


class Agent(NamedTuple):
    service: str
    agent: str
    runs: int
    first: datetime
    latest: datetime | None  # leaving out the future
    last: datetime


def read_agents(connection: Connection) -> list[Agent]:
    Scope().apply(connection)
    connection.execute(query("pages/scope"))
    return [Agent(*row) for row in connection.execute(query("pages/agents"), {"now": times.now()}).fetchall()]


def extent(agents: list[Agent]) -> tuple[datetime, datetime]:
    """From the first run to just after the latest, in whole seconds."""
    latest = max((agent.latest for agent in agents if agent.latest), default=max(agent.last for agent in agents))
    first = min(agent.first for agent in agents)
    return first.replace(microsecond=0), latest.replace(microsecond=0) + timedelta(seconds=1)


def given_time(asked: Query, key: str) -> datetime | None:
    return min(max(times.parse_time(asked[key], key), EARLIEST), LATEST) if key in asked else None


@dataclass(frozen=True)
class Scope:
    service: str | None = None
    agent: str | None = None
    intent: str | None = None
    since: datetime = EARLIEST
    until: datetime = LATEST

    @classmethod
    def parse(cls, asked: Query, agents: list[Agent], usual_length: timedelta = timedelta(days=7)) -> Self:
        """Without `until` the range ends at the store's latest run, so that imported traffic shows however old."""
        first, end = extent(agents)
        since, until = given_time(asked, "since"), given_time(asked, "until")
        if since and until and since >= until:
            raise ToolcheckError(f"since ({since} UTC) is not before until ({until} UTC)")
        if since:
            until = until or max(end, since + timedelta(seconds=1))
        else:
            until = until or end
            whole = max(until - first, timedelta(seconds=1))
            last = asked.get("last")
            length = usual_length if last is None else whole if last == "all" else times.parse_duration(last, "last")
            since = until - max(min(length, whole), timedelta(seconds=1))
        return cls(asked.get("service"), asked.get("agent"), asked.get("intent"), since, until)

    def during(self, since: datetime, until: datetime) -> Self:
        return replace(self, since=since, until=until)

    def apply(self, connection: Connection) -> None:
        """Make the views of queries/pages/scope.sql show this."""
        connection.execute(
            """SET VARIABLE page = {service: $service::VARCHAR, agent: $agent::VARCHAR, intent: $intent::VARCHAR,
                since: $since::TIMESTAMP, until: $until::TIMESTAMP}""",
            vars(self),
        )

    def as_query(self) -> dict[str, Any]:
        """What a link needs to lead to exactly these runs, whatever arrives meanwhile."""
        return {**vars(self), "last": None}
