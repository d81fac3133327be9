"""Which runs a command covers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.rules.patterns import pointer
from otel_toolcheck.times import parse_time

# In a filter, stands for the runs that have no such name or attribute.
NO_NAME = "(none)"
ENVIRONMENT = "deployment.environment.name"

# Conditions on `runs`, to be bound with Selection.parameters(). The first needs no label that a lost span could hold.
IN_SERVICE_AND_TIME = f"""($service::VARCHAR IS NULL OR coalesce(service, '{NO_NAME}') = $service::VARCHAR)
    AND start_time >= $since::TIMESTAMP AND start_time < $until::TIMESTAMP"""
SELECTED = f"""{IN_SERVICE_AND_TIME}
    AND ($agent::VARCHAR IS NULL OR coalesce(agent, '{NO_NAME}') = $agent::VARCHAR)
    AND ($intent::VARCHAR IS NULL OR coalesce(intent, '{NO_NAME}') = $intent::VARCHAR)
    AND ($environments::VARCHAR[] IS NULL OR coalesce(environment, '{NO_NAME}') IN $environments::VARCHAR[])
    AND ($pointers::VARCHAR[] IS NULL OR list_bool_and(list_transform(
        json_extract_string(attributes, $pointers::VARCHAR[])::VARCHAR[],
        lambda found, place: list_contains(($values::VARCHAR[][])[place], coalesce(found, '{NO_NAME}')))))"""

# Pairs of an attribute and a value. A run must have every attribute, each with any of the values given for it.
Where = tuple[tuple[str, str], ...]
Value = str | int | float | bool
GivenWhere = Iterable[str] | Mapping[str, Value | Iterable[Value]] | None


def parse_where(given: GivenWhere, option: str = "--where") -> Where:
    """From KEY=VALUE texts, or from a mapping of keys to a value or a list. Errors name `option`."""
    pairs = []
    if isinstance(given, Mapping):
        for key, values in given.items():
            listed = [values] if values is None or isinstance(values, Value) else list(values)
            pairs += [(key, _as_text(value)) for value in listed or [None]]
    else:
        for text in [given] if isinstance(given, str) else given or ():
            key, _, value = text.partition("=")
            pairs.append((key.strip(), value))
    for key, value in pairs:
        if not key or not value:
            wanted = f"a key and a value, such as {ENVIRONMENT}=production"
            raise ToolcheckError(f"{option}: {key or '=' + value!r} needs {wanted}")
    return tuple(sorted(set(pairs)))


def _as_text(value: Value | None) -> str:
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def values_by_key(where: Where) -> dict[str, list[str]]:
    by_key: dict[str, list[str]] = {}
    for key, value in where:
        by_key.setdefault(key, []).append(value)
    return by_key


@dataclass(frozen=True)
class Selection:
    service: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    agent: str | None = None
    intent: str | None = None
    where: Where = ()

    @classmethod
    def parse(
        cls,
        service: str | None,
        since: str | datetime | None,
        until: str | datetime | None,
        agent: str | None = None,
        intent: str | None = None,
        where: GivenWhere = None,
    ) -> Self:
        first = None if since is None else parse_time(since, "--since")
        last = None if until is None else parse_time(until, "--until")
        if first and last and first >= last:
            raise ToolcheckError(f"--since ({first} UTC) is not before --until ({last} UTC)")
        return cls(service, first, last, agent, intent, parse_where(where))

    def parameters(self) -> dict[str, Any]:
        attributes = values_by_key(self.where)
        return {
            "service": self.service,
            "agent": self.agent,
            "intent": self.intent,
            "environments": attributes.pop(ENVIRONMENT, None),
            "pointers": [pointer(key) for key in attributes] or None,
            "values": list(attributes.values()) or None,
            "since": self.since or datetime.min,  # noqa: DTZ901
            "until": self.until or datetime.max,  # noqa: DTZ901
        }
