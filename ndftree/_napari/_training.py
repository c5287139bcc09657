"""What to train on, and the two models that a stroke leads to: a quick draft, and the final one."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ndftree import NeuralDecisionForestSegmenter

from .._utils._typing import Array
from ._examples import Channels, Example, Strokes

# Without a limit of its own, the segmenter takes thin strokes that touch for blended edges.
_MOST_CLASSES = 100
_SPACING_TOLERANCE = 0.1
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
    image: Channels
    spacing: tuple[float, ...]
    strokes: Strokes


@dataclass(frozen=True)
class TrainingSet:
    """All that a model depends on, so that equal sets need no second fit."""

    painted: tuple[Painted, ...] = ()
    backbone: str | None = None

    @classmethod
    def read(cls, examples: Iterable[Example], backbone: str | None) -> "TrainingSet":
        every = (Painted(own.image, own.spacing, Strokes.read(own.labels)) for own in examples)
        return cls(tuple(own for own in every if own.strokes.classes), backbone)

    @property
    def n_classes(self) -> int:
        return len({label for own in self.painted for label in own.strokes.classes})

    def fit(self, check: Callable[[], None]) -> NeuralDecisionForestSegmenter:
        first = self.painted[0]
        for other in self.painted:
            if not np.allclose(other.spacing, first.spacing, _SPACING_TOLERANCE, 0):
                warnings.warn(
                    f"{other.image.name!r} has the spacing {other.spacing}, but the model keeps "
                    f"that of {first.image.name!r}, {first.spacing}. Images are not resampled.",
                    stacklevel=1,
                )
        return self._fit(check, {})

    def fit_draft(
        self, earlier: NeuralDecisionForestSegmenter | None, check: Callable[[], None]
    ) -> NeuralDecisionForestSegmenter:
        """The search for a radius takes most of a fit, so an earlier model's choice is reused."""
        ndim = len(self.painted[0].spacing)
        radius, use_position = _FIRST_RADIUS[ndim], False
        if earlier is not None and len(earlier.spacing_) == ndim:
            radius, use_position = earlier.radius_, "row" in earlier.channels_
        return self._fit(check, {**_DRAFT, "radius": radius, "use_position": use_position})

    def _fit(
        self, check: Callable[[], None], parameters: dict[str, Any]
    ) -> NeuralDecisionForestSegmenter:
        spacing = self.painted[0].spacing
        for own in self.painted:
            _check_axes(own.image, len(spacing))
        if self.backbone:
            parameters = {**parameters, "backbone": self.backbone}
        model = NeuralDecisionForestSegmenter(
            spatial_ndim=len(spacing),
            spacing=spacing,
            ignore_label=0,
            max_classes=_MOST_CLASSES,
            random_state=0,
            **parameters,
        )
        names = [own.image.name for own in self.painted]
        images = NamedSequence([own.image for own in self.painted], names, check)
        masks = NamedSequence([own.strokes.to_array() for own in self.painted], names, check)
        return model.fit(images, masks)


def _check_axes(image: Channels, ndim: int) -> None:
    if len(image.spatial_shape) != ndim:
        raise ValueError(
            f"{image.name!r} has {len(image.spatial_shape)} axes of space, but the model has "
            f"{ndim}. One model cannot take both flat images and volumes."
        )


def predict(
    model: NeuralDecisionForestSegmenter, image: Channels, region: tuple[slice, ...]
) -> tuple[Array, Array]:
    """Return the labels, and one minus the lead of the likeliest class over the next."""
    _check_axes(image, len(model.spacing_))
    (probabilities,) = model.predict_proba(NamedSequence([image], [image.name]), region=region)
    first, second = np.zeros((2, *probabilities.shape[:-1]), np.float32)
    for plane in np.moveaxis(probabilities, -1, 0):  # faster than a sort of each pixel's classes
        np.maximum(second, np.minimum(first, plane), out=second)
        np.maximum(first, plane, out=first)
    return model.classes_[probabilities.argmax(axis=-1)], 1 - (first - second)
