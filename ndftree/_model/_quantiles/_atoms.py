"""Moves quantiles onto *atoms*: values that many targets share, such as 0 or a rating.

Smooth quantiles blur an atom over the values near it. Each atom takes back those nearby values
that together are predicted as often as it occurs.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..._format._state import State, get_array, require
from ..._utils._typing import Array

# Nothing that is kept for quantiles stands for fewer training rows.
ROWS_PER_SUMMARY = 10
_LEAST_SHARE = 0.005
# An atom's reach is a whole number of steps, so that it cannot end on some row's target.
_STEPS_PER_ERROR, _MOST_STEPS = 8, 32
_MOST_OF_GAP = 0.75
_UNBOUNDED = float(np.finfo(np.float64).max)


@dataclass(frozen=True, eq=False)
class Atoms:
    # The least possible quantile, the atoms in order, and the greatest possible quantile.
    values: Array
    # Where each atom's reach starts and ends, in one sorted list.
    edges: Array

    @classmethod
    def of(
        cls, targets: Array, weights: Array, error: float, simulate: Callable[[], Array]
    ) -> "Atoms":
        """Find the atoms, given the mean absolute error and a way to draw smooth predictions."""
        distinct, counts = np.unique(targets, return_counts=True)
        is_shared = counts >= ROWS_PER_SUMMARY
        least = distinct[0] if is_shared[0] else 0.0 if distinct[0] >= 0 else -_UNBOUNDED
        greatest = distinct[-1] if is_shared[-1] else 0.0 if distinct[-1] <= 0 else _UNBOUNDED
        atoms = distinct[is_shared & (counts >= _LEAST_SHARE * len(targets))]
        values = np.concatenate([[least], atoms, [greatest]])
        if not len(atoms) or error == 0:
            return cls(values, np.repeat(atoms, 2))

        # Runs of targets: below the first atom, on it, between it and the next, and so on.
        runs = np.searchsorted(atoms, targets, "left") + np.searchsorted(atoms, targets, "right")
        shares = np.cumsum(np.bincount(runs, weights, 2 * len(atoms) + 1))
        starts, ends = np.quantile(simulate(), shares[:-1] / shares[-1]).reshape(-1, 2).T
        room = _MOST_OF_GAP * np.diff(atoms, prepend=-np.inf, append=np.inf)
        below = np.minimum(_round_reach(atoms - starts, error), room[:-1])
        above = np.minimum(_round_reach(ends - atoms, error), room[1:])
        edges = np.column_stack([atoms - below, atoms + above]).ravel()
        return cls(values, np.maximum.accumulate(edges))

    def snap(self, quantiles: Array) -> Array:
        """Move quantiles onto the atoms that reach them, and within the bounds. Order is kept."""
        runs = np.searchsorted(self.edges, quantiles)
        # An odd run is an atom's reach, and there both limits are that atom.
        return np.clip(quantiles, self.values[(runs + 1) // 2], self.values[runs // 2 + 1])

    def pack(self) -> State:
        return {"values": self.values, "edges": self.edges}

    @classmethod
    def unpack(cls, state: State) -> "Atoms":
        values = get_array(state, "values", np.float64, None)
        edges = get_array(state, "edges", np.float64, 2 * (len(values) - 2))
        require(is_sorted(values) and is_sorted(edges), "its quantiles' atoms are out of order")
        return cls(values, edges)


def is_sorted(array: Array) -> bool:
    """Return whether no entry is below the one before it on the last axis."""
    return bool((array[..., 1:] >= array[..., :-1]).all())


def _round_reach(distances: Array, error: float) -> Array:
    step = error / _STEPS_PER_ERROR
    return step * np.ceil(np.clip(distances, 0, _MOST_STEPS * step) / step)
