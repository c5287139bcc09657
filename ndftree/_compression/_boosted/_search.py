"""Builds candidates within the budget, and chooses among them."""

import copy
import math
from bisect import bisect_right
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import xlogy

from ..._base import TrainingSet
from ..._base._boosted import BoostedEstimator
from ..._boosting import NeuralDecisionBoostingRegressor
from ..._core._tree import Tree
from ..._fit._boosted._job import Labelled
from ..._fit._grown._totals import measure_lacks
from ..._format._files import to_bytes
from ..._input import Encoder
from ..._utils._typing import Array
from ..._view import TreeView, view_of
from .._context import Context, check_budget
from .._trees._shrinking import bare_root
from .._trees._splits import with_arrays
from .._validation import Fold, HeldRows, choose, held_rows, part_of, split_rows
from ._categories import CategoryPruner, encoder_bytes, without_unread
from ._imitation import Imitation

_TRIAL_BLENDS, _FULL_BLENDS = 12_000, 60_000
# The shares of the spare bytes that categories may take. The first is the usual one.
_CATEGORY_SHARES = (0.5, 0.8, 0.2)
# The shares of the trees' bytes at which growth pauses, for all leaves to be refitted.
_STAGES = (0.1, 0.3, 0.6, 0.85, 1.05)
_BYTES_PER_SPLIT, _BYTES_PER_SCORE = 5, 0.5
# What a network's weight must gain, in nats for each of the rows that there are to a leaf.
_WEIGHT_PRICE = 0.25
_MOST_TREES, _SAMPLED_TREES = 5000, 32


@dataclass(frozen=True)
class Student:
    """New trees, with this multiple of the usual number of leaves."""

    leaves: float = 1
    has_networks: bool = True


# None keeps the model's own trees.
_CANDIDATES = (Student(), Student(has_networks=False), Student(leaves=3), None)


class Compressor:
    """Builds candidates for one model and its rows."""

    def __init__(
        self, model: Any, training: TrainingSet, max_bytes: int, n_blends: int, ctx: Context
    ) -> None:
        self.model, self.view, self.weights = model, view_of(model), training.weights
        self.max_bytes, self.n_blends, self.ctx = max_bytes, n_blends, ctx
        self.table, self.targets = training.table.take(training.kept), training.targets
        self.pruner = CategoryPruner(self.view, self.table, self.weights)
        row = np.zeros(self.view.trees[0].width)
        self.root, bare = (
            bare_root(training.source.n_features, row, True),
            self.pruner.prune(np.inf),
        )
        self.smallest = self._finish([], bare)
        self.spare = max_bytes - len(to_bytes(self.smallest))
        self.least_encoder_bytes = encoder_bytes(without_unread([self.root], bare)[1])
        self._imitations: dict[str, Imitation] = {}

    def _assemble(self, trees: list[Tree], encoder: Encoder) -> Any:
        return self.view.with_trees(*without_unread(trees or [self.root], encoder))

    def _finish(self, trees: list[Tree], encoder: Encoder) -> Any:
        """If the model predicts means, move its baseline so that they keep the targets' total."""
        model, n_threads = self._assemble(trees, encoder), self.ctx.n_threads
        if getattr(model, "loss", None) not in ("squared_error", "poisson"):
            return model
        source = model._encoder.encode(self.table, n_threads)
        if model.loss == "poisson":
            model._match_total(Labelled(source, self.targets, self.weights), n_threads)
            return model
        said = np.empty_like(self.targets)
        model._write_outputs(source, said, n_threads)
        shift = measure_lacks(said, self.targets, self.weights) / self.weights.sum()
        return model._with_trees(model._trees(), baseline=model._boosting.baseline + shift)

    def encoder(self, share: float) -> Encoder:
        return self.pruner.prune_to_fit(self.least_encoder_bytes + share * self.spare)

    def build(self, candidate: Student | None, encoder: Encoder) -> Any:
        if (key := encoder.fingerprint) not in self._imitations:
            real = encoder.encode(self.table, self.ctx.n_threads)
            rows = Imitation(self.view, encoder, real, self.weights, self.n_blends, self.ctx)
            self._imitations = {key: rows}
        rows = self._imitations[key]

        def size(trees: list[Tree]) -> int:
            return len(to_bytes(self._assemble(trees, encoder)))

        # Categories that no tree reads will go, so there may be room even if none is left now.
        room = max(self.max_bytes - self._bytes_of([self.root], encoder), self.spare // 10, 1)
        if candidate:
            trees = self._regrow(rows, room, encoder, candidate)
        else:
            trees = self._keep(rows, room, encoder)
        # The last trees go, and the others make up for them. That changes their size a little.
        count = bisect_right(
            range(1, len(trees) + 1), self.max_bytes, key=lambda n: size(trees[:n])
        )
        while count:
            trees = rows.refit(trees[:count], count)
            if len(to_bytes(model := self._finish(trees, encoder))) <= self.max_bytes:
                return model
            count -= 1 + count // 200
        return self.smallest

    def _bytes_of(self, trees: list[Tree], encoder: Encoder) -> int:
        return len(to_bytes(self.view.with_trees(trees, encoder)))

    def _keep(self, rows: Imitation, room: int, encoder: Encoder) -> list[Tree]:
        """Return as many whole bags as fit, or else about as many rounds of the first as do."""
        assert self.view.boosting
        trees, ends = self.view.output_trees, np.cumsum(self.view.boosting.bag_sizes)
        sample = rows.round_splits(trees[:: -(-len(trees) // _SAMPLED_TREES)])
        sample = rows.refit(sample, len(trees), moves=False)
        used = self._bytes_of(sample, encoder) - self._bytes_of([self.root], encoder)
        count = math.ceil(_STAGES[-1] * room * len(sample) / max(used, 1))
        n_bags = max(int(np.count_nonzero(ends <= count)), 1)
        kept = [
            with_arrays(tree, leaf_values=TreeView(tree).leaf_table() * (len(ends) / n_bags))
            for tree in rows.round_splits(trees[: min(count, ends[n_bags - 1])])
        ]
        return rows.refit(kept, len(kept))

    def _regrow(self, rows: Imitation, room: int, encoder: Encoder, student: Student) -> list[Tree]:
        """Return new trees that take about so many bytes."""
        leaf_bytes = _BYTES_PER_SPLIT + _BYTES_PER_SCORE * len(rows.baseline)
        parameters = self._parameters(student, room / leaf_bytes, len(rows.weights))
        start = self._bytes_of([self.root], encoder)
        trees: list[Tree] = []
        per_tree = leaf_bytes * parameters["max_leaf_nodes"]
        for share in self.ctx.each("Growing small trees", _STAGES):
            count = min(math.ceil(share * room / per_tree), _MOST_TREES) - len(trees)
            if count > 0:
                trees = trees + rows.round_splits(rows.grow(trees, count, parameters))
                trees = rows.refit(trees, len(trees) / share)
                per_tree = max((self._bytes_of(trees, encoder) - start) / len(trees), leaf_bytes)
        return trees

    def _parameters(self, student: Student, n_leaves: float, n_rows: int) -> dict[str, Any]:
        """A larger budget buys more trees, larger trees and shorter steps."""
        per_tree = round(min(student.leaves * math.sqrt(n_leaves) / 4, n_leaves / 3, 255))
        per_tree = max(per_tree, 3)
        own = NeuralDecisionBoostingRegressor(
            learning_rate=min(2 / math.sqrt(n_leaves / per_tree), 1),
            max_depth=10,
            max_leaf_nodes=per_tree,
            max_features=1.0,
            subsample=1.0,
            topology=self.model.topology if student.has_networks else "threshold",
            weight_price=_WEIGHT_PRICE * n_rows / n_leaves,
        )
        return own.get_params()


def _losses(model: Any, fold: Fold, ctx: Context) -> Array:
    """Return each held-out row's weighted loss, in a unit that all candidates share."""
    outputs, y = fold.held.outputs(model, ctx.n_threads), fold.held.targets
    if y.ndim == 1:
        return fold.held.weights * -np.log(outputs[np.arange(len(y)), y] + 1e-15)
    unit = np.ptp(np.append(y, fold.training.targets)) or 1
    errors = (y - outputs) / unit
    if model._boosting.link == "exp":
        losses = xlogy(y / unit, y / outputs) - errors
    elif model.loss in ("absolute_error", "quantile"):
        losses = errors * (((model.loss == "quantile" and model.quantile) or 0.5) - (errors < 0))
    else:
        losses = errors**2
    return fold.held.weights * losses[:, 0]


def _refitted_fold(model: Any, training: TrainingSet, ctx: Context) -> Fold | None:
    """The clone has an encoder of its own, since categories' statistics hold the rows' labels."""
    seen, unseen = split_rows(training.targets, ctx)
    if not len(unseen) or not np.ptp(training.targets[seen]):
        return None
    clone = model._blank()._copy_inputs(model)
    part = part_of(clone, training, seen, ctx, refits=True)
    clone.set_params(verbose=ctx.verbose, random_state=ctx.seeds(1)[0], warm_start=False)
    clone.set_params(early_stopping=model.early_stopping and "auto")._fit(part, ctx.n_threads)
    return Fold(clone, part, held_rows(training, unseen))


def _choose(fold: Fold, max_bytes: int, ctx: Context) -> tuple[Student | None, float]:
    """Return the best candidate, and the best share for the categories."""
    trial = Compressor(fold.model, fold.training, max_bytes, _TRIAL_BLENDS, ctx.quiet)

    def judge(candidate: Student | None, encoder: Encoder) -> list[Array]:
        return [_losses(trial.build(candidate, encoder), fold, ctx)]

    encoders = [trial.encoder(share) for share in _CATEGORY_SHARES]
    distinct = {encoder.fingerprint: encoder for encoder in encoders}
    by_encoder = {key: judge(_CANDIDATES[0], own) for key, own in distinct.items()}
    losses = [by_encoder[encoder.fingerprint] for encoder in encoders]
    best = choose(losses)
    others = [judge(own, encoders[best]) for own in ctx.each("Trying recipes", _CANDIDATES[1:])]
    return _CANDIDATES[choose([losses[best], *others])], _CATEGORY_SHARES[best]


def compress(
    model: BoostedEstimator,
    training: TrainingSet,
    held: HeldRows | None,
    max_bytes: int,
    ctx: Context,
) -> Any:
    if not hasattr(model.cv, "split"):  # a file would hold every row's number
        model = copy.copy(model).set_params(cv=None)
    view = view_of(model)
    whole = view.with_trees(*without_unread(view.output_trees, view.inputs.encoder))
    if len(to_bytes(whole)) <= max_bytes:
        return copy.deepcopy(whole)
    final = Compressor(model, training, max_bytes, _FULL_BLENDS, ctx)
    check_budget(max_bytes, len(to_bytes(final.smallest)))
    fold = Fold(model, training, held) if held else _refitted_fold(model, training, ctx)
    usual = _CANDIDATES[0], _CATEGORY_SHARES[0]
    candidate, share = _choose(fold, max_bytes, ctx) if fold else usual
    return final.build(candidate, final.encoder(share))
