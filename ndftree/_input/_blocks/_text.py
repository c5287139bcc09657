"""The block of one column of text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..._core.encode._terms import measure
from ..._format._state import State, get, get_array, require
from ..._utils._threads import single_threaded_blas
from ..._utils._typing import Array
from .._columns import Kind, kind_of
from .._statistics import Targets
from .._table import CONTENTS, Table
from .._text._lexicon import MOST_TERMS, Lexicon, Texts, is_whole
from .._text._ridge import choose_axes, cross_fit, find_topics, solve_ridge
from ._base import Block, Titles
from ._derived import DerivedBlock, check_kind, scaler_for
from ._numbers import NumberBlock
from ._scaling import Scaler

MOST_DIGITS = 9
_N_TOPICS = 8
_MOST_WEIGHTS = 2**21
_GREATEST_WEIGHT, _GREATEST_PRUNED_WEIGHT = 1023, 31
_PENALTY_OF_IMITATION = 0.3
_MOST_CHARACTERS_AT_ONCE = 2**21
_N_NAMING_WORDS = 3
_COUNTS = "length of", "first number in"


@dataclass(frozen=True)
class TextBlock(DerivedBlock):
    """Gives scores for the targets, then topics, then a text's length and first number.

    A score or a topic is the sum of the weights of a text's terms, over the text's norm.
    """

    column: int
    lexicon: Lexicon
    # A row of whole numbers for each term, and what 1 stands for in each column.
    weights: Array
    units: Array
    n_scores: int

    type_name = "text"

    @classmethod
    def fit(
        cls, table: Table, column: int, targets: Targets, groups: Array | None, n_threads: int
    ) -> tuple[Self, Array]:
        """Return the block, and the training rows' features, whose scores are out of fold."""
        texts, axes = Texts.of(table.column(column)).in_order_of_rows(), choose_axes(targets)
        lexicon = Lexicon.fit(texts, min(MOST_TERMS, _MOST_WEIGHTS // (axes.shape[1] + _N_TOPICS)))
        rows, values = lexicon.weigh(texts.values), targets.project(axes)
        found, scores = cross_fit(rows, texts.codes, values, targets.weights, groups, n_threads)
        with single_threaded_blas():
            found = np.hstack([found, find_topics(rows, _N_TOPICS)])
        weights, units = _round_weights(found * lexicon.rarities[:, None], _GREATEST_WEIGHT)
        measures = _measure_texts(texts.values, lexicon, weights * units)[texts.codes]
        measures[:, : axes.shape[1]] = scores
        block = cls(column, lexicon, weights, units, axes.shape[1], scaler=scaler_for(measures))
        return block, block.scale(measures)

    def out_of_fold(
        self, table: Table, targets: Targets, groups: Array | None, n_threads: int
    ) -> Array:
        """Return the features of any training rows, with scores from their other folds."""
        texts, axes = Texts.of(table.column(self.column)).in_order_of_rows(), choose_axes(targets)
        require(axes.shape[1] == self.n_scores, "A text's scores do not suit the targets.")
        rows, values = self.lexicon.weigh(texts.values), targets.project(axes)
        _, scores = cross_fit(rows, texts.codes, values, targets.weights, groups, n_threads)
        measures = self.measure(table)
        measures[:, : self.n_scores] = scores
        return self.scale(measures)

    @property
    def sources(self) -> Array:
        return np.full((2, len(self.units) + len(_COUNTS)), self.column)

    @cached_property
    def _wide_weights(self) -> Array:
        return self.weights.astype(np.float64)

    def measure(self, table: Table) -> Array:
        column = table.column(self.column)
        if (kind := kind_of(column)) in (Kind.TIME, Kind.DURATION):
            raise ValueError(
                f"{table.describe(self.column)} holds {CONTENTS[kind]}, but it held text when the "
                "model was fitted."
            )
        texts = Texts.of(column)
        measures = _measure_texts(texts.values, self.lexicon, self._wide_weights)
        measures[:, : len(self.units)] *= self.units
        return measures[texts.codes]

    def leading_terms(self, feature: int, count: int) -> tuple[list[str], list[str]]:
        """Return the words that raise a score or a topic most, and those that lower it most."""
        terms = self.lexicon.terms
        are_whole = np.array(list(map(is_whole, terms)), bool)
        # The rare words of a few rows would otherwise lead.
        effects = self.weights[:, feature] / self.lexicon.rarities.clip(1) * are_whole
        order = np.argsort(effects, kind="stable").tolist()
        raising = [terms[at].strip() for at in order[::-1][:count] if effects[at] > 0]
        return raising, [terms[at].strip() for at in order[:count] if effects[at] < 0]

    @cached_property
    def _hints(self) -> list[str]:
        """For each score and topic, its leading words as they follow its name."""
        leading = (self.leading_terms(at, _N_NAMING_WORDS)[0] for at in range(len(self.units)))
        return [f" ({', '.join(words)})" if words else "" for words in leading]

    def name(self, feature: int, titles: Titles) -> str:
        title = titles[self.column]
        if feature >= len(self.units):
            return f"{_COUNTS[feature - len(self.units)]} {title}"
        if feature >= self.n_scores:
            return f"topic {feature - self.n_scores + 1} of {title}{self._hints[feature]}"
        number = f" {feature + 1}" if self.n_scores > 1 else ""
        return f"text score{number} of {title}{self._hints[feature]}"

    def may_be_missing(self, feature: int, numbers: NumberBlock) -> bool:
        return feature == self.width - 1

    def prune(self, is_kept: Array, table: Table) -> Self:
        """Keep some terms, with rough weights that imitate all of them on a table's texts."""
        texts, lexicon = Texts.of(table.column(self.column)), self.lexicon.select(is_kept)
        wanted = _measure_texts(texts.values, self.lexicon, self.weights * self.units)
        sizes = np.bincount(texts.codes)[:, None]
        sums = sizes * wanted[:, : len(self.units)]
        found = solve_ridge(lexicon.weigh(texts.values), sizes, sums, _PENALTY_OF_IMITATION)
        weights, units = _round_weights(found * lexicon.rarities[:, None], _GREATEST_PRUNED_WEIGHT)
        return replace(self, lexicon=lexicon, weights=weights, units=units)

    def pack(self) -> State:
        return {
            "column": self.column,
            **self.lexicon.pack(),
            "weights": np.ascontiguousarray(self.weights.T),
            "units": self.units,
            "n_scores": self.n_scores,
            "scaler": self.scaler.pack(),
        }

    @classmethod
    def unpack(cls, state: State, earlier: Sequence[Block]) -> Self:
        column = check_kind(earlier, get(state, "column", int), Kind.CATEGORY)
        lexicon, units = Lexicon.unpack(state), get_array(state, "units", np.float64, None)
        weights = get_array(state, "weights", np.int16, len(units), len(lexicon.terms))
        n_scores = get(state, "n_scores", int)
        require(0 < n_scores <= len(units), "a text has the wrong number of scores")
        scaler = Scaler.unpack(state["scaler"], len(units) + len(_COUNTS))
        return cls(column, lexicon, np.ascontiguousarray(weights.T), units, n_scores, scaler=scaler)


def _round_weights(weights: Array, greatest: int) -> tuple[Array, Array]:
    """Return whole numbers, whose sums are the same in any order, and each column's unit."""
    units = np.maximum(np.abs(weights).max(axis=0, initial=0).astype(np.float64), 1e-30) / greatest
    return np.round(weights / units).astype(np.int16), units


def _measure_texts(texts: list[str], lexicon: Lexicon, weights: Array) -> Array:
    """Return for each text: its terms' weights over its norm, its length and its first number."""
    n_characters, parts = sum(map(len, texts)), []
    step = max(_MOST_CHARACTERS_AT_ONCE * len(texts) // max(n_characters, 1), 1)
    for start in range(0, len(texts), step):
        spelt = lexicon.alphabet.spell(texts[start : start + step])
        marks, norms = lexicon.find(*spelt, np.float64)
        parts.append(np.hstack([marks @ weights / norms[:, None], measure(*spelt, MOST_DIGITS)]))
    return np.vstack(parts)
