"""Read-only web pages, and the report that is made from the same templates."""

from importlib.util import find_spec

from otel_toolcheck.errors import missing_extra


def require_extra(feature: str) -> None:
    if not all(find_spec(package) for package in ("jinja2", "leather", "pygraphviz")):
        raise missing_extra(feature, "server")
