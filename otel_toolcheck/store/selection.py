"""Which runs a command covers."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.times import parse_time

# A condition on `runs`, to be bound with Selection.parameters().
SELECTED = """($service::VARCHAR IS NULL OR service = $service::VARCHAR)
    AND start_time >= $since::TIMESTAMP AND start_time < $until::TIMESTAMP"""


@dataclass(frozen=True)
class Selection:
    service: str | None = None
    since: datetime | None = None
    until: datetime | None = None

    @classmethod
    def parse(cls, service: str | None, since: str | datetime | None, until: str | datetime | None) -> Self:
        first = None if since is None else parse_time(since, "--since")
        last = None if until is None else parse_time(until, "--until")
        if first and last and first >= last:
            raise ToolcheckError(f"--since ({first} UTC) is not before --until ({last} UTC)")
        return cls(service, first, last)

    def parameters(self) -> dict[str, Any]:
        return {"service": self.service, "since": self.since or datetime.min, "until": self.until or datetime.max}  # noqa: DTZ901
