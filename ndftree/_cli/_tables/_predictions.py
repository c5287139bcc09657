"""The table that `predict` writes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..._utils._typing import Array
from ...io._errors import FileError
from ...io._tables._reading import RowBlock
from .._messages import about
from .._options import Data
from ._model_reader import ModelReader
from ._reasons import Reasons
from ._training import open_table


@dataclass(frozen=True)
class PredictionColumns:
    """The columns that `predict` writes: for each output, a prediction and then its details."""

    model: Any
    model_path: Path
    with_probabilities: bool
    quantiles: Sequence[float]
    reasons: Reasons | None

    def names(self, identifiers: Sequence[str]) -> list[str]:
        target, classes = self.model._notes.target or "prediction", self._classes()
        names = []
        for output in range(self.model.n_outputs_):
            details = [f"quantile_{level}" for level in self.quantiles]
            if self.with_probabilities:
                details = [f"proba_{label}" for label in classes[output].tolist()]
            details += self.reasons.names if self.reasons else []
            if self.model.n_outputs_ > 1:
                name = f"{target}_{output + 1}"
                names += [name, *(f"{name}_{detail}" for detail in details)]
            else:
                is_taken = target in identifiers or target in details
                names += [f"predicted_{target}" if is_taken else target, *details]
        return names

    def _classes(self) -> Any:
        classes = getattr(self.model, "classes_", None)
        return classes if self.model.n_outputs_ > 1 else [classes]

    def columns(self, X: pd.DataFrame) -> list[Array]:
        by_output = self._predict(X)
        if self.reasons:
            for columns, reasons in zip(by_output, self.reasons.columns(X), strict=True):
                columns += reasons
        return [column for columns in by_output for column in columns]

    def _predict(self, X: pd.DataFrame) -> list[list[Array]]:
        n_outputs = self.model.n_outputs_
        if self.with_probabilities:
            shares = self.model.predict_proba(X)
            pairs = zip(self._classes(), shares if n_outputs > 1 else [shares], strict=True)
            return [[classes[table.argmax(axis=1)], *table.T] for classes, table in pairs]
        predicted = self.model.predict(X).reshape(len(X), n_outputs, 1)
        if self.quantiles:
            with about(self.model_path):
                quantiles = self.model.predict_quantiles(X, list(self.quantiles))
            predicted = np.dstack([predicted, quantiles.reshape(len(X), n_outputs, -1)])
        return [list(columns) for columns in predicted.transpose(1, 2, 0)]


def predictions(
    outputs: PredictionColumns, data: Data, identifiers: Sequence[str]
) -> Iterator[dict[str, Any]]:
    with open_table(data) as table:
        identifiers = list(map(table.find, identifiers))
        reader, names = ModelReader(outputs.model, table, identifiers), outputs.names(identifiers)
        if clashes := set(names) & set(identifiers):
            raise FileError(
                f"{data.path}: the id column {min(clashes)!r} has the name of an output."
            )

        def convert(block: RowBlock) -> tuple[dict[str, Any], pd.DataFrame]:
            return {name: block.columns[name] for name in identifiers}, reader.X(block)

        with reader.stream(convert, every_row=True) as blocks:
            for id_columns, X in blocks:
                yield id_columns | dict(zip(names, outputs.columns(X), strict=True))
