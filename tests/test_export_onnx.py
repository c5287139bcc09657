"""Exported ONNX files, run in onnxruntime."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from boosted_models import boosted, boosted_regressor, with_pairs
from files import fail, succeed
from helpers import (
    diagonal,
    forest,
    forest_regressor,
    needs_linux,
    noisy_classes,
    noisy_numbers,
    not_sanitized,
    outputs_of,
    run_script,
    soft,
    tree,
    tree_regressor,
)
from numpy.testing import assert_allclose, assert_array_equal
from pictures import scene, segmenter
from sklearn.base import clone, is_regressor
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.tree import DecisionTreeRegressor
from stored_models import as_frame, draw_numbers, labels_of

import ndftree
from ndftree._input import as_table
from ndftree._interop._onnx import _blocks, _graph
from ndftree._interop._onnx._encoding import encode
from ndftree._interop._onnx._inputs import Inputs
from ndftree._interop._onnx._networks import _choose_groups, group_networks
from ndftree._view import view_of

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def start(source):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(source, options)


def exported(model):
    ndftree.export_onnx(model, "m.onnx")
    onnx.checker.check_model("m.onnx", full_check=True)
    return start("m.onnx")


def as_strings(cells):
    return np.vectorize(lambda own: "" if pd.isna(own) else str(own), [object])(cells)


def run(session, X):
    inputs = session.get_inputs()
    is_whole = isinstance(X, np.ndarray)
    parts = [X] if is_whole else [own.to_numpy(object)[:, None] for _, own in X.items()]
    feed = {
        own.name: as_strings(part) if own.type == "tensor(string)" else part.astype(float)
        for own, part in zip(inputs, parts, strict=True)
    }
    return session.run(None, feed)


def assert_same(model, X, given=None, session=None):
    *labels, table = run(session or exported(model), X if given is None else given)
    view, expected = view_of(model), outputs_of(model, X)
    expected = np.hstack(expected) if isinstance(expected, list) else expected.reshape(len(X), -1)
    is_exact = view.power == 1 and (not view.boosting or view.boosting.link == "identity")
    tolerance = {"atol": 1e-5} if view.soft else {"rtol": 0 if is_exact else 1e-12, "atol": 1e-300}
    assert_allclose(table, expected, **tolerance)
    assert table.shape == expected.shape
    if not is_regressor(model):
        assert_array_equal(np.column_stack(labels), model.predict(X).reshape(len(X), -1))


def by_category(values):
    """Return a tree that predicts each category's position, and -1 for a missing one."""
    frame = pd.DataFrame({"c": pd.Series([*values, None] * 30, dtype=object)})
    model = tree_regressor(categorical_features=["c"], topology="threshold")
    return model.fit(frame, [*range(len(values)), -1] * 30)


def positions(session, texts):
    return session.run(None, {"c": np.array(texts, object)[:, None]})[0].round().ravel().tolist()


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
def test_every_kind_of_model_and_column(model, monkeypatch):
    monkeypatch.setattr(_blocks, "_USUAL_CELLS", 100)
    numbers, new = draw_numbers(0, 600), draw_numbers(1, 307)
    new[::7, :4] *= [1e3, -50, 1e40, 0.5]
    new[::11, [0, 3]] = np.nan
    frame, test = (
        as_frame(own).assign(id=own[:, 5] / 10, wait=pd.to_timedelta(own[:, 5], "h"))
        for own in (numbers, new)
    )
    test.loc[::13, ["town", "id"]] = "Unseen", 7.5
    y = labels_of(numbers)
    y = (y == "high") * numbers[:, 2] + (y == "mid") if is_regressor(model) else y
    model = clone(model).set_params(categorical_features=["id"]).fit(frame, y)
    given = test.assign(
        day=(test["day"] - pd.Timestamp(0)).dt.total_seconds(), wait=test["wait"].dt.total_seconds()
    )
    session = exported(model)
    assert [(own.name, own.shape) for own in session.get_inputs()] == [
        (name, ["rows", 1]) for name in frame
    ]
    for n_rows in (1, 17, 307):
        assert_same(model, test[:n_rows], given[:n_rows], session)
    shapes = [own.shape for own in run(session, given[:0])]
    assert shapes == ([(0, 1)] if is_regressor(model) else [(0,), (0, 3)])


def test_the_encoder_gives_the_same_bits(rng):
    X = draw_numbers(0, 600)[:, :4]
    X = np.column_stack(
        [X, X[:, 0] * 1e-50, np.where(X[:, 0] > 1, -9999, X[:, 2]), [-1, 0, 1] * 200]
    )
    columns = view_of(tree().fit(X, X[:, 0] > 0)).inputs
    assert len(columns.encoder.scaler.knots) == 2
    powers = np.float32(2.0 ** np.arange(128))
    edges = np.concatenate([powers, *(np.nextafter(powers, np.float32(to)) for to in (0, np.inf))])
    wild = rng.normal(size=(5000, 7)) * 10.0 ** rng.integers(-60, 60, (5000, 7))
    X = np.vstack([X, wild, np.outer([*edges, *-edges, 1.7e308, -1.7e308, np.nan], np.ones(7))])

    graph, expected = _graph.Graph([]), np.empty((len(X), 8), np.float32)
    graph.output("features", encode(Inputs.declare(graph, columns), columns), ["rows", 8])
    columns.encoder._encode_dense(as_table(X), expected, 1)
    assert_array_equal(run(start(graph.serialize({})), X)[0], expected)


@pytest.mark.parametrize("topology", ["threshold", "perceptron", "mlp", "mlpc"])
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


def test_converted_compressed_and_trivial_models(rng):
    X, y = noisy_classes(400)
    X[rng.random(X.shape) < 0.1] = np.nan
    converted = ndftree.from_sklearn(RandomForestClassifier(3, random_state=0).fit(X, y))
    small = ndftree.compress(
        forest(4).fit(X, y), X, y, max_bytes=2500, X_val=X, y_val=y, random_state=0
    )
    for model in (converted, small, tree().fit(X, 0 * y), boosted().fit(X, 0 * y)):
        assert_same(model, X)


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
    names = [own.name for own in session.get_outputs()]
    assert names == ["label_0", "label_1", "label_2", "probabilities"]


@pytest.mark.parametrize(
    ("model", "cuts"),
    [(boosted(), [0]), (boosted(), [-1, 1]), (boosted_regressor(loss="absolute_error"), None)],
    ids=["logistic", "softmax", "identity"],
)
def test_boosting_with_many_levels_and_pairs(model, cuts):
    (frame, y), (test, _) = with_pairs(), with_pairs(400, seed=1)
    model = clone(model).set_params(categorical_features=["shop"])
    model.fit(frame, y if cuts is None else np.digitize(y, cuts))
    assert view_of(model).inputs.encoder.pairs
    test.loc[::7, "town"], test.loc[::9, "shop"], test.loc[::10, "town"] = "Unseen", 0.5, None
    test.loc[::11, ["shop", "x"]] = np.nan
    assert_same(model, test)


@pytest.mark.parametrize("baseline", [-1e4, -40.3, 700, 1e300])
def test_large_scores(baseline):
    X, y = diagonal()
    model = boosted(max_iter=1).fit(X, y)
    assert_same(model._with_trees(view_of(model).output_trees, None, np.array([baseline])), X)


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


def test_categories_that_are_numbers_match_by_value():
    session = exported(by_category([0, 1, 0.1, -25, 12345.678, 1e20]))
    assert positions(session, ["1", "1.0", "01", "1e0", "+1", "True", "true"]) == [1] * 7
    assert positions(session, ["0", "-0.0", "False"]) == [0] * 3
    assert positions(session, ["0.1", str(float(np.float32(0.1))), "-25.00"]) == [2, 2, 3]
    assert positions(session, ["12345.678", "1e+20", str(10**20)]) == [4, 5, 5]
    assert positions(session, ["", "nan", "2", "-26", "1e30"]) == [-1] * 5
    with pytest.raises(Exception, match="Cast"):
        positions(session, ["Oslo"])
    with pytest.raises(Exception, match="contains infinity"):
        positions(session, ["inf"])


def test_huge_integer_categories_match_by_their_digits():
    session = exported(by_category([7, 2**60, 2**60 + 1]))
    assert positions(session, ["7.0", *(str(2**60 + k) for k in range(3))]) == [0, 1, 2, -1]


def test_categories_that_are_text_match_as_written():
    session = exported(by_category(["1", "1.0", "01", "True", "nan", "Köln"]))
    given = ["1", "1.0", "01", "True", "nan", "Köln", "", "001", "true", "köln"]
    assert positions(session, given) == [0, 1, 2, 3, 4, 5, -1, -1, -1, -1]


def test_categories_of_mixed_types():
    session = exported(by_category(["a", 1, 0.1]))
    assert positions(session, ["a", "1", "1.0", "True", "0.1", "b"]) == [0, 1, 1, 1, 2, -1]
    with pytest.raises(ValueError, match="'c' has the categories 1 and '1'"):
        exported(by_category([1, "1"]))


def test_categories_that_are_dates():
    session = exported(by_category([pd.Timestamp("2024-01-30"), pd.Timestamp("2024-01-30 09:15")]))
    given = ["2024-01-30", "2024-01-30 00:00:00", "2024-01-30T09:15:00", "2024-01-31"]
    assert positions(session, given) == [0, 0, 1, -1]


def test_an_empty_string_that_is_a_category():
    with pytest.warns(UserWarning, match="'c' has the category \"\""):
        session = exported(by_category(["a", ""]))
    assert positions(session, ["a", "", "unseen"]) == [0, 1, -1]


@pytest.mark.parametrize("values", [np.arange(200), np.arange(200).astype(str), [None] * 200])
def test_a_column_with_no_common_category(values):
    X, y = diagonal()
    frame = pd.DataFrame({"x": X[:, 0], "id": values})
    assert_same(tree(categorical_features=["id"]).fit(frame, y), frame)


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
    kind = "tensor(string)" if has_text else "tensor(double)"
    assert [(own.name, own.type) for own in session.get_inputs()] == [("X", kind)]
    assert_same(model, X, session=session)


def test_names_that_clash(rng):
    names = ["label", "probabilities", "label_", "t0", "t7", "", "_", "rows", 'é "/\n<script>']
    frame = pd.DataFrame(rng.normal(size=(200, len(names))), columns=names)
    session = exported(model := forest(3).fit(frame, frame.sum(axis=1) > 0))
    assert [own.name for own in session.get_inputs()] == [name or "__" for name in names]
    assert [own.name for own in session.get_outputs()] == ["label__", "probabilities_"]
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
    assert {own.domain: own.version for own in file.opset_import} == {"": 17, "ai.onnx.ml": 2}
    assert file.ir_version == 8


def test_one_wide_network_does_not_pad_the_others():
    widths = np.array([[3, 0, 0, 0]] * 500 + [[900, 0, 0, 0], [4, 0, 0, 0], [3, 8, 0, 0]])
    groups = [members.tolist() for members in _choose_groups(widths)]
    assert groups == [[500], [*range(500), 501], [502]]

    trees = view_of(forest(4, topology="mlp", weight_price=None).fit(*noisy_classes())).trees
    padded = sum(own.size for group in group_networks(trees) for own in group.layers)
    assert 1 <= padded / sum(own.arrays["network_weights"].size for own in trees) <= 1.5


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
    trees = view_of(model).output_trees
    ndftree.export_onnx(model._with_trees([trees[0]] * 2000), "m.onnx")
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
    with pytest.raises(ValueError, match="zero byte"):
        ndftree.export_onnx(by_category(["a\0b", "c"]), "m.onnx")
    with pytest.raises(ValueError, match="UTF-8"):
        ndftree.export_onnx(by_category([b"\xff", b"c"]), "m.onnx")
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


def test_importing_ndftree_does_not_import_onnx():
    assert run_script("import ndftree._cli, sys; print('onnx' in sys.modules)") == "False"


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
