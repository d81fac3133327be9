"""Grouping each look's runs by their questions, never by their calls, so that like is compared with like."""

from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from operator import itemgetter

import numpy as np
from duckdb import DuckDBPyConnection as Connection
from numpy.typing import NDArray

from otel_toolcheck.drift.results import Look
from otel_toolcheck.drift.vectors import Space, Vectors, sketch
from otel_toolcheck.store.rows import load_rows

Places = NDArray[np.intp]

_GROUP_SIZE = 24  # distinct questions
_MOST_GROUPS = 300
_PASSES = 3
_REPEATED = 5
_BURST = 4  # times as often as the baseline asks it
_AT_ONCE = 4096  # vectors in memory
_GROUPS = {"look": "INTEGER", "intent": "VARCHAR", "questions": "UBIGINT[]", "groups": "INTEGER[]"}
_SKETCHES = {"question": "UBIGINT", "words": "VARCHAR", "model": "VARCHAR", "embedding": "VARCHAR"}


@dataclass
class Questions:
    """One look's distinct questions within each intent, in the order of their hashes, which is as good as random."""

    ids: list[int]
    sketches: list[bytes]
    embedded: bool
    baseline: NDArray[np.int64]  # how many runs asked each
    window: NDArray[np.int64]
    unmatched: list[int] = field(default_factory=list)  # the places of bursts, and of groups, that the baseline lacks

    @cached_property
    def space(self) -> Space:
        return Space(self.sketches, embedded=self.embedded)

    def vectors(self, places: Places) -> Vectors:
        return self.space.vectors([self.sketches[place] for place in places.tolist()])


def group_by_question(connection: Connection, looks: Sequence[Look], embeddings: str | None) -> dict[int, Questions]:
    """Fill drift_groups from drift_asked, and set each look's `grouping`. Gives the grouped looks' questions."""
    by_number = {look.comparison.look: look for look in looks}
    asked = connection.execute("FROM drift_asked ORDER BY look, question, intent").fetchall()
    known = _Sketches(connection)
    grouped, rows = {}, []
    for number, own in groupby(asked, itemgetter(0)):
        look, every = by_number[number], list(own)
        recorded = [row for row in every if row[2]]
        baseline, window = (sum(row[side] for row in recorded) > sum(row[side] for row in every) / 2 for side in (3, 4))
        if not (baseline and window):
            unread = any(row[2] == 0 and row[4] for row in every)
            look.ungrouped = "baseline" if window else "unread" if unread else "window"
            continue
        _, intents, ids, n0, n1 = zip(*recorded, strict=True)
        sketches = known.embedded(ids, embeddings) if embeddings else None
        look.grouping = "embeddings" if sketches else "words"
        questions = Questions(list(ids), sketches or known.words(ids), bool(sketches), np.array(n0), np.array(n1))
        size = _GROUP_SIZE * (2 if look.comparison.accumulated else 1)
        for intent, places in _by_intent(intents):
            members = [ids[place] for place in places.tolist()]
            groups = _groups(questions, places, size).tolist()
            rows.append({"look": number, "intent": intent, "questions": members, "groups": groups})
        grouped[number] = questions
    load_rows(connection, "drift_groups", _GROUPS, rows)
    return grouped


def sketch_questions(connection: Connection, cells: str, embeddings: str | None) -> None:
    """Make drift_sketches: the questions of the tally rows in `cells`, without their text."""
    rows = connection.execute(
        f"SELECT question, text FROM drift_questions SEMI JOIN {cells} USING (question) WHERE text IS NOT NULL"
    ).fetchall()
    texts = [text for _, text in rows]
    words = [b64encode(one).decode() for one in sketch(texts)]
    embedded = [b64encode(one).decode() for one in sketch(texts, embeddings)] if embeddings else [None] * len(rows)
    sketches = [
        {"question": row[0], "words": own, "model": embeddings, "embedding": embedding}
        for row, own, embedding in zip(rows, words, embedded, strict=True)
    ]
    load_rows(connection, "drift_sketches", _SKETCHES, sketches)


class _Sketches:
    """The sketch of each question in drift_questions: made from its text, or as a baseline kept it."""

    def __init__(self, connection: Connection) -> None:
        rows = connection.execute(
            "SELECT question, text, words, model, embedding FROM drift_questions SEMI JOIN drift_asked USING (question)"
        ).fetchall()
        self._texts = {question: text for question, text, *_ in rows if text is not None}
        self._kept: dict[tuple[int, str | None], bytes] = {}
        self._kept |= {(row[0], None): b64decode(row[2]) for row in rows if row[2] is not None}
        self._kept |= {(row[0], row[3]): b64decode(row[4]) for row in rows if row[4] is not None}

    def words(self, ids: Sequence[int]) -> list[bytes]:
        return self._of(ids, None)

    def embedded(self, ids: Sequence[int], model: str) -> list[bytes] | None:
        """None if a baseline kept some question without this model's embedding."""
        return self._of(ids, model) if all(id in self._texts or (id, model) in self._kept for id in ids) else None

    def _of(self, ids: Sequence[int], model: str | None) -> list[bytes]:
        lacking = [id for id in ids if (id, model) not in self._kept]
        made = sketch([self._texts[id] for id in lacking], model)
        self._kept |= {(id, model): one for id, one in zip(lacking, made, strict=True)}
        return [self._kept[id, model] for id in ids]


def _by_intent(intents: Sequence[str]) -> Iterator[tuple[str, Places]]:
    for intent, places in groupby(sorted(range(len(intents)), key=intents.__getitem__), intents.__getitem__):
        yield intent, np.fromiter(places, np.intp)


def _groups(questions: Questions, places: Places, size: int) -> Places:
    """The group of each of one intent's questions: negative for one that has a group to itself."""
    baseline, window = questions.baseline[places], questions.window[places]
    usual = baseline * questions.window.sum() / questions.baseline.sum()
    burst = window >= np.maximum(_REPEATED, _BURST * usual)
    alone = (baseline + window >= _REPEATED) & (window > 0) & ~burst
    groups = -1 - np.arange(len(places))
    groups[~alone] = 1 + _cluster(questions, places[~alone], size)
    unmatched = ~np.isin(groups, groups[baseline > 0]) | (burst & (baseline == 0))
    questions.unmatched += places[unmatched].tolist()
    return groups


def _cluster(questions: Questions, places: Places, size: int) -> Places:
    """Spherical k-means, fitted on the first questions and started from the very first."""
    count = min(_MOST_GROUPS, len(places) // size)
    if count < 2:
        return np.zeros(len(places), np.intp)
    sample = questions.vectors(places[: 2 * _AT_ONCE])
    width = sample.shape[1]
    rows, columns = np.divmod(np.flatnonzero(sample != 0), max(1, width))
    values = sample[rows, columns]
    centres = sample[:count]
    for _ in range(_PASSES):
        nearest = (sample @ centres.T).argmax(axis=1)
        sums = np.bincount(nearest[rows] * width + columns, values, count * width).reshape(count, width)
        centres = (sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-9)).astype(np.float32)
    rest = (questions.vectors(places[at : at + _AT_ONCE]) for at in range(len(sample), len(places), _AT_ONCE))
    return np.concatenate([(sample @ centres.T).argmax(axis=1), *((part @ centres.T).argmax(axis=1) for part in rest)])
