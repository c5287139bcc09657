"""Fits a forest."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from ..._core._source import RowSubset
from ..._core._tree import Tree
from ..._core.predict._predict import predict_mean
from ..._model import Calibration, Classes, Growth, Identity, Link, MeanOfTrees, Model
from ..._model._draws import HELD_SHARE_OF_BLOCKS, Draws, Fingerprint
from ..._utils._parameters import count_of, draw_seeds
from ..._utils._progress import progress_bar
from ..._utils._typing import Array
from ..._utils._warnings import warn_caller
from .._cluster import active_client, grow_on_cluster
from .._training_set import TrainingSet
from ._automatic import forest_defaults
from ._calibration import choose_doubt, out_of_bag_votes
from ._pilots import choose_smoothing, draw_for_noise, draw_for_variety
from ._sampling import Sampler, sort_samples
from ._tree import TreeLearner, TreePlan, directions_of, finish_trees

# A regressor's trees draw this share of the rows, so that the others give its quantiles.
_DRAWN_SHARE = 0.8
_LEAST_DRAWN_IN_BLOCKS = 30
_NOT_FOR_TREES = (
    "n_estimators",
    "bootstrap",
    "max_samples",
    "oob_score",
    "warm_start",
    "probability_power",
    "random_state",
    "verbose",
)


def tree_parameters(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of a forest's parameters that say how each tree grows."""
    kept = {name: value for name, value in parameters.items() if name not in _NOT_FOR_TREES}
    if kept.get("class_weight") == "balanced_subsample":
        kept["class_weight"] = "balanced"
    return kept


class Choices(NamedTuple):
    """What the data and the pilot trees say that "auto" stands for."""

    parameters: dict[str, Any]
    link: Link
    seeds: list[int]


@dataclass(frozen=True)
class ForestPlan(TreePlan):
    """Its seeds are those of the trees that it adds to the earlier ones."""

    link: Link
    earlier: MeanOfTrees
    # Whether the rows that the trees leave out choose the power.
    judges_power: bool

    def run(self, n_threads: int) -> list[Tree]:
        with progress_bar("Growing trees", len(self.seeds), self.parameters["verbose"]) as report:
            if client := active_client():
                return grow_on_cluster(client, self.job, self.seeds, report)
            return self.job.grow(self.seeds, n_threads, report)

    def assemble(self, results: list[Tree], n_threads: int) -> Model:
        training, earlier = self.training, self.earlier
        trees = [*earlier.trees, *finish_trees(results, training, n_threads)]
        draws = self.sampler.record(training.positions)
        growths = [*earlier.growths, *list_growths(self.parameters, self.seeds, draws)]
        draw = _identify_draw(self.sampler, training)
        is_one_draw = not earlier.trees or earlier.draw == draw
        member = MeanOfTrees(trees, growths, draw if is_one_draw else None)
        model = training.model_with(member, link=self.link)
        if not is_one_draw:
            if self.parameters["oob_score"]:
                raise ValueError(
                    "oob_score with warm_start needs the same y, sample_weight, bootstrap and "
                    "max_samples in every call to fit, to know which rows each tree left out."
                )
            return model

        seeds = [growth.seed for growth in growths]
        if self.parameters["oob_score"]:
            model = replace(model, out_of_bag=self._predict_out_of_bag(model, seeds, n_threads))
        if self.judges_power:
            votes = out_of_bag_votes(trees, self.job, self.sampler, seeds, n_threads)
            link = replace(self.link.calibration, power=votes.choose_power(len(seeds)))
            model = replace(model, link=link)
        return replace(model, quantiles=self.find_quantiles(trees, seeds, n_threads))

    def _predict_out_of_bag(self, model: Model, seeds: Sequence[int], n_threads: int) -> Array:
        training, width = self.training, model.task.width
        totals, counts = np.zeros((len(training.kept), width)), np.zeros(len(training.kept))
        for tree, seed in zip(model.only(MeanOfTrees).trees, seeds, strict=True):
            rows = self.sampler.held_out(seed)
            if len(rows):
                votes = np.empty((len(rows), width))
                predict_mean([tree], RowSubset(self.job.source_of(seed), rows), votes, n_threads)
                totals[rows] += votes
                counts[rows] += 1
        means = (totals / np.where(counts > 0, counts, np.nan)[:, None])[training.positions]
        weightless = np.flatnonzero(training.positions < 0)
        if len(weightless):  # no tree drew those rows
            means[weightless] = model.predict_scores(training.table.take(weightless), n_threads)
        return means


class ForestLearner(TreeLearner):
    is_thrifty = True
    merges_copies = True

    def plan(
        self, training: TrainingSet, n_threads: int, earlier: Model | None = None
    ) -> ForestPlan:
        grown = earlier.only(MeanOfTrees) if earlier else None
        if grown:
            self._check_warm_start(grown, training)
        return self.plan_with(self.choose(training, n_threads), training, grown)

    def choose(self, training: TrainingSet, n_threads: int) -> Choices:
        """Make the first half of a plan, which other samples of the same table can share."""
        given, task, targets = self.parameters, training.task, training.targets
        seeds = draw_seeds(given["random_state"], given["n_estimators"])
        power = given.get("probability_power", 1)
        if task.n_outputs > 1 and power not in ("auto", 1):
            raise ValueError("A probability_power above 1 needs y to have one output.")
        automatic = forest_defaults(training.source, targets, training.weights)
        chosen, pilot_power, unsmoothed_error = self._choose(automatic, training), 1.0, 0.0
        if given["leaf_smoothing"] == "auto":
            unsmoothed = chosen | {"leaf_smoothing": 0}
            sampler = self._choose_sampler(training, unsmoothed)
            pilot = self._make_job(unsmoothed, training, sampler)
            found, votes = choose_smoothing(pilot, sampler, targets, seeds[0], n_threads)
            chosen |= {name: value for name, value in found.items() if given[name] == "auto"}
            if votes and not sampler.has_judges:
                pilot_power = votes.choose_power(len(seeds))
            if votes and not found["leaf_smoothing"]:
                unsmoothed_error = votes.error

        link: Link = Identity()
        if power == "auto":
            link = Calibration(pilot_power, choose_doubt(targets, task, unsmoothed_error))
        elif task.classes:
            link = Calibration(float(power))
        return Choices(chosen, link, seeds)

    def plan_with(
        self, choices: Choices, training: TrainingSet, earlier: MeanOfTrees | None = None
    ) -> ForestPlan:
        chosen, earlier = choices.parameters, earlier or MeanOfTrees([])
        sampler = _hold_out_time(self._choose_sampler(training, chosen))
        sampler = self._draw_as_before(sampler, training, earlier)
        is_power_free = chosen.get("probability_power") == "auto" and not training.task.has_values
        return ForestPlan(
            training=training,
            parameters=chosen,
            sampler=sampler,
            job=self._make_job(chosen, training, sampler),
            seeds=choices.seeds[len(earlier.trees) :],
            link=choices.link,
            earlier=earlier,
            judges_power=is_power_free and sampler.has_judges,
        )

    def for_part(self, model: Model, n_rows: int, n_all_rows: int) -> Self:
        given, n_trees = self.parameters, len(model.only(MeanOfTrees).trees)
        changes: dict[str, Any] = {"n_estimators": n_trees, "oob_score": False}
        if given["oob_score"] and given["bootstrap"] == "auto" and self.task_type is Classes:
            changes["bootstrap"] = True
        if isinstance(given["max_samples"], Integral):
            n_drawn = max(round(n_rows / n_all_rows * int(given["max_samples"])), 1)
            changes["max_samples"] = min(n_drawn, n_rows)
        return self.with_parameters(**changes)

    def _check_warm_start(self, earlier: MeanOfTrees, training: TrainingSet) -> None:
        n_wanted, n_grown = self.parameters["n_estimators"], len(earlier.trees)
        if n_wanted < n_grown:
            raise ValueError(
                f"n_estimators is {n_wanted}, but warm_start keeps the {n_grown} trees that are "
                "already fitted."
            )
        if n_wanted == n_grown:
            warn_caller("warm_start adds no trees unless n_estimators rises.")
        wanted = directions_of(self.parameters, training)
        held = directions_of(earlier.growths[-1].parameters, training)
        if wanted is not None and (held is None or (wanted * (wanted != held)).any()):
            raise ValueError("warm_start keeps trees that grew without this monotonic_cst.")

    def _choose_sampler(self, training: TrainingSet, chosen: Mapping[str, Any]) -> Sampler:
        """Return the user's sampler. If nothing says how many rows a tree draws, the data do."""
        given = self.parameters
        sampler = replace(self._given_sampler(training), time_blocks=training.grouping.time_blocks)
        is_free = given["bootstrap"] == given["leaf_smoothing"] == "auto"
        if not is_free or given["max_samples"] is not None or given["oob_score"]:
            return sampler
        if sampler.n_drawn is None:
            n_features = len(training.source.varying_features())
            sampler = draw_for_variety(sampler, chosen["max_features"], n_features)
        return draw_for_noise(sampler, chosen["leaf_smoothing"], training.targets)

    def _given_sampler(self, training: TrainingSet) -> Sampler:
        given, samples = self.parameters, sort_samples(training.targets, training.weights)
        bootstrap, share = given["bootstrap"], 1.0
        reweighs = given.get("class_weight") == "balanced_subsample"
        if bootstrap == "balanced":
            if training.task.n_outputs > 1:
                raise ValueError('bootstrap="balanced" needs y to have one output.')
            sizes = np.unique(training.targets, return_counts=True)[1]
            n_drawn = self._count_drawn(len(samples), int(sizes.min() * len(sizes)))
            return Sampler(samples, max(n_drawn, len(sizes)), True, reweighs, balances_draw=True)

        if bootstrap == "auto" and training.task.classes:
            bootstrap = given["oob_score"] or given["max_samples"] is not None
        elif bootstrap == "auto":
            bootstrap, share = False, _DRAWN_SHARE
        n_drawn = self._count_drawn(len(samples), share)
        if bootstrap or n_drawn < len(samples):
            return Sampler(samples, n_drawn, bool(bootstrap), reweighs)
        if given["oob_score"]:
            raise ValueError("oob_score needs rows left out: set bootstrap or max_samples.")
        return Sampler(samples, balances_weights=reweighs)

    def _count_drawn(self, n_rows: int, default: float) -> int:
        wanted = self.parameters["max_samples"]
        n_drawn = max(count_of(default if wanted is None else wanted, n_rows, round), 1)
        if n_drawn > n_rows:
            raise ValueError(
                f"max_samples is {n_drawn}, but there are only {n_rows} samples. Rows of zero "
                "weight do not count."
            )
        return n_drawn

    def _draw_as_before(
        self, sampler: Sampler, training: TrainingSet, earlier: MeanOfTrees
    ) -> Sampler:
        """Keep the number of rows that the earlier trees drew, whatever new pilot trees say."""
        is_free = self.parameters["bootstrap"] == "auto" and self.parameters["max_samples"] is None
        if earlier.draw and is_free and not sampler.with_replacement:
            before = replace(sampler, n_drawn=earlier.draw[1])
            if _identify_draw(before, training) == earlier.draw:
                return before
        return sampler


def _hold_out_time(sampler: Sampler) -> Sampler:
    """Make up for the blocks of time that each tree drops, or drop none if nothing judges it."""
    before = sampler.n_drawn or 0
    # A few rows might all lie in the dropped blocks.
    if sampler.time_blocks is None or not sampler.has_judges or before < _LEAST_DRAWN_IN_BLOCKS:
        return replace(sampler, time_blocks=None)
    most = int(sampler.strata.min()) * len(sampler.strata)
    wanted = round(before / (1 - HELD_SHARE_OF_BLOCKS))
    return replace(sampler, n_drawn=max(min(wanted, most), before))


def list_growths(
    chosen: Mapping[str, Any], seeds: Sequence[int], draws: Draws | None = None
) -> list[Growth]:
    parameters = tree_parameters(chosen)
    return [Growth(parameters, seed, draws) for seed in seeds]


def _identify_draw(sampler: Sampler, training: TrainingSet) -> Fingerprint:
    draw = sampler.fingerprint()
    if training.task.has_values:  # their samples are in the same order whatever the targets are
        return zlib.crc32(training.targets.tobytes()), *draw[1:]
    return draw
