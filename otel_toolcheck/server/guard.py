"""Access control: the bearer token, and the allowed values of the Host header."""

import base64
import hmac
from urllib.parse import urlsplit

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.server.refusals import Reason, Refusal
from otel_toolcheck.server.settings import Settings

_LOOPBACK_NAMES = {"localhost", "127.0.0.1", "::1"}


class Guard:
    def __init__(self, settings: Settings) -> None:
        token = settings.token
        if token is not None and not (token and all("!" <= letter <= "~" for letter in token)):
            raise ToolcheckError("the token must be one word of printable ASCII, and not empty")
        self._token = token.encode() if token else None
        self._hosts = _LOOPBACK_NAMES | {settings.host.lower()}
        for host in settings.allowed_hosts:
            if not (name := _host_name(host)) or "*" in name:
                raise ToolcheckError(f"--allow-host: {host!r} is not a host name; write it like toolcheck.example.com")
            self._hosts.add(name)

    def check_token(self, authorization: str) -> None:
        """A program sends it as a bearer token. A browser asks its user, and sends it as the Basic password."""
        if self._token is not None and not hmac.compare_digest(_credential(authorization), self._token):
            problem = "the token is wrong" if authorization else "a token is needed"
            raise Refusal(
                Reason.UNAUTHENTICATED,
                f"{problem}: send 'Authorization: Bearer TOKEN', or in a browser give it as the password",
            )

    def check_host(self, host_header: str, own_address: str) -> None:
        """Stop DNS rebinding, by which a web page reaches a private server under a name of its own."""
        name = _host_name(host_header)
        if not name or name not in self._hosts | {own_address.removeprefix("::ffff:")}:
            raise Refusal(Reason.FOREIGN_HOST, "this server does not go by that name; add it with --allow-host")


def _credential(authorization: str) -> bytes:
    scheme, _, value = authorization.strip().partition(" ")
    try:
        if scheme.lower() == "basic":
            return base64.b64decode(value).partition(b":")[2]
        return value.strip().encode() if scheme.lower() == "bearer" else b""
    except ValueError:
        return b""


def _host_name(host: str) -> str | None:
    if any(letter in host for letter in "/@?#\\ "):
        return None
    try:
        return (urlsplit(f"//{host}").hostname or "").removesuffix(".")
    except ValueError:
        return None
