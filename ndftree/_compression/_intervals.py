"""Gives a compressed regressor the quantiles of the one that it came from.

The small model has other features and larger errors, so it cannot keep the old summaries. New ones
are made from its errors on targets that are drawn from the old quantiles.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from .._base import model_of
from .._fit import Labelled
from .._fit._quantiles import HeldOutErrors, summarise_errors
from .._model import Exp
from .._model._quantiles._summaries import measure_disagreements
from .._view import TreeView
from ._context import Context
from ._original import Original

_BYTES_PER_OUTPUT = 3000
_MOST_SHARE_OF_BUDGET = 0.1
# Fewer rows make a smaller summary.
_N_ROWS = 6000, 3000, 1000
_N_LEVELS = 200


def bytes_for_quantiles(original: Original, max_bytes: int) -> int:
    """Return the part of a budget to set aside, which is none of a small one."""
    wanted = _BYTES_PER_OUTPUT * original.model.task.width
    is_allowed = original.model.quantiles and wanted <= _MOST_SHARE_OF_BUDGET * max_bytes
    return wanted if is_allowed else 0


def with_quantiles(small: Any, original: Original, max_bytes: int, ctx: Context) -> Any:
    """Return the small estimator with quantiles, or as it is if they do not fit."""
    model, training, n_threads = model_of(small), original.training, ctx.n_threads
    rows = ctx.rng.integers(len(training.targets), size=_N_ROWS[0])
    table = training.table.take(training.kept[rows])
    levels = (np.arange(_N_LEVELS) + 0.5) / _N_LEVELS
    quantiles = original.model.predict_quantiles(table, levels, n_threads)
    every = np.arange(len(rows))
    targets = quantiles[every, :, every % _N_LEVELS]

    source, trees = model.encoder.encode(table, n_threads), model.averaged_trees
    means = model.predict_outputs(table, n_threads)
    disagreements = measure_disagreements(list(map(TreeView, trees)), source, means, n_threads)
    judges, result = (
        Labelled(source, targets, training.weights[rows]),
        replace(original, estimator=small),
    )
    for n in _N_ROWS:
        errors = HeldOutErrors(every[:n], (targets - means)[:n], disagreements[:n])
        summary = summarise_errors(
            trees, judges, source, errors, ctx.seeds(1)[0], n_threads, model.link == Exp()
        )
        if result.size_of(candidate := replace(model, quantiles=summary)) <= max_bytes:
            return result.result(candidate)
    return small
