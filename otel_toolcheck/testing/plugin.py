"""The pytest plugin. Every pytest run loads it, so it imports nothing heavy until a test uses it."""

import contextlib
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from otel_toolcheck.errors import ToolcheckError

if TYPE_CHECKING:
    from otel_toolcheck.testing.recorder import Recorder

_RECORDER = pytest.StashKey["Recorder"]()
_WRITTEN = "toolcheck_snapshot_written"
# A test's properties: each waived failure, and each waiver's place with its note if the test did not use it.
WAIVED, WAIVER = "toolcheck_waived", "toolcheck_waiver"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("toolcheck").addoption(
        "--toolcheck-update", action="store_true", help="Write the snapshots of @pytest.mark.toolcheck(snapshot=True)."
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "toolcheck(*contract_files, snapshot=False, ignore_args=(), **contract_keys): judge this test's agent runs",
    )


def _recorder(config: pytest.Config) -> "Recorder":
    if _RECORDER not in config.stash:
        from otel_toolcheck.testing.recorder import Recorder

        config.stash[_RECORDER] = Recorder()
        config.add_cleanup(config.stash[_RECORDER].close)
    return config.stash[_RECORDER]


@pytest.fixture
def toolcheck_runs(request: pytest.FixtureRequest) -> Callable[[], list[dict[str, Any]]]:
    """Call it for the runs that the test has made so far, as `toolcheck runs --format json` gives them."""
    recorder = _recorder(request.config)
    recorder.forget()
    if "toolcheck_runs" not in getattr(request.node, "fixturenames", ()):
        pytest.fail("toolcheck_runs must be an argument of the test or of a fixture", pytrace=False)
    return recorder.runs


@contextlib.contextmanager
def _errors_fail_the_test() -> Iterator[None]:
    try:
        yield
    except ToolcheckError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, object, object]:
    __tracebackhide__ = True
    marked = item.get_closest_marker("toolcheck") is not None
    if not marked and "toolcheck_runs" not in getattr(item, "fixturenames", ()):
        return (yield)
    recorder = _recorder(item.config)
    with _errors_fail_the_test():
        wanted = recorder.wanted(item) if marked else None
    with recorder.recording():
        outcome = yield
    # A unittest case keeps its failure or skip there, and raises nothing.
    if wanted and not getattr(item, "_excinfo", None):
        with _errors_fail_the_test():
            if path := recorder.verify(item, wanted, update=item.config.getoption("toolcheck_update")):
                item.user_properties.append((_WRITTEN, str(path)))  # which xdist carries to the main process
    return outcome


def _waiver_lines(reports: list[Any]) -> Iterator[str]:
    """The waived failures, then the waivers that no test used."""
    given = [(report.nodeid, *each) for report in reports for each in report.user_properties]
    yield from (f"WAIVED {test}: {text}" for test, key, text in given if key == WAIVED)
    uses = [use for _, key, use in given if key == WAIVER]
    used = {place for place, note in uses if not note}
    yield from (f"{place}: {note}" for place, note in dict(uses).items() if place not in used)


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    outcomes = ("passed", "failed", "xpassed", "xfailed")
    if lines := list(_waiver_lines([report for each in outcomes for report in terminalreporter.stats.get(each, ())])):
        terminalreporter.section("toolcheck: waivers", sep="-")
        for line in lines:
            terminalreporter.line(line)
    if config.getoption("toolcheck_update"):
        reports = [report for outcome in ("passed", "xpassed") for report in terminalreporter.stats.get(outcome, ())]
        paths = sorted({path for report in reports for key, path in report.user_properties if key == _WRITTEN})
        terminalreporter.section(f"toolcheck: snapshots written: {len(paths)}", sep="-")
        for path in paths:
            terminalreporter.line(path)
