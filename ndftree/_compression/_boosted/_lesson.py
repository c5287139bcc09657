"""What a student learns from: real and blended rows, with the teacher's scores."""

from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
from scipy.special import entr

from ..._model import Exp, Identity, Model, SumOfSoftTrees, SumOfTrees
from ..._utils._typing import Array
from .._blends import Blends, draw_blends
from .._context import Context
from .._original import Original

_ROWS_PER_SEARCH = 4096
_HELD_SHARE = 0.08


@dataclass(frozen=True)
class Lesson:
    teacher: Original
    blends: Blends
    # Without the baseline, which could swamp their digits.
    scores: Array
    baseline: Array
    # The rows that students learn from, and those that judge them. They share no origin.
    taught: Array
    held: Array
    # Twice the teacher's mean loss on the real rows, in the unit of `Imitation.errors`.
    noise: float

    @classmethod
    def of(cls, teacher: Original, n_blends: int, ctx: Context) -> Self:
        model = teacher.model
        members = cast(list[SumOfTrees | SumOfSoftTrees], model.members)
        real = model.encoder.encode(teacher.training.kept_table, ctx.n_threads)
        blends = draw_blends(real, model.encoder, n_blends, model.n_scores, ctx, _ROWS_PER_SEARCH)
        bare = replace(model, members=[member.shifted(-member.baseline) for member in members])
        scores = bare.scores_of(blends.of(real, model.encoder), ctx.n_threads)
        baseline, real_rows = baseline_of(model), blends.origins[: blends.n_real]
        noise = _measure_noise(teacher, real_rows, scores[: blends.n_real], baseline)
        n_held = int(_HELD_SHARE * blends.n_real)
        is_held = np.isin(blends.origins, ctx.rng.permutation(real_rows)[:n_held])
        taught, held = np.flatnonzero(~is_held), np.flatnonzero(is_held)
        return cls(teacher, blends, scores, baseline, taught, held if n_held else taught, noise)


def _measure_noise(teacher: Original, rows: Array, scores: Array, baseline: Array) -> float:
    """Estimate it by the typical row, which a few wild targets do not move."""
    link, targets = teacher.model.link, teacher.training.targets[rows]
    if teacher.training.offsets is not None:
        scores = scores + teacher.training.offsets[rows]
    if link == Identity():
        return float(np.median((targets - baseline - scores) ** 2))
    if link == Exp():
        return 0
    return 2 * float(entr(link(scores + baseline)).sum(axis=1).mean())


def baseline_of(model: Model) -> Array:
    members = cast(list[SumOfTrees | SumOfSoftTrees], model.members)
    return np.sum([member.weight * member.baseline for member in members], axis=0)
