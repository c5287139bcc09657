"""The member that adds boosted trees to a baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Self

import numpy as np

from .._core._source import FeatureSource
from .._core._tree import Tree
from .._core.predict._predict import predict_sum
from .._format._state import State, get, get_array, pack_trees, require, unpack_trees
from .._utils._typing import Array
from .._view import TreeView
from ._links import Exp, Identity, Link, Logistic, Softmax
from ._member import TreeMember
from ._tasks import Task


@dataclass(frozen=True)
class BoostedBag:
    # In the order of their rounds.
    trees: list[Tree]
    # How many of them grew without the held-out rows.
    n_early: int = 0
    # A row before the first such round and after each: the training loss and the held-out loss.
    # It goes on past the trees that were kept.
    losses: Array = field(default_factory=lambda: np.empty((0, 2)))

    def times(self, factor: float) -> Self:
        """Return a bag whose scores are this one's, multiplied."""
        trees = []
        for view in map(TreeView, self.trees):
            arrays = view.arrays | {"leaf_values": view.arrays["leaf_values"] * factor}
            trees.append(Tree(view.tree.n_features, view.width, arrays))
        return replace(self, trees=trees)


@dataclass(frozen=True, eq=False)
class SumOfTrees(TreeMember):
    type_name = "sum_of_trees"
    leaves_predict = False

    # Those of one bag after another.
    trees: list[Tree] = field(init=False)
    bags: Sequence[BoostedBag]
    baseline: Array
    # For `warm_start`: the fit's seed, a checksum of its rows, and perhaps one of its constraints.
    origin: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "trees", [tree for bag in self.bags for tree in bag.trees])

    @classmethod
    def links_for(cls, task: Task) -> Sequence[type[Link]]:
        if task.n_outputs > 1:
            return []
        if task.classes:
            return [Logistic] if task.width == 2 else [Softmax]
        return [Identity, Exp]

    @property
    def divisor(self) -> int:
        return 1

    @property
    def n_bags(self) -> int:
        return len(self.bags)

    @property
    def n_rounds(self) -> int:
        return max(len(bag.trees) for bag in self.bags)

    def shifted(self, step: Array | float) -> Self:
        return replace(self, baseline=self.baseline + step)

    def write_scores(self, source: FeatureSource, out: Array, n_threads: int) -> None:
        self.predictor.write_sums(source, out, n_threads)
        out += self.baseline

    def followed_by(self, later: Self) -> Self:
        """Return the sum of both, in which each bag goes on with a later one."""
        bags = []
        for first, second in zip_longest(self.bags, later.bags, fillvalue=BoostedBag([])):
            n_early = len(first.trees) + second.n_early
            bags.append(BoostedBag(first.trees + second.trees, n_early, second.losses))
        return replace(later, bags=bags, baseline=self.baseline + later.baseline)

    def staged_scores(self, source: FeatureSource, n_threads: int) -> Iterator[Array]:
        """Yield the scores after each round. A bag that has stopped stays as it is."""
        scores = np.tile(self.baseline, (source.n_samples, 1))
        step = np.empty_like(scores)
        for n in range(self.n_rounds):
            trees = [bag.trees[n] for bag in self.bags if n < len(bag.trees)]
            predict_sum(trees, source, step, n_threads)
            scores = scores + step
            yield scores

    def pack(self) -> State:
        return {
            "trees": pack_trees(self.trees),
            "bags": [
                {"size": len(bag.trees), "n_early": bag.n_early, "losses": bag.losses}
                for bag in self.bags
            ],
            "baseline": self.baseline,
            "origin": self.origin and list(self.origin),
        }

    @classmethod
    def unpack(cls, state: State, task: Task, n_features: int, n_scores: int) -> Self:
        trees = unpack_trees(state["trees"], n_features, n_scores)
        require(TreeView(trees[0]).has_values, "its leaves are of another kind")
        bags = []
        for bag in get(state, "bags", list):
            size, n_early = get(bag, "size", int), get(bag, "n_early", int)
            losses = get_array(bag, "losses", np.float64, None, 2, finite=False)
            require(0 <= n_early <= size <= len(trees) and size, "its bags' sizes do not add up")
            bags.append(BoostedBag(trees[:size], n_early, losses))
            trees = trees[size:]
        require(not trees, "its bags' sizes do not add up")
        origin = None
        if state["origin"] is not None:
            origin = tuple(map(int, get(state, "origin", list)))
            require(len(origin) in (2, 3), "its origin is invalid")
        return cls(bags, get_array(state, "baseline", np.float64, n_scores), origin)
