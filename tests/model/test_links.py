"""From a boosted model's scores to its predictions, through an exponential of our own."""

from decimal import Decimal

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal, assert_array_max_ulp
from scipy.special import expit, softmax

from ndftree._core.predict._exp import exp
from ndftree._model import Logistic, Softmax


def test_the_exponential_is_within_one_unit_in_the_last_place(rng):
    values = np.append(rng.uniform(-745, 709, 1000), rng.normal(size=1000))
    assert_array_max_ulp(exp(values), [float(Decimal(value).exp()) for value in values], 1)


def test_the_exponential_of_extremes():
    values = [0, -np.inf, -746, 710, np.inf, np.nan]
    assert_array_equal(exp(values), [1, 0, 0, np.inf, np.inf, np.nan])
    assert exp(np.empty((0, 3))).shape == (0, 3)


def test_probabilities_are_scipys(rng):
    scores = rng.normal(size=(3, 400)).T * np.geomspace(1e-3, 1e4, 400)[:, None]
    close = {"rtol": 1e-15, "atol": 1e-300}
    assert_allclose(Softmax()(scores), softmax(scores, axis=1), **close)
    assert_allclose(Logistic()(scores[:, :1]), expit(scores[:, :1] * [-1, 1]), **close)
