"""Data and checks that several test modules use."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from ndftree import (
    NeuralDecisionBoostingClassifier,
    NeuralDecisionBoostingRegressor,
    NeuralDecisionForestClassifier,
    NeuralDecisionForestRegressor,
    NeuralDecisionTreeClassifier,
    NeuralDecisionTreeRegressor,
    SoftDecisionForestClassifier,
)
from ndftree._base import model_of, read_rows, with_model
from ndftree._compression._original import Original
from ndftree._core import _kernels
from ndftree._model import BoostedBag, SumOfTrees, TreeMember

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc or forks")
needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="uses links or modes")
not_sanitized = pytest.mark.skipif(
    "asan" in os.environ.get("LD_PRELOAD", ""), reason="the sanitizer has its own allocator"
)


def compiled_parts():
    """Return the module built from _testing.pyx, which wheels leave out."""
    return pytest.importorskip("ndftree._core._testing", exc_type=ModuleNotFoundError)


def forest(n_estimators=16, **parameters):
    return NeuralDecisionForestClassifier(n_estimators, **{"random_state": 0, **parameters})


def tree(**parameters):
    return NeuralDecisionTreeClassifier(**{"random_state": 0, **parameters})


def forest_regressor(n_estimators=8, **parameters):
    return NeuralDecisionForestRegressor(n_estimators, **{"random_state": 0, **parameters})


def tree_regressor(**parameters):
    return NeuralDecisionTreeRegressor(**{"random_state": 0, **parameters})


_SMALL_BOOSTING = {"n_bags": 2, "max_iter": 30, "learning_rate": 0.2, "random_state": 0}


def boosting(**parameters):
    return NeuralDecisionBoostingClassifier(**_SMALL_BOOSTING | parameters)


def boosting_regressor(**parameters):
    return NeuralDecisionBoostingRegressor(**_SMALL_BOOSTING | parameters)


def soft(**parameters):
    parameters = {"leaf_update": "fixed_point"} | parameters
    small = {"n_estimators": 3, "hidden_layer_sizes": (32,), "learning_rate": 0.03, "max_iter": 30}
    return SoftDecisionForestClassifier(**{"random_state": 0, **small, **parameters})


@contextmanager
def interrupted_soon():
    """Press Ctrl-C shortly, and expect the block to stop for it."""
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        timer.cancel()
        timer.join()
        signal.signal(signal.SIGINT, handler)


both_models = pytest.mark.parametrize("make", [tree, forest])
every_classifier = pytest.mark.parametrize("make", [tree, forest, boosting])
both_regressors = pytest.mark.parametrize("make", [tree_regressor, forest_regressor])


def diagonal(n=200, seed=0):
    """Four normal columns, labelled by whether the first two sum to more than 0."""
    X = np.random.default_rng(seed).normal(size=(n, 4))
    return X, (X[:, 0] + X[:, 1] > 0).astype(int)


def noisy_classes(n=600, n_features=8, n_classes=4, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n)
    return rng.normal(size=(n_classes, n_features))[y] + 1.5 * rng.normal(size=(n, n_features)), y


def separable(n=1000, seed=0):
    """Eight classes that many columns tell apart together, and no few columns do."""
    rng = np.random.default_rng(seed)
    y = rng.integers(8, size=n)
    return np.random.default_rng(9).normal(size=(8, 20))[y] + rng.normal(size=(n, 20)), y


def claims(n=2000, seed=0):
    """Return policies, amounts of which a few make up most of the total, and exposures."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    amounts = (rng.random(n) < 0.1 * np.exp(0.5 * X[:, 0])) * rng.lognormal(7 + X[:, 1], 2)
    return X, amounts, rng.uniform(0.2, 1, n)


def noisy_numbers(n=300, seed=0, noise=0.3):
    """Four normal columns, and a target that slopes along two and bends along a third."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    return X, X[:, 0] + X[:, 1] + np.abs(X[:, 2]) + noise * rng.normal(size=n)


def outputs_of(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def has_soft_trees(model):
    return not all(isinstance(member, TreeMember) for member in model_of(model).members)


def trees_of(model):
    if hasattr(model, "n_iter_per_bag_"):
        return member_of(model).trees
    return [estimator.tree_ for estimator in getattr(model, "estimators_", [model])]


def member_of(model):
    (member,) = model_of(model).members
    return member


def encoder_of(model):
    return model_of(model).encoder


def features_of(model, X):
    return encoder_of(model).encode(read_rows(model, X), 1)


def with_trees(model, trees, encoder=None, **changes):
    """Return an estimator like this one, with other trees and other fields in its member."""
    member = member_of(model)
    if isinstance(member, SumOfTrees):
        member = replace(member, bags=[BoostedBag(list(trees))], origin=None)
    else:
        member = member.with_trees(trees)
    return with_model(model, model_of(model).with_member(replace(member, **changes), encoder))


def original_of(model, X, y):
    """Return what `compress` starts from."""
    return Original.read(model, X, y, None, None, None, 1)


def assert_same_trees(model, other):
    for ours, theirs in zip(trees_of(model), trees_of(other), strict=True):
        assert ours.smoothing == theirs.smoothing
        for name, array in ours._arrays.items():
            np.testing.assert_array_equal(array, theirs._arrays[name], err_msg=name)


def assert_same_splits(model, other):
    for ours, theirs in zip(trees_of(model), trees_of(other), strict=True):
        for name, array in ours._arrays.items():
            if not name.startswith("leaf_"):
                np.testing.assert_array_equal(array, theirs._arrays[name], err_msg=name)


def on_each_instruction_set(call):
    before, results = _kernels.instruction_set(), []
    try:
        for name in _kernels.supported_instruction_sets():
            _kernels.use_instruction_set(name)
            results.append(call())
    finally:
        _kernels.use_instruction_set(before)
    return results


def run_script(script, **environment):
    """Run Python in a new process, and return what it printed."""
    inherited = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    result = subprocess.run(
        [sys.executable, "-P", "-c", textwrap.dedent(script)],
        env=inherited | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()
