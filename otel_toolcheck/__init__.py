"""Check the tool calls of AI agents against contracts, from OpenTelemetry spans."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from otel_toolcheck.api import check
    from otel_toolcheck.capture.api import flush, instrument, run, tool, uninstrument
    from otel_toolcheck.errors import ToolcheckError
    from otel_toolcheck.guard.api import Guard, Refused
    from otel_toolcheck.live.processor import ToolCheckProcessor
    from otel_toolcheck.store.exporter import DuckDBSpanExporter
    from otel_toolcheck.testing.histories import check_tool_choice

__all__ = [
    "DuckDBSpanExporter",
    "Guard",
    "Refused",
    "ToolCheckProcessor",
    "ToolcheckError",
    "check",
    "check_tool_choice",
    "flush",
    "instrument",
    "run",
    "tool",
    "uninstrument",
]

# Loaded on first use, so that importing the package costs a service nothing.
_HOMES = {
    "DuckDBSpanExporter": "store.exporter",
    "Guard": "guard.api",
    "Refused": "guard.api",
    "ToolCheckProcessor": "live.processor",
    "ToolcheckError": "errors",
    "check": "api",
    "check_tool_choice": "testing.histories",
    "flush": "capture.api",
    "instrument": "capture.api",
    "run": "capture.api",
    "tool": "capture.api",
    "uninstrument": "capture.api",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        found = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return found


def __dir__() -> list[str]:
    return list(__all__)
