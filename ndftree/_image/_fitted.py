"""Takes a fitted segmenter apart, and runs it on one image after another."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._format._files import to_bytes
from .._utils._parameters import (
    check_parameters,
)
from .._utils._threads import count_threads
from .._utils._typing import Array, PathLike
from ._cascade import Cascade
from ._model import PixelModel
from ._objects import as_border_masks, find_objects, make_room
from ._predict._checkpoint import Checkpoint, digest
from ._predict._labelling import Labeller, Region
from ._predict._outputs import check_output, read_region

if TYPE_CHECKING:
    from ._segmenter import NeuralDecisionForestSegmenter as Segmenter


def pixel_model_of(segmenter: "Segmenter") -> PixelModel:
    """Return a fitted segmenter's model, as the fit left it."""
    if not segmenter.__sklearn_is_fitted__():
        check_is_fitted(segmenter)
    return segmenter._model


def class_masks(segmenter: "Segmenter", masks: Sequence[Any]) -> Sequence[Any]:
    """Return masks that hold a fitted segmenter's classes, given those that `fit` would take."""
    model = pixel_model_of(segmenter)
    if not model.has_instances:
        return masks
    return as_border_masks(masks, segmenter.ignore_label, model.cascade.spacing)


def with_pixel_model(segmenter: "Segmenter", model: PixelModel) -> "Segmenter":
    """Return a new segmenter like this one, which holds another model."""
    other = segmenter._blank()
    if len(model.cascade.stages) != len(segmenter._model.cascade.stages):
        other.n_stages = len(model.cascade.stages)
    other._model = replace(model, classes=model.classes.copy())
    return other


def cascade_of(segmenter: "Segmenter") -> Cascade:
    """Return a fitted segmenter's stages and all that feeds them, wherever its backbone is now."""
    cascade, backbone = pixel_model_of(segmenter).cascade, segmenter.backbone
    check_parameters({"backbone": backbone}, segmenter._rules)
    return cascade.with_weights_in(backbone) if backbone and os.path.isdir(backbone) else cascade


def labeller_of(segmenter: "Segmenter") -> Labeller:
    """Return what predicts for a fitted segmenter, under its present parameters."""
    model, cascade = pixel_model_of(segmenter), cascade_of(segmenter)
    check_parameters({"n_jobs": segmenter.n_jobs}, segmenter._rules)
    step, n_threads = segmenter.grid_step_, count_threads(segmenter.n_jobs)
    least_lead = model.least_lead if segmenter.grid_step == "auto" else 0
    return Labeller(cascade, model.class_factors, step, least_lead, n_threads)


def open_checkpoint(segmenter: "Segmenter", path: PathLike) -> Checkpoint:
    """Open a list of finished tiles. Only those of the same model and parameters count."""
    plain = with_pixel_model(segmenter, segmenter._model).set_params(n_jobs=None, verbose=0)
    return Checkpoint(path, digest(np.frombuffer(to_bytes(plain), np.uint8)))


def predict_each(
    segmenter: "Segmenter",
    images: Sequence[Any],
    outs: Sequence[Any],
    with_probabilities: bool,
    report: Callable[[float], None],
    checkpoint: Checkpoint | None = None,
    region: Sequence[slice] | None = None,
    tile_size: int | None = None,
) -> Iterator[Array]:
    """Yield each image's result. Images are loaded on this thread, and only a few ahead."""
    labeller = labeller_of(segmenter)
    check_parameters({"tile_size": tile_size}, segmenter._rules)
    classes = None if with_probabilities else segmenter.classes_

    def accept(index: int) -> Region:
        picture = labeller.cascade.filter_bank.accept(images, index, segmenter.check_scale)
        window, out = read_region(region, picture), outs[index]
        if out is not None:
            last_axis = (labeller.cascade.n_classes,) if with_probabilities else ()
            check_output(out, picture, (*window.shape, *last_axis), classes)
        return Region(picture, window, out)

    return labeller.fill(map(accept, range(len(images))), classes, tile_size, report, checkpoint)


def find_each(
    segmenter: "Segmenter",
    images: Sequence[Any],
    outs: Sequence[Any],
    label: int | None,
    report: Callable[[float], None],
    region: Sequence[slice] | None = None,
    tile_size: int | None = None,
) -> Iterator[Array]:
    """Yield each image's numbered objects."""
    model, labeller = pixel_model_of(segmenter), labeller_of(segmenter)
    check_parameters({"tile_size": tile_size}, segmenter._rules)
    for index in range(len(images)):
        picture = labeller.cascade.filter_bank.accept(images, index, segmenter.check_scale)
        window = read_region(region, picture)
        out = np.empty(window.shape, np.int32) if outs[index] is None else outs[index]
        check_output(out, picture, window.shape, np.array([0, np.iinfo(np.int32).max]))
        room = make_room((*window.shape, len(model.classes)))
        (chances,) = labeller.fill([Region(picture, window, room)], None, tile_size)
        find_objects(model, picture.pixels, chances, label, out, labeller.n_threads)
        report(index + 1)
        yield out
