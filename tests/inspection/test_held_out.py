"""Importances from rows that a model has not seen."""

import functools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from boosted_models import boosted, boosted_regressor, with_pairs
from helpers import forest, forest_regressor, noisy_classes, noisy_numbers, soft
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import NotFittedError, UnsetMetadataPassedError
from sklearn.feature_selection import RFE, RFECV, SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import permutation_importance
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, KFold, LeaveOneGroupOut, cross_validate
from sklearn.pipeline import make_pipeline

from ndftree import NeuralDecisionBoostingRegressor
from ndftree.inspection import HeldOutImportances
from ndftree.inspection._explain import _shuffling


def with_ids(n=900, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"id": rng.permutation(n), "x": rng.normal(size=n)})
    X["flag"] = rng.integers(2, size=n)
    return X, X["x"] + 0.8 * X["flag"] + 0.8 * rng.normal(size=n)


@pytest.mark.parametrize("make", [forest, boosted, forest_regressor, boosted_regressor])
@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.filterwarnings("ignore:.* adds little or nothing")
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
    for estimator in model, forest_regressor():
        for selector in (
            RFE(HeldOutImportances(estimator, cv=2), n_features_to_select=2),
            RFECV(HeldOutImportances(estimator, cv=2), min_features_to_select=2, cv=2),
            SelectFromModel(HeldOutImportances(estimator, cv=2), threshold=1e-9),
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
    spread = np.std([run.importances_mean_ for run in runs], axis=0)
    ratios = np.mean([run.standard_errors_ for run in runs], axis=0) / spread
    assert ratios.min() > 0.85
    assert ratios.max() < 1.6


def test_holding_rows_out_again_does_not_shrink_the_errors():
    X, y = noisy_numbers()
    splits = list(KFold(3).split(X))
    once, often = (HeldOutImportances(forest_regressor(3), cv=splits * n).fit(X, y) for n in (1, 4))
    assert_allclose(often.standard_errors_, once.standard_errors_, rtol=0.2)


def test_groups_stay_whole(rng):
    groups = np.repeat(np.arange(60), 10)
    X = np.c_[rng.normal(size=60)[groups], rng.normal(size=600)]
    y = rng.normal(size=60)[groups] + X[:, 1]
    search = HeldOutImportances(RandomForestRegressor(10, random_state=0))
    assert search.fit(X, y).importances_mean_[0] > 0.2
    assert search.fit(X, y, groups=groups).importances_mean_[0] < 0.1


@pytest.fixture
def fits(monkeypatch):
    """Records the first column and the metadata of each fit of a boosted regressor."""
    calls, fit = [], NeuralDecisionBoostingRegressor.fit

    @functools.wraps(fit)
    def recording_fit(self, X, y, **metadata):
        calls.append((X[:, 0], metadata))
        return fit(self, X, y, **metadata)

    monkeypatch.setattr(NeuralDecisionBoostingRegressor, "fit", recording_fit)
    return calls


def grouped_rows():
    """The first column is the group, and the weight is one more."""
    X, y = noisy_numbers(240)
    X[:, 0] = np.arange(240) % 24
    return X, y, {"groups": X[:, 0].astype(int), "sample_weight": X[:, 0] + 1}


def assert_each_fit_got_its_rows(fits, n_fits):
    assert len(fits) == n_fits
    for groups, metadata in fits:
        assert_array_equal(metadata["groups"], groups)
        assert_array_equal(metadata["sample_weight"], groups + 1)
        assert set(np.unique(groups, return_counts=True)[1]) == {10}


def requesting():
    return boosted_regressor().set_fit_request(groups=True, sample_weight=True)


@pytest.mark.parametrize("cv", [3, GroupKFold(3)], ids=str)
def test_groups_reach_every_fit_with_and_without_routing(cv, fits):
    X, y, metadata = grouped_rows()
    plain = HeldOutImportances(boosted_regressor(), cv=cv).fit(X, y, **metadata)
    with config_context(enable_metadata_routing=True):
        routed = HeldOutImportances(requesting(), cv=cv).fit(X, y, **metadata)
    assert_each_fit_got_its_rows(fits, 8)
    assert_array_equal(routed.importances_mean_, plain.importances_mean_)


@config_context(enable_metadata_routing=True)
def test_metadata_are_routed_through_other_meta_estimators(fits):
    X, y, metadata = grouped_rows()
    measured = HeldOutImportances(requesting().set_score_request(sample_weight=True))
    found = cross_validate(measured, X, y, cv=GroupKFold(2), params=metadata, error_score="raise")
    assert np.isfinite(found["test_score"]).all()
    make_pipeline(SelectFromModel(measured)).fit(X, y, **metadata)
    assert_each_fit_got_its_rows(fits, 12)
    weights = metadata["sample_weight"]
    expected = measured.fit(X, y).estimator_.score(X, y, weights)
    assert measured.score(X, y, weights) == expected != measured.score(X, y)


@config_context(enable_metadata_routing=True)
def test_routing_obeys_the_requests(fits):
    X, y, metadata = grouped_rows()
    with pytest.raises(UnsetMetadataPassedError, match="groups"):
        HeldOutImportances(boosted_regressor()).fit(X, y, **metadata)
    with pytest.raises(TypeError, match="sites"):
        HeldOutImportances(requesting()).fit(X, y, sites=metadata["groups"])
    model = boosted_regressor().set_fit_request(groups="sites", sample_weight=False)
    cv = LeaveOneGroupOut().set_split_request(groups="half")
    sites, weights = metadata.values()
    HeldOutImportances(model, cv=cv).fit(X, y, weights, sites=sites, half=sites % 2)
    assert [(len(rows), *given) for rows, given in fits] == [(n, "groups") for n in (240, 120, 120)]


def test_other_arguments_reach_the_fits(fits):
    X, y = noisy_numbers()
    HeldOutImportances(boosted_regressor()).fit(X[50:], y[50:], X_val=X[:50], y_val=y[:50])
    assert [len(metadata["X_val"]) for _, metadata in fits] == [50] * 4


@pytest.mark.parametrize("has_routing", [False, True])
@pytest.mark.parametrize("model", [boosted_regressor(), RandomForestRegressor(5)], ids=repr)
def test_a_frozen_model_is_measured_as_it_is(model, has_routing):
    with pytest.raises(NotFittedError):
        HeldOutImportances(FrozenEstimator(clone(model))).fit(*noisy_numbers())
    model, (X, y, metadata) = clone(model).fit(*noisy_numbers(seed=1)), grouped_rows()
    before = model.predict(X)
    expected = HeldOutImportances(model, cv="prefit").fit(X, y, **metadata).importances_mean_
    with config_context(enable_metadata_routing=has_routing):
        frozen = HeldOutImportances(FrozenEstimator(model))
        selector = SelectFromModel(frozen).fit(X, y, **metadata)
        assert_array_equal(selector.estimator_.importances_mean_, expected)
        assert_array_equal(selector.estimator_.predict(X), before)
        assert selector.estimator_.score(X, y) == model.score(X, y)
        # Of given splits, only the held-out rows count.
        expected = frozen.fit(X[100:], y[100:]).importances_mean_
        frozen.set_params(cv=[(np.arange(100), np.arange(100, 240))])
        assert_allclose(frozen.fit(X, y).importances_mean_, expected, rtol=0.3)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_of_each_library_and_groups_with_gaps(make):
    X, y = noisy_numbers()
    groups = [f"site {row % 20}" if row % 20 else None for row in range(300)]
    expected = HeldOutImportances(boosted_regressor()).fit(X, y, groups=groups)
    frame, others = make(dict(zip("abcd", X.T, strict=True))), make({"y": y, "g": groups})
    found = HeldOutImportances(boosted_regressor()).fit(frame, others["y"], groups=others["g"])
    assert_array_equal(found.importances_mean_, expected.importances_mean_)


def test_a_row_of_no_weight_does_not_count():
    X, y = noisy_numbers()
    search = HeldOutImportances(forest_regressor().fit(*noisy_numbers(seed=1)), cv="prefit")
    expected = search.fit(X[:200], y[:200]).importances_mean_
    y[200:] = 1e6
    assert_allclose(search.fit(X, y, 3.0 * (np.arange(300) < 200)).importances_mean_, expected)


def test_a_fold_may_lack_a_class_and_rows_may_be_sparse():
    X, y = noisy_classes(200, 5, 3)
    X[X < 0], y[0] = 0, -1
    dense, found = (HeldOutImportances(forest(4)).fit(rows, y) for rows in (X, sparse.csr_array(X)))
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
