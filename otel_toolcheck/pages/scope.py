"""Which runs a page covers: the filter in its address, made into times and SQL views."""

import re
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple, Self

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck import times
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.pages.parameters import FilterError, Query, field
from otel_toolcheck.sql import query
from otel_toolcheck.store.selection import NO_NAME as NO_NAME
from otel_toolcheck.store.selection import SELECTED, Selection, Where, parse_where

Row = dict[str, Any]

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
    """Every agent in the store, the busiest first. Call it first on a connection: it also makes the pages' views."""
    Scope().apply(connection)
    # A view takes no parameters, so the command line's own condition reads them from a variable here.
    traffic = re.sub(r"\$(\w+)", r"getvariable('traffic')['\1']", SELECTED)
    connection.execute(query("pages/scope").replace("{traffic}", traffic))
    return agents_in_scope(connection)


def agents_in_scope(connection: Connection) -> list[Agent]:
    """The agents that have runs of the scope's traffic at any time, the busiest first."""
    return [Agent(*row) for row in connection.execute(query("pages/agents"), {"now": times.now()}).fetchall()]


def extent(agents: list[Agent]) -> tuple[datetime, datetime]:
    """From the first run to just after the latest, in whole seconds."""
    latest = max((agent.latest for agent in agents if agent.latest), default=max(agent.last for agent in agents))
    first = min(agent.first for agent in agents)
    return first.replace(microsecond=0), latest.replace(microsecond=0) + timedelta(seconds=1)


def given_time(asked: Query, key: str) -> datetime | None:
    with field(key):
        return min(max(times.parse_time(asked[key], key), EARLIEST), LATEST) if key in asked else None


@dataclass(frozen=True)
class Scope:
    service: str | None = None
    agent: str | None = None
    intent: str | None = None
    since: datetime = EARLIEST
    until: datetime = LATEST
    where: Where = ()
    judged_since: datetime | None = None  # where the page that links here stopped judging, so that its counts hold

    @classmethod
    def parse(cls, asked: Query, agents: list[Agent], usual_length: timedelta = timedelta(days=7)) -> Self:
        """Without `until` the range ends at the store's latest run, so that imported traffic shows however old."""
        first, end = extent(agents)
        since, until = given_time(asked, "since"), given_time(asked, "until")
        if since and until and since >= until:
            raise FilterError("since", f"since ({since} UTC) is not before until ({until} UTC)")
        with field("last"):
            last = asked.get("last")
            length = usual_length if last is None else None if last == "all" else times.parse_duration(last, "last")
        with field("where"):
            where = parse_where(asked.get("where"), "where")
        if since:
            until = until or max(end, since + timedelta(seconds=1))
        else:
            until = until or end
            whole = max(until - first, timedelta(seconds=1))
            since = until - max(whole if length is None else min(length, whole), timedelta(seconds=1))
        names = asked.get("service"), asked.get("agent"), asked.get("intent")
        return cls(*names, since, until, where, given_time(asked, "judged_since"))

    @property
    def pairs(self) -> list[str]:
        """`where`, as it is written."""
        return [f"{key}={value}" for key, value in self.where]

    def selection(self) -> Selection:
        return Selection(self.service, self.since, self.until, self.agent, self.intent, self.where)

    def during(self, since: datetime, until: datetime) -> Self:
        return replace(self, since=since, until=until)

    def apply(self, connection: Connection) -> None:
        """Make the views of queries/pages/scope.sql show this."""
        connection.execute(
            """SET VARIABLE page = {service: $service::VARCHAR, agent: $agent::VARCHAR, intent: $intent::VARCHAR,
                since: $since::TIMESTAMP, until: $until::TIMESTAMP}""",
            {key: getattr(self, key) for key in ("service", "agent", "intent", "since", "until")},
        )
        traffic = replace(self.selection(), since=None, until=None).parameters()
        connection.execute(f"SET VARIABLE traffic = {{{', '.join(f'{key!r}: ${key}' for key in traffic)}}}", traffic)

    def as_query(self) -> dict[str, Any]:
        """What a link needs to lead to exactly these runs, whatever arrives meanwhile."""
        return {**vars(self), "where": self.pairs, "last": None, "judged_since": None}
