"""Importances from rows that a model has not seen."""

import numpy as np
import pandas as pd
import pytest
from boosted_models import boosted, boosted_regressor, with_pairs
from helpers import forest, forest_regressor, noisy_classes, noisy_numbers, soft
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_selection import RFE, RFECV, SelectFromModel
from sklearn.inspection import permutation_importance
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold

from ndftree.inspection import HeldOutImportances, _shuffling


def with_ids(n=900, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"id": rng.permutation(n), "x": rng.normal(size=n)})
    X["flag"] = rng.integers(2, size=n)
    return X, X["x"] + 0.8 * X["flag"] + 0.8 * rng.normal(size=n)


@pytest.mark.parametrize("make", [forest, boosted, forest_regressor, boosted_regressor])
@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.filterwarnings("ignore:.* is read as categories")
def test_a_column_of_ids_ranks_last(make, as_text):
    X, y = with_ids()
    X["id"] = X["id"].map("n{}".format) if as_text else X["id"]
    found = HeldOutImportances(make()).fit(X, y > 0.4 if make in (forest, boosted) else y)
    assert found.feature_importances_[0] == 0 < found.feature_importances_[1:].min()
    assert found.importances_mean_.argsort().tolist() == [0, 2, 1]


def test_selectors_drop_the_ids_that_training_importances_keep():
    X, y = with_ids()
    model = RandomForestRegressor(10, random_state=0)
    assert RFE(model, n_features_to_select=2).fit(X, y).support_.tolist() == [True, True, False]
    for own in model, forest_regressor():
        for selector in (
            RFE(HeldOutImportances(own), n_features_to_select=2),
            RFECV(HeldOutImportances(own), min_features_to_select=2, cv=2),
            SelectFromModel(HeldOutImportances(own), threshold=1e-9),
        ):
            ranks = getattr(selector.fit(X, y), "ranking_", None)
            assert selector.get_support()[1:].all()
            assert ranks is None or ranks[0] == ranks.max()
            assert isinstance(selector, RFECV) or not selector.get_support()[0]


def skill(model, X, y):
    if not hasattr(model, "classes_"):
        return r2_score(y, model.predict(X))
    truth = np.asarray(y)[:, None] == model.classes_
    return r2_score(truth, model.predict_proba(X), multioutput="variance_weighted")


def cases():
    X, y = noisy_classes(1200, 4, 3)
    X[::7, 1] = np.nan
    yield forest(4), X, np.array(["a", "b", "c"])[y]
    yield boosted(), X, y == 1
    X, y = noisy_numbers(1200)
    yield forest_regressor(), X, np.c_[y, 1000 * X[:, 2]]
    yield boosted_regressor(categorical_features=["town", "shop"]), *with_pairs(4000)


@pytest.mark.parametrize(("model", "X", "y"), list(cases()))
def test_the_means_are_those_of_scikit_learn(model, X, y, monkeypatch):
    monkeypatch.setattr(_shuffling, "_CELLS_PER_BLOCK", 1500)
    model.fit(X[::2], y[::2])
    ours = HeldOutImportances(model, cv="prefit", n_repeats=40).fit(X[1::2], y[1::2])
    theirs = permutation_importance(
        model, X[1::2], y[1::2], scoring=skill, n_repeats=40, random_state=0
    )
    assert ours.estimator_ is model
    assert_allclose(ours.importances_mean_, theirs.importances_mean, rtol=0.05, atol=0.004)


def test_the_standard_errors_match_the_spread_over_new_rows():
    model = forest_regressor().fit(*noisy_numbers(noise=1))
    runs = [
        HeldOutImportances(model, cv="prefit").fit(*noisy_numbers(seed=seed, noise=1))
        for seed in range(1, 80)
    ]
    spread = np.std([own.importances_mean_ for own in runs], axis=0)
    ratios = np.mean([own.standard_errors_ for own in runs], axis=0) / spread
    assert ratios.min() > 0.85
    assert ratios.max() < 1.6


def test_holding_rows_out_again_does_not_shrink_the_errors():
    X, y = noisy_numbers()
    splits = list(KFold(3).split(X))
    once, often = (HeldOutImportances(forest_regressor(), cv=splits * n).fit(X, y) for n in (1, 4))
    assert_allclose(often.standard_errors_, once.standard_errors_, rtol=0.2)


def test_groups_stay_whole(rng):
    groups = np.repeat(np.arange(60), 10)
    X = np.c_[rng.normal(size=60)[groups], rng.normal(size=600)]
    y = rng.normal(size=60)[groups] + X[:, 1]
    search = HeldOutImportances(RandomForestRegressor(10, random_state=0))
    assert search.fit(X, y).importances_mean_[0] > 0.2
    assert search.fit(X, y, groups=groups).importances_mean_[0] < 0.1


def test_a_row_of_no_weight_does_not_count():
    X, y = noisy_numbers()
    search = HeldOutImportances(forest_regressor().fit(*noisy_numbers(seed=1)), cv="prefit")
    expected = search.fit(X[:200], y[:200]).importances_mean_
    y[200:] = 1e6
    assert_allclose(search.fit(X, y, 3.0 * (np.arange(300) < 200)).importances_mean_, expected)


def test_a_fold_may_lack_a_class_and_rows_may_be_sparse():
    X, y = noisy_classes(200, 5, 3)
    X[X < 0], y[0] = 0, -1
    dense, found = (HeldOutImportances(forest(4)).fit(own, y) for own in (X, sparse.csr_array(X)))
    assert dense.importances_mean_.max() > 0.05
    assert_allclose(found.importances_mean_, dense.importances_mean_, atol=0.05)
    assert_array_equal(dense.predict_proba(X), forest(4).fit(X, y).predict_proba(X))


def test_a_constant_target_gives_zeros():
    found = HeldOutImportances(forest_regressor()).fit(noisy_numbers()[0], np.full(300, 0.1))
    assert not found.importances_mean_.any()
    assert not found.standard_errors_.any()


def test_mistakes_are_named():
    X, y = noisy_classes(60)
    with pytest.raises(TypeError, match="not a SoftDecisionForestClassifier"):
        HeldOutImportances(soft()).fit(X, y)
    with pytest.raises(ValueError, match=r"cv must be .*'prefit'"):
        HeldOutImportances(forest(), cv="oob").fit(X, y)
    with pytest.raises(ValueError, match="2 held-out rows in each fold, not 1"):
        HeldOutImportances(forest(2), cv=60).fit(X, y)
    with pytest.raises(ValueError, match="none of the model's classes, such as 0"):
        HeldOutImportances(forest(2).fit(X, y), cv="prefit").fit(X, y.astype(str))
