"""The tables in which C looks a category's text up, and those by which it tidies and folds it."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from ..._input._categories import Vocabulary
from ..._view import starts
from .._spellings import FORMS, Form, exact_levels, expansions, loose_levels, spaces
from ._literals import Tables, as_bytes


def text_tables(vocabularies: Sequence[Vocabulary]) -> tuple[Tables, int]:
    """Return the tables, and the bytes that a tidied or folded text may need."""
    steps = []
    loose_texts: dict[Form, list[str]] = {form: [] for form in FORMS}
    for vocabulary in vocabularies:
        steps.append(exact_levels(vocabulary))
        for form in FORMS:
            steps.append(loose_levels(vocabulary, form))
            loose_texts[form].extend(steps[-1])
    entries = [(text, step[text]) for step in steps for text in sorted(step, key=as_bytes)]
    tables = {
        "texts": np.array([text for text, _ in entries], object),
        "text_starts": starts(list(map(len, steps))),
        "text_levels": [level for _, level in entries],
        **_letter_tables([_alphabet(texts, form) for form, texts in loose_texts.items()]),
    }
    lengths = [len(as_bytes(text)) for texts in loose_texts.values() for text in texts]
    # With the final zero. A compiler warns of the loops over a smaller buffer.
    return tables, max([*lengths, 15]) + 1


def _alphabet(texts: list[str], form: Form) -> dict[str, str]:
    """Map the characters that can be in a spelling of the texts to their expansions."""
    if not texts:
        return {}
    joined = " ".join(texts)
    characters, bare = set(joined), _without_accents(joined)
    alphabet = {character: character for character in characters}
    for character, expansion in expansions(form).items():
        if characters.issuperset(expansion) and _without_accents(expansion) in bare:
            alphabet[character] = expansion
    return alphabet | dict.fromkeys(spaces(), "")


def _without_accents(text: str) -> str:
    return "".join(character for character in text if not unicodedata.combining(character))


def _letter_tables(alphabets: list[dict[str, str]]) -> Tables:
    entries = [
        entry
        for alphabet in alphabets
        for entry in sorted((int.from_bytes(as_bytes(c)), text) for c, text in alphabet.items())
    ]
    expanded = "".join(text for _, text in entries)
    return {
        "letter_starts": starts(list(map(len, alphabets))),
        "letters": [letter for letter, _ in entries],
        "expansion_starts": starts([len(as_bytes(text)) for _, text in entries]),
        "expansions": np.frombuffer(as_bytes(expanded), np.uint8),
        # All the bytes of a character have its rank, so that they stay together.
        "expansion_ranks": [unicodedata.combining(c) for c in expanded for _ in as_bytes(c)],
    }
