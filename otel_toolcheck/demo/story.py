"""The demo's acts: a release that passes, one that does not, the guard, a week of traffic, and what to try next."""

import itertools
import os
import shlex
import shutil
import sys
from importlib import resources
from pathlib import Path

from otel_toolcheck.api import check
from otel_toolcheck.capture.api import instrument, run, uninstrument
from otel_toolcheck.demo import clients, script, week
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.guard.api import Guard
from otel_toolcheck.report.verdicts import print_report
from otel_toolcheck.store.access import reading
from otel_toolcheck.terminal import console, plain
from otel_toolcheck.times import now

_SERVICE = "reservo"


def tell(db: Path, folder: Path) -> Path:
    """Returns the contracts file. Nothing that is already in the store or the folder is changed."""
    contracts = _write_contracts(folder)
    _say("A room-booking agent answers five questions.", "bold")
    _say(_about_the_model())
    _say("\nRelease 1", "bold")
    passed = _release(db, contracts, "1", script.BEFORE)["book"]
    _say("\nRelease 2: the same code and the same answers, but the model has changed", "bold")
    failed = _release(db, contracts, "2", script.AFTER)["book"]
    _say("\nThe same release behind a guard that reads the same contracts", "bold")
    _guarded(db, contracts)
    _say("\nA week in production", "bold")
    has_week = _week(db)
    _say("\nTry next:", "bold")
    store = f"--db {_quoted(db)}"
    for command in (
        f"runs {store} --service {_SERVICE}",
        f"show {store} {failed}",
        f"diff {store} {passed} {failed}",
        f"check {store} --service {_SERVICE} {_quoted(contracts)}",
        # Without the service the window would end with the runs above, and hold only part of the week's last day.
        *([f"drift {store} --service {week.SERVICE}"] if has_week else []),
        f'sql {store} "SELECT name, count(*) FROM tool_calls GROUP BY name"',
    ):
        _say(f"  {_program()} {command}")
    return contracts


def _week(db: Path) -> bool:
    """Show the week of traffic, unless the store is shared. Returns whether it was shown."""
    with reading(db) as connection:
        ours = [_SERVICE, week.SERVICE]
        other = connection.execute("FROM runs WHERE NOT list_contains(?, coalesce(service, '')) LIMIT 1", [ours])
        shared = other.fetchone() is not None
    if shared:
        _say("Left out: this store holds other services' runs, whose verdicts and alerts the demo must not touch.")
    else:
        week.tell(db)
    return not shared


def _about_the_model() -> str:
    if sdks := clients.installed():
        real = f"the real {' and '.join(sdks)} client{'s' if len(sdks) > 1 else ''}"
        return f"The model is scripted: its replies reach {real} through a mock transport, with no key or network."
    return (
        "The model is scripted. Neither openai nor anthropic is installed, so its replies go straight to capture, "
        "with no client."
    )


def _release(db: Path, contracts: Path, release: str, cases: list[script.Case]) -> dict[str, str]:
    """Ask each question, print the check of those runs, and return their ids by intent."""
    started, ids = now(), {}
    instrument(db, service=_SERVICE, capture="all", sample=1, land=False)
    try:
        for case, ask in zip(cases, itertools.cycle(clients.agents(cases))):
            with run("desk", intent=case.intent, input=case.question, attributes={"release": release}) as this:
                this.output = ask(case.question)
            if this.trace_id is None:
                raise ToolcheckError("the demo cannot record anything while OTEL_SDK_DISABLED is true")
            ids[case.intent] = this.trace_id
            _say(f"  {case.question:<46}{' > '.join(name for name, _ in case.steps)}")
    finally:
        uninstrument()
    _say("")
    print_report(check(db, contracts, service=_SERVICE, since=started))
    return ids


def _guarded(db: Path, contracts: Path) -> None:
    """Ask for the booking again, and print what the store shows of each request."""
    told: list[str] = []
    case = next(case for case in script.AFTER if case.intent == "book")._replace(on_refusal=told.append)
    instrument(db, service=_SERVICE, capture="all", sample=1, land=False, guard=Guard(contracts))
    try:
        with run("desk", intent=case.intent, input=case.question, attributes={"release": "2"}) as this:
            this.output = clients.agents([case])[0](case.question)
    finally:
        uninstrument()
    with reading(db) as connection:
        sql = "SELECT name, outcome FROM tool_requests JOIN runs USING (run_id) WHERE runs.trace_id = ? ORDER BY turn"
        requests = connection.execute(sql, [this.trace_id]).fetchall()
    _say(f"  {case.question}")
    for name, outcome in requests:
        _say(f"    {name:<11}{outcome}" + (f". The model is told: {told.pop(0)}" if outcome == "refused" else ""))
    _say(f"  {this.output}")


def _write_contracts(folder: Path) -> Path:
    """Under a new name if the usual one holds something else, such as the user's edits."""
    wanted = resources.files("otel_toolcheck.demo").joinpath("contracts.yaml").read_bytes()
    folder.mkdir(parents=True, exist_ok=True)
    paths = (folder / ("contracts.yaml" if n == 1 else f"contracts-{n}.yaml") for n in itertools.count(1))
    path = next(path for path in paths if not path.exists() or (path.is_file() and path.read_bytes() == wanted))
    if not path.exists():
        path.write_bytes(wanted)
    return path


def _program() -> str:
    """How the reader can start us: after `make demo`, toolcheck is not on their PATH."""
    started_as = Path(sys.argv[0])
    if started_as.stem != "toolcheck" or shutil.which("toolcheck"):
        return "toolcheck"
    return _quoted(started_as) if started_as.absolute().parent != Path.cwd() else f".{os.sep}{started_as.name}"


def _quoted(path: Path) -> str:
    path = path.absolute()
    return shlex.quote(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))


def _say(line: str, style: str = "") -> None:
    terminal = console()
    for part in line.split("\n"):
        terminal.print(plain(part, style), soft_wrap=True)
