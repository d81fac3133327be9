"""Outliers as JSON and for the terminal."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from otel_toolcheck.drift.outliers import Review, Run
from otel_toolcheck.report.drift import agent_name
from otel_toolcheck.terminal import console, plain
from otel_toolcheck.text import count, shorten

_WIDTH = 100


def as_json(reviews: Sequence[Review], limit: int | None) -> list[dict[str, Any]]:
    return [
        outlier.run._asdict()
        | {"tool": outlier.tool, "message": outlier.message, "share": round(outlier.share, 6)}
        | {"service": review.service, "agent": review.agent, "environment": review.environment}
        | {"similar": [run._asdict() for run in outlier.similar]}
        for review in reviews
        for outlier in review.outliers[:limit]
    ]


def print_reviews(reviews: Sequence[Review], limit: int) -> None:
    out = console()

    def line(text: str = "", style: str = "") -> None:
        out.print(plain(text, style), soft_wrap=True)

    for review in reviews:
        found = f"{count(len(review.outliers), 'outlier')} in {count(review.window_runs, 'run')}"
        line()
        name = agent_name(review.service, review.agent, review.environment)
        line(f"{name}: {found if review.window_runs else 'not compared'}", "bold")
        for outlier in review.outliers[:limit]:
            line(f"  {outlier.message}", "yellow")
            line(f"    this run  {_described(outlier.run)}")
            for run in outlier.similar:
                line(f"    similar   {_described(run)}", "dim")
        if rest := review.outliers[limit:]:
            line(f"  … and {len(rest):,} more; raise --limit to see them", "dim")
        for note in review.notes:
            line(f"  {note}", "dim")


def _described(run: Run) -> str:
    tools = ", ".join(tool for tool, _ in groupby(run.tools)) or "no tool"
    return f'{run.run_id} "{shorten(" ".join(run.question.split()), _WIDTH)}" → {shorten(tools, _WIDTH)}'
