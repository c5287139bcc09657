"""Descriptions, node views and exports."""

import dataclasses
import re

import numpy as np
import pandas as pd
import pytest
import reference
from helpers import diagonal, features_of, forest, noisy_classes, run_script, tree, trees_of
from numpy.testing import assert_allclose, assert_array_equal
from pictures import scenes, segmenter
from sklearn.ensemble import RandomForestClassifier

import ndftree
from ndftree._base import model_of, with_model
from ndftree._model import MeanOfTrees
from ndftree.inspection import (
    compare,
    describe,
    export_graphviz,
    export_text,
    get_node,
    importances,
)


def all_nodes(model, number=0):
    waiting = [get_node(model, tree=number)]
    while waiting:
        yield (node := waiting.pop())
        waiting += [node.right, node.left] if node.left else []


def test_describe_agrees_with_a_walk_over_the_nodes(tmp_path):
    X, _ = noisy_classes(3000, 4)
    y = (X[:, 0] * X[:, 1] > 0) ^ (np.arange(3000) % 20 == 0)
    model = forest(2, whiten="diagonal", max_features=None, weight_price=0.1, bootstrap=False)
    model.fit(X, y)
    found, nodes = describe(model), [*all_nodes(model, 0), *all_nodes(model, 1)]
    leaves = [node for node in nodes if node.kind == "leaf"]
    splits = [node for node in nodes if node.kind != "leaf"]
    assert (found.n_trees, found.n_nodes, found.n_leaves) == (2, len(nodes), len(leaves))
    assert found.max_depth == max(node.depth for node in nodes)
    assert_allclose(found.mean_depth, model.decision_path(X)[0].sum() / 6000 - 1)
    for n_layers, kind in enumerate(["threshold", "perceptron", "hidden layers"]):
        visits = [node.n_samples for node in splits if len(node.weights) == n_layers]
        assert found.split_counts[kind] == len(visits) > 0
        assert_allclose(found.decision_shares[kind], sum(visits) / sum(n.n_samples for n in splits))
    weights = np.concatenate([matrix.ravel() for node in splits for matrix in node.weights])
    assert (found.n_weights, found.zero_weight_share) == (len(weights), np.mean(weights == 0))
    costs = [node.n_samples * (sum(matrix.size for matrix in node.weights) or 1) for node in splits]
    assert_allclose(found.multiply_adds, sum(costs) / 3000)
    assert found.network_shapes[4, 1] == sum(
        [m.shape for m in n.weights] == [(1, 4)] for n in splits
    )
    assert_allclose(found.mean_leaf_size, 6000 / len(leaves))
    ndftree.save(model, tmp_path / "m.ndf")
    assert found.n_bytes == (tmp_path / "m.ndf").stat().st_size
    lines = str(found).splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80


def test_leaf_entropy_is_in_bits():
    model = forest(3, min_samples_leaf=20).fit(*noisy_classes())
    entropies = np.concatenate([t.impurity[t.children_left < 0] for t in trees_of(model)])
    assert_allclose(describe(model).mean_leaf_entropy, entropies.mean())


def test_a_nodes_weights_reproduce_its_split():
    X, y = noisy_classes()
    model = tree(topology="mlpc", weight_price=None).fit(X, y)
    features = features_of(model, X).values
    passes = model.decision_path(X).toarray().astype(bool)
    for node in (n for n in all_nodes(model) if n.kind == "network"):
        flat = np.concatenate(
            [np.append(*layer) for layer in zip(node.weights, node.biases, strict=True)]
        )
        widths = [len(node.inputs), *map(len, node.biases)]
        inputs = features[passes[:, node.number]][:, [int(name[1:]) for name in node.inputs]]
        goes_left = reference.logits(widths, flat, inputs) >= 0
        assert_array_equal(goes_left, passes[passes[:, node.number], node.left.number])
        counts = np.bincount(y[passes[:, node.right.number]], minlength=4)
        assert_allclose(node.right.distribution, counts / counts.sum())


def test_a_node_is_read_only():
    node = get_node(tree().fit(*diagonal()))
    with pytest.raises(dataclasses.FrozenInstanceError):
        node.kind = "leaf"
    for array in (node.weights[0], node.distribution, node.classes):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


@pytest.mark.parametrize(
    "change",
    [lambda X: X, np.exp, lambda X: X**5, lambda X: 1.7e9 + X, lambda X: X + 1e7 * (X[::-1] > 0)],
)
def test_thresholds_are_in_the_users_units(change):
    X, y = noisy_classes(200, 3)
    X = change(X)
    model = tree(topology="threshold").fit(X, y)
    passes = model.decision_path(X).toarray().astype(bool)
    for node in (n for n in all_nodes(model) if n.left):
        values = X[passes[:, node.number], int(node.inputs[0][1:])]
        assert_array_equal(
            values <= node.threshold, passes[passes[:, node.number], node.left.number]
        )


@pytest.mark.parametrize(
    ("values", "rules"),
    [
        ([10, 20, 10, 20], {"c <= 15"}),
        ([1_700_000_010, 1_700_000_020] * 2, {"c <= 1700000015"}),
        ([0, 100_007] * 2, {"c <= 50003.5"}),
        (["a", "b", "a", "c"], {"c in {a}", "c in {b, c}", "c not in {a}", "c not in {b, c}"}),
        ([1, None, 2, None], {"c is not missing"}),
        ([None, 5, 1, 5], {"c <= 3 or missing"}),
        (pd.to_datetime(["2024-03-01", "2024-03-03"] * 2), {"c <= 2024-03-02"}),
    ],
)
def test_rules_in_words(values, rules):
    model = tree(topology="threshold").fit(pd.DataFrame({"c": list(values) * 20}), [0, 1] * 40)
    assert get_node(model).rule in rules


def test_a_segmenters_threshold_is_a_box_mean_of_the_image():
    images, masks = scenes(noise=100)
    model = segmenter(1, channels="raw", topology="threshold", max_depth=1).fit(images, masks)
    node, image = get_node(model), images[0] / 255
    (top, left, bottom, right), channel = node.boxes[0], int(node.inputs[0].split("@")[1][0])
    padded = np.pad(image[..., channel], 20, "edge")
    means = np.array(
        [padded[20 + r + top : 20 + r + bottom, 20 + c + left : 20 + c + right].mean()
         for r, c in np.ndindex(32, 32)]
    )  # fmt: skip
    probabilities = model.predict_proba(images[0]).reshape(-1, 3)
    went_left = (probabilities == probabilities[means.argmin()]).all(axis=1)
    is_clear = np.abs(means - node.threshold) > 1e-3
    assert_array_equal((means <= node.threshold)[is_clear], went_left[is_clear])


def test_text_lists_each_node_or_counts_what_it_leaves_out():
    model = tree().fit(*noisy_classes())
    assert len(export_text(model, max_depth=None).splitlines()) == model.tree_.node_count
    short = export_text(model, max_depth=2)
    hidden = sum(map(int, re.findall(r"(\d+) more nodes", short)))
    assert len(short.splitlines()) + hidden == model.tree_.node_count
    assert export_text(model, node=1).startswith("#1 ")
    edges = re.findall(r'(\d+) -> (\d+) \[label="no"', export_graphviz(model, max_depth=None))
    inner = np.flatnonzero(model.tree_.children_right > 0)
    assert {(int(a), int(b)) for a, b in edges} == {
        (n, model.tree_.children_right[n]) for n in inner
    }


def test_a_tree_1200_levels_deep_saves_and_prints(tmp_path):
    X, y = np.eye(1201, dtype=np.float32), np.arange(1201)
    ndftree.save(tree(topology="threshold", max_features=1).fit(X, y), tmp_path / "m.ndf")
    model = ndftree.load(tmp_path / "m.ndf")
    lines = export_text(model, max_depth=None).splitlines()
    assert (len(lines), describe(model).max_depth) == (2401, 1200)
    assert max(map(len, lines)) < 200
    assert export_graphviz(model, max_depth=None).count("->") == 2400


def test_names_stay_text():
    name, label = '<b>"x"\\N&lt;\n\x1b[2J', "<script>"
    frame = pd.DataFrame({name: [0, 1] * 9})
    model = tree().fit(frame, [label, "b"] * 9)
    assert "\x1b" not in export_text(model) + str(describe(model))
    assert r"<b>\"x\"\\N&amp;lt;\\n\\x1b[2J <= 0.5" in export_graphviz(model)
    for table in (describe(model), compare({label: model}, frame, [label] * 18)):
        assert "&lt;script&gt;" in table._repr_html_()
        assert "<script" not in table._repr_html_()


@pytest.mark.parametrize("model", [forest(32), RandomForestClassifier(32, random_state=0)])
def test_noise_ranks_below_a_weak_binary_column(model, rng):
    frame = pd.DataFrame(rng.normal(size=(3000, 6)), columns=["strong", *"abcde"])
    frame["weak"], frame["town"] = rng.integers(2, size=3000), rng.integers(40, size=3000)
    y = frame["strong"] + 0.7 * frame["weak"] + rng.normal(size=3000) > 0
    shares = importances(model.fit(frame, y))
    assert list(shares)[:2] == ["strong", "weak"]
    assert_allclose(sum(shares.values()), 1)


def test_a_noise_channel_ranks_last(rng):
    images, masks = scenes(8)
    images = [np.dstack([i[..., :2], rng.integers(256, size=(32, 32), dtype="u1")]) for i in images]
    assert list(importances(segmenter(channels="raw").fit(images, masks)))[-1] == "intensity@2"


def test_compare_with_scikit_learn():
    X, y = noisy_classes()
    ours, theirs = forest(4).fit(X[:400], y[:400]), RandomForestClassifier(20).fit(X[:400], y[:400])
    table = compare([ours, theirs], X[400:], y[400:])
    first, second = table.rows
    assert table.baseline == second["name"] == "RandomForestClassifier"
    assert [row["accuracy"] for row in table.rows] == [
        m.score(X[400:], y[400:]) for m in (ours, theirs)
    ]
    assert second["n_nodes"] == sum(t.node_count for t in trees_of(theirs))
    assert first["node_compression"] == second["n_nodes"] / describe(ours).n_nodes
    assert first["byte_compression"] == second["n_bytes"] / describe(ours).n_bytes
    assert len(str(table).splitlines()) == 4


def test_compare_segmenters():
    images, masks = scenes()
    models = {"one": segmenter(1).fit(images, masks), "two": segmenter(2).fit(images, masks)}
    rows = compare(models, images, masks, baseline="one").rows
    assert [row["jaccard"] for row in rows] == [m.score(images, masks) for m in models.values()]
    assert rows[0]["node_compression"] == 1


def test_bad_arguments():
    model = forest(2).fit(*diagonal())
    for arguments in ({"tree": 2}, {"node": 10**6}, {"node": -1}, {"max_depth": -1}):
        with pytest.raises(ValueError, match=f"{next(iter(arguments))} must be"):
            export_text(model, **arguments)
    with pytest.raises(TypeError, match="not a str"):
        describe("model.ndf")


def test_an_unknown_kind_of_member_is_refused():
    class MedianOfTrees(MeanOfTrees):
        pass

    fitted = forest(2).fit(*diagonal())
    member = MedianOfTrees(trees_of(fitted), model_of(fitted).members[0].growths)
    other = with_model(fitted, model_of(fitted).with_member(member))
    with pytest.raises(TypeError, match="MedianOfTrees cannot be described"):
        describe(other)


def test_importing_ndftree_loads_no_heavy_library():
    script = "import ndftree, sys; print({'matplotlib', 'torch', 'PIL'} & set(sys.modules))"
    assert run_script(script) == "set()"
