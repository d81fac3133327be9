"""Routing: from a path and its parameters to a status and HTML."""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from pathlib import Path

from otel_toolcheck.checking.loading import load_contracts
from otel_toolcheck.errors import StoreBusyError, ToolcheckError
from otel_toolcheck.pages import changes, conversations, details, listing, parameters, reviews, search, summaries
from otel_toolcheck.pages.commands import Commands
from otel_toolcheck.pages.links import Links
from otel_toolcheck.pages.parameters import FILTER_KEYS, PARAMETERS, FilterError, Query
from otel_toolcheck.pages.rendering import compile_templates, render
from otel_toolcheck.pages.scope import NotFoundError, extent, read_agents
from otel_toolcheck.pages.visit import Page, Visit
from otel_toolcheck.rules.language import ContractSet
from otel_toolcheck.store.access import reading
from otel_toolcheck.store.rows import scalar
from otel_toolcheck.store.run_ids import SharedStarts
from otel_toolcheck.store.unlanded import unlanded_summary

_log = logging.getLogger(__name__)

_View = Callable[[Visit], Page]
_VIEWS: dict[str, _View] = {
    "": summaries.overview,
    "alerts": changes.alerts,
    "contracts": summaries.contracts,
    "contract": summaries.contract,
    "paths": changes.paths,
    "outliers": reviews.outliers,
    "upgrade": reviews.upgrade,
    "runs": listing.runs,
    "compare": details.compare,
    "conversation": conversations.conversation,
    "search": search.results,
}
_VIEWS_OF_ONE: dict[str, _View] = {"alerts": changes.alert, "runs": details.run, "traces": conversations.trace}
# Alerts outlive pruned runs, and a missing run is not an empty store.
_NEED_NO_RUNS = (
    changes.alerts,
    changes.alert,
    details.run,
    details.compare,
    conversations.conversation,
    conversations.trace,
    search.results,
)
# Contracts are read for every page, unless that is slow: then they are kept for a while.
_SLOW_LOAD_SECONDS, _RELOAD_SECONDS = 0.2, 10.0


class Site:
    def __init__(
        self, db: Path, contracts: Sequence[str | Path] = (), trace_url: str | None = None, config: Path | None = None
    ) -> None:
        self._commands = Commands(db, tuple(contracts), config)
        self._db = db
        self._shared_starts = SharedStarts()
        self._sources = contracts
        self._trace_url = trace_url
        self._contracts = load_contracts(contracts)
        self._reload_at = 0.0
        self._broken: str | None = None  # why the contracts no longer load

    def warm_up(self) -> None:
        """Do what the first visitors would otherwise wait for."""
        compile_templates()
        for module in ("genai_prices.data", "otel_toolcheck.rules.schemas"):
            import_module(module)

    def get(
        self, path: str, pairs: Iterable[tuple[str, str]], origin: str = "http://localhost:4318"
    ) -> tuple[int, str]:
        """The HTTP status and the HTML for an address. `origin` is where the visitor reached this server."""
        asked = parameters.read(pairs)
        path = path.removeprefix("/")
        links = Links(self._commands, self._trace_url, "../" * path.count("/") or "./", path, asked)
        try:
            page = self._page(path, asked, origin)
            return 400 if page.template == "mistake" else 200, render(page, links)
        except ToolcheckError as error:
            status = 404 if isinstance(error, NotFoundError) else 503 if isinstance(error, StoreBusyError) else 400
            return status, render(
                Page("error", {"status": status, "message": str(error), "unlanded": unlanded_summary(self._db)}), links
            )

    def _page(self, path: str, asked: Query, origin: str) -> Page:
        section, _, name = path.removesuffix("/").partition("/")
        view = (_VIEWS_OF_ONE if name else _VIEWS).get(section)
        if view is None:
            raise NotFoundError(f"there is no page at /{path}")
        contracts = self._current_contracts()
        with reading(self._db, land_first=False) as connection:
            agents = read_agents(connection)
            if agents or view in _NEED_NO_RUNS:
                page = _shown(view, Visit(connection, contracts, {**asked, "id": name}, agents), path, asked)
            else:
                page = Page("empty", {"spans": scalar(connection, "SELECT count(*) FROM spans"), "origin": origin})
            page.context["broken_contracts"] = self._broken
            page.context["shared_starts"] = self._shared_starts.read(connection)
            page.context["unlanded"] = unlanded_summary(self._db)
            page.context["open_alerts"] = scalar(connection, "SELECT count(*) FROM alerts WHERE state = 'open'")
        page.context.update(latest_run=extent(agents)[1] if agents else None, has_contracts=bool(contracts.contracts))
        return page

    def _current_contracts(self) -> ContractSet:
        """The contracts as their files now stand, or the last that loaded."""
        began = time.monotonic()
        if self._sources and began >= self._reload_at:
            try:
                self._contracts, self._broken = load_contracts(self._sources), None
            except ToolcheckError as error:
                if str(error) != self._broken:
                    _log.warning("the pages keep the contracts that they had: %s", error)
                self._broken = str(error)
            if (taken := time.monotonic() - began) > _SLOW_LOAD_SECONDS:
                self._reload_at = began + taken + _RELOAD_SECONDS
        return self._contracts


def _shown(view: _View, visit: Visit, path: str, asked: Query) -> Page:
    """The view's page, or its form with what is mistaken in it."""
    path = path.removesuffix("/")
    try:
        parameters.check(path, asked)
        return view(visit)
    except FilterError as mistake:
        if path not in PARAMETERS:
            raise
        own = [key for key in PARAMETERS[path] if key in asked]
        is_field = mistake.key in (*FILTER_KEYS, *own)
        return Page("mistake", {"mistake": mistake, "is_field": is_field, "own": own, "choices": visit.choices()})
