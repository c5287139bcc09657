"""One HTML page that shows a model."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from html import escape
from typing import Any

import numpy as np
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

from ..._utils._atomic import open_atomically
from ..._utils._sequences import as_sequence
from ..._utils._typing import PathLike
from ...metrics import SegmentationScores
from .._description import describe
from .._export import export_text
from .._model import ImageView, Models, ModelView, TableView, any_view, by_name, has_tables
from .._plots import _summaries as summaries
from .._plots._boxes import plot_boxes, plot_offset_importances
from .._plots._images import plot_hidden_units, plot_overlay, plot_uncertainty
from .._plots._style import ClassNames, html_figure, own_figures
from .._plots._trees import plot_network, plot_tree
from .._scores import count_confusions, paired_numbers
from .._text import html_table, printable
from ._columns import column_sections
from ._words import word_sections

_MOST_DRAWN_OUTPUTS = 6
# Attributes of `SegmentationScores`, with their titles.
_ROW_SCORES = {"global_accuracy": "accuracy", "class_average": "mean accuracy of a class"}
_PIXEL_SCORES = _ROW_SCORES | {"jaccard": "mean Jaccard"}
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
main {{ max-width: 72rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }}
h2 {{ margin-top: 2.5rem; border-bottom: 1px solid #ccc; }}
table {{ border-collapse: collapse; margin-bottom: 1rem; }}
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


def write_report(
    model: Any,
    path: PathLike,
    X: Any = None,
    y: Any = None,
    *,
    others: Models | None = None,
    class_names: ClassNames = None,
    title: str | None = None,
) -> None:
    """Write one HTML file with a model's figures and plots. It needs no network and no script.

    Parameters
    ----------
    model : a fitted tree, forest, boosted model or segmenter
        A soft forest's report has only its figures and its mistakes. A boosted model's also has its
        learning curves.
    path : str or path
    X, y : default=None
        Test rows and targets, or images and masks. With both, the report shows the errors. A
        sample of the rows shows how the columns move the predictions. A segmenter's plots use the
        first image.
    others : dict of names and models, default=None
        Further models for the plot of the leaves.
    class_names : dict, default=None
        A name for each label, for overlays and the confusion matrix.
    title : str, default=None
    """
    if X is None and y is not None:
        raise ValueError("y was given without X.")
    view = any_view(model)
    parts = [describe(view.estimator)._repr_html_()]
    with own_figures():
        parts += _SECTIONS[type(view)](view, X, y, class_names, others)
    heading = escape(printable(title or type(model).__name__))
    with open_atomically(path) as file:
        file.write(_PAGE.format(title=heading, body="\n".join(parts)).encode())


def _table_sections(
    view: TableView, X: Any, y: Any, names: ClassNames, others: Models | None
) -> Iterator[str]:
    model = view.estimator
    if y is not None:
        yield "<h2>On the test data</h2>"
        if view.task.classes:
            yield from _mistakes(model, X, y, names, "rows", _ROW_SCORES)
        else:
            yield from _errors(model, X, y)
    yield from _members(view)
    yield from _learning(model)
    if has_tables(model):
        yield from _importances(view)
        yield from word_sections(view, names)
        if X is not None:
            yield from column_sections(view, X, y, names)
        yield from _first_tree(view)
        yield from _leaves(view, others)


def _image_sections(
    view: ImageView, X: Any, y: Any, names: ClassNames, others: Models | None
) -> Iterator[str]:
    model = view.estimator
    image = None if X is None else as_sequence(X, "X")[0]
    if y is not None:
        yield "<h2>On the test data</h2>"
        yield from _mistakes(model, X, y, names, "pixels", _PIXEL_SCORES)
    if image is not None:
        yield from _example(model, image, None if y is None else as_sequence(y, "y")[0], names)
    yield from _importances(view)
    yield html_figure(plot_offset_importances(model), "The same gain, spread over each box's area.")
    yield from _first_tree(view)
    if (node := _main_network(view)) is not None:
        ax = plot_boxes(model, node, image=image)
        yield html_figure(ax, "Each box is named by its strongest channel.")
        if image is not None:
            ax = plot_hidden_units(model, image, node)
            yield html_figure(ax, "What the node's units respond to.")
    yield from _leaves(view, others)


_SECTIONS: dict[type[ModelView], Callable[..., Iterator[str]]] = {
    TableView: _table_sections,
    ImageView: _image_sections,
}


def _score_table(count: str, by_output: list[dict[str, str]]) -> str:
    if len(by_output) == 1:
        return html_table([count, ""], list(by_output[0].items()), "right")
    rows = [[f"output {k}", *scores.values()] for k, scores in enumerate(by_output)]
    return html_table([count, *by_output[0]], rows, "right")


def _of_output(output: int, n_outputs: int) -> str:
    return f"Output {output}. " if n_outputs > 1 else ""


def _mistakes(
    model: Any, X: Any, y: Any, names: ClassNames, samples: str, titles: dict[str, str]
) -> Iterator[str]:
    outputs = [SegmentationScores(*confusion) for confusion in count_confusions(model, X, y)]
    figures = [
        {title: f"{getattr(scores, name):.2%}" for name, title in titles.items()}
        for scores in outputs
    ]
    yield _score_table(f"{outputs[0].confusion.sum():,} {samples}", figures)
    for k, scores in enumerate(outputs[:_MOST_DRAWN_OUTPUTS]):
        ax = summaries.draw_confusion(scores.classes, scores.confusion, names, None)
        caption = "Each row shows what a true class was predicted as."
        yield html_figure(ax, _of_output(k, len(outputs)) + caption)


def _errors(model: Any, X: Any, y: Any) -> Iterator[str]:
    truth, predicted = paired_numbers(y, model.predict(X))
    pairs = list(zip(truth.T, predicted.T, strict=True))
    figures = [
        {
            "RMSE": f"{root_mean_squared_error(*pair):.5g}",
            "MAE": f"{mean_absolute_error(*pair):.5g}",
            "R²": f"{r2_score(*pair):.4f}" if len(truth) > 1 else "undefined",
        }
        for pair in pairs
    ]
    if hasattr(model, "predict_quantiles"):
        with suppress(ValueError):  # a converted or compressed model has none
            ends = model.predict_quantiles(X, [0.05, 0.95]).reshape(*truth.shape, 2)
            is_inside = (ends[..., 0] <= truth) & (truth <= ends[..., 1])
            for scores, share in zip(figures, is_inside.mean(axis=0), strict=True):
                scores["within the 90% interval"] = f"{share:.1%}"
    yield _score_table(f"{len(truth):,} rows", figures)
    for k, pair in enumerate(pairs[:_MOST_DRAWN_OUTPUTS]):
        caption = "A row on the dashed line was predicted exactly."
        yield html_figure(summaries.draw_errors(*pair), _of_output(k, len(pairs)) + caption)


def _example(model: Any, image: Any, mask: Any, names: ClassNames) -> Iterator[str]:
    style = {"classes": model.classes_, "class_names": names, "spacing": model.spacing_}
    style["spatial_ndim"] = len(model.spacing_)
    yield "<h2>The first image</h2>"
    ax = plot_overlay(image, model.predict([image])[0], **style)
    yield html_figure(ax, "The predicted labels.")
    if mask is not None:
        ax = plot_overlay(image, mask, ignore_label=model.ignore_label, **style)
        yield html_figure(ax, "The true labels.")
    yield html_figure(plot_uncertainty(model, image), "Bright pixels are uncertain.")


def _members(view: TableView) -> Iterator[str]:
    if len(view.model.candidates) > 1 and view.model.importances is None:
        rows = [
            [name, f"{loss:.4g}", f"{weight:.0%}"] for name, loss, weight in view.model.candidates
        ]
        yield "<h2>Its members</h2>"
        yield html_table(["member", "loss on held-out rows", "weight"], rows, "right")


def _learning(model: Any) -> Iterator[str]:
    if any(map(len, getattr(model, "train_score_", []))):  # a compressed model has no curves
        caption = "Each bag has its own lines."
        if any(map(len, model.validation_score_)):
            caption += " It then went back to its best round."
        yield "<h2>How it learned</h2>"
        yield html_figure(summaries.draw_learning_curves(model), caption)


def _leaves(view: ModelView, others: Models | None) -> Iterator[str]:
    if view.member.leaves_predict or others:
        models = {"this model": view.estimator} | (by_name(others) if others else {})
        yield "<h2>Leaves</h2>"
        ax = summaries.plot_leaf_statistics(models)
        yield html_figure(ax, view.leaf_meaning().spread_caption)


def _importances(view: ModelView) -> Iterator[str]:
    yield "<h2>What the model reads</h2>"
    yield html_figure(summaries.plot_importances(view.estimator), view.leaf_meaning().gain_caption)


def _first_tree(view: ModelView) -> Iterator[str]:
    model = view.estimator
    yield "<h2>The first tree</h2>"
    yield html_figure(plot_tree(model), "Blue nodes are networks, and orange ones thresholds.")
    outline = escape(export_text(model, max_depth=6))
    yield f"<details><summary>Six levels as text</summary><pre>{outline}</pre></details>"
    if (node := _main_network(view)) is not None:
        yield f"<h2>Inside its node {node}</h2>"
        yield html_figure(plot_network(model, node), "A wider line is a larger weight.")


def _main_network(view: ModelView) -> int | None:
    """Return the first tree's network with most samples, preferring one with hidden layers."""
    tree = view.trees[0]
    splits = tree.splits
    order = np.lexsort((tree.n_samples[splits.nodes], splits.widths[:, 1] > 0, splits.is_network))
    return int(splits.nodes[order[-1]]) if splits.is_network.any() else None
