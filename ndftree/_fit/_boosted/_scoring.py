"""Lets a scorer of scikit-learn judge a bag by the scores that it keeps for its held-out rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from ..._input._frames import take_rows
from ..._model import Classes, Link, Task
from ..._utils._typing import Array, TableLike
from .._training_set import GivenRows

# Where no class has that label, they are given the rarer one under it.
_SCORERS_OF_LABEL_1 = "average_precision", "f1", "jaccard", "precision", "recall"


@dataclass(frozen=True)
class Scoring:
    """A scorer, and the rows that it judges: the validation rows, or else the training rows."""

    scorer: Callable[..., float]
    task: Task
    link: Link
    rows: GivenRows

    @classmethod
    def of(cls, scoring: Any, task: Task, link: Link, rows: GivenRows) -> "Scoring":
        """Take the parameter `scoring`."""
        if scoring is True:
            raise ValueError(
                "The model stopped on a scorer of your own, which its file does not hold. Give it "
                "again, with set_params(scoring=...)."
            )
        if scoring is None:
            scoring = "accuracy" if task.classes else "r2"
        if scoring in _SCORERS_OF_LABEL_1 and task.width == 2 and 1 not in task.classes[0].tolist():
            first_is_rarer = rows.targets.mean() > 0.5
            task = Classes([np.array([1, 0] if first_is_rarer else [0, 1])])
        return cls(get_scorer(scoring), task, link, rows)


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
        try:
            value = self.scoring.scorer(stand_in, self.X, self.y, **self.options)
        except (AttributeError, TypeError, ValueError) as error:
            raise ValueError(
                f"scoring failed on a bag's held-out rows. It must suit a {kind.role}, and take "
                f"(model, X, y), as what make_scorer returns does. It raised: {error}"
            ) from error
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
    role = "regressor"


class _KnownClasses(ClassifierMixin, _KnownAnswers):
    role = "classifier"

    @property
    def classes_(self) -> Any:
        return self.scoring.task.classes[0]

    def predict_proba(self, X: TableLike) -> Array:
        return self.scoring.link(self._scores_of(X))

    def decision_function(self, X: TableLike) -> Array:
        scores = self._scores_of(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores
