"""Starting the server, and stopping it in order."""

import asyncio
import contextlib
import logging
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from types import FrameType
from urllib.parse import urlsplit

import uvicorn
from starlette.routing import BaseRoute

from otel_toolcheck.errors import StoreBusyError, ToolcheckError
from otel_toolcheck.pages.routes import routes
from otel_toolcheck.server import otlp_grpc
from otel_toolcheck.server.app import build_app
from otel_toolcheck.server.backlog import Backlog
from otel_toolcheck.server.guard import Guard
from otel_toolcheck.server.intake import Intake
from otel_toolcheck.server.listening import Listener
from otel_toolcheck.server.metrics import Metrics
from otel_toolcheck.server.settings import Addresses, Settings
from otel_toolcheck.server.throttled_log import ThrottledLog
from otel_toolcheck.server.worker import Worker
from otel_toolcheck.store.access import writing
from otel_toolcheck.store.inbox import Inbox
from otel_toolcheck.store.paths import make_inbox, store_path
from otel_toolcheck.store.set_aside import SetAside
from otel_toolcheck.text import count

_log = logging.getLogger(__name__)

# Together within the 30 s that Kubernetes allows by default.
_FINISH_REQUESTS_SECONDS = 10
_FINISH_WORK_SECONDS = 15
# Longer than the 90 s after which a Collector drops an idle connection, so that it never sends into one we closed.
_KEEP_ALIVE_SECONDS = 120
_TICK_SECONDS = 0.1
# Every read from a socket or from DuckDB gives up the GIL, and would wait 5 ms to get it back from a decoding thread.
_SWITCH_SECONDS = 0.001


def serve(
    settings: Settings, on_ready: Callable[[Addresses], None] | None = None, stop: threading.Event | None = None
) -> None:
    """Serve until `stop` is set or, on the main thread, until SIGTERM or SIGINT. Then finish requests, and land."""
    stop = stop or threading.Event()
    usual_interval = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        with _stopped_by_signals(stop):
            asyncio.run(_serve(_with_config(settings), on_ready, stop))
    finally:
        sys.setswitchinterval(usual_interval)


def _pages(settings: Settings) -> list[BaseRoute]:
    contracts = settings.contracts
    if settings.config and not contracts:
        from otel_toolcheck.watch.config import load_config

        contracts = tuple(load_config(settings.config).contracts)
    return routes(store_path(settings.db), contracts, settings.trace_url, settings.config)


def _start_workers(settings: Settings, db: Path, metrics: Metrics, backlog: Backlog) -> list[Worker]:
    def add_counts(counts: Mapping[str, int]) -> None:
        for name, number in counts.items():
            if name == "failed_landings":
                backlog.note_failed_landing()
            else:
                getattr(metrics, name).inc(number)

    arguments = {"db": str(db), "retain_seconds": settings.retain.total_seconds() if settings.retain else None}
    workers = [Worker("landing", "otel_toolcheck.server.maintenance:maintain", arguments, add_counts)]
    if settings.config:
        from otel_toolcheck.watch.metrics import WatchCollector

        metrics.registry.register(WatchCollector(db))
        checking = {"db": str(db), "config": str(settings.config.absolute())}
        workers.append(
            Worker("scheduled checks", "otel_toolcheck.server.checks:check_on_schedule", checking, add_counts)
        )
    return workers


def _with_config(settings: Settings) -> Settings:
    """Refuse a bad config now, not in the worker. Alerts link to its base_url, so pages must answer there."""
    if not settings.config:
        return settings
    from otel_toolcheck.watch.config import load_config

    linked = urlsplit(load_config(settings.config).base_url or "").netloc.rpartition("@")[2]
    return replace(settings, allowed_hosts=(*settings.allowed_hosts, linked)) if linked else settings


async def _serve(settings: Settings, on_ready: Callable[[Addresses], None] | None, stop: threading.Event) -> None:
    db, guard, listener = store_path(settings.db), Guard(settings), Listener(settings)
    inbox = Inbox(db)
    backlog = Backlog(inbox, SetAside(db), settings.max_inbox_bytes)
    metrics = Metrics(backlog)
    intake = Intake(backlog, metrics)
    http = _HttpServer(
        uvicorn.Config(
            build_app(intake, metrics, guard, _pages(settings)),
            ssl_context_factory=(lambda *_: tls) if (tls := listener.tls) else None,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_FINISH_REQUESTS_SECONDS,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
        )
    )
    grpc = otlp_grpc.build_server(intake, guard)
    with listener.bind(settings.http_port, "--http-port") as http_socket:
        grpc_port = None if settings.grpc_port is None else listener.bind_grpc(grpc, settings.grpc_port)
        _prepare_store(db, inbox)
        backlog.measure()
        workers = _start_workers(settings, db, metrics, backlog)
        addresses = Addresses(
            listener.url(http_socket.getsockname()[1]), listener.url(grpc_port) if grpc_port else None
        )
        serving = asyncio.create_task(http.serve([http_socket]))
        try:
            if grpc_port:
                await grpc.start()
            if on_ready:
                on_ready(addresses)
            await _measure_until(lambda: stop.is_set() or serving.done(), backlog)
        finally:
            intake.stopping = http.should_exit = True
            await asyncio.gather(serving, grpc.stop(_FINISH_REQUESTS_SECONDS), return_exceptions=True)
            intake.close()
            await asyncio.gather(*(worker.stop(_FINISH_WORK_SECONDS) for worker in workers))
        serving.result()
    if waiting := inbox.waiting():
        _log.warning("%s left safe in %s, for the next command to land", count(waiting, "record"), inbox.folder)


def _prepare_store(db: Path, inbox: Inbox) -> None:
    """Fail now on a store that could never be landed in. One that is merely held can wait."""
    try:
        with contextlib.suppress(StoreBusyError), writing(db, wait=0):
            pass
        make_inbox(inbox.folder)
    except OSError as error:
        raise ToolcheckError(f"cannot keep a store at {db}: {error}") from None


async def _measure_until(done: Callable[[], bool], backlog: Backlog) -> None:
    warnings, due = ThrottledLog(), 0.0
    while not done():
        if (started := time.monotonic()) >= due:
            try:
                await asyncio.to_thread(backlog.measure)
            except OSError as error:
                warnings.warn("measure", f"cannot list the inbox: {error}")
            # A long listing is repeated less often, to take a tenth of the time at most.
            due = started + max(10 * (time.monotonic() - started), 2 * _TICK_SECONDS)
        await asyncio.sleep(_TICK_SECONDS)


class _HttpServer(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals to us: uvicorn would raise them again, and end the process before the last landing."""
        yield


@contextlib.contextmanager
def _stopped_by_signals(stop: threading.Event) -> Iterator[None]:
    def on_signal(number: int, _: FrameType | None) -> None:
        stop.set()
        signal.signal(number, signal.SIG_DFL)  # a second one ends us at once, which loses nothing either

    numbers = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
    earlier = {number: signal.signal(number, on_signal) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
