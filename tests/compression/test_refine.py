"""Joint training of grown trees."""

import copy
from itertools import pairwise

import c_programs
import numpy as np
import pytest
from helpers import (
    assert_same_trees,
    diagonal,
    features_of,
    forest,
    interrupted_soon,
    noisy_classes,
    soft,
    tree,
    trees_of,
    with_trees,
)
from numpy.testing import assert_allclose, assert_array_equal
from pictures import scenes, segmenter
from scipy import sparse
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from stored_models import as_frame, draw_numbers, labels_of

import ndftree
from ndftree._compression._distillation import Dataset
from ndftree._compression._grown import _compressor
from ndftree._compression._trees._joint import SoftenedTree
from ndftree._compression._trees._splits import SplitAlgebra
from ndftree._core._source import DenseSource
from ndftree._core.joint._trainer import train_batch
from ndftree._format._files import to_bytes
from ndftree._view import TreeView

SHAPE = ("kinds", "threshold_inputs", "network_widths", "network_inputs")


def dataset_of(model, X, y):
    source = features_of(model, X)
    return Dataset(source, y, np.ones(len(y)), len(model.classes_))


def network_logits(widths, weights, values):
    widths = [*widths[widths > 0], 1]
    for n_inputs, n_units in pairwise(widths):
        matrix, biases, weights = np.split(weights, [n_inputs * n_units, (n_inputs + 1) * n_units])
        logits = values @ matrix.reshape(n_units, n_inputs).T + biases
        values = expit(logits)
    return logits[:, 0]


def reach_of(soft_tree, weights, X, sharpness):
    """Each sample's chance of each leaf, node by node."""
    splits, right = soft_tree.splits, soft_tree.splits.tree.children_right
    reach = np.ones((len(X), len(right)))
    for split, node in enumerate(splits.nodes):
        slots = splits.split_of_input == split
        values = (X[:, splits.inputs[slots]] - soft_tree.means[slots]) * soft_tree.factors[slots]
        logits = network_logits(
            splits.widths[split], weights[splits.split_of_weight == split], values
        )
        reach[:, node + 1] = reach[:, node] * expit(sharpness * logits)
        reach[:, right[node]] = reach[:, node] - reach[:, node + 1]
    return reach[:, right < 0]


@pytest.mark.parametrize(
    "settings", [{"topology": "mlpc", "weight_price": None}, {"topology": "threshold"}]
)
def test_the_gradient_matches_finite_differences(instruction_set, settings, rng):
    X, y = noisy_classes(300)
    dataset = dataset_of(model := forest(2, max_depth=2, **settings).fit(X, y), X, y)
    features, targets, weights = dataset.source.values, np.eye(4)[y], rng.random(300)
    softened = [SoftenedTree(member, dataset) for member in trees_of(model)]
    start = [soft_tree.weights.astype(float) for soft_tree in softened]
    leaves = [soft_tree.leaves.astype(float) for soft_tree in softened]
    sharpness = 0.1  # so soft that no path is skipped

    def expected_brier_score(first_weights):
        a, b = (
            reach_of(*pair, features, sharpness)
            for pair in zip(softened, [first_weights, start[1]], strict=True)
        )
        errors = (leaves[0][:, None] + leaves[1]) / 2 - targets[:, None, None]
        return np.einsum("s,si,sj,sijc->", weights, a, b, errors**2)

    steps = 1e-5 * np.eye(len(start[0]))
    slopes = (
        np.array(
            [expected_brier_score(start[0] + s) - expected_brier_score(start[0] - s) for s in steps]
        )
        / 2e-5
    )
    # With these settings a step is the gradient itself, times 1e-2.
    adam = {"rate": 1e4, "kept": 1, "epsilon": 1e6, "mean_pace": 1, "square_pace": 0}
    pace = {"sharpness": sharpness, "leaf_memory": 1, "variance_weight": 1}
    trainers, rows = (
        tuple(soft_tree.trainer for soft_tree in softened),
        np.arange(300, dtype=np.int32),
    )
    train_batch(
        trainers, dataset.source, rows, targets.astype("f4"), weights.astype("f4"), pace, adam, 2
    )

    splits, moved = softened[0].splits, start[0] - 1e-2 * slopes / sharpness
    is_threshold = ~splits.is_network[splits.split_of_weight] & (splits.input_of_weight >= 0)
    moved[is_threshold] = start[0][is_threshold]
    for unit in np.flatnonzero(splits.is_output):
        of_unit = np.flatnonzero(splits.unit_of_weight == unit)
        moved[of_unit] *= np.linalg.norm(start[0][of_unit[:-1]]) / np.linalg.norm(
            moved[of_unit[:-1]]
        )
    assert np.abs(moved - start[0]).max() > 1e-3
    assert_allclose(softened[0].weights, moved, atol=2e-5)


def test_softening_and_hardening_change_nothing():
    numbers = draw_numbers(0, 600)
    frame, y = as_frame(numbers), np.unique(labels_of(numbers), return_inverse=True)[1]
    model = forest(4, leaf_smoothing=3.0).fit(frame, y)
    dataset = dataset_of(model, frame, y)
    same = with_trees(model, [SoftenedTree(member, dataset).harden() for member in trees_of(model)])
    assert_allclose(same.predict_proba(frame), model.predict_proba(frame), atol=5e-3)


def test_sharp_routing_is_the_trees_own_with_missing_values(rng):
    X, y = noisy_classes(500)
    X[rng.random(X.shape) < 0.1] = np.nan
    model = forest(3, weight_price=0.5, probability_power=1).fit(X, y)
    dataset = dataset_of(model, X, y)
    trainers = tuple(SoftenedTree(member, dataset).trainer for member in trees_of(model))
    adam = dict.fromkeys(["rate", "kept", "epsilon", "mean_pace", "square_pace"], 0)
    pace = {"sharpness": 1e9, "leaf_memory": 1, "variance_weight": 1}
    rows, zeros = np.arange(500, dtype=np.int32), np.zeros((500, 4), np.float32)
    residuals = train_batch(
        trainers, dataset.source, rows, zeros, np.ones(500, "f4"), pace, adam, 2
    )
    assert_allclose(-residuals, model.predict_proba(X), atol=1e-6)


def test_the_survey_matches_the_paths():
    X, y = noisy_classes(250)
    dataset = dataset_of(model := tree(max_depth=3).fit(X, y), X, y)
    splits, paths = SplitAlgebra(model.tree_), model.decision_path(X).toarray() > 0
    moments = dataset.moments(splits)
    assert_array_equal(moments.n_node_samples, model.tree_.n_node_samples)
    nodes = splits.nodes[splits.split_of_input]
    means = [
        dataset.source.values[paths[:, node], j].mean()
        for node, j in zip(nodes, splits.inputs, strict=True)
    ]
    assert_allclose(moments.means, means, atol=1e-6)
    with pytest.raises(ValueError, match="does not match"):
        Dataset(DenseSource(np.ones((3, 2), "f4"), False), y[:3], np.ones(3), 4).moments(splits)


@pytest.mark.parametrize(
    "fit",
    [
        lambda X, y: tree().fit(X, y),
        lambda X, y: forest(4, leaf_smoothing=0, max_samples=900).fit(X, y),
        lambda X, y: ndftree.from_sklearn(RandomForestClassifier(4, random_state=0).fit(X, y)),
    ],
    ids=["tree", "forest", "converted"],
)
def test_a_better_model_of_the_same_shape(fit, rng):
    X, y = noisy_classes(6000)
    X[rng.random(X.shape) < 0.02] = np.nan
    before = to_bytes(model := fit(X[:1000], y[:1000]))
    refined = ndftree.refine(model, X[:1000], y[:1000], random_state=0)
    assert 1 - refined.score(X[1000:], y[1000:]) < 0.93 * (1 - model.score(X[1000:], y[1000:]))
    assert type(refined) is type(model)
    assert to_bytes(model) == before
    for old, new in zip(trees_of(model), trees_of(refined), strict=True):
        for name in SHAPE:
            assert_array_equal(new._arrays[name], old._arrays[name])
        assert_allclose(TreeView(new).leaf_table().sum(axis=1), 1, atol=1e-6)


def test_validation_rows_can_refuse_every_change():
    (X, y), (X_val, y_val) = diagonal(), diagonal(300, 1)
    model = forest(4).fit(X, y)
    same = ndftree.refine(model, X, 1 - y, X_val=X_val, y_val=y_val, random_state=0)
    assert same is not model
    assert_same_trees(same, model)


def test_threads_sparse_rows_and_weights(rng):
    X, y = noisy_classes(300)
    X[rng.random(X.shape) < 0.6] = 0
    model, weights = forest(3).fit(X, y), np.arange(300) % 3
    expected = ndftree.refine(
        model,
        X[weights > 0],
        y[weights > 0],
        sample_weight=weights[weights > 0],
        n_jobs=1,
        random_state=0,
    )
    found = ndftree.refine(
        model, sparse.csr_array(X), y, sample_weight=weights / 8, n_jobs=3, random_state=0
    )
    assert_same_trees(found, expected)
    assert (found.predict_proba(X) != model.predict_proba(X)).any()


@pytest.mark.parametrize("n_images", [1, 4])
def test_a_segmenter(n_images):
    (images, masks), test = scenes(n_images, (48, 48), noise=300), scenes(4, first=9, noise=300)
    model = segmenter(2, min_samples_split=4, leaf_smoothing=0, n_stages=2, radius=1).fit(
        images, masks
    )
    refined = ndftree.refine(model, images, masks, random_state=0)
    assert refined.score(*test) > model.score(*test)
    assert [t.node_count for t in refined.trees_] == [t.node_count for t in model.trees_]
    with pytest.raises(ValueError, match="no sample_weight"):
        ndftree.refine(model, images, masks, sample_weight=[1])
    with pytest.raises(ValueError, match=r"labels \[3\]"):
        ndftree.refine(model, images, [mask + 1 for mask in masks])


def test_two_rows_and_one_class():
    X = np.array([[0.0], [1.0]])
    for y in ([0, 1], [5, 5]):
        assert ndftree.refine(forest(2).fit(X, y), X, y).predict(X).tolist() == y


def test_bad_arguments():
    X, y = diagonal()
    model = forest(2).fit(X, y)
    for arguments, options, kind, message in [
        ((soft().fit(X, y), X, y), {}, TypeError, "together already"),
        ((RandomForestClassifier(), X, y), {}, TypeError, "from_sklearn"),
        ((forest(), X, y), {}, NotFittedError, "not fitted"),
        ((model, X[:, :3], y), {}, ValueError, "3 features"),
        ((model, X, y + 1), {}, ValueError, r"labels \[2\]"),
        ((model, X, y), {"X_val": X}, ValueError, "both X_val and y_val"),
        ((model, X, y), {"X_val": X, "y_val": y[:5]}, ValueError, "In X_val and y_val"),
        ((model, X, y), {"n_jobs": 0}, ValueError, "n_jobs must be"),
    ]:
        with pytest.raises(kind, match=message):
            ndftree.refine(*arguments, **options)


def test_ctrl_c(monkeypatch):
    X, y = diagonal()
    model = forest(2).fit(X, y)
    before = model.predict_proba(X)
    monkeypatch.setattr(_compressor, "count_steps", lambda n: 10**9)
    with interrupted_soon():
        ndftree.refine(model, X, y)
    assert_array_equal(model.predict_proba(X), before)


def test_a_refined_tree_is_never_certain_until_it_is_fitted_again(tmp_path, monkeypatch):
    monkeypatch.setattr(_compressor, "_REFINEMENTS", _compressor._REFINEMENTS[:1])
    X, y = noisy_classes(300)
    X[y == 0] += 9
    model = tree().fit(X, y)
    refined = copy.deepcopy(ndftree.refine(model, X, y, X_val=X, y_val=y, random_state=0))
    assert refined.predict_proba(X).min() > 0 == model.predict_proba(X).min()
    c_programs.assert_same(refined, c_programs.Compiled(refined, tmp_path), X)
    assert_array_equal(refined.fit(X, y).predict_proba(X), model.predict_proba(X))
