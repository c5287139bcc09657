"""Lets a scorer of scikit-learn judge a bag by the scores that it keeps for its held-out rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from ..._input._frames import take_rows
from ..._model import Link, Task
from ..._utils._typing import Array, TableLike
from .._training_set import GivenRows


@dataclass(frozen=True)
class Scoring:
    """A scorer, and the rows that it judges: the validation rows, or else the training rows."""

    scorer: Callable[..., float]
    task: Task
    link: Link
    rows: GivenRows


class ScoreCurve:
    """The scorer's values for one bag. `held` are its encoded rows, in order, or None for all."""

    def __init__(self, scoring: Scoring, held: Array | None) -> None:
        X, targets, weights, positions = scoring.rows
        held = np.arange(positions.max() + 1) if held is None else held
        rows = np.flatnonzero(np.isin(positions, held))
        self.scoring, self.places = scoring, np.searchsorted(held, positions[rows])
        self.X = take_rows(X, rows)
        self.y = scoring.task.decode(targets[rows])
        self.options = {} if weights is None else {"sample_weight": weights[rows]}
        self.values: dict[int, float] = {}
        self.best_round, self._best = 0, (-math.inf, -math.inf)

    def add(self, n_rounds: int, scores: Array, loss: float) -> None:
        if n_rounds == 0 or n_rounds in self.values:
            return
        self.values[n_rounds] = value = self._score(scores[self.places])
        # A score such as accuracy can stay level for long, while the model learns.
        if (value, -loss) > self._best:
            self.best_round, self._best = n_rounds, (value, -loss)

    def at(self, rounds: Array) -> Array:
        return np.interp(rounds, list(self.values), list(self.values.values()))

    def _score(self, scores: Array) -> float:
        kind = _KnownClasses if self.scoring.task.classes else _KnownNumbers
        stand_in = kind(self.scoring, self.X, scores)
        value = self.scoring.scorer(stand_in, self.X, self.y, **self.options)
        if not (isinstance(value, Real) and math.isfinite(value)):
            raise ValueError(
                f"scoring must give one finite number, but it gave {value!r:.60} for the "
                f"{len(self.y):,} rows that a bag stops on. They may lack a class."
            )
        return float(value)


@dataclass(eq=False, repr=False)
class _KnownAnswers(BaseEstimator):
    """Answers as the bag would, without running its trees again."""

    scoring: Scoring
    X: TableLike
    scores: Array

    def _scores_of(self, X: TableLike) -> Array:
        if X is not self.X:
            raise ValueError("During a fit, scoring can only predict the very X that it is given.")
        return self.scores

    def predict(self, X: TableLike) -> Array:
        return self.scoring.task.decode(self.scoring.link(self._scores_of(X)))


class _KnownNumbers(RegressorMixin, _KnownAnswers):
    pass


class _KnownClasses(ClassifierMixin, _KnownAnswers):
    @property
    def classes_(self) -> Any:
        return self.scoring.task.classes[0]

    def predict_proba(self, X: TableLike) -> Array:
        return self.scoring.link(self._scores_of(X))

    def decision_function(self, X: TableLike) -> Array:
        scores = self._scores_of(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores
