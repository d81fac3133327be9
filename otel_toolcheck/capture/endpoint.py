"""Sending spans by OTLP, one attempt at a time.

The SDK's exporters report only success or failure, and take a partial success for a whole one. So the answer is read
here, and the queue decides when to try again.
"""

import contextlib
import gzip
import os
import re
import time
import zlib
from collections.abc import Callable
from email.utils import parsedate_to_datetime
from importlib import metadata
from typing import Any
from urllib.parse import urlsplit

from opentelemetry.instrumentation.utils import suppress_instrumentation
from opentelemetry.util.re import parse_env_headers

from otel_toolcheck.capture.delivery import BatchRefusedError, BatchTooLargeError, Destination, RetryLaterError
from otel_toolcheck.capture.destinations import valid_unicode
from otel_toolcheck.capture.logs import warn_once
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.otlp.records import Span
from otel_toolcheck.otlp.sdk import to_readable
from otel_toolcheck.text import count, printable, shorten

_PROTOCOLS = ("http/protobuf", "grpc")
_DEFAULT_TIMEOUT_SECONDS = 10.0
_RETRIED_HTTP = (429, 502, 503, 504)
_RETRIED_GRPC = ("CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS")
_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {"gzip": gzip.compress, "deflate": zlib.compress}
# gRPC has one code for a message that is too large and for a quota that is used up.
_ABOUT_SIZE = re.compile("large|size")
_WEB_PAGE = re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html|!--)", re.IGNORECASE)


class Endpoint(Destination):
    is_remote = True

    def __init__(self, endpoint: str) -> None:
        protocol = _setting("PROTOCOL").lower() or _PROTOCOLS[0]
        if protocol not in _PROTOCOLS:
            warn_once("protocol", "the OTLP protocol is %r, which Python cannot send; using http/protobuf", protocol)
        grpc = protocol == "grpc"
        parts = urlsplit(endpoint if "://" in endpoint or not grpc else f"//{endpoint}")
        if not parts.hostname or parts.scheme not in ("http", "https", *([""] if grpc else [])):
            raise ToolcheckError(f"the endpoint {endpoint!r} is not a URL such as http://collector:4318")
        if not grpc and not parts.path.rstrip("/").endswith("/traces"):
            endpoint = parts._replace(path=f"{parts.path.rstrip('/')}/v1/traces").geturl()
        self.name = parts.netloc.rpartition("@")[2]
        self._connect: Callable[[], _Grpc | _Http] = lambda: _Grpc(endpoint) if grpc else _Http(endpoint)
        self._clients: dict[int, _Grpc | _Http] = {}  # by process: a connection must not cross a fork

    def deliver(self, spans: list[Span]) -> None:
        from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

        client = self._clients.get(os.getpid()) or self._clients.setdefault(os.getpid(), self._connect())
        with suppress_instrumentation():  # or the application would trace these requests
            partial = client.send(encode_spans([to_readable(valid_unicode(span)) for span in spans])).partial_success
        said = _quoted(partial.error_message)
        if (rejected := min(partial.rejected_spans, len(spans))) > 0:
            raise BatchRefusedError("partial", f"it rejected {count(rejected, 'span')} of a batch{said}", rejected)
        if said:
            warn_once(f"warning {self.name}", "%s took the spans, with a warning%s", self.name, said)


class _Http:
    def __init__(self, url: str) -> None:
        import requests

        self._url = url
        self._session = _session_with_credentials() or requests.Session()
        self._headers = {"content-type": "application/x-protobuf", **parse_env_headers(_setting("HEADERS"), True)}
        encoding = _setting("COMPRESSION").lower()
        self._compress = _COMPRESSORS.get(encoding, bytes)
        if encoding in _COMPRESSORS:
            self._headers["content-encoding"] = encoding
        certificate, key = _setting("CLIENT_CERTIFICATE"), _setting("CLIENT_KEY")
        self._options: dict[str, Any] = {
            "verify": _setting("CERTIFICATE") or True,
            "cert": (certificate, key) if certificate and key else certificate or None,
            "timeout": _timeout(),
        }

    def send(self, request: Any) -> Any:
        """Takes an ExportTraceServiceRequest, and returns the response. A failed connection raises an OSError."""
        from google.rpc.status_pb2 import Status
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

        body = self._compress(request.SerializeToString())
        answer = self._session.post(self._url, body, headers=self._headers, **self._options)
        status = f"HTTP {answer.status_code}"
        if answer.request.method != "POST":
            raise BatchRefusedError("redirect", "it redirected the request, as to a login page")
        if 200 <= answer.status_code < 300:
            if _WEB_PAGE.match(answer.content):  # a tracing UI answers any path so
                raise BatchRefusedError("page", "it answered with a web page, so it is no OTLP receiver; check the URL")
            return _parsed(ExportTraceServiceResponse, answer.content)
        said = _quoted(_parsed(Status, answer.content).message)
        if answer.status_code in _RETRIED_HTTP:
            raise RetryLaterError(status + said, _retry_after(answer.headers.get("retry-after", "")))
        raise _refusal(status, said, token=answer.status_code in (401, 403), size=answer.status_code == 413)


class _Grpc:
    def __init__(self, endpoint: str) -> None:
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter

        self._connect: Callable[[], Any] = lambda: OTLPSpanExporter(endpoint=endpoint)
        self._exporter: Any = self._connect()  # only for its channel and headers

    def send(self, request: Any) -> Any:
        """Takes an ExportTraceServiceRequest, and returns the response."""
        import grpc

        try:
            return self._exporter._client.Export(request, metadata=self._exporter._headers, timeout=_timeout())
        except grpc.RpcError as error:
            status, said = error.code().name, _quoted(error.details() or "")
            delay = _retry_delay(dict(error.trailing_metadata() or ()))  # type: ignore[arg-type]
        if status == "UNAVAILABLE":  # a channel has a back-off of its own, of up to two minutes
            self._exporter.shutdown()
            self._exporter = self._connect()
        exhausted = status == "RESOURCE_EXHAUSTED"
        if status in _RETRIED_GRPC or (exhausted and delay is not None):
            raise RetryLaterError(status + said, delay)
        token = status in ("UNAUTHENTICATED", "PERMISSION_DENIED")
        raise _refusal(status, said, token=token, size=exhausted and bool(_ABOUT_SIZE.search(said)))


def _refusal(status: str, said: str, *, token: bool, size: bool) -> BatchRefusedError:
    if token:
        return BatchRefusedError(status, f"it refused the token ({status}{said}); check OTEL_EXPORTER_OTLP_HEADERS")
    return (BatchTooLargeError if size else BatchRefusedError)(status, f"it answered {status}{said}")


def _setting(name: str) -> str:
    return (os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.getenv(f"OTEL_EXPORTER_OTLP_{name}", "")).strip()


def _timeout() -> float:
    """In seconds, as OpenTelemetry's Python exporters read the variable."""
    with contextlib.suppress(ValueError):
        if 0 < (seconds := float(_setting("TIMEOUT"))) < float("inf"):
            return seconds
    return _DEFAULT_TIMEOUT_SECONDS


def _session_with_credentials() -> Any:
    """The `requests` session of the credential provider that the environment names, as for Google Cloud."""
    prefix = "OTEL_PYTHON_EXPORTER_OTLP_HTTP"
    name = os.environ.get(f"{prefix}_CREDENTIAL_PROVIDER") or os.environ.get(f"{prefix}_TRACES_CREDENTIAL_PROVIDER")
    return metadata.entry_points(group="opentelemetry_otlp_credential_provider")[name].load()() if name else None


def _parsed(message: Any, body: bytes) -> Any:
    """An empty message if the body is something else, such as a proxy's page. Some servers always answer in JSON."""
    from google.protobuf import json_format
    from google.protobuf.message import DecodeError

    try:
        if body.startswith(b"{"):
            return json_format.Parse(body, message(), ignore_unknown_fields=True)
        return message.FromString(body)
    except (DecodeError, json_format.ParseError, ValueError):
        return message()


def _quoted(message: str) -> str:
    return f": {printable(shorten(message, 300))}" if message else ""


def _retry_after(header: str) -> float | None:
    """Seconds from now. The header holds seconds or a date."""
    with contextlib.suppress(ValueError):
        return float(header)
    with contextlib.suppress(ValueError, OverflowError):
        return parsedate_to_datetime(header).timestamp() - time.time()
    return None


def _retry_delay(trailers: dict[str, bytes]) -> float | None:
    """Seconds from now. Servers put it in the status details, or in a trailer of its own."""
    from google.rpc.error_details_pb2 import RetryInfo
    from google.rpc.status_pb2 import Status

    details = _parsed(Status, trailers.get("grpc-status-details-bin", b"")).details
    packed = (detail.value for detail in details if detail.Is(RetryInfo.DESCRIPTOR))
    found = next(packed, trailers.get("google.rpc.retryinfo-bin"))
    return None if found is None else float(_parsed(RetryInfo, found).retry_delay.ToNanoseconds() / 1e9)
