"""What a regressor's file holds for its quantiles, and what it must not give away."""

import io
import pickle
from functools import partial

import numpy as np
import pytest
from helpers import forest_regressor, noisy_numbers, tree_regressor
from numpy.testing import assert_array_equal
from stored_models import FIXTURES, input_for, results_of

import ndftree
from ndftree._format._container import decode, encode
from ndftree._model._quantiles import _curves


def numbers_in(state):
    """Return every floating-point number of a state."""
    if isinstance(state, dict):
        state = list(state.values())
    if isinstance(state, list):
        return np.concatenate([np.empty(0), *map(numbers_in, state)])
    return np.ravel(state) if np.asarray(state).dtype.kind == "f" else np.empty(0)


def read_state(path):
    return decode(io.BytesIO(path.read_bytes()), path.name)[0]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.ndf"


@pytest.mark.parametrize(
    "make", [forest_regressor, partial(forest_regressor, 60, oob_score=True), tree_regressor]
)
@pytest.mark.parametrize("n", [30, 1000])
@pytest.mark.parametrize("share_of_zeros", [0, 0.3])
def test_no_salary_can_be_found_in_a_file_or_a_pickle(make, n, share_of_zeros, path, rng):
    X, y = noisy_numbers(n)
    salaries = 40_000 * np.exp(y / 3) * (rng.random(n) >= share_of_zeros)
    # Small leaves would reveal their rows, as the manual says.
    model = make(min_samples_leaf=10).fit(X, salaries)
    ndftree.save(model, path)
    stored, pickled = numbers_in(read_state(path)), pickle.dumps(model)
    for salary in salaries[salaries > 0]:
        assert np.abs(stored - salary).min() > 1e-4
        assert salary.tobytes() not in pickled


@pytest.mark.parametrize("n", [20, 45, 200, 1000])
def test_each_leaf_of_a_noise_tree_has_ten_rows_and_a_coarse_value(n, path, rng):
    X, y = noisy_numbers(n)
    model = tree_regressor(max_node_samples=8).fit(X, np.exp(y), sample_weight=rng.random(n) ** 4)
    ndftree.save(model, path)
    trees = read_state(path)["fitted"]["quantiles"]["trees"]
    assert trees["leaf_n_samples"].min() >= 10
    assert_array_equal(trees["leaf_weights"], trees["leaf_n_samples"])
    assert not (16 * trees["leaf_values"] % 1).any()
    assert not trees["leaf_impurities"].any()


def test_a_curve_cannot_tell_the_ten_greatest_errors_apart(rng):
    errors, weights = np.sort(rng.normal(size=50)), rng.uniform(1, 100, 50)
    alike = errors.copy()
    alike[-10:] = _curves._average_runs(errors[-10:]) + 1e-12 * np.arange(10)
    curves = [_curves._draw_curve(sample, weights) for sample in (errors, alike)]
    np.testing.assert_allclose(*curves, rtol=1e-6)


@pytest.mark.parametrize("name", ["forest_regressor", "tree_regressor", "several_numbers"])
def test_models_of_format_3_keep_their_quantiles_when_saved_again(name, path):
    model = ndftree.load(FIXTURES / "format_3" / f"{name}.ndf")
    ndftree.save(model, path)
    with np.load(FIXTURES / "format_3" / "expected.npz") as expected:
        X, key = input_for(name, expected["numbers"], expected["image"]), f"{name}_quantiles"
        for again in (ndftree.load(path), pickle.loads(pickle.dumps(model))):
            assert_array_equal(results_of(name, again, X)[key], expected[key])


@pytest.fixture(scope="module")
def model_with_atoms():
    X, y = noisy_numbers(500)
    return forest_regressor(4).fit(X, np.round(y))


@pytest.mark.parametrize(
    ("keys", "spoil"),
    [
        (["kind"], lambda _: "other"),
        (["trees", "leaf_values"], lambda grades: grades + 1e30),
        (["trees", "threshold_inputs"], lambda inputs: inputs + 4),
        (["trends", 0, "errors"], lambda errors: -errors),
        (["trends", 0, "predictions"], np.flip),
        (["curves"], lambda curves: curves * 2),
        (["curves", 0, "pull"], lambda _: 2.0),
        (["curves", 0, "pivot"], lambda _: 1e308),
        (["curves", 0, "predictions"], np.flip),
        (["curves", 0, "spreads"], lambda spreads: spreads * np.nan),
        (["curves", 0, "knots"], np.flip),
        (["curves", 0, "atoms", "values"], np.flip),
        (["curves", 0, "atoms", "edges"], lambda edges: edges[1:]),
    ],
)
def test_damaged_summaries_are_refused(keys, spoil, model_with_atoms, path):
    ndftree.save(model_with_atoms, path)
    state = read_state(path)
    holder = state["fitted"]["quantiles"]
    for key in keys[:-1]:
        holder = holder[key]
    holder[keys[-1]] = spoil(holder[keys[-1]])
    path.write_bytes(encode(state))
    with pytest.raises(ValueError, match=r"model\.ndf is not a valid"):
        ndftree.load(path)
