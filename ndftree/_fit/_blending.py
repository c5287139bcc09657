"""Weighs members by their scores for rows that they did not see."""

from dataclasses import dataclass

import numpy as np

from .._utils._typing import Array
from ._objectives import Objective

_VOTES_PER_MEMBER = 4
_MOST_JUDGED_ROWS = 50_000


@dataclass(frozen=True)
class Judge:
    """Measures the loss of scores for some rows."""

    objective: Objective
    targets: Array
    weights: Array

    def __call__(self, scores: Array) -> float:
        return float(np.average(self.objective.losses(self.targets, scores), weights=self.weights))

    def take(self, rows: Array) -> "Judge":
        return Judge(self.objective, self.targets[rows], self.weights[rows])


def choose_weights(scores: Array, judge: Judge) -> Array:
    """Return a weight for each member's rows of scores, by greedy selection with replacement.

    Each member starts with one vote, which keeps few rows from deciding too much. One that wins no
    other is dropped if the blend is no worse without it. The first always stays.

    References
    ----------
    R. Caruana et al., "Ensemble Selection from Libraries of Models", ICML 2004.
    """
    some = np.random.default_rng(0).permutation(scores.shape[1])[:_MOST_JUDGED_ROWS]
    scores, judge = scores[:, some], judge.take(some)
    votes, total = np.ones(len(scores)), scores.sum(axis=0)
    for _ in range(_VOTES_PER_MEMBER * (len(scores) - 1)):
        best = np.argmin([judge((total + member) / (votes.sum() + 1)) for member in scores])
        votes[best] += 1
        total += scores[best]
    for member in range(len(scores) - 1, 0, -1):
        without = total - scores[member]
        if votes[member] == 1 and judge(without / (votes.sum() - 1)) <= judge(total / votes.sum()):
            votes[member], total = 0, without
    return votes / votes.sum()
