"""Telling changes that came with new questions, which are news, from changes in how the old ones are handled."""

from functools import cached_property
from math import sqrt

import numpy as np
from duckdb import DuckDBPyConnection as Connection
from numpy.typing import NDArray

from otel_toolcheck.drift.groups import Places, Questions
from otel_toolcheck.drift.results import Look, NewQuestions, Shift
from otel_toolcheck.drift.sentences import news_sentence
from otel_toolcheck.drift.vectors import Vectors
from otel_toolcheck.sql import query

_POOL = 5000  # questions searched for neighbours
_SAMPLE = 200
_NEIGHBOURS = 3
_MOST_FAMILIAR = 0.3  # of a shift's questions; half are if it has nothing to do with new ones
_CROWDED = 1.5  # the odds that a neighbour is new too, over those for any question
_VERY_CROWDED = 4
_STRANGE = 0.1  # the baseline's least familiar questions, as a share
_LEAST_RUNS = 5
_TIE = 1e-3


class News:
    """Collects one look's new questions.

    A question is *familiar* if the baseline has one as like it as is usual among the baseline's own questions.
    """

    def __init__(self, connection: Connection, look: Look, questions: Questions) -> None:
        self._connection, self._look, self._questions = connection, look, questions
        self._is_old = questions.baseline[:_POOL] > 0
        self._new: dict[int, float] = {}  # by place: how like it the likest baseline question is
        self._shifts: list[Shift] = []

    def explains(self, shift: Shift, needed: float, *, strict: bool) -> bool:
        """Whether the shift came only with new questions. Not if its familiar ones alone reach the z `needed`."""
        asked = {"look": self._look.comparison.look, "source": self._look.source, "rose": shift.rose}
        rows = self._connection.execute(query("drift/shifted_questions"), shift.feature._asdict() | asked).fetchall()
        rows = [row for row in rows if row[0] in self._places]
        if not rows or self._is_old.sum() <= _NEIGHBOURS:
            return False
        places = np.array([self._places[question] for question, _ in rows])
        weights = np.array([weight for _, weight in rows])[:_SAMPLE]
        likest, new_neighbours = self._nearness(places[:_SAMPLE])
        familiar = np.average(likest >= self._usual[1], weights=weights)
        crowd, overall = np.average(new_neighbours, weights=weights), 1 - self._is_old.mean()
        crowded = crowd * (1 - overall) >= (_VERY_CROWDED if strict else _CROWDED) * overall * (1 - crowd)
        strange = np.average(likest < self._usual[0], weights=weights) > 0.5
        if familiar > _MOST_FAMILIAR or abs(shift.z) * sqrt(familiar) > needed or not (crowded or strange):
            return False
        self._shifts.append(shift)
        if shift.rose or strict:
            self._add(places, self._usual[1])
        return True

    def summary(self) -> NewQuestions | None:
        """The new questions behind the shifts explained so far, and in groups that the baseline lacks."""
        unmatched = np.array(self._questions.unmatched, np.intp)
        if self._questions.window[unmatched].sum() >= _LEAST_RUNS and self._is_old.sum() > _NEIGHBOURS:
            self._add(unmatched, self._usual[1])
        if not self._new or not (self._shifts or self._questions.window[list(self._new)].sum() >= _LEAST_RUNS):
            return None
        ids = [self._questions.ids[place] for place in sorted(self._new, key=self._new.__getitem__)]
        asked = {"look": self._look.comparison.look, "source": self._look.source, "questions": ids}
        runs, tools, examples, texts = self._connection.execute(query("drift/new_questions"), asked).fetchall()[0]
        return NewQuestions(runs, tools, news_sentence(runs, tools), examples, texts)

    def _add(self, places: Places, below: float) -> None:
        for at in range(0, len(places), _SAMPLE):
            part = places[at : at + _SAMPLE]
            for place, likest in zip(part.tolist(), self._nearness(part)[0].tolist(), strict=True):
                if likest < below:
                    self._new[place] = likest

    @cached_property
    def _places(self) -> dict[int, int]:
        return {question: place for place, question in enumerate(self._questions.ids)}

    @cached_property
    def _pool(self) -> Vectors:
        return self._questions.vectors(np.arange(len(self._is_old)))

    @cached_property
    def _usual(self) -> NDArray[np.float64]:
        """How like a baseline question the likest other one is: for the strangest of them, and at the median."""
        likest = self._likeness(np.flatnonzero(self._is_old)[:_SAMPLE])[:, self._is_old].max(axis=1)
        return np.array(np.quantile(likest, [_STRANGE, 0.5]) - _TIE).clip(_TIE)

    def _likeness(self, places: Places) -> Vectors:
        """The cosine of each of these questions with each other one in the pool."""
        cosines = self._questions.vectors(places) @ self._pool.T
        inside = np.flatnonzero(places < len(self._is_old))
        cosines[inside, places[inside]] = -1
        return cosines

    def _nearness(self, places: Places) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """For each question: its cosine with the likest in the baseline, and the share of its neighbours not in it."""
        cosines = self._likeness(places)
        likest = np.where(self._questions.baseline[places] > 0, 1.0, cosines[:, self._is_old].max(axis=1))
        if self._questions.embedded:
            # A model packs some languages and topics far closer than others, so the match is also judged where it lies.
            matches = np.flatnonzero(self._is_old)[cosines[:, self._is_old].argmax(axis=1)]
            nearby = np.sort(self._likeness(matches)[:, self._is_old], axis=1)[:, -_NEIGHBOURS]
            likest[likest >= nearby] = 1
        neighbours = np.argpartition(-cosines, _NEIGHBOURS - 1, axis=1)[:, :_NEIGHBOURS]
        return likest, 1 - self._is_old[neighbours].mean(axis=1)
