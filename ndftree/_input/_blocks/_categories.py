"""The block of one categorical column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np

from ..._format._state import State, get, require
from ..._utils._typing import Array
from .._categories import Vocabulary, fit_vocabulary
from .._columns import as_coded
from .._statistics import Targets
from .._table import Table
from ._base import Block, Levels, Titles
from ._levels import LevelBlock, describe_levels, typical_level


@dataclass(frozen=True)
class CategoryBlock(LevelBlock):
    column: int
    vocabulary: Vocabulary

    type_name = "categories"
    n_leading = 1

    @classmethod
    def fit(
        cls, table: Table, column: int, targets: Targets, groups: Array | None, most_one_hot: int
    ) -> tuple["CategoryBlock", Array]:
        """Return the block, and each row's level."""
        cells = as_coded(table.column(column))
        title = table.describe(column)
        vocabulary, n_rare_values = fit_vocabulary(cells, groups)
        levels, n_levels = vocabulary.find(cells, title), vocabulary.unknown + 1
        fields = describe_levels(levels, n_levels, n_rare_values, targets, most_one_hot)
        block = cls(column, vocabulary, **fields)
        if block.stand_in == vocabulary.unknown > 0 and None not in vocabulary.categories:
            block = block._with_missing_as(typical_level(levels, n_levels, targets))
            levels = np.where(cells.codes < 0, n_levels - 1, levels + (levels == n_levels - 1))
        return block, levels

    def _with_missing_as(self, level: int) -> Self:
        """Give missing values a level's features, so that they do not count as rare values."""
        vocabulary = replace(self.vocabulary, categories=[*self.vocabulary.categories, None])
        features = np.insert(self.features, -1, self.features[level], axis=0)
        return replace(self, vocabulary=vocabulary, features=features, stand_in=vocabulary.unknown)

    @property
    def sources(self) -> Array:
        return np.full((2, self.features.shape[1]), self.column)

    def name(self, feature: int, titles: Titles) -> str:
        title = titles[self.column]
        if self.n_counted:
            return self._name_statistic(feature, title)
        values = self.features[:-1, feature]
        if self.width > 2 and len(np.unique(values)) == 2 and (values > 0).sum() == 1:
            category = self.vocabulary.categories[values.argmax()]
            return f"{title} is {'missing' if category is None else category}"
        return f"{title} ({feature + 1})" if feature else title

    def read(self, table: Table) -> Array:
        """Return the level of each of a table's rows."""
        cells = as_coded(table.column(self.column))
        return self.vocabulary.find(cells, table.describe(self.column))

    def find(self, levels: Levels) -> Array:
        return levels[self.column]

    def prune(self, is_kept: Array, features: Array) -> Self:
        """Forget some categories. `features` has a row for each kept one, and one for the rest."""
        categories = list(compress(self.vocabulary.categories, is_kept))
        return self.with_features(
            features, vocabulary=replace(self.vocabulary, categories=categories)
        )

    def pack(self) -> State:
        return {
            "column": self.column,
            "values": self.vocabulary.categories,
            "contents": self.vocabulary.contents,
            "is_lenient": self.vocabulary.is_lenient,
            **self._pack_levels(),
        }

    @classmethod
    def unpack(cls, state: State, earlier: Sequence[Block]) -> Self:
        values = list(get(state, "values", list))
        are_plain = all(value is None or type(value) in (str, int, float) for value in values)
        require(are_plain, "a category is invalid")
        require(len(set(values)) == len(values), "its categories are invalid")
        require(state["contents"] in (None, "text", "numbers"), "its categories are invalid")
        vocabulary = Vocabulary(values, state["contents"], get(state, "is_lenient", bool))
        fields = cls._unpack_levels(state, len(values) + 1)
        return cls(get(state, "column", int), vocabulary, **fields)
