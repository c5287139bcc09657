"""Exported ONNX files, run in onnxruntime."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from boosted_models import boosted, boosted_regressor, with_pairs
from files import fail, succeed
from helpers import (
    diagonal,
    encoder_of,
    forest,
    forest_regressor,
    needs_linux,
    noisy_classes,
    noisy_numbers,
    not_sanitized,
    run_script,
    soft,
    tree,
    tree_regressor,
    trees_of,
    with_trees,
)
from numpy.testing import assert_array_equal
from onnx_sessions import assert_same, exported, onnx, run, start
from pictures import scene, segmenter
from sklearn.base import clone, is_regressor
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.tree import DecisionTreeRegressor
from stored_models import as_frame, draw_numbers, labels_of

import ndftree
from ndftree._base import model_of
from ndftree._input import Encoder, as_table
from ndftree._interop._onnx import _blocks, _graph
from ndftree._interop._onnx._encoding import encode
from ndftree._interop._onnx._inputs import GraphInputs
from ndftree._interop._onnx._networks import _choose_groups, group_networks
from ndftree._interop._onnx._tree_operator import TreeOperator
from ndftree.inspection._model import TableView


@pytest.fixture(params=[True, False], ids=["operator", "descent"])
def _each_finder(request, monkeypatch):
    monkeypatch.setattr(TreeOperator, "suits", lambda *_: request.param)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "model",
    [
        forest(6, leaf_smoothing=2.0, probability_power=1),
        forest(6, leaf_smoothing=0.01, probability_power=2.7),
        tree(topology="mlpc", weight_price=None),
        soft(hidden_layer_sizes=(9, 7)),
        soft(hidden_layer_sizes=(), routing="hard"),
        forest_regressor(3, leaf_smoothing=2.0),
        tree_regressor(criterion="poisson", topology="mlp", weight_price=None, max_depth=5),
        boosted(),
        boosted_regressor(loss="poisson"),
    ],
    ids=["forest", "power", "tree", "soft", "hard", "regressor", "poisson", "softmax", "exp"],
)
@pytest.mark.usefixtures("_each_finder")
def test_every_kind_of_model_and_column(model, monkeypatch):
    monkeypatch.setattr(_blocks, "_USUAL_CELLS", 100)
    numbers, new = draw_numbers(0, 600), draw_numbers(1, 307)
    new[::7, :4] *= [1e3, -50, 1e40, 0.5]
    new[::11, [0, 3]] = np.nan
    frame, test = (
        as_frame(rows).assign(id=rows[:, 5] / 10, wait=pd.to_timedelta(rows[:, 5], "h"))
        for rows in (numbers, new)
    )
    test.loc[::13, ["town", "id"]] = "Unseen", 7.5
    y = labels_of(numbers)
    y = (y == "high") * numbers[:, 2] + (y == "mid") if is_regressor(model) else y
    model = clone(model).set_params(categorical_features=["id"]).fit(frame, y)
    given = test.assign(
        day=(test["day"] - pd.Timestamp(0)).dt.total_seconds(), wait=test["wait"].dt.total_seconds()
    )
    session = exported(model)
    assert [(wanted.name, wanted.shape) for wanted in session.get_inputs()] == [
        (name, ["rows", 1]) for name in frame
    ]
    for n_rows in (1, 17, 307):
        assert_same(model, test[:n_rows], given[:n_rows], session)
    shapes = [output.shape for output in run(session, given[:0])]
    assert shapes == ([(0, 1)] if is_regressor(model) else [(0,), (0, 3)])


@pytest.mark.parametrize("has_limits", [True, False])
def test_the_encoder_gives_the_same_bits(has_limits, rng):
    X = draw_numbers(0, 600)[:, :4]
    X = np.column_stack(
        [X, X[:, 0] * 1e-50, np.where(X[:, 0] > 1, -9999, X[:, 2]), [-1, 0, 1] * 200]
    )
    columns = model_of(tree().fit(X, X[:, 0] > 0)).columns
    numbers = columns.encoder.numbers
    assert len(numbers.scaler.knots) == 2
    if not has_limits:
        numbers = replace(numbers, scaler=replace(numbers.scaler, limits=None))
        columns = replace(columns, encoder=Encoder((numbers,)))
    powers = np.float32(2.0 ** np.arange(128))
    edges = np.concatenate([powers, *(np.nextafter(powers, np.float32(to)) for to in (0, np.inf))])
    wild = rng.normal(size=(5000, 7)) * 10.0 ** rng.integers(-60, 60, (5000, 7))
    X = np.vstack([X, wild, np.outer([*edges, *-edges, 1.7e308, -1.7e308, np.nan], np.ones(7))])

    graph = _graph.Graph([])
    graph.output("features", encode(GraphInputs.declare(graph, columns), columns), ["rows", 8])
    expected = columns.encoder.encode(as_table(X), 1).read(np.arange(8), np.arange(len(X)))
    assert_array_equal(run(start(graph.serialize({})), X)[0], expected)


@pytest.mark.parametrize("topology", ["threshold", "perceptron", "mlp", "mlpc"])
@pytest.mark.usefixtures("_each_finder")
def test_rows_on_either_side_of_a_boundary(topology):
    X, y = noisy_classes(500)
    model = tree(topology=topology, weight_price=None, max_depth=4).fit(X, y)
    inside, outside, leaves = X[:250].copy(), X[250:].copy(), model.apply(X[:250])
    for _ in range(50):
        middle = (inside + outside) / 2
        stays = model.apply(middle) == leaves
        inside[stays], outside[~stays] = middle[stays], middle[~stays]
    assert (model.apply(inside) != model.apply(outside)).mean() > 0.5
    assert_same(model, np.vstack([inside, outside]))


@pytest.mark.usefixtures("_each_finder")
def test_converted_and_trivial_models(rng):
    X, y = noisy_classes(400)
    X[rng.random(X.shape) < 0.1] = np.nan
    converted = ndftree.from_sklearn(RandomForestClassifier(3, random_state=0).fit(X, y))
    for model in (converted, tree().fit(X, 0 * y), boosted().fit(X, 0 * y)):
        assert_same(model, X)


@pytest.mark.usefixtures("_each_finder")
def test_regressors_of_several_outputs_converted_and_constant(rng):
    X, y = noisy_numbers(200)
    X[rng.random(X.shape) < 0.1] = np.nan
    Y = np.column_stack([1e9 + y, -1e-30 * y**2, 0 * y])
    converted = ndftree.from_sklearn(ExtraTreesRegressor(2, random_state=0).fit(X, Y))
    for model in (forest_regressor(3).fit(X, Y), converted, tree_regressor().fit(X, 0 * y)):
        assert_same(model, X)


def test_a_classifier_of_several_outputs():
    X, y = noisy_classes(600, 4, 20)
    Y = np.column_stack([y, np.array(["no", "yes"])[y % 2], ["only"] * 600])
    session = exported(model := forest(7).fit(X[:200], Y[:200]))
    assert_same(model, X, session=session)
    names = [output.name for output in session.get_outputs()]
    assert names == ["label_0", "label_1", "label_2", "probabilities"]


@pytest.mark.parametrize(
    ("model", "cuts"),
    [(boosted(), [0]), (boosted(), [-1, 1]), (boosted_regressor(loss="absolute_error"), None)],
    ids=["logistic", "softmax", "identity"],
)
@pytest.mark.usefixtures("_each_finder")
def test_boosting_with_many_levels_and_pairs(model, cuts):
    (frame, y), (test, _) = with_pairs(), with_pairs(400, seed=1)
    model = clone(model).set_params(categorical_features=["shop"])
    model.fit(frame, y if cuts is None else np.digitize(y, cuts))
    assert encoder_of(model).pairs
    test.loc[::7, "town"], test.loc[::9, "shop"], test.loc[::10, "town"] = "Unseen", 0.5, None
    test.loc[::11, ["shop", "x"]] = np.nan
    assert_same(model, test)


@pytest.mark.parametrize("baseline", [-1e4, -40.3, 700, 1e300])
def test_large_scores(baseline):
    X, y = diagonal()
    model = boosted(max_iter=1).fit(X, y)
    assert_same(with_trees(model, trees_of(model), baseline=np.array([baseline])), X)


def test_a_very_deep_tree():
    X = np.arange(1200.0)[:, None]
    model = ndftree.from_sklearn(DecisionTreeRegressor(random_state=0).fit(X, X[:, 0] % 2))
    assert model.get_depth() > 1000
    assert_same(model, X)


@pytest.mark.parametrize(
    "classes",
    [[False, True], np.array([-3, 7], np.int8), np.array([1, 2**63], np.uint64), [1.0, 2.0], "ñ<"],
)
def test_labels_keep_their_kind(classes):
    X, y = diagonal()
    classes = np.array(sorted(classes))
    session = exported(model := tree().fit(X, classes[y]))
    assert_same(model, X, session=session)
    assert type(run(session, X)[0].tolist()[0]) is type(classes.tolist()[0])
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == classes.tolist()


@pytest.mark.parametrize("values", [np.arange(200), np.arange(200).astype(str), [None] * 200])
def test_a_column_with_no_common_category(values):
    X, y = diagonal()
    frame = pd.DataFrame({"x": X[:, 0], "id": values})
    assert_same(tree(categorical_features=["id"]).fit(frame, y), frame)


def casts_of_strings(graph, outer_strings=()):
    """Return the nodes that read a string by the process's locale, also in branches and loops."""
    values = [*graph.input, *graph.value_info]
    strings = {v.name for v in values if v.type.tensor_type.elem_type == onnx.TensorProto.STRING}
    strings.update(outer_strings)
    found = []
    for node in graph.node:
        if node.op_type in ("Cast", "CastLike", "StringNormalizer") and node.input[0] in strings:
            found.append(node)
        for attribute in node.attribute:
            found += casts_of_strings(attribute.g, strings) if attribute.HasField("g") else []
    return found


@pytest.mark.parametrize("has_text", [False, True])
def test_categories_in_an_array(has_text):
    X = draw_numbers(0)
    y, X[::9, 5] = labels_of(X), np.nan
    X[:, 5] /= 10
    if has_text:
        X = np.column_stack(
            [X[:, :4], as_frame(draw_numbers(0))["town"].to_numpy(object), X[:, 5:]]
        )
    session = exported(model := forest(3, categorical_features=[4, 5]).fit(X, y))
    apart = {f"x{j}": "tensor(string)" if j in (4, 5) else "tensor(double)" for j in range(7)}
    types = {given.name: given.type for given in session.get_inputs()}
    assert types == (apart if has_text else {"X": "tensor(double)"})
    assert not casts_of_strings(onnx.shape_inference.infer_shapes(onnx.load("m.onnx")).graph)
    assert_same(model, X, session=session)


def test_names_that_clash(rng):
    names = ["label", "probabilities", "label_", "t0", "t7", "", "_", "rows", 'é "/\n<script>']
    frame = pd.DataFrame(rng.normal(size=(200, len(names))), columns=names)
    session = exported(model := forest(3).fit(frame, frame.sum(axis=1) > 0))
    assert [given.name for given in session.get_inputs()] == [name or "__" for name in names]
    assert [output.name for output in session.get_outputs()] == ["label__", "probabilities_"]
    assert_same(model, frame, session=session)


def test_infinity_stops_a_run():
    X, y = diagonal()
    converted = ndftree.from_sklearn(RandomForestClassifier(1, random_state=0).fit(X, y))
    for model, value in (tree().fit(X, y), -np.inf), (converted, 1e39):
        row = np.array([[0, 0, value, 0]])
        with pytest.raises(ValueError, match="contains infinity"):
            model.predict(row)
        with pytest.raises(Exception, match="contains infinity"):
            run(exported(model), row)


def test_the_operators_are_standard_and_the_file_repeats():
    frame, y = with_pairs(300)
    model = boosted_regressor().fit(frame, y)
    for name in ("a.onnx", "b.onnx"):
        ndftree.export_onnx(model, name)
    assert Path("a.onnx").read_bytes() == Path("b.onnx").read_bytes()
    file = onnx.load("a.onnx")
    assert {opset.domain: opset.version for opset in file.opset_import} == {"": 20, "ai.onnx.ml": 2}
    assert file.ir_version == 9


def test_one_wide_network_does_not_pad_the_others():
    widths = np.array([[3, 0, 0, 0]] * 500 + [[900, 0, 0, 0], [4, 0, 0, 0], [3, 8, 0, 0]])
    groups = [members.tolist() for members in _choose_groups(widths)]
    assert groups == [[500], [*range(500), 501], [502]]

    trees = TableView(forest(4, topology="mlp", weight_price=None).fit(*noisy_classes())).trees
    padded = sum(layer.size for group in group_networks(trees) for layer in group.layers)
    assert 1 <= padded / sum(view.arrays["network_weights"].size for view in trees) <= 1.5


def test_many_classes_do_not_inflate_the_file():
    X, y = noisy_classes(1500, 4, 300)
    model = tree(topology="threshold").fit(X, y)
    assert_same(model, X)
    assert Path("m.onnx").stat().st_size < 20_000 + 20 * model.tree_.node_count


@needs_linux
@not_sanitized
def test_memory_does_not_grow_with_rows_times_trees():
    X, y = diagonal()
    model = boosted(max_iter=5, max_depth=1).fit(X, y)
    trees = trees_of(model)
    ndftree.export_onnx(with_trees(model, [trees[0]] * 2000), "m.onnx")
    growth = run_script("""
        import numpy as np, onnxruntime

        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession("m.onnx", options)
        before = peak()
        session.run(None, {"X": np.zeros((10_000, 4))})
        print(peak() - before)
    """)
    assert int(growth) < 40_000  # kB. A float for each tree and row would take 80,000.


def test_refusals(monkeypatch):
    X, y = diagonal()
    with pytest.raises(TypeError, match="tables, not a NeuralDecisionForestSegmenter"):
        ndftree.export_onnx(segmenter().fit(*scene()), "m.onnx")
    with pytest.raises(NotFittedError):
        ndftree.export_onnx(tree(), "m.onnx")
    for value, cause in ("a\0b", "zero byte"), (b"\xff", "UTF-8"), ("a " * 20_000, "too long"):
        frame = pd.DataFrame({"c": pd.Series([value, "c"], dtype=object)[y].to_numpy()})
        with pytest.raises(ValueError, match=cause):
            ndftree.export_onnx(tree().fit(frame, y), "m.onnx")
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ModuleNotFoundError, match=r"ndftree\[onnx\]"):
        ndftree.export_onnx(tree().fit(X, y), "m.onnx")
    assert not list(Path().iterdir())


def test_a_model_beyond_the_size_limit_leaves_the_old_file(monkeypatch):
    model = tree().fit(*diagonal())
    ndftree.export_onnx(model, "m.onnx")
    before = Path("m.onnx").read_bytes()
    for limit in (100, len(before) - 1):
        monkeypatch.setattr(_graph, "_MOST_BYTES", limit)
        with pytest.raises(ValueError, match="at most 2 GB"):
            ndftree.export_onnx(model, "m.onnx")
    assert Path("m.onnx").read_bytes() == before


def test_the_command():
    frame, y = with_pairs(300)
    table = frame.assign(shop=frame["shop"].astype(int).astype(str))
    table.assign(y=y > 0).to_csv("train.csv", index=False)
    succeed("fit", "train.csv", "--target", "y", "--categorical", "shop", "-o", "m.ndf")
    succeed("export", "m.ndf", "-o", "m.ONNX")
    for given in (table, frame):  # the shop 10 is also 10.0
        assert_same(ndftree.load("m.ndf"), table, given, start("m.ONNX"))
    assert "--prefix does not apply" in fail("export", "m.ndf", "-o", "p.onnx", "--prefix", "a")
    ndftree.save(segmenter().fit(*scene()), "s.ndf")
    assert "s.ndf: export_onnx takes" in fail("export", "s.ndf", "-o", "s.onnx")
