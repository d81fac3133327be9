"""What every page must hold to. Each area's own tests run its examples for their results."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from otel_toolcheck.cli.main import build_app
from otel_toolcheck.store.access import in_memory
from tests.traces import Call, agent_run

ROOT = Path(__file__).parent.parent
PAGES = sorted(
    path.relative_to(ROOT).as_posix()
    for pattern in ("README.md", "docs/*.md", "benchmarks/*.md", "collector/**/*.md", "examples/**/*.md")
    for path in ROOT.glob(pattern)
)


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", text_of(page), re.MULTILINE | re.DOTALL)


def anchors(path):
    prose = re.sub(r"^```.*?^```", "", path.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in re.findall(r"^#+ (.*)", prose, re.M)}


@pytest.fixture(scope="module")
def commands():
    return typer.main.get_command(build_app()).commands


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_flags_exist(page, commands):
    for block in blocks(page, "sh|bash|console"):
        for line in re.findall(
            r"^(?:\$ )?(?:\.venv/bin/)?toolcheck ([a-z].*)", block.replace("\\\n", " ").replace(" && ", "\n"), re.M
        ):
            name, *words = shlex.split(line.split(" | ")[0].split(" -- ")[0].split(' "')[0], comments=True)
            command = commands[name]
            if hasattr(command, "commands"):
                command = command.commands[words[0]]
            known = {flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)}
            assert {word.split("=")[0] for word in words if word.startswith("--")} <= known | {"--help"}, line


def test_the_readme_lists_every_page():
    assert [page for page in PAGES if page.startswith("docs/") and f"({page})" not in text_of("README.md")] == []


def test_the_store_page_names_real_columns():
    page = text_of("docs/store.md")
    join_keys = re.findall(r"^\| `(\w+)` \| [^|`]+ \| (`\w+`, .*) \|$", page, re.MULTILINE)
    all_columns = re.findall(r"^\| `(\w+)` \| (`\w+`, [^|]*) \|$", page, re.MULTILINE)
    assert (len(join_keys), len(all_columns)) == (8, 2)
    with in_memory([]) as connection:
        for table, listed in join_keys:
            assert set(re.findall(r"`(\w+)`", listed)) <= set(connection.table(table).columns)
        for table, listed in all_columns:
            assert re.findall(r"`(\w+)`", listed) == connection.table(table).columns


def test_the_query_of_the_explore_page_runs():
    (query,) = blocks("docs/explore.md", "sql")
    with in_memory(agent_run("a", Call("b", traced=False, answered=False))) as connection:
        assert [row[1:] for row in connection.execute(query).fetchall()] == [("hello", "b", "{}")]
