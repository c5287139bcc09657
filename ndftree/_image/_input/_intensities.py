"""The kind of image that a model was fitted on, and the scale of its values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..._utils._sequences import advise_ndim
from ..._utils._typing import Array
from ..._utils._windows import Window
from ._exposure import MOST_GRAINS_OF_NOISE, Exposure, is_signed
from ._levels import LOW, MIDDLE, GreyLevels, sample_pairs
from ._pictures import Picture, is_opaque

_LEAST_PIXELS_TO_JUDGE = 256
_SCALE_RATIO = 16
# A volume is on another scale if both its middling and its high values differ by this factor.
_VOLUME_RATIO, _JUDGED_QUANTILES = 4, (0.5, 0.995)
_NORMALIZING_QUANTILES = 0.01, 0.99
_MOST_SHIFT_OF_MIDDLE = 0.25
# The usual markers of no data: the low, the huge, and a few between.
_LOW_MARKER, _HUGE_MARKER = -99, 1e20
_OTHER_MARKERS = 9999, 32767, 65535, 2**31 - 1, 2**32 - 1
# Far outside the training range, yet small enough that squares stay finite in float32.
_GREATEST_INTENSITY = 1e6
_LIMITS = -_GREATEST_INTENSITY, _GREATEST_INTENSITY
_CEILINGS = {"uint8": 255, "uint16": 65535}
_ADVICE = (
    "Bring the images to one intensity scale, or fit with normalize=True to scale each by its own "
    "values. If they do share a scale, set check_scale=False."
)


@dataclass(frozen=True)
class Intensities:
    pixel_type: str
    # For each channel, the values that become 0 and 1.
    blacks: Array
    whites: Array
    # Whether each image has a black and a white of its own instead.
    normalizes: bool = False
    # The usual sizes of a training volume's middling and high values. For images it is empty.
    magnitudes: tuple[float, ...] = ()
    # The training images' levels, after any normalising.
    exposure: Exposure | None = None
    # Whether an image at another exposure is corrected. Otherwise values have a meaning.
    matches_exposure: bool = False

    @property
    def n_channels(self) -> int:
        return len(self.blacks)

    def accept(self, picture: Picture, with_scale: bool, windows: Sequence[Window] = ()) -> Picture:
        """Check a picture, by some windows or by all of it, and return it ready to be read."""
        self.check_kind(picture, windows)
        if self.normalizes:
            return replace(picture, value_range=self._normalizing_range(picture))
        if self.exposure:
            picture = self._expose(self.exposure, picture, with_scale)
        if with_scale and self.has_scale:
            sample = picture.sample(windows)[:, : self.n_channels]
            if picture.value_range:
                black, white = picture.value_range
                shares = (sample - black) / (white - black)
                sample = shares * (self.whites - self.blacks) + self.blacks
            self.check_scale(sample, picture.name)
        return picture

    def _expose(self, exposure: Exposure, picture: Picture, with_scale: bool) -> Picture:
        """Correct a picture's exposure, or refuse values that the model cannot have seen."""
        levels = GreyLevels.of(self.sample_pairs(picture))
        if self.matches_exposure:
            # Such as CT in Hounsfield units, after training on its stored values.
            depths = levels.greys[LOW] - np.minimum(exposure.least[LOW], 0)
            is_unseen = is_signed(depths, np.maximum(levels.contrast, exposure.contrast))
        else:
            is_unseen = exposure.is_rescaled(levels)
        # A constant image may hold nothing but a marker of no data.
        if with_scale and is_unseen and levels.contrast.any():
            raise self._scale_error(picture.sample(), picture.name)
        ceiling = _CEILINGS.get(picture.pixel_type, np.inf)
        if self.matches_exposure and (change := exposure.match(levels, ceiling)):
            ends = (np.array([self.blacks, self.whites]) - change.shift) / change.gain
            return replace(picture, value_range=(ends[0], ends[1]))
        return picture

    def sample_pairs(self, picture: Picture) -> Array:
        """Return some pixels that hold data, and their neighbours."""
        pairs = sample_pairs(picture)[..., : self.n_channels]
        if picture.pixel_type in ("bool", "uint8"):
            return pairs
        is_marker = _find_no_data(pairs.reshape(-1, self.n_channels)).reshape(pairs.shape)
        is_data = ~is_marker.any(axis=(0, 2))
        return pairs[:, is_data] if is_data.any() else pairs

    def _normalizing_range(self, picture: Picture) -> tuple[Array, Array]:
        if self.exposure is None:
            return self.measure_range(picture.sample())
        pairs = self.sample_pairs(picture)
        (black, white), levels = self.measure_range(pairs[0]), GreyLevels.of(pairs)
        # Scaled by its own values, an empty field's noise would look like objects. So its noise
        # gets the size of the training images', and its background their level.
        spread = levels._replace(greys=np.array([black, black, white, white]))
        is_noise = white - black < MOST_GRAINS_OF_NOISE * levels.grain
        # Under an uneven lamp it spans more, but still has no background for objects to stand on.
        middle = (levels.greys[MIDDLE] - black) / (white - black)
        is_noise |= np.abs(middle - self.exposure.usual[MIDDLE]) > _MOST_SHIFT_OF_MIDDLE
        is_empty = (is_noise & self.exposure.is_empty(spread)) | (levels.contrast == 0)
        span = np.maximum(levels.grain / np.maximum(self.exposure.grain, 1e-3), white - black)
        quiet_black = levels.greys[MIDDLE] - span * self.exposure.usual[MIDDLE]
        return np.where(is_empty, quiet_black, black), np.where(is_empty, quiet_black + span, white)

    @property
    def has_scale(self) -> bool:
        return self.pixel_type not in ("bool", "uint8")

    def check_channels(self, picture: Picture, windows: Sequence[Window] = ()) -> None:
        count = self.n_channels
        is_rgba = count == 3 and picture.looks_like_opaque_rgba(windows)
        is_grey = (count, picture.n_channels) == (1, 3) and _is_grey(picture.sample(windows))
        if picture.n_channels != count and not (is_rgba or is_grey):
            advice = f" {advise_ndim(2)}" if picture.ndim == 2 < picture.pixels.ndim else ""
            raise ValueError(
                f"{picture.name} has {picture.n_channels} channel(s), but the model's images have "
                f"{count}. Its shape is {picture.pixels.shape}, and channels go last.{advice}"
            )

    def check_kind(self, picture: Picture, windows: Sequence[Window] = ()) -> None:
        self.check_channels(picture, windows)
        # Scans of one study come in several types, and a volume's scale is checked closely.
        takes_any = self.normalizes or (picture.ndim == 3 and self.has_scale)
        if picture.pixel_type != self.pixel_type and not takes_any:
            raise ValueError(
                f"{picture.name} holds {picture.pixels.dtype}, but the model's images hold "
                f"{self.pixel_type}. Convert it to that type and its intensity scale, or fit with "
                "normalize=True."
            )

    def measure_range(self, sample: Array) -> tuple[Array, Array]:
        """Return an image's own black and white. A blank around a scan does not count."""
        sample = sample[:, : self.n_channels] if len(sample) else np.zeros((1, self.n_channels))
        blacks, whites = np.transpose(
            [_inner_range(column) for column in without_no_data(sample).T]
        )
        return blacks, whites

    def range_of(self, picture: Picture) -> tuple[Array, Array]:
        return picture.value_range or (self.blacks, self.whites)

    def check_scale(self, sample: Array, name: str, is_whole: bool = True) -> None:
        """Refuse what looks like 0..255 beside 0..1, or 16 bits beside 8."""
        sample = sample[:, : self.n_channels]
        is_unlearned = (sample < self.blacks) | (sample > self.whites)
        sample = sample[~(_find_no_data(sample) & is_unlearned).any(axis=1)]
        if len(sample) < _LEAST_PIXELS_TO_JUDGE or sample.min() == sample.max():
            return
        top, unit = np.quantile(np.abs(sample), 0.995), _least_white(self.pixel_type)
        greatest = max(np.abs(self.blacks).max(), np.abs(self.whites).max())
        # An empty, dark frame has small values too, but little contrast. A part may be just dark.
        fills_unit = is_whole and np.abs(sample).max() <= unit and np.ptp(sample) > unit / 4
        is_unlike = top > max(unit, _SCALE_RATIO * greatest)
        is_unlike |= fills_unit and greatest > _SCALE_RATIO * unit
        if self.magnitudes and is_whole:
            found, usual = _magnitudes(sample), np.array(self.magnitudes)
            is_unlike |= (found > _VOLUME_RATIO * usual).all() or (
                usual > _VOLUME_RATIO * found
            ).all()
        if is_unlike:
            raise self._scale_error(sample, name)

    def _scale_error(self, sample: Array, name: str) -> ValueError:
        return ValueError(
            f"{name} has values from {sample.min():.4g} to {sample.max():.4g}, but those of the "
            f"training images run from {self.blacks.min():.4g} to {self.whites.max():.4g}. "
            f"{_ADVICE}"
        )

    def read(self, picture: Picture, window: Window) -> Array:
        """Return a window as float32 planes, mostly from 0 to 1. Beyond the image, edges repeat."""
        inside = window.within(picture.shape)
        values = picture.read(inside)
        if values.shape[-1] == 3 and self.n_channels == 1 and not _is_grey(values):
            raise ValueError(f"{picture.name} has 3 channels that differ, but 1 is expected.")
        is_rgba = values.shape[-1] == 4 and self.n_channels == 3
        if is_rgba and not is_opaque(values[..., 3], picture.pixel_type):
            raise ValueError(
                f"{picture.name} has 4 channels and is not opaque, but 3 are expected."
            )
        planes = np.moveaxis(values[..., : self.n_channels], -1, 0)
        if self.pixel_type == "uint8" and not picture.value_range:
            planes = np.multiply(planes, np.float32(1 / 255), dtype=np.float32, order="C")
        else:
            blacks, whites = np.reshape(self.range_of(picture), (2, -1, *(1,) * picture.ndim))
            with np.errstate(over="ignore"):
                planes = np.subtract(planes, blacks, order="C")
                planes /= whites - blacks
            limits = (0, 1) if self.pixel_type == "uint8" else _LIMITS
            planes = planes.clip(*limits).astype(np.float32)
        if picture.lighting:
            # A brighter photograph saturates.
            ceiling = 1 if self.pixel_type == "uint8" else _GREATEST_INTENSITY
            planes = picture.lighting.apply(planes).clip(-_GREATEST_INTENSITY, ceiling)
        return np.pad(planes, [(0, 0), *window.margins_around(inside)], "edge")


def _is_grey(colours: Array) -> bool:
    return bool((colours == colours[..., :1]).all())


def _inner_range(values: Array) -> tuple[float, float]:
    inner = values[values > values.min()]
    if len(inner):
        low, high = np.quantile(inner, _NORMALIZING_QUANTILES, method="nearest")
        if low < high:
            return low, high
    (low,), (high,) = robust_range(values[:, None])
    return low, high


def _magnitudes(sample: Array) -> Array:
    sizes = np.abs(sample[sample != 0])
    return np.quantile(sizes, _JUDGED_QUANTILES) if len(sizes) else np.zeros(2)


def fit_scale(
    samples: Mapping[str, Array], pixel_type: str, ndim: int, check_scale: bool
) -> Intensities:
    """Find the scale from a sample of each named picture, unmoved by a few hot pixels."""
    n_channels = next(iter(samples.values())).shape[1]
    by_size = [values for values in map(without_no_data, samples.values()) if len(values)]
    by_size.sort(key=lambda values: np.abs(values).max())
    if pixel_type == "uint8" or not by_size:
        return Intensities(pixel_type, np.zeros(n_channels), np.full(n_channels, 255.0))

    # An image on another scale would stretch the range of all, and then seem to lie within it.
    usual = by_size[len(by_size) // 2]
    has_contrast = usual.min() < usual.max()
    if check_scale and has_contrast and np.abs(usual).max() <= _least_white(pixel_type):
        for name, sample in samples.items():
            _intensities_of(usual, pixel_type).check_scale(sample, name)
    # Only beside the others does an image show that it holds nothing but markers.
    found = _intensities_of(without_no_data(np.concatenate(by_size)), pixel_type)
    if ndim == 3 and has_contrast:
        return replace(found, magnitudes=tuple(_magnitudes(usual).tolist()))
    return found


def _find_no_data(sample: Array) -> Array:
    """Mark the values such as -9999 and 3.4e38: a column's extreme, far from all its others."""
    found = np.zeros(sample.shape, bool)
    for column, marks in zip(sample.T, found.T, strict=True):
        for marker in (column.min(initial=0), column.max(initial=0)):
            if _LOW_MARKER < marker < _HUGE_MARKER and marker not in _OTHER_MARKERS:
                continue
            others = column[column != marker]
            # The white of a picture in black and white is no marker.
            if len(others) and (marker < 0 or np.ptp(others)):
                (low,), (high,) = robust_range(others[:, None])
                if max(low - marker, marker - high) > 2 * (high - low):
                    marks |= column == marker
    return found


def without_no_data(sample: Array) -> Array:
    is_data = ~_find_no_data(sample).any(axis=1)
    return sample[is_data] if is_data.any() else sample


def _least_white(pixel_type: str) -> int:
    return 1 if pixel_type == "float" else 255


def _intensities_of(sample: Array, pixel_type: str) -> Intensities:
    blacks, whites = robust_range(sample)
    # Far below the rest lie only markers of no data, which resampling may have blurred.
    low, high = np.quantile(sample, [0.1, 0.9], axis=0)
    fence = low - _SCALE_RATIO * (high - low)
    blacks = np.where((low < high) & (blacks < np.minimum(fence, 0)), fence, blacks)
    # Colours keep their proportions. Three channels on unlike scales are not colours.
    if len(blacks) == 3 and _SCALE_RATIO * (whites - blacks).min() > whites.max() - blacks.min():
        blacks, whites = np.full(3, blacks.min()), np.full(3, whites.max())
    return Intensities(pixel_type, blacks, whites)


def robust_range(sample: Array) -> tuple[Array, Array]:
    """Return each column's range without its extreme 0.2% at either end. None is empty."""
    ordered, cut = np.sort(sample, axis=0).astype(np.float64), -(-len(sample) // 500)
    low, high = ordered[min(cut, len(sample) - 1)], ordered[max(-1 - cut, -len(sample))]
    low, high = np.where(low < high, [low, high], ordered[[0, -1]])
    return low, np.where(low < high, high, low + np.maximum(np.abs(low), 1))
