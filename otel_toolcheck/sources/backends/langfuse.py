"""Langfuse, through version 2 of its observations API."""

from collections.abc import Iterator
from datetime import datetime
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import msgspec

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.messages.values import fingerprint
from otel_toolcheck.otlp.limits import DecodeError
from otel_toolcheck.otlp.values import Decoded
from otel_toolcheck.sources.backends.base import Backend, Options
from otel_toolcheck.sources.backends.client import Credentials, PullError, basic, variable
from otel_toolcheck.sources.formats.langfuse import cut_keys, span_of
from otel_toolcheck.times import iso

_VARIABLES = "LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY"
_PAGE = 1000
# Proxies refuse a much longer query.
_EXPANDED_LENGTH = 4000


class _Meta(msgspec.Struct):
    cursor: str | None = None


class _Page(msgspec.Struct):
    data: list[dict[str, Any]]
    meta: _Meta


class _Projects(msgspec.Struct):
    data: list[dict[str, Any]]


class Langfuse(Backend):
    takes = ("project", "service")

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._limit = _PAGE
        self._expanded: list[str] = []  # the metadata keys that are asked for in full
        self._project_is_checked = not options.project

    def credentials(self) -> Credentials:
        public, secret = variable("LANGFUSE_PUBLIC_KEY"), variable("LANGFUSE_SECRET_KEY")
        if not (public and secret):
            raise ToolcheckError(f"Langfuse needs {_VARIABLES} in the environment")
        return basic(_VARIABLES, public, secret)

    @property
    def key(self) -> str:
        # The keys choose the project.
        return self.name if self.options.project else f"{self.name} {fingerprint(variable('LANGFUSE_PUBLIC_KEY'))}"

    def pages(self, start: datetime, end: datetime) -> Iterator[Decoded]:
        self._check_project()
        cursor, seen = None, set()
        while True:
            page, size = self._page({"fromStartTime": iso(start), "toStartTime": iso(end), "cursor": cursor})
            decoded = Decoded(size=size)
            for observation in page.data:
                try:
                    self._add(observation, decoded)
                except DecodeError as error:
                    decoded.reject(error)
            yield decoded
            # An empty page is not the end.
            if not (cursor := page.meta.cursor):
                return
            if cursor in seen:
                raise PullError("it gave the same cursor twice")
            seen.add(cursor)

    def _check_project(self) -> None:
        if not self._project_is_checked:
            projects = self.client.json("/api/public/projects", {}, _Projects)[0].data
            if not any(self.options.project in (found.get("id"), found.get("name")) for found in projects):
                raise PullError(f"{_VARIABLES} are those of another project")
            self._project_is_checked = True

    def _page(self, query: dict[str, Any]) -> tuple[_Page, int]:
        """One page. It is asked for again if it is too large, or has cut values that can be had in full."""
        while True:
            query |= {
                "fields": "core,basic,io,metadata,model,usage",
                "limit": self._limit,
                "expandMetadata": ",".join(self._expanded),
            }
            try:
                page, size = self.client.json("/api/public/v2/observations", query, _Page)
            except PullError as error:
                too_large = error.status in (HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY)
                if self._limit == 1 or not (too_large or "too large" in str(error).lower()):
                    raise
                self._limit = max(self._limit // 4, 1)
            else:
                if not self._expand({key for found in page.data for key in cut_keys(found.get("metadata"))}):
                    return page, size

    def _expand(self, keys: set[str]) -> bool:
        """Ask for these keys in full from now on, as far as there is room. Says whether any was added."""
        before = len(self._expanded)
        for key in sorted(keys.difference(self._expanded), key=lambda key: (len(key), key)):
            if "," not in key and len(quote(",".join([*self._expanded, key]), errors="replace")) <= _EXPANDED_LENGTH:
                self._expanded.append(key)
        return len(self._expanded) > before

    def _add(self, observation: dict[str, Any], decoded: Decoded) -> None:
        span = span_of(observation, self._expanded)
        if not observation.get("endTime") and observation.get("type") != "EVENT":
            span.end_ns = 0
        if self.options.service in (None, span.resource.get("service.name")):
            project, trace = (
                quote(str(observation.get(key)), "", errors="replace") for key in ("projectId", "traceId")
            )
            self.link(span, f"{self.client.url}/project/{project}/traces/{trace}")
            decoded.spans.append(span)
