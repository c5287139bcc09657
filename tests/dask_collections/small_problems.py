"""Rows and boosted models that are quick to fit on Dask."""

import numpy as np

import ndftree


def numbers(n=400):
    """Rows, and two positive outputs."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 3))
    return X, 20 + X[:, :2] + X[:, 2:] + rng.normal(0, 0.3, (n, 2))


def booster(loss="log_loss", **parameters):
    make = ndftree.NeuralDecisionBoostingRegressor
    if loss == "log_loss":
        make = ndftree.NeuralDecisionBoostingClassifier
    small = {"n_bags": 3, "max_iter": 10, "max_depth": 3, "learning_rate": 0.3, "random_state": 0}
    return make(loss, **small | parameters)
