"""Forests on tables, beside scikit-learn's."""

from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from ndftree import NeuralDecisionForestClassifier, NeuralDecisionTreeClassifier

from . import data

THREADS = 2
BATCH_ROWS = 20_000
SETS = ["digits", "generated", *data.real_tables()]
MODELS = ["ndftree", "random forest"]


def make_model(model: str, name: str, seed: int = 0) -> Any:
    """Build a model by name. Those of the topologies are ndftree with simpler splits."""
    if model == "random forest":
        return RandomForestClassifier(n_jobs=THREADS, random_state=seed)
    return NeuralDecisionForestClassifier(
        topology="auto" if model == "ndftree" else model,
        categorical_features=data.CATEGORICAL.get(name),
        n_jobs=THREADS,
        random_state=seed,
    )


class Fit:
    params = (SETS, MODELS)
    param_names = ("data", "model")
    timeout = 600

    def setup(self, name: str, model: str) -> None:
        self.split, self.model = data.table(name), make_model(model, name)

    def time_fit(self, name: str, model: str) -> None:
        self.model.fit(self.split.X_train, self.split.y_train)

    def peakmem_fit(self, name: str, model: str) -> None:
        self.model.fit(self.split.X_train, self.split.y_train)


class Fitted:
    params = (SETS, MODELS)
    param_names = ("data", "model")
    timeout = 600

    def setup(self, name: str, model: str) -> None:
        self.split = split = data.table(name)
        self.model = make_model(model, name).fit(split.X_train, split.y_train)
        self.batch = np.resize(split.X_test, (BATCH_ROWS, split.X_test.shape[1]))

    def time_predict(self, name: str, model: str) -> None:
        self.model.predict(self.batch)

    def track_accuracy(self, name: str, model: str) -> float:
        return self.model.score(self.split.X_test, self.split.y_test)

    def track_nodes_per_tree(self, name: str, model: str) -> float:
        return float(np.mean([tree.tree_.node_count for tree in self.model.estimators_]))


class OneLargeTree:
    params = (1, 2)
    param_names = ("threads",)
    timeout = 600

    def setup(self, n_threads: int) -> None:
        self.split = data.generated(200_000)

    def time_fit(self, n_threads: int) -> None:
        tree = NeuralDecisionTreeClassifier(n_jobs=n_threads, random_state=0)
        tree.fit(self.split.X_train, self.split.y_train)
