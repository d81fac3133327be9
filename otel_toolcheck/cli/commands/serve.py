from pathlib import Path
from typing import Annotated

import typer

from otel_toolcheck.cli.options import Db

_SERVER_PACKAGES = {"jinja2", "prometheus_client", "starlette", "uvicorn"}


def register(app: typer.Typer) -> None:
    app.command()(serve)


def serve(
    db: Db = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen. Beyond loopback, a token is needed.")
    ] = "127.0.0.1",
    http_port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="PORT", help="For OTLP/HTTP, pages and metrics; 0 is any free one.")
    ] = 4318,
    grpc_port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="PORT", help="For OTLP/gRPC; 0 is any free one.")
    ] = 4317,
    no_grpc: Annotated[bool, typer.Option("--no-grpc", help="Do not listen for gRPC.")] = False,
    token_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Require the bearer token in it. Default: $TOOLCHECK_TOKEN.")
    ] = None,
    allow_anonymous: Annotated[
        bool, typer.Option("--allow-anonymous", help="Listen beyond loopback though there is no token.")
    ] = False,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A name under which browsers reach the pages. Repeatable.")
    ] = None,
    tls_cert: Annotated[Path | None, typer.Option(metavar="FILE", help="A PEM certificate, for both ports.")] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="FILE", help="Its private key.")] = None,
    max_inbox_mb: Annotated[
        int, typer.Option(min=1, metavar="N", help="Ask senders to retry while this many MiB wait to be landed.")
    ] = 512,
    retain: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Keep removing the runs older than this, such as 30d.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also run its scheduled checks, as `toolcheck watch` does.")
    ] = None,
    contracts: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Contracts for the pages to show. Repeatable. Default: those of --config."),
    ] = None,
    trace_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Link each run to your tracing backend; {trace_id} is filled in.")
    ] = None,
) -> None:
    """Receive OTLP over HTTP and gRPC, and serve the web pages.

    A request is acknowledged only once it is on the disk. Other commands can use the store meanwhile.
    """
    from otel_toolcheck.errors import missing_extra
    from otel_toolcheck.otlp.limits import MIB
    from otel_toolcheck.server.settings import Addresses, Settings, read_retention, read_token
    from otel_toolcheck.store.paths import store_path

    settings = Settings(
        db=db,
        host=host,
        http_port=http_port,
        grpc_port=None if no_grpc else grpc_port,
        token=read_token(token_file),
        allow_anonymous=allow_anonymous,
        allowed_hosts=tuple(allow_host or ()),
        tls_cert=tls_cert,
        tls_key=tls_key,
        max_inbox_bytes=max_inbox_mb * MIB,
        retain=None if retain is None else read_retention(retain),
        config=config,
        contracts=tuple(contracts or ()),
        trace_url=trace_url,
    )
    try:
        from otel_toolcheck.server import run
    except ModuleNotFoundError as error:
        if error.name in _SERVER_PACKAGES:
            raise missing_extra("toolcheck serve", "server") from None
        raise

    def announce(addresses: Addresses) -> None:
        print(f"store  {store_path(db)}\nhttp   {addresses.http}\ngrpc   {addresses.grpc or 'off'}", flush=True)

    run.serve(settings, announce)
