"""The table that the Collector's ClickHouse exporter writes, through ClickHouse's HTTP interface."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.otlp.limits import DecodeError
from otel_toolcheck.otlp.values import Decoded, parse_json
from otel_toolcheck.sources.backends.base import Backend, Options
from otel_toolcheck.sources.backends.client import Credentials, PullError, basic, variable
from otel_toolcheck.sources.formats.span_dump import add_span
from otel_toolcheck.times import to_ns

_PAGE = 2000
_VARIABLES = "CLICKHOUSE_USER and CLICKHOUSE_PASSWORD"
# Times are read as numbers, since their text is in the server's zone.
_SELECT = """SELECT *, toUnixTimestamp64Nano(Timestamp) AS StartNs,
    arrayMap(time -> toUnixTimestamp64Nano(time), `Events.Timestamp`) AS EventsNs
FROM {table}
WHERE Timestamp >= fromUnixTimestamp64Nano(toInt64({start})) AND Timestamp < fromUnixTimestamp64Nano(toInt64({end}))
    AND (StartNs, SpanId, TraceId) > ({start}, {span_id}, {trace_id}) {more}
ORDER BY Timestamp, SpanId, TraceId LIMIT {limit} FORMAT JSONEachRow"""


class ClickHouse(Backend):
    takes = ("service", "table")

    def __init__(self, options: Options) -> None:
        table = options.table or ".".join(filter(None, (variable("CLICKHOUSE_DATABASE"), "otel_traces")))
        if not re.fullmatch(r"[\w-]+(\.[\w-]+)?", table):
            raise ToolcheckError(f"{table!r} is not a table's name; write it like otel_traces or otel.otel_traces")
        self._table = ".".join(f"`{part}`" for part in table.split("."))
        super().__init__(options._replace(table=table))

    def credentials(self) -> Credentials:
        user, password = variable("CLICKHOUSE_USER", "CLICKHOUSE_USERNAME"), variable("CLICKHOUSE_PASSWORD")
        return basic(_VARIABLES, user or "default", password) if user or password else Credentials(_VARIABLES)

    def pages(self, start: datetime, end: datetime) -> Iterator[Decoded]:
        after = (to_ns(start), "", "")
        # A server may limit the rows of a result, so only an empty page is the end.
        while (page := self._page(after, to_ns(end)))[0]:
            rows, size = page
            decoded = Decoded(size=size)
            for row in rows:
                add_span(row | {"Timestamp": row["StartNs"], "Events.Timestamp": row.get("EventsNs")}, decoded)
            for span in decoded.spans:
                self.link(span, None)
            yield decoded
            before, after = after, (int(rows[-1]["StartNs"]), str(rows[-1]["SpanId"]), str(rows[-1]["TraceId"]))
            if after == before:
                raise PullError("it gave the same page twice")

    def _page(self, after: tuple[int, str, str], end: int) -> tuple[list[dict[str, Any]], int]:
        sql = _SELECT.format(
            table=self._table,
            start=after[0],
            span_id=_literal(after[1]),
            trace_id=_literal(after[2]),
            end=end,
            more=f"AND ServiceName = {_literal(self.options.service)}" if self.options.service else "",
            limit=_PAGE,
        )
        body = self.client.request("/", {}, sql.encode(errors="replace"))
        rows = []
        for line in body.splitlines():
            try:
                # ClickHouse's text is any bytes, and a length limit may have broken a character.
                row = parse_json(line.decode(errors="replace").encode())
            except DecodeError:
                row = None
            # Once rows are on their way, an error comes after them, under the status 200.
            if not isinstance(row, dict) or not row.keys() >= {"StartNs", "SpanId", "TraceId"}:
                raise PullError(f"its reply holds something other than rows: {self.client.said(line or body[-300:])}")
            rows.append(row)
        return rows, len(body)


def _literal(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"
