"""The scores that `compare` and the report give, against scikit-learn's and plain arithmetic."""

import re

import numpy as np
import pandas as pd
import pytest
from boosted_models import boosted_regressor
from helpers import forest, forest_regressor, noisy_classes, noisy_numbers, tree
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.dummy import DummyClassifier, DummyRegressor

from ndftree.inspection import compare, write_report
from ndftree.inspection._scorecard import Scorecard
from ndftree.inspection._scores import ClassOutcomes, NumberOutcomes


def frauds(n, seed):
    """The rare class comes first in the alphabet."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return X, np.where(X[:, 0] + rng.normal(size=n) > 2, "fraud", "honest")


def test_two_classes_are_scored_on_the_rarer():
    model, (X, y) = forest(8).fit(*frauds(600, 0)), frauds(500, 1)
    weights = np.random.default_rng(0).uniform(size=500)
    table = compare([model], X, y, sample_weight=weights)
    for found, judged in (table.rows[0], model), (table.guessing, DummyClassifier()):
        judged = judged.fit(X, y, weights) if judged is not model else model
        shares, options = judged.predict_proba(X), {"sample_weight": weights}
        expected = {
            "roc_auc": metrics.roc_auc_score(y, shares[:, 1], **options),
            "average_precision": metrics.average_precision_score(
                y == "fraud", shares[:, 0], **options
            ),
            "log_loss": metrics.log_loss(y, shares, **options),
            "accuracy": judged.score(X, y, weights),
            "class_average": metrics.balanced_accuracy_score(y, judged.predict(X), **options),
        }
        assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert re.fullmatch(r"guessing +0.5000 .*", str(table).splitlines()[-1])


def test_more_classes_are_each_scored_against_the_rest():
    X, y = noisy_classes(600, 4, 3)
    model = forest(4).fit(X[:300], y[:300])
    (found,), shares = compare([model], X[300:], y[300:]).rows, model.predict_proba(X[300:])
    assert_allclose(found["roc_auc"], metrics.roc_auc_score(y[300:], shares, multi_class="ovr"))
    assert_allclose(found["average_precision"], metrics.average_precision_score(y[300:], shares))
    assert_allclose(found["log_loss"], metrics.log_loss(y[300:], shares))


def two_classes(chances, truth):
    table = np.column_stack([1 - chances, chances])
    return ClassOutcomes(truth.astype(int), table, np.ones(len(truth)), ["no", "yes"])


def test_calibration_tells_true_probabilities_from_doubled_ones(rng):
    chances = rng.uniform(0, 0.2, 20_000)
    truth = rng.random(20_000) < chances
    actual, claimed = calibration_curve(truth, chances, n_bins=10, strategy="quantile")
    assert_allclose(two_classes(chances, truth).calibration()[:2], [claimed, actual], atol=1e-3)
    assert two_classes(chances, truth).scores()["calibration_error"] < 0.01
    doubled = two_classes(2 * chances, truth).scores()
    assert doubled["calibration_error"] == pytest.approx(0.1, abs=0.01)


def test_a_rare_class_that_is_never_predicted_is_pointed_out():
    rows = np.arange(1000)
    truth = (rows >= 970) | (rows < 20)
    remarks = " ".join(Scorecard(two_classes(rows / 2500, truth)).remarks())
    assert "only 0% of its 50 rows" in remarks
    assert "the top 10% of all rows hold 60% of them" in remarks
    assert "no better than guessing" in remarks
    assert len(Scorecard(two_classes(0.01 + 0.9 * truth, truth)).remarks()) == 2


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_weight_counts_as_that_many_rows(n_classes, rng):
    X, y = noisy_classes(400, 4, n_classes) if n_classes else noisy_numbers(400)
    model = (forest if n_classes else forest_regressor)(4).fit(X[:200], y[:200])
    counts = rng.integers(4, size=200)
    weighted = compare([model], X[200:], y[200:], sample_weight=counts)
    repeated = compare([model], X[200:].repeat(counts, axis=0), y[200:].repeat(counts))
    assert weighted.guessing == pytest.approx(repeated.guessing)
    for name in weighted.guessing:
        assert weighted.rows[0][name] == pytest.approx(repeated.rows[0][name])


def test_claims_have_totals_and_a_deviance(rng):
    rates, exposures = rng.uniform(0.01, 0.3, 500), rng.uniform(0.1, 2, 500)
    counts = rng.poisson(rates * exposures)
    outcomes = NumberOutcomes(counts / exposures, rates, exposures)
    mean = DummyRegressor().fit(rates[:, None], outcomes.truth, exposures).predict(rates[:, None])
    for scores, predicted in (outcomes.scores(), rates), (outcomes.guessing().scores(), mean):
        assert scores["actual_total"] == pytest.approx(counts.sum())
        assert scores["predicted_total"] == pytest.approx(predicted @ exposures)
        deviance = metrics.mean_poisson_deviance(outcomes.truth, predicted, sample_weight=exposures)
        assert scores["poisson_deviance"] == pytest.approx(deviance)
    below_zero = NumberOutcomes(outcomes.truth, rates - 0.1, exposures)
    assert below_zero.scores()["poisson_deviance"] is None


def test_a_quantile_is_scored_as_one():
    X, y = noisy_numbers(401)
    model = boosted_regressor(loss="quantile", quantile=0.9).fit(X[:200], y[:200])
    table = compare([model], X[200:], y[200:])
    guesses = np.full(201, np.quantile(y[200:], 0.9))
    for found, predicted in (table.rows[0], model.predict(X[200:])), (table.guessing, guesses):
        assert_allclose(
            found["pinball_loss"], metrics.mean_pinball_loss(y[200:], predicted, alpha=0.9)
        )


@pytest.mark.parametrize("label", ["fraud", "honest"])
def test_rows_of_one_class_have_no_ranking(label, tmp_path):
    model, (X, y) = forest(2).fit(*frauds(300, 0)), frauds(300, 1)
    (found,) = compare([model], X[y == label], y[y == label]).rows
    assert found["roc_auc"] is found["average_precision"] is None
    write_report(model, tmp_path / "r.html", X[y == label], y[y == label])
    assert f"{found['accuracy']:.2%}" in (tmp_path / "r.html").read_text("utf-8")


def test_an_unknown_label_counts_as_wrong():
    X, y = frauds(100, 0)
    model = tree().fit(X, y)
    expected = np.mean((model.predict(X) == y)[10:]) * 0.9
    found = compare([model], X, ["new"] * 10 + y[10:].tolist()).rows[0]["accuracy"]
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        (np.zeros(100), None, "only labels that the model does not know: 0.0"),
        (pd.Series(["fraud", None] * 50), None, "missing labels"),
        (["fraud"] * 99, None, "X has 100 rows, but y has 99"),
        (["fraud"] * 100, np.ones(99), "sample_weight has shape"),
        (["fraud"] * 100, -np.ones(100), "sample_weight is negative"),
    ],
)
def test_bad_targets_and_weights(y, weights, message):
    X, known = frauds(100, 0)
    with pytest.raises(ValueError, match=message):
        compare([tree().fit(X, known)], X, y, sample_weight=weights)
