"""Addresses. They are relative, so the pages work under any prefix that a proxy gives them."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote, urlencode

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.pages.commands import Commands
from otel_toolcheck.pages.parameters import FILTER_KEYS, Query
from otel_toolcheck.pages.scope import Row, Scope
from otel_toolcheck.store.selection import NO_NAME
from otel_toolcheck.times import iso


def check_trace_url(template: str | None) -> None:
    if template is not None and not (template.startswith(("http://", "https://")) and "{trace_id}" in template):
        raise ToolcheckError(
            f"--trace-url: {template!r} is not an http(s) address with {{trace_id}} in it; "
            "write it like https://jaeger.example.com/trace/{trace_id}"
        )


@dataclass(frozen=True)
class Links:
    command: Commands
    trace_url: str | None = None
    root: str = "./"
    here: str = ""
    asked: Query = field(default_factory=dict)

    def to(self, page: str, scope: Scope | None = None, /, **parameters: Any) -> str | None:
        """Another page, under `scope` or else the filter of this one."""
        kept = {key: self.asked.get(key) for key in FILTER_KEYS}
        if scope and page == "runs":
            parameters["judged_since"] = scope.judged_since
        return self._address(page, (scope.as_query() if scope else kept) | parameters)

    def again(self, /, **changes: Any) -> str | None:
        return self._address(self.here, {**self.asked, "before": None} | changes)

    def plain(self, page: str, /, **parameters: Any) -> str | None:
        return self._address(page, parameters)

    def run(self, run_id: str) -> str | None:
        return self._address(f"runs/{quote(run_id, safe='')}", {})

    def whole_trace(self, trace_id: str) -> str | None:
        return self._address(f"traces/{trace_id}", {})

    def conversation(self, run: Row, *, from_start: bool = False) -> str | None:
        """The run's conversation, at that run. The id is a parameter, since a path cannot hold just any text."""
        named = {"service": run["service"] or NO_NAME, "conversation": run["conversation_id"]}
        if from_start:
            return self._address("conversation", named)
        address = self._address("conversation", named | {"run": run["run_id"]})
        return address and f"{address}#run-{run['run_id']}"

    def contract(self, name: str, scope: Scope | None = None) -> str | None:
        return self.to("contract", scope, name=name)

    def trace(self, run: Row) -> str | None:
        if self.trace_url is None:
            return None
        start, end = (int(run[key].replace(tzinfo=UTC).timestamp() * 1000) for key in ("start_time", "end_time"))
        # Not str.format: some backends take JSON in the address.
        address = self.trace_url.replace("{start_ms}", str(start)).replace("{end_ms}", str(end + 1))
        return address.replace("{trace_id}", quote(run["trace_id"], safe=""))

    def _address(self, page: str, parameters: dict[str, Any]) -> str | None:
        given = {
            key: iso(value) if isinstance(value, datetime) else value
            for key, value in parameters.items()
            if value not in (None, "", [])
        }
        return f"{self.root}{page}{'?' if given else ''}{urlencode(given, doseq=True, safe=':')}"


@dataclass(frozen=True)
class ReportLinks(Links):
    """A report has no other pages: what it holds is linked by anchors, and the rest not at all."""

    runs: Collection[str] = ()
    contracts: tuple[str, ...] = ()

    def run(self, run_id: str) -> str | None:
        return f"#run-{run_id}" if run_id in self.runs else None

    def contract(self, name: str, scope: Scope | None = None) -> str | None:
        return f"#contract-{self.contracts.index(name) + 1}" if name in self.contracts else None

    def _address(self, page: str, parameters: dict[str, Any]) -> None:
        return None
