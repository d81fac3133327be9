"""Addresses, sockets and certificates, with errors that say what to change."""

import ipaddress
import socket
import ssl
from pathlib import Path

import grpc

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.server.settings import Settings
from otel_toolcheck.textfiles import read_text


class Listener:
    """Where and how both transports listen. Making one checks the settings, and binds nothing."""

    def __init__(self, settings: Settings) -> None:
        try:
            found = socket.getaddrinfo(settings.host.strip("[]"), None, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise ToolcheckError(f"--host: cannot resolve {settings.host!r}: {error}") from None
        self._address = min((ipaddress.ip_address(entry[4][0]) for entry in found), key=lambda ip: ip.version)
        if not (self._address.is_loopback or settings.token or settings.allow_anonymous):
            raise ToolcheckError(
                f"--host {settings.host} lets other machines send spans and read them. Set a token with "
                "$TOOLCHECK_TOKEN or --token-file, or pass --allow-anonymous if the network is trusted"
            )
        self.tls: ssl.SSLContext | None = None
        self._grpc_tls: grpc.ServerCredentials | None = None
        if settings.tls_cert and settings.tls_key:
            self.tls = _tls_context(settings.tls_cert, settings.tls_key)
            pair = read_text(settings.tls_key).encode(), read_text(settings.tls_cert).encode()
            self._grpc_tls = grpc.ssl_server_credentials([pair])
        elif settings.tls_cert or settings.tls_key:
            raise ToolcheckError("TLS needs both --tls-cert and --tls-key")

    def url(self, port: int) -> str:
        return f"{'https' if self.tls else 'http'}://{self._place(port)}"

    def bind(self, port: int, flag: str) -> socket.socket:
        ipv6 = self._address.version == 6
        try:
            bound = socket.create_server(
                (str(self._address), port),
                family=socket.AF_INET6 if ipv6 else socket.AF_INET,
                dualstack_ipv6=ipv6 and self._address.is_unspecified and socket.has_dualstack_ipv6(),
            )
        except OSError as error:
            cause = (error.strerror or str(error)).partition(" (while")[0]
            raise self._cannot_listen(port, flag, cause) from None
        # Connections inherit this. Without it a response's body waits 40 ms for its headers to be acknowledged.
        bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return bound

    def bind_grpc(self, server: grpc.aio.Server, port: int) -> int:
        if port:
            self.bind(port, "--grpc-port").close()  # grpc does not say why it cannot bind
        place = self._place(port)
        try:
            return server.add_secure_port(place, self._grpc_tls) if self._grpc_tls else server.add_insecure_port(place)
        except RuntimeError as error:
            raise self._cannot_listen(port, "--grpc-port", str(error)) from None

    def _place(self, port: int) -> str:
        return f"[{self._address}]:{port}" if self._address.version == 6 else f"{self._address}:{port}"

    def _cannot_listen(self, port: int, flag: str, cause: str) -> ToolcheckError:
        return ToolcheckError(f"cannot listen on {self._place(port)}: {cause}; choose another with {flag} or --host")


def _tls_context(cert: Path, key: Path) -> ssl.SSLContext:
    for flag, path in (("--tls-cert", cert), ("--tls-key", key)):
        if not path.is_file():
            raise ToolcheckError(f"{flag}: there is no file {path}")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(cert, key, password="")  # with no password given, OpenSSL would prompt for one
    except OSError as error:
        raise ToolcheckError(
            f"{cert} and {key} are not a PEM certificate and its unencrypted key: {error.strerror or error}"
        ) from None
    return context
