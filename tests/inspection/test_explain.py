"""Shapley values, against their definition and against shap."""

import math
import sys
import warnings
from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from boosted_models import boosted, boosted_regressor, with_pairs
from helpers import (
    encoder_of,
    forest,
    forest_regressor,
    member_of,
    noisy_classes,
    noisy_numbers,
    on_each_instruction_set,
    soft,
    tree,
    tree_regressor,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.exceptions import NotFittedError
from stored_models import as_frame, draw_numbers, labels_of

import ndftree
from ndftree._base import model_of, with_model
from ndftree.inspection import describe, explain

EVERY_SUBSET = 1000


def output_of(model, X):
    if hasattr(model, "decision_function"):
        return model.decision_function(X)
    if hasattr(model, "predict_proba"):
        shares = model.predict_proba(X)
        return np.hstack(shares) if isinstance(shares, list) else shares
    return (np.log if getattr(model, "loss", "") == "poisson" else np.array)(model.predict(X))


def brute_force(model, X, background):
    """Predict every mixture of each row with each background row."""
    n_columns, n_others, values = X.shape[1], len(background), []
    subsets = np.arange(2**n_columns)
    members = (subsets[:, None] >> np.arange(n_columns) & 1).astype(bool)
    both = pd.concat([pd.DataFrame(background), pd.DataFrame(X)], ignore_index=True)
    for row in range(n_others, len(both)):
        sources = np.where(members[:, None], row, np.arange(n_others)[:, None])
        places = sources.reshape(-1, n_columns).T
        mixed = pd.DataFrame({name: both[name].array[places[j]] for j, name in enumerate(both)})
        outputs = output_of(model, mixed)
        worths = outputs.reshape(len(subsets), n_others, *outputs.shape[1:]).mean(axis=1)
        for j in range(n_columns):
            without = subsets[~members[:, j]]
            weights = [1 / n_columns / math.comb(n_columns - 1, n) for n in members[without].sum(1)]
            values.append(weights @ (worths[without + 2**j] - worths[without]))
    return np.reshape(values, (len(X), n_columns, *np.shape(values)[1:]))


def check(model, X):
    rows, background = X[:3], X[-5:]
    exact = explain(model, rows, background=background, n_permutations=EVERY_SUBSET)
    assert np.abs(exact.values).max() > 0.01
    assert_allclose(exact.values, brute_force(model, rows, background), atol=1e-6)
    assert not exact.standard_errors.any()
    sampled = explain(model, X[:20], background=background, n_permutations=4)
    assert_allclose(sampled.base_values[0], output_of(model, background).mean(axis=0), atol=1e-9)
    totals = sampled.base_values + sampled.values.sum(axis=1)
    assert_allclose(totals, output_of(model, X[:20]), atol=1e-6)


def with_gaps(n_classes=3, n_features=7):
    X, y = noisy_classes(400, n_features, n_classes)
    X[np.random.default_rng(1).random(X.shape) < 0.1] = np.nan
    return X, y


CLASSIFIERS = {
    "tree": tree(weight_price=None),
    "thresholds": forest(4, topology="threshold", probability_power=1.0),
    "perceptrons": forest(4, topology="perceptron", probability_power=1.0),
    "hidden layers": forest(4, topology="mlp", weight_price=None),
    "power": forest(4, topology="threshold", probability_power=2.0),
    "boosted": boosted(),
}


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_classifier_has_the_values_of_the_definition(name, n_classes):
    X, y = with_gaps(n_classes)
    check(CLASSIFIERS[name].fit(X, y), X)


@pytest.mark.parametrize(
    "model",
    [tree_regressor(), forest_regressor(), boosted_regressor(), boosted_regressor(loss="poisson")],
)
def test_a_regressor_has_the_values_of_the_definition(model):
    X = np.random.default_rng(0).normal(size=(400, 10))
    check(model.fit(X, np.abs(X[:, :5].sum(axis=1)) + (X[:, 9] > 0)), X)


def test_several_outputs_lie_side_by_side():
    X, y = noisy_numbers()
    model = forest(4).fit(X, np.c_[y > 1, np.digitize(X[:, 2], [-1, 1])])
    check(model, X)
    names = explain(model, X[:1], background=X[:2]).output_names
    assert names == ["output 0: 0", "output 0: 1", "output 1: 0", "output 1: 1", "output 1: 2"]
    check(forest_regressor().fit(X, np.c_[y, X[:, 2]]), X)


@pytest.mark.parametrize("make", [forest, boosted])
def test_a_category_or_a_date_is_one_column(make):
    numbers = draw_numbers(0)
    X = as_frame(numbers)
    model = make().fit(X, labels_of(numbers))
    check(model, X)
    found = explain(model, X[:9], background=X[:2])
    assert found.feature_names == list(X)
    assert_array_equal(pd.isna(found.data), X[:9].isna())


@pytest.mark.parametrize("topology", ["auto", "threshold"])
def test_a_pair_of_categories_is_recomputed_for_each_mixture(topology):
    X, y = with_pairs()
    model = boosted_regressor(categorical_features=["town", "shop"], topology=topology).fit(X, y)
    assert encoder_of(model).pairs
    X.loc[0, "town"], X.loc[1, "shop"] = "unseen", np.nan
    check(model, X)


def test_a_members_weight_counts():
    X, y = noisy_numbers()
    fitted = boosted_regressor().fit(X, y)
    halved = model_of(fitted).with_member(replace(member_of(fitted), weight=0.5))
    check(with_model(fitted, halved), X)


@pytest.mark.parametrize(("make", "names"), [(forest, ["a"]), (boosted, None)])
def test_one_class_has_an_axis_for_its_probability_but_not_for_its_score(make, names):
    X, _ = noisy_numbers(40)
    assert explain(make().fit(X, ["a"] * 40), X[:2], background=X).output_names == names


def test_a_compressed_model_is_explained():
    X, y = with_gaps()
    check(ndftree.compress(forest(4).fit(X, y), X, y, max_bytes=6000, random_state=0), X)


@pytest.fixture(scope="module")
def wide():
    X = np.random.default_rng(0).normal(size=(600, 10))
    model = forest_regressor(topology="perceptron").fit(X, X.sum(axis=1) ** 2)
    assert describe(model).n_nodes > 100
    return model, X[:8], X[-10:]


@pytest.mark.parametrize("n_permutations", [None, 16])
def test_estimates_are_unbiased_and_know_their_error(wide, n_permutations):
    model, X, background = wide
    runs = [
        explain(model, X, background=background, n_permutations=n_permutations, random_state=seed)
        for seed in range(40)
    ]
    gaps = np.array([run.values for run in runs]) - brute_force(model, X, background)
    variances = np.mean([run.standard_errors**2 for run in runs], axis=0)
    assert np.mean(gaps**2 / variances) == pytest.approx(1, abs=0.1)
    assert np.mean(len(runs) * gaps.mean(axis=0) ** 2 / variances) < 1.5


def test_many_columns_add_up_and_an_unread_one_gets_nothing():
    X, y = noisy_classes(300, 150, 3)
    X[:, 7] = 0
    model = forest(4).fit(X, y)
    X[:, 7] = np.arange(len(X))
    found = explain(model, X[:5], background=X[-3:])
    assert_allclose(found.base_values + found.values.sum(1), model.predict_proba(X[:5]), atol=1e-6)
    assert not found.values[:, 7].any()


def test_values_depend_on_the_seed_alone(wide):
    model, X, background = wide
    values = explain(model, X, background=background).values
    assert_array_equal(explain(model, X[::-1], background=background).values, values[::-1])
    for n_jobs in 1, 3:
        model.set_params(n_jobs=n_jobs)
        assert_array_equal(explain(model, X, background=background).values, values)
    for found in on_each_instruction_set(lambda: explain(model, X, background=background).values):
        assert_allclose(found, values, atol=1e-12)
    assert (explain(model, X, background=background, random_state=1).values != values).any()


def test_sparse_rows_give_the_values_of_dense_ones():
    X, y = noisy_classes(300, 12)
    X[X < 1] = 0
    model, rows = forest(4).fit(sparse.csr_array(X), y), sparse.csr_array(X[:30])
    found, dense = (explain(model, table, background=table[:9]) for table in (rows, X[:30]))
    assert_array_equal(found.values, dense.values)
    assert_array_equal(found.data, X[:30])


def test_integers_beyond_a_float_are_kept_as_they_are():
    X = pd.DataFrame({"id": 2**60 + np.arange(40), "x": np.linspace(0, 1, 40)})
    found = explain(tree_regressor().fit(X, X["x"]), X, background=X)
    assert found.data[:, 0].tolist() == X["id"].tolist()


@pytest.fixture
def shap():
    with warnings.catch_warnings(action="ignore"):  # it uses what its own dependencies deprecate
        yield pytest.importorskip("shap")


@pytest.mark.parametrize("make", [RandomForestClassifier, RandomForestRegressor])
def test_a_converted_forest_has_the_values_of_tree_shap(shap, make):
    X, y = noisy_classes(300, 25, 3)
    X = X.astype(np.float32)
    theirs = make(5, random_state=0).fit(X[:250], y[:250])
    peer = shap.TreeExplainer(theirs, X[250:280], feature_perturbation="interventional")(X[280:])
    for model in theirs, ndftree.from_sklearn(theirs):
        found = explain(model, X[280:], background=X[250:280])
        assert_allclose(found.values, peer.values, atol=1e-6)
        assert_allclose(found.base_values, peer.base_values, atol=1e-6)
        assert not found.standard_errors.any()


def test_the_plots_of_shap_take_the_result(shap):
    from matplotlib import pyplot

    numbers = draw_numbers(0)
    X = as_frame(numbers)
    model = forest(4).fit(X, labels_of(numbers))
    found = explain(model, X[:30], background=X[:9])
    theirs = found.to_shap()[:, :, found.output_names[1]]
    assert_array_equal(theirs.values, found.values[:, :, 1])
    for plot, shown in [("beeswarm", theirs), ("bar", theirs), ("waterfall", theirs[0])]:
        getattr(shap.plots, plot)(shown, show=False)
        texts = " ".join(t.get_text() for ax in pyplot.gcf().axes for t in ax.get_yticklabels())
        pyplot.close("all")
        assert all(name in texts for name in X)


@pytest.fixture(scope="module")
def mixed():
    """An explanation of every kind of column, each with gaps in all rows but the first."""
    rng = np.random.default_rng(0)
    steps = rng.integers(900, size=300)
    columns = {
        "shop": rng.choice(["Oslo", "Lima", "no. 10"], 300),
        "day": pd.Timestamp("2024-07-02") + pd.to_timedelta(steps, "D"),
        "wait": pd.to_timedelta(rng.integers(90, size=300), "h"),
        "flag": pd.Series(rng.random(300) < 0.5, dtype=object),
        "size": pd.cut(rng.random(300), 3),
        "rooms": pd.array(rng.integers(1, 6, size=300), "Int64"),
    }
    X = pd.DataFrame(columns)
    X.loc[0, ["shop", "day", "wait"]] = "no. 10", pd.Timestamp("2024-07-02"), pd.Timedelta("36h")
    y = 2.0 * (X["shop"] == "Oslo") + steps / 300 + X["flag"].astype(float) + X["rooms"] / 3
    X = X.mask((rng.random(X.shape) < 0.1) & (X.index > 0)[:, None])
    return explain(forest_regressor().fit(X, y), X[:150], background=X[:9])


def tick_labels(plot, *arguments, **options):
    from matplotlib import pyplot

    plot(*arguments, **options, show=False)
    figure = pyplot.gcf()
    figure.draw_without_rendering()
    ticks = [t for ax in figure.axes for t in ax.get_xticklabels() + ax.get_yticklabels()]
    pyplot.close("all")
    return {" ".join(tick.get_text().split()) for tick in ticks}


@pytest.mark.parametrize("plot", ["bar", "beeswarm", "violin", "heatmap"])
def test_shap_summarises_columns_of_every_kind(shap, mixed, plot):
    assert tick_labels(getattr(shap.plots, plot), mixed.to_shap()) >= set(mixed.feature_names)


def test_shap_scatters_columns_of_every_kind(shap, mixed):
    theirs = mixed.to_shap()
    assert_allclose(theirs.data[0, :3], [2, 2024.5, 1.5])
    for color in "red", theirs, theirs[:, "shop"], theirs[:, "day"]:
        ticks = {
            name: tick_labels(shap.plots.scatter, theirs[:, name], color=color)
            for name in mixed.feature_names
        }
        assert ticks["shop"] >= {"Lima", "Oslo", "no. 10", "(missing)"}
        assert len(ticks["day"]) < 40


def test_shap_labels_a_row_with_its_values(shap, mixed):
    theirs = mixed.to_shap()
    expected = {"no. 10 = shop", "2024-07-02 = day", "1 day, 12:00:00 = wait"}
    assert tick_labels(shap.plots.waterfall, theirs[0]) >= expected
    assert tick_labels(shap.plots.bar, theirs[0]) >= {"no. 10 = shop", "2024.5 = day"}
    gap = int(np.argmax(theirs.display_data[:, 0] == "(missing)"))
    for plot in shap.plots.waterfall, shap.plots.bar:
        assert "(missing) = shop" in tick_labels(plot, theirs[gap])


def test_mistakes_are_named(wide, monkeypatch):
    model, X, background = wide
    with pytest.raises(ValueError, match=r"In background.*3 features"):
        explain(model, X, background=background[:, :3])
    with pytest.raises(ValueError, match=r"In background.*0 sample"):
        explain(model, X, background=background[:0])
    with pytest.raises(ValueError, match="background must hold the typical rows"):
        explain(model, X, background=None)
    with pytest.raises(TypeError, match="background"):
        explain(model, X)
    with pytest.raises(ValueError, match="infinity"):
        explain(model, X * np.inf, background=background)
    with pytest.raises(ValueError, match="n_permutations must be"):
        explain(model, X, background=background, n_permutations=1)
    with pytest.raises(ValueError, match="n_jobs must be"):
        explain(copy(model).set_params(n_jobs=0), X, background=background)
    with pytest.raises(NotFittedError):
        explain(forest(), X, background=background)
    with pytest.raises(TypeError, match="not a SoftDecisionForestClassifier"):
        explain(soft(), X, background=background)
    monkeypatch.setitem(sys.modules, "shap", None)
    with pytest.raises(ModuleNotFoundError, match=r"ndftree\[shap\]"):
        explain(model, X, background=background).to_shap()
