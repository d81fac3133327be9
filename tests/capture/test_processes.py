"""Real processes: starting instrumented, forking, and ending."""

import os
import signal
import socket
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import duckdb
import pytest

import otel_toolcheck as toolcheck
from otel_toolcheck.store.access import land, reading
from otel_toolcheck.store.inbox import Inbox

ROOT = Path(__file__).parents[2]
TOOLCHECK = [sys.executable, "-m", "otel_toolcheck"]
BOOKING = {"name": "booking", "sequence": ["get_quote", "book_room"]}
ONE_RUN = """
import os, signal, sys
import otel_toolcheck as toolcheck

def one_run():
    with toolcheck.run("desk"):
        toolcheck.tool(lambda: None, name="list_rooms")()
"""
LOOP = """
import openai
from tests.capture import wire

model = wire.client(openai.OpenAI, wire.by_turn([wire.QUOTE], [wire.BOOK], "Done"))
"""


@pytest.fixture
def python(db):
    def run(*sources, through=(), **variables):
        program = db.with_name("program.py")
        program.write_text("\n".join(map(textwrap.dedent, sources)))
        variables = os.environ | {"PYTHONPATH": str(ROOT), "TOOLCHECK_DB": str(db), "TOOLCHECK_LAND": "0"} | variables
        command = [*through, sys.executable, program]
        return subprocess.run(command, env=variables, cwd=db.parent, capture_output=True, text=True, timeout=280)

    return run


def query(db, sql):
    with reading(db) as connection:
        return connection.execute(sql).fetchall()


def test_instrumenting_loads_no_store_and_no_sdk_and_lands_at_exit(python, db):
    program = """
        toolcheck.instrument()
        one_run()
        toolcheck.flush()
        one_run()
        print({"duckdb", "openai", "anthropic"} & set(sys.modules))
    """
    ended = python(ONE_RUN, program, TOOLCHECK_LAND="1")
    assert (ended.stdout, ended.stderr) == ("set()\n", "")
    with duckdb.connect(db, read_only=True) as connection:
        assert connection.execute("SELECT count(*) FROM runs WHERE complete").fetchall() == [(2,)]


def test_exec_records_children_and_passes_the_status_on(python, db):
    site = db.parent / "site"
    site.mkdir()
    (site / "sitecustomize.py").write_text("theirs = True")
    program = """
        import subprocess, sitecustomize
        assert sitecustomize.theirs
        toolcheck.instrument("elsewhere.duckdb")
        one_run()
        if len(sys.argv) == 1:
            subprocess.run([sys.executable, __file__, "child"], cwd="site", check=True)
            sys.exit(7)
    """
    through = [*TOOLCHECK, "exec", "--db", "named.duckdb", "--"]
    ended = python(ONE_RUN, program, through=through, PYTHONPATH=f"{site}{os.pathsep}{ROOT}")
    assert (ended.returncode, ended.stderr) == (7, "toolcheck: recorded 2 runs\n")
    assert Inbox(db.with_name("named.duckdb")).waiting() == 4


def test_exec_of_a_missing_program(cli):
    ended = cli("exec", "--", "no-such-agent.py")
    assert ended.returncode == 2
    assert "try `toolcheck exec -- python no-such-agent.py`" in ended.stderr


TERMINATE = "os.kill(os.getpid(), 15); signal.pause()"
OWN_HANDLER = "signal.signal(15, lambda *_: (print('own', flush=True), os.kill(os.getpid(), 9)))"
OPEN_RUN = "toolcheck.run().__enter__(); toolcheck.tool(print)(end=''); toolcheck.tool(print)(end='')"


@pytest.mark.parametrize(
    ("ending", "status", "printed"),
    [
        ("toolcheck.instrument(); one_run(); os._exit(3)", 3, ""),
        (f"toolcheck.instrument(flush_on_sigterm=True); {OPEN_RUN}; {TERMINATE}", -15, ""),
        (f"{OWN_HANDLER}; toolcheck.instrument(flush_on_sigterm=True); {OPEN_RUN}; {TERMINATE}", -9, "own\n"),
    ],
    ids=["os._exit", "flush_on_sigterm", "flush_on_sigterm before the application's handler"],
)
def test_spans_survive_the_end(python, db, ending, status, printed):
    ended = python(ONE_RUN, ending)
    assert (ended.returncode, ended.stdout, ended.stderr) == (status, printed, "")
    assert Inbox(db).waiting() == 2


def test_a_finished_run_is_delivered_without_waiting_for_the_timer(python, db):
    program = f"""
        import time
        from otel_toolcheck.capture import batch_worker
        from otel_toolcheck.store.inbox import Inbox
        batch_worker._TICK_SECONDS = 600
        signal.alarm(60)
        toolcheck.instrument()
        for runs in (1, 2, 3):
            one_run()
            while Inbox(None).waiting() < 2 * runs:
                time.sleep(0.001)
        {TERMINATE}
    """
    assert (python(ONE_RUN, program).returncode, Inbox(db).waiting()) == (-15, 6)


def test_signals_are_left_alone(python):
    program = f"""
        import faulthandler
        before = signal.signal, signal.getsignal
        faulthandler.register(15, chain=True)
        toolcheck.instrument()
        assert (signal.signal, signal.getsignal) == before and signal.getsignal(15) is signal.SIG_DFL
        one_run()
        {TERMINATE}
    """
    ended = python(ONE_RUN, program)
    assert (ended.returncode, "most recent call first" in ended.stderr) == (-15, True)


def test_the_handler_is_installed_once_and_removed(db):
    before = signal.getsignal(signal.SIGTERM)
    for capture in ("args", "names"):
        toolcheck.instrument(db, capture=capture, flush_on_sigterm=True)
        assert signal.getsignal(signal.SIGTERM).previous is before
    toolcheck.uninstrument()
    assert signal.getsignal(signal.SIGTERM) is before


@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_workers_that_are_killed_as_they_answer_lose_no_run(python, db, method):
    program = f"""
        import multiprocessing
        toolcheck.instrument()
        def work():
            one_run()
            os.kill(os.getpid(), 9)
        if __name__ == "__main__":
            for _ in range(3):
                (worker := multiprocessing.get_context({method!r}).Process(target=work)).start()
                worker.join()
    """
    assert (python(ONE_RUN, program).stderr, Inbox(db).waiting()) == ("", 6)


@pytest.mark.slow
def test_uvicorn_loses_no_run_that_ends_while_it_shuts_down(python, db):
    program = """
        import asyncio, socket, uvicorn
        toolcheck.instrument()
        async def app(scope, receive, send):
            one_run()
            os.kill(os.getpid(), 15)
            await asyncio.sleep(0.35)
            one_run()
            await send({"type": "http.response.start", "status": 200})
            await send({"type": "http.response.body"})
        listener = socket.create_server(("127.0.0.1", 0))
        client = socket.create_connection(listener.getsockname())
        client.sendall(b"GET / HTTP/1.1\\r\\nhost: x\\r\\n\\r\\n")
        uvicorn.Server(uvicorn.Config(app, lifespan="off")).run([listener])
    """
    assert (python(ONE_RUN, program).returncode, Inbox(db).waiting()) == (-15, 4)


@pytest.mark.slow
@pytest.mark.parametrize("patched_first", [True, pytest.param(False, id="as gunicorn does with --preload")])
def test_gevent(python, db, patched_first):
    patch = "from gevent import monkey; monkey.patch_all(ssl=False)"
    begin = """
        live = toolcheck.ToolCheckProcessor(on_result=lambda _: print("seen"))
        toolcheck.instrument(land=True, processors=[live])
    """
    program = """
        import time
        signal.alarm(60)
        one_run()
        time.sleep(0.01)
        assert toolcheck.flush()
    """
    ended = python(*([patch, ONE_RUN, begin] if patched_first else [ONE_RUN, begin, patch]), program)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "seen\n", "")
    assert (Inbox(db).waiting(), query(db, "SELECT executed FROM runs")) == (0, [(["list_rooms"],)])


def test_forked_children_deliver_their_own_spans_only(python, db):
    program = """
        import multiprocessing
        toolcheck.instrument()
        one_run()
        def work(_):
            one_run()
        with toolcheck.run("parent"), multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(work, range(6))
    """
    assert python(ONE_RUN, program).stderr == ""
    assert Inbox(db).waiting() == 15
    assert query(db, "SELECT count(*), bool_and(complete) FROM runs") == [(8, True)]


@pytest.mark.slow
def test_sigterm_in_a_busy_loop_loses_no_finished_run(python, db):
    program = """
        import threading
        toolcheck.instrument(flush_on_sigterm=True)
        one_run()
        threading.Timer(0.2, os.kill, [os.getpid(), 15]).start()
        while True:
            os.write(1, b".")
            one_run()
    """
    ended = python(ONE_RUN, program)
    assert ended.returncode == -15
    assert 0 <= Inbox(db).waiting() - 2 * len(ended.stdout) <= 2


@pytest.mark.slow
def test_opentelemetry_instrument(python, db):
    program = """
        import anthropic
        wire.loop(model)
        wire.client(anthropic.Anthropic, "Hi").messages.create(model="m", max_tokens=9, messages=wire.QUESTION)
    """
    variables = {"OTEL_TRACES_EXPORTER": "toolcheck", "OTEL_METRICS_EXPORTER": "none", "OTEL_LOGS_EXPORTER": "none"}
    through = [Path(sys.executable).with_name("opentelemetry-instrument"), "--service_name", "reservo"]
    assert python(LOOP, program, through=through, **variables).returncode == 0
    runs = query(db, "SELECT service, complete, llm_calls, executed FROM runs ORDER BY start_time")
    assert runs == [("reservo", True, 3, BOOKING["sequence"]), ("reservo", True, 1, [])]


@pytest.mark.slow
@pytest.mark.parametrize(("registry", "status"), [("miswired", 1), ("fixed", 0)])
def test_the_support_agent_example(db, cli, registry, status):
    command = [*TOOLCHECK, "exec", "--db", db, "--", sys.executable, "agent.py"]
    variables = os.environ | {"SUPPORT_REGISTRY": registry, "TOOLCHECK_LAND": "0"}
    subprocess.run(command, cwd=ROOT / "examples" / "support_agent", env=variables, check=True, capture_output=True)
    checked = cli("check")
    assert (checked.returncode, "binding_mismatch" in checked.stdout) == (status, bool(status))
    ran = "__main__.issue_refund" if status else "__main__.initiate_return"
    assert query(db, "SELECT function FROM tool_calls WHERE name = 'initiate_return'") == [(ran,)]


@pytest.mark.slow
def test_eight_forked_workers_lose_nothing(python, db):
    program = """
        import multiprocessing
        toolcheck.instrument()
        steps = toolcheck.tool({name: lambda n: n for name in ("list_rooms", "get_quote", "book_room")})
        def work():
            for n in range(1000):
                with toolcheck.run("desk"):
                    for step in steps.values():
                        step(n)
        workers = [multiprocessing.get_context("fork").Process(target=work) for _ in range(8)]
        [worker.start() for worker in workers]
        [worker.join() for worker in workers]
    """
    assert python(ONE_RUN, program, TOOLCHECK_LAND="1").stderr == ""
    land(db, wait=300)  # a worker's landing child may outlive it, and still hold the store
    assert query(db, "SELECT count(*), bool_and(complete), sum(len(executed)) FROM runs") == [(8000, True, 24_000)]


@pytest.mark.slow
def test_a_gunicorn_service_is_checked_while_it_serves(db):
    service = """
        import otel_toolcheck as toolcheck
        toolcheck.instrument()
        def app(environ, start_response):
            wire.loop(model)
            start_response("200 OK", [])
            return [b"ok"]
    """
    db.with_name("service.py").write_text(LOOP + textwrap.dedent(service))
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(4) as pool:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        command = [sys.executable, "-m", "gunicorn", "--preload", "-w4", f"--bind=fd://{listener.fileno()}"]
        variables = os.environ | {"PYTHONPATH": str(ROOT), "HOME": str(db.parent), "XDG_RUNTIME_DIR": str(db.parent)}
        server = subprocess.Popen([*command, "service:app"], cwd=db.parent, env=variables, pass_fds=[listener.fileno()])

        def ask(_):
            with build_opener(ProxyHandler({})).open(url, timeout=120) as response:
                return response.read()

        try:
            answers = []
            while not Inbox(db).waiting() and len(answers) < 5000:
                answers += pool.map(ask, range(20))
            meanwhile = pool.map(ask, range(200))
            summary = toolcheck.check(db, BOOKING).summary
            answers += meanwhile
        finally:
            server.send_signal(signal.SIGTERM)
            assert server.wait(120) == 0
    assert summary["pass"] > 0
    assert summary["fail"] == 0
    assert set(answers) == {b"ok"}
    assert query(db, "SELECT count(*), bool_and(complete AND llm_calls = 3) FROM runs") == [(len(answers), True)]
