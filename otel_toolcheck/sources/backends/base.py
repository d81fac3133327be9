"""What all backends have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from datetime import datetime
from typing import ClassVar, NamedTuple

from otel_toolcheck import names
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.otlp.records import Span
from otel_toolcheck.otlp.values import Decoded
from otel_toolcheck.sources.backends.client import Client, Credentials


class Options(NamedTuple):
    backend: str
    url: str
    project: str | None = None
    service: str | None = None
    table: str | None = None
    trace_url: str | None = None  # with {trace_id} in it


class Backend(ABC):
    takes: ClassVar[tuple[str, ...]]  # which of project, service and table

    def __init__(self, options: Options) -> None:
        for key in ("project", "service", "table"):
            if getattr(options, key) and key not in self.takes:
                raise ToolcheckError(f"{options.backend} has no {key}; it takes {' and '.join(self.takes)}")
        if (link := options.trace_url) and not (link.startswith(("http://", "https://")) and "{trace_id}" in link):
            raise ToolcheckError("the trace URL must start with http:// or https://, and hold {trace_id}")
        self.options = options
        self.client = Client(options.url, self.credentials())

    @property
    def name(self) -> str:
        """For messages."""
        chosen = (self.options.table, self.options.project, self.options.service)
        return " ".join(filter(None, (self.options.backend, self.client.url, *chosen)))

    @property
    def key(self) -> str:
        """What its place in the store is kept under. It differs whenever other spans would be read."""
        return self.name

    def credentials(self) -> Credentials:
        """From the environment."""
        return Credentials()

    @abstractmethod
    def pages(self, start: datetime, end: datetime) -> Iterator[Decoded]:
        """At least the spans that started in [start, end), with their size. Raises PullError."""

    def wrong_name(self) -> str | None:
        """What the options name that the backend lacks, if it can tell. Asked when nothing was ever found."""
        return None

    def link(self, span: Span, usual: str | None) -> None:
        """Note where the span's trace can be seen: at the address that the user gave, or else the `usual` one."""
        if address := self.options.trace_url:
            usual = address.replace("{trace_id}", span.trace_id)
        if usual:
            span.attributes[names.TRACE_URL] = usual
