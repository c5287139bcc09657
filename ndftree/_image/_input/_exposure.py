"""Brings an image back to the exposure of the training images, if that is all that differs.

An image's grey levels also move with what it shows: an empty field is dark, and is not
underexposed. So a few simple changes are tried, and one is made only if it brings *all* the levels
back into their training ranges.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ..._format._state import State, get_array, require
from ..._utils._typing import Array
from ._levels import HIGH, LOW, MIDDLE, GreyLevels

# An image is empty if its contrast, counted in grains, is this many times below the training one.
_EMPTY_RATIO = 3
# But a camera's noise does not dim with the light, and a contrast of so many grains is not noise.
_GRAINS_OF_CLEAR_CONTRAST = 25
# Normal noise spans about 7 grains.
MOST_GRAINS_OF_NOISE = 10
# Of the training images' grain, in a field of mere noise.
_MOST_NOISE = 1.25
# Things stand on a dark field if the median lies within this share of the contrast from the black.
_DARK_FIELD_SHARE = 0.25
# A few images show less than the whole range, so it is widened by this share on each side.
_MARGIN = 0.1
# A misfit is in units of the training contrast. A change comes in gradually between these two,
_MISFITS_TO_CHANGE = 0.05, 0.2
# and goes out again as the share of the misfit that it leaves rises between these.
_SHARES_LEFT = 0.35, 0.6
# The channels of colour images bear a slight gain, and scenes differ by as much. In logarithms.
_GAINS_TO_CHANGE_COLOURS = 0.14, 0.24
# One very bright thing, such as an implant, must not outweigh the levels that are in place.
_MOST_MISFIT_OF_LEVEL = 0.5
_SLIGHT_HARM = 0.1
# What a plain gain is taken to leave at least, and any other change, which fits more by chance.
_HANDICAPS = 0.04, 0.15
# From the least training level at -1, through the usual one, to the greatest at 1.
_PLACES_IN_RANGE = 0, -0.25, 0.25, -0.5, 0.5, -0.75, 0.75
# Only a gain may be any size, since it keeps the levels' ratios.
_MOST_STRETCHES = {LOW: 4, HIGH: 2.5}
_SATURATED_SHARE = 0.95
_MOST_NEGATIVE_SHARE = 0.2
_LEAST_MISFIT_TO_REFUSE, _MOST_SHARE_TO_REFUSE = 0.5, 0.2


class Change(NamedTuple):
    """A value v becomes ``v * gain + shift``."""

    gain: Array
    shift: Array


@dataclass(frozen=True)
class Exposure:
    """The levels of the training images. Each array has a last axis of channels."""

    # A row for each level.
    least: Array
    usual: Array
    most: Array
    # The usual grain, and the greatest share of an image's contrast that its grain was.
    grain: Array
    graininess: Array

    @classmethod
    def of(cls, images: Sequence[GreyLevels]) -> Self:
        greys, grains = map(np.array, zip(*images, strict=True))
        shares = np.array(list(map(_graininess, images)))
        is_used = shares <= _EMPTY_RATIO * np.quantile(shares, 0.25, axis=0, method="lower")
        greys = np.where(is_used[:, None], greys, np.nan)
        least, most = np.nanmin(greys, axis=0), np.nanmax(greys, axis=0)
        margins = _MARGIN * (most - least)
        return cls(
            least - margins,
            np.nanmedian(greys, axis=0),
            most + margins,
            np.nanmedian(np.where(is_used, grains, np.nan), axis=0),
            np.max(shares * is_used, axis=0),
        )

    @property
    def contrast(self) -> Array:
        return self.usual[HIGH] - self.usual[LOW]

    @property
    def _has_dark_field(self) -> Array:
        return self.usual[MIDDLE] - self.usual[LOW] < _DARK_FIELD_SHARE * self.contrast

    def is_empty(self, levels: GreyLevels) -> Array:
        """Mark the channels that show little but noise, where the training images showed more."""
        return _graininess(levels) > _EMPTY_RATIO * self.graininess

    def match(self, levels: GreyLevels, ceiling: float) -> Change | None:
        """Return the change that restores the exposure. No value can pass `ceiling`."""
        greys = levels.greys
        # A bright level there tells nothing: a white sky reaches it at any exposure.
        is_saturated = greys >= _SATURATED_SHARE * ceiling
        is_saturated[[LOW, MIDDLE]] = False
        if change := self._quieten(levels):
            return change
        is_clear = levels.contrast > _GRAINS_OF_CLEAR_CONTRAST * levels.grain
        is_open = (is_clear | ~self.is_empty(levels)) & (self.contrast > 0)
        by_level = self._misfits(greys, is_saturated)
        before = by_level.sum(axis=0) * is_open
        if before.max() <= _MISFITS_TO_CHANGE[0]:
            return None
        exposures, others = list(self._propose_exposures(greys)), list(self._propose_others(greys))
        changes = exposures + others
        moved = (greys * gain + shift for gain, shift in changes)
        left = np.array([self._misfits(each, is_saturated) for each in moved])
        # A level that was in place speaks against the change, so real harm to it counts twice.
        afters = (left + np.maximum(left - by_level - _SLIGHT_HARM, 0)).sum(axis=1)
        afters += np.repeat(_HANDICAPS, [len(exposures), len(others)])[:, None]
        afters *= is_open

        # One change for all channels keeps the colours, so each has its own only if that fails.
        best = afters.sum(axis=1).argmin()
        gain, shift = changes[best]
        strength = _strength(before.mean(keepdims=True), afters[best].mean(keepdims=True))
        if len(before) == 3:
            strength *= np.interp(np.abs(np.log(gain)).max(), _GAINS_TO_CHANGE_COLOURS, [0, 1])
        elif strength < 1:
            choices, channels = afters.argmin(axis=0), np.arange(len(before))
            gain, shift = np.array(changes)[choices, :, channels].T
            strength = _strength(before, afters.min(axis=0))
        if not strength.any():
            return None
        strength = strength * (is_open | (np.ptp(gain) == 0))
        return Change(1 + strength * (gain - 1), strength * shift)

    def is_rescaled(self, levels: GreyLevels) -> bool:
        """Whether the levels are far from the training ones, by just a gain or a shift."""
        greys, never = levels.greys, np.zeros(levels.greys.shape, bool)
        gain = _ratio(self.contrast, levels.contrast)
        tried = greys * gain, greys + self.usual[LOW] - greys[LOW]
        after = min(self._misfits(each, never).sum(axis=0).mean() for each in tried)
        before = self._misfits(greys, never).sum(axis=0).mean()
        is_far = before > _LEAST_MISFIT_TO_REFUSE and not self.is_empty(levels).any()
        return bool(is_far and after < _MOST_SHARE_TO_REFUSE * before)

    def _quieten(self, levels: GreyLevels) -> Change | None:
        """Make a field of mere noise as quiet as the training ones, so it shows no objects."""
        middle = levels.greys[MIDDLE]
        is_noise = self.is_empty(levels) & (levels.contrast < MOST_GRAINS_OF_NOISE * levels.grain)
        is_dark = middle - self.most[MIDDLE] < _DARK_FIELD_SHARE * self.contrast
        gain = np.minimum(_ratio(_MOST_NOISE * self.grain, levels.grain), 1)
        if not (is_noise & is_dark & self._has_dark_field).all() or (gain == 1).all():
            return None
        return Change(gain, middle.clip(self.least[MIDDLE], self.most[MIDDLE]) - gain * middle)

    def _propose_exposures(self, greys: Array) -> Iterator[Change]:
        """Yield gains for all channels alike, starting with that to the usual level."""
        zeros = np.zeros(greys.shape[1])
        # Where the high level is saturated, a lower one must measure the gain.
        for level in HIGH, MIDDLE:
            ends = [each[level].sum() for each in (self.least, self.usual, self.most)]
            for target in np.interp(_PLACES_IN_RANGE, [-1, 0, 1], ends):
                yield Change(_ratio(target + zeros, greys[level].sum() + zeros), zeros)

    def _propose_others(self, greys: Array) -> Iterator[Change]:
        # Another lamp, or another exposure in each channel.
        yield Change(_ratio(self.usual[HIGH], greys[HIGH]), np.zeros(greys.shape[1]))
        # A camera's offset keeps the black where it is, and a stronger stain keeps the white.
        wanted = _ratio(self.contrast, greys[HIGH] - greys[LOW])
        for level, most in _MOST_STRETCHES.items():
            stretch = np.where(np.maximum(wanted, 1 / wanted) <= most, wanted, 1)
            yield Change(stretch, greys[level] * (1 - stretch))
            if level == LOW and self._has_dark_field.all():  # stray light lifts such a field
                yield Change(stretch, self.usual[LOW] - greys[LOW] * stretch)
            if level == HIGH and greys.shape[1] == 3:  # a stain may also tint the background
                yield Change(stretch, self.usual[HIGH] - greys[HIGH] * stretch)

    def _misfits(self, greys: Array, is_saturated: Array) -> Array:
        """Return how far each level of each channel lies outside its range."""
        distances = np.abs(greys - greys.clip(self.least, self.most)) * ~is_saturated
        distances = np.minimum(distances, _MOST_MISFIT_OF_LEVEL * self.contrast)
        return _ratio(distances, self.contrast, 0)

    def pack(self) -> State:
        return dict(vars(self))

    @classmethod
    def unpack(cls, state: State, n_channels: int) -> Self:
        ranges = [
            get_array(state, k, np.float64, 4, n_channels) for k in ("least", "usual", "most")
        ]
        grains = [get_array(state, k, np.float64, n_channels) for k in ("grain", "graininess")]
        are_ordered = (np.diff(ranges, axis=0) >= 0).all()
        require(are_ordered and np.min(grains) >= 0, "its levels are invalid")
        return cls(*ranges, *grains)


def is_signed(lows: Array, contrast: Array) -> bool:
    """Whether low levels lie so far below 0 that they are no light, but measurements."""
    return bool((lows < -_MOST_NEGATIVE_SHARE * contrast).any())


def _strength(before: Array, after: Array) -> Array:
    is_needed = np.interp(before, _MISFITS_TO_CHANGE, [0, 1])
    return is_needed * np.interp(_ratio(after, before, 0), _SHARES_LEFT, [1, 0])


def _graininess(levels: GreyLevels) -> Array:
    """Return each channel's grain over its contrast, or 1 for a constant channel."""
    return _ratio(levels.grain, levels.contrast)


def _ratio(above: Array, below: Array, otherwise: float = 1) -> Array:
    """Divide where both are positive."""
    out = np.full(above.shape, otherwise, float)
    return np.divide(above, below, out, where=(above > 0) & (below > 0))
