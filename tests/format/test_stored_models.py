"""The files and pickles of earlier releases open, and predict as they did."""

import pickle

import numpy as np
import pytest
from helpers import forest
from numpy.testing import assert_allclose, assert_array_equal
from stored_models import FIXTURES, NODE_ARRAYS, input_for, results_of

import ndftree
from ndftree._format import _container, _migrations, _state
from ndftree._format._notes import Notes

RELEASED = FIXTURES / "format_1"


def opened(path):
    if path.suffix == ".ndf":
        return ndftree.load(path)
    if np.lib.NumpyVersion(np.__version__) < "1.26.1":
        pytest.skip("this NumPy cannot read the pickles of NumPy 2")
    return pickle.loads(path.read_bytes())


def every_fixture(pattern):
    paths = sorted(FIXTURES.glob(f"*/{pattern}"))
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}/{p.stem}")


both_forms = pytest.mark.parametrize("suffix", [".ndf", ".pickle"])


@every_fixture("*.ndf")
@both_forms
def test_models_predict_the_same_bits(instruction_set, path, suffix):
    model, name = opened(path.with_suffix(suffix)), path.stem
    if name.startswith("backbone"):
        pytest.importorskip("transformers")
    with np.load(path.with_name("expected.npz")) as expected:
        X = input_for(name, expected["numbers"], expected["image"])
        results = results_of(name, model, X)
        assert results.keys() == expected.keys() & {name, f"{name}_labels", f"{name}_quantiles"}
        tolerance = 1e-5 if name.endswith(("soft", "ensemble")) else 0  # their sums may be fused
        if name.startswith("backbone"):  # and through PyTorch, into channels of 13 bits
            tolerance = 1e-3
        assert_allclose(results.pop(name), expected[name], rtol=0, atol=tolerance)
        for key, result in results.items():
            if key.endswith("quantiles"):
                assert_allclose(result, expected[key], rtol=0, atol=tolerance)
            else:
                assert_array_equal(result, expected[key])


@every_fixture("bare_tree.pickle")
def test_a_bare_tree_keeps_its_nodes(path):
    tree = opened(path)
    with np.load(path.with_name("expected.npz")) as expected:
        for name in NODE_ARRAYS:
            assert_allclose(getattr(tree, name), expected[f"bare_tree_{name}"], rtol=1e-12)


@every_fixture("unfitted.pickle")
def test_an_unfitted_model_keeps_its_parameters(path):
    assert opened(path).get_params() == forest(3, l1=2.0).get_params()


@both_forms
def test_what_prediction_does_not_need_is_kept_too(suffix):
    bagged = opened(RELEASED / f"out_of_bag{suffix}")
    assert bagged.oob_decision_function_.shape == (240, 3)
    assert [tree.l1 for tree in bagged.estimators_[-2:]] == [0.5, 1.0]
    assert opened(RELEASED / f"command_line{suffix}")._notes == Notes("level")


@both_forms
def test_a_forest_of_format_1_has_no_power_until_it_is_fitted_again(suffix):
    model = opened(RELEASED / f"forest{suffix}")
    assert (model.probability_power, model.probability_power_) == ("auto", 1)


@both_forms
@pytest.mark.parametrize("name", ["tree", "forest", "segmenter"])
def test_a_model_passes_each_later_step_once(name, suffix, monkeypatch, tmp_path):
    passed, future = [], _migrations.FORMAT_VERSION + 1
    monkeypatch.setitem(_migrations.STEPS, future - 1, lambda kind, fitted: passed.append(kind))
    for module in (_migrations, _container, _state):
        monkeypatch.setattr(module, "FORMAT_VERSION", future)
    model = opened(RELEASED / f"{name}{suffix}")
    ndftree.save(model, tmp_path / "again.ndf")
    for again in (ndftree.load(tmp_path / "again.ndf"), pickle.loads(pickle.dumps(model))):
        with np.load(RELEASED / "expected.npz") as expected:
            X = input_for(name, expected["numbers"], expected["image"])
            assert_array_equal(again.predict_proba(X), expected[name])
    assert passed == [name]


def test_a_bare_tree_of_a_newer_format_says_to_upgrade():
    make, (*arguments, version), _ = opened(RELEASED / "bare_tree.pickle").__reduce__()
    with pytest.raises(ValueError, match="Upgrade ndftree"):
        make(*arguments, version + 1)
