"""How much the squared error of held-out rows rises when a column is shuffled among them."""

from typing import Any

import numpy as np
from scipy import sparse

from ..._core._source import DenseSource
from ..._input import Table
from ..._input._targets import read_labels
from ..._utils._typing import Array
from .._model import TableView
from .._scores import true_labels, true_numbers
from ._features import EncodedRows

_CELLS_PER_BLOCK = 2**22
_LEAST_ROWS_PER_BLOCK = 128


class Shuffles:
    """Sums over held-out rows, from which each column's mean rise and its error follow."""

    def __init__(self, view: TableView, y: Any, weights: Array, n_repeats: int, seed: int) -> None:
        self.view, self.weights, self.n_repeats = view, weights, n_repeats
        self.rng = np.random.default_rng(seed)
        self.targets = _perfect_outputs(view, y, len(weights))
        self.factors = _inverse_variances(view, self.targets, weights / weights.sum())
        self.times_held = np.zeros(len(weights))
        self.rises, self.squares, self.products = np.zeros((3, len(view.titles)))
        self.squared_weights = 0.0

    def add(self, view: TableView, table: Table, rows: Array) -> None:
        """Count some rows of the table, which the model of this view has not seen."""
        rows = self.rng.permutation(rows[self.weights[rows] > 0])
        if len(rows) < 2:
            raise ValueError(f"Shuffling needs 2 held-out rows in each fold, not {len(rows)}.")
        np.add.at(self.times_held, rows, 1)
        encoder = view.encoder
        size = _CELLS_PER_BLOCK // (len(encoder.feature_columns) + view.task.width)
        read = np.concatenate([tree.splits.inputs for tree in view.trees])
        columns = np.unique(
            encoder.feature_column_pairs[:, slice(None) if view.soft_members else read]
        )
        columns = np.union1d(columns, view.model.offset_columns).astype(np.intp)
        for part in np.array_split(rows, max(len(rows) // max(size, _LEAST_ROWS_PER_BLOCK), 1)):
            self._add_block(view, table.take(part), part, columns)

    def _add_block(self, view: TableView, table: Table, rows: Array, columns: Array) -> None:
        model, block = view.model, EncodedRows.of(view.encoder, table)
        offsets = model.add_offsets(np.zeros((len(rows), 1)), table)
        weights, features = self.weights[rows], block.features.copy()
        targets = self.targets[rows]
        places = _places_among(self.view, view)
        targets = (targets.toarray() if sparse.issparse(targets) else targets)[:, places]
        source = DenseSource(features, bool(np.isnan(features).any() or block.encoder.paired))

        def losses(offsets: Array) -> Array:
            out = model.scores_of(source, view.n_threads)
            # A forest's power and doubt are left out: they only make it as sure as it should be.
            if not view.member.leaves_predict:
                out = model.link(out + offsets)
            return weights * ((out - targets) ** 2 @ self.factors[places])

        # A row acts twice: it takes another row's value, and it gives its own to a third.
        shifts = 1 + self.rng.integers(len(rows) - 1, size=self.n_repeats)
        shares = weights + np.mean([np.roll(weights, -shift) for shift in shifts], axis=0)
        before = losses(offsets)
        for column in columns:
            rises = np.zeros(len(rows))
            for shift in shifts:
                fed, values = block.shuffled(column, np.roll(np.arange(len(rows)), shift))
                features[:, fed] = values
                is_moved = np.equal(model.offset_columns or -1, column)
                moved = np.where(is_moved, np.roll(offsets, shift, axis=0), offsets)
                rise = (losses(moved) - before) / self.n_repeats
                rises += rise + np.roll(rise, -shift)
            features[:, fed] = block.features[:, fed]
            self.rises[column] += rises.sum() / 2
            self.squares[column] += rises @ rises
            self.products[column] += rises @ shares
        self.squared_weights += shares @ shares

    def summarise(self) -> tuple[Array, Array]:
        """Return each column's mean rise, and the standard error of that."""
        total = self.weights @ self.times_held
        means = self.rises / total
        squares = self.squares - 2 * means * self.products + means**2 * self.squared_weights
        # A row that several splits hold out is still one row.
        repeats = np.average(self.times_held, weights=self.weights**2 * self.times_held)
        return means, np.sqrt(squares.clip(0) * repeats) / total


def _perfect_outputs(view: TableView, y: Any, n_rows: int) -> Any:
    """Return what a perfect model would give each row. For classes, that is a sparse array."""
    n_outputs = view.task.n_outputs
    if not view.task.classes:
        return true_numbers(y, n_rows, n_outputs)
    parts = []
    for labels, classes in zip(true_labels(y, n_rows, n_outputs), view.task.classes, strict=True):
        found, positions = read_labels(labels, n_rows)
        matches = sparse.csr_array(found.astype(object)[:, None] == classes.astype(object))
        if not matches.nnz:
            raise ValueError(f"y has none of the model's classes, such as {classes.tolist()[0]!r}.")
        parts.append(matches[positions])
    return sparse.hstack(parts, format="csr", dtype=float)


def _inverse_variances(view: TableView, targets: Any, shares: Array) -> Array:
    """Return a factor for each squared error, with which outputs count alike in any units."""
    factors = np.empty(view.task.width)
    for output in view.task.output_slices:
        if not view.task.classes:
            offsets = targets[:, output.start] - targets[shares.argmax(), output.start]
            variance = shares @ (offsets - shares @ offsets) ** 2
        else:
            totals = shares @ targets[:, output]
            variance = 1 - np.sum((totals / (totals.sum() or 1)) ** 2)
        factors[output] = 1 / view.task.n_outputs / (variance or 1)
    return factors


def _places_among(whole: TableView, part: TableView) -> Array:
    """Find the outputs of a fold's model, which may lack a rare class."""
    if not whole.task.classes:
        return np.arange(whole.task.width)
    outputs = zip(whole.task.output_slices, whole.task.classes, part.task.classes, strict=True)
    return np.hstack([at.start + np.searchsorted(every, some) for at, every, some in outputs])
