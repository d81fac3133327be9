"""The server's settings, and the addresses that it listens on."""

import os
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.otlp.limits import MIB
from otel_toolcheck.store.paths import StorePath
from otel_toolcheck.textfiles import read_text
from otel_toolcheck.times import parse_duration, parse_time


@dataclass(frozen=True, kw_only=True)
class Settings:
    db: StorePath | None = None
    host: str = "127.0.0.1"
    http_port: int = 4318  # 0 takes any free port
    grpc_port: int | None = 4317  # None switches gRPC off
    token: str | None = field(default=None, repr=False)
    allow_anonymous: bool = False
    allowed_hosts: tuple[str, ...] = ()
    tls_cert: Path | None = None
    tls_key: Path | None = None
    max_inbox_bytes: int = 512 * MIB
    retain: timedelta | None = None
    config: Path | None = None  # of the scheduled checks
    contracts: tuple[str | Path, ...] = ()  # for the pages; none means those of the config
    trace_url: str | None = None


class Addresses(NamedTuple):
    """URLs, as an exporter's endpoint setting takes them."""

    http: str
    grpc: str | None


def read_token(file: Path | None) -> str | None:
    """The token, if one is set. An empty one is returned as it is, so that the server refuses to start with it."""
    token = read_text(file) if file else os.environ.get("TOOLCHECK_TOKEN")
    return None if token is None else token.strip()


def read_retention(text: str) -> timedelta:
    retain = parse_duration(text, "--retain")
    if not retain:
        raise ToolcheckError(f"--retain: {text!r} would keep nothing; leave it out to keep everything")
    parse_time(text, "--retain")  # refuses one that reaches back beyond the calendar
    return retain
