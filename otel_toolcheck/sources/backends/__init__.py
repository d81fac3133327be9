"""Tracing backends that spans can be pulled from. `base.Backend` is the interface, and each has a module."""

from importlib import import_module

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.sources.backends.base import Backend, Options

_CLASSES = {"langfuse": "Langfuse", "phoenix": "Phoenix", "jaeger": "Jaeger", "clickhouse": "ClickHouse"}


def backend_of(options: Options) -> Backend:
    """Raises ToolcheckError if the options or the credentials are wrong. It makes no request."""
    if options.backend not in _CLASSES:
        raise ToolcheckError(f"{options.backend!r} is no backend; there are {', '.join(_CLASSES)}")
    backend: Backend = getattr(import_module(f"{__name__}.{options.backend}"), _CLASSES[options.backend])(options)
    return backend
