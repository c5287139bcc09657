"""What to train on, and the two models that a stroke leads to: a quick draft, and the final one."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ndftree import NeuralDecisionForestSegmenter
from ndftree.metrics import measure_objects

from .._utils._typing import Array
from ._examples import ChannelStack, Frame, LiveExample, Strokes
from ._regions import Region

# Without a limit of its own, the segmenter takes thin strokes that touch for blended edges.
MOST_CLASSES = 100
_FIRST_RADIUS = {2: 16, 3: 8}
# None of these is left to grow with the painted area, so neither does a draft's time.
_DRAFT = {
    "n_estimators": 12,
    "n_boxes": 32,
    "topology": "perceptron",
    "max_pixels": 3000,
    "grid_step": 4,
    "n_stages": 1,
    "max_features": 16,
    "min_samples_split": 8,
    "weight_price": 5.0,
    "lighting_jitter": 0,
}


class NamedSequence:
    """Names its items in the segmenter's errors. A fit stops when `check` raises."""

    def __init__(
        self, items: Sequence[Any], names: Sequence[str], check: Callable[[], None] = lambda: None
    ) -> None:
        self._items, self._check = items, check
        self.names = [repr(name) for name in names]

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> Any:
        self._check()
        return self._items[index]


class Painted(NamedTuple):
    image: ChannelStack
    strokes: Strokes

    def pairs(self) -> list[tuple[Frame, Array]]:
        """Return each frame that has strokes, and its mask."""
        mask = self.strokes.to_array()
        frames = (Frame(self.image, index) for index in range(self.image.n_frames))
        return [(frame, mask[frame.key]) for frame in frames if mask[frame.key].any()]


@dataclass(frozen=True)
class StrokeSet:
    """All that a model depends on, so that equal sets need no second fit."""

    painted: tuple[Painted, ...] = ()
    backbone: str | None = None

    @classmethod
    def read(cls, examples: Iterable[LiveExample], backbone: str | None) -> "StrokeSet":
        every = (Painted(example.image, Strokes.read(example.labels)) for example in examples)
        painted = [entry for entry in every if entry.strokes.classes]
        # The model takes the pixel size of its first image, so that should state one.
        painted.sort(key=lambda entry: entry.image.spacing is None)
        return cls(tuple(painted), backbone)

    @property
    def classes(self) -> list[int]:
        return sorted({label for entry in self.painted for label in entry.strokes.classes})

    def fit_draft(
        self, earlier: NeuralDecisionForestSegmenter | None, check: Callable[[], None]
    ) -> NeuralDecisionForestSegmenter:
        """Fit a quick model. It takes an earlier one's radius, whose search is most of a fit."""
        ndim = self.painted[0].image.n_space_axes
        radius, use_position = _FIRST_RADIUS[ndim], False
        if earlier is not None and len(earlier.spacing_) == ndim:
            radius, use_position = earlier.radius_, "row" in earlier.channels_
        return self.fit(check, **_DRAFT, radius=radius, use_position=use_position)

    def fit(self, check: Callable[[], None], **parameters: Any) -> NeuralDecisionForestSegmenter:
        ndim = self.painted[0].image.n_space_axes
        for entry in self.painted:
            _check_axes(entry.image, ndim)
        if self.backbone:
            parameters["backbone"] = self.backbone
        model = NeuralDecisionForestSegmenter(
            spatial_ndim=ndim,
            ignore_label=0,
            max_classes=MOST_CLASSES,
            random_state=0,
            **parameters,
        )
        pairs = [pair for entry in self.painted for pair in entry.pairs()]
        images, masks = zip(*pairs, strict=True)
        names = [image.name for image in images]
        return model.fit(NamedSequence(images, names, check), NamedSequence(masks, names, check))


def _check_axes(image: ChannelStack, ndim: int) -> None:
    if image.n_space_axes != ndim:
        raise ValueError(
            f"{image.name!r} has {image.n_space_axes} axes of space, but the model has "
            f"{ndim}. One model cannot take both flat images and volumes."
        )


def predict(
    model: NeuralDecisionForestSegmenter, image: ChannelStack, region: Region, shaded: int | None
) -> dict[str, Array]:
    """Return a region of each result layer, with the probability of the class `shaded`."""
    _check_axes(image, len(model.spacing_))
    part = Frame(image, region[0].start)
    space = region[-image.n_space_axes :]
    (probabilities,) = model.predict_proba(NamedSequence([part], [part.name]), region=space)
    first, second = np.zeros((2, *probabilities.shape[:-1]), np.float32)
    for plane in np.moveaxis(probabilities, -1, 0):  # faster than a sort of each pixel's classes
        np.maximum(second, np.minimum(first, plane), out=second)
        np.maximum(first, plane, out=first)
    labels, classes = model.classes_[probabilities.argmax(axis=-1)], model.classes_.tolist()
    if classes[0] >= 0 and classes[-1] <= 255:
        labels = labels.astype(np.uint8)  # napari draws bytes the fastest
    values = {"prediction": labels, "uncertainty": 1 - (first - second)}
    if shaded in classes:
        values["probability"] = probabilities[..., classes.index(shaded)]
    return values


def find_objects(
    model: NeuralDecisionForestSegmenter, frame: Frame, label: int
) -> tuple[Array, dict[str, Array]]:
    """Return a frame's numbered objects of one class, and their measurements."""
    images = NamedSequence([frame], [frame.name])
    # A model that has learned from numbered objects has only one kind of them.
    (objects,) = model.predict_objects(images, None if model.instances else label)
    columns = measure_objects(objects, frame)
    is_in_pixels = frame.spacing is None or set(frame.spacing) == {1}
    unit = frame.unit or ("pixel" if is_in_pixels else "")
    return objects, columns | {"unit": np.full(len(columns["object"]), unit, object)}
