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
from otel_toolcheck.store.access import reading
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
    assert (ended.returncode, ended.stderr) == (7, "")
    assert Inbox(db.with_name("named.duckdb")).waiting() == 4


def test_exec_of_a_missing_program(cli):
    ended = cli("exec", "--", "no-such-agent.py")
    assert ended.returncode == 2
    assert "try `toolcheck exec -- python no-such-agent.py`" in ended.stderr


@pytest.mark.parametrize(
    ("ending", "status", "printed"),
    [
        ("toolcheck.instrument(); one_run(); os.kill(os.getpid(), 15); signal.pause()", -15, ""),
        ("toolcheck.instrument(); one_run(); os._exit(3)", 3, ""),
        (
            "signal.signal(15, own := lambda *_: sys.exit(print('own'))); toolcheck.instrument(); one_run();"
            "assert signal.getsignal(15) is own; os.kill(os.getpid(), 15); signal.pause()",
            0,
            "own\n",
        ),
        (
            "before = signal.signal(15, print); toolcheck.instrument(); one_run();"
            "signal.signal(15, before); signal.raise_signal(15)",
            -15,
            "",
        ),
    ],
    ids=["default action", "os._exit", "own handler", "as uvicorn does"],
)
def test_spans_survive_the_end(python, db, ending, status, printed):
    ended = python(ONE_RUN, ending)
    assert (ended.returncode, ended.stdout, ended.stderr) == (status, printed, "")
    assert Inbox(db).waiting() == 2


UNINTERRUPTIBLE = """
import ctypes, threading

def stick():
    lock = ctypes.create_string_buffer(256)
    threading.Timer(0.2, os.kill, [os.getpid(), 15]).start()
    signal.alarm(60)
    for _ in range(2):
        ctypes.CDLL(None).pthread_mutex_lock(lock)
"""


@pytest.mark.parametrize("forked", [False, True])
def test_sigterm_ends_a_process_whose_main_thread_is_stuck_in_c(python, db, forked):
    program = f"""
        toolcheck.instrument()
        if {forked} and (child := os.fork()):
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            sys.exit(-status)
        one_run()
        stick()
    """
    ended = python(ONE_RUN, UNINTERRUPTIBLE, program, PYTHONWARNINGS="error::ResourceWarning")
    assert (ended.returncode, ended.stderr) == (15 if forked else -15, "")
    assert Inbox(db).waiting() == 2


def test_a_daemon_that_closes_every_descriptor_keeps_the_files_that_it_then_opens(python, db):
    program = """
        import time
        toolcheck.instrument()
        while len(sys._current_frames()) < 2:
            time.sleep(0.01)
        os.closerange(3, 100)
        files = [open(f"{number}.txt", "w") for number in range(9)]
        while len(sys._current_frames()) > 1:
            time.sleep(0.01)
        for file in files:
            print("kept", file=file, flush=True)
        os.kill(os.getpid(), 15)
    """
    assert python(ONE_RUN, program).returncode == -15
    assert [path.read_text() for path in db.parent.glob("?.txt")] == ["kept\n"] * 9


@pytest.mark.parametrize("fork", ["os.fork", "ctypes.PyDLL(None).fork"])
def test_terminating_a_new_child_ends_that_child_alone(python, fork):
    program = f"""
        import ctypes, time
        toolcheck.instrument()
        assert signal.getsignal(15) is signal.SIG_DFL
        for _ in range(40):
            if not (child := {fork}()):
                for _ in range(1000):
                    time.sleep(0.01)
                os._exit(0)
            os.kill(child, 15)
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -15
        time.sleep(0.5)  # for the parent to die, if it were going to
        assert not signal.pthread_sigmask(signal.SIG_BLOCK, [])
    """
    ended = python(ONE_RUN, program)
    assert (ended.returncode, ended.stderr) == (0, "")


def test_a_handler_that_is_set_later_has_the_signal_to_itself(python, db):
    program = """
        import time
        toolcheck.instrument()
        while len(sys._current_frames()) < 2:
            time.sleep(0.01)
        signal.signal(15, lambda *_: print("own"))
        os.kill(os.getpid(), 15)
        while len(sys._current_frames()) > 1:
            time.sleep(0.01)
    """
    ended = python(ONE_RUN, program)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "own\n", "")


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
        toolcheck.instrument()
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
