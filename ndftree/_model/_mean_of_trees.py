"""The member that averages grown trees, of which a single tree is the smallest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from .._core._source import FeatureSource
from .._core._tree import Tree
from .._format._state import (
    State,
    get,
    pack_parameters,
    pack_trees,
    require,
    unpack_parameters,
    unpack_trees,
)
from .._utils._typing import Array
from .._view import TreeView
from ._draws import Draws, Fingerprint
from ._links import Link
from ._member import TreeMember
from ._tasks import Task


class Growth(NamedTuple):
    """How one tree grew."""

    # Those of a tree's estimator, with `max_features` as a count.
    parameters: Mapping[str, Any]
    seed: int = 0
    draws: Draws | None = None


@dataclass(frozen=True, eq=False)
class MeanOfTrees(TreeMember):
    type_name = "mean_of_trees"
    leaves_predict = True

    # One for each tree.
    growths: Sequence[Growth] = ()
    # How the trees drew their rows, or None if not all in one known way.
    draw: Fingerprint | None = None

    @classmethod
    def of(cls, trees: Sequence[Tree], parameters: Mapping[str, Any]) -> Self:
        """Return the mean of trees whose rows are not known."""
        return cls(list(trees), [Growth(parameters, seed) for seed in range(len(trees))])

    @property
    def divisor(self) -> int:
        return len(self.trees)

    def with_trees(self, trees: Sequence[Tree]) -> Self:
        """Return a member like this one, with other trees and no record of a fit."""
        return self.of(trees, self.growths[0].parameters)

    def write_scores(self, source: FeatureSource, out: Array, n_threads: int) -> None:
        self.predictor.write_sums(source, out, n_threads, self.divisor)

    def write_best(
        self, source: FeatureSource, out: Array, link: Link, n_scores: int, n_threads: int
    ) -> None:
        """Skip the trees that could not change a row's class. No calibration changes it either."""
        self.predictor.write_best(source, out, n_threads)

    def pack(self) -> State:
        # Trees differ only by their seeds, unless they come from several calls to `fit`.
        runs: list[State] = []
        for parameters, seed, draws in self.growths:
            packed = pack_parameters(parameters)
            if not runs or (runs[-1]["parameters"], runs[-1]["draws"]) != (packed, draws):
                runs.append({"parameters": packed, "seeds": [], "draws": draws})
            runs[-1]["seeds"].append(seed)
        for run in runs:
            run["draws"] = run["draws"] and run["draws"].pack()
        draw = self.draw and list(self.draw)
        return {"trees": pack_trees(self.trees), "runs": runs, "draw": draw}

    @classmethod
    def unpack(cls, state: State, task: Task, n_features: int, n_scores: int) -> Self:
        trees = unpack_trees(state["trees"], n_features, n_scores)
        require(TreeView(trees[0]).has_values == task.has_values, "its leaves are of another kind")
        growths = []
        for run in get(state, "runs", list):
            parameters = unpack_parameters(run["parameters"])
            get(parameters, "max_features", int)
            draws = None if run["draws"] is None else Draws.unpack(run["draws"])
            growths += [Growth(parameters, int(seed), draws) for seed in get(run, "seeds", list)]
        require(len(growths) == len(trees), "some trees have no parameters")
        return cls(trees, growths, state["draw"] and tuple(get(state, "draw", list)))
