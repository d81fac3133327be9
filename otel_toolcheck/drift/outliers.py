"""Runs whose tools are unusual for their question, among the baseline's runs of the same agent and environment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import numpy as np
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.drift.neighbours import Neighbours, unusual_below
from otel_toolcheck.drift.sentences import NAME_WIDTH, percent
from otel_toolcheck.drift.vectors import Space, Vectors, sketch
from otel_toolcheck.masking import mask_text
from otel_toolcheck.sql import query
from otel_toolcheck.store.selection import SELECTED, Selection
from otel_toolcheck.text import count, shorten

_LEAST_BASELINE, _MOST_BASELINE = 20, 5000  # runs of an agent
_AT_ONCE = 1000
_SHOWN = 3  # similar runs, and their tools
_AGENTS = """SELECT service, agent, environment, count(*) FILTER (tools IS NULL),
        count(*) FILTER (tools IS NOT NULL AND question IS NULL)
    FROM outlier_runs GROUP BY ALL HAVING bool_or(in_window) ORDER BY ALL"""
_RUNS = """SELECT run_id, trace_id, question, tools FROM outlier_runs
    WHERE service IS NOT DISTINCT FROM ? AND agent IS NOT DISTINCT FROM ? AND environment IS NOT DISTINCT FROM ?
        AND in_window = ? AND tools IS NOT NULL AND question IS NOT NULL
    ORDER BY start_time, run_id"""


class Run(NamedTuple):
    run_id: str
    trace_id: str
    question: str
    tools: list[str]


@dataclass(frozen=True)
class Outlier:
    run: Run
    tool: str  # the most unusual of its tools
    share: float  # of similar runs that use it
    message: str
    similar: list[Run]  # the likest runs of the baseline


@dataclass
class Review:
    """One agent's outliers, the most unusual first."""

    service: str | None
    agent: str | None
    environment: str | None
    window_runs: int = 0  # those that were compared
    baseline_runs: int = 0
    outliers: list[Outlier] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def find_outliers(
    connection: Connection, selection: Selection, window_start: datetime, embeddings: str | None = None
) -> list[Review]:
    """A Review for each agent. Selected runs from `window_start` on are the window, and earlier ones the baseline."""
    statement = query("drift/outlier_runs").replace("{selected}", SELECTED)
    connection.execute(statement, selection.parameters() | {"window_start": window_start, "most": _MOST_BASELINE})
    reviews = []
    for service, agent, environment, partial, unasked in connection.execute(_AGENTS).fetchall():
        baseline, window = (
            [Run(*row) for row in connection.execute(_RUNS, [service, agent, environment, in_window]).fetchall()]
            for in_window in (False, True)
        )
        review = Review(service, agent, environment, baseline_runs=len(baseline))
        if partial:
            review.notes.append(f"left out as incomplete or not recorded: {count(partial, 'run')}")
        if unasked:
            review.notes.append(
                f"left out for having no question: {count(unasked, 'run')}; "
                "toolcheck.instrument(questions=True) records it"
            )
        if window and len(baseline) < _LEAST_BASELINE:
            review.notes.append(
                f"too few runs: the baseline has {count(len(baseline), 'complete run')} with a question, "
                f"and needs {_LEAST_BASELINE}"
            )
        elif window:
            review.window_runs = len(window)
            review.outliers = sorted(_outliers(baseline, window, embeddings), key=lambda outlier: outlier.share)
        reviews.append(review)
    return reviews


def _outliers(baseline: Sequence[Run], window: Sequence[Run], embeddings: str | None) -> Iterator[Outlier]:
    texts = list(dict.fromkeys(run.question for run in (*baseline, *window)))
    sketches, embedded = dict(zip(texts, sketch(texts, embeddings), strict=True)), bool(embeddings)
    space = Space([sketches[run.question] for run in (*baseline, *window[:_MOST_BASELINE])], embedded=embedded)
    tools = sorted({tool for run in baseline for tool in run.tools})
    columns = {tool: column for column, tool in enumerate(tools)}
    uses = np.zeros((len(baseline), len(tools)), np.float32)
    for row, run in enumerate(baseline):
        uses[row, [columns[tool] for tool in run.tools]] = 1
    questions = space.vectors([sketches[run.question] for run in baseline])
    neighbours, bar = Neighbours(questions, uses, embedded=embedded), unusual_below(questions, uses, embedded=embedded)

    with_tools = [run for run in window if run.tools]
    for at in range(0, len(with_tools), _AT_ONCE):
        part = with_tools[at : at + _AT_ONCE]
        cosines = neighbours.cosines(space.vectors([sketches[run.question] for run in part]))
        for run, likeness, shares in zip(part, cosines, neighbours.shares(cosines), strict=True):
            share, tool = min((float(shares[columns[tool]]) if tool in columns else 0.0, tool) for tool in run.tools)
            if share < bar:
                likest = [place for place in np.argsort(-likeness, kind="stable")[:_SHOWN] if likeness[place] > 0]
                message = _message(tool, share if tool in columns else None, tools, shares if likest else None)
                yield Outlier(_masked(run), tool, share, message, [_masked(baseline[place]) for place in likest])


def _message(tool: str, share: float | None, tools: Sequence[str], shares: Vectors | None) -> str:
    """`share` is None for a tool that the baseline lacks, and `shares` for a question like none of its own."""
    name = shorten(tool, NAME_WIDTH)
    if shares is None:
        return f"{name} is in no run of the baseline, which has no similar question"
    usual = [
        f"{shorten(tools[column], NAME_WIDTH)} ({percent(round(float(shares[column]), 2))})"
        for column in np.argsort(-shares, kind="stable")[:_SHOWN]
        if shares[column] >= 0.1
    ]
    others = f"use {', '.join(usual)}" if usual else "have no usual tool"
    if share is None:
        return f"{name} is in no run of the baseline; runs with similar questions {others}"
    part = percent(round(share, 3)) if share >= 0.001 else "under 0.1%"
    return f"{name} is in {part} of the runs with similar questions, which {others}"


def _masked(run: Run) -> Run:
    return run._replace(question=mask_text(run.question))
