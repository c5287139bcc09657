"""Rare, missing and unseen categories, and the statistics that describe the others."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import boosting_regressor, forest
from numpy.testing import assert_allclose, assert_array_equal

import ndftree
from ndftree import NeuralDecisionBoostingRegressor, NeuralDecisionForestRegressor
from ndftree._core.encode._out_of_fold import write_out_of_fold
from ndftree._input._statistics import measure_settledness

both_regressors = pytest.mark.parametrize(
    "regressor", [NeuralDecisionForestRegressor, NeuralDecisionBoostingRegressor]
)


def homes(regressor, rng, n_missing=0):
    prices = {"flat": 100, "house": 200, "castle": 3000, "shed": 5, None: 700}
    kinds = np.repeat(np.array(list(prices)), [1500, 1500, 9, 9, n_missing])
    X = pd.DataFrame({"kind": kinds, "noise": rng.normal(size=len(kinds))})
    model = regressor(random_state=0).fit(X, rng.normal([prices[kind] for kind in kinds], 5))
    return lambda *kinds: model.predict(pd.DataFrame({"kind": kinds, "noise": 0.0}))


@both_regressors
def test_rare_categories_keep_their_prices_and_unknown_ones_are_typical(regressor, rng):
    predict = homes(regressor, rng)
    assert predict("castle") == pytest.approx(3000, rel=0.05)
    assert predict("shed") == pytest.approx(5, abs=25)
    for price in predict(None, "bungalow", ""):
        assert 90 < price < 210


@both_regressors
def test_a_missing_category_is_not_an_unseen_one(regressor, rng):
    missing, unseen = homes(regressor, rng, n_missing=40)(None, "bungalow")
    assert missing == pytest.approx(700, rel=0.05)
    assert 90 < unseen < 210


@both_regressors
def test_many_rare_values_show_what_an_unseen_one_is_like(regressor, rng):
    names = ["chain a", "chain b"] * 400 + [f"corner shop {i}" for i in range(100)]
    y = rng.normal(np.repeat([500, 20], [800, 100]))
    model = regressor(random_state=0).fit(pd.DataFrame({"shop": names}), y)
    unseen, missing = model.predict(pd.DataFrame({"shop": ["new shop", None]}))
    assert unseen == pytest.approx(20, abs=10)
    assert missing == pytest.approx(500, abs=10)


@both_regressors
def test_other_spellings_of_a_category_are_that_category(regressor, rng):
    cities = ["Oslo", "Málaga", "New York", "Rome"]
    X = pd.DataFrame({"city": cities * 50})
    model = regressor(random_state=0).fit(X, rng.normal([10, 20, 30, 40] * 50))
    typed = ["OSLO", "Oslo ", "Oslo\u00a0", "Ma\u0301laga", " new  york"]
    meant = ["Oslo", "Oslo", "Oslo", "Málaga", "New York"]
    assert_array_equal(*(model.predict(pd.DataFrame({"city": names})) for names in (typed, meant)))


@both_regressors
@pytest.mark.parametrize(("n_rows", "n_levels"), [(600, 12), (3000, 50)])
def test_levels_with_many_rows_are_not_blurred(regressor, n_rows, n_levels, rng):
    levels, x = rng.integers(n_levels, size=2 * n_rows), rng.normal(size=2 * n_rows)
    X = pd.DataFrame({"level": pd.Categorical(levels), "x": x})
    y = 2 * rng.normal(size=n_levels)[levels] + 2 * x
    model = regressor(random_state=0).fit(X[:n_rows], y[:n_rows])
    assert model.score(X[n_rows:], y[n_rows:]) > 0.985


@both_regressors
@pytest.mark.parametrize("n_copies", [1, 2])
def test_no_file_names_a_value_of_one_or_two_rows(regressor, n_copies, rng, tmp_path):
    people = [f"person{i}@example.org" for i in range(200)] * n_copies
    X = pd.DataFrame({"email": ["office@example.org", "help@example.org"] * 300 + people})
    X["team"] = pd.Categorical(rng.integers(40, size=len(X)))
    model = regressor(random_state=0).fit(X, rng.normal(5 * X["email"].str.len()))
    ndftree.save(model, tmp_path / "model.ndf")
    for held in (model, ndftree.load(tmp_path / "model.ndf")):
        stored = pickle.dumps(held)
        assert b"office@example.org" in stored
        assert b"person" not in stored


# These targets have no noise, so boosting would not stop early.
@pytest.mark.parametrize("regressor", [NeuralDecisionForestRegressor, boosting_regressor])
@pytest.mark.parametrize("n_values", [15, 100, 400])
def test_digits_as_text_are_codes_unless_their_order_matters(regressor, n_values, rng):
    values = 10 * rng.integers(n_values, size=4000)
    X, between = pd.DataFrame({"x": values.astype(str)}), pd.DataFrame({"x": ["61"]})
    shuffled = rng.permutation(n_values)[values // 10]
    as_codes = regressor(random_state=0).fit(X[:3000], shuffled[:3000])
    assert as_codes.score(X[3000:], shuffled[3000:]) > 0.9
    as_numbers = regressor(random_state=0).fit(X, values)
    assert as_numbers.predict(between) == pytest.approx(60, abs=0.1 * n_values + 1)


@pytest.mark.parametrize(
    "codes",
    [["3.1", "3.10", "3.2"], ["1", "None", "NA"], ["2008-09", "2009-10", "2010-11"]],
)
def test_a_few_codes_that_look_like_numbers_or_dates_stay_apart(codes):
    X, y = pd.DataFrame({"code": codes * 50}), [0, 100, 200] * 50
    model = NeuralDecisionForestRegressor(random_state=0).fit(X, y)
    predicted = model.predict(pd.DataFrame({"code": [*codes, "V45.81"]}))
    assert_allclose(predicted, [0, 100, 200, 100], atol=1)


def test_a_few_categories_that_lie_in_single_groups_are_learned(rng):
    plants = np.repeat([0, 0, 1, 2], 100)
    X, y = pd.DataFrame({"plant": pd.Categorical(plants)}), rng.normal(10 * plants)
    model = NeuralDecisionBoostingRegressor(random_state=0)
    assert model.fit(X, y, groups=np.arange(400) // 100).score(X, y) > 0.85


def test_a_statistic_reads_neither_its_fold_nor_the_hidden_rows(rng):
    levels, folds = rng.integers(40, size=300, dtype="i4"), rng.integers(6, size=300, dtype="u1")
    weights, targets = rng.uniform(0.5, 2, 300).astype("f4"), rng.normal(size=(300, 2)).astype("f4")
    stored, settled = rng.normal(size=(40, 3)).astype("f4"), rng.choice([0, 0.25, 1], 40)
    out, stand_in, prior = np.empty((3, 300), "f4"), np.bincount(levels).argmax(), 3.0
    write_out_of_fold(
        levels, folds, 5, weights, targets, prior, stored, settled.astype("f4"), stand_in, out
    )
    for row, level in enumerate(levels):
        may_read = (folds != folds[row]) & (folds < 5)
        if not (may_read & (levels == level)).any():
            level = stand_in
        read = weights * may_read * (levels == level)
        means = read @ targets / (read.sum() + prior)
        means += settled[level] * (stored[level, 1:] - means)
        assert_allclose(out[:, row], [stored[level, 0], *means], atol=1e-5)


def test_a_level_settles_only_when_no_row_or_group_moves_its_statistic(rng):
    levels, weights = np.repeat([0, 1, 2], [20, 40, 163]), np.ones(223)
    signs = np.resize([[-1.0], [1.0]], (223, 1))

    def settled(values=signs, weights=weights, groups=None, n_blocks=1):
        return measure_settledness(levels, 3, values, weights, groups, n_blocks).tolist()

    assert settled() == pytest.approx([0, 0.6, 1])
    assert settled(n_blocks=20) == [0, 0, 0]
    assert settled(groups=np.arange(223) % 5) == [0, 0, 0]
    assert settled(weights=np.append(weights[1:], 1000)) == pytest.approx([0, 0.6, 0])
    assert settled(values=np.eye(223, 1)) == [0, 0, 0]


def test_an_interval_is_one_category_with_whole_or_floating_ends():
    numbers = np.arange(90) % 3
    model = forest(4).fit(pd.DataFrame({"bin": pd.cut(numbers, [-1, 0, 1, 2])}), numbers)
    floating = pd.DataFrame({"bin": pd.cut(numbers, [-1.0, 0.0, 1.0, 2.0])})
    assert model.predict(floating).tolist() == numbers.tolist()
