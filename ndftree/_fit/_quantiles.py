"""Summarises the errors on held-out rows, from which a regressor predicts its quantiles."""

from collections.abc import Sequence

import numpy as np

from ..._core._tree import Tree
from ..._model._quantiles._atoms import ROWS_PER_SUMMARY
from ..._model._quantiles._curves import LEAST_ROWS, Curves
from ..._model._quantiles._summaries import Quantiles, combine_spreads
from ..._utils._typing import Array
from .._training_set import Labelled
from ._growth import GrowthJob
from ._judging import HeldOutErrors
from ._noise_trees import grow_noise_trees


def summarise_errors(
    trees: Sequence[Tree],
    training: Labelled,
    job: GrowthJob,
    errors: HeldOutErrors,
    seed: int,
    n_threads: int,
) -> Quantiles | None:
    """Return the trees' quantiles, or None if the held-out rows are too few."""
    rows, residuals, disagreements = errors
    if len(rows) < LEAST_ROWS:
        return None
    roots = np.sqrt(np.abs(residuals))
    usual_roots = roots.mean(axis=0)
    grades = np.zeros(training.targets.shape)
    # Rounded, so that the noise trees are the same in any unit of the target.
    grades[rows] = np.round(roots / np.where(usual_roots > 0, usual_roots, 1), 3)
    noise_trees, said = grow_noise_trees(job, rows, grades, ROWS_PER_SUMMARY, seed, n_threads)

    spreads = combine_spreads(usual_roots**2, said, _fill_gaps(disagreements, said**2))
    outputs = zip(training.targets[rows].T, residuals.T, spreads.T, strict=True)
    curves = [Curves.of(*output, training.weights[rows]) for output in outputs]
    return Quantiles(trees, noise_trees, usual_roots**2, curves)


def _fill_gaps(disagreements: Array, sizes: Array) -> Array:
    """Give the rows that only one tree held out a disagreement in proportion to `sizes`."""
    is_known = ~np.isnan(disagreements[:, 0])
    known_sizes = sizes[is_known].sum(axis=0)
    factors = disagreements[is_known].sum(axis=0) / np.where(known_sizes > 0, known_sizes, 1)
    return np.where(is_known[:, None], disagreements, factors * sizes)
