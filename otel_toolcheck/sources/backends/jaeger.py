"""Jaeger, through version 3 of its query API."""

import io
from collections.abc import Iterator
from datetime import datetime, timedelta
from http import HTTPStatus

import msgspec

from otel_toolcheck.otlp.values import Decoded
from otel_toolcheck.sources.backends.base import Backend
from otel_toolcheck.sources.backends.client import PullError
from otel_toolcheck.sources.files import read_batches
from otel_toolcheck.sources.source import ReadReport
from otel_toolcheck.text import shorten
from otel_toolcheck.times import iso

# It has no paging, so a reply that holds as many traces as were asked for may not be all.
_TRACES = 500
_MOST_TRACES = 50_000
_SHORTEST = timedelta(milliseconds=10)


class _Services(msgspec.Struct, forbid_unknown_fields=True):
    services: list[str] | None = None


class _Part(msgspec.Struct):
    """A reply is a series of these. A search that fails on the way ends it with an error, under the status 200."""

    result: msgspec.Raw


class Jaeger(Backend):
    takes = ("service",)

    def pages(self, start: datetime, end: datetime) -> Iterator[Decoded]:
        for service in [self.options.service] if self.options.service else self._services():
            yield from self._halving(service, start, end, _TRACES)

    def wrong_name(self) -> str | None:
        if not (service := self.options.service) or service in (known := self._services()):
            return None
        return f"it has no service {service!r}; it has {shorten(', '.join(sorted(known)), 300) or 'none yet'}"

    def _services(self) -> list[str]:
        listed = self.client.json("/api/v3/services", {}, _Services)[0].services or ()
        # It traces its own queries.
        return [name for name in listed if name not in ("jaeger", "jaeger-all-in-one", "jaeger-query")]

    def _halving(self, service: str, start: datetime, end: datetime, limit: int) -> Iterator[Decoded]:
        found = self._search(service, start, end, limit)
        if len({span.trace_id for span in found.spans}) + found.rejected < limit:
            yield found
        elif end - start > _SHORTEST:
            middle = start + (end - start) / 2
            yield from self._halving(service, start, middle, limit)
            yield from self._halving(service, middle, end, limit)
        elif limit < _MOST_TRACES:
            yield from self._halving(service, start, end, limit * 10)
        else:
            raise PullError(f"more than {limit:,} traces started at {iso(start)}, and it cannot page through them")

    def _search(self, service: str, start: datetime, end: datetime, limit: int) -> Decoded:
        query = {
            "query.service_name": service,
            "query.start_time_min": iso(start),
            "query.start_time_max": iso(end),
            "query.num_traces": limit,
            "query.search_depth": limit,  # its name in later versions
        }
        found, report = Decoded(), ReadReport("its reply")
        try:
            body = self.client.request("/api/v3/traces", query)
        except PullError as error:
            # A wrong address answers 404 too, and must not pass for an empty window.
            if error.status == HTTPStatus.NOT_FOUND and "no traces found" in str(error).lower():
                return found
            raise
        for batch in read_batches(io.BytesIO(body), report):
            found.extend(batch)
        if not found.spans and (report.problems.count or not body.strip()):
            raise PullError(f"the reply to /api/v3/traces is not OTLP JSON: {self.client.said(body)}")
        if report.problems.count:
            try:
                msgspec.json.Decoder(_Part).decode_lines(body)
            except msgspec.DecodeError:
                # Any of its traces may lack spans, so none may land.
                ending = self.client.said(body[-200:].strip().rpartition(b"\n")[2])
                raise PullError(f"the reply to /api/v3/traces broke off, and ends with: {ending}") from None
            found.rejected, found.reason = report.problems.count, report.problems.first[0]
        for span in found.spans:
            self.link(span, f"{self.client.url}/trace/{span.trace_id}")
        return found
