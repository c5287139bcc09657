"""Chooses a recipe by the errors of its candidates on held-out data."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .._utils._typing import Array
from ._context import Context

_STANDARD_ERRORS = 0.5


class Trial(NamedTuple):
    # Takes an option of each setting, and returns a candidate.
    build: Callable[..., Any]
    # Takes a candidate, and returns its error on each held-out sample.
    judge: Callable[[Any], Array]


def search(
    settings: Sequence[Sequence[Hashable]], trials: Sequence[Trial], ctx: Context
) -> tuple[Any, ...]:
    """Return the best option of each setting, trying one setting after another.

    A setting's first option is the usual one, and stays unless another is clearly better.
    """

    @cache
    def errors_of(recipe: tuple[Hashable, ...]) -> Array:
        return np.concatenate([trial.judge(trial.build(*recipe)) for trial in trials])

    best = tuple(options[0] for options in settings)
    if not trials:
        return best
    for place, options in enumerate(settings):
        recipes = [(*best[:place], option, *best[place + 1 :]) for option in options]
        if len(recipes) == 1:
            continue
        errors = np.array([errors_of(recipe) for recipe in ctx.each("Trying recipes", recipes)])
        changes = errors - errors[0]
        doubts = _STANDARD_ERRORS * changes.std(axis=1) / np.sqrt(changes.shape[1])
        best = recipes[np.argmin(changes.mean(axis=1) + doubts)]
    return best
