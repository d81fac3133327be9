"""The entry point for opentelemetry-instrument."""

import inspect
from collections.abc import Collection
from typing import Any

from opentelemetry.instrumentation.instrumentor import BaseInstrumentor

from otel_toolcheck.capture import api
from otel_toolcheck.capture.logs import log
from otel_toolcheck.errors import ToolcheckError

_OPTIONS = inspect.signature(api.instrument).parameters


class ToolCheckInstrumentor(BaseInstrumentor):
    """Takes the keyword arguments of instrument()."""

    def instrumentation_dependencies(self) -> Collection[str]:
        return ()

    def _instrument(self, **kwargs: Any) -> None:
        try:
            api.instrument(**{name: kwargs[name] for name in _OPTIONS if name in kwargs})
        except ToolcheckError as error:  # raising would stop the loading of every other instrumentor
            log.error("otel_toolcheck: nothing is recorded: %s", error)

    def _uninstrument(self, **kwargs: Any) -> None:
        api.uninstrument()
