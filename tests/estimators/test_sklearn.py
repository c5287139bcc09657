"""The estimators inside scikit-learn's checks and tools."""

import numpy as np
import pandas as pd
import pytest
from helpers import (
    boosting,
    boosting_regressor,
    diagonal,
    forest,
    forest_regressor,
    noisy_classes,
    noisy_numbers,
    soft,
    tree,
    tree_regressor,
)
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    BaggingClassifier,
    BaggingRegressor,
)
from sklearn.feature_selection import SelectFromModel
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import (
    parametrize_with_checks,
)

from ndftree import (
    NeuralDecisionEnsembleClassifier,
    NeuralDecisionEnsembleRegressor,
    SoftDecisionForestClassifier,
    SoftDecisionForestRegressor,
)
from ndftree._fit._soft import _learner
from ndftree.inspection import HeldOutImportances

HELD_OUT = [HeldOutImportances(make(8), cv=2, n_repeats=1) for make in (forest, forest_regressor)]
REGRESSORS = [tree_regressor(), forest_regressor()]
BOOSTED = [boosting(), boosting_regressor()]
BOOSTED += [boosting_regressor(loss=loss) for loss in ("absolute_error", "poisson")]
BLENDED = [
    SoftDecisionForestClassifier(n_bags=1, random_state=0),
    SoftDecisionForestRegressor(n_bags=1, random_state=0),
    NeuralDecisionEnsembleClassifier(random_state=0),
    NeuralDecisionEnsembleRegressor(random_state=0),
]


@pytest.fixture(autouse=True)
def _few_small_members(monkeypatch):
    """The checks fit hundreds of times."""
    monkeypatch.setattr(_learner, "_FOLDS_IF_SMALL", 2)
    monkeypatch.setattr(_learner, "RECIPES", dict([next(iter(_learner.RECIPES.items()))]))


def expected_failures(estimator):
    if estimator is REGRESSORS[0]:
        return {}
    reason = "weights are rescaled, and stopping rules count rows"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.filterwarnings("ignore:Can't check dok sparse matrix")
@parametrize_with_checks(
    [tree(), forest(8), soft(), *REGRESSORS, *BOOSTED, *BLENDED, *HELD_OUT],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", [tree(), forest(4), soft(), *REGRESSORS, *BOOSTED[:2]])
def test_columns_are_matched_by_name(model, rng):
    """scikit-learn's own check of the names would refuse another order."""
    X = pd.DataFrame(rng.normal(size=(60, 3)), columns=["a", "b", "c"])
    model = clone(model).fit(X, (X["a"] > 0).astype(int))
    assert_array_equal(model.feature_names_in_, ["a", "b", "c"])
    assert_array_equal(model.predict(X[["c", "a", "b"]]), model.predict(X))
    for names, problem in [("abd", "unseen at fit"), ("ab", "now missing"), ("abcd", "unseen")]:
        with pytest.raises(ValueError, match=problem):
            model.predict(X.assign(d=0)[list(names)])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(X.to_numpy())


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(PCA(), forest()),
        make_pipeline(SelectFromModel(forest()), tree()),
        GridSearchCV(forest(4), {"topology": ["threshold", "auto"], "l1": [0.1, 1]}, cv=2),
        BaggingClassifier(tree(), random_state=0),
        CalibratedClassifierCV(forest(), cv=2),
        CalibratedClassifierCV(boosting(), cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_meta_estimators(model):
    assert model.fit(*diagonal()).score(*diagonal(1000, seed=1)) > 0.93


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(SelectFromModel(forest_regressor(), threshold=0.05), forest_regressor()),
        GridSearchCV(forest_regressor(), {"topology": ["threshold", "auto"]}, cv=2),
        GridSearchCV(boosting_regressor(), {"max_depth": [2, 4]}, cv=2),
        BaggingRegressor(tree_regressor(), random_state=0),
        AdaBoostRegressor(tree_regressor(max_depth=4), n_estimators=10, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_meta_estimators_of_regressors(model):
    assert model.fit(*noisy_numbers()).score(*noisy_numbers(1000, seed=1)) > 0.7


def test_adaboost_improves_on_a_stump():
    X, y = noisy_classes(2000)
    stump = tree(max_depth=1).fit(X[:1000], y[:1000])
    boosted = AdaBoostClassifier(stump, n_estimators=30, random_state=0).fit(X[:1000], y[:1000])
    assert boosted.score(X[1000:], y[1000:]) > stump.score(X[1000:], y[1000:]) + 0.15
    assert len(boosted.estimators_[0].tree_._arrays["network_widths"]) == 1


def test_permutation_importance_on_a_frame_with_text(rng):
    frame = pd.DataFrame({"noise": rng.normal(size=300), "town": rng.choice(list("abc"), 300)})
    y = frame["town"] == "b"
    result = permutation_importance(forest().fit(frame, y), frame, y, random_state=0)
    assert np.argmax(result.importances_mean) == 1
    assert result.importances_mean[0] < 0.01
