"""Forests on tables, beside scikit-learn's."""

import math
import pickle
from typing import Any

import joblib
import numpy as np

from ndftree import NeuralDecisionForestClassifier, NeuralDecisionTreeClassifier
from ndftree.inspection import describe

from . import data
from .peers import TABLE_PEERS, THREADS

BATCH_ROWS = data.sized(20_000)
SETS = ["digits", "generated", *data.real_tables()]
MODELS = ["ndftree", "random forest"]
ALL_MODELS = ["ndftree", *TABLE_PEERS]


def make_model(model: str, name: str, seed: int = 0) -> Any:
    """Build a model by name. Those of the topologies are ndftree with simpler splits."""
    if model in TABLE_PEERS:
        try:
            return TABLE_PEERS[model](data.CATEGORICAL.get(name, []), seed)
        except ModuleNotFoundError as error:
            raise NotImplementedError(f"{model} is not installed") from error  # asv skips it
    return NeuralDecisionForestClassifier(
        topology="auto" if model == "ndftree" else model,
        categorical_features=data.CATEGORICAL.get(name),
        n_jobs=THREADS,
        random_state=seed,
    )


class Fit:
    params = (SETS, ALL_MODELS)
    param_names = ("data", "model")
    timeout = 600

    def setup(self, name: str, model: str) -> None:
        self.split, self.model = data.table(name), make_model(model, name)

    def time_fit(self, name: str, model: str) -> None:
        self.model.fit(self.split.X_train, self.split.y_train)

    def peakmem_fit(self, name: str, model: str) -> None:
        self.model.fit(self.split.X_train, self.split.y_train)


class Fitted:
    params = (SETS, ALL_MODELS)
    param_names = ("data", "model")
    timeout = 600

    def setup(self, name: str, model: str) -> None:
        self.split = split = data.table(name)
        self.model = make_model(model, name).fit(split.X_train, split.y_train)
        self.batch = np.resize(split.X_test, (BATCH_ROWS, split.X_test.shape[1]))

    def time_predict(self, name: str, model: str) -> None:
        self.model.predict(self.batch)

    def time_predict_one_row(self, name: str, model: str) -> None:
        self.model.predict(self.batch[:1])

    def track_bytes(self, name: str, model: str) -> int:
        """Those of ndftree's file, and of the peer's pickle."""
        return describe(self.model).n_bytes if model == "ndftree" else len(pickle.dumps(self.model))

    def track_accuracy(self, name: str, model: str) -> float:
        return float(np.mean(self.model.predict(self.split.X_test) == self.split.y_test))

    def track_nodes_per_tree(self, name: str, model: str) -> float:
        counts = [tree.tree_.node_count for tree in getattr(self.model, "estimators_", [])]
        return float(np.mean(counts)) if counts else math.nan


class Threads:
    params = ((1, 2, 8, 32), MODELS)
    param_names = ("threads", "model")
    timeout = 600

    def setup(self, n_threads: int, model: str) -> None:
        if n_threads > joblib.cpu_count():
            raise NotImplementedError
        self.split = data.table("generated")
        self.model = make_model(model, "generated").set_params(n_jobs=n_threads)

    def time_fit(self, n_threads: int, model: str) -> None:
        self.model.fit(self.split.X_train, self.split.y_train)


class OneLargeTree:
    params = (1, 2)
    param_names = ("threads",)
    timeout = 600

    def setup(self, n_threads: int) -> None:
        self.split = data.generated(200_000)

    def time_fit(self, n_threads: int) -> None:
        tree = NeuralDecisionTreeClassifier(n_jobs=n_threads, random_state=0)
        tree.fit(self.split.X_train, self.split.y_train)
