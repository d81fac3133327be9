"""A view's input (Visit) and its output (Page)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.pages.parameters import Query
from otel_toolcheck.pages.scope import Agent, Scope
from otel_toolcheck.rules.language import ContractSet

_MOST_CHOICES = 300


class Page(NamedTuple):
    """A template's name and its data. It is rendered after the store's lock has been released."""

    template: str
    context: dict[str, Any]


@dataclass(frozen=True)
class Visit:
    connection: Connection
    contracts: ContractSet
    asked: Query  # the address's parameters, less the empty ones
    agents: list[Agent]

    def enter(self, scope: Scope | None = None) -> Scope:
        """Make the SQL views show `scope`, by default the one in the address, and return it."""
        scope = scope or Scope.parse(self.asked, self.agents)
        scope.apply(self.connection)
        return scope

    def choices(self) -> dict[str, list[str]]:
        """What the filter offers."""
        busiest = self.agents[:_MOST_CHOICES]
        return {
            "service": sorted({agent.service for agent in busiest}),
            "agent": sorted({agent.agent for agent in busiest}),
            "intent": self._commonest("intent"),
            "environment": self._commonest("environment"),
        }

    def _commonest(self, column: str) -> list[str]:
        statement = f"SELECT named({column}) FROM runs GROUP BY {column} ORDER BY count(*) DESC, 1 LIMIT ?"
        return sorted(name for (name,) in self.connection.execute(statement, [_MOST_CHOICES]).fetchall())
