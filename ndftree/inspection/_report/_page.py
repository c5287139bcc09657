"""One HTML page that answers a reader's questions about a model, in order."""

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._image._objects._borders import CLASS_NAMES
from ..._input._targets import read_weights
from ..._utils._atomic import open_atomically
from ..._utils._sequences import as_sequence
from ..._utils._typing import PathLike
from .._model import (
    ImageView,
    Models,
    ModelView,
    TableView,
    any_view,
    has_instances,
    has_tables,
    refuse_pixel_weights,
)
from .._plots._boxes import plot_offset_importances
from .._plots._images import draw_objects, plot_overlay, plot_uncertainty
from .._plots._style import ClassNames, html_figure, own_figures
from .._plots._summaries import draw_confusion, plot_importances
from .._scorecard import Scorecard
from .._scores import ClassOutcomes, pair_outcomes, predict_for_scores
from .._text import counted, html_table, printable
from ._columns import column_sections, shuffled_importances
from ._failures import failure_sections
from ._quality import score_plots, score_table
from ._structure import image_structure, table_structure
from ._words import word_sections

_QUESTIONS = "How good is it?", "What drives it?", "Where does it fail?", "How is it built?"
# The pieces of HTML that answer each question.
_Answers = tuple[list[str], list[str], list[str], list[str]]
_MOST_DRAWN_OUTPUTS = 6
_NO_TARGETS = "<p>To score the model, give the report data and targets that it has not seen.</p>"
_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="generator" content="ndftree">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff; }}
main {{ max-width: 72rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word; }}
h2 {{ margin-top: 2.5rem; border-bottom: 1px solid #ccc; }}
nav a {{ margin-right: 1.5rem; }}
p {{ max-width: 48rem; }}
.scores td:last-child {{ text-align: left !important; color: #555; }}
table {{ display: block; overflow-x: auto; border-collapse: collapse; margin-bottom: 1rem; }}
th, td {{ padding: 0.15rem 1.5rem 0.15rem 0; border-bottom: 1px solid #eee; }}
figure {{ display: inline-block; margin: 0 1rem 1rem 0; max-width: 100%; vertical-align: top; }}
figcaption {{ color: #555; font-size: 0.9em; width: 0; min-width: 100%; }}
img {{ max-width: 100%; }}
pre {{ overflow-x: auto; font-size: 12px; }}
</style>
</head>
<body><main>
<h1>{title}</h1>
{body}
</main></body>
</html>
"""


@dataclass(frozen=True)
class ReportData:
    """The rows and targets, or the images and masks, that a report shows a model on."""

    X: Any = None
    y: Any = None
    weights: Any = None
    # What is known of whether the model has seen them.
    origin: str = "If the model was fitted on any of them, the scores flatter it."


def write_report(
    model: Any,
    path: PathLike,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: ArrayLike | None = None,
    others: Models | None = None,
    class_names: ClassNames = None,
    title: str | None = None,
) -> None:
    """Write one HTML file on how good a model is, what drives it, where it fails and its trees.

    The page needs no network and no script.

    Parameters
    ----------
    model : a fitted tree, forest, boosted model or segmenter
        A soft forest's report has only its scores, its mistakes and its figures.
    path : str or path
    X, y : default=None
        Rows and targets, or images and masks, that the model was not fitted on. The scores and the
        mistakes need both. A sample of the rows shows how the columns move the predictions. A
        segmenter's plots use the first image.
    sample_weight : array-like of shape (n_samples,), default=None
        The weights of a table's rows, in the scores and the importances.
    others : dict of names and models, default=None
        Further models for the plot of the leaves.
    class_names : dict, default=None
        A name for each label, for the tables and plots.
    title : str, default=None
    """
    if X is None and y is not None:
        raise ValueError("y was given without X.")
    if y is None and sample_weight is not None:
        raise ValueError("sample_weight was given without y.")
    write_page(model, path, ReportData(X, y, sample_weight), class_names, title, others)


def write_page(
    model: Any,
    path: PathLike,
    data: ReportData,
    names: ClassNames,
    title: str | None,
    others: Models | None = None,
) -> None:
    view = any_view(model)
    with own_figures():
        if isinstance(view, TableView):
            answers = _table_answers(view, data, names, others)
        else:
            assert isinstance(view, ImageView)
            answers = _image_answers(view, data, names, others)
    links, parts = [], []
    for number, (question, answer) in enumerate(zip(_QUESTIONS, answers, strict=True)):
        if answer:
            links.append(f'<a href="#part{number}">{question}</a>')
            parts += [f'<h2 id="part{number}">{question}</h2>', *answer]
    body = "\n".join([f"<nav>{' '.join(links)}</nav>", *parts])
    heading = escape(printable(title or type(model).__name__))
    with open_atomically(path) as file:
        file.write(_PAGE.format(title=heading, body=body).encode())


def _table_answers(
    view: TableView, data: ReportData, names: ClassNames, others: Models | None
) -> _Answers:
    model, quality, drivers, failures = view.estimator, [_NO_TARGETS], list[str](), list[str]()
    table, positive = None if data.X is None else view.read(data.X), None
    if table is not None and data.y is not None:
        outputs = pair_outcomes(model, predict_for_scores(model, data.X), data.y, data.weights)
        weights = read_weights(data.weights, table.shape[0])
        if has_tables(model):
            drivers += shuffled_importances(view, table, data.y, weights)
        table = table.take(np.flatnonzero(weights))
        rows = counted(table.shape[0], "row" if data.weights is None else "weighted row")
        quality = [f"<p>On {rows}. {escape(data.origin)}</p>"]
        for number, outcomes in enumerate(outputs):
            card = Scorecard(outcomes, names)
            heading = [f"<h3>Output {number}</h3>"] if len(outputs) > 1 else []
            quality += [*heading, *score_table(card)]
            if number < _MOST_DRAWN_OUTPUTS:
                quality += score_plots(card)
                failures += [*heading, *failure_sections(view, card, table)]
        positive = outputs[0].positive if isinstance(outputs[0], ClassOutcomes) else None
    if has_tables(model):
        drivers.append(_split_importances(view))
        if table is not None:
            drivers += column_sections(view, table, positive, names)
        drivers += word_sections(view, names)
    return quality, drivers, failures, list(table_structure(view, others))


def _image_answers(
    view: ImageView, data: ReportData, names: ClassNames, others: Models | None
) -> _Answers:
    refuse_pixel_weights(data.weights)
    model, quality, failures = view.estimator, [_NO_TARGETS], []
    image = None if data.X is None else as_sequence(data.X, "X")[0]
    if has_instances(model):
        names = names or CLASS_NAMES
    if data.y is not None:
        scores = model._scores(data.X, data.y)
        if has_instances(model):
            found = model._object_scores(data.X, data.y)
            extent = counted(found.n_true, "object")
            figures = {"object F1": found.f1, "count error": found.count_error}
        else:
            extent = counted(scores.confusion.sum(), "pixel")
            figures = {
                "accuracy": scores.global_accuracy,
                "class average": scores.class_average,
                "mean Jaccard": scores.jaccard,
            }
        rows = [[title, f"{value:.2%}"] for title, value in figures.items()]
        quality = [
            f"<p>On {extent}. {escape(data.origin)}</p>",
            html_table(["", "model"], rows, "right"),
        ]
        ax = draw_confusion(scores.classes, scores.confusion, names, None)
        failures = [html_figure(ax, "Each row shows what a true class was predicted as.")]
    if image is not None:
        mask = None if data.y is None else as_sequence(data.y, "y")[0]
        if has_instances(model):
            quality += _example_objects(model, image, mask)
        else:
            quality += _example(model, image, mask, names)
        caption = "Bright pixels of the first image are uncertain."
        failures.append(html_figure(plot_uncertainty(model, image), caption))
    drivers = [
        _split_importances(view),
        html_figure(plot_offset_importances(model), "The same gain, spread over each box's area."),
    ]
    return quality, drivers, failures, list(image_structure(view, image, others))


def _example(model: Any, image: Any, mask: Any, names: ClassNames) -> Iterator[str]:
    style = {"classes": model.classes_, "class_names": names, "spacing": model.spacing_}
    style["spatial_ndim"] = len(model.spacing_)
    ax = plot_overlay(image, model.predict([image])[0], **style)
    yield html_figure(ax, "The first image's predicted labels.")
    if mask is not None:
        ax = plot_overlay(image, mask, ignore_label=model.ignore_label, **style)
        yield html_figure(ax, "Its true labels.")


def _example_objects(model: Any, image: Any, mask: Any) -> Iterator[str]:
    ax = draw_objects(image, model.predict_objects([image])[0], model.spacing_)
    yield html_figure(ax, "The first image's predicted objects.")
    if mask is not None:
        ax = draw_objects(image, mask, model.spacing_, model.ignore_label)
        yield html_figure(ax, "Its true objects.")


def _split_importances(view: ModelView) -> str:
    ax = plot_importances(view.estimator, max_bars=12 if isinstance(view, TableView) else 20)
    ax.set_title(ax.get_title().replace("Importance", "Importance in training"))
    return html_figure(ax, view.leaf_meaning().gain_caption)
