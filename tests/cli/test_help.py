"""`toolcheck --help`."""

import subprocess
import sys

import typer

from otel_toolcheck.cli.groups import GROUPS
from otel_toolcheck.cli.main import build_app

COMMANDS = typer.main.get_command(build_app()).commands


def test_every_command_is_in_one_group():
    grouped = [name for names in GROUPS.values() for name in names]
    assert sorted(grouped) == sorted(COMMANDS), "list each command once in GROUPS, in cli/groups.py"


def test_each_command_has_one_whole_line_under_its_group_in_80_columns(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    shown = cli("--help").stdout
    assert max(map(len, shown.splitlines())) <= 80
    sections = {title: lines for title, *lines in map(str.splitlines, shown.split("\n\n"))}
    for title, names in GROUPS.items():
        summaries = [[name, COMMANDS[name].help.split("\n\n")[0]] for name in names]
        assert [line.split(maxsplit=1) for line in sections[f"{title}:"]] == summaries, "shorten the first line"


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-c", "from otel_toolcheck.cli.main import main; main()", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"duckdb", "rich", "pydantic", "opentelemetry"}
