"""The model of tables that a call starts from, and its rows."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._base import TableEstimator, learner_of, model_of, read_rows, with_model
from .._fit import Learner, TrainingSet
from .._format._files import to_bytes
from .._input._targets import hold_out
from .._model import Model
from .._utils._typing import Array
from ._context import Context
from ._lexicons import prune_terms

JUDGED_TREES = 300
_HELD_SHARE = 0.25
_ENOUGH_HELD_ROWS = 1000
_MOST_ROWS_PER_FOLD = 100_000
# A lead smaller than this share of the two best probabilities is partly an error.
_CLOSE_LEAD = 0.1


@dataclass(frozen=True)
class Original:
    # Its parameters go into a candidate's file, and so count in the size.
    estimator: TableEstimator
    learner: Learner
    model: Model
    training: TrainingSet
    # Rows that the model has not seen, if there are any.
    held: TrainingSet | None = None
    # What its blocks of text may take in a file, and those of its stand-ins.
    text_budget: float = np.inf

    @classmethod
    def read(
        cls, estimator: Any, X: Any, y: Any, weights: Any, X_val: Any, y_val: Any, n_threads: int
    ) -> Self:
        learner, model, held = learner_of(estimator), model_of(estimator), None
        training = learner.read_for(model, read_rows(estimator, X), y, weights, n_threads)
        if X_val is not None:
            try:
                table = read_rows(estimator, X_val)
                held = learner.read_for(model, table, y_val, None, n_threads, is_held=True)
            except ValueError as error:
                raise ValueError(f"In X_val and y_val: {error}") from error
        return cls(estimator, learner, model, training, held)

    def with_fewer_terms(self, text_budget: float) -> Self:
        """Forget terms of text. The features keep their meaning, so the members can stay."""
        if not self.model.encoder.texts:
            return self
        encoder = prune_terms(self.model.encoder, self.training.kept_table, text_budget)
        model = replace(self.model, encoder=encoder)
        training = replace(self.training, columns=model.columns)
        return replace(self, model=model, training=training, text_budget=text_budget)

    @cached_property
    def importances(self) -> Array:
        """Those of the model's columns, roughly, and with as few digits."""
        return self.model.column_importances(JUDGED_TREES).astype(np.float16).astype(np.float64)

    def size_of(self, candidate: Model) -> int:
        return len(to_bytes(with_model(self.estimator, candidate)))

    def result(self, candidate: Model) -> Any:
        """Return a candidate as an estimator that shares nothing with the user's."""
        return copy.deepcopy(with_model(self.estimator, candidate))

    def held_scores(self, candidate: Model, n_threads: int) -> tuple[TrainingSet, Array]:
        """Return the held-out rows, and a candidate's scores for them."""
        assert self.held
        source = candidate.encoder.encode(self.held.kept_table, n_threads)
        return self.held, candidate.scores_of(source, n_threads)

    def stand_ins(self, most_folds: int, refits_encoder: bool, ctx: Context) -> list[Self]:
        """Return models like this one, each with held-out rows to judge candidates on.

        A model has memorised its rows, so without validation rows it is refitted on part of them.
        Few rows get several folds, and too few to hold any out get none.
        """
        if self.held:
            return [self]
        training, found = self.training, []
        n_held = max(round(_HELD_SHARE * len(training.targets)), 1)
        n_folds = min(-(-_ENOUGH_HELD_ROWS // n_held), most_folds)
        for _ in ctx.each("Regrowing a clone", range(n_folds)):
            seen, unseen = _split_rows(training.targets, ctx)
            if not len(unseen) or not np.ptp(training.targets[seen]):
                continue
            learner = self.learner.for_part(self.model, len(seen), len(training.targets))
            learner = learner.with_parameters(verbose=0, random_state=ctx.seeds(1)[0])
            part = learner.part_of(training, seen, ctx.n_threads, refits_encoder)
            held = learner.part_of(training, unseen, ctx.n_threads, False)
            # In the unit of all the rows, so that the folds' errors compare.
            held = replace(held, weights=training.weights[unseen])
            model = learner.fit(part, ctx.n_threads)
            stand_in = replace(self, learner=learner, model=model, training=part, held=held)
            found.append(stand_in.with_fewer_terms(self.text_budget))
        return found


def _split_rows(targets: Array, ctx: Context) -> tuple[Array, Array]:
    """Return the rows to fit a stand-in on, and those to judge by.

    The stand-in gets the most extreme values, or it would not show what one huge target does to a
    candidate's other predictions.
    """
    some = np.sort(ctx.rng.permutation(len(targets))[:_MOST_ROWS_PER_FOLD])
    seen, unseen = (some[rows] for rows in hold_out(targets[some], _HELD_SHARE, ctx.rng))
    if targets.ndim == 1:
        return seen, unseen
    extremes = np.abs(targets - np.median(targets, axis=0)).argmax(axis=0)
    return np.union1d(seen, extremes), np.setdiff1d(unseen, extremes)


def class_errors(rows: TrainingSet, probabilities: Array) -> Array:
    """Return each row's weighted error. Counting close calls in part lowers the noise."""
    is_true = rows.targets[:, None] == np.arange(probabilities.shape[1])
    true, rival = probabilities[is_true], np.where(is_true, 0, probabilities).max(axis=1)
    lead = (true - rival) / (true + rival)
    return rows.weights * np.clip(0.5 - lead / (2 * _CLOSE_LEAD), 0, 1)
