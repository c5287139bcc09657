"""The terms that a model knows, and the weights that they give a text."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np
from scipy import sparse

from ..._core.encode._terms import LETTER_BASE, TermIndex, keys_of
from ..._format._state import State, get, get_array, get_texts, require
from ..._utils._typing import Array
from .._categories import LEAST_ROWS_TO_NAME, as_category
from .._columns import Column, as_coded
from ._alphabet import Alphabet

MOST_TERMS = 2**16
# These bound the work of choosing the alphabet and the terms.
_MOST_ROWS_FOR_LETTERS = 10_000
_MOST_COUNTED_TERMS = 2**22
# Rarities and norms are whole numbers, so that every program computes the same features.
_RARITY_UNIT = 12
NORM_UNIT = 2**8
# A word has many runs, which would drown it out.
_RUN_SHARE = 0.4


@dataclass(frozen=True)
class Texts:
    """A column as its distinct texts, and each row's position among them. Missing is ""."""

    values: list[str]
    codes: Array

    @classmethod
    def of(cls, column: Column) -> Self:
        coded = as_coded(column)
        used, codes = np.unique(coded.codes, return_inverse=True)
        values = ["" if at < 0 else str(as_category(coded.values[at])) for at in used.tolist()]
        return cls(values, codes)

    def in_order_of_rows(self) -> Self:
        """Number the texts as they first occur, since each library has an order of its own."""
        positions: dict[str, int] = {}
        by_first_row = np.argsort(np.unique(self.codes, return_index=True)[1])
        numbers = np.empty(len(self.values), np.intp)
        for code in by_first_row.tolist():
            numbers[code] = positions.setdefault(self.values[code], len(positions))
        return type(self)(list(positions), numbers[self.codes])


@dataclass(frozen=True)
class Lexicon:
    alphabet: Alphabet
    # Parts of spelt texts: " word ", " two words ", and runs such as " wo" and "ord".
    terms: list[str]
    # Each term's inverse document frequency, as a byte.
    rarities: Array

    @classmethod
    def fit(cls, texts: Texts, most_terms: int = MOST_TERMS) -> Self:
        """Keep the commonest terms, if they are in enough rows."""
        n_rows = len(texts.codes)
        some = np.random.default_rng(0).permutation(texts.codes)[:_MOST_ROWS_FOR_LETTERS]
        alphabet = Alphabet.fit([texts.values[code] for code in some.tolist()])
        letters, starts = alphabet.spell(texts.values)
        index = TermIndex(min(2 * len(letters), _MOST_COUNTED_TERMS))
        counts, spans = index.count(letters, starts, np.bincount(texts.codes).astype(np.int64))
        common = np.flatnonzero(counts >= LEAST_ROWS_TO_NAME)
        common = common[np.argsort(-counts[common], kind="stable")[:most_terms]]
        spelt = alphabet.write(letters)
        terms = [spelt[first : last + 1] for first, last in spans[common].tolist()]

        # Sorted, they take less room, and do not tell which stood together in a row.
        order = sorted(range(len(terms)), key=terms.__getitem__)
        terms = [terms[at] for at in order]
        rarities = _RARITY_UNIT * (1 + np.log((1 + n_rows) / (1 + counts[common[order]])))
        rarities *= [1 if is_whole(term) else _RUN_SHARE for term in terms]
        return cls(alphabet, terms, np.minimum(rarities.round(), 255).astype(np.uint8))

    @cached_property
    def keys(self) -> Array:
        starts = np.cumsum([0, *map(len, self.terms)], dtype=np.int64)
        return keys_of(self.alphabet.read("".join(self.terms)), starts)

    @cached_property
    def _index(self) -> Any:
        return TermIndex(len(self.terms), self.keys)

    def find(self, letters: Array, starts: Array, dtype: type) -> tuple[Any, Array]:
        """Return a sparse row for each spelt text, with a 1 for each term, and the rows' norms."""
        terms, term_starts = self._index.find(letters, starts)
        if len(terms) < 2**31:
            term_starts = term_starts.astype(np.int32)
        shape = len(starts) - 1, len(self.terms)
        marks = sparse.csr_array((np.ones(len(terms), dtype), terms, term_starts), shape)
        squares = marks @ self._squares.astype(dtype, copy=False)
        return marks, np.maximum(np.floor(np.sqrt(squares * NORM_UNIT**2)), 1) / NORM_UNIT

    @cached_property
    def _squares(self) -> Array:
        return self.rarities.astype(np.float64) ** 2

    def weigh(self, texts: list[str]) -> Any:
        """Return the texts' TF-IDF rows, which have a length of 1 or 0."""
        rows, norms = self.find(*self.alphabet.spell(texts), np.float32)
        rows.data /= np.repeat(norms, np.diff(rows.indptr))
        rows.data *= self.rarities[rows.indices]
        return rows

    def select(self, is_kept: Array) -> Self:
        terms = list(compress(self.terms, is_kept))
        return replace(self, terms=terms, rarities=self.rarities[is_kept])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.alphabet, self.terms, self.rarities)

    def pack(self) -> State:
        letters = {"letters": self.alphabet.letters, "symbols": self.alphabet.symbols}
        return {**letters, "terms": self.terms, "rarities": self.rarities}

    @classmethod
    def unpack(cls, state: State) -> Self:
        alphabet = Alphabet(get(state, "letters", str), get(state, "symbols", str))
        is_valid = len(alphabet.numbers) == len(alphabet.characters) <= LETTER_BASE
        require(is_valid, "its alphabet is invalid")
        terms = get_texts(state, "terms")
        are_spelt = set("".join(terms)) <= alphabet.numbers.keys()
        require(are_spelt and min(map(len, terms), default=3) >= 3, "a term is invalid")
        require(len(terms) <= MOST_TERMS, "it has too many terms")
        return cls(alphabet, terms, get_array(state, "rarities", np.uint8, len(terms)))


def is_whole(term: str) -> bool:
    """Whether a term is a word or a pair of words, and not a run of letters."""
    return term[0] == term[-1] == " "
