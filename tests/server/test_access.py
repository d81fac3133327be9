"""The token, the Host check, TLS, and what the server refuses to start with."""

import base64
import socket
import ssl
import subprocess
import sys
import threading
from urllib.request import urlopen

import grpc
import pytest
from google.rpc.status_pb2 import Status

from otel_toolcheck.server.listening import Listener
from otel_toolcheck.server.run import serve
from otel_toolcheck.server.settings import Settings, read_token
from tests.server.support import (
    TOKEN,
    TRACES,
    Receiver,
    as_protobuf,
    bearer,
    ids,
    parsed,
    runs,
    stored_ids,
    until,
)

# No such page exists, so a request that gets past the guard is answered 404.
PAGE = "/no-such-page"


def basic(password):
    return {"Authorization": f"Basic {base64.b64encode(f'anyone:{password}'.encode()).decode()}"}


def test_spans_need_the_token(guarded):
    refused, taken = runs(1), runs(2)
    for headers in {}, bearer("wrong"), bearer(TOKEN[:-1]), bearer("é"), {"Authorization": TOKEN}:
        answer = guarded.post(as_protobuf(refused), headers=headers)
        assert (answer.status, answer.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert "token" in parsed(answer, Status).message
    for metadata in [], [("authorization", "Bearer wrong")]:
        with pytest.raises(grpc.RpcError) as error:
            guarded.call(as_protobuf(refused), metadata=metadata)
        assert error.value.code() == grpc.StatusCode.UNAUTHENTICATED

    assert guarded.post(as_protobuf(taken[:6]), headers=bearer()).status == 200
    assert guarded.call(as_protobuf(taken[6:]), metadata=[("authorization", f"bearer {TOKEN}")]) == b""
    guarded.landed()
    assert stored_ids(guarded.db, refused + taken) == ids(taken)
    assert TOKEN not in guarded.log()


def test_probes_are_open_and_all_else_asks_a_browser_for_the_token(guarded):
    assert [guarded.get(path).status for path in ("/healthz", "/readyz", "/metrics", PAGE)] == [200, 200, 401, 401]
    assert guarded.get(PAGE).headers["WWW-Authenticate"].startswith("Basic ")
    attempts = basic(TOKEN), bearer(), basic("wrong"), {"Authorization": "Basic %%%é"}
    assert [guarded.get(PAGE, headers).status for headers in attempts] == [404, 404, 401, 401]
    assert guarded.get("/metrics", bearer()).status == 200


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:8318", 404),
        ("LOCALHOST.", 404),
        ("[::1]:4318", 404),
        ("checks.example", 404),
        ("other.example", 403),
        ("localhost.other.example", 403),
        ("other.example@localhost", 403),
        ("[", 403),
        ("", 403),
    ],
)
def test_pages_answer_only_under_known_names(guarded, host, status):
    assert guarded.get(PAGE, {"Host": host, **bearer()}).status == status


def test_exporters_may_use_any_name_but_a_web_page_may_not(receiver):
    assert receiver.post(b"", headers={"Host": "toolcheck:4318"}).status == 200
    assert receiver.get("/metrics", {"Host": "toolcheck:4318"}).status == 200
    assert receiver.post(b"", headers={"Host": "other.example", "Origin": "http://other.example"}).status == 403


@pytest.mark.slow
def test_tls_covers_both_ports(db, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", key, "-out", cert], check=True, capture_output=True)
    spans = runs(2)
    with Receiver(db, "--tls-cert", cert, "--tls-key", key, tls=ssl.create_default_context(cafile=cert)) as receiver:
        assert receiver.url.startswith("https://")
        assert receiver.send(spans[:6]).status == 200
        with grpc.secure_channel(receiver.grpc_address, grpc.ssl_channel_credentials(cert.read_bytes())) as channel:
            assert channel.unary_unary(TRACES)(as_protobuf(spans[6:])) == b""
        with pytest.raises(grpc.RpcError):
            receiver.call(b"")
        assert receiver.stop() == 0
    assert stored_ids(db) == ids(spans)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_token_file_is_read_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "token").write_bytes(f"{TOKEN}\r\n".encode(encoding))
    assert read_token(tmp_path / "token") == TOKEN


@pytest.mark.parametrize("permission", [{"token": TOKEN}, {"allow_anonymous": True}])
def test_a_token_or_the_flag_permits_any_address(permission):
    assert Listener(Settings(host="0.0.0.0", **permission)).url(4318) == "http://0.0.0.0:4318"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--host", "0.0.0.0"], "--allow-anonymous"),
        (["--host", "::"], "--allow-anonymous"),
        (["--token-file", "{empty}"], "not empty"),
        (["--token-file", "{text}"], "one word"),
        (["--token-file", "{missing}"], "missing"),
        (["--tls-cert", "{text}"], "both --tls-cert and --tls-key"),
        (["--tls-cert", "{text}", "--tls-key", "{missing}"], "--tls-key: there is no file"),
        (["--tls-cert", "{text}", "--tls-key", "{text}"], "not a PEM certificate"),
        (["--allow-host", "https://checks.example/"], "not a host name"),
        (["--config", "{missing}"], "missing"),
        (["--retain", "30"], "not a duration"),
        (["--retain", "0d"], "would keep nothing"),
        (["--retain", "900000d"], "--retain"),
        (["--db", "{text}"], "cannot open the store"),
        (["--db", "{text}/traces.duckdb"], "cannot keep a store"),
        (["--http-port", "{taken}"], "already in use; choose another with --http-port"),
        (["--grpc-port", "{taken}"], "already in use; choose another with --grpc-port"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_made(cli, db, tmp_path, flags, words):
    (tmp_path / "empty").write_text("\n")
    (tmp_path / "text").write_text("two words")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        places = {name: tmp_path / name for name in ("empty", "text", "missing")} | {"taken": taken.getsockname()[1]}
        result = cli("serve", "--http-port", 0, "--grpc-port", 0, *(flag.format(**places) for flag in flags))
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr
    assert not db.exists()


def test_two_receivers_cannot_share_a_grpc_port(cli, receiver):
    result = cli("serve", "--http-port", 0, "--grpc-port", receiver.grpc_address.rpartition(":")[2])
    assert result.returncode == 2
    assert "already in use" in result.stderr


def test_without_the_extra_it_says_what_to_install():
    script = "import sys; sys.modules['uvicorn'] = None; from otel_toolcheck.cli.main import main; main()"
    result = subprocess.run([sys.executable, "-c", script, "serve"], capture_output=True, text=True)
    assert result.returncode == 2
    assert "'server' extra" in result.stderr


def test_python_can_run_it_on_a_thread_and_without_grpc(db):
    ready, stop = [], threading.Event()
    thread = threading.Thread(target=serve, args=(Settings(db=db, http_port=0, grpc_port=None), ready.append, stop))
    thread.start()
    try:
        addresses = until(lambda: ready)[0]
        assert addresses.grpc is None
        with urlopen(f"{addresses.http}/readyz") as response:
            assert response.read() == b"ready\n"
    finally:
        stop.set()
        thread.join()
    assert stored_ids(db) == []
