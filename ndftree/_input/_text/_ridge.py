"""Linear models of a sparse matrix that has a row for each distinct text."""

from typing import Any

import numpy as np

from ..._utils._threads import map_in_threads
from ..._utils._typing import Array
from .._statistics import Targets

N_FOLDS = 5
_PENALTY = 2.0
_N_STEPS = 10
_MOST_SCORES = 64
# So many regressions share a pass over the matrix.
_BATCH = 16
_N_POWERS = 2


def choose_axes(targets: Targets) -> Array:
    """Return a column for each score: a class or an output, or if those are many, a mix of them."""
    if targets.given.ndim == 1 and targets.width == 2:
        return np.array([[0], [1]], np.float32)
    if targets.width <= _MOST_SCORES:
        return np.eye(targets.width, dtype=np.float32)
    signs = np.random.default_rng(0).choice([-1, 1], (targets.width, _MOST_SCORES))
    return signs.astype(np.float32)


def solve_ridge(
    rows: Any, weights: Array, sums: Array, penalty: float = _PENALTY, n_steps: int = _N_STEPS
) -> Array:
    """Fit a regression for each column of `sums`, which are the rows' weights times their targets.

    The method is that of conjugate gradients, with the diagonal as a preconditioner.
    """
    weights, columns = weights.astype(np.float32), rows.T
    squares = type(columns)((columns.data**2, columns.indices, columns.indptr), columns.shape)
    diagonal = (squares @ weights.mean(axis=1))[:, None] + penalty
    residuals = columns @ sums.astype(np.float32)
    solution, direction = np.zeros_like(residuals), np.zeros_like(residuals)
    size = np.ones(sums.shape[1], np.float32)
    for _ in range(n_steps):
        scaled = residuals / diagonal
        size, earlier_size = np.einsum("ij,ij->j", residuals, scaled), size
        direction *= size / np.maximum(earlier_size, 1e-30)
        direction += scaled
        curved = columns @ (weights * (rows @ direction))
        curved += penalty * direction
        step = size / np.maximum(np.einsum("ij,ij->j", direction, curved), 1e-30)
        solution += step * direction
        residuals -= step * curved
    return solution


def cross_fit(
    rows: Any,
    codes: Array,
    values: Array,
    weights: Array,
    groups: Array | None,
    n_threads: int,
    n_steps: int = _N_STEPS,
) -> tuple[Array, Array]:
    """Regress each column of `values` on the texts, whose rows `codes` gives, fold by fold.

    Return the mean of the folds' coefficients, and each sample's scores from the other folds.
    """
    units = np.arange(len(codes)) if groups is None else groups
    folds = np.random.default_rng(0).permutation(units.max() + 1)[units] % N_FOLDS
    seen = weights[:, None] * (folds[:, None] != np.arange(N_FOLDS))
    n_texts, totals = rows.shape[0], np.maximum(seen.sum(axis=0), 1e-300)

    def by_text(columns: Array) -> Array:
        return np.column_stack([np.bincount(codes, column, n_texts) for column in columns.T])

    text_weights = by_text(seen)

    def fit_batch(batch: Array) -> tuple[Array, Array]:
        # Each fold has its own mean, which would otherwise tell of the rows that it lacks.
        means = np.einsum("ik,if->kf", batch, seen) / totals
        sums = [by_text(seen * (y[:, None] - mean)) for y, mean in zip(batch.T, means, strict=True)]
        tiled = np.tile(text_weights, len(sums))
        coefficients = solve_ridge(rows, tiled, np.hstack(sums), n_steps=n_steps)
        scores = (rows @ coefficients).reshape(n_texts, len(sums), N_FOLDS)
        return coefficients.reshape(-1, len(sums), N_FOLDS).mean(axis=2), scores[codes, :, folds]

    batches = np.array_split(values, -(-values.shape[1] // (_BATCH // N_FOLDS)), axis=1)
    fitted = map_in_threads(fit_batch, batches, min(n_threads, len(batches)))
    coefficients, scores = zip(*fitted, strict=True)
    return np.hstack(coefficients), np.hstack(scores)


def find_topics(rows: Any, count: int) -> Array:
    """Return the directions in which the texts differ most, as columns, by subspace iteration."""
    count = min(count, *rows.shape)
    images = np.random.default_rng(0).standard_normal((rows.shape[0], count), np.float32)
    for _ in range(_N_POWERS):
        basis = np.linalg.qr(rows.T @ (images - images.mean(axis=0)))[0]
        images = rows @ basis
    images -= images.mean(axis=0)
    return basis @ np.linalg.eigh(images.T @ images)[1][:, ::-1]
