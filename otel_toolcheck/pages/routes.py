"""The pages as routes of the server, which guards them with its token and its check of the Host."""

import asyncio
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Route

from otel_toolcheck.pages.rendering import STATIC, compile_templates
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
_WARM_UP_AFTER_SECONDS = 3.0


def routes(db: Path, contracts: Sequence[str | Path] = (), trace_url: str | None = None) -> list[BaseRoute]:
    site = Site(db, contracts, trace_url)
    # Threads of their own, so that visitors who wait for the store take none from the receiver.
    threads = ThreadPoolExecutor(2, "pages")
    warming = threading.Timer(_WARM_UP_AFTER_SECONDS, _warm_up)
    warming.daemon = True
    warming.start()

    async def page(request: Request) -> Response:
        address = request.scope["path"], dict(request.query_params), str(request.base_url).rstrip("/")
        status, html = await asyncio.get_running_loop().run_in_executor(threads, site.get, *address)
        return HTMLResponse(html, status, _HEADERS)

    return [*(_file(name, kind) for name, kind in _FILES.items()), Route("/{path:path}", page)]


def _file(name: str, kind: str) -> Route:
    content = (STATIC / name).read_bytes()

    async def send(_: Request) -> Response:
        return Response(content, headers=_HEADERS | {"Cache-Control": "private, max-age=300"}, media_type=kind)

    return Route(f"/static/{name}", send)


def _warm_up() -> None:
    """What the first visitor would otherwise wait for. It is put off so that the receiver starts at once."""
    compile_templates()
    for module in ("genai_prices.data", "otel_toolcheck.contracts.schemas"):
        import_module(module)
