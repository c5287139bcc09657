"""Small boosted models, and a table whose categories matter in pairs."""

import numpy as np
import pandas as pd

from ndftree import NeuralDecisionBoostingClassifier, NeuralDecisionBoostingRegressor

_SMALL = {"n_bags": 2, "max_iter": 6, "max_depth": 4, "learning_rate": 0.3, "random_state": 0}


def boosted(**parameters):
    return NeuralDecisionBoostingClassifier(**_SMALL | parameters)


def boosted_regressor(**parameters):
    return NeuralDecisionBoostingRegressor(**_SMALL | parameters)


def with_pairs(n=2000, seed=0):
    """The target depends on x, on 40 towns, on how common a town is, and on town with shop."""
    effects, rng = np.random.default_rng(9).normal(size=(40, 5)), np.random.default_rng(seed)
    town, shop, x = (40 * rng.random(n) ** 2).astype(int), rng.integers(4, size=n), rng.random(n)
    columns = {"x": x, "town": [f"t{number}" for number in town], "shop": 30.0 - 10 * shop}
    y = x + effects[town, 4] + 2 * effects[town, shop] + (town < 5) + 0.3 * rng.normal(size=n)
    return pd.DataFrame(columns | {"noise": rng.random(n)}), y - np.median(y)
