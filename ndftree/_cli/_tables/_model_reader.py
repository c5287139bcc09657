"""Reads a table's columns as a fitted model expects them."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import is_regressor

from ..._base import model_of
from ..._format._notes import FileSpelling
from ..._input import Columns, Kind
from ..._input._categories import by_whole_number, fold
from ..._input._written._numbers import UNSTATED
from ..._utils._threads import count_threads
from ..._utils._typing import Array
from ...inspection._text import some_of
from ...io._errors import ColumnErrors, FileError
from ...io._tables._reading import RowBlock, TableFile
from .._models import needs_counts
from .._options import Data
from ._matching import CategoryMatcher
from ._targets import MissingTargets, read_labels, read_weights, read_with_numbers, refuse_negative
from ._training import LabelledRows, find_target, open_table

Item = TypeVar("Item")


def _convert_all(
    convert: Callable[[RowBlock], Item], blocks: Iterator[RowBlock], path: Path
) -> Iterator[Item]:
    """Convert each block. After a mistake, go on only to find those of the other columns."""
    mistakes: dict[str, str] = {}
    for block in blocks:
        try:
            item = convert(block)
        except ColumnErrors as error:
            mistakes = error.mistakes | mistakes
        else:
            if not mistakes:
                yield item
    if mistakes:
        raise ColumnErrors(path, mistakes)


def _one_ahead(items: Iterator[Item], executor: Executor) -> Iterator[Item]:
    """Yield the items, while another thread makes the next."""

    def take() -> list[Item]:
        return list(islice(items, 1))

    following = executor.submit(take)
    while taken := following.result():
        following = executor.submit(take)
        yield taken.pop()


def _spelling_in_frame(columns: Columns, names: Iterable[str]) -> FileSpelling:
    """Return what a model from Python knows: how its columns of text were written."""
    units, date_formats = dict.fromkeys(names, UNSTATED), {}
    for column, shown in columns.encoder.numbers.spellings.items():
        if shown.unit:
            units[columns.titles[column]] = shown.unit
        if shown.date_format:
            date_formats[columns.titles[column]] = shown.date_format
    return FileSpelling(units=units, date_formats=date_formats)


class ModelReader:
    """Reads a model's inputs, and leaves the `others` and the target as they are stored."""

    def __init__(
        self, model: Any, table: TableFile, others: Sequence[str | None], target: str | None = None
    ) -> None:
        others = [*others, target]
        self.model, self.table, self.columns = model, table, model_of(model).columns
        encoder = self.columns.encoder
        if self.columns.names is not None:
            names = table.find_all(list(self.columns.names))
            if len(set(names)) < len(names):
                raise FileError(
                    f"{table.path} has one column {Counter(names).most_common(1)[0][0]!r} for two "
                    "of the model's."
                )
        else:
            names = [name for name in table.names if name not in others]
            if len(names) != model.n_features_in_:
                raise FileError(
                    f"{table.path} has {len(names)} columns, but the model, which knows no names, "
                    f"needs exactly {model.n_features_in_} in order."
                )
        self.kinds = dict(zip(names, map(Kind, encoder.kinds), strict=True))
        self._matchers = {}
        for column, block in encoder.categories.items():
            if block.vocabulary.contents == "numbers":
                self.kinds[names[column]] = Kind.NUMBER
            else:
                self._matchers[names[column]] = CategoryMatcher(block.vocabulary, table.path)
        self.names = {*names, *filter(None, others)}
        fitted = dict(zip(names, self.columns.titles, strict=True))
        if target and model._notes.target:
            fitted[target] = model._notes.target
        spelling = model._notes.spelling or _spelling_in_frame(self.columns, fitted.values())
        years = {names[column]: year for column, year in encoder.middle_years.items()}
        table.converter.expect(spelling, fitted, years)

    @contextmanager
    def stream(
        self, convert: Callable[[RowBlock], Item], every_row: bool = False
    ) -> Iterator[Iterator[Item]]:
        """Give each block converted. Two threads split and convert the next ones meanwhile."""
        blocks, path = self.table.blocks(self.names, every_row), self.table.path
        # A thread that waits for a pipe could not be interrupted.
        if count_threads(self.model.n_jobs) == 1 or not path.is_file():
            yield _convert_all(convert, blocks, path)
            return
        with ThreadPoolExecutor(2, thread_name_prefix="ndftree") as executor:
            yield _one_ahead(_convert_all(convert, _one_ahead(blocks, executor), path), executor)

    def X(self, block: RowBlock) -> pd.DataFrame:
        return self._for_model(self.table.frame(block, self.kinds))

    def _for_model(self, frame: pd.DataFrame) -> pd.DataFrame:
        names = range(len(self.kinds)) if self.columns.names is None else self.columns.names
        for name, matcher in self._matchers.items():
            frame[name] = matcher.respell(frame[name])
        return frame.set_axis(list(names), axis=1)


def _find_weights(table: TableFile, given: str | None, fitted: str | None) -> str | None:
    """Return the column that was named, which "" makes none, or else that of the fit."""
    if given is not None:
        return table.find(given) if given else None
    try:
        return fitted and table.find(fitted)
    except FileError:
        warnings.warn(
            f"{table.path} has no column {fitted!r}, which weighed the rows of the fit, so all its "
            "rows count alike.",
            stacklevel=1,
        )
        return None


class _LabelledReader(ModelReader):
    """Also reads the target and the weights."""

    def __init__(self, model: Any, table: TableFile, data: Data) -> None:
        if model.n_outputs_ > 1:
            raise FileError(
                f"The model has {model.n_outputs_} outputs, but --target reads one column. Such a "
                "model takes labelled data only in Python."
            )
        self.target = find_target(table, data.target or model._notes.target)
        self._weights = _find_weights(table, data.weights, model._notes.weights)
        super().__init__(model, table, [self._weights], self.target)
        self._classes = [] if is_regressor(model) else model.classes_.tolist()
        self.missing = MissingTargets(table, self.target, list(map(str, self._classes)))

    def rows(self, block: RowBlock) -> LabelledRows:
        table, target = self.table, self.target
        if self._classes:
            X, y = self.X(block), self._labels(block)
        elif target in self.kinds:
            raise FileError(f"{table.path}: {target!r} is an input, not the model's target.")
        else:
            frame, y = read_with_numbers(table, block, self.kinds, target)
            X = self._for_model(frame)
        return LabelledRows(X, y, read_weights(table, block, self._weights), not self._classes)

    def _labels(self, block: RowBlock) -> Array:
        """Return objects: the model's own label where one matches, and else the file's."""
        codes, found = pd.factorize(read_labels(self.table, block, self.target))
        classes = self._classes
        known = {str(label): label for label in classes} | {label: label for label in classes}
        known |= by_whole_number(classes)
        folded = {fold(str(label)): label for label in classes}
        if len(folded) == len(classes):
            known = folded | known

        def match(label: Any) -> Any:
            keys = [label, str(label), fold(str(label))]
            with suppress(ValueError):
                keys.append(number := float(label))
                if number.is_integer() and not isinstance(label, str):
                    keys.append(str(int(number)))
            return next((known[key] for key in keys if key in known), label)

        return np.array(list(map(match, found.tolist())), object)[codes]


def read_rows(model: Any, data: Data, to_train: bool) -> LabelledRows:
    """Read labelled rows for a fitted model. To train it, labels must be its own."""
    with open_table(data) as table:
        reader = _LabelledReader(model, table, data)
        block = reader.missing.drop(table.whole(reader.names))
        reader.missing.report()
        rows = reader.rows(block)
    if not to_train:
        return rows
    if needs_counts(model):
        refuse_negative(table, block, reader.target, rows.y)
    if rows.has_numbers:
        return rows
    if strange := sorted(map(repr, set(rows.y.tolist()) - set(model.classes_.tolist()))):
        raise FileError(
            f"{data.path} has labels that the model does not know: {some_of(strange, 5)}."
        )
    return replace(rows, y=rows.y.astype(model.classes_.dtype))


def labelled_blocks(model: Any, data: Data) -> Iterator[LabelledRows]:
    """Yield labelled rows a block at a time, even those whose label the model does not know."""
    with open_table(data) as table:
        reader = _LabelledReader(model, table, data)

        def convert(block: RowBlock) -> LabelledRows | None:
            block = reader.missing.drop(block)
            return reader.rows(block) if len(block.places) else None

        with reader.stream(convert) as blocks:
            yield from filter(None, blocks)
        reader.missing.report()
