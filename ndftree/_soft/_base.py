"""What the soft forests for classes and for numbers share."""

from typing import Any

from .._base._bagged import SHARE, BaseBagged
from .._fit._soft._learner import SoftLearner
from .._model import SoftForest, SumOfSoftTrees
from .._model._soft import MAX_DEPTH
from .._utils._parameters import (
    BOOLEAN,
    NONE,
    RUN_RULES,
    SPLITS,
    Allowed,
    Rules,
    integer,
    number,
    one_of,
)


def _is_widths(value: Any) -> bool:
    return isinstance(value, tuple | list) and all(map(integer(1).accepts, value))


_AUTO = one_of("auto")
SOFT_RULES: Rules = {
    **RUN_RULES,
    "n_estimators": [_AUTO, integer(1)],
    "n_bags": [_AUTO, integer(1, 1000)],
    "depth": [_AUTO, integer(1, MAX_DEPTH)],
    "hidden_layer_sizes": [_AUTO, integer(1), Allowed("a tuple of positive integers", _is_widths)],
    "max_iter": [_AUTO, integer(1)],
    "batch_size": [_AUTO, integer(1)],
    "learning_rate": [_AUTO, number(0, 10)],
    "weight_decay": [_AUTO, number(0, 10)],
    "input_noise": [_AUTO, number(0, 100)],
    "early_stopping": [_AUTO, BOOLEAN],
    "validation_fraction": [_AUTO, SHARE],
    "n_iter_no_change": [_AUTO, integer(1, 10**7)],
    "tol": [number(0)],
    "cv": [NONE, SPLITS],
}


class BaseSoftForest(BaseBagged):
    _learner_type = SoftLearner

    @property
    def _first_member(self) -> SoftForest | SumOfSoftTrees:
        member = self._fitted.members[0]
        assert isinstance(member, SoftForest | SumOfSoftTrees)
        return member

    @property
    def loss_curve_(self) -> list[float]:
        return list(self._first_member.loss_curve)

    @property
    def validation_loss_curve_(self) -> list[float]:
        return list(self._first_member.validation_loss_curve)

    @property
    def n_iter_(self) -> int:
        return len(self.loss_curve_)
