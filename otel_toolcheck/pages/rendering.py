"""Templates, and the ways in which they write values. No page has a script, or a style of its own."""

import json
from contextvars import ContextVar
from datetime import datetime, timedelta
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from otel_toolcheck import times
from otel_toolcheck.drift.sentences import percent
from otel_toolcheck.pages import charts, graph, listing
from otel_toolcheck.pages.links import Links
from otel_toolcheck.pages.scope import NO_NAME
from otel_toolcheck.pages.verdicts import JUDGED_ON_THE_SPOT, STATUSES
from otel_toolcheck.pages.visit import Page
from otel_toolcheck.store.run_ids import short_id
from otel_toolcheck.store.search import LONGEST_TEXT
from otel_toolcheck.store.selection import ENVIRONMENT
from otel_toolcheck.text import count, printable, shorten

_FOLDER = Path(__file__).parent
STATIC = _FOLDER / "static"
_UNITS = (("d", 86_400), ("h", 3600), ("min", 60))
_MOST_FIELDS = 40
# For the filter short_id, which imported macros use too: they cannot see a page's context.
_shared_starts: ContextVar[frozenset[str] | None] = ContextVar("shared_starts")


def render(page: Page, links: Links) -> str:
    _shared_starts.set(page.context.get("shared_starts"))
    return _environment().get_template(f"{page.template}.html").render(page.context, links=links, asked=links.asked)


def compile_templates() -> None:
    for name in _environment().list_templates():
        _environment().get_template(name)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "number": "{:,}".format,
        "counted": count,
        "percent": percent,
        "shorten": shorten,
        "short_id": lambda run_id: short_id(run_id, _shared_starts.get()),
        "compact": _compact,
        "when": _when,
        "ago": _ago,
        "duration": _duration,
        "dollars": _dollars,
        "fields": _fields,
        "repeats": _repeats,
    }
    environment.globals |= {
        "STATUSES": STATUSES,
        "MOST_JUDGED": JUDGED_ON_THE_SPOT,
        "NO_NAME": NO_NAME,
        "LONGEST_SEARCH": LONGEST_TEXT,
        "ENVIRONMENT": ENVIRONMENT,
        "chart": charts.chart,
        "verdict_chart": charts.verdict_chart,
        "draw": graph.draw,
        "findings_to_list": listing.findings_to_list,
    }
    return environment


def _visible(value: Any) -> Any:
    """Escaping keeps span text from being markup; this keeps it from hiding, or reversing, the text around it."""
    return printable(value, lines=True) if isinstance(value, str) and not isinstance(value, Markup) else value


def _compact(number: float) -> str:
    for suffix, size in (("M", 1e6), ("k", 1e3)):
        if number >= size:
            return f"{number / size:.3g}{suffix}"
    return f"{number:g}"


def _when(time: datetime, seconds: bool = False) -> str:
    year = "" if time.year == times.now().year else f" {time.year}"
    return f"{time:%b} {time.day}{year}, {time:%H:%M:%S}" if seconds else f"{time:%b} {time.day}{year}, {time:%H:%M}"


def _ago(time: datetime) -> str:
    seconds = (times.now() - time).total_seconds()
    if seconds < -60:
        return "in the future"
    return next((f"{int(seconds // size)} {unit} ago" for unit, size in _UNITS if seconds >= size), "just now")


def _duration(length: timedelta) -> str:
    seconds = length.total_seconds()
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms"
    unit, size = next(((unit, size) for unit, size in _UNITS if seconds >= size), ("s", 1))
    return f"{round(seconds / size, 1):,g} {unit}"


def _dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 1 else f"${amount:.4f}" if amount >= 0.001 else f"${amount:.6f}"


def _fields(text: str) -> list[tuple[str, str]] | None:
    """The members of a small JSON object, each as JSON. None for anything else."""
    try:
        value = json.loads(text)
        if isinstance(value, dict) and len(value) <= _MOST_FIELDS:
            return [(key, json.dumps(item, ensure_ascii=False)) for key, item in value.items()]
    except (ValueError, RecursionError):
        pass
    return None


def _repeats(names: list[str]) -> list[tuple[str, int]]:
    return [(name, len(list(group))) for name, group in groupby(names)]
