"""One HTML page that shows a model."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from html import escape
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

from ..._utils._atomic import open_atomically
from ..._utils._sequences import as_sequence
from ..._utils._typing import PathLike
from ...metrics import SegmentationScores
from .._description import describe
from .._export import export_text
from .._model import ImageView, Models, ModelView, TableView, by_name, grown_view, lacks_grown_trees
from .._plots import _boxes as on_boxes
from .._plots import _images as on_images
from .._plots._style import ClassNames, html_figure
from .._plots._summaries import (
    draw_confusion,
    draw_errors,
    draw_learning_curves,
    plot_importances,
    plot_leaf_statistics,
)
from .._plots._trees import plot_network, plot_tree
from .._scores import count_confusions, paired_numbers
from .._text import html_table, printable
from ._columns import column_sections

_MOST_DRAWN_OUTPUTS = 6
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
    view = None if lacks_grown_trees(model) else grown_view(model)
    estimator, has_images = view.estimator if view else model, isinstance(view, ImageView)
    image = as_sequence(X, "X")[0] if has_images and X is not None else None
    parts = [describe(estimator)._repr_html_()]
    if y is not None:
        parts.append("<h2>On the test data</h2>")
        if is_regressor(estimator):
            parts += _errors(model, X, y)
        else:
            parts += _mistakes(estimator, X, y, class_names, has_images)
    if image is not None:
        parts += _example(model, image, None if y is None else as_sequence(y, "y")[0], class_names)
    parts += _learning(estimator)
    if view:
        parts += _attention(view)
        if X is not None and isinstance(view, TableView):
            parts += column_sections(view, X, y, class_names)
        parts += [*_first_tree(view, image), *_leaves(view, others)]
    heading = escape(printable(title or type(model).__name__))
    with open_atomically(path) as file:
        file.write(_PAGE.format(title=heading, body="\n".join(parts)).encode())


def _score_table(count: str, figures: list[dict[str, str]]) -> str:
    """`figures` has each output's scores by their names."""
    if len(figures) == 1:
        return html_table([count, ""], list(figures[0].items()), "right")
    rows = [[f"output {k}", *own.values()] for k, own in enumerate(figures)]
    return html_table([count, *figures[0]], rows, "right")


def _of_output(output: int, n_outputs: int) -> str:
    return f"Output {output}. " * (n_outputs > 1)


def _mistakes(model: Any, X: Any, y: Any, names: ClassNames, has_images: bool) -> Iterator[str]:
    each = [SegmentationScores(*own) for own in count_confusions(model, X, y)]
    figures = [
        {
            "accuracy": f"{scores.global_accuracy:.2%}",
            "mean accuracy of a class": f"{scores.class_average:.2%}",
        }
        for scores in each
    ]
    if has_images:
        figures[0]["mean Jaccard"] = f"{each[0].jaccard:.2%}"
    count = f"{each[0].confusion.sum():,} {'pixels' if has_images else 'rows'}"
    yield _score_table(count, figures)
    for k, scores in enumerate(each[:_MOST_DRAWN_OUTPUTS]):
        draw = partial(draw_confusion, scores.classes, scores.confusion, names, None)
        caption = "Each row shows what a true class was predicted as."
        yield html_figure(draw, _of_output(k, len(each)) + caption)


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
            for own, share in zip(figures, is_inside.mean(axis=0), strict=True):
                own["within the 90% interval"] = f"{share:.1%}"
    yield _score_table(f"{len(truth):,} rows", figures)
    for k, pair in enumerate(pairs[:_MOST_DRAWN_OUTPUTS]):
        caption = "A row on the dashed line was predicted exactly."
        yield html_figure(partial(draw_errors, *pair), _of_output(k, len(pairs)) + caption)


def _example(model: Any, image: Any, mask: Any, names: ClassNames) -> Iterator[str]:
    style = {"classes": model.classes_, "class_names": names, "spacing": model.spacing_}
    overlay = partial(on_images.plot_overlay, image, spatial_ndim=len(model.spacing_), **style)
    yield "<h2>The first image</h2>"
    yield html_figure(partial(overlay, model.predict([image])[0]), "The predicted labels.")
    if mask is not None:
        yield html_figure(
            partial(overlay, mask, ignore_label=model.ignore_label), "The true labels."
        )
    yield html_figure(
        partial(on_images.plot_uncertainty, model, image), "Bright pixels are uncertain."
    )


def _learning(model: Any) -> Iterator[str]:
    if any(map(len, getattr(model, "train_score_", []))):  # a compressed model has no curves
        caption = "Each bag has its own lines."
        if any(map(len, model.validation_score_)):
            caption += " It then went back to its best round."
        yield "<h2>How it learned</h2>"
        yield html_figure(partial(draw_learning_curves, model), caption)


def _leaves(view: ModelView, others: Models | None) -> Iterator[str]:
    if not (view.member.leaves_predict or others):
        return
    models = {"this model": view.estimator} | (by_name(others) if others else {})
    caption = view.outputs().spread_caption
    yield "<h2>Leaves</h2>"
    yield html_figure(partial(plot_leaf_statistics, models), caption)


def _attention(view: ModelView) -> Iterator[str]:
    caption = view.outputs().gain_caption
    yield "<h2>What the model reads</h2>"
    yield html_figure(partial(plot_importances, view.estimator), caption)
    if isinstance(view, ImageView):
        draw = partial(on_boxes.plot_offset_importances, view.estimator)
        yield html_figure(draw, "The same gain, spread over each box's area.")


def _first_tree(view: ModelView, image: Any) -> Iterator[str]:
    model, tree = view.estimator, view.trees[0]
    yield "<h2>The first tree</h2>"
    yield html_figure(
        partial(plot_tree, model), "Blue nodes are networks, and orange ones thresholds."
    )
    outline = escape(export_text(model, max_depth=6))
    yield f"<details><summary>Six levels as text</summary><pre>{outline}</pre></details>"
    splits = tree.splits
    if not splits.is_network.any():
        return
    order = np.lexsort((tree.n_samples[splits.nodes], splits.widths[:, 1] > 0, splits.is_network))
    node = int(splits.nodes[order[-1]])
    yield f"<h2>Inside its node {node}</h2>"
    yield html_figure(partial(plot_network, model, node), "A wider line is a larger weight.")
    if isinstance(view, ImageView):
        boxes = partial(on_boxes.plot_boxes, model, node, image=image)
        yield html_figure(boxes, "Each box is named by its strongest channel.")
    if image is not None:
        units = partial(on_images.plot_hidden_units, model, image, node)
        yield html_figure(units, "What the node's units respond to.")
