"""Chooses from the training images how a model treats the brightness of new ones.

Each class should look the same in every image. If it does so only once the images are scaled by
their own values, the model normalises. If it does so only as they are, it keeps their values.
Otherwise it corrects the images that are exposed unlike all the training ones.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._utils._typing import Array
from ..._utils._windows import Window
from .._input._exposure import Exposure, is_signed
from .._input._intensities import Intensities, fit_scale
from .._input._levels import LOW, GreyLevels
from .._input._pictures import Picture

_LEAST_PIXELS, _LEAST_IMAGES = 16, 3
# A treatment is chosen if it halves the other's confusion, which must be at least this.
_LEAST_CONFUSION, _LEAST_IMPROVEMENT = 0.3, 2
# Images whose contrasts lie further apart share no scale.
_MOST_CONTRAST_RATIO = 8
_MOST_CHANNELS = 16


class Brightness(NamedTuple):
    """What one training image shows."""

    name: str
    sample: Array
    levels: GreyLevels
    # The values that normalising would turn into 0 and 1.
    black: Array
    white: Array
    # A row for each class with its median in each channel, or with NaN.
    medians: Array


def fit_intensities(
    pairs: Iterable[tuple[Picture, Array, Sequence[Window]]],
    classes: Array,
    parameters: Mapping[str, Any],
) -> Intensities:
    """Learn the scale from some pictures, each with its mask and the windows of its labels."""
    studies: list[Brightness] = []
    for picture, mask, windows in pairs:
        if not studies:
            count = 3 if picture.looks_like_opaque_rgba(windows) else picture.n_channels
            kind = Intensities(picture.pixel_type, np.zeros(count), np.ones(count))
        kind.check_channels(picture, windows)
        studies.append(_study(kind, picture, mask, windows, classes))

    exposure, normalizes = Exposure.of([study.levels for study in studies]), parameters["normalize"]
    # Features that the user computed, and spectra, have no exposure that a few levels could show.
    are_features = parameters["channels"] == "raw" or kind.n_channels > _MOST_CHANNELS
    is_automatic = normalizes == "auto" and kind.pixel_type != "bool" and not are_features
    is_absolute = False
    if is_automatic:
        normalizes, is_absolute = _choose_treatment(studies, exposure)
    if normalizes and normalizes != "auto":
        exposure = Exposure.of(list(map(_normalized_levels, studies)))
        return replace(kind, pixel_type="float", normalizes=True, exposure=exposure)

    samples = {study.name: study.sample for study in studies}
    scale = fit_scale(samples, kind.pixel_type, picture.ndim, parameters["check_scale"])
    if not is_automatic:
        return scale
    if is_absolute:  # a crop may then be far smaller in its values, and on the same scale
        return replace(scale, exposure=exposure, magnitudes=())
    return replace(scale, exposure=exposure, matches_exposure=True)


def _study(
    kind: Intensities, picture: Picture, mask: Array, windows: Sequence[Window], classes: Array
) -> Brightness:
    values, labels = picture.sample_with(mask, windows)
    values = values[..., : kind.n_channels]
    medians = np.full((len(classes), kind.n_channels), np.nan)
    for row, label in zip(medians, classes.tolist(), strict=True):
        of_class = values[(labels == label) & np.isfinite(values).all(axis=-1)]
        if len(of_class) >= _LEAST_PIXELS:
            row[:] = np.median(of_class.astype(np.float64), axis=0)
    sample, pairs = picture.sample(windows)[:, : kind.n_channels], kind.sample_pairs(picture)
    black, white = kind.measure_range(pairs[0])
    return Brightness(picture.name, sample, GreyLevels.of(pairs), black, white, medians)


def _normalized_levels(study: Brightness) -> GreyLevels:
    span = study.white - study.black
    return GreyLevels((study.levels.greys - study.black) / span, study.levels.grain / span)


def _choose_treatment(studies: list[Brightness], exposure: Exposure) -> tuple[bool, bool]:
    """Return whether to normalise, and whether absolute values carry the classes."""
    studies = [study for study in studies if not exposure.is_empty(study.levels).any()] or studies
    as_given = _measure_confusion(np.array([study.medians for study in studies]))
    normalized = _measure_confusion(
        np.array([(study.medians - study.black) / (study.white - study.black) for study in studies])
    )
    if normalized > max(_LEAST_IMPROVEMENT * as_given, _LEAST_CONFUSION):
        return False, True
    contrasts = [study.levels.contrast.sum() for study in studies]
    if max(contrasts) > _MOST_CONTRAST_RATIO * min(contrasts) > 0:
        return True, False
    if is_signed(exposure.usual[LOW], exposure.contrast):
        return False, True
    return bool(as_given > max(_LEAST_IMPROVEMENT * normalized, _LEAST_CONFUSION)), False


def _measure_confusion(medians: Array) -> float:
    """Return how much a class varies from image to image, over how much the classes differ.

    `medians` has the axes image, class and channel. Too few of them give NaN.
    """
    counts = np.isfinite(medians[..., 0]).sum(axis=0)
    medians = medians[:, counts >= _LEAST_IMAGES]
    if medians.shape[1] < 2:
        return np.nan
    within = np.nanvar(medians, axis=0, ddof=1).mean(axis=0).sum()
    between = np.nanmean(medians, axis=0).var(axis=0).sum()
    return float(np.sqrt(within / between)) if between else np.nan
