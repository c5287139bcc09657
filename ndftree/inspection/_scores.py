"""How well a model's predictions match the targets of some rows.

The commands, `compare` and the report all score through `Outcomes`, which pair one output's true
values with its predictions. *Guessing* is the best that can be done without the columns: it gives
every row the classes' shares among the scored rows, or their mean.
"""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn import metrics
from sklearn.base import is_regressor

from .._input._columns import is_missing
from .._input._targets import as_targets, as_weights, read_weights, split_outputs
from .._model import Numbers
from .._utils._typing import Array
from ._text import some_of

# A score is None where the rows leave it undefined.
Scores = dict[str, float | None]

_N_BINS = 10
_INTERVAL = [0.05, 0.95]


@dataclass(frozen=True, eq=False)
class Outcomes(ABC):
    """One output's true values and predictions, on rows whose weights are above 0."""

    truth: Array
    predicted: Array
    weights: Array

    @abstractmethod
    def scores(self) -> Scores: ...

    @abstractmethod
    def guessing(self) -> Self:
        """Return the outcomes of a guess that is the same for every row."""

    @abstractmethod
    def losses(self) -> Array:
        """Return each row's log loss, or its squared error."""

    @abstractmethod
    def forecasts(self) -> tuple[Array, Array]:
        """Return what is predicted of each row and what came true. Their means should agree."""

    def mean(self, values: Array) -> float:
        return float(np.average(values, weights=self.weights))

    def quantiles(self, values: Array, levels: Array | float) -> Array:
        order = np.argsort(values)
        reached = self.weights[order].cumsum()
        return values[order[np.searchsorted(reached, reached[-1] * levels)]]

    def calibration(self) -> tuple[Array, Array, Array]:
        """Cut the rows into tenths by their forecasts. Return the two means and share of each."""
        expected, actual = self.forecasts()
        edges = self.quantiles(expected, np.arange(1, _N_BINS) / _N_BINS)
        bins = np.unique(np.searchsorted(edges, expected), return_inverse=True)[1]
        sizes = np.bincount(bins, self.weights)
        return (
            np.bincount(bins, self.weights * expected) / sizes,
            np.bincount(bins, self.weights * actual) / sizes,
            sizes / sizes.sum(),
        )


@dataclass(frozen=True, eq=False)
class ClassOutcomes(Outcomes):
    """`truth` has positions in `labels`, and `predicted` a probability for each of those."""

    # The model's classes, and then any others that the rows have.
    labels: list[Any]

    @cached_property
    def shares(self) -> Array:
        return np.bincount(self.truth, self.weights, len(self.labels)) / self.weights.sum()

    @cached_property
    def chosen(self) -> Array:
        return self.predicted.argmax(axis=1)

    @property
    def positive(self) -> int | None:
        """Of two classes, the one to be found."""
        return rarer_class(self.shares)

    def confusion(self) -> Array:
        counts = np.zeros((len(self.labels), len(self.labels)))
        np.add.at(counts, (self.truth, self.chosen), self.weights)
        return counts

    @cached_property
    def by_class(self) -> dict[int, Scores]:
        """The scores of each class that occurs, against all the others. Its accuracy is recall."""
        confusion, found = self.confusion(), {}
        for place in np.flatnonzero(self.shares).tolist():
            is_member, n_hits = self.truth == place, confusion[place, place]
            n_chosen = confusion[:, place].sum()
            scores: Scores = {
                "rows": int(is_member.sum()),
                "accuracy": float(n_hits / confusion[place].sum()),
                "precision": float(n_hits / n_chosen) if n_chosen else None,
            }
            for name, metric in (
                ("roc_auc", metrics.roc_auc_score),
                ("average_precision", metrics.average_precision_score),
            ):
                scores[name] = None
                if not is_member.all():
                    ranking = self.predicted[:, place]
                    scores[name] = float(metric(is_member, ranking, sample_weight=self.weights))
            found[place] = scores
        return found

    def scores(self) -> Scores:
        every = list(self.by_class.values())
        ranked = every if self.positive is None else [self.by_class.get(self.positive, {})]
        expected, actual, shares = self.calibration()
        # Only the true class's probability counts, which spares a table of rows by classes.
        log_loss = metrics.log_loss(
            np.ones(len(self.truth)), self._of_truth, sample_weight=self.weights, labels=[0, 1]
        )
        return {
            "roc_auc": mean_score(ranked, "roc_auc"),
            "average_precision": mean_score(ranked, "average_precision"),
            "log_loss": float(log_loss),
            "calibration_error": float(shares @ np.abs(expected - actual)),
            "accuracy": self.mean(self.chosen == self.truth),
            "class_average": mean_score(every, "accuracy"),
        }

    @property
    def _of_truth(self) -> Array:
        return self.predicted[np.arange(len(self.truth)), self.truth].clip(0, 1)

    def guessing(self) -> Self:
        return replace(self, predicted=np.broadcast_to(self.shares, self.predicted.shape))

    def losses(self) -> Array:
        return -np.log(self._of_truth.clip(np.finfo(float).eps))

    def forecasts(self) -> tuple[Array, Array]:
        """The probability is that of the positive class, or with more classes the chosen one."""
        if self.positive is None:
            return self.predicted.max(axis=1), self.truth == self.chosen
        return self.predicted[:, self.positive], self.truth == self.positive


@dataclass(frozen=True, eq=False)
class NumberOutcomes(Outcomes):
    # Whether each row lies in its 90% interval, if the model has intervals.
    is_covered: Array | None = None
    # The quantile that the model predicts in place of the mean, if any.
    level: float | None = None

    def scores(self) -> Scores:
        def measure(metric: Any, **options: Any) -> float:
            return float(metric(self.truth, self.predicted, sample_weight=self.weights, **options))

        scores: Scores = {
            "rmse": measure(metrics.root_mean_squared_error),
            "mae": measure(metrics.mean_absolute_error),
            "r2": measure(metrics.r2_score) if np.ptp(self.truth) else None,
        }
        if self.level:
            scores["pinball_loss"] = measure(metrics.mean_pinball_loss, alpha=self.level)
        elif are_mostly_zeros(self.truth):
            is_defined = self.predicted.min() > 0
            scores["poisson_deviance"] = (
                measure(metrics.mean_poisson_deviance) if is_defined else None
            )
        scores["predicted_total"] = float(self.weights @ self.predicted)
        scores["actual_total"] = float(self.weights @ self.truth)
        if self.is_covered is not None:
            scores["coverage"] = self.mean(self.is_covered)
        return scores

    def guessing(self) -> Self:
        guess = self.quantiles(self.truth, self.level) if self.level else self.mean(self.truth)
        return replace(self, predicted=np.full(len(self.truth), guess), is_covered=None)

    def losses(self) -> Array:
        return (self.predicted - self.truth) ** 2

    def forecasts(self) -> tuple[Array, Array]:
        return self.predicted, self.truth


def rarer_class(shares: Array) -> int | None:
    """Return the place of the rarer of two classes, or None if there are not two."""
    return int(shares[1] <= shares[0]) if len(shares) == 2 else None


def are_mostly_zeros(values: Array) -> bool:
    """Whether numbers are mostly 0 and never less, so that their squared error says little."""
    return bool(values.min() == 0 and 0 < np.count_nonzero(values) < len(values) / 2)


def mean_score(several: list[Scores], name: str) -> float | None:
    """Return the mean of a score over classes or outputs, or None if one of them lacks it."""
    known = [value for scores in several if (value := scores.get(name)) is not None]
    return float(np.mean(known)) if len(known) == len(several) else None


def predict_for_scores(model: Any, X: Any) -> list[Array]:
    """Return a table for each output: probabilities, or a prediction and its interval if any."""
    if not is_regressor(model):
        shares = model.predict_proba(X)
        return shares if isinstance(shares, list) else [shares]
    predicted = model.predict(X)
    columns = predicted.reshape(len(predicted), -1, 1)
    if hasattr(model, "predict_quantiles"):
        with suppress(ValueError):  # a converted or compressed model may have none
            ends = model.predict_quantiles(X, _INTERVAL)
            columns = np.dstack([columns, ends.reshape(len(predicted), -1, 2)])
    return list(columns.transpose(1, 0, 2))


def pair_outcomes(model: Any, predictions: list[Array], y: Any, weights: Any) -> list[Outcomes]:
    """Return each output's outcomes, given what `predict_for_scores` returned."""
    n_rows, n_outputs = len(predictions[0]), len(predictions)
    kept = read_weights(weights, n_rows) > 0
    # The totals need the weights on their own scale, such as years of exposure.
    weights = np.broadcast_to(1.0 if weights is None else as_weights(weights), n_rows)[kept]
    tables = [np.asarray(table[kept], float) for table in predictions]
    if is_regressor(model):
        truths = true_numbers(y, n_rows, n_outputs)[kept].T
        level = model.quantile if getattr(model, "loss", None) == "quantile" else None
        return [_pair_numbers(*pair, weights, level) for pair in zip(truths, tables, strict=True)]
    classes = model.classes_ if n_outputs > 1 else [model.classes_]
    labels = [column[kept] for column in true_labels(y, n_rows, n_outputs)]
    return [_pair_labels(*output, weights) for output in zip(labels, tables, classes, strict=True)]


def _pair_numbers(truth: Array, table: Array, weights: Array, level: float | None) -> Outcomes:
    is_covered = (table[:, 1] <= truth) & (truth <= table[:, 2]) if table.shape[1] > 1 else None
    return NumberOutcomes(truth, table[:, 0], weights, is_covered, level)


def _pair_labels(labels: Array, shares: Array, classes: Array, weights: Array) -> Outcomes:
    places = {label: place for place, label in enumerate(classes.tolist())}
    truth = np.array([places.setdefault(label, len(places)) for label in labels.tolist()])
    strange = list(places)[len(classes) :]
    if any(map(is_missing, strange)):
        raise ValueError("y has missing labels. Leave out those rows.")
    if truth.min() >= len(classes):
        raise ValueError(
            f"There are only labels that the model does not know: {_listed(strange)}, where it has "
            f"{_listed(classes.tolist())}."
        )
    return ClassOutcomes(truth, np.pad(shares, [(0, 0), (0, len(strange))]), weights, list(places))


def _listed(labels: list[Any]) -> str:
    return some_of(sorted(map(repr, labels)), 5)


def true_numbers(y: Any, n_rows: int, n_outputs: int) -> Array:
    """Return the numbers of y, with a column for each output."""
    return Numbers.read(y, n_rows, Numbers(n_outputs))[1]


def true_labels(y: Any, n_rows: int, n_outputs: int) -> list[Array]:
    """Return the labels of each output of y."""
    columns = [as_targets(column).ravel() for column in split_outputs(y)]
    if len(columns) != n_outputs:
        raise ValueError(f"y has {len(columns)} output(s), but the model has {n_outputs}.")
    if len(columns[0]) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {len(columns[0])} labels.")
    return columns
