"""The pages behind a real `toolcheck serve`."""

import subprocess
import sys
import urllib.request

import pytest

from otel_toolcheck.pages import site
from tests.pages.support import CONTRACTS, Document, visit
from tests.server.support import TOKEN, Receiver, as_protobuf, bearer, shell_holding
from tests.traces import agent_run


@pytest.mark.slow
def test_pages_obey_the_token_and_the_host_and_show_what_arrives(db, tmp_path):
    (tmp_path / "contracts.yaml").write_text(CONTRACTS)
    (tmp_path / "watch.yaml").write_text("contracts: [contracts.yaml]")
    flags = "--config", tmp_path / "watch.yaml", "--trace-url", "https://traces.example/{trace_id}"
    with Receiver(db, *flags, env={"TOOLCHECK_TOKEN": TOKEN}) as receiver:
        for path in ("/", "/runs", "/static/pages.css"):
            assert receiver.get(path).status == 401
            assert receiver.get(path, bearer() | {"Host": "other.example"}).status in (403, 421)
        empty = receiver.get("/", bearer())
        assert f"OTEL_EXPORTER_OTLP_ENDPOINT={receiver.url}" in empty.body.decode()
        policy = empty.headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none'")
        assert "unsafe" not in policy
        assert receiver.get("/static/pages.css", bearer()).headers["Content-Type"].startswith("text/css")

        spans = agent_run("book_room", intent="book")
        assert receiver.post(as_protobuf(spans), headers=bearer()).status == 200
        receiver.landed()
        html = receiver.get(f"/runs/{spans[0].trace_id}", bearer()).body.decode()
        assert "missing first difference" in Document(html).text
        assert f"https://traces.example/{spans[0].trace_id}" in html


@pytest.mark.parametrize("flag", ["--contracts", "--trace-url"])
def test_a_bad_flag_stops_the_server_at_the_start(cli, flag):
    result = cli("serve", "--http-port", 0, "--no-grpc", flag, "nothing-here")
    assert result.returncode == 2
    assert "nothing-here" in result.stderr


def test_a_held_store_is_named(shop, monkeypatch):
    monkeypatch.setenv("TOOLCHECK_WAIT", "0.1s")
    with shell_holding(shop.db) as shell:
        page = shop.get("/")
    assert page.status == 503
    assert f"PID {shell.pid}" in page.text


def test_edited_contracts_are_read_again_and_broken_ones_are_not(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(site, "_RELOAD_SECONDS", 0)
    contracts = tmp_path / "contracts.yaml"
    contracts.write_text("contracts: [{name: first}]")
    pages = site.Site(shop.db, [contracts])
    for written in ("contracts: [{name: second}]", "contracts: [{nme: third}]"):
        contracts.write_text(written)
        page = visit(pages, "/contract?name=second")
        assert (page.status, "no longer load" in page.text) == (200, "third" in written)


@pytest.mark.slow
def test_the_demo_serves_its_own_data(db):
    command = [sys.executable, "-m", "otel_toolcheck", "demo", "--db", db, "--serve"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            url = next(line.split()[4] for line in demo.stdout if line.startswith("The pages are at"))
            with urllib.request.urlopen(f"{url}contract?name=quote-before-booking") as response:
                assert "after: [get_quote]" in Document(response.read().decode()).text
        finally:
            demo.terminate()
    assert demo.returncode == 0
