"""A forest of grown trees, whatever it predicts."""

import math
import warnings
import zlib
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from .._core._source import RowSubset
from .._core._tree import Tree
from .._core.predict import _predict
from .._fit._cluster import active_client, grow_on_cluster
from .._fit._grown._automatic import forest_defaults
from .._fit._grown._growth import GrowthJob
from .._fit._grown._pilots import choose_smoothing, draw_for_noise, draw_for_variety
from .._fit._grown._sampling import Draws, Fingerprint, Sampler
from .._format._state import State, get, get_array, pack_parameters, require, unpack_parameters
from .._input import Table
from .._utils._parameters import (
    BOOLEAN,
    CALLABLE,
    FRACTION,
    N_TREES,
    NONE,
    Rules,
    count_of,
    draw_seeds,
    integer,
    number,
    one_of,
)
from .._utils._progress import progress_bar
from .._utils._typing import Array, Seed, TableLike
from .._view import starts
from ._grown import GrownEstimator, paths_to
from ._table import INPUT_ATTRIBUTES, TrainingSet

FOREST_RULES: Rules = {
    "n_estimators": [N_TREES],
    "min_samples_split": [one_of("auto"), integer(2), FRACTION],
    "leaf_smoothing": [one_of("auto"), number(0)],
    "bootstrap": [one_of("auto"), BOOLEAN],
    "max_samples": [NONE, integer(1), FRACTION],
    "oob_score": [BOOLEAN, CALLABLE],
    "warm_start": [BOOLEAN],
}
_OUT_OF_BAG = ("oob_score_", "_oob_outputs")


class BaseForest(GrownEstimator):
    _fitted_attributes: tuple[str, ...] = (
        *INPUT_ATTRIBUTES,
        *_OUT_OF_BAG,
        "estimators_",
        "_draw",
        "_quantiles",
    )
    _is_thrifty = True
    # The class of its trees.
    _member: ClassVar[Any]

    n_estimators: int
    leaf_smoothing: float | str
    bootstrap: bool | str
    max_samples: int | float | None
    oob_score: Any
    warm_start: bool
    random_state: Seed
    verbose: int

    estimators_: list[Any]
    oob_score_: Any
    _oob_outputs: Array
    # How the trees drew their rows, or None if not all in the same way.
    _draw: Fingerprint | None

    @abstractmethod
    def _make_sampler(self, training: TrainingSet) -> Sampler: ...

    @abstractmethod
    def _score_out_of_bag(self, targets: Array, outputs: Array) -> Any: ...

    def _chooses_rows(self) -> bool:
        """Whether nothing that the user set says how many rows a tree draws."""
        is_free = self.bootstrap == self.leaf_smoothing == "auto"
        return is_free and self.max_samples is None and not self.oob_score

    def _continues_fit(self) -> bool:
        return bool(self.warm_start) and hasattr(self, "estimators_")

    def _cover(self, table: Table) -> None:
        self._trees()  # which checks that they all share the encoder
        before = self._encoder
        super()._cover(table)
        if self._encoder is not before:
            self.estimators_ = list(map(self._adopt, self.estimators_))

    def _adopt(self, estimator: Any) -> Any:
        """Return a copy of one of the trees, with the forest's encoder."""
        other = self._member()  # `copy.copy` would keep only what a file keeps
        vars(other).update(vars(estimator), _encoder=self._encoder)
        return other

    def _fit(self, training: TrainingSet, n_threads: int) -> None:
        earlier = self.estimators_ if self._continues_fit() else []
        if earlier:
            self._check_warm_start(earlier)
        seeds = draw_seeds(self.random_state, self.n_estimators)
        parameters = self._plan(training, seeds[0], n_threads)
        sampler = self._choose_sampler(training, parameters)
        if earlier:
            sampler = self._draw_as_before(sampler, training)
        job, seeds = self._make_job(parameters, training, sampler), seeds[len(earlier) :]
        with progress_bar("Growing trees", len(seeds), self.verbose) as report:
            if client := active_client():
                trees = grow_on_cluster(client, job, seeds, report)
            else:
                trees = job.grow(seeds, n_threads, report)
        trees = trees and self._finish_trees(trees, training, n_threads)
        draws = sampler.record(training.positions)
        self.estimators_ = earlier + self._wrap(trees, seeds, parameters, draws)
        self._keep_plan(parameters)

        draw = self._identify_draw(sampler, training)
        self._draw = draw if not earlier or self._draw == draw else None
        for name in _OUT_OF_BAG:
            self.__dict__.pop(name, None)
        if self.oob_score:
            self._predict_out_of_bag(training, job, sampler, n_threads)
        if self._draw is not None:
            seeds = [estimator._seed for estimator in self.estimators_]
            self._keep_held_out_rows(training, job, sampler, seeds, n_threads)

    def _choose_sampler(self, training: TrainingSet, parameters: Mapping[str, Any]) -> Sampler:
        sampler = self._make_sampler(training)
        if not self._chooses_rows():
            return sampler
        n_features = len(training.source.varying_features())
        if sampler.n_drawn is None:
            sampler = draw_for_variety(sampler, parameters["max_features"], n_features)
        return draw_for_noise(sampler, parameters["leaf_smoothing"], training.targets)

    def _identify_draw(self, sampler: Sampler, training: TrainingSet) -> Fingerprint:
        draw = sampler.fingerprint()
        if self._has_values:  # their samples are in the same order whatever the targets are
            return zlib.crc32(training.targets.tobytes()), *draw[1:]
        return draw

    def _draw_as_before(self, sampler: Sampler, training: TrainingSet) -> Sampler:
        """Other pilot trees must not change how many rows the trees of one forest draw."""
        if self._draw and self.bootstrap == "auto" and self.max_samples is None:
            before = replace(sampler, n_drawn=self._draw[1])
            if not sampler.with_replacement and self._identify_draw(before, training) == self._draw:
                return before
        return sampler

    def _check_warm_start(self, earlier: list[Any]) -> None:
        if self.n_estimators < len(earlier):
            raise ValueError(
                f"n_estimators is {self.n_estimators}, but warm_start keeps the "
                f"{len(earlier)} trees that are already fitted."
            )
        if self.n_estimators == len(earlier):
            warnings.warn("warm_start adds no trees unless n_estimators rises.", stacklevel=4)
        wanted, held = (self._directions(own.monotonic_cst) for own in (self, earlier[-1]))
        if wanted is not None and (held is None or (wanted * (wanted != held)).any()):
            raise ValueError("warm_start keeps trees that grew without this monotonic_cst.")

    def _plan(self, training: TrainingSet, seed: int, n_threads: int) -> dict[str, Any]:
        """Return the parameters, with a choice for every "auto" that the trees need."""
        given = self.get_params()
        automatic = forest_defaults(training.source, training.targets, training.weights)
        parameters = self._parameters_with(automatic, training)
        if given["leaf_smoothing"] == "auto":
            unsmoothed = parameters | {"leaf_smoothing": 0}
            sampler = self._choose_sampler(training, unsmoothed)
            pilot = self._make_job(unsmoothed, training, sampler)
            chosen, votes = choose_smoothing(pilot, sampler, training.targets, seed, n_threads)
            if votes and not sampler.has_judges:
                chosen["probability_power"] = votes.choose_power(self.n_estimators)
            parameters |= {name: own for name, own in chosen.items() if given[name] == "auto"}
            if votes and not chosen["leaf_smoothing"]:
                parameters["unsmoothed_error"] = votes.error
        return parameters

    def _keep_plan(self, parameters: Mapping[str, Any]) -> None:
        """A task may keep choices of `_plan` that are not its trees' parameters."""

    def _count_drawn(self, n_rows: int, default: float) -> int:
        wanted = default if self.max_samples is None else self.max_samples
        n_drawn = max(count_of(wanted, n_rows, round), 1)
        if n_drawn > n_rows:
            raise ValueError(
                f"max_samples is {n_drawn}, but there are only {n_rows} samples. Rows of zero "
                "weight do not count."
            )
        return n_drawn

    def _sampler_of(
        self, samples: Array, bootstrap: bool, share: float, balances_weights: bool = False
    ) -> Sampler:
        """`share` stands in for a `max_samples` of None."""
        n_drawn = self._count_drawn(len(samples), share)
        if bootstrap or n_drawn < len(samples):
            return Sampler(samples, n_drawn, bootstrap, balances_weights)
        if self.oob_score:
            raise ValueError("oob_score needs rows left out: set bootstrap or max_samples.")
        return Sampler(samples, balances_weights=balances_weights)

    def _wrap(
        self, trees: list[Tree], seeds: list[int], chosen: Mapping[str, Any], draws: Draws | None
    ) -> list[Any]:
        """Make each tree an estimator of its own that takes the same input as the forest."""
        parameters = {name: chosen[name] for name in self._member().get_params()}
        del parameters["random_state"], parameters["verbose"]
        if parameters.get("class_weight") == "balanced_subsample":
            parameters["class_weight"] = "balanced"
        shared = {name: vars(self)[name] for name in INPUT_ATTRIBUTES if name in vars(self)}
        estimators = [self._member(**parameters, random_state=seed) for seed in seeds]
        for estimator, tree, seed in zip(estimators, trees, seeds, strict=True):
            estimator.__dict__.update(shared, _seed=seed, _draws=draws)
            estimator._set_trees([tree], chosen)
        return estimators

    def _predict_out_of_bag(
        self, training: TrainingSet, job: GrowthJob, sampler: Sampler, n_threads: int
    ) -> None:
        if self._draw is None:
            raise ValueError(
                "oob_score with warm_start needs the same y, sample_weight, bootstrap and "
                "max_samples in every call to fit, to know which rows each tree left out."
            )
        totals, counts = np.zeros((len(training.kept), self._width)), np.zeros(len(training.kept))
        for estimator in self.estimators_:
            rows = sampler.held_out(estimator._seed)
            if len(rows):
                votes = np.empty((len(rows), self._width))
                source = RowSubset(job.source_of(estimator._seed), rows)
                _predict.predict_mean([estimator.tree_], source, votes, n_threads)
                totals[rows] += votes
                counts[rows] += 1
        means = totals / np.where(counts > 0, counts, np.nan)[:, None]
        self._oob_outputs, is_weighted = means[training.positions], training.positions >= 0
        if not is_weighted.all():  # no tree drew those rows
            others = training.table.take(np.flatnonzero(~is_weighted))
            out = np.empty((others.shape[0], self._width))
            self._oob_outputs[~is_weighted] = self._fill_by_block(others, out, self._write_outputs)

        is_scored = is_weighted & (counts[training.positions] > 0)
        if n_missed := np.count_nonzero(is_weighted & ~is_scored):
            warnings.warn(
                f"{n_missed} rows were in every tree's sample, and are left out of oob_score_. "
                "More trees would cover them.",
                stacklevel=4,
            )
        self.oob_score_ = math.nan
        if is_scored.any():
            targets, outputs = training.all_targets[is_scored], self._oob_outputs[is_scored]
            self.oob_score_ = self._score_out_of_bag(targets, outputs)
        if np.asarray(self.oob_score_).dtype.kind not in "biuf":
            raise ValueError(f"oob_score must return numbers, not {self.oob_score_!r:.40}.")

    def _out_of_bag_outputs(self) -> Array:
        if "_oob_outputs" not in vars(self):
            raise AttributeError("Out-of-bag predictions are kept only by a fit with oob_score.")
        return self._oob_outputs

    def _trees(self) -> list[Tree]:
        # Adding another forest's trees to `estimators_` is a common trick with scikit-learn.
        for estimator in self.estimators_:
            if estimator._encoder is not self._encoder and not self._shares_inputs(estimator):
                raise ValueError(
                    "estimators_ holds a tree whose columns were encoded for other data, or whose "
                    "outputs differ. Use warm_start to add trees to a forest."
                )
        return [estimator.tree_ for estimator in self.estimators_]

    def _shares_inputs(self, estimator: Any) -> bool:
        ours, theirs = (getattr(own, "_each_classes", []) for own in (self, estimator))
        return (
            estimator._encoder.fingerprint == self._encoder.fingerprint
            and (len(theirs), estimator._width) == (len(ours), self._width)
            and all(map(np.array_equal, ours, theirs))
        )

    def _set_trees(self, trees: list[Tree], chosen: Mapping[str, Any]) -> None:
        self.estimators_ = self._wrap(trees, list(range(len(trees))), chosen, None)
        self.n_estimators, self._draw = len(trees), None

    def _chosen(self) -> dict[str, Any]:
        return self.estimators_[0]._chosen()

    def _export(self) -> State:
        # Trees differ only by their seeds, unless they come from several calls to `fit`.
        runs: list[State] = []
        for estimator in self.estimators_:
            parameters = pack_parameters(estimator._chosen() | {"random_state": None})
            draws = getattr(estimator, "_draws", None)
            if not runs or (runs[-1]["parameters"], runs[-1]["draws"]) != (parameters, draws):
                runs.append({"parameters": parameters, "seeds": [], "draws": draws})
            runs[-1]["seeds"].append(getattr(estimator, "_seed", 0))
        for run in runs:
            run["draws"] = run["draws"] and run["draws"].pack()
        state = super()._export() | {"runs": runs, "draw": self._draw and list(self._draw)}
        if hasattr(self, "oob_score_"):
            state["oob_score"] = np.array([self.oob_score_], np.float64).ravel()
            state["oob_outputs"] = self._oob_outputs
        return state

    def _restore_trees(self, trees: list[Tree], state: State) -> None:
        self.estimators_ = []
        for run in get(state, "runs", list):
            seeds = list(map(int, get(run, "seeds", list)))
            own, trees = trees[: len(seeds)], trees[len(seeds) :]
            parameters = self._member(**unpack_parameters(run["parameters"])).get_params()
            draws = None if run["draws"] is None else Draws.unpack(run["draws"])
            self.estimators_ += self._wrap(own, seeds, parameters, draws)
        require(not trees, "some trees have no parameters")
        self._draw = state["draw"] and tuple(get(state, "draw", list))
        if "oob_score" in state:
            score = get_array(state, "oob_score", np.float64, None, finite=False)
            self.oob_score_ = score.item() if len(score) == 1 else score
            shape = None, self._width
            self._oob_outputs = get_array(state, "oob_outputs", np.float64, *shape, finite=False)

    def __len__(self) -> int:
        check_is_fitted(self)
        return len(self.estimators_)

    def __getitem__(self, index: int | slice) -> Any:
        check_is_fitted(self)
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self[:])

    def __bool__(self) -> bool:
        """Otherwise ``if forest:`` would ask for the length, which an unfitted forest lacks."""
        return True

    @property
    def estimators_samples_(self) -> list[Array]:
        if any(getattr(estimator, "_draws", None) is None for estimator in self):
            raise AttributeError(
                "estimators_samples_ needs a record of the rows, which only a call to fit keeps. "
                "This forest was converted, refined, compressed, fitted on Dask, or saved in "
                "format 1 or under a NumPy that draws differently."
            )
        counts = (estimator._draws.counts(estimator._seed) for estimator in self)
        return [np.repeat(np.arange(len(own)), own) for own in counts]

    def apply(self, X: TableLike) -> Array:
        """Return the leaf that each row reaches in each tree, with shape (n_samples, n_trees)."""
        return self._find_leaves(X)

    def decision_path(self, X: TableLike) -> tuple[sparse.csr_matrix, Array]:
        """Return the nodes that each row passes.

        Returns
        -------
        indicator : sparse matrix of shape (n_samples, n_nodes)
            Marks the nodes passed, with the trees side by side.
        n_nodes_ptr : ndarray of shape (n_estimators + 1,)
            Tree ``i`` has the columns from ``n_nodes_ptr[i]`` to ``n_nodes_ptr[i + 1]``.
        """
        leaves = self.apply(X)
        paths = list(map(paths_to, self._trees(), leaves.T))
        return sparse.hstack(paths, "csr"), np.cumsum([0, *(path.shape[1] for path in paths)])

    def proximities(self, X: TableLike, Y: TableLike = None) -> sparse.csr_matrix:
        """Return the share of the trees in which two rows reach the same leaf.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_samples_X, n_features)
        Y : the same, with n_samples_Y rows, default=None
            The rows to compare those of X with. None is X itself.

        Returns
        -------
        sparse matrix of shape (n_samples_X, n_samples_Y)
            Most pairs never meet. Its ``toarray`` gives a dense array.
        """

        def mark_leaves(rows: TableLike) -> sparse.csr_matrix:
            leaves, firsts = self.apply(rows), starts([tree.node_count for tree in self._trees()])
            ends = np.arange(0, leaves.size + 1, len(self))
            marks = np.ones(leaves.size), (leaves + firsts[:-1]).ravel(), ends
            return sparse.csr_matrix(marks, (len(leaves), firsts[-1]))

        ours = mark_leaves(X)
        shared = ours @ (ours if Y is None else mark_leaves(Y)).T
        shared.data /= len(self)
        return shared
