"""A model of several weighted members, in Python, in its state, and in both exporters."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from c_programs import Compiled
from helpers import boosting_regressor, forest, forest_regressor, member_of, noisy_numbers, soft
from numpy.testing import assert_allclose, assert_array_equal

import ndftree
from ndftree._base import model_of, read_rows
from ndftree._model import Calibration, MeanOfTrees, Model

X, NUMBERS = noisy_numbers()
WEIGHTS = 0.25, 0.75


def blend(first, second):
    """Return the first estimator, made to hold the members of both."""
    members = [
        replace(member_of(e), weight=w) for e, w in zip((first, second), WEIGHTS, strict=True)
    ]
    model = replace(model_of(first), members=members, quantiles=None)
    first._model = replace(model, link=Calibration()) if model.task.classes else model
    return first


@pytest.fixture(scope="module", params=["numbers", "classes"])
def blended(request):
    """An estimator of two members, and the outputs that it should give."""
    if request.param == "numbers":
        pair = [boosting_regressor(max_iter=5).fit(X, NUMBERS), forest_regressor(3).fit(X, NUMBERS)]
        each = [estimator.predict(X)[:, None] for estimator in pair]
    else:
        y = np.digitize(NUMBERS, [0, 1.5])
        pair = [forest(3, probability_power=1).fit(X, y), soft(max_iter=3).fit(X, y)]
        each = [estimator.predict_proba(X) for estimator in pair]
    return blend(*pair), np.tensordot(WEIGHTS, each, 1)


def test_the_outputs_are_the_weighted_sum_also_once_stored(blended):
    estimator, expected = blended
    model, table = model_of(estimator), read_rows(estimator, X)
    for each in (model, Model.unpack(model.pack(), type(model.task))):
        assert_allclose(each.predict_outputs(table, 1), expected, rtol=1e-12)
    assert_allclose(estimator.predict(X), model.task.decode(expected), rtol=1e-12)


def test_c_has_every_member(blended, tmp_path):
    estimator, expected = blended
    compiled = Compiled(estimator, tmp_path)
    _, outputs = compiled.predict(X) if compiled.n_classes else compiled.predict_numbers(X, 1)
    assert_allclose(outputs, expected, atol=1e-4)


def test_onnx_has_every_member(blended, tmp_path, monkeypatch):
    sessions = pytest.importorskip("onnx_sessions")
    monkeypatch.chdir(tmp_path)
    estimator, expected = blended
    assert_allclose(sessions.run(sessions.exported(estimator), X)[-1], expected, atol=1e-4)


def test_what_takes_one_member_refuses_several(blended):
    with pytest.raises(TypeError, match=r"the model's members are .*mean_of_trees"):
        ndftree.inspection.explain(blended[0], X[:2], background=X[:5])


@pytest.mark.parametrize("export", [ndftree.export_c, ndftree.export_onnx])
def test_a_member_without_an_emitter_is_refused(export, tmp_path):
    pytest.importorskip("onnx")

    @dataclass(frozen=True, eq=False)
    class Other(MeanOfTrees):
        pass

    model = forest_regressor(2).fit(X, NUMBERS)
    model._model = model_of(model).with_member(Other(member_of(model).trees))
    with pytest.raises(TypeError, match="has no code for"):
        export(model, tmp_path / "model")
    assert_array_equal(list(tmp_path.iterdir()), [])
