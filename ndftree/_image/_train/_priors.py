"""Chooses how far to undo the classes' balance, by the Jaccard score of held-out pixels."""

from collections.abc import Sequence

import numpy as np

from ..._core._source import RowSubset
from ..._core._tree import Tree
from ..._core.predict._predict import predict_mean
from ..._utils._typing import Array
from ...metrics import SegmentationScores
from .._cascade import N_FOLDS
from ._samples import Pixels

_N_CANDIDATES = 9


def tune_class_factors(
    usual: Array, exact: Array, trees: Sequence[Tree], pixels: Pixels, totals: Array, n_threads: int
) -> Array:
    """Return the best factors between the `usual` ones and those that restore the priors.

    Tree t must not have seen fold t % N_FOLDS. `totals` count each class in all the masks.
    """
    samples, n_classes = pixels.samples, len(totals)
    votes, labels = np.empty((len(samples), n_classes)), samples["label"]
    # The trees that judge a class of one fold alone have never seen it.
    if any(np.ptp(pixels.folds[labels == label]) == 0 for label in range(n_classes)):
        return usual
    for fold in np.unique(pixels.folds).tolist():
        in_fold = pixels.folds == fold
        rows = samples["row"][in_fold]
        means = np.empty((len(rows), n_classes))
        predict_mean(list(trees[fold::N_FOLDS]), RowSubset(pixels.source, rows), means, n_threads)
        votes[in_fold] = means
    weights = (totals / np.bincount(labels))[labels]

    def score(factors: Array) -> float:
        pairs = labels * n_classes + (votes * factors).argmax(axis=1)
        confusion = np.bincount(pairs, weights, n_classes**2).reshape(n_classes, -1)
        return SegmentationScores(np.arange(n_classes), confusion).jaccard

    return max((usual ** (1 - t) * exact**t for t in np.linspace(0, 1, _N_CANDIDATES)), key=score)
