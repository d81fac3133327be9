"""The HTTP application: OTLP, probes, metrics and pages, and the guard in front of them."""

from collections.abc import Sequence

from prometheus_client import generate_latest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from otel_toolcheck.server import otlp_http
from otel_toolcheck.server.guard import Guard
from otel_toolcheck.server.intake import Intake
from otel_toolcheck.server.metrics import Metrics
from otel_toolcheck.server.refusals import Reason, Refusal

_HEALTH, _READINESS, _METRICS = "/healthz", "/readyz", "/metrics"


def build_app(intake: Intake, metrics: Metrics, guard: Guard, pages: Sequence[BaseRoute]) -> Starlette:
    """Every path that is not named here counts as a page: it needs the token and a known Host."""

    async def health(_: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def readiness(_: Request) -> Response:
        obstacle = intake.why_not_ready()
        return PlainTextResponse(f"{obstacle or 'ready'}\n", 503 if obstacle else 200)

    def scrape(_: Request) -> Response:  # not async, so that a collector may block
        return Response(generate_latest(metrics.registry), media_type="text/plain; version=0.0.4; charset=utf-8")

    routes = [otlp_http.route(intake), Route(_HEALTH, health), Route(_READINESS, readiness), Route(_METRICS, scrape)]
    return Starlette(routes=[*routes, *pages], middleware=[Middleware(_Guarded, guard, intake)])


class _Guarded:
    def __init__(self, app: ASGIApp, guard: Guard, intake: Intake) -> None:
        self._app = app
        self._guard = guard
        self._intake = intake

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = await self._refusal(Request(scope, receive)) if scope["type"] == "http" else None
        await (refused or self._app)(scope, receive, send)

    async def _refusal(self, request: Request) -> Response | None:
        path, headers = request.scope["path"], request.headers
        if path in (_HEALTH, _READINESS):
            return None
        # An exporter that posts to the wrong path should hear of it as an exporter, not as a browser.
        is_export = path.startswith(otlp_http.PREFIX) or request.method == "POST"
        try:
            # Exporters and Prometheus use whatever name their network gives us. A browser's POST has an Origin.
            if "origin" in headers or not (is_export or path == _METRICS):
                self._guard.check_host(headers.get("host", ""), request.scope["server"][0])
            self._guard.check_token(headers.get("authorization", ""))
            if is_export and not path.startswith(otlp_http.PREFIX):
                raise otlp_http.not_found(request)
        except Refusal as refusal:
            if is_export:
                return await otlp_http.refuse(self._intake, request, refusal)
            response = PlainTextResponse(f"{refusal}\n", refusal.reason.http_status)
            if refusal.reason is Reason.UNAUTHENTICATED:
                response.headers["WWW-Authenticate"] = 'Basic realm="toolcheck"'
            return response
        return None
