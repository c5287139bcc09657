"""Why a row got its prediction."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._core.shapley._shapley import Explainer
from ..._input import Table
from ..._input._offsets import read_offsets
from ..._utils._extras import import_extra
from ..._utils._parameters import NONE, RUN_RULES, check_parameters, draw_seeds, integer
from ..._utils._threads import map_in_threads
from ..._utils._typing import Array, Seed, TableLike
from .._model import TableView, table_view
from ._cells import cells_of
from ._features import EncodedRows
from ._orders import OrderSampler
from ._shap_data import shap_data

_RULES = {"n_permutations": [NONE, integer(4, 10**5)], **RUN_RULES}
_CELLS_PER_BLOCK = 2**22


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """What `explain` returns. The shapes are those of shap.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_columns) or (n_rows, n_columns, n_outputs)
        What each column adds to each row's output. The last axis is there if the model gives a row
        several numbers: a forest's classes, or the scores of a boosted model of three or more.
    base_values : ndarray of shape (n_rows,) or (n_rows, n_outputs)
        The mean output on the background. With a row's `values`, it sums to that row's output.
    standard_errors : ndarray shaped as `values`
        The error that comes from sampling orders of the columns. It is 0 where a value is exact.
    data : ndarray of shape (n_rows, n_columns)
        The rows that were explained.
    feature_names : list of str
    output_names : list of str, or None if `values` has two axes
    """

    values: Array
    base_values: Array
    standard_errors: Array
    data: Array
    feature_names: list[str]
    output_names: list[str] | None

    def __repr__(self) -> str:
        return f"<Explanation with values of shape {self.values.shape}>"

    def to_shap(self) -> Any:
        """Return a ``shap.Explanation``, which shap's plots take. It needs the extra ``shap``.

        Its ``data`` are numbers: a category's rank in the alphabet, a date in years, or a duration
        in days. Its ``display_data`` hold the labels.
        """
        shap = import_extra("shap", "shap", "to_shap")
        numbers, labels = shap_data(self.data)
        return shap.Explanation(
            self.values,
            self.base_values,
            numbers,
            display_data=labels,
            feature_names=self.feature_names,
            output_names=self.output_names,
            error_std=self.standard_errors,
        )


def explain(
    model: Any,
    X: TableLike,
    *,
    background: TableLike,
    n_permutations: int | None = None,
    random_state: Seed = 0,
) -> Explanation:
    """Return each column's contribution to each row's output, as interventional Shapley values.

    The output is a regressor's prediction, or a tree's or forest's probabilities. For a boosted
    model or an ensemble it is the raw score: the ``decision_function``, or for the Poisson, Tweedie
    and gamma losses the prediction's logarithm.

    The values are exact for trees that hold only thresholds, unless a forest has a
    ``probability_power``. Otherwise they are unbiased estimates. They always add up.

    Parameters
    ----------
    model : a fitted tree, forest, boosted model or ensemble
        Its ``n_jobs`` sets the threads.
    X : array-like, sparse matrix or DataFrame
        The rows to explain.
    background : array-like, sparse matrix or DataFrame
        The rows to compare them with, such as 100 random training rows: a model stores none. The
        time is in proportion to their number.
    n_permutations : int, default=None
        The random orders of the columns, for each background row. Four times as many halve the
        standard errors. None is 64 over the number of columns, and at least 4. If trying every
        subset of up to 16 columns costs no more, that is done, and the values are exact.
    random_state : int, generator or None, default=0
        With one seed, a row's values do not depend on the other rows of X, or on the threads.

    Returns
    -------
    Explanation
    """
    check_parameters({"n_permutations": n_permutations, "random_state": random_state}, _RULES)
    if background is None:
        raise ValueError(
            "background must hold the typical rows that X is compared with, such as 100 random "
            "training rows. A model stores none."
        )
    view = table_view(model)
    table = view.read(X)
    try:
        explainer = TableExplainer(view, view.read(background), n_permutations, random_state)
    except ValueError as error:
        raise ValueError(f"In background, which is read as X is: {error}") from None
    return explainer.explain(table)


class TableExplainer:
    """Explains a model's outputs against one background."""

    def __init__(
        self,
        view: TableView,
        background: Table,
        n_permutations: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        model, encoder = view.model, view.encoder
        self.view = view
        self.calibration = model.link.calibration
        self.references = EncodedRows.of(encoder, background)
        # What is explained are probabilities if the leaves hold those, and otherwise the scores.
        self.base = self.calibration(model.predict_scores(background, view.n_threads)).mean(axis=0)
        self.mean_offsets = model.add_offsets(np.zeros((1, 1)), background).mean(axis=0)
        n_pairs, seed = math.ceil((n_permutations or 0) / 2), draw_seeds(random_state, 1)[0]
        self.sampler = None
        if soft := view.soft_members:
            features = self.references.features
            self.sampler = OrderSampler(soft, model.n_scores, encoder, features, n_pairs, seed)
        self.core = Explainer(
            view.member.trees,
            self.references.features,
            encoder.feature_column_pairs,
            encoder.first_paired,
            self.calibration.power,
            n_pairs,
            seed,
        )

    def explain(self, table: Table) -> Explanation:
        view = self.view
        sums = self._sum_games(table)
        np.sqrt(sums[1], out=sums[1])
        # A power brings its own division, since the raised shares are rescaled to sum to 1.
        divisor = view.member.divisor / view.member.weight if self.calibration.power == 1 else 1
        sums /= len(self.references.features) * divisor
        if doubt := self.calibration.doubt:
            sums *= 1 - doubt.chance
        for score, column in enumerate(view.model.offset_columns):
            offsets = read_offsets(table, [column])[:, 0]
            sums[0, :, column, score] += offsets - self.mean_offsets[score]
        bases = np.tile(self.base, (table.shape[0], 1))
        names = _name_outputs(view)
        if names is None:
            sums, bases = sums[..., 0], bases[:, 0]
        return Explanation(sums[0], bases, sums[1], cells_of(table), view.titles, names)

    def _sum_games(self, table: Table) -> Array:
        """Return the sums of the games' values and variances, as (2, rows, columns, width)."""
        references = self.references
        out = np.empty((2, *table.shape, len(self.base)))
        n_games, n_features = references.features.shape

        def explain_row(item: tuple[EncodedRows, int]) -> Array:
            rows, row = item
            crossed = rows.crossed(row, references).reshape(n_games, -1)
            sums = self.core.explain(rows.features[row], crossed)
            return (
                sums + self.sampler.explain(rows.features[row], crossed) if self.sampler else sums
            )

        blocks = (block for _, block in table.blocks(_CELLS_PER_BLOCK // n_features + 1))
        encoded = (EncodedRows.of(references.encoder, block) for block in blocks)
        items = ((rows, row) for rows in encoded for row in range(len(rows.features)))
        for row, sums in enumerate(map_in_threads(explain_row, items, self.view.n_threads)):
            out[:, row] = sums
        return out


def _name_outputs(view: TableView) -> list[str] | None:
    """Name the numbers that are explained, unless there is one that is no class's probability."""
    classes, width = view.task.classes, view.model.n_scores
    if width == 1 and not (classes and view.member.leaves_predict):
        return None
    if not classes:
        return [f"output {k}" for k in range(width)]
    if len(classes) == 1:
        return list(map(str, classes[0].tolist()))
    return [f"output {k}: {label}" for k, labels in enumerate(classes) for label in labels.tolist()]
