"""Bags of boosted trees, whatever they predict."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral

import numpy as np
from sklearn.metrics import get_scorer_names

from .._fit import Learner
from .._fit._boosted._learner import BoostingLearner, BoostingPlan
from .._fit._grown._growth import GROWTH_RULES
from .._model import Model, SumOfTrees
from .._utils._parameters import (
    BOOLEAN,
    FRACTION,
    NONE,
    RUN_RULES,
    SPLITS,
    Allowed,
    Rules,
    integer,
    number,
    one_of,
)
from .._utils._typing import Array, TableLike
from .._utils._warnings import warn_caller
from ._bagged import OWN_FUNCTION, SHARE, BaseBagged, Reader
from ._callbacks import FitTasks
from ._table import read_rows

_AUTO = one_of("auto")
_RATE = Allowed("a number above 0 and at most 2", lambda v: number(0, 2).accepts(v) and v > 0)
_SCORER = Allowed("a scorer's name", lambda v: isinstance(v, str) and v in get_scorer_names())
_COLUMNS = Allowed(
    "the name or position of a column of X, or a list of them",
    lambda v: isinstance(v, str | Integral | list | tuple) and not isinstance(v, bool),
)
_SHARED = "max_leaf_nodes", "max_node_samples", "n_steps"

BOOSTING_RULES: Rules = {
    **RUN_RULES,
    **{name: GROWTH_RULES[name] for name in _SHARED},
    "weight_price": GROWTH_RULES["weight_price"][2:],
    "topology": [one_of("auto", "threshold", "perceptron")],
    "n_bags": [_AUTO, integer(1, 1000)],
    "learning_rate": [_AUTO, _RATE],
    "max_iter": [_AUTO, integer(1, 10**7)],
    "max_depth": [_AUTO, NONE, integer(1)],
    "min_samples_leaf": [_AUTO, integer(1)],
    "l2_regularization": [_AUTO, number(0, 1e12)],
    "max_features": [_AUTO, FRACTION],
    "subsample": [_AUTO, FRACTION],
    "max_bins": [integer(2, 255)],
    "early_stopping": [_AUTO, BOOLEAN],
    "validation_fraction": [_AUTO, SHARE],
    "n_iter_no_change": [_AUTO, integer(1, 10**7)],
    "cv": [NONE, SPLITS],
    "warm_start": [BOOLEAN],
    "scoring": [one_of("loss"), NONE, _SCORER, OWN_FUNCTION],
    "offset": [NONE, _COLUMNS],
}


class BaseBoosting(BaseBagged):
    _learner_type = BoostingLearner
    _reports_steps = True

    warm_start: bool

    def _fit_model(
        self, learner: Learner, read: Reader, tasks: FitTasks | None, n_threads: int
    ) -> Model:
        assert isinstance(learner, BoostingLearner)
        watch = tasks.report_step if tasks else None

        def fit(plan: BoostingPlan) -> Model:
            return plan.assemble(plan.run(n_threads, watch), n_threads)

        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return fit(learner.plan(read(None), n_threads))
        earlier = self._model
        training = read(earlier)
        learner.check_offsets(training)
        # The targets tell cheaply whether the rows may be the same. A new encoder then checks X.
        if learner.plan(training, n_threads, earlier).earlier:
            plan = learner.plan(read(None), n_threads, earlier)
            if plan.earlier:
                return fit(plan)
        # Numbers are held to the training range, which must now cover the new rows too.
        encoder = earlier.encoder.widened(training.kept_table, earlier.offset_columns)
        wider = replace(earlier, encoder=encoder)
        plan = learner.plan_on_top(read(wider), wider, n_threads)
        results = plan.run(n_threads, watch)
        if plan.shows_gain(results, n_threads):
            return plan.assemble(results, n_threads)
        warn_caller(
            f"warm_start leaves the model as it was, since new trees showed no clear gain on the "
            f"rows that were held out of these {len(training.targets):,}."
        )
        return earlier

    def _staged_scores(self, X: TableLike) -> Iterator[Array]:
        model, n_threads = self._get_model(), self._count_threads()
        table = read_rows(self, X)
        source = model.encoder.encode(table, n_threads)
        for scores in model.only(SumOfTrees).staged_scores(source, n_threads):
            yield model.add_offsets(scores, table)

    def _staged_outputs(self, X: TableLike) -> Iterator[Array]:
        return (self._fitted.link(scores) for scores in self._staged_scores(X))

    def staged_predict(self, X: TableLike) -> Iterator[Array]:
        """Yield `predict` after each round."""
        return (self._fitted.task.decode(outputs) for outputs in self._staged_outputs(X))

    def _curves(self, column: int) -> list[Array]:
        curves = [-bag.losses[:, column] for bag in self._fitted.only(SumOfTrees).bags]
        return [curve if np.isfinite(curve).any() else curve[:0] for curve in curves]

    @property
    def n_iter_(self) -> int:
        return self._fitted.only(SumOfTrees).n_rounds

    @property
    def n_iter_per_bag_(self) -> Array:
        return np.array([len(bag.trees) for bag in self._fitted.only(SumOfTrees).bags])

    @property
    def train_score_(self) -> list[Array]:
        return self._curves(0)

    @property
    def validation_score_(self) -> list[Array]:
        return self._curves(1)

    @property
    def feature_importances_(self) -> Array:
        return self._get_model().column_importances()
