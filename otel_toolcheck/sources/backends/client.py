"""Requests to a backend: retried while it is busy, and never redirected."""

import base64
import contextlib
import os
import re
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from http.client import HTTPException, IncompleteRead
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode, urlsplit

import msgspec

from otel_toolcheck.errors import NotJudgedError, ToolcheckError
from otel_toolcheck.otlp.limits import MAX_RECORD_BYTES, MIB, DecodeError
from otel_toolcheck.otlp.values import parse_json
from otel_toolcheck.text import printable, shorten

_TIMEOUT_SECONDS = 120
_PAUSES_SECONDS = (0.5, 1.0, 2.0)
# A rate limit passes, so it is worth a longer wait than a fault. These count if the backend names no time.
_RATE_PAUSES_SECONDS = (1.0, 2.0, 4.0, 8.0, 15.0, 30.0, 60.0)
_LONGEST_PAUSE_SECONDS = 300
_Shape = TypeVar("_Shape")


class PullError(NotJudgedError):
    """The backend did not give all that it was asked for."""

    def __init__(self, message: str, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after


class Credentials(NamedTuple):
    variables: str = ""  # where they come from, for messages
    headers: Mapping[str, str] = {}
    secrets: tuple[str, ...] = ()  # to take out of whatever the backend says


def variable(*names: str) -> str:
    """The first of these environment variables that is set, or ""."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def basic(variables: str, user: str, password: str) -> Credentials:
    token = base64.b64encode(f"{user}:{password}".encode(errors="surrogateescape")).decode()
    return Credentials(variables, {"Authorization": f"Basic {token}"}, (token, password))


class NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow with a GET, and take the headers to another host."""

    def redirect_request(self, *arguments: Any) -> None:
        return None


class Client:
    def __init__(self, url: str, credentials: Credentials) -> None:
        # These messages leave the address out, as it may hold a secret.
        if "@" in url or "?" in url:
            where = credentials.variables and f"; credentials go in {credentials.variables}"
            raise ToolcheckError(f"a backend's URL cannot hold a user, a password or a query{where}")
        if not re.fullmatch(r"https?://(?:[\w.-]+|\[[0-9a-fA-F:]+\])(?::\d{1,5})?(?:/[!$-~]*)?", url, re.ASCII):
            raise ToolcheckError("a backend's URL must look like https://host or http://host:port")
        if not all(re.fullmatch("[ -~]*", name + value) for name, value in credentials.headers.items()):
            raise ToolcheckError(f"{credentials.variables} must be one line of ASCII")
        self.url = url.rstrip("/")
        # Called with the seconds to wait and the reason. It may raise, to stop the pull.
        self.pause: Callable[[float, str], None] = lambda seconds, _: time.sleep(seconds)
        self._credentials = credentials
        self._opener = urllib.request.build_opener(NoRedirects)

    def json(self, path: str, query: Mapping[str, Any], shape: type[_Shape]) -> tuple[_Shape, int]:
        """The reply as the msgspec type `shape`, and its length. Raises PullError."""
        body = self.request(path, query)
        try:
            return msgspec.convert(parse_json(body), shape), len(body)
        except (DecodeError, msgspec.ValidationError) as error:
            raise PullError(
                f"the reply to {path} is not what this backend sends ({error}): {self.said(body)}"
            ) from None

    def request(self, path: str, query: Mapping[str, Any], body: bytes | None = None) -> bytes:
        """The whole body of a successful reply. Raises PullError."""
        given = urlencode({key: value for key, value in query.items() if value})
        headers = {"User-Agent": "toolcheck", **self._credentials.headers} | (
            {"Content-Type": "text/plain; charset=utf-8"} if body else {}
        )
        request = urllib.request.Request(f"{self.url}{path}{given and '?'}{given}", body, headers)
        after_faults, after_limits = iter(_PAUSES_SECONDS), iter(_RATE_PAUSES_SECONDS)
        while True:
            try:
                return self._once(request)
            except PullError as error:
                if error.status == HTTPStatus.TOO_MANY_REQUESTS:
                    usual = next(after_limits, None)
                elif error.status is None or error.status == HTTPStatus.REQUEST_TIMEOUT or error.status >= 500:
                    usual = next(after_faults, None)
                else:
                    raise
                if usual is None:
                    raise
                if (seconds := error.retry_after or usual) > _LONGEST_PAUSE_SECONDS:
                    raise PullError(f"{error}; it asks to wait {seconds:,.0f} s") from None
                self.pause(seconds, str(error))

    def _once(self, request: urllib.request.Request) -> bytes:
        try:
            try:
                with self._opener.open(request, timeout=_TIMEOUT_SECONDS) as reply:
                    body: bytes = reply.read(MAX_RECORD_BYTES + 1)
                    if len(body) > MAX_RECORD_BYTES:
                        limit = f"a reply is larger than {MAX_RECORD_BYTES // MIB} MiB"
                        raise PullError(limit, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
                    if reply.length:
                        raise IncompleteRead(b"")
                    return body
            except urllib.error.HTTPError as refusal:
                with refusal:
                    raise self._refused(refusal) from None
        except HTTPException:
            raise PullError("the reply was cut off, or is not HTTP") from None
        except (OSError, OverflowError, UnicodeError) as error:
            raise PullError(f"no reply: {getattr(error, 'reason', error)}") from None

    def _refused(self, refusal: urllib.error.HTTPError) -> PullError:
        message = f"HTTP {refusal.code}"
        if 300 <= refusal.code < 400:
            with contextlib.suppress(ValueError):
                target = urlsplit(refusal.headers.get("Location", ""))
                place = f"{target.scheme}{target.scheme and '://'}{target.netloc.rpartition('@')[2]}{target.path}"
                message += f" to {self.said(place.encode())}"
            return PullError(f"{message}: a redirect is not followed, so give the final address", refusal.code)
        if said := self.said(refusal.read(MIB)):
            message += f": {said}"
        if refusal.code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN) and self._credentials.variables:
            message += f"; check {self._credentials.variables}"
        return PullError(message, refusal.code, _seconds(refusal.headers.get("Retry-After", "")))

    def said(self, body: bytes) -> str:
        """The start of a reply, fit for a message."""
        text = body[:MIB].decode(errors="replace")
        for secret in filter(None, self._credentials.secrets):
            text = text.replace(secret, "***")
        return printable(shorten(" ".join(text.split()), 300))


def _seconds(retry_after: str) -> float | None:
    """From a number of seconds or an HTTP date."""
    if re.fullmatch(r"\d+(\.\d+)?", retry_after):
        return float(retry_after)
    with contextlib.suppress(ValueError, TypeError):
        return max((parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds(), 0)
    return None
