"""Arize Phoenix, through its REST API."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any
from urllib.parse import quote, unquote

import msgspec

from otel_toolcheck.otlp.values import Decoded
from otel_toolcheck.sources.backends.base import Backend, Options
from otel_toolcheck.sources.backends.client import Credentials, PullError, variable
from otel_toolcheck.sources.formats.span_dump import add_span
from otel_toolcheck.times import iso

_PAGE = 1000


class _Page(msgspec.Struct):
    data: list[Any]
    next_cursor: str | None


class Phoenix(Backend):
    takes = ("project", "service")

    def __init__(self, options: Options) -> None:
        super().__init__(options._replace(project=options.project or variable("PHOENIX_PROJECT_NAME") or "default"))

    def credentials(self) -> Credentials:
        pairs = (pair.partition("=") for pair in variable("PHOENIX_CLIENT_HEADERS").split(",") if pair.strip())
        headers = {name.strip(): unquote(value.strip()) for name, _, value in pairs}
        if key := variable("PHOENIX_API_KEY"):
            headers["Authorization"] = f"Bearer {key}"
        secrets = tuple(value.removeprefix("Bearer ") for value in headers.values())
        return Credentials("PHOENIX_API_KEY or PHOENIX_CLIENT_HEADERS", headers, secrets)

    def pages(self, start: datetime, end: datetime) -> Iterator[Decoded]:
        path = f"/v1/projects/{quote(str(self.options.project), '')}/spans"
        cursor, seen = None, set()
        while True:
            query = {"start_time": iso(start), "end_time": iso(end), "limit": _PAGE, "cursor": cursor}
            page, size = self.client.json(path, query, _Page)
            decoded = Decoded(size=size)
            for record in page.data:
                add_span(record, decoded)
            for span in decoded.spans:
                # Phoenix keeps no resource.
                span.resource.setdefault("service.name", self.options.service or self.options.project)
                self.link(span, f"{self.client.url}/redirects/traces/{span.trace_id}")
            yield decoded
            if not (cursor := page.next_cursor):
                return
            if cursor in seen:
                raise PullError("it gave the same cursor twice")
            seen.add(cursor)
