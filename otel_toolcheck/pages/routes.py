"""The pages as routes of the server, which guards them with its token and its check of the Host."""

import asyncio
import contextlib
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Route

from otel_toolcheck.pages import require_extra
from otel_toolcheck.pages.links import check_trace_url

if TYPE_CHECKING:
    from otel_toolcheck.pages.site import Site

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_FILES = {"pages.css": "text/css", "icon.svg": "image/svg+xml"}
# The receiver starts without the pages' libraries, and loads them when first asked for a page, or after this long.
_WARM_UP_AFTER_SECONDS = 10.0


def routes(
    db: Path, contracts: Sequence[str | Path] = (), trace_url: str | None = None, config: Path | None = None
) -> list[BaseRoute]:
    require_extra("toolcheck serve")
    check_trace_url(trace_url)
    # One thread: a landing never waits for more than one page, and visitors take no thread from the receiver.
    thread = ThreadPoolExecutor(1, "pages")

    @cache
    def site() -> "Site":
        from otel_toolcheck.pages.site import Site

        return Site(db, contracts, trace_url, config)

    def warm_up() -> None:
        with contextlib.suppress(RuntimeError):  # Python is exiting
            thread.submit(lambda: site().warm_up())

    async def page(request: Request) -> Response:
        address = request.scope["path"], request.query_params.multi_items(), str(request.base_url).rstrip("/")
        status, html = await asyncio.wrap_future(thread.submit(lambda: site().get(*address)))
        return HTMLResponse(html, status, _HEADERS)

    if contracts:
        site()  # so that a mistake in them shows at the start
    timer = threading.Timer(_WARM_UP_AFTER_SECONDS, warm_up)
    timer.daemon = True
    timer.start()
    return [*(_file(name, kind) for name, kind in _FILES.items()), Route("/{path:path}", page)]


def _file(name: str, kind: str) -> Route:
    content = resources.files("otel_toolcheck.pages").joinpath("static", name).read_bytes()

    async def send(_: Request) -> Response:
        return Response(content, headers=_HEADERS | {"Cache-Control": "private, max-age=300"}, media_type=kind)

    return Route(f"/static/{name}", send)
