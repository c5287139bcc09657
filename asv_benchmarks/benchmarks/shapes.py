"""One bag of boosting beside XGBoost, on generated tables of awkward shapes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.datasets import make_classification

from .data import Split, sized
from .frames import Model, loss


def _with_labels(X: Any, scores: Any, rng: np.random.Generator) -> tuple[Any, Any]:
    return X, (scores - np.median(scores) > rng.logistic(size=len(scores))).astype(int)


def _tall(rng: np.random.Generator) -> tuple[Any, Any]:
    X = rng.standard_normal((sized(1_250_000), 24), np.float32)
    steps = np.tanh(2 * X[:, :4]) @ [1, -0.5, 0.5, 0.3]
    return _with_labels(X, steps + np.abs(X[:, 4] + X[:, 5]) + X[:, 6] * (X[:, 7] + 0.5), rng)


def _sparse(rng: np.random.Generator) -> tuple[Any, Any]:
    """Counts of 40 words a row, from a vocabulary of 100,000."""
    n_rows, n_words = sized(60_000), 100_000
    places = np.repeat(np.arange(n_rows), 40), rng.zipf(1.1, 40 * n_rows) % n_words
    X = sparse.csr_matrix((np.ones(40 * n_rows, np.float32), places), (n_rows, n_words))
    return _with_labels(X, X @ rng.laplace(0, 0.4, n_words), rng)


def _many_classes(rng: np.random.Generator) -> tuple[Any, Any]:
    options = {"n_informative": 12, "n_classes": 30, "class_sep": 2, "random_state": 0}
    return make_classification(sized(25_000), 20, **options)


def _wide(rng: np.random.Generator) -> tuple[Any, Any]:
    options = {"n_informative": 8, "n_clusters_per_class": 4, "random_state": 0}
    return make_classification(sized(5000), 1000, **options)


SHAPES: dict[str, Callable[[np.random.Generator], tuple[Any, Any]]] = {
    "tall": _tall,
    "sparse": _sparse,
    "many classes": _many_classes,
    "wide": _wide,
}


def generate(name: str) -> Split:
    X, y = SHAPES[name](np.random.default_rng(0))
    n_train = len(y) * 4 // 5
    return Split(X[:n_train], X[n_train:], y[:n_train], y[n_train:])


class Fit:
    params = (list(SHAPES), ["one bag", "xgboost"])
    param_names = ("shape", "model")
    timeout = 600

    def setup(self, name: str, model: str) -> None:
        self.estimator, self.split = Model(model, True).estimator, generate(name)

    def time_fit(self, name: str, model: str) -> None:
        self.estimator.fit(self.split.X_train, self.split.y_train)

    def peakmem_fit(self, name: str, model: str) -> None:
        self.time_fit(name, model)

    def track_loss(self, name: str, model: str) -> float:
        self.time_fit(name, model)
        return loss(self.split.y_test, self.estimator.predict_proba(self.split.X_test))
