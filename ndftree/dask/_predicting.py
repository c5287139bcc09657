"""Predicts a table by partition, and an image by chunk."""

import copy
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta  # type: ignore[attr-defined]
from dask.delayed import delayed

from .._base import model_of
from .._image import NeuralDecisionForestSegmenter as Segmenter
from .._image import cascade_of, labeller_of
from .._image._input._levels import sampling_grids
from .._image._input._pictures import Excerpt, Picture, coarse_grid, read_picture
from .._image._predict._labelling import Region
from .._utils._typing import Array
from .._utils._windows import Sizes, Window, name_place
from ._sampling import row_blocks

_USUAL_CHUNK_SIDES = {2: 2048, 3: 256}


def predict(model: Any, X: Any) -> Any:
    """Return the labels or numbers lazily. They equal those that the model's own `predict` gives.

    Parameters
    ----------
    model : a fitted ndftree estimator
        Each task runs it on one thread, unless its ``n_jobs`` is set.
    X : Dask array or DataFrame
        For a segmenter, one image or volume as a Dask or Zarr array. Each chunk is read with a
        margin of its neighbours, so there are no seams.

    Returns
    -------
    Dask array, or for a DataFrame a Series with its index
        With several outputs, the array or a DataFrame has a column for each.
    """
    return _predict(model, X, with_probabilities=False)


def predict_proba(model: Any, X: Any) -> Any:
    """Like `predict`, with a last axis or a column for each class."""
    if not isinstance(model, Segmenter):
        task = model_of(model).task
        if not task.classes:
            raise TypeError(f"predict_proba needs a classifier, not a {type(model).__name__}.")
        if task.n_outputs > 1:
            raise ValueError(
                f"ndftree.dask.predict_proba needs one output, but the model has {task.n_outputs}."
            )
    return _predict(model, X, with_probabilities=True)


def _predict(model: Any, X: Any, with_probabilities: bool) -> Any:
    has_images = isinstance(model, Segmenter)
    if not has_images:
        model_of(model)  # which refuses what is no fitted model
    # A copy, since the user may refit or change the model before the tasks run.
    model = copy.deepcopy(model).set_params(n_jobs=model.n_jobs or 1, verbose=0)
    sent = delayed(model, traverse=False)
    if has_images:
        return _label_image(model, sent, X, with_probabilities)
    X = row_blocks(X, "X")
    if not isinstance(X, da.Array):
        meta = _predict_rows(make_meta(X), model, with_probabilities)
        return X.map_partitions(
            _predict_rows, sent, with_probabilities, meta=meta, enforce_metadata=False
        )
    meta = _predict_rows(np.empty((0, 0)), model, with_probabilities)
    shape = {"chunks": (X.chunks[0], meta.shape[1:])} if meta.ndim == 2 else {"drop_axis": 1}
    return X.map_blocks(
        _predict_rows, sent, with_probabilities, meta=meta, dtype=meta.dtype, **shape
    )


def _predict_rows(X: Any, model: Any, with_probabilities: bool) -> Any:
    if X.shape[0]:
        result = model.predict_proba(X) if with_probabilities else model.predict(X)
    else:
        result = np.empty((0, len(model.classes_))) if with_probabilities else _no_rows(model)
    if not isinstance(X, pd.DataFrame):
        return result
    if result.ndim == 1:
        return pd.Series(result, X.index)
    columns = model.classes_ if with_probabilities else None
    return pd.DataFrame(result, X.index, columns, object if result.dtype == object else None)


def _no_rows(model: Any) -> Array:
    """Return the shape and type of a prediction, since the model refuses an empty table."""
    task = model_of(model).task
    return task.decode(np.empty((0, task.width)))


def _label_image(model: Any, sent: Any, image: Any, with_probabilities: bool) -> Any:
    bank = cascade_of(model).filter_bank
    ndim, side = bank.spacing.ndim, _USUAL_CHUNK_SIDES[bank.spacing.ndim]
    picture = read_picture([image], 0, ndim).measured_against(bank.spacing)
    if not isinstance(image, da.Array):
        stored = getattr(image, "chunks", None) or (side,) * ndim
        sides = [n * max(side // n, 1) for n in stored[:ndim]]
        image = da.from_array(image, [*sides, -1][: image.ndim])
    if np.isnan(image.shape).any():
        raise ValueError("The image's size is unknown: call its compute_chunk_sizes first.")
    # One sample of the whole, by which every chunk is normalised or judged.
    intensities, value_range = bank.intensities, None
    is_judged = model.check_scale and intensities.has_scale
    if intensities.normalizes or intensities.exposure or is_judged:
        grids = [coarse_grid(Window.whole(picture.shape)), *sampling_grids(picture.shape)]
        parts = {str(grid): image[grid] for grid in grids}
        value_range = delayed(_measure_range)(sent, parts, image.shape)
    halo = labeller_of(model).halo_of(picture)
    chunks = list(map(_long_chunks, image.chunks, halo))
    image = image.rechunk((*chunks, *image.shape[ndim:]))
    depths = {axis: halo[axis] if len(lengths) > 1 else 0 for axis, lengths in enumerate(chunks)}
    padded = da.overlap.overlap(image, depths, boundary="none", allow_rechunk=False)
    edges = [np.cumsum([0, *lengths]).tolist() for lengths in chunks]
    layout: dict[str, Any] = {}
    if with_probabilities:
        chunks.append((len(model.classes_),))
    if len(chunks) != image.ndim:
        layout["new_axis" if with_probabilities else "drop_axis"] = ndim
    meta = np.empty((0,) * len(chunks), np.float32 if with_probabilities else model.classes_.dtype)
    arguments = sent, value_range, picture.model_shape, edges, halo, with_probabilities
    layout |= {"chunks": tuple(chunks), "meta": meta, "dtype": meta.dtype}
    return padded.map_blocks(_label_chunk, *arguments, **layout)


class _Sampled:
    """Stands in for an image, of which only some grids of pixels are at hand."""

    def __init__(self, parts: dict[str, Array], shape: Sizes) -> None:
        self._parts, self.shape, self.ndim = parts, shape, len(shape)
        self.dtype = next(iter(parts.values())).dtype

    def __getitem__(self, grid: tuple[slice, ...]) -> Array:
        return self._parts[str(grid)]


def _measure_range(model: Any, parts: dict[str, Array], shape: Sizes) -> Any:
    bank = cascade_of(model).filter_bank
    return bank.accept([_Sampled(parts, shape)], 0, model.check_scale).value_range


def _long_chunks(lengths: Sizes, least: int) -> Sizes:
    """Return an axis's chunks, or even ones in their place if any is shorter than `least`."""
    if len(lengths) == 1 or min(lengths) >= least:
        return lengths
    length = sum(lengths)
    count = max(length // max(*lengths, least), 1)
    return tuple(np.diff(np.arange(count + 1) * length // count).tolist())


def _label_chunk(
    pixels: Array,
    model: Any,
    value_range: Any,
    model_shape: Sizes | None,
    edges: list[list[int]],
    halo: Sizes,
    with_probabilities: bool,
    block_id: Any = None,
) -> Array:
    spans = [cuts[at : at + 2] for cuts, at in zip(edges, block_id, strict=False)]
    window, shape = Window(*zip(*spans, strict=True)), tuple(cuts[-1] for cuts in edges)
    chunk = Picture(pixels, f"The chunk at {name_place(window.start)}", len(edges))
    intensities = cascade_of(model).filter_bank.intensities
    intensities.check_kind(chunk)
    if model.check_scale and intensities.has_scale and value_range is None:
        intensities.check_scale(chunk.sample(), chunk.name, is_whole=False)
    origin = window.grown(halo).within(shape).start
    piece: Any = Excerpt(pixels, origin, (*shape, *pixels.shape[len(edges) :]))
    picture = Picture(
        piece, "The image", len(edges), value_range=value_range, model_shape=model_shape
    )
    classes = None if with_probabilities else model.classes_
    (result,) = labeller_of(model).fill([Region(picture, window)], classes)
    return result
