"""What the commands do with tables."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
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
from ..io._tables import Block, TableFile
from ._messages import tell
from ._options import Data, refuse_options

MAX_CLASSES = 1000
_MOST_SHOWN = 40
_MOST_FRACTIONAL_LABELS = 20
_KIND_NAMES = ("number", "date", "duration", "category")


@dataclass(frozen=True)
class Rows:
    X: pd.DataFrame
    y: Array
    weights: Array | None

    def take(self, rows: Array) -> "Rows":
        return Rows(
            self.X.iloc[rows], self.y[rows], None if self.weights is None else self.weights[rows]
        )

    def with_labels_of(self, model: Any, path: Path) -> "Rows":
        """Give the labels the type of the model's."""
        if strange := sorted(map(repr, set(self.y.tolist()) - set(model.classes_.tolist()))):
            raise FileError(
                f"{path} has labels that the model does not know: {some_of(strange, 5)}."
            )
        return Rows(self.X, self.y.astype(model.classes_.dtype), self.weights)

    def split(self, share: float, seed: int, path: Path) -> tuple["Rows", "Rows"]:
        seen, held = hold_out(
            np.unique(self.y, return_inverse=True)[1], share, np.random.default_rng(seed)
        )
        if not len(held):
            raise FileError(f"{path} has too few rows of each class to hold out {share:.0%}.")
        return self.take(seen), self.take(held)


def open_table(data: Data) -> TableFile:
    refuse_options("to a table", masks=data.masks, ignore=data.ignore)
    if data.path.is_dir():
        raise FileError(
            f"{data.path} is a folder, but a table is needed: images go with --masks and a "
            "segmenter."
        )
    return TableFile(
        data.path,
        encoding=data.encoding,
        delimiter=data.delimiter,
        header_line=data.header_line,
        decimal=data.decimal,
        date_format=data.date_format,
        max_columns=data.max_columns,
    )


def _labels(table: TableFile, block: Block, name: str) -> Array:
    """A Parquet file's labels keep their type, and those of a text file stay as typed."""
    column = table.frame(block, {name: None if table.is_parquet else Kind.CATEGORY})[name]
    if column.isna().any():
        place = block.places[column.isna().to_numpy().argmax()]
        raise FileError(
            f"{table.path}, {table.unit} {place}: the label in column {name!r} is missing."
        )
    return column.to_numpy() if column.dtype.kind in "biuf" else column.astype(str).to_numpy(object)


def _weights(table: TableFile, block: Block, name: str | None) -> Array | None:
    if name is None:
        return None
    weights = table.frame(block, {name: Kind.NUMBER})[name].to_numpy(np.float64, na_value=np.nan)
    if (is_wrong := ~(weights >= 0)).any():
        place = block.places[is_wrong.argmax()]
        raise FileError(
            f"{table.path}, {table.unit} {place}: the weight in column {name!r} is missing or "
            "negative."
        )
    return weights


def _check_classes(y: Array, path: Path, target: str, max_classes: int | None) -> None:
    classes, limit = pd.unique(y), max_classes or MAX_CLASSES
    n_fractions = pd.Series(classes).astype(str).str.fullmatch(r"-?\d*[.,]\d*[1-9]\d*").sum()
    if len(classes) > limit or (max_classes is None and n_fractions > _MOST_FRACTIONAL_LABELS):
        raise FileError(
            f"{path} has {len(classes):,} different labels in column {target!r}, which look like "
            "ids or measurements: if they are classes, raise --max-classes to that number."
        )


def read_training_rows(
    data: Data, left_out: Sequence[str], categorical: Sequence[str], max_classes: int | None
) -> tuple[Rows, str]:
    """Also return the file's name for the target."""
    with open_table(data) as table:
        if data.target is None:
            raise FileError(
                f"{data.path} needs --target to name its column of labels, such as "
                f"{table.names[-1]!r}."
            )
        target, weights = table.find(data.target), data.weights and table.find(data.weights)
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
        y = _labels(table, block, target)
        _check_classes(y, data.path, target, max_classes)
        return Rows(table.frame(block, kinds), y, _weights(table, block, weights)), target


def fit(model: Any, rows: Rows) -> None:
    with warnings.catch_warnings():
        # A column of numbers has become categories only if the user asked for that.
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
    counts = [
        f"{printable(label, 20)} ({n:,})" for label, n in Counter(rows.y.tolist()).most_common()
    ]
    tell(f"{path}: {len(rows.y):,} rows, {len(kinds):,} columns to learn from", lines)
    tell(f"{target}: {len(counts):,} classes", [[some_of(counts, 8)]])


def _loosely(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return "".join(text.casefold().split())


class ModelReader:
    """Reads a table's columns as a fitted model expects them."""

    def __init__(self, model: Any, table: TableFile, others: Sequence[str | None]) -> None:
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
        self._spellings = {}
        for column, codes in encoder.categories.items():
            if codes.contents == "numbers":
                self.kinds[names[column]] = Kind.NUMBER
            else:
                self._spellings[column] = {_loosely(str(own)): own for own in codes.categories}
        self.names = {*names, *filter(None, others)}

    def X(self, block: Block) -> pd.DataFrame:
        names = range(len(self.kinds)) if self.columns.names is None else self.columns.names
        frame = self.table.frame(block, self.kinds)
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

    def y(self, block: Block, target: str) -> Array:
        """Return objects: the model's own label where one matches, and else the file's."""
        codes, found = pd.factorize(_labels(self.table, block, target))
        classes = self.model.classes_.tolist()
        known = {str(label): label for label in classes} | {label: label for label in classes}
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


def _find_target(model: Any, table: TableFile, data: Data) -> str:
    if name := data.target or model._notes.get("target"):
        return table.find(str(name))
    raise FileError(
        f"{data.path} needs --target to name its column of labels, such as {table.names[-1]!r}."
    )


def read_rows(model: Any, data: Data) -> Rows:
    """Read labelled rows for a fitted model."""
    with open_table(data) as table:
        target = _find_target(model, table, data)
        weights = data.weights and table.find(data.weights)
        reader = ModelReader(model, table, [target, weights])
        block = table.whole(reader.names)
        return Rows(reader.X(block), reader.y(block, target), _weights(table, block, weights))


def predictions(
    model: Any, data: Data, identifiers: Sequence[str], with_probabilities: bool
) -> Iterator[dict[str, Any]]:
    target, labels = str(model._notes.get("target", "prediction")), model.classes_.tolist()
    with open_table(data) as table:
        identifiers = list(map(table.find, identifiers))
        reader = ModelReader(model, table, identifiers)
        names = [f"predicted_{target}" if target in identifiers else target]
        names += [f"proba_{label}" for label in labels] * with_probabilities
        if clashes := set(names) & set(identifiers):
            raise FileError(
                f"{data.path}: the id column {min(clashes)!r} has the name of an output."
            )
        for block in table.blocks(reader.names):
            if with_probabilities:
                shares = model.predict_proba(reader.X(block))
                columns = [model.classes_[shares.argmax(axis=1)], *shares.T]
            else:
                columns = [model.predict(reader.X(block))]
            own = {name: block.columns[name].combine_chunks() for name in identifiers}
            yield own | dict(zip(names, columns, strict=True))
        if table.blank_lines and not identifiers:
            warnings.warn(
                f"{data.path} has blank rows, such as line {table.blank_lines[0]}, which get no "
                "prediction. To match the rows, carry a column through with --id.",
                stacklevel=1,
            )


def labelled_blocks(model: Any, data: Data) -> Iterator[Rows]:
    with open_table(data) as table:
        target = _find_target(model, table, data)
        reader = ModelReader(model, table, [target])
        for block in table.blocks(reader.names):
            yield Rows(reader.X(block), reader.y(block, target), None)


def score(model: Any, blocks: Iterator[Rows], path: Path) -> dict[str, Any]:
    totals, hits = Counter[Any](), Counter[Any]()
    for rows in blocks:
        totals.update(rows.y.tolist())
        hits.update(rows.y[rows.y == model.predict(rows.X).astype(object)].tolist())
    classes = model.classes_.tolist()
    if strange := [repr(label) for label in totals.keys() - set(classes)]:
        problem = f"{path} has labels that the model does not know: {some_of(sorted(strange), 5)}"
        if len(strange) == len(totals):
            raise FileError(f"{problem}, where it has {some_of(list(map(repr, classes)), 5)}.")
        warnings.warn(f"{problem}. Their rows count as wrong.", stacklevel=1)
    by_class = {
        str(label): {"rows": totals[label], "accuracy": hits[label] / totals[label]}
        for label in sorted(totals, key=str)
    }
    return {
        "accuracy": hits.total() / totals.total(),
        "class_average": float(np.mean([own["accuracy"] for own in by_class.values()])),
        "rows": totals.total(),
        "classes": by_class,
    }
