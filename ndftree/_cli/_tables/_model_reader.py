"""Reads a table's columns as a fitted model expects them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import is_regressor

from ..._base import model_of
from ..._input import Kind
from ..._input._categories import by_whole_number, fold
from ..._input._written._numbers import UNSTATED
from ..._utils._threads import count_threads
from ..._utils._typing import Array
from ...io._errors import ColumnErrors, FileError
from ...io._tables._reading import RowBlock, TableFile
from ...io._tables._spelling import FileSpelling
from .._models import needs_counts
from .._options import Data
from ._matching import CategoryMatcher
from ._targets import (
    MissingTargets,
    find_missing,
    read_labels,
    read_weights,
    read_with_numbers,
    refuse_negative,
)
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
    def take() -> list[Item]:
        return list(islice(items, 1))

    following = executor.submit(take)
    while taken := following.result():
        following = executor.submit(take)
        yield taken.pop()


def _spelling_in_frame(inputs: Any, names: Iterable[str]) -> FileSpelling:
    """Return what a model from Python knows: how its columns of text were written."""
    spelling = FileSpelling(units=dict.fromkeys(names, UNSTATED))
    for column, shown in inputs.encoder.numbers.spellings.items():
        if shown.unit:
            spelling.units[inputs.titles[column]] = shown.unit
        if shown.date_format:
            spelling.date_formats[inputs.titles[column]] = shown.date_format
    return spelling


class ModelReader:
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
        self._knows_spelling = "spelling" in model._notes
        self._matchers = {}
        for column, block in encoder.categories.items():
            if block.vocabulary.contents == "numbers":
                self.kinds[names[column]] = Kind.NUMBER
            else:
                matcher = CategoryMatcher(block.vocabulary, self._knows_spelling, table.path)
                self._matchers[names[column]] = matcher
        self.names = {*names, *filter(None, others)}
        fitted = dict(zip(names, self.columns.titles, strict=True))
        if target is not None and "target" in model._notes:
            fitted[target] = model._notes["target"]
        if self._knows_spelling:
            spelling = FileSpelling.unpack(model._notes["spelling"])
        else:
            spelling = _spelling_in_frame(self.columns, fitted.values())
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

    def find_missing(self, block: RowBlock, target: str) -> Array:
        """Mark the rows that have no target."""
        labels = [] if is_regressor(self.model) else list(map(str, self.model.classes_.tolist()))
        return find_missing(self.table, block, target, labels)

    def rows(self, block: RowBlock, target: str, weights: str | None = None) -> LabelledRows:
        has_numbers = is_regressor(self.model)
        if not has_numbers:
            X, y = self.X(block), self._labels(block, target)
        elif target in self.kinds:
            raise FileError(f"{self.table.path}: {target!r} is an input, not the model's target.")
        else:
            frame, y = read_with_numbers(self.table, block, self.kinds, target)
            X = self._for_model(frame)
        return LabelledRows(X, y, read_weights(self.table, block, weights), has_numbers)

    def _for_model(self, frame: pd.DataFrame) -> pd.DataFrame:
        names = range(len(self.kinds)) if self.columns.names is None else self.columns.names
        for name, matcher in self._matchers.items():
            frame[name] = matcher.respell(frame[name])
        return frame.set_axis(list(names), axis=1)

    def _labels(self, block: RowBlock, target: str) -> Array:
        """Return objects: the model's own label where one matches, and else the file's."""
        codes, found = pd.factorize(read_labels(self.table, block, target))
        classes = self.model.classes_.tolist()
        known = {str(label): label for label in classes} | {label: label for label in classes}
        if self._knows_spelling:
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


def _target_of(model: Any, table: TableFile, data: Data) -> str:
    if model.n_outputs_ > 1:
        raise FileError(
            f"The model has {model.n_outputs_} outputs, but --target reads one column. Such a "
            "model takes labelled data only in Python."
        )
    return find_target(table, data.target or model._notes.get("target"))


def read_rows(model: Any, data: Data) -> LabelledRows:
    """Read labelled rows for a fitted model."""
    with open_table(data) as table:
        target = _target_of(model, table, data)
        weights = data.weights and table.find(data.weights)
        reader = ModelReader(model, table, [weights], target)
        block, missing = table.whole(reader.names), MissingTargets(table, target)
        block = missing.drop(block, reader.find_missing(block, target))
        missing.report()
        rows = reader.rows(block, target, weights)
        if needs_counts(model):
            refuse_negative(table, block, target, rows.y)
        return rows


def labelled_blocks(model: Any, data: Data) -> Iterator[LabelledRows]:
    with open_table(data) as table:
        target = _target_of(model, table, data)
        reader = ModelReader(model, table, [], target)
        missing = MissingTargets(table, target)

        def convert(block: RowBlock) -> LabelledRows | None:
            block = missing.drop(block, reader.find_missing(block, target))
            return reader.rows(block, target) if len(block.places) else None

        with reader.stream(convert) as blocks:
            yield from filter(None, blocks)
        missing.report()
