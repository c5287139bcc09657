"""Matches a file's categories to those that a model was fitted on."""

import re
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd

from ..._input._categories import Vocabulary, by_whole_number
from ...io._tables._spelling import loosely


def _loose_key(text: str) -> str:
    """Remove slips of typing, and the leading zeros that a spreadsheet drops."""
    return re.sub(r"^0*(\d+)([.,]0)?$", r"\1", loosely(text))


class CategoryMatcher:
    """Gives another spelling of one category the model's own, where the model would miss it."""

    def __init__(self, vocabulary: Vocabulary, path: Path) -> None:
        self._vocabulary, self._path, self._has_warned = vocabulary, path, False
        texts = [text for text in vocabulary.categories if isinstance(text, str)]
        # A stored model's vocabulary does not match these by itself.
        self._aliases = by_whole_number(texts)
        self._similar = defaultdict(list)
        for text in texts:
            self._similar[_loose_key(text)].append(text)

    def _match(self, text: str, name: Any) -> str:
        vocabulary = self._vocabulary
        if vocabulary.level_of(text) != vocabulary.unknown:
            return text
        if text in self._aliases:
            return self._aliases[text]
        similar = self._similar.get(_loose_key(text), [])
        # Nothing adds zeros by accident, so 01 is no slip for 1.
        if vocabulary.is_lenient and len(similar) == 1 and not re.fullmatch(r"0\d+", text):
            return similar[0]
        if similar and not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"{self._path}: {text!r} in column {name!r} counts as unknown, since the model "
                f"knows it only as {similar[0]!r}.",
                stacklevel=1,
            )
        return text

    def respell(self, column: pd.Series) -> Any:
        texts = column.cat.categories.tolist()
        matched = [self._match(text, column.name) for text in texts]
        if matched == texts:
            return column
        return pd.Categorical(matched).take(column.array.codes, allow_fill=True)
