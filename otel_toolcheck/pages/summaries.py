"""The overview, and the pages of contracts."""

from typing import Any

import yaml
from duckdb import DuckDBPyConnection as Connection
from pydantic import BaseModel

from otel_toolcheck.alerts import Alert, read_alerts
from otel_toolcheck.pages import accepted, news, trends, verdicts
from otel_toolcheck.pages.scope import NO_NAME, NotFoundError, Row, Scope
from otel_toolcheck.pages.trends import Trend
from otel_toolcheck.pages.verdicts import Source
from otel_toolcheck.pages.visit import Page, Visit
from otel_toolcheck.rules.expressions import Expression
from otel_toolcheck.rules.fields import UserQuery
from otel_toolcheck.rules.language import HEALTH, Choice, ContractSet
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import dicts
from otel_toolcheck.store.selection import ENVIRONMENT, values_by_key

_MOST_AGENTS = 40
_COMMONEST = 10
_MOST_NEWS = 2
_MOST_CAUSES = 100


def overview(visit: Visit) -> Page:
    source = verdicts.use(visit.connection, visit.contracts, visit.enter())
    context = {"choices": visit.choices(), "news": news.new_questions(visit.connection, source.scope, _MOST_NEWS)}
    return Page("overview", summary(visit.connection, source, _COMMONEST) | context)


def summary(connection: Connection, source: Source, most_causes: int) -> dict[str, Any]:
    traffic = trends.traffic(connection, source.scope, _MOST_AGENTS)
    trends.add_verdicts(connection, source, traffic.trends)
    return {
        "scope": source.scope,
        "source": source,
        "traffic": traffic,
        "alerts": open_alerts(connection, source.scope),
        "causes": causes(connection, None, most_causes),
    }


def open_alerts(connection: Connection, scope: Scope) -> list[Alert]:
    return [alert for alert in reversed(read_alerts(connection, "open")) if concerns(alert, scope)]


def concerns(alert: Alert, scope: Scope) -> bool:
    """Whether it is of the scope's service, agent and environment. One on the store as a whole concerns them all."""
    if alert.source in ("landing", "pull", "query") and not alert.service:
        return True
    environments = values_by_key(scope.where).get(ENVIRONMENT)
    return (
        scope.service in (None, alert.service or NO_NAME)
        and scope.agent in (None, alert.agent or NO_NAME)
        and (not environments or any(alert.covers(None if name == NO_NAME else name) for name in environments))
    )


def causes(connection: Connection, contract: str | None, most: int) -> list[Row]:
    found = list(dicts(connection, query("pages/causes"), {"contract": contract, "most": most}))
    accepted.mark_causes(connection, found)
    return found


def contracts(visit: Visit) -> Page:
    source = verdicts.use(visit.connection, visit.contracts, visit.enter())
    context = {"tallies": tallies(visit.connection, source), "choices": visit.choices()}
    return Page("contracts", context | {"scope": source.scope, "source": source})


def tallies(connection: Connection, source: Source) -> dict[str, Trend]:
    """Each contract's trend, the most failing first."""
    found = trends.of_contracts(connection, source)
    return dict(sorted(found.items(), key=lambda item: (item[1].worst_first(), item[0])))


def contract(visit: Visit) -> Page:
    connection, name = visit.connection, visit.asked.get("name", HEALTH)
    source = verdicts.use(connection, visit.contracts, visit.enter(), name)
    if name not in source.loaded | source.stored:
        raise NotFoundError(f"no contract is named {name!r}")
    scope, trend = source.scope, trends.of_contracts(connection, source, name)[name]
    judged = connection.execute(
        "SELECT DISTINCT named(service), named(agent) FROM page_verdicts WHERE contract = ?", [name]
    ).fetchall()
    agents = trends.traffic(connection, scope, _MOST_AGENTS).trends
    trend.changes = trends.changes_of([own for own in agents if (own.scope.service, own.scope.agent) in judged])
    context = {
        "name": name,
        "description": next((own.description for own in visit.contracts.contracts if own.name == name), ""),
        "rules": rules_of(visit.contracts, name) if name in source.loaded else None,
        "waivers": [waiver for waiver in visit.contracts.waivers if waiver.contract in (None, name)],
        "trend": trend,
        "causes": causes(connection, name, _MOST_CAUSES),
        "alerts": [alert for alert in open_alerts(connection, scope) if alert.contract == name],
    }
    return Page("contract", context | {"scope": scope, "source": source, "choices": visit.choices()})


def rules_of(loaded: ContractSet, name: str) -> list[tuple[str, str, str]] | None:
    """Each rule's key, its value as YAML, and what it means. None if the contract's file was not given."""
    if name == HEALTH:
        return [(key, level, _meaning(loaded.health, key)) for key, level in loaded.health]
    for own in loaded.contracts:
        if own.name == name:
            written = {key: value for key, value in _written(own).items() if key not in ("name", "description")}
            return [(key, _as_yaml(value), _meaning(own, key)) for key, value in written.items()]
    return None


def _meaning(model: BaseModel, key: str) -> str:
    return type(model).model_fields[key].description or ""


def _written(value: Any) -> Any:
    """The shortest way to write a part of a contract."""
    if isinstance(value, Choice) and value.model_fields_set == {"tool"}:
        return value.tool
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        return {fields[key].alias or key: _written(item) for key, item in value if key in value.model_fields_set}
    if isinstance(value, Expression):
        return value.text
    if isinstance(value, list):
        return [_written(item) for item in value]
    return value.name if isinstance(value, UserQuery) else value


def _as_yaml(value: Any) -> str:
    text = yaml.safe_dump(value, default_flow_style=None, sort_keys=False, allow_unicode=True, width=80)
    return text.removesuffix("...\n").strip()
