"""The member that adds the scores of soft trees to a baseline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._core._source import FeatureSource
from .._core.joint._scorer import EMBEDDING_WIDTH, WAVES_SHAPE, Scorer
from .._format._state import State, get, get_array, require
from .._utils._threads import map_in_threads
from .._utils._typing import Array
from ._links import Link
from ._member import Member
from ._sum_of_trees import SumOfTrees
from ._tasks import Task

N_MIXES = WAVES_SHAPE[0] - 2
# A block's rows lie so many floats apart, and a power of two would crowd them in the cache.
_ROWS_PER_BLOCK = 96
_LEAST_ROWS_PER_THREAD = 256
# No sum of products can overflow float32 below this, and training stays far from it.
GREATEST_GAIN = 1e30


@dataclass(frozen=True, eq=False)
class SoftBag:
    """Embeddings, hidden layers and full trees. A last column of weights is the biases.

    The first layer reads the clipped numbers, the mixes of their waves, and the codes' embeddings.
    """

    # The features that are numbers, what is subtracted from them, and what they are multiplied by.
    numbers: Array
    centres: Array
    factors: Array
    # Those that are a category's level, and how many rows each has in `tables`.
    codes: Array
    n_levels: Array
    # For each of the first numbers: a row of frequencies, one of phases, and one for each mix.
    waves: Array
    tables: Array
    # What each input of the first layer is multiplied by.
    gains: Array
    # Each has shape (units, inputs + 1).
    layers: tuple[Array, ...]
    # (trees, splits, inputs + 1). Split i has the children 2i + 1, where its sigmoid leads, and
    # 2i + 2.
    splits: Array
    # (scores, trees * leaves + 1)
    leaves: Array
    # A row for each epoch: the loss of its batches, and that of the held-out rows.
    losses: Array = field(default_factory=lambda: np.empty((0, 2)))

    @property
    def arrays(self) -> list[Array]:
        """What training changes, in the order of `weights`."""
        return [self.waves, self.tables, self.gains, *self.layers, self.splits, self.leaves]

    @cached_property
    def weights(self) -> Array:
        return np.concatenate([array.ravel() for array in self.arrays])

    def with_weights(self, weights: Array) -> Self:
        parts = np.split(weights, np.cumsum([array.size for array in self.arrays[:-1]]))
        shaped = (part.reshape(like.shape) for part, like in zip(parts, self.arrays, strict=True))
        waves, tables, gains, *layers, splits, leaves = shaped
        embedded = replace(self, waves=waves, tables=tables, gains=gains)
        return replace(embedded, layers=tuple(layers), splits=splits, leaves=leaves)

    def is_bounded(self) -> bool:
        with np.errstate(over="ignore", invalid="ignore"):
            matrices = self.waves, self.tables, self.gains[:, None], *self.layers, self.splits
            gains = [np.abs(matrix).sum(axis=-1).max(initial=0) + 1.0 for matrix in matrices]
            bound = np.prod(gains, dtype=np.float64) + np.abs(self.leaves).sum()
            return bool(bound < GREATEST_GAIN and np.abs(self.factors).max(initial=0) < 1e9)

    def scores_of(self, source: FeatureSource, rows: Array) -> Array:
        scores = np.zeros((len(rows), len(self.leaves)))
        scorer = Scorer(self, source, max(min(len(rows), _ROWS_PER_BLOCK), 1))
        scorer.add_scores(self.weights, rows.astype(np.int32), scores)
        return scores

    def pack(self) -> State:
        arrays = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return arrays | {"layers": list(self.layers)}

    @classmethod
    def unpack(cls, state: State, n_features: int, n_scores: int) -> Self:
        numbers, codes = (get_array(state, name, np.int32, None) for name in ("numbers", "codes"))
        require(all(0 <= j < n_features for j in [*numbers, *codes]), "a feature is out of range")
        centres, factors = (
            get_array(state, name, np.float32, len(numbers)) for name in ("centres", "factors")
        )
        n_levels = get_array(state, "n_levels", np.int32, len(codes))
        n_rows = int(n_levels.sum(dtype=np.int64))
        require(n_levels.min(initial=1) > 0 and n_rows < 2**24, "an embedding's size is invalid")
        waves = get_array(state, "waves", np.float32, None, *WAVES_SHAPE)
        require(len(waves) <= len(numbers), "it has more waves than numbers")
        tables = get_array(state, "tables", np.float32, n_rows, EMBEDDING_WIDTH)
        width = count_inputs(len(numbers), len(waves), len(codes))
        gains, layers = get_array(state, "gains", np.float32, width), []
        for layer in get(state, "layers", list):
            layers.append(get_array({"layer": layer}, "layer", np.float32, None, width + 1))
            width = len(layer)
        splits = get_array(state, "splits", np.float32, None, None, width + 1)
        n_leaves = splits.shape[1] + 1
        require(splits.size and n_leaves.bit_count() == 1, "its trees are not full")
        require(len(gains) and all(map(len, layers)), "a layer is empty")
        leaves = get_array(state, "leaves", np.float32, n_scores, len(splits) * n_leaves + 1)
        losses = get_array(state, "losses", np.float64, None, 2, finite=False)
        inputs = numbers, centres, factors, codes, n_levels, waves, tables, gains
        bag = cls(*inputs, tuple(layers), splits, leaves, losses)
        require(bag.is_bounded(), "its weights are too large")
        return bag


def count_inputs(n_numbers: int, n_waved: int, n_codes: int) -> int:
    return n_numbers + N_MIXES * n_waved + EMBEDDING_WIDTH * n_codes


@dataclass(frozen=True, eq=False)
class SumOfSoftTrees(Member):
    """Its scores are the baseline, plus `unit` times the mean of its bags' scores."""

    type_name = "sum_of_soft_trees"

    bags: Sequence[SoftBag]
    baseline: Array
    unit: float

    @classmethod
    def links_for(cls, task: Task) -> Sequence[type[Link]]:
        return SumOfTrees.links_for(task)

    @property
    def is_constant(self) -> bool:
        return not any(bag.splits.any() for bag in self.bags)

    @property
    def loss_curve(self) -> Sequence[float]:
        return list(self.bags[0].losses[:, 0].tolist())

    @property
    def validation_loss_curve(self) -> Sequence[float]:
        return [loss for loss in self.bags[0].losses[:, 1].tolist() if loss < math.inf]

    def shifted(self, step: Array | float) -> Self:
        return replace(self, baseline=self.baseline + step)

    def write_scores(self, source: FeatureSource, out: Array, n_threads: int) -> None:
        def score(bag: SoftBag) -> Array:
            return bag.scores_of(source, np.arange(len(out)))

        n_threads = min(n_threads, len(self.bags), 1 + len(out) // _LEAST_ROWS_PER_THREAD)
        total = sum(map_in_threads(score, self.bags, n_threads))
        out[:] = total * (self.unit / len(self.bags)) + self.baseline

    def pack(self) -> State:
        bags = [bag.pack() for bag in self.bags]
        return {"bags": bags, "baseline": self.baseline, "unit": self.unit}

    @classmethod
    def unpack(cls, state: State, task: Task, n_features: int, n_scores: int) -> Self:
        bags = [SoftBag.unpack(bag, n_features, n_scores) for bag in get(state, "bags", list)]
        unit = get(state, "unit", float)
        require(bags and 0 < unit < math.inf, "its bags are invalid")
        return cls(bags, get_array(state, "baseline", np.float64, n_scores), unit)
