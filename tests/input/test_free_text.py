"""Learning from the words of a column."""

import pickle
import re
import unicodedata
import warnings
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from helpers import encoder_of, features_of, original_of
from numpy.testing import assert_allclose, assert_array_equal
from raw_tables import BAD, GOOD, ODD_TEXTS, reviews
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

import ndftree
from ndftree import NeuralDecisionBoostingClassifier, NeuralDecisionBoostingRegressor
from ndftree._base import learner_of
from ndftree._input._text import _lexicon
from ndftree._input._text._lexicon import Lexicon, Texts
from ndftree._input._text._ridge import solve_ridge


def boosted(**settings):
    return NeuralDecisionBoostingRegressor(random_state=0, max_iter=60, **settings)


@pytest.fixture(scope="module")
def model():
    return boosted().fit(*reviews())


def naive_terms(text):
    """The terms of a text in Latin, Cyrillic or Chinese letters and emoji."""
    bare = "".join(c for c in unicodedata.normalize("NFD", text) if not unicodedata.combining(c))
    words = re.findall(r"[\u4e00-\U0001f9ff]|[^\W_\u4e00-\u9fff]+", bare.lower())
    runs = {f" {word} "[at : at + 3] for word in words if len(word) > 1 for at in range(len(word))}
    return {f" {word} " for word in words} | {f" {a} {b} " for a, b in pairwise(words)} | runs


def test_the_terms_are_those_in_three_rows():
    column = reviews(200)[0]["review"].tolist() + ["twice seen"] * 2 + ["Thrice SEEN"] * 3
    values, codes = np.unique(column, return_inverse=True)
    lexicon = Lexicon.fit(Texts(values.tolist(), codes))
    counts = Counter(term for text in column for term in naive_terms(text))
    assert lexicon.terms == sorted(term for term, count in counts.items() if count >= 3)
    assert " thrice seen " in lexicon.terms
    assert " twice " not in lexicon.terms

    rows = lexicon.weigh(column)
    for text, row in zip(column, rows.toarray(), strict=True):
        found = {lexicon.terms[at] for at in np.flatnonzero(row)}
        assert found == naive_terms(text) & set(lexicon.terms)
    assert_allclose(rows.power(2).sum(axis=1), 1, rtol=1e-3)


def test_the_ridge_regression_is_that_of_scikit_learn():
    frame, y = reviews(300)
    texts = Texts(frame["review"].tolist(), np.arange(300))
    rows, weights = Lexicon.fit(texts).weigh(texts.values), np.linspace(0.5, 2, 300)
    found = solve_ridge(rows, weights[:, None], (weights * y)[:, None], n_steps=30)
    peer = Ridge(2, fit_intercept=False).fit(rows.toarray(), y, weights)
    assert_allclose(found[:, 0], peer.coef_, atol=1e-3)


@pytest.mark.parametrize(
    ("make", "least"),
    [
        (boosted, 0.8),
        (lambda: ndftree.NeuralDecisionForestRegressor(20, random_state=0), 0.75),
        (lambda: ndftree.NeuralDecisionTreeRegressor(random_state=0), 0.6),
    ],
)
def test_regressors_learn_from_words(make, least):
    assert make().fit(*reviews()).score(*reviews(seed=1)) > least
    assert make().set_params(text_features=None).fit(*reviews()).score(*reviews(seed=1)) < 0.2


@pytest.mark.parametrize(
    "make",
    [
        lambda: NeuralDecisionBoostingClassifier(max_iter=40),
        lambda: ndftree.NeuralDecisionForestClassifier(20),
        ndftree.SoftDecisionForestClassifier,
    ],
)
def test_classifiers_learn_from_words(make):
    (X, y), (later, truth) = reviews(), reviews(seed=1)
    fitted = make().set_params(random_state=0).fit(X, np.digitize(y, [-0.5, 0.5]))
    assert fitted.score(later, np.digitize(truth, [-0.5, 0.5])) > 0.65


def test_more_classes_than_scores():
    rng = np.random.default_rng(0)
    y = rng.integers(70, size=2000)
    X = pd.DataFrame({"t": [f"kind{label}x item {rng.integers(10**6)}" for label in y]})
    fitted = ndftree.NeuralDecisionForestClassifier(10, random_state=0).fit(X[:1500], y[:1500])
    assert encoder_of(fitted).texts[0].n_scores == 64
    assert fitted.score(X[1500:], y[1500:]) > 0.9


def test_misspelt_and_unspaced_words_count(model):
    texts = ["splendidd tastty", "dreadfull stalle", "这个很美味", "这个很难吃", "😀", "🤢"]
    said = model.predict(pd.DataFrame({"review": texts, "x": 0.0}))
    assert (said[::2] > said[1::2] + 1).all()


def test_case_accents_and_width_make_no_difference(model):
    texts = ["délicieux 12", "DELICIEUX, 12", "de\u0301licieux\n\uff11\uff12"]
    assert np.ptp(model.predict(pd.DataFrame({"review": texts, "x": 0.0}))) == 0


def test_a_row_does_not_depend_on_the_others(model):
    frame = pd.DataFrame(
        {"review": [*ODD_TEXTS, "\ud800 a\0b", "stale " * 10**5], "x": 0.0}, dtype=object
    )
    alone = [model.predict(frame[at : at + 1])[0] for at in range(len(frame))]
    assert_array_equal(model.predict(frame), alone)
    assert np.isfinite(alone).all()


def test_a_column_that_changes_its_type(model):
    with pytest.raises(ValueError, match="'review' of X holds numbers"):
        model.predict(pd.DataFrame({"review": [1.5], "x": 0.0}))
    with pytest.raises(ValueError, match="'review' of X holds dates, but it held text"):
        model.predict(pd.DataFrame({"review": pd.to_datetime(["2024-01-30"]), "x": 0.0}))
    missing = model.predict(pd.DataFrame({"review": [np.nan], "x": 0.0}))
    assert missing == model.predict(pd.DataFrame({"review": [None], "x": 0.0}))


@pytest.mark.parametrize("dtype", ["category", "string", object])
def test_the_type_of_the_column_makes_no_difference(model, dtype):
    X, y = reviews()
    other = boosted(n_jobs=1).fit(X.astype({"review": dtype}), y)
    assert_array_equal(other.predict(X), model.predict(X))


@pytest.mark.parametrize("pattern", ["id_{:05}", "Order {}", "x-{}-A"])
def test_ids_add_nothing_even_if_the_rows_are_sorted(pattern):
    X, y = reviews()
    order = np.argsort(y)
    X = X.iloc[order].assign(id=[pattern.format(at) for at in range(len(y))])
    with pytest.warns(UserWarning, match="'id' of X adds little or nothing"):
        assert list(encoder_of(boosted().fit(X, y[order])).texts) == [0]


def test_words_that_tell_nothing_are_left_out():
    n_read = 0
    for seed in range(20):
        y = np.random.default_rng(seed).normal(size=150)
        with warnings.catch_warnings(action="ignore"):
            n_read += len(encoder_of(boosted().fit(reviews(150, seed)[0], y)).texts)
    assert n_read <= 1


def test_no_row_reads_its_own_target():
    X, y = reviews()[0], np.random.default_rng(0).normal(size=600)
    fitted = boosted(text_features=["review"]).fit(X, y)
    score, rows = encoder_of(fitted).places[2][:1], np.arange(600)
    first = learner_of(fitted).read(X, y, None, 1).source.read(score, rows)[:, 0]
    again = original_of(fitted, X, y).training.source.read(score, rows)[:, 0]
    assert_allclose(first, again, atol=1e-3)
    assert abs(np.corrcoef(first, y)[0, 1]) < 0.12
    assert np.corrcoef(features_of(fitted, X).read(score, rows)[:, 0], y)[0, 1] > 0.4


def test_the_out_of_bag_score_is_honest():
    (X, y), (later, truth) = reviews(1500), reviews(1500, 1)
    y, truth = np.array([y, truth]) + np.random.default_rng(0).normal(size=(2, 1500))
    forest = ndftree.NeuralDecisionForestRegressor(50, oob_score=True, random_state=0).fit(X, y)
    assert forest.oob_score_ < forest.score(later, truth) + 0.04


@pytest.mark.parametrize("splitter", [GroupKFold(3), TimeSeriesSplit(2, test_size=120)])
def test_the_scores_keep_to_the_users_splits(splitter):
    rng, groups = np.random.default_rng(0), np.arange(600) // 6
    texts = reviews(100)[0]["review"][groups] + [f" {n}" for n in rng.integers(10**4, size=600)]
    X, y = texts.to_frame(), rng.normal(size=100)[groups] + 0.1 * rng.normal(size=600)
    splits = list(splitter.split(X, y, groups if isinstance(splitter, GroupKFold) else None))
    fitted = boosted(cv=splits).fit(X, y)
    is_held = ~np.isnan(fitted.oob_prediction_)
    assert encoder_of(fitted).texts
    assert r2_score(y[is_held], fitted.oob_prediction_[is_held]) < 0.15


def test_versions_are_no_numbers():
    versions = [f"{n % 9}.{n % 7}" if n % 3 else f"{n % 9}.{n % 5}.{n}" for n in range(90)]
    X = pd.DataFrame({"version": [*versions, *["Varies with device"] * 10]})
    assert list(encoder_of(boosted().fit(X, np.arange(100) % 2)).categories) == [0]


def test_the_parameters_overrule_the_content():
    X, y = reviews(200)
    X = X.assign(size=np.tile(["1 l", "2 l"], 100), nothing=None)
    assert not encoder_of(boosted(categorical_features=["review"]).fit(X, y)).texts
    chosen = boosted(text_features=["size", "nothing"]).fit(X, y)
    assert list(encoder_of(chosen).texts) == [2, 3]
    assert_array_equal(pickle.loads(pickle.dumps(chosen)).predict(X), chosen.predict(X))
    array = X[["review", "x"]].to_numpy()
    assert boosted(text_features=[0]).fit(array, y).score(array, y) > 0.7


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["x"], "'x' of X is named in text_features, but it holds numbers"),
        (["absent"], r"text_features names \['absent'\]"),
        ("review", "text_features must be a list"),
    ],
)
def test_a_wrong_choice_is_refused(given, message):
    with pytest.raises(ValueError, match=message):
        boosted(text_features=given).fit(*reviews(50))


def test_the_work_of_counting_and_the_terms_are_bounded(monkeypatch):
    monkeypatch.setattr(_lexicon, "_MOST_COUNTED_TERMS", 500)
    texts = Texts(reviews()[0]["review"].tolist(), np.arange(600))
    lexicon = Lexicon.fit(texts, 50)
    assert len(lexicon.terms) == 50
    assert " the " in lexicon.terms


@pytest.mark.filterwarnings("ignore:Glyph")
def test_inspection_names_the_words(model, tmp_path):
    X, y = reviews()
    raising, lowering = encoder_of(model).texts[0].leading_terms(0, 4)
    assert {*raising} <= {"splendid", "tasty", "delicieux", "美 味", "美", "味", *GOOD}
    assert {*lowering} <= {"难 吃", "难", "吃", *BAD}
    assert f"text score of review ({raising[0]}, " in ndftree.inspection.export_text(model)
    ndftree.inspection.write_report(model, tmp_path / "r.html", X, y)
    assert ", ".join(lowering) in (tmp_path / "r.html").read_text("utf-8")
    assert model.feature_importances_[0] > 0.8


@pytest.mark.parametrize(
    "make", [boosted, lambda: ndftree.NeuralDecisionForestRegressor(32, random_state=0)]
)
def test_compress_keeps_the_words_that_matter(make, tmp_path):
    X, y = reviews()
    small = ndftree.compress(make().fit(X, y), X, y, max_bytes=4000, random_state=0)
    ndftree.save(small, tmp_path / "m.ndf")
    assert (tmp_path / "m.ndf").stat().st_size <= 4000
    assert small.score(*reviews(seed=1)) > 0.7
