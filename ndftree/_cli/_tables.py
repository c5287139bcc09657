"""What the commands do with tables."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._input import Kind, as_table
from .._input._targets import hold_out
from .._utils._typing import Array
from .._view import view_of
from ..inspection._text import printable, some_of
from ..io._errors import FileError
from ..io._source import Options
from ..io._spelling import Spelling, check_slips, loosely
from ..io._tables import Block, TableFile
from ._messages import tell
from ._models import is_regressor, needs_counts
from ._options import Data, refuse_options
from ._targets import (
    CLASSIFICATION,
    MAX_CLASSES,
    REGRESSION,
    Target,
    read_labels,
    read_weights,
    read_with_numbers,
    refuse_negative,
)

_MOST_SHOWN = 40
_KIND_NAMES = ("number", "date", "duration", "category")


@dataclass(frozen=True)
class Rows:
    X: pd.DataFrame
    y: Array
    weights: Array | None
    # Whether y holds numbers to predict, and not labels.
    has_numbers: bool = False

    def take(self, rows: Array) -> "Rows":
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, X=self.X.iloc[rows], y=self.y[rows], weights=weights)

    def with_labels_of(self, model: Any, path: Path) -> "Rows":
        """Give the labels the type of the model's."""
        if self.has_numbers:
            return self
        if strange := sorted(map(repr, set(self.y.tolist()) - set(model.classes_.tolist()))):
            raise FileError(
                f"{path} has labels that the model does not know: {some_of(strange, 5)}."
            )
        return Rows(self.X, self.y.astype(model.classes_.dtype), self.weights)

    def split(self, share: float, seed: int, path: Path) -> tuple["Rows", "Rows"]:
        targets = self.y[:, None] if self.has_numbers else np.unique(self.y, return_inverse=True)[1]
        seen, held = hold_out(targets, share, np.random.default_rng(seed))
        if not len(held):
            rows = "rows" if self.has_numbers else "rows of each class"
            raise FileError(f"{path} has too few {rows} to hold out {share:.0%}.")
        return self.take(seen), self.take(held)


def open_table(data: Data) -> TableFile:
    refuse_options("to a table", masks=data.masks, ignore=data.ignore)
    if data.path.is_dir() and not data.parts:
        raise FileError(
            f"{data.path} is a folder with no Parquet files, but a table is needed: images go with "
            "--masks and a segmenter."
        )
    options = {own.name: getattr(data, own.name) for own in fields(Options)}
    return TableFile(data.path, Options(**options))


def _find_target(table: TableFile, name: str | None) -> str:
    if name is None:
        raise FileError(
            f"{table.path} needs --target to name the column to predict, such as "
            f"{table.names[-1]!r}."
        )
    return table.find(str(name))


def read_training_rows(
    data: Data,
    left_out: Sequence[str],
    categorical: Sequence[str],
    task: str | None,
    max_classes: int | None,
    only_counts: bool,
) -> tuple[Rows, dict[str, Any]]:
    """Also return the model's notes on the file. Without a task, the target decides."""
    with open_table(data) as table:
        target = _find_target(table, data.target)
        weights = data.weights and table.find(data.weights)
        others = {target, weights, *map(table.find, left_out)}
        declared = set(map(table.find, categorical))
        kinds = {
            name: Kind.CATEGORY if name in declared else None
            for name in table.names
            if name not in others
        }
        if not kinds:
            raise FileError(f"{data.path} has no column to learn from besides {target!r}.")
        block = table.whole({*kinds, target, weights or target})
        if target in declared:
            refuse_options("to the target of a regression", categorical=task == REGRESSION)
            task = CLASSIFICATION
        X, y, has_numbers = _read_for_task(table, block, kinds, target, task, max_classes)
        if has_numbers and only_counts:
            refuse_negative(table, block, target, y)
        rows = Rows(X, y, read_weights(table, block, weights), has_numbers)
        return rows, {"target": target, "spelling": table.converter.learned().pack()}


def _read_for_task(
    table: TableFile,
    block: Block,
    kinds: dict[str, Kind | None],
    name: str,
    task: str | None,
    max_classes: int | None,
) -> tuple[pd.DataFrame, Array, bool]:
    """Return the columns, the target, and whether that holds numbers."""
    if task == REGRESSION:
        return *read_with_numbers(table, block, kinds, name), True
    target = Target(table, block, name)
    if task is None and not target.may_be_classes():
        if target.is_numeric:
            X, y = read_with_numbers(table, block, kinds, name)
            if (y % 1).any():
                return X, y, True
        raise target.too_many_classes()
    y = read_labels(table, block, name)
    if target.n_labels > (max_classes or MAX_CLASSES):
        raise target.too_many_classes()
    if task is None:
        target.hint_at_regression()
    check_slips(f"{table.path}: the target {name!r}", list(map(str, pd.unique(y))))
    return table.frame(block, kinds), y, False


def fit(model: Any, rows: Rows) -> None:
    with warnings.catch_warnings():
        # The reader has warned of such a column, unless the user asked for categories.
        warnings.filterwarnings("ignore", ".* is read as categories, though")
        model.fit(rows.X, rows.y, rows.weights)


def summarise(rows: Rows, path: Path, target: str) -> None:
    kinds, lines = as_table(rows.X).kinds(), []
    for (name, column), kind in zip(rows.X.iloc[:, :_MOST_SHOWN].items(), kinds, strict=False):
        known = column.dropna()
        if kind == Kind.CATEGORY:
            values = f"{known.nunique():,} values"
        else:
            ends = (known.min(), known.max()) if len(known) else ()
            values = " to ".join(
                f"{end:.6g}" if isinstance(end, float) else str(end) for end in ends
            )
        missing = len(column) - len(known)
        lines.append(
            [printable(name, 32), _KIND_NAMES[kind], values, f"{missing:,} missing" * bool(missing)]
        )
    for kind, count in sorted(Counter(kinds[_MOST_SHOWN:].tolist()).items()):
        lines.append([f"and {count:,} more", _KIND_NAMES[kind], "", ""])
    tell(f"{path}: {len(rows.y):,} rows, {len(kinds):,} columns to learn from", lines)
    if rows.has_numbers:
        spread = f"{rows.y.min():.6g} to {rows.y.max():.6g}, mean {rows.y.mean():.6g}"
        tell(f"{target}: a number to predict (regression)", [[spread]])
        return
    counts = [
        f"{printable(label, 20)} ({n:,})" for label, n in Counter(rows.y.tolist()).most_common()
    ]
    tell(f"{target}: {len(counts):,} classes", [[some_of(counts, 8)]])


def _loosely(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return loosely(text)


def _without_point(text: str) -> str:
    """One missing value makes pandas write a column's whole numbers as 1.0, 2.0 and so on."""
    return re.sub(r"^(-?\d+)[.,]0$", r"\1", text)


def _by_whole_number(texts: Iterable[Any]) -> dict[str, str]:
    """Map 1 to 1.0 and the reverse, unless both are among the texts."""
    known = {text for text in texts if isinstance(text, str)}
    others = {
        other: text
        for text in known
        if re.fullmatch(r"-?\d+", whole := _without_point(text))
        for other in (whole, f"{whole}.0", f"{whole},0")
    }
    return {other: text for other, text in others.items() if other not in known}


class ModelReader:
    """Reads a table's columns as a fitted model expects them."""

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
        for column, codes in encoder.categories.items():
            if codes.contents == "numbers":
                self.kinds[names[column]] = Kind.NUMBER
            else:
                self._spellings[column] = {_loosely(str(own)): own for own in codes.categories}
                if self._is_lenient and (aliases := _by_whole_number(codes.categories)):
                    self._aliases[column] = aliases
        self.names = {*names, *filter(None, others)}
        fitted = dict(zip(names, self.columns.titles, strict=True))
        if target is not None and "target" in model._notes:
            fitted[target] = model._notes["target"]
        table.converter.expect(Spelling.unpack(model._notes.get("spelling", {})), fitted)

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
        known = set(self.columns.encoder.categories[column].categories)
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
            known |= _by_whole_number(classes)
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
    return _find_target(table, data.target or model._notes.get("target"))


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
        for block in table.blocks(reader.names):
            yield reader.rows(block, target)
