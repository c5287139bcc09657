"""Fits a head to the backbone's features of some labelled pixels, by ridge regression."""

import math
from collections.abc import Callable
from itertools import product

import numpy as np
from scipy import linalg, optimize, special

from ..._utils._sequences import read_mask
from ..._utils._threads import single_threaded_blas
from ..._utils._typing import Array
from ..._utils._windows import Window
from .._backbone._embedding import Embedding, is_small
from .._backbone._head import Head, between
from .._backbone._pretrained import Backbone
from .._cascade import N_FOLDS
from ._defaults import measure_size_factor
from ._drawing import Drawn, TrainingImages
from ._samples import read_drawn

# Neighbouring pixels share their cells, so a sample of them says as much as all.
_PIXELS_PER_SAMPLE, _FEWEST_SAMPLES, _MOST_SAMPLES = 10, 500, 60_000
# On standardised features and against the sum of squares, so it fades as samples grow.
_PENALTY = 4000
_SHARPNESS = 1, 30
_LEAST_DEVIATION = 1e-3
# The head's held-out Brier score, over that of the pilot trees.
_CLEARLY_BETTER, _CLEARLY_WORSE = 0.8, 1.3


def _features_at(embedding: Embedding, drawn: Drawn) -> Array:
    """Interpolate the drawn pixels' features, running only the windows that hold any."""
    shape, places = drawn.picture.shape, drawn.places
    grid, ends = Window.whole(shape).in_cells(embedding.strides), []
    for axis in (-2, -1):
        before, share = between(places[axis], embedding.backbone.stride, grid, axis)
        ends.append([(before, 1 - share), (before + (share > 0), share)])
    corners = [(np.vstack([places[:-2], r, c]), a * b) for (r, a), (c, b) in product(*ends)]
    out = np.zeros((places.shape[1], embedding.backbone.width), np.float32)
    for part in embedding.parts(shape, embedding.cells(shape, Window.around(places))):
        start, stop = np.array(part.used)[..., None]
        features = None
        for cells, shares in corners:
            if (is_inside := ((start <= cells) & (cells < stop)).all(axis=0)).any():
                if features is None:
                    features = embedding.read(drawn.picture, part)[1]()
                out[is_inside] += shares[is_inside, None] * features[*(cells[:, is_inside] - start)]
    return out


def _regress(inputs: Array, targets: Array, weights: Array, folds: Array) -> Array:
    """Return the coefficients from all samples, and then without each fold."""
    n_inputs, sums = inputs.shape[1], []
    for rows in folds == np.arange(N_FOLDS)[:, None]:
        sums.append((inputs[rows].T * weights[rows]) @ np.hstack([inputs[rows], targets[rows]]))
    penalties = np.diag(np.append(np.full(n_inputs - 1, _PENALTY), 1))
    total = np.array(sums, np.float64).sum(axis=0)

    def solve(products: Array) -> Array:
        factors = linalg.cho_factor(products[:, :n_inputs] + penalties)
        return linalg.cho_solve(factors, products[:, n_inputs:])

    return np.array([solve(total), *(solve(total - of_fold) for of_fold in sums)])


def _calibrate(scores: Array, targets: Array, weights: Array) -> tuple[float, float]:
    """Return the factor that best makes logits of held-out scores, and their Brier score."""

    def log_loss(factor: float) -> float:
        return -float(weights @ (special.log_softmax(factor * scores, 1) * targets).sum(axis=1))

    factor = optimize.minimize_scalar(log_loss, bounds=_SHARPNESS, options={"xatol": 0.1}).x
    errors = np.square(special.softmax(factor * scores, 1) - targets).sum(axis=1)
    return float(factor), float(weights @ errors) / len(errors)


def fit_head(
    training: TrainingImages, backbone: Backbone, pilot_loss: float, report: Callable[[float], None]
) -> Head:
    """Fit a head, and trust it by how it compares with the pilot trees' held-out Brier score."""
    counted, ndim = training.counted, training.spacing.ndim
    # A small image has too few cells to outline its objects.
    if all(is_small(read_mask(training.masks, index, ndim).shape) for index in counted.images):
        backbone = backbone.zoomed()
    embedding = Embedding(backbone, training.intensities, ndim)
    n_labelled = int(counted.totals.sum())
    count = min(max(n_labelled // _PIXELS_PER_SAMPLE, _FEWEST_SAMPLES), _MOST_SAMPLES)
    quotas = training.draw_quotas(count)
    inputs = np.ones((quotas.sum(), backbone.width + 1), np.float32)
    features = inputs[:, :-1]

    def read(drawn: Drawn) -> None:
        features[drawn.rows] = _features_at(embedding, drawn)

    labels, weights, folds = read_drawn(training, quotas, read, report)
    means, deviations = features.mean(axis=0), features.std(axis=0)
    deviations = np.maximum(deviations, _LEAST_DEVIATION * max(np.abs(means).max(), 1))
    features -= means
    features /= deviations
    targets = np.eye(len(counted.classes), dtype=np.float32)[labels]
    weights = (weights / weights.mean()).astype(np.float32)
    with single_threaded_blas():
        sets = _regress(inputs, targets, weights, folds)
        held_out = np.choose(folds[:, None], inputs @ sets[1:].astype(np.float32))
        sharpness, loss = _calibrate(held_out, targets, weights)
        sets *= sharpness
        sets[:, :-1] /= deviations[:, None]
        sets[:, -1] -= means @ sets[:, :-1]

    # Unless the head is clearly the better, the forest must see its errors on labels that it has
    # not memorised. Dense masks teach the forest how far to follow it, and strokes are too few.
    ratio = loss / pilot_loss if pilot_loss > 0 else math.inf
    trust = float(np.interp(ratio, [_CLEARLY_BETTER, _CLEARLY_WORSE], [1, 0]))
    power = trust * (1 - measure_size_factor(n_labelled))
    sets = sets[:1] if trust == 1 else sets
    return Head(embedding, sets.astype(np.float32), power)
