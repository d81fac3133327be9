"""Which tools the runs with the most similar questions used."""

import numpy as np

from otel_toolcheck.drift.vectors import Vectors

_TEMPERATURE = 0.05  # a run weighs e times less for each such step down in cosine
_PRIOR_RUNS = 2
_LEAST_WORD_WEIGHT = 0.05
_PARTS = 7
_CALIBRATION_RUNS = 400  # of each part
_FLAGGED = 0.01
_NEVER_UNUSUAL = 0.05  # a share of similar runs


class Neighbours:
    """Past runs: a row of `questions` for each, and a row of `uses` with a 1 for each tool that it used."""

    def __init__(self, questions: Vectors, uses: Vectors, *, embedded: bool) -> None:
        self._uses = uses
        self._word_weights = None if embedded else _word_weights(questions, uses)
        self._questions = self._weighted(questions)

    def cosines(self, questions: Vectors) -> Vectors:
        """A row for each of these questions, and a column for each past run."""
        return self._weighted(questions) @ self._questions.T

    def shares(self, cosines: Vectors) -> Vectors:
        """For each question, the share of similar runs that use each tool. It is 1 if no run is like it at all."""
        likest = cosines.max(axis=1, keepdims=True)
        weights = np.exp((cosines - likest) / _TEMPERATURE)
        return np.where(likest > 0, weights @ self._uses / weights.sum(axis=1, keepdims=True), 1)

    def _weighted(self, questions: Vectors) -> Vectors:
        if self._word_weights is None:
            return questions
        weighted = questions * self._word_weights
        weighted /= np.maximum(np.linalg.norm(weighted, axis=1, keepdims=True), 1e-9)
        return weighted


def unusual_below(questions: Vectors, uses: Vectors, *, embedded: bool) -> float:
    """The share that the rarest tool of 1% of these runs falls below. They are in order of time.

    Each part of them is scored against the other parts, so that a burst of one question cannot vouch for itself.
    """
    scores, every = [], np.arange(len(uses))
    for part in np.array_split(every, _PARTS):
        rest, scored = np.setdiff1d(every, part), part[:: 1 + len(part) // _CALIBRATION_RUNS]
        others = Neighbours(questions[rest], uses[rest], embedded=embedded)
        counted = (uses[scored] > 0) & uses[rest].any(axis=0)
        scores.append(np.where(counted, others.shares(others.cosines(questions[scored])), 1).min(axis=1, initial=1))
    return min(_NEVER_UNUSUAL, float(np.quantile(np.concatenate(scores), _FLAGGED)))


def _word_weights(questions: Vectors, uses: Vectors) -> Vectors:
    """A word weighs by how far the tools of its runs diverge from those of all runs: "flight" much, "please" little."""
    has_word, usual = (questions > 0).astype(np.float32), uses.mean(axis=0) + 1e-6
    given = (has_word.T @ uses + _PRIOR_RUNS * usual) / (has_word.sum(axis=0)[:, None] + _PRIOR_RUNS)
    divergence = (given * np.log(given / usual) - given + usual).sum(axis=1)
    return np.asarray(np.sqrt(np.maximum(divergence, _LEAST_WORD_WEIGHT**2)), np.float32)
