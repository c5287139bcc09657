"""Regular expressions for all the texts that equal a category once tidied, or once folded.

ONNX's only operator that changes a string's case depends on the process's locale, and none composes
accents. Its regular expressions are RE2's, which know Unicode and no locale.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import pairwise, permutations

from ..._input._categories import fold
from .._spellings import Form, decompose, expansions, spaces

# The most characters in an expansion.
_LONGEST_EXPANSION = 4
# These bound a pattern's size. No language has more accents on a letter, or such a run of s or f.
_MOST_ACCENTS = 4
_LONGEST_RUN = 16


def either(patterns: Sequence[str]) -> str:
    return patterns[0] if len(patterns) == 1 else f"(?:{'|'.join(patterns)})"


@cache
def _space() -> str:
    others = (c for c in spaces() if not unicodedata.category(c).startswith("Z"))
    return rf"[\pZ{''.join(others)}]"


def whole_cell(pattern: str, ignores_case: bool) -> str:
    """Allow spaces around a pattern."""
    flags = "(?i)" if ignores_case else ""
    return f"{flags}{_space()}*{pattern}{_space()}*"


def text_pattern(text: str, form: Form) -> str:
    """Match what a form turns into this decomposed text. If it folds, case must be ignored."""
    words = (
        "".join(_cluster_pattern(cluster, form) for cluster in _clusters(word, form))
        for word in text.split(" ")
    )
    return f"{_space()}+".join(words)


@cache
def _sources(form: Form) -> dict[str, str]:
    """Map each expansion to the characters that have it, less those that only differ in case."""
    sources: dict[str, str] = defaultdict(str)
    for character, expansion in expansions(form).items():
        folded = character.casefold()
        if not (form is fold and len(folded) == 1 and folded != character):
            sources[expansion] += character
    return dict(sources)


def _spans_across(text: str, place: int, form: Form) -> Iterator[tuple[int, int]]:
    """Yield the ends of each part that lies across a place, and that one character stands for."""
    for start in range(max(place - _LONGEST_EXPANSION + 1, 0), place):
        for end in range(place + 1, min(start + _LONGEST_EXPANSION, len(text)) + 1):
            if text[start:end] in _sources(form):
                yield start, end


def _clusters(word: str, form: Form) -> list[str]:
    """Cut a word into parts that are spelt independently, such as a letter with its accents."""
    cuts = [
        place
        for place in range(1, len(word))
        if not unicodedata.combining(word[place]) and not any(_spans_across(word, place, form))
    ]
    return [word[start:end] for start, end in pairwise([0, *cuts, len(word)])]


@lru_cache(maxsize=4096)
def _cluster_pattern(cluster: str, form: Form) -> str:
    """Match a cluster with its accents in any order that means the same."""
    end = len(cluster)
    while end and unicodedata.combining(cluster[end - 1]):
        end -= 1
    orders = {cluster}
    if len(cluster) - end <= _MOST_ACCENTS:
        orders = {cluster[:end] + "".join(accents) for accents in permutations(cluster[end:])}
    same = sorted(order for order in orders if decompose(order) == cluster)
    return either([_ordered_pattern(order, form) for order in same])


def _ordered_pattern(text: str, form: Form) -> str:
    """Match the characters whose expansions, one after another, are this text."""
    if len(text) <= 1:
        return either([re.escape(text), *_sources(form).get(text, "")])
    middle = len(text) // 2
    options = [_ordered_pattern(text[:middle], form) + _ordered_pattern(text[middle:], form)]
    if len(text) <= _LONGEST_RUN:
        for start, end in _spans_across(text, middle, form):
            before, after = _ordered_pattern(text[:start], form), _ordered_pattern(text[end:], form)
            options += [before + source + after for source in _sources(form)[text[start:end]]]
    return either(options)
