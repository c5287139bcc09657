"""`refine` and `compress` on regressors, and on models with monotonic constraints."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import (
    assert_same_trees,
    both_regressors,
    claims,
    forest,
    forest_regressor,
    noisy_numbers,
    original_of,
    tree,
    tree_regressor,
    trees_of,
    with_trees,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import mean_poisson_deviance, r2_score
from stored_models import as_frame, draw_numbers

import ndftree
from ndftree._base import model_of, read_rows
from ndftree._compression._distillation import labelled_dataset
from ndftree._compression._grown import _compressor
from ndftree._compression._original import Original
from ndftree._compression._trees._joint import SoftenedTree
from ndftree._compression._trees._monotonic import in_order
from ndftree._compression._trees._pruning import Pruner
from ndftree._compression._trees._rounding import round_leaves
from ndftree._compression._trees._shrinking import bare_root
from ndftree._format._files import to_bytes


@pytest.fixture(autouse=True)
def _little_effort(monkeypatch, request):
    """Without `searching` or validation rows, only the first recipe is built, and only once."""
    if "searching" not in request.fixturenames:
        monkeypatch.setattr(Original, "stand_ins", lambda self, *_: [self] if self.held else [])
    brief = _compressor.Distillation(2000, [replace(_compressor._STUDENT, n_steps=12)])
    monkeypatch.setattr(_compressor, "_TRIAL", brief)
    monkeypatch.setattr(_compressor, "_FULL", brief)
    monkeypatch.setattr(_compressor, "_FEWEST_TREES_TO_TEACH", 4)
    monkeypatch.setattr(_compressor, "count_steps", lambda n: 40)
    monkeypatch.setattr(_compressor, "_MOST_FOLDS", 1)


@pytest.fixture
def searching():
    """The recipes are tried on a clone."""


def refine(model, X, y, **options):
    return ndftree.refine(model, X, y, **{"random_state": 0, "n_jobs": 1, **options})


def compress(model, X, y, max_bytes=2500, **options):
    assert len(to_bytes(with_trees(model, trees_of(model)))) > max_bytes
    options = {"random_state": 0, "n_jobs": 1, **options}
    small = ndftree.compress(model, X, y, max_bytes=max_bytes, **options)
    assert len(to_bytes(small)) <= max_bytes
    return small


def prune(model, X, y, **options):
    """Compress by keeping the model's own trees."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_compressor, "_CANDIDATES", [None])
        return compress(model, X, y, **options)


def few_trees(make, **parameters):
    return make(4, **parameters) if make in (forest, forest_regressor) else make(**parameters)


def dataset_of(model, X, y):
    return labelled_dataset(original_of(model, X, y))


both_functions = pytest.mark.parametrize("improve", [refine, compress])
each_way = pytest.mark.parametrize("improve", [refine, compress, prune])


@both_functions
@both_regressors
def test_a_better_ordinary_model(improve, make, tmp_path, searching):
    (X, y), test = noisy_numbers(500), noisy_numbers(2000, 1)
    model = tree_regressor() if make is tree_regressor else make(2)
    before = to_bytes(model.set_params(topology="threshold").fit(X, y))
    result = improve(model, X, y)
    assert 1 - result.score(*test) < 0.9 * (1 - model.score(*test))
    assert type(result) is type(model)
    assert to_bytes(model) == before
    ndftree.save(result, path := tmp_path / "result.ndf")
    assert_array_equal(ndftree.load(path).predict(X), result.predict(X))
    assert result.feature_importances_.argmin() == 3
    with pytest.raises(ValueError, match="refined or compressed"):
        result.predict_quantiles(X, 0.5)


@each_way
@pytest.mark.parametrize(
    ("factors", "offsets"), [(1e-30, 0), (1e30, 0), (1, 1e9), ([1e-140, -1e140, 0], [0, 0, 7.1])]
)
def test_any_scale_and_several_outputs(improve, factors, offsets):
    (X, y), (X_new, y_new) = noisy_numbers(400), noisy_numbers(1000, 1)
    y, y_new = (np.c_[targets, rows[:, 3], targets] for targets, rows in [(y, X), (y_new, X_new)])
    y = y[:, : np.size(factors)] * factors + offsets
    model = forest_regressor(4).fit(X, y)
    before, after = (
        fitted.predict(X_new).reshape(1000, -1) - offsets
        for fitted in (model, improve(model, X, y))
    )
    for k, factor in enumerate(np.atleast_1d(factors)):
        if factor == 0:
            assert_allclose(after[:, k], 0, atol=1e-14)
            continue
        scores = [r2_score(y_new[:, k], predicted[:, k] / factor) for predicted in (before, after)]
        assert scores[0] - 0.05 < scores[1] != scores[0]


@both_functions
def test_a_wild_target_leaves_the_other_rows_well_fitted(improve, searching):
    (X, y), (X_new, y_new) = noisy_numbers(400), noisy_numbers(1000, 1)
    X[0], y[0] = 9, 1e9
    errors = improve(forest_regressor(4).fit(X, y), X, y).predict(X_new) - y_new
    assert np.median(np.abs(errors)) < 0.5


@each_way
@both_regressors
@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
def test_a_heavy_tail_keeps_its_total(improve, make, criterion):
    X, y, weights = claims()
    model = few_trees(make, criterion=criterion, min_samples_split=2).fit(X, y, weights)
    options = {} if improve is refine else {"max_bytes": 1500}
    result = improve(model, X, y, sample_weight=weights, **options)
    assert weights @ result.predict(X) == pytest.approx(weights @ y, rel=0.04)


@each_way
def test_no_row_is_read_back_from_its_categories(improve, rng):
    codes, effects = rng.integers(150, size=(4000, 6)), rng.normal(size=150)
    X = pd.DataFrame({f"c{j}": pd.Categorical(column) for j, column in enumerate(codes.T)})
    y = effects[codes].sum(axis=1) / 2 + 1.2 * rng.normal(size=len(X))
    model = forest_regressor(4).fit(X[:1000], y[:1000])
    least = len(
        to_bytes(with_trees(model, [bare_root(model[0].tree_.n_features, np.ones(1), True)]))
    )
    options = {} if improve is refine else {"max_bytes": least + 1500}
    result = improve(model, X[:1000], y[:1000], **options)
    said = result.predict(X[1000:])
    # A model that trusts the statistics too much spreads its predictions too widely.
    assert np.polyfit(said, y[1000:], 1)[0] > 0.75


@each_way
@both_regressors
def test_poisson_predictions_stay_positive(improve, make, rng):
    X = rng.normal(size=(3000, 3))
    y = rng.poisson(np.exp(X[:, 0] + X[:, 1] - 1) * (X[:, 2] > -0.5))
    model = few_trees(make, criterion="poisson").fit(X[:1000], y[:1000])
    result = improve(
        model, X[:1000], y[:1000], **({"max_bytes": 1600} if improve is not refine else {})
    )
    assert min(member.value.min() for member in trees_of(result)) > 0
    constant, before, after = (
        mean_poisson_deviance(y[1000:], means)
        for means in (np.full(2000, y.mean()), model.predict(X[1000:]), result.predict(X[1000:]))
    )
    assert after < (max(1.05 * before, 0.5 * constant) if improve is prune else 0.5 * constant)


def test_counts_are_judged_by_their_deviance(rng):
    X, y, means = rng.normal(size=(50, 2)), rng.poisson(2, 50), 0.5 + rng.random((50, 1))
    scale = dataset_of(tree_regressor(criterion="poisson").fit(X, y), X, y).scale
    errors = 2 * scale.units * scale.errors(y[:, None], means)
    assert errors.mean() == pytest.approx(mean_poisson_deviance(y, means[:, 0]))


@each_way
@pytest.mark.parametrize("make", [tree_regressor, forest_regressor, tree, forest])
def test_monotonic_constraints_hold_exactly(improve, make, rng):
    X, y = noisy_numbers(800, noise=1)
    y = y + np.sin(4 * X[:, 0]) - X[:, 3]
    y = y > 1 if make in (tree, forest) else y
    X[rng.random(X.shape) < 0.03] = np.nan
    model = few_trees(make, monotonic_cst=[1, 0, 0, -1]).fit(X, y)
    result = improve(model, X, y, **({"max_bytes": 1500} if improve is not refine else {}))
    assert result.score(X, y) > 0.5
    for column, direction in [(0, 1), (3, -1)]:
        grid = np.repeat(X[:200], 100, axis=0)
        grid[:, column] = np.tile(np.linspace(-3, 3, 100), 200)
        outputs = (
            model_of(result).predict_scores(read_rows(result, grid), 1)[:, -1].reshape(200, 100)
        )
        steps = direction * np.diff(outputs)
        assert steps.min() >= 0 < steps.max()


def test_only_leaves_out_of_order_move():
    X, y = noisy_numbers()
    ordered = tree_regressor(monotonic_cst=[1, 0, 0, -1]).fit(X, y).tree_
    assert_array_equal(in_order(ordered, np.array([1, 0, 0, -1])).value, ordered.value)
    X = np.arange(4.0)[:, None]
    model = tree_regressor(topology="threshold").fit(X, [0, 5, 2, 9], [1, 2, 1, 1])
    assert_allclose(with_trees(model, [in_order(model.tree_, np.ones(1))]).predict(X), [0, 4, 4, 9])


@both_functions
def test_a_converted_forest_keeps_its_constraint(improve):
    (X, y), test = noisy_numbers(), noisy_numbers(1000, 1)
    theirs = RandomForestRegressor(4, monotonic_cst=[1, 0, 0, 0], random_state=0).fit(X, y)
    result = improve(ndftree.from_sklearn(theirs), X, y)
    assert result.score(*test) > theirs.score(*test)
    assert (result.predict(test[0] + [0.1, 0, 0, 0]) >= result.predict(test[0])).all()


@both_functions
def test_frames_weights_validation_rows_and_threads(improve, rng, monkeypatch):
    monkeypatch.setattr(_compressor, "_CANDIDATES", _compressor._CANDIDATES[::3])
    numbers = draw_numbers(0, 900)
    frame, truth, is_true = as_frame(numbers), np.nan_to_num(numbers[:, 0]), rng.random(900) < 0.5
    y, weights = np.where(is_true, truth, truth.min()), np.where(is_true, 100, 1)
    model = forest_regressor(4, min_samples_leaf=10).fit(frame[:600], y[:600], weights[:600])
    options = {"X_val": frame[600:], "y_val": truth[600:], "sample_weight": weights[:600]}
    one, three = (improve(model, frame[:600], y[:600], n_jobs=n, **options) for n in (1, 3))
    assert to_bytes(one) == to_bytes(three)
    assert one.score(frame[600:], truth[600:]) > 0.8


def test_an_unchanged_model_only_loses_its_rows_for_quantiles():
    X, y = noisy_numbers()
    model = forest_regressor(4).fit(X, y)
    same = refine(model, X, -y, X_val=X, y_val=y)
    for copied in same, ndftree.compress(model, X, y, max_bytes=len(to_bytes(same))):
        assert_same_trees(copied, model)
        with pytest.raises(ValueError, match="refined or compressed"):
            copied.predict_quantiles(X, 0.5)
    assert model.predict_quantiles(X, 0.5).shape == y.shape


@both_regressors
def test_the_smallest_size_is_named_and_gives_the_mean(make):
    X, y = noisy_numbers(100)
    model = make().fit(X, y)
    with pytest.raises(ValueError, match="smallest possible") as caught:
        compress(model, X, y, 100)
    least = int(re.search(r"has ([\d,]+) bytes", str(caught.value))[1].replace(",", ""))
    with pytest.warns(UserWarning, match="one value only"):
        assert_allclose(compress(model, X, y, least).predict(X), y.mean())


def test_two_rows_and_a_constant(searching):
    X = np.array([[0.0], [1.0]])
    for y in ([0, 1], [5e20, 5e20]):
        assert_allclose(refine(tree_regressor().fit(X, y), X, y).predict(X), y, atol=0.1)


def test_softening_and_rounding_change_little():
    X, y = noisy_numbers()
    model = tree_regressor().fit(X, y := y + 1e9)
    same = with_trees(model, [SoftenedTree(model.tree_, dataset_of(model, X, y)).harden()])
    assert_allclose(same.predict(X) - model.predict(X), 0, atol=1e-5)
    small = with_trees(model, [round_leaves(model.tree_)])
    assert_allclose(small.predict(X) - model.predict(X), 0, atol=np.ptp(y) / 128)
    assert len(to_bytes(small)) < len(to_bytes(same))


@pytest.mark.parametrize("price", [1e-4, 1e-3, 1])
def test_pruning_knows_the_squared_error_that_it_adds(price):
    X, y = noisy_numbers()
    y = np.c_[y, 1e6 * X[:, 3]]
    model = tree_regressor(max_depth=6).fit(X, y)
    pruner = Pruner(model.tree_, dataset_of(model, X, y).scale)
    is_split = pruner.choose(price)
    ends = np.setdiff1d(
        [0, *np.flatnonzero(is_split) + 1, *pruner.right[is_split]], is_split.nonzero()
    )
    changes = with_trees(model, [pruner.prune(price)]).predict(X) - model.predict(X)
    assert 0 < pruner.losses[ends].sum() == pytest.approx(np.mean((changes / y.std(axis=0)) ** 2))


@both_functions
def test_refusals(improve):
    X, y = noisy_numbers()
    model, labels = (
        forest_regressor(topology="perceptron", weight_price=None).fit(X, y),
        np.c_[y > 1, y > 2],
    )
    for fitted, targets, message in [
        (model, np.c_[y, y], "y has 2 output"),
        (model, np.where(np.arange(300) == 7, np.nan, y), "row 7"),
        (forest_regressor(criterion="poisson").fit(X, np.abs(y)), y, "negative"),
        (forest().fit(X, labels), labels, "classifier of several outputs"),
    ]:
        with pytest.raises(ValueError, match=message):
            improve(fitted, X, targets)
    with pytest.raises(ValueError, match="grew without its monotonic_cst"):
        improve(model.set_params(monotonic_cst=[1, 0, 0, 0]), X, y)
