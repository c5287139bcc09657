"""The letters that a column of text is written in."""

import string
import sys
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from typing import Self

import numpy as np

from ..._core.encode._terms import BREAK, IGNORED, LETTER_BASE, spell
from ..._utils._typing import Array
from .._categories import LEAST_ROWS_TO_NAME

# Accents, the soft hyphen, joiners, and the marks that choose a symbol's look.
_IGNORED = frozenset([*map(chr, range(0x300, 0x370)), *"\u00ad\u200c\u200d\ufe0e\ufe0f"])
_SCRIPTS_OF_SYMBOLS = "CJK", "HIRAGANA", "KATAKANA"


@lru_cache(maxsize=2**14)
def plain_letter(character: str) -> str:
    """Return a character without its case, width or accents. That of an accent alone is ""."""
    if character in _IGNORED:
        return ""
    if (digit := unicodedata.decimal(character, None)) is not None:
        return str(digit)
    parts = unicodedata.normalize("NFKD", character)
    bare = unicodedata.normalize("NFC", "".join(part for part in parts if part not in _IGNORED))
    forms = bare.casefold(), bare.lower(), character
    return next(form for form in forms if len(form) == 1)


def _is_symbol(letter: str) -> bool:
    """Whether it is a word by itself, as an emoji, a currency or a Chinese character is."""
    is_sign = unicodedata.category(letter) in ("So", "Sc")
    return is_sign or unicodedata.name(letter, "").startswith(_SCRIPTS_OF_SYMBOLS)


@dataclass(frozen=True)
class Alphabet:
    """Any character that is no form of a digit, a letter or a symbol parts two words."""

    letters: str
    symbols: str

    @classmethod
    def fit(cls, texts: list[str]) -> Self:
        """Keep the commonest letters of some rows."""
        counts: Counter[str] = Counter()
        for character, count in Counter(chain.from_iterable(map(set, texts))).items():
            counts[plain_letter(character)] += count
        usable = [
            letter
            for letter, count in counts.items()
            if count >= LEAST_ROWS_TO_NAME and letter not in string.digits
            if unicodedata.category(letter)[0] in "LM" or _is_symbol(letter)
        ]
        usable.sort(key=lambda letter: (-counts[letter], letter))
        kept = sorted(usable[: LETTER_BASE - len(string.digits) - 1])
        letters = "".join(letter for letter in kept if not _is_symbol(letter))
        return cls(letters, "".join(filter(_is_symbol, kept)))

    @property
    def characters(self) -> str:
        """The character of each number. That of a break is a space."""
        return " " + string.digits + self.letters + self.symbols

    @property
    def first_symbol(self) -> int:
        return len(self.characters) - len(self.symbols)

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {character: number for number, character in enumerate(self.characters)}

    def number_of(self, character: str) -> int:
        letter = plain_letter(character)
        return self.numbers.get(letter, int(BREAK)) if letter else int(IGNORED)

    @cached_property
    def _cache(self) -> Array:
        return np.zeros(sys.maxunicode + 1, np.uint16)

    def spell(self, texts: list[str]) -> tuple[Array, Array]:
        """Return the texts' letters end to end, and where each text starts."""
        return spell(texts, self._cache, self.number_of, self.first_symbol)

    def write(self, letters: Array) -> str:
        """Turn numbers back into text."""
        return str(code_points(self.characters)[letters], "utf-32-le")  # type: ignore[call-overload]

    def read(self, text: str) -> Array:
        """Undo `write`."""
        known, points = code_points(self.characters), code_points(text)
        order = np.argsort(known)
        return order[np.searchsorted(known[order], points)].astype(np.uint16)

    def __reduce__(self) -> tuple[type[Self], tuple[str, str]]:
        return type(self), (self.letters, self.symbols)


def code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le"), "<u4")
