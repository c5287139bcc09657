"""Soft forests, and an epoch of the compiled one beside the same epoch in PyTorch."""

import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ndftree import SoftDecisionForestClassifier

from . import data
from .features import require
from .peers import THREADS
from .tables import BATCH_ROWS, SETS

# The hidden layers, the number of trees and their depth.
SHAPES = {"linear": ((), 10, 5), "one layer": ((128,), 16, 7), "two layers": ((256, 256), 8, 4)}
_BATCH_SIZE = 128
_N_EPOCHS = 3


def compiled_epochs(shape: str, split: data.Split) -> Callable[[], object]:
    layers, n_trees, depth = SHAPES[shape]
    model = SoftDecisionForestClassifier(
        n_trees,
        leaf_update="fixed_point",
        depth=depth,
        hidden_layer_sizes=layers,
        max_iter=_N_EPOCHS,
        n_jobs=THREADS,
    )
    return lambda: model.fit(split.X_train, split.y_train)


def torch_epochs(shape: str, split: data.Split) -> Callable[[], object]:
    import torch

    from ndftree.torch import SoftDecisionForest

    torch.set_num_threads(THREADS)
    layers, n_trees, depth = SHAPES[shape]
    X, y = torch.tensor(split.X_train), torch.tensor(split.y_train)
    body, width = torch.nn.Sequential(), X.shape[1]
    for size in layers:
        body, width = body.extend([torch.nn.Linear(width, size), torch.nn.ReLU()]), size
    head = SoftDecisionForest(
        width, int(y.max()) + 1, n_estimators=n_trees, depth=depth, max_features=0.5
    )
    optimizer = torch.optim.AdamW([*body.parameters(), *head.parameters()], fused=True)

    def run() -> None:
        for _ in range(_N_EPOCHS):
            batches = torch.randperm(len(y)).split(_BATCH_SIZE)
            for rows in batches:
                optimizer.zero_grad()
                torch.nn.functional.nll_loss(head(body(X[rows])), y[rows]).backward()
                optimizer.step()
            head.update_leaves((body(X[rows]), y[rows]) for rows in batches)

    return run


class Epochs:
    """Three epochs, each with a leaf update. The compiled time includes the rest of `fit`."""

    params = (list(SHAPES), ["compiled", "torch"])
    param_names = ("shape", "implementation")

    def setup(self, shape: str, implementation: str) -> None:
        make = compiled_epochs if implementation == "compiled" else torch_epochs
        try:
            self.run = make(shape, data.table("generated"))
        except ModuleNotFoundError:
            raise NotImplementedError from None

    def time_epochs(self, shape: str, implementation: str) -> None:
        self.run()


class Fitted:
    params = (SETS,)
    param_names = ("data",)
    timeout = 1800

    def setup_cache(self) -> dict[str, Any]:
        models = {}
        for name in SETS:
            split = data.table(name)
            models[name] = SoftDecisionForestClassifier(
                categorical_features=data.CATEGORICAL.get(name), n_jobs=THREADS, random_state=0
            ).fit(split.X_train, split.y_train)
        return models

    def setup(self, models: dict[str, Any], name: str) -> None:
        self.split, self.model = data.table(name), models[name]
        self.batch = np.resize(self.split.X_test, (BATCH_ROWS, self.split.X_test.shape[1]))

    def time_predict(self, *_: object) -> None:
        self.model.predict(self.batch)

    def track_accuracy(self, *_: object) -> float:
        return self.model.score(self.split.X_test, self.split.y_test)


class Rate:
    """The arithmetic of one thread's training, as a share of what it does in a large `sgemm`."""

    params = (["deep", "smooth", "wide", "fine"],)
    param_names = ("network",)

    def setup(self, network: str) -> None:
        require("ndftree:SoftDecisionForestRegressor")
        split = data.generated(16_000)
        learner = require("ndftree._base:learner_of")(SoftDecisionForestClassifier(max_iter=4))
        plan = learner.plan(learner.read(split.X_train, split.y_train, None, 1), 1)
        self.job = plan.jobs[f"{network} soft trees"]

    def track_share_of_sgemm(self, network: str) -> float:
        monitor = require("ndftree._core.threads._monitor:Monitor")()
        bag, descent = self.job.prepare(0, self.job.source_of(0))
        square = np.ones((1024, 1024), np.float32)
        with threadpool_limits(1):
            seconds = timeit.timeit(lambda: descent.run(monitor), number=1)
            peak = len(square) ** 3 / min(timeit.repeat(lambda: square @ square, number=1))
        n_weights = sum(weights.size for weights in (*bag.layers, bag.splits, bag.leaves))
        train, held = self.job.folds[0]
        return float(4 * n_weights * (3 * len(train) + len(held)) / seconds / peak)
