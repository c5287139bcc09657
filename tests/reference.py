"""The 2014 paper's equations, and their forms for numbers, in plain NumPy and float64.

The compiled core must agree with them.
"""

from itertools import pairwise

import numpy as np
from scipy.special import expit, xlogy

LEAST_DISPERSION = 0.01


def count_weights(widths):
    return sum((inputs + 1) * units for inputs, units in pairwise(widths))


def layers(widths, weights):
    """Yield each layer's matrix and biases."""
    weights = np.asarray(weights, float)
    for inputs, units in pairwise(widths):
        matrix, biases, weights = np.split(weights, [inputs * units, (inputs + 1) * units])
        yield matrix.reshape(units, inputs), biases


def is_penalized(widths):
    return np.concatenate([np.arange((m + 1) * k) < m * k for m, k in pairwise(widths)])


def activations(widths, weights, X):
    """Eqs. 2 and 3: the input, then each layer's output. The last is f(x)."""
    signals = [np.asarray(X, float)]
    for matrix, biases in layers(widths, weights):
        signals.append(expit(signals[-1] @ matrix.T + biases))
    return signals


def logits(widths, weights, X):
    *_, (matrix, biases) = layers(widths, weights)
    return (activations(widths, weights, X)[-2] @ matrix.T + biases)[:, 0]


def log_likelihood(f, y, w, left, right):
    """The logarithm of eq. 5."""
    return np.sum(w * np.log(left[y] * f + right[y] * (1 - f)))


def update_posteriors(f, y, w, left, right):
    """Eq. 8."""
    probability = left[y] * f + right[y] * (1 - f)
    left = left * np.bincount(y, w * f / probability)
    right = right * np.bincount(y, w * (1 - f) / probability)
    return left / left.sum(), right / right.sum()


def gradient(widths, weights, X, y, w, left, right):
    """Section 3.3: back-propagation of the log-likelihood."""
    signals = activations(widths, weights, X)
    f = signals[-1][:, 0]
    slope = (w * (left[y] - right[y]) / (left[y] * f + right[y] * (1 - f)))[:, None]
    parts = []
    for depth, (matrix, _) in reversed(list(enumerate(layers(widths, weights)))):
        delta = slope * signals[depth + 1] * (1 - signals[depth + 1])
        parts = [(delta.T @ signals[depth]).ravel(), delta.sum(axis=0), *parts]
        slope = delta @ matrix
    return np.concatenate(parts)


class RProp:
    """Ascent by signs, on an objective less `l1` times the size of each penalised weight."""

    def __init__(self, penalized, l1, first_step):
        self.penalties = l1 * penalized
        self.steps = np.full(len(penalized), first_step)
        self.signs = np.zeros(len(penalized))

    def step(self, weights, gradient):
        weights = weights.copy()
        for i, (weight, penalty) in enumerate(zip(weights, self.penalties, strict=True)):
            if weight == 0:
                sign = np.sign(gradient[i]) * (abs(gradient[i]) > penalty)
            else:
                sign = np.sign(gradient[i] - penalty * np.sign(weight))
            if sign * self.signs[i] > 0:
                self.steps[i] = min(1.2 * self.steps[i], 2)
            elif sign * self.signs[i] < 0:
                self.steps[i], sign = max(0.5 * self.steps[i], 1e-6), 0
            moved = weight + sign * self.steps[i]
            weights[i] = 0 if penalty and moved * weight < 0 else moved
            self.signs[i] = sign
        return weights


def train(widths, weights, X, y, w, l1, n_steps, first_step):
    """Maximise eq. 6, alternating eq. 8 with RProp."""
    left = right = np.bincount(y, w) / w.sum()
    rprop = RProp(is_penalized(widths), l1, first_step)
    left, right = update_posteriors(activations(widths, weights, X)[-1][:, 0], y, w, left, right)
    for _ in range(n_steps):
        slope = gradient(widths, weights, X, y, w, left, right)
        f = activations(widths, weights, X)[-1][:, 0]
        left, right = update_posteriors(f, y, w, left, right)
        weights = rprop.step(weights, slope)
    return weights


def entropy_cost(y, w):
    """Entropy in nats, times the total weight."""
    totals = np.bincount(y, w)
    return xlogy(totals.sum(), totals.sum()) - xlogy(totals, totals).sum()


def split_cost(goes_left, y, w):
    return entropy_cost(y[goes_left], w[goes_left]) + entropy_cost(y[~goes_left], w[~goes_left])


def deviances(Y, means, are_counts):
    """Each row's squared error or Poisson deviance, added over the outputs."""
    if are_counts:
        return 2 * (xlogy(Y, Y) - xlogy(Y, means) - Y + means).sum(axis=1)
    return ((Y - means) ** 2).sum(axis=1)


def deviance(Y, w, are_counts):
    return w @ deviances(Y, w @ Y / w.sum(), are_counts)


def split_deviance(goes_left, Y, w, are_counts):
    """It is infinite if a child would predict a count of 0."""
    sides = goes_left, ~goes_left
    if are_counts and not all(Y[side].any(axis=0).all() for side in sides):
        return np.inf
    return sum(deviance(Y[side], w[side], are_counts) for side in sides)


def count_terms(Y, w):
    """The weight, times the effective number of outputs."""
    variances = w @ (Y - w @ Y / w.sum()) ** 2
    return w.sum() * variances.sum() ** 2 / (variances**2).sum()


def deviance_cost(share, Y, w):
    """In nats, of a split that leaves this share of the deviance."""
    return count_terms(Y, w) / 2 * np.log1p(share / LEAST_DISPERSION)


def child_densities(to_left, Y, w, are_counts):
    """Fit both children, given each row's chance of the left. Return their densities at the rows.

    The densities lack a factor that no split changes.
    """
    parts = w * to_left, w * (1 - to_left)
    left, right = (deviances(Y, part @ Y / part.sum(), are_counts) for part in parts)
    total, n_terms = deviance(Y, w, are_counts), count_terms(Y, w)
    share = max((parts[0] @ left + parts[1] @ right) / total, LEAST_DISPERSION)
    dispersion, factor = share * total / n_terms, share ** (-n_terms / w.sum() / 2)
    return [factor * np.exp(-deviance / (2 * dispersion)) for deviance in (left, right)]


def chances_of_left(f, left, right):
    """Each row's chance of having come from the left child, once its target is known."""
    return left * f / (left * f + right * (1 - f))


def compress_tails(x):
    """The identity up to 1, and then 1 more for each doubling, in straight pieces."""
    mantissa, exponent = np.frexp(np.abs(x))
    return np.where(np.abs(x) > 1, np.sign(x) * (exponent + 2 * mantissa - 1), x)


def find_leaves(tree, features):
    """Walk each row down a tree, from nothing but the tree's stored arrays."""
    arrays, rules = tree._arrays, {}
    thresholds = zip(arrays["threshold_inputs"], arrays["thresholds"], strict=True)
    shapes, inputs = iter(arrays["network_widths"]), arrays["network_inputs"]
    weights = arrays["network_weights"]
    for node, kind in enumerate(arrays["kinds"]):
        if kind == 3:
            widths = [*(int(width) for width in next(shapes) if width), 1]
            node_inputs, inputs = np.split(inputs, [widths[0]])
            node_weights, weights = np.split(weights, [count_weights(widths)])
            rules[node] = logits(widths, node_weights, np.nan_to_num(features[:, node_inputs])) >= 0
        elif kind:
            feature, threshold = next(thresholds)
            values = features[:, feature]
            rules[node] = np.where(np.isnan(values), kind == 2, values <= threshold)
    left, right = tree.children_left, tree.children_right
    leaves = np.zeros(len(features), int)
    for node, goes_left in rules.items():
        leaves[leaves == node] = np.where(goes_left, left[node], right[node])[leaves == node]
    return leaves
