"""Inspection of boosted models."""

import re

import numpy as np
import pytest
from boosted_models import boosted, boosted_regressor, with_pairs
from helpers import (
    encoder_of,
    features_of,
    forest_regressor,
    member_of,
    noisy_numbers,
    trees_of,
    with_trees,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression

import ndftree
from ndftree import inspection
from ndftree._base import model_of
from ndftree._input import Encoder
from ndftree.inspection import describe, export_text, get_node, importances
from ndftree.inspection._model import TableView
from ndftree.inspection._plots._summaries import draw_learning_curves

FRAME, TARGET = with_pairs()


@pytest.fixture(scope="module")
def paired():
    model = boosted_regressor(categorical_features=["shop"], topology="threshold")
    return model.fit(FRAME, TARGET)


def nodes_below(node):
    return (
        [node] if node.kind == "leaf" else [node, *nodes_below(node.left), *nodes_below(node.right)]
    )


def roots(model):
    return [get_node(model, tree=tree) for tree in range(model.n_iter_per_bag_.sum())]


def follow(node, X):
    """Return the value of each row's leaf, by the thresholds as they are shown."""
    if node.kind == "leaf":
        return np.tile(node.value, (len(X), 1))
    goes_left = X[:, [int(node.inputs[0][1:])]] <= node.threshold
    return np.where(goes_left, follow(node.left, X), follow(node.right, X))


@pytest.mark.parametrize(
    ("model", "target", "classes"),
    [
        (boosted(), lambda y: np.where(y > 1, "yes", "no"), ["yes"]),
        (boosted(), lambda y: np.digitize(y, [0, 2]), [0, 1, 2]),
        (boosted_regressor(), lambda y: y, None),
        (boosted_regressor(loss="poisson"), np.exp, None),
    ],
    ids=["logistic", "softmax", "identity", "exp"],
)
def test_the_nodes_values_add_up_to_the_prediction(model, target, classes):
    (X, y), (new, _) = noisy_numbers(), noisy_numbers(50, seed=1)
    model.set_params(topology="threshold", max_iter=3).fit(X, target(y))
    scores = member_of(model).baseline + sum(follow(root, new) for root in roots(model))
    expected = model.predict_proba(new) if classes else model.predict(new)[:, None]
    assert_allclose(model_of(model).link(scores), expected)

    nodes = nodes_below(get_node(model))
    assert_array_equal(nodes[0].classes, classes)
    assert nodes[0].distribution is None
    shown = re.findall(r"score ([-+][-+.\de]+)(?: for (\w+))?", export_text(model))
    for node, (score, label) in zip(nodes, shown, strict=True):
        largest = np.abs(node.value).argmax()
        assert_allclose(float(score), node.value[largest], rtol=0.01)
        assert label == (str(classes[largest]) if classes else "")


def test_describe_and_compare(paired):
    found, nodes = describe(paired), [node for root in roots(paired) for node in nodes_below(root)]
    leaves = [node for node in nodes if node.kind == "leaf"]
    assert (found.n_bags, found.n_nodes, found.n_leaves) == (2, len(nodes), len(leaves))
    assert found.mean_leaf_entropy is found.mean_leaf_variance is None
    assert f"{len(roots(paired))} in 2 bags" in str(found)
    assert "2 categorical, 1 pair" in str(found)
    point = [
        np.mean([abs(leaf.value) for leaf in leaves]),
        np.mean([leaf.n_samples for leaf in leaves]),
    ]
    assert_allclose(inspection.plot_leaf_statistics([paired]).collections[0].get_offsets(), [point])

    models = [paired, forest_regressor(1, max_depth=2).fit(FRAME, TARGET)]
    rows = inspection.compare(models, FRAME, TARGET).rows
    assert_allclose([row["r2"] for row in rows], [model.score(FRAME, TARGET) for model in models])
    with pytest.raises(ValueError, match="boosted models"):
        inspection.plot_leaf_statistics(models)


def test_importances_are_the_scores_variance_and_a_pair_shares_its_own(paired):
    expected, n_pairs = dict.fromkeys(FRAME, 0.0), 0
    for root in roots(paired):
        for node in (node for node in nodes_below(root) if node.kind != "leaf"):
            steps = [
                child.n_samples * (child.value - node.value) ** 2
                for child in (node.left, node.right)
            ]
            columns = [name for name in FRAME if re.search(rf"\b{name}\b", node.inputs[0])]
            n_pairs += len(columns) == 2
            for name in columns:
                expected[name] += np.sum(steps) / root.n_samples / len(columns)
    assert n_pairs
    shares = np.array(list(expected.values())) / sum(expected.values())
    assert_allclose(paired.feature_importances_, shares, rtol=1e-5)
    assert_allclose([importances(paired)[name] for name in FRAME], shares, rtol=1e-5)


def test_counts_and_statistics_are_named_also_after_loading(paired, tmp_path):
    ndftree.save(paired, tmp_path / "m.ndf")
    inputs = TableView(ndftree.load(tmp_path / "m.ndf")).feature_meanings()[0]
    encoded = features_of(paired, FRAME).values
    features = {inputs.name(j): (j, values) for j, values in enumerate(encoded.T)}
    assert list(features)[:4] == ["x", "count of town", "shop is 30", "noise"]
    for name, columns in ("town", ["town"]), ("(town, shop)", ["town", "shop"]):
        groups = FRAME.assign(y=TARGET).groupby(columns)["y"]
        j, values = features[f"target statistic of {name}"]
        assert np.corrcoef(values, groups.transform("mean"))[0, 1] > 0.98
        assert inputs.condition(j, 0.25, False) == f"target statistic of {name} <= 0.25"
        j, values = features[f"count of {name}"]
        for threshold in [*np.unique(values), *np.nextafter(np.unique(values), np.float32(-9))]:
            rule = inputs.condition(j, float(threshold), False)
            most = int(rule.removeprefix(f"count of {name} <= "))
            assert_array_equal(groups.transform("size") <= most, values <= threshold)


def test_the_statistics_of_classes_together_give_each_share():
    labels = np.digitize(TARGET, np.quantile(TARGET, [0.2, 0.7]))
    model = boosted(max_iter=1).fit(FRAME, labels)
    inputs = TableView(model).feature_meanings()[0]
    encoded = features_of(model, FRAME)
    features = {inputs.name(j): values for j, values in enumerate(encoded.values.T)}
    statistics = np.column_stack([features[f"target statistic {k} of town"] for k in (1, 2)])
    for label in range(3):
        shares = FRAME.assign(y=labels == label).groupby("town")["y"].transform("mean")
        assert LinearRegression().fit(statistics, shares).score(statistics, shares) > 0.9


@pytest.mark.parametrize("n_counted", [-1, 0, 2**70])
def test_damaged_counts_are_refused(paired, n_counted):
    packed = encoder_of(paired).pack()
    packed["blocks"][1]["n_counted"] = n_counted
    with pytest.raises(ValueError, match="counts are invalid"):
        Encoder.unpack(packed)


def test_learning_curves(paired):
    ax = draw_learning_curves(paired)
    curves = [*paired.train_score_, *paired.validation_score_]
    for line, scores in zip(ax.lines, curves, strict=True):
        assert_array_equal(line.get_ydata(), -scores)
    for dot, scores in zip(ax.collections, paired.validation_score_, strict=True):
        assert_array_equal(dot.get_offsets(), [[scores.argmax(), -scores.max()]])
    unstopped = boosted_regressor(early_stopping=False).fit(*noisy_numbers())
    legend = draw_learning_curves(unstopped).get_legend()
    assert [text.get_text() for text in legend.texts] == ["training rows"]
    ax = draw_learning_curves(boosted_regressor(scoring="r2").fit(*noisy_numbers()))
    assert (len(ax.lines), ax.get_ylabel()) == (2, "minus the score")


def test_report(tmp_path):
    frame, path = FRAME.rename(columns={"town": "<script>$"}), tmp_path / "r.html"
    model = boosted(max_depth=1, categorical_features=["shop"]).fit(frame, TARGET > 0)
    inspection.write_report(model, path, frame, TARGET > 0)
    page = path.read_text("utf-8")
    assert f"{model.score(frame, TARGET > 0):.2%}" in page
    assert "How it learned" in page
    assert "&lt;script&gt;$" in page
    assert "<script>" not in page
    inspection.write_report(with_trees(model, trees_of(model)), path)
    assert "How it learned" not in path.read_text("utf-8")
