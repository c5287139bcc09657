"""Pictures of a tree and of a node's network."""

from typing import Any

import numpy as np

from .._export import FILLS, branch_name, walk
from .._node import Node, get_node
from .._text import some_of
from ._style import BLUE, ORANGE, Axes, axes_or_new, label

_MOST_ROWS = 128
_MOST_LEVELS = 24
_MOST_SIGNALS = 24
_MOST_LETTERS = 56
_INCHES_PER_LETTER = 0.085


def plot_tree(
    model: Any, *, tree: int = 0, node: int = 0, max_depth: int | None = 3, ax: Axes | None = None
) -> Axes:
    """Draw the top of a tree from left to right. A line's width shows its share of the samples.

    The parameters are those of `export_text`. To look deeper, start from the number of a node at
    the right edge.
    """
    top = get_node(model, node, tree=tree)
    walked = list(walk(top, max_depth))
    tips = [shown.number for shown, _, is_cut in walked if is_cut or shown.kind == "leaf"]
    n_levels = 1 + max(shown.depth for shown, _, _ in walked) - top.depth
    if len(tips) > _MOST_ROWS or n_levels > _MOST_LEVELS:
        raise ValueError(
            f"{len(walked):,} nodes on {n_levels:,} levels are too many to read in one picture. "
            "Lower max_depth, or use export_text."
        )
    captions = {shown.number: _caption(shown, is_cut) for shown, _, is_cut in walked}
    longest = max(len(line) for caption in captions.values() for line in caption.splitlines())
    ax = axes_or_new(ax, max(3, _INCHES_PER_LETTER * longest) * n_levels, 0.85 * len(tips) + 0.5)
    heights = {number: float(row) for row, number in enumerate(tips)}
    for shown, parent, _ in reversed(walked):
        if parent:
            heights[parent.number] = heights.get(parent.number, 0) + heights[shown.number] / 2

    for shown, parent, is_cut in walked:
        x, y = shown.depth - top.depth, heights[shown.number]
        if parent:
            width = 0.6 + 7 * shown.n_samples / max(top.n_samples, 1)
            ax.plot([x - 1, x - 1, x], [heights[parent.number], y, y], color="0.7", linewidth=width)
            shift = 7, (6 if y < heights[parent.number] else -12)
            branch = branch_name(shown, parent)
            ax.annotate(branch, (x - 1, y), shift, textcoords="offset points", fontsize=8)
        fill = "white" if is_cut else FILLS[shown.kind]
        box = {"boxstyle": "round,pad=0.35", "facecolor": fill, "edgecolor": "0.4"}
        ax.text(x, y, captions[shown.number], ha="center", va="center", fontsize=9, bbox=box)
    ax.set(xlim=(-0.5, n_levels - 0.5), ylim=(len(tips) - 0.5, -0.5))
    ax.set_axis_off()
    return ax


def _caption(node: Node, is_cut: bool) -> str:
    lines = [f"#{node.number}: {node.n_samples:,} samples"]
    if is_cut:
        lines.append(f"{node._n_nodes_below():,} more nodes")
    elif node.kind == "network":
        names = [node.inputs[i] for i in np.argsort(-node.influence, kind="stable")]
        has_room = not node.boxes and len(some_of(names, 2)) <= _MOST_LETTERS
        lines += [f"network {node._shape()}", some_of(names, 2 if has_room else 1)]
    elif node.kind == "threshold":
        lines.append(node.rule)
    lines = [label(line, _MOST_LETTERS) for line in lines]
    return "\n".join([*lines, label(node._prediction(10), None)])


def plot_network(model: Any, node: int = 0, *, tree: int = 0, ax: Axes | None = None) -> Axes:
    """Draw a node's network, as in the paper's Fig. 2.

    Blue lines are positive weights and orange ones negative, and a line's width is the weight's
    size within its layer. Of a wide layer, only the 24 strongest inputs or units are drawn.
    """
    from matplotlib.collections import LineCollection

    split = get_node(model, node, tree=tree)
    if split.kind != "network":
        raise ValueError(f"Node {node} is a {split.kind}, and has no network to draw.")
    # Weights on encoded inputs are not comparable, so the first layer is shown by influence.
    first, *later = split.weights
    matrices = [first * split.influence / np.maximum(np.abs(first).sum(axis=0), 1e-30), *later]
    kept = [np.argsort(-np.abs(m).sum(axis=0), kind="stable")[:_MOST_SIGNALS] for m in matrices]
    kept.append(np.zeros(1, int))
    most = max(map(len, kept))
    ax = axes_or_new(ax, 6.5 + 1.5 * len(matrices), max(3, 0.24 * most + 1))
    heights = [(np.arange(len(signals)) + 0.5) / len(signals) for signals in kept]
    for depth, matrix in enumerate(matrices):
        matrix = matrix[kept[depth + 1]][:, kept[depth]]
        units, signals = np.nonzero(matrix)
        sizes = np.abs(matrix[units, signals]) / (np.abs(matrix).max() or 1)
        ends = zip(heights[depth][signals], heights[depth + 1][units], strict=True)
        lines = LineCollection(
            [[(depth, start), (depth + 1, end)] for start, end in ends],
            colors=np.where(matrix[units, signals] > 0, BLUE, ORANGE).tolist(),
            linewidths=0.1 + 3 * sizes**2,
            alpha=0.75,
        )
        ax.add_collection(lines)
    for depth, places in enumerate(heights):
        ax.scatter([depth] * len(places), places, 70, "white", edgecolors="0.2", zorder=3)

    left, right = split._children()
    ax.set_yticks(heights[0], [label(split.inputs[i], 48) for i in kept[0]], fontsize=8)
    outcome = [
        f"{side}: {child.n_samples:,} samples\n{label(child._prediction(10), None)}"
        for side, child in (("high, to the left", left), ("low, to the right", right))
    ]
    ax.text(len(matrices) + 0.08, 0.5, "\n\n".join(outcome), va="center", fontsize=9)
    ax.set(xlim=(-0.05, 1.5 * len(matrices)), ylim=(1, 0), xticks=[])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    part = ", strongest part" if max(m.shape[1] for m in matrices) > most else ""
    title = f"Node {node}: network {split._shape()}{part} (blue positive, orange negative)"
    ax.set_title(title, fontsize=10)
    return ax
