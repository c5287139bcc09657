"""The leading reasons that `predict --explain` writes."""

from collections.abc import Sequence
from typing import Any

import click
import numpy as np
import pandas as pd

from ..._base import grows_trees, model_of
from ..._input import Table
from ..._utils._progress import progress_bar
from ..._utils._typing import Array
from ...inspection._explain._cells import spell
from ...inspection._explain._explanation import Explanation, TableExplainer
from ...inspection._explain._reasons import leading, predicted_places, towards_predictions
from ...inspection._model import TableView
from .._messages import about
from .._options import Data
from ._model_reader import ModelReader
from ._training import open_table

_N_REASONS = 3
_BACKGROUND_ROWS = 100
_ROWS_AT_ONCE = 64


class Reasons:
    """Compares each row of `data` with a sample of the `background`."""

    def __init__(
        self,
        model: Any,
        data: Data,
        background: Data | None,
        identifiers: Sequence[str],
        is_quiet: bool,
    ) -> None:
        if not grows_trees(model):
            raise click.UsageError("--explain does not apply to a soft forest.")
        # The rows to predict are no background: what they all share would never be a reason.
        if background is None:
            raise click.UsageError(
                "--explain needs --background to name a table of typical rows to compare with, "
                "such as the training table."
            )
        if background.path == data.path and not (data.path.is_file() or data.path.is_dir()):
            raise click.UsageError("A pipe can be read only once, so --background needs a file.")
        with about(background.path):
            sample = _sample_rows(model, background, identifiers)
            self.view, self.is_quiet = TableView(model), is_quiet
            self.explainer = TableExplainer(self.view, self.view.read(sample))
        self.count = min(_N_REASONS, model.n_features_in_)
        parts = "reason", "value", "contribution"
        self.names = [f"{part}_{n + 1}" for n in range(self.count) for part in parts]

    def columns(self, X: pd.DataFrame) -> list[list[Array]]:
        """Return the columns of each of the model's outputs."""
        parts = []
        with progress_bar(f"Explaining {len(X):,} rows", len(X), not self.is_quiet) as report:
            for rows, table in self.view.read(X).blocks(_ROWS_AT_ONCE):
                parts.append(self._explain(table))
                report(rows.stop)
        by_output = zip(*parts, strict=True)
        return [list(map(np.concatenate, zip(*blocks, strict=True))) for blocks in by_output]

    def _explain(self, table: Table) -> list[list[Array]]:
        whole, by_output = self.explainer.explain(table), predicted_places(self.view, table)
        return [self._leading(towards_predictions(self.view, whole, at)) for at in by_output]

    def _leading(self, explanation: Explanation) -> list[Array]:
        rows, columns = np.arange(len(explanation.values)), []
        titles = np.array(explanation.feature_names, object)
        for places in leading(explanation.values, self.count).T:
            amounts = explanation.values[rows, places]
            cells = np.fromiter(map(spell, explanation.data[rows, places]), object)
            columns += [
                *(np.where(amounts, texts, "") for texts in (titles[places], cells)),
                amounts,
            ]
        return columns


def _sample_rows(model: Any, data: Data, identifiers: Sequence[str]) -> pd.DataFrame:
    """Draw rows from a file of any length, by keeping those with the lowest random keys."""
    rng, keys = np.random.default_rng(0), np.empty(0)
    kept: list[pd.DataFrame] = []
    with open_table(data) as table:
        # Only a model without names must be told which columns are not its own.
        others = list(map(table.find, identifiers)) if model_of(model).names is None else []
        reader = ModelReader(model, table, others)
        with reader.stream(reader.X) as blocks:
            for X in blocks:
                keys = np.concatenate([keys, rng.random(len(X))])
                lowest = np.argsort(keys)[:_BACKGROUND_ROWS]
                keys, kept = keys[lowest], [pd.concat([*kept, X]).iloc[lowest]]
    return kept[0]
