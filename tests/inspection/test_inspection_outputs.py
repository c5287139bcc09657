"""Inspection of regressors, of several outputs, and of monotonic models."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import forest, forest_regressor, noisy_classes, noisy_numbers, tree, tree_regressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import entropy
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import confusion_matrix
from test_plots import Page

from ndftree import inspection
from ndftree.inspection import compare, describe, export_text, get_node, importances


def two_labels(n=201, seed=0):
    """Outputs of different types."""
    X, y = noisy_classes(n, 4, 3, seed)
    return X, pd.DataFrame({"kind": np.array(["a", "<b>", "c"])[y], "sign": 7 * (X[:, 0] > 0)})


def rows_by_node(model, X):
    return model.decision_path(X).toarray().astype(bool).T


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
def test_a_regressors_nodes_and_leaves_describe_their_rows(criterion):
    X, y = noisy_numbers()
    Y = np.column_stack([y**2, np.exp(X[:, 3])])
    model = tree_regressor(criterion=criterion, max_depth=3, leaf_smoothing=0.0).fit(X, Y)
    variances = []
    for number, rows in enumerate(rows_by_node(model, X)):
        node = get_node(model, number)
        assert_allclose(node.value, Y[rows].mean(axis=0), rtol=1e-6)
        assert (node.n_samples, node.classes, node.distribution) == (rows.sum(), None, None)
        variances += [Y[rows].var(axis=0).mean()] * (node.kind == "leaf")
    found = describe(model)
    assert (found.classes, found.n_outputs, found.mean_leaf_entropy) == ((), 2, None)
    assert_allclose(found.mean_leaf_variance, np.mean(variances), rtol=1e-6)
    assert f"variance {np.mean(variances):.4g}" in str(found)
    axes = inspection.plot_leaf_statistics([model])
    assert_allclose(axes.collections[0].get_offsets(), [[np.mean(variances), 300 / len(variances)]])
    assert axes.get_xlabel() == "mean leaf variance"


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-30, 0), (1e30, 0), (1, 1e9), (1e5, 0)])
def test_printed_values_are_the_predictions_on_any_scale(scale, shift):
    X, y = noisy_numbers(100)
    model = tree_regressor(max_depth=3, leaf_smoothing=2.0).fit(X, y * scale + shift)
    text, graph = export_text(model), inspection.export_graphviz(model)
    shown = dict(re.findall(r"#(\d+) leaf .*value (\S+)\)", text))
    values = np.array([float(shown[str(leaf)]) for leaf in model.apply(X)])
    assert_allclose((values - model.predict(X)) / scale, 0, atol=5e-3)
    assert all(f'value {value}"' in graph for value in shown.values())


def test_many_outputs_are_cut_short():
    model = tree_regressor().fit([[0]], [[0, 1234567.8, 0.25, 4, 5]])
    assert export_text(model) == "#0 leaf  (1 samples; value [0, 1234567.8, 0.25 and 2 more])\n"


def test_the_nodes_of_a_classifier_with_several_outputs():
    X, Y = two_labels()
    model, bits = tree(max_depth=2).fit(X, Y), []
    for number, rows in enumerate(rows_by_node(model, X)):
        node = get_node(model, number)
        for name, classes, shares in zip(Y, node.classes, node.distribution, strict=True):
            expected = (Y[name].to_numpy()[rows, None] == classes).mean(axis=0)
            assert_allclose(shares, expected, atol=1e-9)
            bits += [entropy(expected, base=2)] * (node.kind == "leaf")
    found = describe(model)
    assert (found.classes, found.mean_leaf_variance) == ((("<b>", "a", "c"), (0, 7)), None)
    assert_allclose(found.mean_leaf_entropy, np.mean(bits))
    tops = [next(Y[name].value_counts(normalize=True).items()) for name in Y]
    assert "[{}: {:.0%}, {}: {:.0%}]".format(*tops[0], *tops[1]) in export_text(model, max_depth=0)


def test_a_monotonic_classifiers_leaves_show_what_it_predicts():
    X, y = noisy_numbers(100)
    model = tree(monotonic_cst=[1, 0, -1, 0], max_depth=4).fit(X, y > 1)
    shown = [get_node(model, int(leaf)).distribution for leaf in model.apply(X)]
    assert_allclose(shown, model.predict_proba(X), atol=1e-6)
    assert_allclose(sum(importances(model).values()), 1)


@pytest.mark.parametrize(
    "model",
    [
        forest_regressor(),
        forest_regressor(criterion="poisson"),
        RandomForestRegressor(8, random_state=0),
        RandomForestRegressor(8, criterion="poisson", min_samples_leaf=10, random_state=0),
    ],
)
def test_noise_ranks_below_a_weak_binary_column(model, rng):
    frame = pd.DataFrame(rng.normal(size=(1500, 4)), columns=["strong", *"abc"])
    frame["weak"], frame["town"] = rng.integers(2, size=1500), rng.integers(40, size=1500)
    y = 10 + frame["strong"] + 0.6 * frame["weak"] + rng.normal(size=1500)
    shares = importances(model.fit(frame, 1e-4 * y))
    assert list(shares)[:2] == ["strong", "weak"]
    assert_allclose(sum(shares.values()), 1)


def test_importances_count_each_output_whatever_its_unit():
    X, _ = noisy_numbers(500)
    shares = importances(forest_regressor(4).fit(X, X[:, :3] * [1e6, 1, 0]))
    assert_allclose([shares["x0"], shares["x1"]], 0.5, atol=0.1)
    constant = np.column_stack([X[:, 0], np.full(500, 0.1)])
    assert (
        importances(RandomForestRegressor(2, max_features=2, random_state=0).fit(X, constant))["x0"]
        > 0.9
    )
    assert set(list(importances(forest(4).fit(X, X[:, 2:] > 0)))[:2]) == {"x2", "x3"}


def test_compare():
    (X, y), (X_test, y_test) = noisy_numbers(100), noisy_numbers(50, 1)
    models = [forest_regressor(2).fit(X, y), RandomForestRegressor(2).fit(X, y)]
    table = compare(models, X_test, y_test)
    for model, row in zip(models, table.rows, strict=True):
        assert_allclose(row["rmse"], np.sqrt(np.mean((model.predict(X_test) - y_test) ** 2)))
        assert_allclose(row["r2"], model.score(X_test, y_test))
    assert str(table).split()[:3] == ["model", "RMSE", "R2"]
    model, (X_test, Y) = tree().fit(*two_labels()), two_labels(seed=1)
    accuracy = compare([model], X_test, Y).rows[0]["accuracy"]
    assert_allclose(accuracy, np.mean(model.predict(X_test) == Y.to_numpy()))


def test_each_outputs_confusion_matrix():
    model, (X, Y) = tree().fit(*two_labels()), two_labels(seed=1)
    for k, name in enumerate(Y):
        ax = inspection.plot_confusion_matrix(model, X, Y, output=k)
        expected = confusion_matrix(list(Y[name]), list(model.predict(X)[:, k]), normalize="true")
        assert_allclose(ax.images[0].get_array() ** 2, 100 * expected)


def test_what_has_no_meaning_is_refused():
    (X, Y), y = two_labels(), np.arange(201.0)
    regressor, classifier = tree_regressor().fit(X, y), tree().fit(X, Y)
    with pytest.raises(TypeError, match="no classes to confuse"):
        inspection.plot_confusion_matrix(regressor, X, y)
    with pytest.raises(ValueError, match="Choose one with output"):
        inspection.plot_confusion_matrix(classifier, X, Y)
    with pytest.raises(ValueError, match="output must be"):
        inspection.plot_confusion_matrix(classifier, X, Y, output=2)
    with pytest.raises(ValueError, match="cannot be compared"):
        compare([regressor, classifier], X, y)
    with pytest.raises(ValueError, match="cannot share one plot"):
        inspection.plot_leaf_statistics([regressor, classifier])
    with pytest.raises(ValueError, match=r"y has 2 output.*model has 1"):
        compare([regressor], X, X[:, :2])
    with pytest.raises(ValueError, match=r"y has 1 output.*model has 2"):
        compare([classifier], X, Y["sign"])
    with pytest.raises(ValueError, match="must hold numbers"):
        compare([regressor], X, Y["kind"])


def test_a_regressors_report(tmp_path):
    def sample(seed):
        X, y = noisy_numbers(200, seed)
        frame = pd.DataFrame({"<script>": np.where(X[:, 3] > 1, np.nan, X[:, 0])})
        return frame.assign(town=np.where(X[:, 1] > 0, "</td>", "b")), np.column_stack([y, y**2])

    model, (X, Y) = forest_regressor(3, topology="threshold").fit(*sample(0)), sample(1)
    inspection.write_report(model, tmp_path / "r.html", X, Y)
    page, errors = Page(tmp_path / "r.html"), (model.predict(X) - Y)[:, 1]
    low, high = model.predict_quantiles(X, [0.05, 0.95])[:, 1].T
    second = page.text.partition("Output 1")[2]
    assert f"RMSE{np.sqrt(np.mean(errors**2)):.5g}{Y[:, 1].std():.5g}" in second
    assert f"R2{1 - np.mean(errors**2) / Y[:, 1].var():.4f}" in second
    assert f"interval{np.mean((low <= Y[:, 1]) & (Y[:, 1] <= high)):.2%}" in second
    assert "script" not in page.tags
    assert len(page.sources) == 12


def test_reports_of_several_labels_and_of_a_model_without_quantiles(tmp_path):
    X, Y = two_labels()
    model = tree(max_depth=1, topology="threshold").fit(X, Y)
    inspection.write_report(model, tmp_path / "r.html", X, Y)
    accuracy = np.mean(model.predict(X)[:, 1] == Y["sign"])
    assert f"accuracy{accuracy:.2%}" in Page(tmp_path / "r.html").text.partition("Output 1")[2]
    constant = RandomForestRegressor(1).fit(X, np.ones(201))
    inspection.write_report(constant, tmp_path / "r.html", X[:1], [3])
    text = Page(tmp_path / "r.html").text
    assert "RMSE20" in text
    assert "interval" not in text


def test_the_boxes_of_a_tree_with_long_values_do_not_overlap():
    X, y = noisy_numbers()
    model = tree_regressor(max_depth=2).fit(X, 1e9 + np.column_stack([y] * 4))
    ax = inspection.plot_tree(model)
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts if text.get_text().startswith("#")]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 7


def test_plots_of_a_regressors_nodes():
    X, y = noisy_numbers()
    model = tree_regressor(topology="perceptron", weight_price=None, max_depth=1).fit(X, y)
    means = [f"value {mean:.4g}" for mean in np.unique(model.predict(X))]
    for plot in inspection.plot_tree, inspection.plot_network:
        lines = "\n".join(text.get_text() for text in plot(model).texts).splitlines()
        assert_array_equal(np.isin(means, lines), [True, True])
    assert inspection.plot_importances(model).get_xlabel() == "share of the variance removed"
