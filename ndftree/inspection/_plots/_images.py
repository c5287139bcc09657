"""Pictures of what a segmenter does to an image or a volume."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import entr, expit

from ..._image import labeller_of
from ..._image._input._pictures import Picture, read_picture
from ..._image._input._spacing import SPACING, Spacing, choose_spacing
from ..._image._predict._labelling import Region
from ..._utils._parameters import NONE, check_parameters, integer, number
from ..._utils._sequences import index_labels, read_mask
from ..._utils._threads import count_threads
from ..._utils._typing import Array
from ..._utils._windows import Window, crossings, tiles
from .._inputs import BoxFeatures
from .._model import segmenter_view
from .._node import Node, get_node
from ._sections import Sections
from ._style import LEGEND_BESIDE, Axes, ClassNames, axes_or_new, class_colours, class_labels

_MOST_LEGEND_ENTRIES = 24
# Those of the classes' colours that show on black, on white and on a pink stain.
_OBJECT_COLOURS = [0, 1, 2, 5, 6, 8]
_OBJECT_TINT = 0.25


def plot_overlay(
    image: Any,
    labels: Any,
    *,
    classes: Any = None,
    class_names: ClassNames = None,
    ignore_label: int | None = None,
    alpha: float = 0.6,
    spatial_ndim: int = 2,
    spacing: Sequence[float] | None = None,
    pixel: Sequence[int] | None = None,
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
    spatial_ndim, spacing
        As for the segmenter. A volume is drawn as three slices at right angles.
    pixel : (slice, row, column), default=None
        Where the three slices cross, by default in the centre.
    """
    from matplotlib.patches import Patch

    check_parameters(
        {"alpha": alpha, "spatial_ndim": spatial_ndim, "spacing": spacing},
        {"alpha": [number(0, 1)], "spatial_ndim": [integer(2, 3)], "spacing": [NONE, SPACING]},
    )
    picture, mask = read_picture([image], 0, spatial_ndim), read_mask([labels], 0, spatial_ndim)
    if mask.shape != picture.shape:
        raise ValueError(f"The image has shape {picture.shape}, but the labels {mask.shape}.")
    sections = Sections(picture.shape, choose_spacing(spacing, image, spatial_ndim), pixel)
    masks = sections.read(lambda window: mask[window.slices])
    present, codes = index_labels(
        np.concatenate([section.ravel() for section in masks]), "The mask"
    )
    is_used = np.array([value != ignore_label for value in present.tolist()])
    known = [] if classes is None else np.asarray(classes).tolist()
    known += [value for value in present[is_used].tolist() if value not in known]
    colours = np.zeros((len(present), 3))
    colours[is_used] = class_colours(len(known))[list(map(known.index, present[is_used].tolist()))]
    blends = []
    for shown, section in zip(sections.colours(picture), masks, strict=True):
        places, grey = np.searchsorted(present, section), shown.mean(axis=2, keepdims=True)
        opacity = (alpha * is_used)[places][..., None]
        blend = np.where(opacity > 0, grey, shown) * (1 - opacity) + colours[places] * opacity
        blends.append(blend.clip(0, 1))
    ax, _ = sections.show(ax, blends, interpolation="nearest")

    largest = np.argsort(-np.bincount(codes) * is_used, kind="stable")
    listed = np.sort(largest[: min(is_used.sum(), _MOST_LEGEND_ENTRIES)])
    patches = [Patch(facecolor=colour, edgecolor="0.3") for colour in colours[listed]]
    ax.legend(patches, class_labels(present[listed], class_names), **LEGEND_BESIDE)
    return ax


def draw_objects(
    image: Any,
    objects: Any,
    spacing: Sequence[float],
    ignore_label: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Outline and tint numbered objects over their image."""
    from skimage.segmentation import find_boundaries

    ndim = len(spacing)
    picture, mask = read_picture([image], 0, ndim), read_mask([objects], 0, ndim)
    sections = Sections(picture.shape, choose_spacing(spacing, image, ndim))
    colours, blends = class_colours(max(_OBJECT_COLOURS) + 1)[_OBJECT_COLOURS], []
    photos = sections.colours(picture)
    # A dim image is brightened, or an object that was missed would not show.
    white = max(np.quantile(photo, 0.999) for photo in photos) or 1
    panels = sections.read(lambda window: mask[window.slices])
    for photo, panel in zip(photos, panels, strict=True):
        shown, numbers = (photo / white).clip(0, 1), panel.astype(np.int64)
        opacity = np.where(find_boundaries(numbers, mode="inner"), 1, _OBJECT_TINT)
        opacity = (opacity * (numbers != 0) * (numbers != ignore_label))[..., None]
        blends.append(shown * (1 - opacity) + colours[numbers % len(colours)] * opacity)
    return sections.show(ax, blends, interpolation="nearest")[0]


def plot_uncertainty(
    model: Any, image: Any, *, pixel: Sequence[int] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the entropy of a segmenter's class probabilities at each pixel.

    Of a volume, only the three slices through `pixel` are predicted.
    """
    bank = segmenter_view(model).cascade.filter_bank
    picture = bank.accept([image], 0, model.check_scale)
    stated = Spacing.stated_by(picture.pixels) if picture.model_shape else None
    sections = Sections(picture.shape, stated or bank.spacing, pixel)

    def bits(window: Window) -> Array:
        (shares,) = labeller_of(model).fill([Region(picture, window)], None)
        return entr(shares).sum(axis=-1) / np.log(2)

    most = np.log2(max(len(model.classes_), 2))
    ax, heat = sections.show(ax, sections.read(bits), cmap="magma", vmin=0, vmax=most)
    ax.figure.colorbar(heat, ax=ax, label="entropy, bits", shrink=0.8)
    ax.set_title("Uncertainty")
    return ax


def unit_activations(model: Any, picture: Picture, window: Window, node: Node) -> Array:
    """Return a channel for each unit of a network's first hidden layer, and one for its output."""
    boxes = node._view.feature_meaning
    assert isinstance(boxes, BoxFeatures)
    n_threads = count_threads(model.n_jobs)
    n_hidden = len(node.biases[0]) if len(node.biases) > 1 else 0
    planes = np.empty((*window.shape, n_hidden + 1), np.float32)
    for part in tiles(window.shape, (256,) * picture.ndim):
        tile = part.moved(window.start)
        pyramid, _ = boxes.cascade.prepare(boxes.number, boxes.stage, picture, tile, n_threads)
        source = pyramid.source(crossings(list(map(np.arange, *tile))), n_threads)
        signals = [source.read(node._features, np.arange(source.n_samples))]
        for matrix, biases in zip(node.weights, node.biases, strict=True):
            signals.append(expit(signals[-1] @ matrix.T + biases))
        units = np.hstack([signals[1][:, :n_hidden], signals[-1]])
        planes[part.slices] = units.reshape(*tile.shape, -1)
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
    bank = segmenter_view(model).cascade.filter_bank
    split = get_node(model, node, tree=tree)
    if split.kind != "network":
        raise ValueError(f"Node {node} is a {split.kind}, and has no units to draw.")
    picture = bank.accept([image], 0, model.check_scale).resampled()
    sections = Sections(picture.shape, bank.spacing)
    planes = sections.read(lambda window: unit_activations(model, picture, window, split))
    strengths = np.abs(split.weights[1]).sum(axis=0) if len(split.weights) > 1 else np.empty(0)
    units = np.sort(np.argsort(-strengths, kind="stable")[:max_units])
    titles = {**{f"unit {u}": u for u in units}, "output (high goes left)": -1}
    panels = {"image": sections.colours(picture)}
    panels |= {title: [plane[..., u] for plane in planes] for title, u in titles.items()}

    n_columns = min(len(panels), 5 if len(panels) % 5 == 0 else 4)
    n_rows = math.ceil(len(panels) / n_columns)
    scale = min(1 / sections.width, 2 / sections.height)
    aspect = max(scale * sections.height, 0.2)
    ax = axes_or_new(ax, 2.4 * n_columns + 1, n_rows * (2.4 * aspect + 0.3))
    for place, (title, panel) in enumerate(panels.items()):
        x, y = 1.04 * (place % n_columns), (aspect + 0.14) * (place // n_columns)
        heat = sections.draw(ax, panel, (x, y), scale, cmap="cividis", vmin=0, vmax=1)
        ax.text(x + 0.5, y - 0.02, title, ha="center", va="bottom", fontsize=9)
    ax.set(xlim=(0, 1.04 * n_columns), ylim=(n_rows * (aspect + 0.14) - 0.14, -0.12))
    ax.set_axis_off()
    ax.figure.colorbar(heat, ax=ax, label="activation", shrink=0.8, fraction=0.03)
    return ax
