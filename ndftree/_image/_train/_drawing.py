"""Draws training pixels from the masks, by class."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from ..._input._targets import share_out
from ..._utils._sequences import Computed, name_of, read_mask
from ..._utils._typing import Array
from ..._utils._windows import describe_mismatch
from .._input._geometry import check_same_place
from .._input._intensities import Intensities
from .._input._pictures import Picture, read_picture
from .._input._resampling import ResampledMask
from .._input._spacing import Spacing
from ._class_counts import ClassCounts


def class_shares(totals: Array, balance: float) -> Array:
    """Return each class's share of the training weight. A balance of 1 makes them equal."""
    shares = np.where(totals > 0, totals.astype(np.float64) ** (1 - balance), 0)
    return shares / shares.sum()


class Drawn(NamedTuple):
    """Pixels drawn from one patch, which are the training samples from `start` on."""

    image: int
    picture: Picture
    places: Array
    labels: Array
    start: int

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + len(self.labels))


def read_pair(
    images: Sequence[Any], masks: Sequence[Any], index: int, spacing: Spacing
) -> tuple[Picture, Any]:
    """Return a picture that has yet to be resampled, and its mask at the model's pixel size."""
    picture, mask = read_picture(images, index, spacing.ndim), read_mask(masks, index, spacing.ndim)
    name = name_of(masks, index, "mask")
    if picture.shape != mask.shape:
        message = describe_mismatch(picture.name, picture.shape, name, mask.shape)
        if picture.pixels.shape[1:] == mask.shape:
            message += f" Its shape is {picture.pixels.shape}, and channels go last."
        raise ValueError(message)
    check_same_place(picture.pixels, mask, f"{picture.name} and {name}")
    picture = picture.measured_against(spacing)
    return picture, ResampledMask(mask, picture.model_shape) if picture.model_shape else mask


def masks_on_grid(images: Sequence[Any], masks: Sequence[Any], spacing: Spacing) -> Sequence[Any]:
    """Return the masks at the model's pixel size. Only their images know their own."""
    if not spacing.is_known:
        return masks
    resampled: Any = Computed(lambda index: read_pair(images, masks, index, spacing)[1], len(masks))
    resampled.names = getattr(masks, "names", None)
    return resampled


class _AmendedMask:
    """A mask in which some pixels have other labels."""

    def __init__(self, mask: Array, places: Array, labels: Array) -> None:
        self._mask, self._places, self._labels = mask, places, labels
        self.shape, self.ndim, self.dtype = mask.shape, mask.ndim, mask.dtype

    def __getitem__(self, spans: tuple[slice, ...]) -> Array:
        block = np.array(self._mask[spans])
        starts, _, steps = np.transpose(list(map(slice.indices, spans, self.shape)))
        places, rests = np.divmod(self._places - starts, steps)
        is_within = ((places >= 0) & (places < block.shape) & (rests == 0)).all(axis=1)
        block[*places[is_within].T] = self._labels[is_within]
        return block


@dataclass(frozen=True)
class TrainingImages:
    """The labelled images, and how pixels are drawn from them."""

    images: Sequence[Any]
    masks: Sequence[Any]
    intensities: Intensities
    spacing: Spacing
    counted: ClassCounts
    check_scale: bool
    class_balance: float
    rng: np.random.Generator
    n_threads: int
    # Labels beyond the masks' own. A row has an image, a place, and the position of a class.
    added: Array | None = None
    # Each takes a pass over a whole image.
    _value_ranges: dict[int, Any] = field(default_factory=dict)

    def load(self, index: int) -> tuple[Picture, Any]:
        """Return an image and its mask, both at the model's pixel size."""
        picture, mask = read_pair(self.images, self.masks, index, self.spacing)
        if index not in self._value_ranges:
            windows = [] if picture.model_shape else self.counted.windows_to_sample(index)
            accepted = self.intensities.accept(picture, self.check_scale, windows)
            self._value_ranges[index] = accepted.value_range
        if self.added is not None:
            rows = self.added[self.added[:, 0] == index]
            mask = _AmendedMask(mask, rows[:, 1:-1], self.counted.classes[rows[:, -1]])
        return replace(picture, value_range=self._value_ranges[index]).resampled(), mask

    def draw_quotas(self, n_pixels: int) -> Array:
        """Return how many pixels of each class to take from each patch."""
        totals = self.counted.totals
        shares, quotas = class_shares(totals, self.class_balance), totals.copy()
        # What a small class cannot supply goes to the larger ones.
        for c in sorted(np.flatnonzero(totals), key=lambda c: totals[c]):
            quotas[c] = min(totals[c], max(1, round(n_pixels * shares[c] / shares.sum())))
            n_pixels -= int(quotas[c])
            shares[c] = 0
        return share_out(quotas, self.counted.counts, self.rng)

    def draw(self, quotas: Array) -> Iterator[Callable[[], Drawn]]:
        """Load each image once, and yield a job for each of its patches that draws the pixels."""
        starts = np.concatenate([[0], np.cumsum(quotas.sum(axis=1))])
        seed, patches = int(self.rng.integers(2**31)), self.counted.patches
        for index, numbers in groupby(range(len(patches)), lambda number: patches[number].image):
            picture, mask = self.load(index)
            if type(picture.pixels) is np.ndarray and not isinstance(self.images, list | tuple):
                # The next image may be decoded into the same array.
                picture = replace(picture, pixels=picture.pixels.copy())
            for number in filter(lambda number: quotas[number].any(), numbers):
                labels = np.array(mask[patches[number].window.slices])
                yield partial(
                    self._draw, number, picture, labels, quotas[number], starts[number], seed
                )

    def _draw(
        self, number: int, picture: Picture, mask: Array, quota: Array, start: int, seed: int
    ) -> Drawn:
        patch, chosen = self.counted.patches[number], []
        rng = np.random.default_rng([seed, number])
        for c in np.flatnonzero(quota):
            places = np.flatnonzero(mask == self.counted.classes[c])
            if len(places) != self.counted.counts[number, c]:
                name = name_of(self.masks, patch.image, "Mask")
                raise ValueError(f"{name} changed during the fit.")
            chosen.append(np.sort(rng.choice(places, quota[c], replace=False)))
        places = np.array(np.unravel_index(np.concatenate(chosen), mask.shape))
        places += np.transpose([patch.window.start])
        picture = replace(picture, lighting=patch.lighting)
        if patch.is_mirrored:
            picture = picture.mirrored()
            places[-1] = picture.shape[-1] - 1 - places[-1]
        labels = np.repeat(np.arange(len(quota)), quota)
        return Drawn(patch.image, picture, places, labels, start)
