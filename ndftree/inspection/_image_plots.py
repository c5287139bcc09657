"""Pictures of what a segmenter does to an image."""

from collections import defaultdict
from typing import Any

import numpy as np
from scipy.special import entr, expit

from .._image._pictures import read_picture, robust_range, without_no_data
from .._utils._parameters import check_parameters, integer, number
from .._utils._sequences import index_labels, read_mask, tiles
from .._utils._threads import count_threads
from .._utils._typing import Array
from ._importances import offset_importances
from ._inputs import ImageInputs
from ._model import segmenter_view
from ._node import Node, get_node
from ._style import Axes, ClassNames, axes_or_new, class_colours, class_labels, label
from ._text import some_of

_MOST_LEGEND_ENTRIES = 24
_MOST_BOXES = 10
_OFFSET_AXES = {"xlabel": "columns from the pixel", "ylabel": "rows from the pixel"}


def for_display(image: Any) -> Array:
    """Return an image as RGB from 0 to 1. Any other number of channels is averaged to grey."""
    picture = read_picture([image], 0)
    values = np.atleast_3d(np.asarray(picture.pixels)).astype(np.float64)
    is_colour = picture.n_channels == 3 or picture.looks_like_opaque_rgba()
    values = values[..., :3] if is_colour else values.mean(axis=2, keepdims=True).repeat(3, axis=2)
    if picture.pixel_type == "uint8":
        return values / 255
    low, high = robust_range(without_no_data(np.nan_to_num(values[::4, ::4]).reshape(-1, 1)))
    return np.nan_to_num((values - low) / (high - low)).clip(0, 1)


def _image_axes(ax: Axes | None, shape: tuple[int, ...]) -> Axes:
    ax = axes_or_new(ax, 7.5, float(np.clip(6 * shape[0] / shape[1], 2, 9)) + 0.4)
    ax.set(xticks=[], yticks=[])
    return ax


def plot_overlay(
    image: Any,
    labels: Any,
    *,
    classes: Any = None,
    class_names: ClassNames = None,
    ignore_label: int | None = None,
    alpha: float = 0.6,
    ax: Axes | None = None,
) -> Axes:
    """Draw labels in colour over their image, with a legend.

    Parameters
    ----------
    image, labels : array
        One image, and a true or predicted mask.
    classes : array, default=None
        All labels, such as a model's ``classes_``, so that each has one colour in every picture.
    class_names : dict, default=None
        A name for each label.
    ignore_label : int, default=None
        A label that is left clear.
    alpha : float, default=0.6
        The colours' opacity.
    """
    from matplotlib.patches import Patch

    check_parameters({"alpha": alpha}, {"alpha": [number(0, 1)]})
    shown, mask = for_display(image), read_mask([labels], 0)
    if mask.shape != shown.shape[:2]:
        raise ValueError(f"The image has shape {shown.shape[:2]}, but the labels {mask.shape}.")
    present, codes = index_labels(mask, "The mask")
    is_used = np.array([value != ignore_label for value in present.tolist()])
    known = [] if classes is None else np.asarray(classes).tolist()
    known += [value for value in present[is_used].tolist() if value not in known]
    colours = np.zeros((len(present), 3))
    colours[is_used] = class_colours(len(known))[list(map(known.index, present[is_used].tolist()))]
    opacity = (alpha * is_used)[codes][..., None]
    grey = shown.mean(axis=2, keepdims=True)
    ax = _image_axes(ax, shown.shape)
    blend = np.where(opacity > 0, grey, shown) * (1 - opacity) + colours[codes] * opacity
    ax.imshow(blend.clip(0, 1), interpolation="nearest")

    largest = np.argsort(-np.bincount(codes.ravel()) * is_used, kind="stable")
    listed = np.sort(largest[: min(is_used.sum(), _MOST_LEGEND_ENTRIES)])
    patches = [Patch(facecolor=colour, edgecolor="0.3") for colour in colours[listed]]
    names = class_labels(present[listed], class_names)
    ax.legend(patches, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def plot_uncertainty(model: Any, image: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the entropy of a segmenter's class probabilities at each pixel."""
    n_classes = len(segmenter_view(model).classes)
    bits = entr(model.predict_proba([image])[0]).sum(axis=2) / np.log(2)
    ax = _image_axes(ax, bits.shape)
    heat = ax.imshow(bits, cmap="magma", vmin=0, vmax=np.log2(max(n_classes, 2)))
    ax.figure.colorbar(heat, ax=ax, label="entropy, bits", shrink=0.8)
    ax.set_title("Uncertainty")
    return ax


def unit_activations(model: Any, image: Any, node: Node) -> Array:
    """Return a plane for each unit of a network's first hidden layer, and one for its output."""
    inputs, picture = node._view.inputs, read_picture([image], 0)
    assert isinstance(inputs, ImageInputs)
    cascade, n_threads = inputs.cascade, count_threads(model.n_jobs)
    cascade.filter_bank.intensities.check(picture, model.check_scale)
    n_hidden = len(node.biases[0]) if len(node.biases) > 1 else 0
    planes = np.empty((n_hidden + 1, *picture.shape), np.float32)
    for tile in tiles(picture.shape, 256):
        integral = cascade.integral(inputs.number, inputs.stage, picture, tile, n_threads)
        rows, columns = np.mgrid[tile.slices].reshape(2, -1)
        source = integral.source(inputs.stage, rows, columns, n_threads)
        signals = [source.read(node._features, np.arange(len(rows)))]
        for matrix, biases in zip(node.weights, node.biases, strict=True):
            signals.append(expit(signals[-1] @ matrix.T + biases))
        units = np.hstack([signals[1][:, :n_hidden], signals[-1]])
        planes[:, *tile.slices] = units.T.reshape(-1, *tile.shape)
    return planes


def plot_hidden_units(
    model: Any,
    image: Any,
    node: int = 0,
    *,
    tree: int = 0,
    max_units: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """Draw heat maps of a node's units over an image, as in the paper's Fig. 1.

    The panels are the image, the strongest units of the first hidden layer, and the output. Every
    pixel is shown, whether or not it would reach the node.
    """
    check_parameters({"max_units": max_units}, {"max_units": [integer(0)]})
    own = get_node(segmenter_view(model).estimator, node, tree=tree)
    if own.kind != "network":
        raise ValueError(f"Node {node} is a {own.kind}, and has no units to draw.")
    planes = unit_activations(model, image, own)
    strengths = np.abs(own.weights[1]).sum(axis=0) if len(planes) > 1 else np.empty(0)
    units = np.sort(np.argsort(-strengths, kind="stable")[:max_units])
    panels = {"image": for_display(image), **{f"unit {u}": planes[u] for u in units}}
    panels["output (high goes left)"] = planes[-1]

    n_columns = min(len(panels), 5 if len(panels) % 5 == 0 else 4)
    n_rows, (height, width) = -(-len(panels) // n_columns), planes.shape[1:]
    aspect = float(np.clip(height / width, 0.2, 2))
    ax = axes_or_new(ax, 2.4 * n_columns + 1, n_rows * (2.4 * aspect + 0.3))
    for place, (title, panel) in enumerate(panels.items()):
        x, y = 1.04 * (place % n_columns), (aspect + 0.14) * (place // n_columns)
        heat = ax.imshow(panel, cmap="cividis", vmin=0, vmax=1, extent=(x, x + 1, y + aspect, y))
        ax.text(x + 0.5, y - 0.02, title, ha="center", va="bottom", fontsize=9)
    ax.set(xlim=(0, 1.04 * n_columns), ylim=(n_rows * (aspect + 0.14) - 0.14, -0.12))
    ax.set_axis_off()
    ax.figure.colorbar(heat, ax=ax, label="activation", shrink=0.8, fraction=0.03)
    return ax


def plot_boxes(
    model: Any,
    node: int = 0,
    *,
    tree: int = 0,
    image: Any = None,
    pixel: tuple[int, int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the boxes whose means a node reads, as in the paper's Fig. 4.

    With an `image`, they are drawn around its `pixel` (row, column), by default the centre. Of
    more than ten boxes, the strongest are drawn.
    """
    from matplotlib.patches import Rectangle
    from matplotlib.patheffects import withStroke

    own = get_node(segmenter_view(model).estimator, node, tree=tree)
    if own.kind == "leaf":
        raise ValueError(f"Node {node} is a leaf, and reads no boxes.")
    inputs, channels = own._view.inputs, defaultdict(list)
    for i in np.argsort(-own.influence, kind="stable"):
        channels[own.boxes[i]].append(inputs.sources[inputs.feature_sources[own._features[i]]])
    boxes = list(channels)[:_MOST_BOXES]
    ax = axes_or_new(ax, 8.5, 5)
    if image is not None:
        shown = for_display(image)
        height, width = shown.shape[:2]
        row, column = (height // 2, width // 2) if pixel is None else pixel
        extent = -column - 0.5, width - column - 0.5, height - row - 0.5, -row - 0.5
        ax.imshow(shown, extent=extent, alpha=0.7)
    outline = [withStroke(linewidth=3.5, foreground="0.15")]
    patches = [
        Rectangle((left - 0.5, top - 0.5), right - left, bottom - top, fill=False, color=colour)
        for (top, left, bottom, right), colour in zip(boxes, class_colours(len(boxes)), strict=True)
    ]
    for patch in patches:
        patch.set(linewidth=2, path_effects=outline)
        ax.add_patch(patch)
    ax.plot(0, 0, "+", color="white", markersize=9, path_effects=outline)
    names = [some_of([label(name, 30) for name in channels[box]], 1) for box in boxes]
    ax.legend(patches, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)
    reach = 1.15 * np.abs(boxes).max() + 3
    ax.set(xlim=(-reach, reach), ylim=(reach, -reach), aspect="equal")
    part = f"{len(boxes)} of {len(channels)} boxes" if len(boxes) < len(channels) else "Boxes"
    ax.set(**_OFFSET_AXES, title=f"{part} of node {node}")
    return ax


def plot_offset_importances(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw where around a pixel a segmenter looks: each box's importance, spread over its area."""
    from matplotlib.colors import LogNorm

    heat = offset_importances(segmenter_view(model))
    edge, top = len(heat) / 2, heat.max() or 1
    ax = axes_or_new(ax, 6, 4.8)
    shown = ax.imshow(
        heat.clip(top / 1e5), "viridis", LogNorm(top / 1e5, top), extent=(-edge, edge, edge, -edge)
    )
    ax.figure.colorbar(shown, ax=ax, label="share of the entropy removed, for each pixel")
    ax.set(**_OFFSET_AXES, title="Importance by offset")
    return ax
