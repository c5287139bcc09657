"""Exported C files, compiled and run."""

import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from boosted_models import boosted, boosted_regressor, with_pairs
from c_programs import COMPILERS, STRICT, Compiled, assert_same
from helpers import (
    diagonal,
    encoder_of,
    forest,
    forest_regressor,
    member_of,
    noisy_classes,
    noisy_numbers,
    soft,
    tree,
    tree_regressor,
    trees_of,
    with_trees,
)
from pictures import scene, segmenter
from sklearn.base import clone, is_regressor
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier
from stored_models import as_frame, draw_numbers, labels_of

import ndftree
from ndftree._base import model_of
from ndftree._compression._boosted import _compressor


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize(
    "model",
    [
        forest(6, leaf_smoothing=2.0),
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
def test_every_kind_of_column(model, compiler, tmp_path):
    numbers, new = draw_numbers(0, 600), draw_numbers(1, 300)
    new[::7, :4] *= [1e3, -50, 1e40, 0.5]
    new[::11, [0, 3]] = np.nan
    frame, test = (
        as_frame(rows).drop(columns="id").assign(code=rows[:, 5] / 10) for rows in (numbers, new)
    )
    test.loc[::13, ["town", "code"]] = "Unseen", 7.5
    y = labels_of(numbers)
    y = (y == "high") * numbers[:, 2] + (y == "mid") if is_regressor(model) else y
    model = clone(model).set_params(categorical_features=["code"]).fit(frame, y)
    compiled = Compiled(model, tmp_path, compiler)
    rows = test.assign(
        town=[compiled.category(4, town) for town in test["town"]],
        day=(test["day"] - pd.Timestamp(0)).dt.total_seconds(),
    )
    assert_same(model, compiled, test, rows)
    assert compiled.names("m_columns", 7) == list(frame)


def test_a_compiler_that_would_fuse_multiply_adds(tmp_path):
    X, y = noisy_classes(3000)
    model = forest(2, topology="mlp", weight_price=None).fit(X, y)
    assert_same(model, Compiled(model, tmp_path, flags=["-O3", "-std=gnu11", "-march=native"]), X)


def test_converted_and_trivial_models(tmp_path, rng):
    X, y = noisy_classes(400)
    X[rng.random(X.shape) < 0.1] = np.nan
    converted = ndftree.from_sklearn(RandomForestClassifier(3, random_state=0).fit(X, y))
    for model in (converted, tree().fit(X, 0 * y)):
        assert_same(model, compiled := Compiled(model, tmp_path), X)
        assert compiled.predict([[np.inf, *[0] * 7]])[0] == -1


def test_regressors_of_several_outputs_converted_and_constant(tmp_path, rng):
    X, y = noisy_numbers(200)
    X[rng.random(X.shape) < 0.1] = np.nan
    Y = np.column_stack([1e9 + y, -1e-30 * y**2, 0 * y])
    converted = ndftree.from_sklearn(ExtraTreesRegressor(2, random_state=0).fit(X, Y))
    for model in (forest_regressor(3).fit(X, Y), converted, tree_regressor().fit(X, 0 * y)):
        assert_same(model, compiled := Compiled(model, tmp_path), X)
        first, written = compiled.predict_numbers([[np.inf, 0, 0, 0]], 3)
        assert np.isnan(first[0])
        assert not written.any()


@pytest.mark.parametrize("model", [forest(7), RandomForestClassifier(7, max_depth=4)])
def test_a_classifier_of_several_outputs(model, tmp_path):
    X, y = noisy_classes(600, 4, 20)
    Y = np.column_stack([y, np.array(["no", "yes"])[y % 2], ["only"] * 600])
    model = clone(model).set_params(random_state=0).fit(X[:200], Y[:200])
    model = ndftree.from_sklearn(model) if isinstance(model, RandomForestClassifier) else model
    compiled = Compiled(model, tmp_path)
    assert_same(model, compiled, X)
    assert compiled.library.m_predict(np.full(4, np.inf).ctypes, None, None) == -1


@pytest.mark.parametrize(
    ("model", "cuts"),
    [(boosted(), [0]), (boosted(), [-1, 1]), (boosted_regressor(loss="absolute_error"), None)],
    ids=["logistic", "softmax", "identity"],
)
def test_boosting_with_many_levels_and_pairs(model, cuts, tmp_path):
    (frame, y), (test, _) = with_pairs(), with_pairs(400, seed=1)
    model = clone(model).set_params(categorical_features=["shop"])
    model.fit(frame, y if cuts is None else np.digitize(y, cuts))
    assert encoder_of(model).pairs
    test.loc[::7, "town"], test.loc[::9, "shop"], test.loc[::10, "town"] = "Unseen", 0.5, None
    test.loc[::11, ["shop", "x"]] = np.nan
    compiled = Compiled(model, tmp_path, flags=["-O3", "-std=gnu11", "-march=native"])
    rows = test.assign(town=[compiled.category(1, town) for town in test["town"]])
    assert_same(model, compiled, test, rows)


@pytest.mark.parametrize("max_bytes", [1100, 1400])
def test_a_compressed_boosted_model_that_forgot_categories(max_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(_compressor, "_MOST_BLENDS", 1000)
    (frame, y), (test, _) = with_pairs(), with_pairs(400, seed=1)
    model = boosted_regressor(categorical_features=["shop"]).fit(frame, y)
    small = ndftree.compress(model, frame, y, max_bytes=max_bytes, random_state=0)
    assert len(encoder_of(small).categories[1].vocabulary.categories) < 40
    compiled = Compiled(small, tmp_path)
    rows = test.assign(town=[compiled.category(1, town) for town in test["town"]])
    assert_same(small, compiled, test, rows)


@pytest.mark.parametrize("baseline", [-1e4, -700, -40.3, 0.34, 35.1, 700, 1e300])
def test_the_exponential_of_large_scores(baseline, tmp_path):
    X, y = diagonal()
    model = boosted(max_iter=1).fit(X, y)
    model = with_trees(model, trees_of(model), baseline=np.array([baseline]))
    assert_same(model, Compiled(model, tmp_path, flags=["-O0"]), X)


def test_a_weight_may_be_a_number_of_numpy(tmp_path):
    X, y = noisy_numbers(100)
    model = forest_regressor(2).fit(X, y)
    member = replace(member_of(model), weight=np.float64(1 / 3))
    model._model = model_of(model).with_member(member)
    assert_same(model, Compiled(model, tmp_path, flags=["-O0"]), X)


def test_monotonic_models(tmp_path):
    X, y = noisy_numbers(200)
    for make, target in (forest, y > 1), (forest_regressor, y):
        model = make(3, monotonic_cst=[1, 0, -1, 0], leaf_smoothing=1.0).fit(X, target)
        assert_same(model, Compiled(model, tmp_path), X)


def test_names_stay_text(tmp_path, rng):
    names = ['*/ "; int x; /*', "??/\\\n@ é%s\x011", "<script>"]
    frame = pd.DataFrame({name: rng.choice(names, 200) for name in names})
    model = tree().fit(frame, frame[names[0]])
    compiled = Compiled(model, tmp_path)
    assert compiled.names("m_columns", 3) == names
    assert compiled.names("m_classes", 3) == sorted(names)
    rows = [[compiled.category(*cell) for cell in enumerate(row)] for row in frame.to_numpy()]
    assert_same(model, compiled, frame, rows)


@pytest.mark.skipif(not COMPILERS, reason="no C compiler")
def test_two_models_in_one_program(tmp_path):
    for prefix in "ab":
        ndftree.export_c(tree().fit(*diagonal()), tmp_path / f"{prefix}.c", prefix=prefix)
    (tmp_path / "main.c").write_text(
        '#include "a.c"\n#include "b.c"\n'
        "int main(void) { double x[] = {2, 2, 0, 0}; return a_predict(x, 0) + b_predict(x, 0); }\n"
    )
    subprocess.run([COMPILERS[0], *STRICT, "main.c", "-o", "main"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "main"]).returncode == 2


@pytest.mark.skipif(not COMPILERS, reason="no C compiler")
def test_fast_math_does_not_compile(tmp_path):
    ndftree.export_c(tree().fit(*diagonal()), tmp_path / "m.c")
    command = [COMPILERS[0], "-ffast-math", "-c", "m.c"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode != 0
    assert "without -ffast-math" in result.stderr


def test_refusals(tmp_path):
    X, y = diagonal()
    with pytest.raises(TypeError, match="classifiers of tables"):
        ndftree.export_c(segmenter().fit(*scene()), tmp_path / "m.c")
    with pytest.raises(ValueError, match="prefix must be"):
        ndftree.export_c(tree().fit(X, y), tmp_path / "m.c", prefix="a; b")
    with pytest.raises(ValueError, match="zero byte"):
        ndftree.export_c(tree().fit(X, np.array(["a\0b", "c"])[y]), tmp_path / "m.c")
    assert not list(tmp_path.iterdir())
