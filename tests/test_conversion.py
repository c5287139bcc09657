"""Models converted from scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from helpers import diagonal, noisy_classes, trees_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.exceptions import NotFittedError
from sklearn.tree import DecisionTreeClassifier

import ndftree

MODELS = [
    DecisionTreeClassifier(random_state=0),
    DecisionTreeClassifier(max_leaf_nodes=30, class_weight="balanced", random_state=0),
    RandomForestClassifier(5, min_samples_leaf=3, random_state=0),
    RandomForestClassifier(5, class_weight="balanced_subsample", ccp_alpha=0.002, random_state=0),
    ExtraTreesClassifier(5, random_state=0),
]


def at_the_thresholds(model, X, rng):
    """Rows that hold each threshold, and its neighbours in float32 and float64."""
    rows = []
    for theirs in trees_of(model):
        for column, threshold in zip(theirs.feature, theirs.threshold, strict=True):
            if column >= 0 and np.isfinite(threshold):
                near = np.nextafter(np.float32(threshold), np.float32([-np.inf, threshold, np.inf]))
                rows.append(X[rng.integers(len(X), size=5)])
                rows[-1][:, column] = [*near, threshold, np.nextafter(threshold, np.inf)]
    return np.vstack(rows)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("missing", [0, 0.15])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_probabilities_are_the_same(model, missing, weighted, rng, tmp_path):
    X, y = noisy_classes(800)
    X[:400][rng.random((400, 8)) < missing] = np.nan
    X[400:][rng.random((400, 8)) < 0.1] = np.nan
    weights = (
        1e-9 * rng.random(400) * (y[:400] > 0) if weighted and not model.class_weight else None
    )
    theirs = clone(model).fit(X[:400], y[:400].astype(str), weights)
    ndftree.save(ndftree.from_sklearn(theirs), tmp_path / "m.ndf")
    ours, X = ndftree.load(tmp_path / "m.ndf"), np.vstack([X, at_the_thresholds(theirs, X, rng)])
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-14)
    assert_array_equal(ours.classes_, theirs.classes_)
    assert [t.node_count for t in trees_of(ours)] == [t.node_count for t in trees_of(theirs)]


def test_frames_sparse_input_and_entropy_importances():
    X, y = noisy_classes()
    X[np.abs(X) < 2] = 0
    theirs = DecisionTreeClassifier(criterion="entropy", random_state=0).fit(X, y)
    ours = ndftree.from_sklearn(theirs)
    assert_array_equal(ours.apply(sparse.csr_array(X)), theirs.apply(X))
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)
    with pytest.raises(ValueError, match="too large"):
        ours.predict(X * 1e300)
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    with pytest.raises(ValueError, match="same order"):
        ndftree.from_sklearn(theirs.fit(frame, y)).predict(frame.iloc[:, ::-1])


def test_what_cannot_be_converted():
    X, y = diagonal()
    with pytest.raises(TypeError, match="not a RandomForestRegressor"):
        ndftree.from_sklearn(RandomForestRegressor())
    with pytest.raises(NotFittedError):
        ndftree.from_sklearn(RandomForestClassifier())
    with pytest.raises(ValueError, match="2 outputs"):
        ndftree.from_sklearn(DecisionTreeClassifier().fit(X, np.column_stack([y, y])))
