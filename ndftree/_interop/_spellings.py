"""The texts that mean each category, for programs that have no Unicode library.

`Vocabulary.level_of` looks a text up as it is, then tidied, and then folded. The last two are each
a *form*. Once accents are decomposed, a form works one character at a time: each is replaced by its
*expansion*, runs of spaces become one, and the accents of a letter are sorted. So a table of
expansions is all that an exported model needs.
"""

import re
import sys
import unicodedata
from collections.abc import Callable
from functools import cache

import numpy as np

from .._input._categories import ROUNDED_BELOW, SPACES, Vocabulary, fold, tidy
from .._input._text._alphabet import Alphabet, plain_letter
from .._utils._typing import Array

Form = Callable[[str], str]
FORMS: tuple[Form, Form] = tidy, fold

_BOOLEANS = {0: ["False", "false", "FALSE"], 1: ["True", "true", "TRUE"]}
# How the encoder names a category that is a date.
_DATE = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}")


def label_texts(classes: Array) -> list[str]:
    return [
        label.decode("latin-1") if isinstance(label, bytes) else str(label) for label in classes
    ]


def exact_levels(vocabulary: Vocabulary) -> dict[str, int]:
    """Map the categories' usual spellings to their levels. One that is text keeps its own."""
    texts: dict[str, int] = {}
    numbers: dict[str, int] = {}
    for level, category in enumerate(vocabulary.categories):
        if isinstance(category, str):
            texts[category] = level
        elif category is not None:
            numbers |= dict.fromkeys(number_spellings(category), level)
    if all(map(_DATE.fullmatch, texts)):
        texts = {other: level for text, level in texts.items() for other in _date_spellings(text)}
    return vocabulary.alias_levels | numbers | texts


def number_levels(vocabulary: Vocabulary) -> dict[float, int]:
    """Map the categories that are numbers to their levels."""
    levels = enumerate(vocabulary.categories)
    return {category: level for level, category in levels if isinstance(category, int | float)}


def is_double(number: float) -> bool:
    """Whether a double holds a number exactly."""
    return abs(number) <= sys.float_info.max and float(number) == number


def number_spellings(number: float) -> list[str]:
    """Return the ways in which Python prints a category that is a number."""
    if isinstance(number, int):
        return [str(number), f"{number}.0", *_BOOLEANS.get(number, [])]
    if abs(number) < ROUNDED_BELOW:
        return [str(number), str(np.float32(number))]
    return [str(number)]


def _date_spellings(text: str) -> list[str]:
    """Return a moment to the microsecond, millisecond, second and day, as far as none is lost."""
    spellings = [text.removesuffix("T00:00:00.000000")]
    for moment in (text, text.removesuffix("000"), text.removesuffix(".000000")):
        spaced = moment.replace("T", " ")
        spellings += [moment, f"{moment}Z", spaced, f"{spaced}+00:00"]
    return spellings


def loose_levels(vocabulary: Vocabulary, form: Form) -> dict[str, int]:
    """Map the categories in a form, decomposed, to their levels."""
    if not vocabulary.is_lenient:
        return {}
    levels = vocabulary.folded_levels
    if form is tidy:
        # Folding finds all the others.
        tidied = vocabulary.tidied_levels.items()
        levels = {text: level for text, level in tidied if levels.get(fold(text)) != level}
    return {decompose(text): level for text, level in levels.items()}


def decompose(text: str) -> str:
    return unicodedata.normalize("NFD", text)


@cache
def spaces() -> str:
    """Return every character that counts as a space."""
    return "".join(SPACES.findall(_all_characters()))


@cache
def expansions(form: Form) -> dict[str, str]:
    """Map each character that a form changes to its expansion. Spaces are left out."""
    changed = {
        character: decompose(form(character))
        for character in _changeable_characters()
        if character not in spaces()
    }
    return {character: text for character, text in changed.items() if text != character}


def character_numbers(alphabet: Alphabet) -> dict[str, int]:
    """Map each character that is no break to its letter. An ignored one gets the next number."""
    numbers = alphabet.numbers | {"": len(alphabet.characters)}
    letters = {character: character for character in alphabet.characters} | _plain_letters()
    return {character: n for character, letter in letters.items() if (n := numbers.get(letter))}


@cache
def _plain_letters() -> dict[str, str]:
    """Map each character that stands for another, or for none, to that."""
    assigned = (c for c in _all_characters() if unicodedata.category(c) not in ("Cn", "Co", "Cs"))
    return {c: letter for c in assigned if (letter := plain_letter(c)) != c}


@cache
def _changeable_characters() -> list[str]:
    return [c for c in _all_characters() if decompose(c.casefold()) != c]


def _all_characters() -> str:
    return "".join(map(chr, range(sys.maxunicode + 1)))
