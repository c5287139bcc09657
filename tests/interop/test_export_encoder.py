"""What C and ONNX must both repeat of the encoder: limits, levels, spellings and stored models."""

import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import c_programs
import numpy as np
import onnx_sessions
import pandas as pd
import pytest
from boosted_models import boosted_regressor, with_pairs
from c_programs import Compiled
from helpers import (
    encoder_of,
    forest,
    forest_regressor,
    noisy_classes,
    tree,
    tree_regressor,
    trees_of,
    with_trees,
)
from numpy.testing import assert_array_equal
from onnx_sessions import exported, start
from stored_models import FIXTURES, draw_numbers, input_for

import ndftree
from ndftree._input import Encoder
from ndftree._input._blocks import NumberBlock
from ndftree._input._categories import Vocabulary, as_category
from ndftree._interop._onnx._categories import find_texts
from ndftree._interop._onnx._graph import Graph

MISSING, UNKNOWN = -1, -2


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def by_category(values):
    """Return a tree that predicts each category's position, or MISSING or UNKNOWN."""
    rare = [str(k) if isinstance(values[0], str) else k for k in range(900, 930)]
    if isinstance(values[0], pd.Timestamp):
        rare = list(pd.to_datetime(rare, unit="D"))
    frame = pd.DataFrame({"c": pd.Series([*values, None] * 30 + rare, dtype=object)})
    model = tree_regressor(categorical_features=["c"], topology="threshold")
    return model.fit(frame, [*range(len(values)), MISSING] * 30 + [UNKNOWN] * 30)


def in_onnx(model):
    """Return a function from the cells of a model's one column to its rounded predictions."""
    session = exported(model)

    def predict(cells):
        strings = np.array(["" if cell is None else cell for cell in cells], object)
        return session.run(None, {"c": strings[:, None]})[0].round().ravel().tolist()

    return predict


def unoptimised(model):
    """Compile quickly. The tests of C itself use the optimiser."""
    return Compiled(model, Path.cwd(), flags=["-O0"])


def in_c(model):
    compiled = unoptimised(model)

    def predict(cells):
        row = [cell if isinstance(cell, float) else compiled.category(0, cell) for cell in cells]
        return compiled.predict_numbers(np.array(row)[:, None], 1)[0].round().tolist()

    return predict


in_both = pytest.mark.parametrize("export", [in_c, in_onnx])


def assert_both_agree(model, X):
    given = rows = X
    compiled = unoptimised(model)
    if isinstance(X, pd.DataFrame):
        if "day" in X:
            given = X.assign(day=(X["day"] - pd.Timestamp(0)).dt.total_seconds())
        rows = given.copy()
        for name in given.select_dtypes(exclude="number"):
            rows[name] = [compiled.category(X.columns.get_loc(name), cell) for cell in X[name]]
    c_programs.assert_same(model, compiled, X, rows)
    onnx_sessions.assert_same(model, X, given)


@in_both
def test_other_spellings_of_a_category(export):
    predict = export(by_category(["Oslo", "Köln", "New York", "Straße", "Việt", "서울"]))
    spellings = [
        ["Oslo", "OSLO", "Oslo ", "Oslo\xa0", "\ufeff\toslo\r\n"],
        ["Ko\u0308ln", "KÖLN", "KO\u0308LN "],
        ["new  york", "New\xa0York"],
        ["STRASSE", "stra\u1e9ee", "\ufb06rasse"],
        ["VIỆT", "Viê\u0323t", "Vie\u0302\u0323t", "Vie\u0323\u0302t"],
        [unicodedata.normalize("NFD", "서울"), "서우\u11af"],
    ]
    for position, texts in enumerate(spellings):
        assert predict(texts) == [position] * len(texts)
    others = ["Koln", "NewYork", "Os lo", "Oslo.", "Osl", "Osló", " ", "Oslo" * 1000, "🙂"]
    assert predict([*others, None]) == [UNKNOWN] * len(others) + [MISSING]


@in_both
def test_the_nearest_spelling_wins(export):
    texts = ["us", "US", "1", "1.0", "nan", "a.*", r"[\Q("]
    predict = export(by_category(texts))
    assert predict(texts) == predict([f"{text} " for text in texts]) == list(range(7))
    # Of equally common categories, the first in order counts as the commonest.
    assert predict(["Us", "A.*", r"[\q(", "ab", "01", "110"]) == [1, 5, 6] + [UNKNOWN] * 3


@in_both
def test_a_whole_number_is_one_category_with_or_without_its_point(export):
    model, cells = by_category(["1", "2.0", "3", "3.0 "]), ["1.0", "1,0", "2", "3.0", "1.00"]
    in_python = model.predict(pd.DataFrame({"c": cells})).round().tolist()
    assert export(model)(cells) == in_python == [0, 0, 1, 3, UNKNOWN]


def random_texts(rng):
    """Return categories of awkward characters, and many texts that are like them."""
    cased = "asStfiIkKİßẞﬁﬃςΣ\u0131\u017f\u03c3\u212a"
    composed = "éÅåǰệ가각\u1100\u1161\u11a8\u0301\u0323\u0302\u030a\u212b\u037e"
    letters = list(cased + composed + "; .-\xa0")
    categories = {"".join(rng.choice(letters, rng.integers(1, 6))) for _ in range(400)}
    texts = []
    for category in sorted(categories):
        for change in (str, str.upper, str.lower, str.title, str.casefold):
            forms = [unicodedata.normalize(form, change(category)) for form in ("NFC", "NFD")]
            shuffled = "".join(rng.permutation(list(forms[1])))
            texts += [*forms, shuffled, f"\u3000{category}\u200b", category + rng.choice(letters)]
    return sorted(categories), texts


def every_cased_or_composed_character(_):
    characters = [chr(code) for code in range(1, 0x30000) if not 0xB000 <= code < 0xE000]
    texts = [
        c for c in characters if c.isspace() or unicodedata.normalize("NFD", c.casefold()) != c
    ]
    categories = {unicodedata.normalize("NFD", text.casefold()) for text in texts}
    return sorted(categories), texts


def levels_in_onnx(vocabulary, texts):
    graph = Graph([])
    cells = graph.input("cells", object, ["rows"], "")
    graph.output("levels", find_texts(cells, vocabulary, "c"), ["rows"])
    return start(graph.serialize({})).run(None, {"cells": np.array(texts, object)})[0]


@pytest.mark.parametrize("draw", [random_texts, every_cased_or_composed_character])
def test_every_text_gets_its_level_in_python(draw, rng):
    categories, texts = draw(rng)
    frame = pd.DataFrame({"c": categories * 3})
    model = tree(max_depth=1, categorical_features=["c"]).fit(frame, np.arange(len(frame)) % 2)
    vocabulary = encoder_of(model).categories[0].vocabulary
    expected = list(map(vocabulary.level_of, texts))
    assert len(set(expected)) > 300
    assert_array_equal(levels_in_onnx(vocabulary, texts), expected)

    compiled = unoptimised(model)
    codes = np.array([compiled.category(0, text) for text in [*vocabulary.categories, "unseen"]])
    assert_array_equal([compiled.category(0, text) for text in texts], codes[expected])


def test_long_categories_are_matched_in_several_expressions():
    vocabulary = Vocabulary([f"{k} " + "a word " * 150 + "s" * 300 for k in range(12)], "text")
    texts = [text.upper() for text in vocabulary.categories]
    assert_array_equal(levels_in_onnx(vocabulary, [*texts, "other"]), range(13))


def test_onnx_matches_numbers_in_any_notation():
    predict = in_onnx(by_category([0, 1, 0.1, -25, 12345.678, 1e20, 10**7]))
    assert predict(["1", "1.0", "01", "1e0", "+1", "True", "true", " 1.00 "]) == [1] * 8
    assert predict(["0", "-0.0", "False", "0E+00"]) == [0] * 4
    assert predict(["0.1", ".10", str(float(np.float32(0.1))), "-25.00"]) == [2, 2, 2, 3]
    assert predict(["12345.678", "1e+20", str(10**20), "1.0E7"]) == [4, 5, 5, 6]
    assert predict([None, "nan", "2", "25", "1e30"]) == [MISSING] * 2 + [UNKNOWN] * 3
    for text in ("Oslo", "inf", "0,1", "1,200.5", "1 200", "0.1e1"):
        with pytest.raises(Exception, match="'c' held numbers, but a string is no finite number"):
            predict(["1", text])


def test_onnx_rounds_fractions_as_python_does(rng):
    drawn = rng.normal(size=60) * 10.0 ** rng.integers(-9, 9, 60)
    numbers = np.array([*drawn, 1 / 3, 0.75, 0.1 + 0.2, 0.001, 1, 10, 9999.5, 99.999999])
    vocabulary = Vocabulary(list(map(as_category, numbers)), "numbers")
    near = np.outer(numbers, 1 + np.array([0, 3e-16, -3e-16, *rng.normal(size=20) * 5e-8])).ravel()
    expected = [vocabulary.level_of(as_category(number)) for number in near]
    assert 0.2 < np.mean(np.equal(expected, vocabulary.unknown)) < 0.8
    for write in (repr, "{:.17g}".format, "{:.16E}".format, lambda x: f"{Decimal(x):f}"):
        assert_array_equal(levels_in_onnx(vocabulary, list(map(write, near.tolist()))), expected)


@in_both
def test_huge_integers_match_by_their_digits(export):
    predict = export(by_category([7, 2**60, 2**60 + 1]))
    assert predict(["7.0", *(str(2**60 + k) for k in range(3))]) == [0, 1, 2, UNKNOWN]


@in_both
def test_categories_of_mixed_types(export):
    predict = export(by_category(["a", 1, 0.1]))
    assert predict(["A", "1", "1.0", "True", "0.1", "b"]) == [0, 1, 1, 1, 2, UNKNOWN]


def test_onnx_refuses_a_number_beside_its_text():
    with pytest.raises(ValueError, match="'c' has the categories 1 and '1'"):
        exported(by_category([1, "1"]))


def test_c_never_takes_a_number_for_a_position():
    predict = in_c(by_category(["a", 1, "1", 0.1, 2**60]))
    assert predict([1.0, "1", 0.1, 2.0**60, 0.0, 2.0]) == [1, 2, 3, 4, UNKNOWN, UNKNOWN]
    assert np.isnan(in_c(by_category(["1", "2"]))([0.0, 1.0, 2.0])).all()


def test_c_refuses_text_in_a_column_of_numbers():
    frame, y = with_pairs(200)
    for columns in (["x"], ["x", "town"]):
        compiled = unoptimised(tree().fit(frame[columns], y > 0))
        assert compiled.predict([[compiled.category(0, "0.5"), np.nan]])[0] == -1


@in_both
def test_categories_that_are_dates(export):
    predict = export(by_category([pd.Timestamp("2024-01-30"), pd.Timestamp("2024-01-30 09:15")]))
    assert predict(["2024-01-30", "2024-01-30 00:00:00", "2024-01-31"]) == [0, 0, UNKNOWN]
    moments = ["2024-01-30T09:15:00", "2024-01-30T09:15:00.000Z", "2024-01-30 09:15:00+00:00"]
    assert predict(moments) == [1] * 3


def test_an_empty_string_that_is_a_category():
    model = by_category(["a", ""])
    assert in_c(model)(["a", "", " ", None, "b"]) == [0, 1, 1, MISSING, UNKNOWN]
    with pytest.warns(UserWarning, match='takes "<NA>" for a missing value'):
        predict = in_onnx(model)
    assert predict(["a", "", " ", "<NA>", "b"]) == [0, 1, 1, MISSING, UNKNOWN]


def test_missing_and_unknown_values_in_pairs():
    (frame, y), (test, _) = with_pairs(), with_pairs(300, seed=1)
    frame.loc[frame["town"] == "t1", "town"] = None
    frame.loc[frame["shop"] == 10, "shop"] = np.nan
    frame.loc[:59, "town"] = [f"rare {k}" for k in range(60)]
    model = boosted_regressor(categorical_features=["shop"]).fit(frame, y)
    encoder = encoder_of(model)
    towns = encoder.categories[1].vocabulary
    assert {towns.level_of(None), towns.unknown} <= set(encoder.pairs[0].members()[0])
    test.loc[::3, "town"] = test["town"].str.upper()
    test.loc[::5, "town"], test.loc[::7, "shop"] = None, np.nan
    assert_both_agree(model, test)


def test_numbers_beyond_the_training_range(rng):
    X = rng.random((300, 3))
    model = forest_regressor(3, topology="perceptron", weight_price=None).fit(X, X @ [1, -1, 1])
    far, farther = X[:50].copy(), X[:50].copy()
    far[:, 0], farther[:, 0] = [2, -2] * 25, [1e9, -1e9] * 25
    assert_array_equal(model.predict(far), model.predict(farther))
    assert_both_agree(model, np.vstack([far, farther, np.full((1, 3), np.nan)]))


def test_a_compressed_forest(rng):
    X, y = noisy_classes(400)
    X[rng.random(X.shape) < 0.1] = np.nan
    model = forest(4).fit(X, y)
    small = ndftree.compress(model, X, y, max_bytes=2500, X_val=X, y_val=y, random_state=0)
    assert_both_agree(small, X)
    assert "uint16_t m_member0_weights" in Path("model.c").read_text()
    assert unoptimised(small).predict([[np.inf, *[0] * 7]])[0] == -1


def stored_tables():
    """Return the stored models of tables in the first release's format, and in the later ones."""
    paths = [*FIXTURES.glob("format_1/*.ndf"), *FIXTURES.glob("format_[3-9]/*.ndf")]
    images = ("segmenter", "paper", "volumes")
    return sorted(path for path in paths if not path.stem.endswith((*images, "words_and_times")))


@pytest.mark.parametrize("path", stored_tables(), ids=lambda p: f"{p.parent.name}-{p.stem}")
def test_stored_models(path):
    numbers = draw_numbers(1, 60)
    numbers[::7, 0] *= 50
    X = input_for(path.stem, numbers, None)
    if isinstance(X, pd.DataFrame):
        X = X.astype({"id": float})
        X.loc[::5, "town"], X.loc[::9, "town"] = "OSLO", "Unseen"
    assert_both_agree(ndftree.load(path), X)


@pytest.mark.parametrize("model", [boosted_regressor(), forest_regressor(2)], ids=type)
def test_no_file_names_a_rare_value(model, rng):
    counts = {"once": (200, 1), "twice": (20, 2), "often": (40, 10)}
    addresses = [
        f"{word}{k}@example.org" for word, (n, times) in counts.items() for k in [*range(n)] * times
    ]
    frame = pd.DataFrame({"address": addresses, "team": rng.choice(["a", "b"], len(addresses))})
    model.fit(frame, rng.normal(size=len(frame)) + frame["address"].str.len())
    for export, path in (ndftree.export_c, Path("m.c")), (ndftree.export_onnx, Path("m.onnx")):
        export(model, path)
        content = path.read_bytes().lower()
        assert b"often39@example.org" in content
        assert b"once" not in content
        assert b"twice" not in content


@pytest.mark.parametrize("export", [ndftree.export_c, ndftree.export_onnx])
def test_an_unknown_kind_of_block_is_refused(export):
    @dataclass(frozen=True)
    class MoonBlock(NumberBlock):
        type_name = "moons"

    model = tree().fit([[0], [1]], [0, 1])
    numbers = encoder_of(model).numbers
    encoder = Encoder((MoonBlock(numbers.kinds, numbers.origins, numbers.scaler, numbers.flagged),))
    with pytest.raises(TypeError, match="no code for its 'moons'"):
        export(with_trees(model, trees_of(model), encoder), "model")
    assert not list(Path().iterdir())
