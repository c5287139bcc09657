"""The part of a report that shows how a model is built."""

from collections.abc import Iterator
from html import escape
from typing import Any

import numpy as np

from .._description import describe
from .._export import export_text
from .._model import ImageView, Models, ModelView, TableView, by_name, has_tables
from .._plots import _summaries as summaries
from .._plots._boxes import plot_boxes
from .._plots._images import plot_hidden_units
from .._plots._style import html_figure
from .._plots._trees import plot_network, plot_tree
from .._text import html_table


def table_structure(view: TableView, others: Models | None) -> Iterator[str]:
    yield describe(view.estimator)._repr_html_()
    yield from _members(view)
    yield from _learning(view.estimator)
    if has_tables(view.estimator):
        yield from _first_tree(view)
        yield from _leaves(view, others)


def image_structure(view: ImageView, image: Any, others: Models | None) -> Iterator[str]:
    model = view.estimator
    yield describe(model)._repr_html_()
    yield from _first_tree(view)
    if (node := _main_network(view)) is not None:
        ax = plot_boxes(model, node, image=image)
        yield html_figure(ax, "Each box is named by its strongest channel.")
        if image is not None:
            ax = plot_hidden_units(model, image, node)
            yield html_figure(ax, "What the node's units respond to.")
    yield from _leaves(view, others)


def _members(view: TableView) -> Iterator[str]:
    if len(view.model.candidates) > 1 and view.model.importances is None:
        rows = [
            [name, f"{loss:.4g}", f"{weight:.0%}"] for name, loss, weight in view.model.candidates
        ]
        yield "<h3>Its members</h3>"
        yield html_table(["member", "loss on held-out rows", "weight"], rows, "right")


def _learning(model: Any) -> Iterator[str]:
    if any(map(len, getattr(model, "train_score_", []))):  # a compressed model has no curves
        caption = "Each bag has its own lines."
        if any(map(len, model.validation_score_)):
            caption += " It then went back to its best round."
        yield "<h3>How it learned</h3>"
        yield html_figure(summaries.draw_learning_curves(model), caption)


def _leaves(view: ModelView, others: Models | None) -> Iterator[str]:
    if view.member.leaves_predict or others:
        models = {"this model": view.estimator} | (by_name(others) if others else {})
        yield "<h3>Leaves</h3>"
        ax = summaries.plot_leaf_statistics(models)
        yield html_figure(ax, view.leaf_meaning().spread_caption)


def _first_tree(view: ModelView) -> Iterator[str]:
    model = view.estimator
    yield "<h3>The first tree</h3>"
    yield html_figure(plot_tree(model), "Blue nodes are networks, and orange ones thresholds.")
    outline = escape(export_text(model, max_depth=6))
    yield f"<details><summary>Six levels as text</summary><pre>{outline}</pre></details>"
    if (node := _main_network(view)) is not None:
        yield f"<h3>Inside its node {node}</h3>"
        yield html_figure(plot_network(model, node), "A wider line is a larger weight.")


def _main_network(view: ModelView) -> int | None:
    """Return the first tree's network with most samples, preferring one with hidden layers."""
    tree = view.trees[0]
    splits = tree.splits
    order = np.lexsort((tree.n_samples[splits.nodes], splits.widths[:, 1] > 0, splits.is_network))
    return int(splits.nodes[order[-1]]) if splits.is_network.any() else None
