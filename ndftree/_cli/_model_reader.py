"""Reads a table's columns as a fitted model expects them."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from .._input import Kind
from .._input._categories import by_whole_number
from .._utils._threads import count_threads
from .._utils._typing import Array
from .._view import view_of
from ..io._errors import FileError
from ..io._spelling import Spelling, loosely
from ..io._tables import Block, TableFile
from ._models import is_regressor, needs_counts
from ._options import Data
from ._tables import Rows, find_target, open_table
from ._targets import read_labels, read_weights, read_with_numbers, refuse_negative

Item = TypeVar("Item")


def _loosely(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return loosely(text)


def _one_ahead(items: Iterator[Item], executor: Executor) -> Iterator[Item]:
    def take() -> list[Item]:
        return list(islice(items, 1))

    following = executor.submit(take)
    while taken := following.result():
        following = executor.submit(take)
        yield taken.pop()


class ModelReader:
    def __init__(
        self, model: Any, table: TableFile, others: Sequence[str | None], target: str | None = None
    ) -> None:
        others = [*others, target]
        self.model, self.table, self.columns = model, table, view_of(model).inputs
        encoder = self.columns.encoder
        if self.columns.names is not None:
            names = list(map(table.find, self.columns.names))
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
        # Only a model that knows how its columns were spelt takes 1.0 for the category 1.
        self._is_lenient = "spelling" in model._notes
        self._spellings, self._aliases = {}, {}
        for column, block in encoder.categories.items():
            codes = block.vocabulary
            if codes.contents == "numbers":
                self.kinds[names[column]] = Kind.NUMBER
            else:
                self._spellings[column] = {_loosely(str(own)): own for own in codes.categories}
                if self._is_lenient and (aliases := by_whole_number(codes.categories)):
                    self._aliases[column] = aliases
        self.names = {*names, *filter(None, others)}
        fitted = dict(zip(names, self.columns.titles, strict=True))
        if target is not None and "target" in model._notes:
            fitted[target] = model._notes["target"]
        table.converter.expect(Spelling.unpack(model._notes.get("spelling", {})), fitted)

    @contextmanager
    def stream(self, convert: Callable[[Block], Item]) -> Iterator[Iterator[Item]]:
        """Give each block converted. Two threads split and convert the next ones meanwhile."""
        blocks = self.table.blocks(self.names)
        # A thread that waits for a pipe could not be interrupted.
        if count_threads(self.model.n_jobs) == 1 or not self.table.path.is_file():
            yield map(convert, blocks)
            return
        with ThreadPoolExecutor(2, thread_name_prefix="ndftree") as executor:
            yield _one_ahead(map(convert, _one_ahead(blocks, executor)), executor)

    def X(self, block: Block) -> pd.DataFrame:
        return self._for_model(self.table.frame(block, self.kinds))

    def rows(self, block: Block, target: str, weights: str | None = None) -> Rows:
        has_numbers = is_regressor(self.model)
        if not has_numbers:
            X, y = self.X(block), self._labels(block, target)
        elif target in self.kinds:
            raise FileError(f"{self.table.path}: {target!r} is an input, not the model's target.")
        else:
            frame, y = read_with_numbers(self.table, block, self.kinds, target)
            X = self._for_model(frame)
        return Rows(X, y, read_weights(self.table, block, weights), has_numbers)

    def _for_model(self, frame: pd.DataFrame) -> pd.DataFrame:
        names = range(len(self.kinds)) if self.columns.names is None else self.columns.names
        for column, aliases in self._aliases.items():
            values = frame.iloc[:, column].array
            if not aliases.keys().isdisjoint(values.categories):
                renamed = pd.Categorical([aliases.get(own, own) for own in values.categories])
                frame.isetitem(column, renamed.take(values.codes, allow_fill=True))
        for column in list(self._spellings):
            self._check_spelling(column, frame.iloc[:, column])
        return frame.set_axis(list(names), axis=1)

    def _check_spelling(self, column: int, values: Any) -> None:
        """A new category is no mistake, but another spelling of an old one is."""
        known = set(self.columns.encoder.categories[column].vocabulary.categories)
        for value in values.cat.categories:
            if value not in known and (like := self._spellings[column].get(_loosely(value))):
                warnings.warn(
                    f"{self.table.path}: {value!r} in column {values.name!r} counts as missing, "
                    f"since the model knows it only as {like!r}.",
                    stacklevel=1,
                )
                del self._spellings[column]
                return

    def _labels(self, block: Block, target: str) -> Array:
        """Return objects: the model's own label where one matches, and else the file's."""
        codes, found = pd.factorize(read_labels(self.table, block, target))
        classes = self.model.classes_.tolist()
        known = {str(label): label for label in classes} | {label: label for label in classes}
        if self._is_lenient:
            known |= by_whole_number(classes)
        if self.model.classes_.dtype == bool:
            known |= {
                spell(str(label)): label for label in classes for spell in (str.lower, str.upper)
            }

        def match(label: Any) -> Any:
            keys = [label, str(label)]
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


def read_rows(model: Any, data: Data) -> Rows:
    """Read labelled rows for a fitted model."""
    with open_table(data) as table:
        target = _target_of(model, table, data)
        weights = data.weights and table.find(data.weights)
        reader = ModelReader(model, table, [weights], target)
        block = table.whole(reader.names)
        rows = reader.rows(block, target, weights)
        if needs_counts(model):
            refuse_negative(table, block, target, rows.y)
        return rows


def labelled_blocks(model: Any, data: Data) -> Iterator[Rows]:
    with open_table(data) as table:
        target = _target_of(model, table, data)
        reader = ModelReader(model, table, [], target)
        with reader.stream(lambda block: reader.rows(block, target)) as blocks:
            yield from blocks
