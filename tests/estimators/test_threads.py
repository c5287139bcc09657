"""Threads and processes."""

import ctypes.util
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from helpers import (
    assert_same_trees,
    boosting,
    boosting_regressor,
    diagonal,
    forest,
    forest_regressor,
    interrupted_soon,
    needs_linux,
    noisy_classes,
    noisy_numbers,
    not_sanitized,
    on_each_instruction_set,
    outputs_of,
    run_script,
    tree,
    tree_regressor,
)
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.utils._openmp_helpers import _openmp_effective_n_threads
from threadpoolctl import threadpool_limits

from ndftree._utils import _threads
from ndftree._utils._threads import count_threads


@pytest.mark.parametrize(
    "model",
    [
        tree(),
        tree(max_node_samples=None, topology="mlp", max_depth=4),
        tree(max_leaf_nodes=20, max_node_samples=5000),
        tree(ccp_alpha=1e-3, n_draws=3),
        forest(5, bootstrap=True),
        forest(13, max_depth=5),
    ],
    ids=repr,
)
def test_the_model_is_the_same_on_any_number_of_threads(model):
    X, y = noisy_classes(7000)
    one, *others = (type(model)(**model.get_params() | {"n_jobs": n}).fit(X, y) for n in (1, 2, 3))
    for other in others:
        assert_same_trees(one, other)
        assert_array_equal(one.predict_proba(-X), other.predict_proba(-X))


@pytest.mark.parametrize(
    "model",
    [
        tree_regressor(max_node_samples=None, topology="mlp", max_depth=2),
        tree_regressor(max_leaf_nodes=12, criterion="poisson", monotonic_cst=[1, 0, 0, 0]),
        forest_regressor(3, max_depth=4),
    ],
    ids=repr,
)
def test_a_regressor_is_the_same_on_any_number_of_threads(model):
    X, y = noisy_numbers(5000)
    one, *others = (clone(model).set_params(n_jobs=n).fit(X, np.abs(y)) for n in (1, 2, 3))
    expected = one.predict(-X)
    for other in others:
        assert_same_trees(one, other)
        assert_array_equal(other.predict(-X), expected)
    assert_array_equal(*(fitted.predict_quantiles(-X[:50], 0.9) for fitted in (one, others[-1])))
    for predicted in on_each_instruction_set(lambda: one.predict(-X[:17])):
        assert_array_equal(predicted, expected[:17])


@pytest.mark.parametrize(
    ("model", "n_rows"),
    [
        (boosting(n_bags=4, max_iter=40), 600),
        (boosting_regressor(n_bags=3, loss="absolute_error", max_iter=40), 600),
        # The threads share a single bag only if it is large.
        (boosting(n_bags=1, max_iter=2), 24_000),
        (boosting_regressor(n_bags=1, max_iter=2, max_node_samples=None, max_depth=2), 24_000),
        (boosting_regressor(n_bags=1, max_iter=2, max_leaf_nodes=12, max_depth=None), 24_000),
    ],
    ids=repr,
)
def test_boosting_is_the_same_on_any_number_of_threads(model, n_rows, rng):
    X, y = noisy_classes(n_rows, 12)
    X[::7, 1], X[:, 2] = np.nan, 20 * y + rng.integers(50, size=n_rows)
    model = clone(model).set_params(categorical_features=[2])
    one, *others = (clone(model).set_params(n_jobs=n).fit(X, y) for n in (1, 2, 3))
    expected = outputs_of(one, X[:600])
    for other in others:
        assert_same_trees(one, other)
        assert_array_equal(outputs_of(other, X[:600]), expected)
        for curves in zip(one.validation_score_, other.validation_score_, strict=True):
            assert_array_equal(*curves)
    for predicted in on_each_instruction_set(lambda: outputs_of(one, X[:17])):
        assert_array_equal(predicted, expected[:17])


@pytest.mark.parametrize("model", [forest(8, leaf_smoothing=1.0), boosting(max_iter=8)], ids=repr)
def test_a_row_gets_the_same_prediction_in_any_company(model, rng):
    X, y = noisy_classes(1000)
    model = clone(model).fit(X[:800], y[:800])
    X = X[800:]
    X[::9, 1] = np.nan
    expected = model.predict_proba(X)
    for size in (1, 7, 16, 17):
        parts = [model.predict_proba(X[start : start + size]) for start in range(0, 200, size)]
        assert_array_equal(np.vstack(parts), expected)
    order = rng.integers(200, size=70_000)
    assert_array_equal(model.predict_proba(X[order]), expected[order])
    with ThreadPoolExecutor(4) as pool:
        by_threads = list(pool.map(model.predict_proba, [X] * 16))
    for result in by_threads + on_each_instruction_set(lambda: model.predict_proba(X)):
        assert_array_equal(result, expected)


@pytest.mark.parametrize("n_trees", [1, 2, 33, 70])
@pytest.mark.parametrize("method", ["predict", "predict_proba", "apply"])
def test_a_lone_row_walks_the_trees_as_it_does_in_a_batch(n_trees, method):
    X, y = noisy_classes(400)
    X[::7, 1] = np.nan
    ask = getattr(forest(n_trees).fit(X[:300], y[:300]), method)
    assert_array_equal([ask(row[None])[0] for row in X[300:]], ask(X[300:]))


@needs_linux
@pytest.mark.parametrize("estimator", ["ForestClassifier(4", "BoostingClassifier(max_iter=3"])
def test_fit_in_a_forked_child(estimator):
    script = f"""
        import multiprocessing, numpy as np, ndftree
        X = np.random.default_rng(0).normal(size=(5000, 4))
        def fit():
            model = ndftree.NeuralDecision{estimator}, n_jobs=2, random_state=0)
            return model.fit(X, X[:, 0] > X[:, 1]).predict_proba(-X)
        here = fit()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print((pool.apply_async(fit).get(120) == here).all())
    """
    assert run_script(script) == "True"


# Loads the system's OpenMP runtime and starts its threads, as LightGBM does.
USE_SYSTEM_OPENMP = """
runtime = ctypes.CDLL("libgomp.so.1")
runtime.GOMP_parallel(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None), None, 2, 0)
"""
USE_SKLEARN_OPENMP = """
from sklearn.ensemble import HistGradientBoostingClassifier
HistGradientBoostingClassifier(max_iter=2).fit(X, y)
"""
USE_TORCH = """
import torch
torch.set_num_threads(2)
torch.ones(10**6).exp().sum()
"""


def in_forked_child(parent, child):
    """Run one script, fork, and return the `result` of another. Only that one imports ndftree."""
    script = f"""
        import ctypes, multiprocessing, os, sys, numpy as np
        X = np.random.default_rng(0).normal(size=(3000, 4))
        y = X[:, 0] > X[:, 1]
        exec({parent!r})
        assert "ndftree" not in sys.modules
        def work():
            exec({textwrap.dedent(child)!r}, globals())
            return result
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply_async(work).get(200))
    """
    return run_script(script, OMP_NUM_THREADS="2")


@needs_linux
@pytest.mark.parametrize(
    "parent", [USE_SYSTEM_OPENMP, USE_SKLEARN_OPENMP, USE_TORCH], ids=["system", "sklearn", "torch"]
)
def test_a_forked_child_is_first_to_import_after_its_parent_used_openmp(parent):
    if parent is USE_TORCH:
        pytest.importorskip("torch")
    if parent is USE_SYSTEM_OPENMP and not ctypes.util.find_library("gomp"):
        pytest.skip("the system has no GNU OpenMP")
    child = """
        import ndftree
        forest = ndftree.NeuralDecisionForestClassifier(4, random_state=0).fit(X, y)
        models = [
            forest,
            ndftree.NeuralDecisionBoostingClassifier(max_iter=20, random_state=0).fit(X, y),
            ndftree.SoftDecisionForestClassifier(random_state=0).fit(X[:200], y[:200]),
            ndftree.refine(forest, X[:100], y[:100]),
            ndftree.compress(forest, X[:300], y[:300], max_bytes=3000),
        ]
        result = min(model.score(X, y) for model in models)
    """
    assert float(in_forked_child(parent, child)) > 0.9


@needs_linux
def test_a_forked_child_loads_a_backbone_after_its_parent_used_torch(tmp_path):
    transformers = pytest.importorskip("transformers")
    # Weights this large are converted from half precision on PyTorch's threads.
    sizes = {"embedding_size": 4, "hidden_sizes": [128], "depths": [1], "layer_type": "basic"}
    transformers.ResNetModel(transformers.ResNetConfig(**sizes)).half().save_pretrained(tmp_path)
    child = f"""
        import ndftree
        image = np.arange(400.0).reshape(20, 20)
        model = ndftree.NeuralDecisionForestSegmenter(backbone={str(tmp_path)!r}, random_state=0)
        result = model.fit(image, image > 99).score(image, image > 99)
    """
    assert float(in_forked_child(USE_TORCH, child)) > 0.9


@needs_linux
def test_a_forked_child_starts_threads_of_its_own():
    script = """
        import multiprocessing, os, numpy as np, ndftree
        X = np.random.default_rng(0).normal(size=(50000, 4))
        model = ndftree.NeuralDecisionForestClassifier(2, max_depth=3, n_jobs=2).fit(X, X[:, 0] > 0)
        def count_new_threads():
            before = len(os.listdir("/proc/self/task"))
            model.predict(X)
            return len(os.listdir("/proc/self/task")) - before
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply_async(count_new_threads).get(120))
    """
    assert run_script(script) == "1"


def test_the_default_obeys_threadpoolctl_and_the_cpu_quota(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(_threads, "_usable_cpus", lambda: 4)
    with threadpool_limits(1, "openmp"):
        assert [count_threads(n) for n in (None, -1, -5, 3)] == [1, 1, 1, 3]
    with threadpool_limits(16, "openmp"):
        assert [count_threads(n) for n in (None, -1, -2)] == [4, 4, 3]


def test_the_default_obeys_the_environment():
    script = "from ndftree._utils._threads import count_threads; print(count_threads(None))"
    assert run_script(script, OMP_NUM_THREADS="3") == "3"
    assert run_script(script, LOKY_MAX_CPU_COUNT="1") == "1"


@needs_linux
def test_a_limit_of_one_starts_no_thread():
    script = """
        import os, numpy as np, ndftree, threadpoolctl
        X = np.random.default_rng(0).normal(size=(50000, 8))
        model = ndftree.NeuralDecisionForestClassifier(2, max_depth=3, n_jobs=1).fit(X, X[:, 0] > 0)
        with threadpoolctl.threadpool_limits(1):
            before = set(os.listdir("/proc/self/task"))
            model.set_params(n_jobs=None).predict(X)
            print(len(set(os.listdir("/proc/self/task")) - before))
    """
    assert run_script(script) == "0"


def here_and_in_a_thread(count):
    with ThreadPoolExecutor(1) as executor:
        return count(), executor.submit(count).result()


def test_joblib_sets_the_default_in_the_same_threads_as_for_a_random_forest():
    usual = count_threads(None)
    with joblib.parallel_config(n_jobs=usual + 1):
        assert here_and_in_a_thread(lambda: joblib.effective_n_jobs(None)) == (usual + 1, 1)
        assert here_and_in_a_thread(lambda: count_threads(None)) == (usual + 1, usual)
        assert (count_threads(1), count_threads(-1)) == (1, usual)


def test_threadpool_limits_reach_the_same_threads_as_for_histogram_boosting(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "4")  # or the two would count processors differently
    with threadpool_limits(1):
        ours = here_and_in_a_thread(lambda: count_threads(None))
        assert ours == here_and_in_a_thread(_openmp_effective_n_threads)
    assert ours[0] == 1


def test_a_grid_search_shares_the_processors(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    search = GridSearchCV(
        forest(2), {"l1": [0.1]}, scoring=lambda model, X, y: count_threads(None), cv=2, n_jobs=2
    )
    assert search.fit(*diagonal()).best_score_ <= max(1, _threads._usable_cpus() // 2)


@pytest.mark.parametrize("make", [tree, forest])
@pytest.mark.parametrize("endless", ["n_steps", "n_draws"])
def test_ctrl_c_stops_a_fit_that_would_never_end(make, endless):
    X, y = noisy_classes(3000)
    model = make(max_depth=2).fit(X, y)
    before = model.predict_proba(X)
    with interrupted_soon():
        model.set_params(**{endless: 10**9}).fit(X[:, :3], y)
    assert_array_equal(model.predict_proba(X), before)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("ndftree")]


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("endless", [{"n_steps": 10**9}, {"max_iter": 10**7}], ids=str)
def test_ctrl_c_stops_boosting(endless, n_jobs):
    X, y = noisy_classes(600)
    model = boosting(max_iter=3, n_iter_no_change=10**7, n_jobs=n_jobs).fit(X, y)
    before = model.predict_proba(X)
    with interrupted_soon():
        model.set_params(**endless).fit(X[:, :7], y)
    assert_array_equal(model.predict_proba(X), before)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("ndftree")]


@needs_linux
@not_sanitized
def test_a_failed_allocation_is_a_memory_error():
    script = """
        import resource, numpy as np, ndftree
        X = np.random.default_rng(0).normal(size=(3000, 20))
        y = X[:, 0] * X[:, 1] > 0
        model = ndftree.NeuralDecisionForestClassifier(4, weight_price=None, n_jobs=2).fit(X, y)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**30, used + 2**30))
        for n_estimators in (1, 4):
            try:
                model.set_params(n_estimators=n_estimators, n_hidden_units=10**7).fit(X, y)
            except MemoryError:
                print(model.score(X, y) > 0.9)
    """
    assert run_script(script).split() == ["True", "True"]


@pytest.mark.parametrize("imports", ["torch, ndftree", "ndftree, torch"])
def test_torch_in_either_order(imports):
    pytest.importorskip("torch")
    script = f"""
        import {imports}
        X = torch.randn(5000, 50) @ torch.eye(50)
        y = (X[:, 0] > 0).numpy()
        model = ndftree.NeuralDecisionForestClassifier(4, n_jobs=2).fit(X.numpy(), y)
        print(model.score((X @ torch.eye(50)).numpy(), y) > 0.99)
    """
    assert run_script(script) == "True"
