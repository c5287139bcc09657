"""The part of a report that lists the words that matter most."""

from collections.abc import Iterator
from html import escape

from .._model import TableView
from .._plots._style import ClassNames, class_labels
from .._text import html_table, printable

_N_WORDS = 12
_MOST_SCORES = 20


def word_sections(view: TableView, names: ClassNames) -> Iterator[str]:
    for column, block in view.encoder.texts.items():
        subjects = _name_scores(view, block.n_scores, names)[:_MOST_SCORES]
        rows = [
            [subject, *(printable(", ".join(words)) for words in block.leading_terms(at, _N_WORDS))]
            for at, subject in enumerate(subjects)
        ]
        # The pieces of numbers, as of "17.9 kmpl", would tell a reader nothing.
        listed = "".join(words for row in rows for words in row[1:])
        if sum(map(str.isdigit, listed)) > 2 * sum(map(str.isalpha, listed)):
            continue
        yield f"<h3>The words that matter most in {escape(printable(view.titles[column]))}</h3>"
        yield html_table(["", "words that raise it", "words that lower it"], rows, "left")


def _name_scores(view: TableView, n_scores: int, names: ClassNames) -> list[str]:
    """Return what each of a text's scores stands for."""
    labels = [label for classes in view.task.classes for label in class_labels(classes, names)]
    if n_scores == 1:
        return labels[-1:] or ["the prediction"]
    return labels if len(labels) == n_scores else [f"text score {k + 1}" for k in range(n_scores)]
