"""Finding runs by an id, or by text in a question or an argument: for `runs --search` and the search page."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import re2
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck import names
from otel_toolcheck.dialects.remedies import LANGUAGE, remedy
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.masking import mask_text
from otel_toolcheck.rules.patterns import pointer
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import dicts, scalar
from otel_toolcheck.store.run_ids import names_run, normalized
from otel_toolcheck.store.search_patterns import Patterns, patterns
from otel_toolcheck.store.selection import SELECTED, Selection
from otel_toolcheck.text import count

LONGEST_TEXT = 1000
# Among more runs than this, reading every question and argument would keep someone who has an id waiting.
MANY_RUNS = 100_000
# Fewer hex digits begin some run's id by chance, and fewer characters may be a word that a conversation id begins with.
_SHORTEST_RUN_ID, _SURE_ID = 4, 8
_AROUND = 50
_MOST_REMEDIES = 3


class _Place(NamedTuple):
    name: str
    table: str
    text: str  # SQL


# queries/search/ numbers them in this order, which is also the order of preference within a run.
PLACES = (
    _Place("run id", "runs", "run_id"),
    _Place("trace id", "runs", "trace_id"),
    _Place("original trace id", "runs", f"attributes ->> '{pointer(names.ORIGINAL_TRACE_ID)}'"),
    _Place("conversation id", "runs", "conversation_id"),
    _Place("question", "runs", "input"),
    _Place("question", "user_messages", "text"),
    _Place("arguments", "tool_calls", "args"),
    _Place("arguments", "tool_requests", "args"),
    _Place("earlier question", "user_messages", "text"),
)


class Match(NamedTuple):
    """Where a run has the text, and an excerpt in three parts. `found` is empty if it is within a masked secret."""

    place: str
    tool: str | None
    before: str
    found: str
    after: str

    @property
    def label(self) -> str:
        return f"{self.place} of {self.tool}" if self.tool else self.place


@dataclass(frozen=True)
class Search:
    """A search whose runs are in the temporary table search_matches."""

    connection: Connection
    selection: Selection
    wanted: Patterns
    as_id: str
    only_ids: bool  # it was an id among many runs, so questions and arguments were not read

    def matches(self, run_ids: Sequence[str]) -> dict[str, Match]:
        """Where each of these runs matched."""
        rows_by_place = defaultdict(list)
        chosen = "SELECT place, source_row FROM search_matches WHERE run_id IN (SELECT unnest(string_split(?, ',')))"
        for place, row in self.connection.execute(chosen, [",".join(run_ids)]).fetchall():
            rows_by_place[PLACES[place]].append(str(row))
        found = {}
        for place, rows in rows_by_place.items():
            is_json = place.name == "arguments"
            statement = f"""SELECT run_id, {"name" if is_json else "NULL"}, {place.text} FROM {place.table}
                WHERE rowid IN (SELECT unnest(string_split(?, ','))::BIGINT)"""
            for run_id, tool, text in self.connection.execute(statement, [",".join(rows)]).fetchall():
                found[run_id] = Match(place.name, tool, *self._excerpt(place, text))
        return found

    def _excerpt(self, place: _Place, text: str) -> tuple[str, str, str]:
        if place.text in ("run_id", "trace_id"):
            typed = self.as_id if text.startswith(self.as_id) else text
            return "", typed, text.removeprefix(typed)
        text = text if place.name.endswith(" id") else mask_text(text)
        hit = re2.search(self.wanted.aligned if place.name == "arguments" else self.wanted.plain, text)
        start, end = hit.span(1) if hit else (0, 0)
        before, after = text[max(start - _AROUND, 0) : start], text[end : end + _AROUND]
        return "…" * (start > _AROUND) + before, text[start:end], after + "…" * (end + _AROUND < len(text))

    def unrecorded(self) -> list[tuple[str, str]]:
        """What the search could not see, as a sentence and the setting that would record it."""
        runs: Counter[tuple[str, str]] = Counter()
        parameters = self.selection.parameters() | {"language_path": pointer(LANGUAGE)}
        for row in dicts(self.connection, _statement("unrecorded"), parameters):
            runs[row["gap"], remedy(row["gap"], row["emitters"], row["language"])] += row["runs"]
        return [
            (f"The {gap} of {count(number, 'run')} were not recorded", setting)
            for wanted in ("questions", "arguments")
            for (gap, setting), number in [each for each in runs.most_common() if each[0][0] == wanted][:_MOST_REMEDIES]
        ]


def search(connection: Connection, text: str, selection: Selection, *, always_text: bool = False) -> Search:
    """Find the selected runs that have `text`. With `always_text`, look in questions and arguments even for an id."""
    text = _checked(text)
    wanted, as_id = patterns(text), normalized(text)
    ids = {
        "text": text,
        "id": as_id if len(as_id) >= _SHORTEST_RUN_ID else None,
        "is_long": len(text) >= _SURE_ID,
        "start": rf"^\s*{wanted.plain}",
        "whole": rf"^\s*{wanted.plain}\s*$",
        "original_key": names.ORIGINAL_TRACE_ID,
        "original_path": pointer(names.ORIGINAL_TRACE_ID),
    }
    connection.execute(_statement("ids"), selection.parameters() | ids)
    extent = f"SELECT count(*), min(landed_at) FROM runs WHERE {SELECTED}"
    [(runs, landed)] = connection.execute(extent, selection.parameters()).fetchall()
    only_ids = (
        not always_text and runs > MANY_RUNS and scalar(connection, "SELECT bool_or(is_sure) FROM search_matches")
    )
    if runs and not only_ids:
        texts = {"landed": landed, "plain": wanted.plain, "in_json": wanted.in_json, "aligned": wanted.aligned}
        connection.execute(_statement("text"), selection.parameters() | texts)
    return Search(connection, selection, wanted, as_id, bool(only_ids))


def _checked(given: str) -> str:
    text = given.strip()
    if not text:
        raise ToolcheckError("there is no text to search for")
    if len(text) > LONGEST_TEXT:
        raise ToolcheckError(f"the text to search for has {len(text):,} characters; the most is {LONGEST_TEXT:,}")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ToolcheckError("the text to search for is not UTF-8") from None
    return text


def _statement(name: str) -> str:
    return query(f"search/{name}").format(selected=SELECTED, names_run=names_run("($id::VARCHAR)"))
