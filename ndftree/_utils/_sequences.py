"""Reads one image or mask, or a sequence of them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ._typing import Array, Images


def is_single(images: Images) -> bool:
    """Whether it is one image and no sequence of them, as an array always is."""
    return hasattr(images, "shape") or hasattr(images, "__array_interface__")


def as_sequence(images: Images, name: str) -> Sequence[Any]:
    if is_single(images):
        return [images]
    is_indexed = hasattr(images, "__len__") and hasattr(images, "__getitem__")
    if not is_indexed or isinstance(images, str | bytes | dict):
        raise TypeError(
            f"{name} must be an array or a sequence of arrays, not {type(images).__name__}."
        )
    if not len(images):
        raise ValueError(f"{name} is empty.")
    return images


def as_array(item: Any, name: str) -> Array:
    """Return an image as an array. One that is read by slices, as Zarr's are, stays as it is."""
    if isinstance(item, np.ma.MaskedArray) and np.ma.is_masked(item):
        raise ValueError(f"{name} has masked pixels. Fill them first, a mask's with ignore_label.")
    is_sliced = hasattr(item, "__getitem__") and isinstance(getattr(item, "dtype", 0), np.dtype)
    return item if is_sliced else np.asarray(item)


def name_of(items: Sequence[Any], index: int, kind: str) -> str:
    """Name an item in an error. A sequence may offer its own `names`, such as those of files."""
    names = getattr(items, "names", None)
    return f"{kind} {index if names is None else names[index]}"


def check_same_length(first: Sequence[Any], second: Sequence[Any], names: str) -> None:
    if len(first) != len(second):
        raise ValueError(f"The numbers of {names} differ: {len(first)} and {len(second)}.")


def read_mask(masks: Sequence[Any], index: int, ndim: int, kind: str = "Mask") -> Array:
    name = name_of(masks, index, kind)
    mask = as_array(masks[index], name)
    mask = getattr(mask, "as_labels", mask)  # a volume's file may store its labels scaled
    if mask.shape[ndim:] == (1,):
        mask = mask[..., 0]
    if mask.ndim != ndim or mask.dtype.kind not in "biuf":
        advice = f" {advise_ndim(ndim)}" if {mask.ndim, ndim} == {2, 3} else ""
        raise ValueError(
            f"{name} must have one number for each pixel, but it has shape {mask.shape} and "
            f"type {mask.dtype}.{advice}"
        )
    return mask


def advise_ndim(ndim: int) -> str:
    other, other_ndim = ("volume", 3) if ndim == 2 else ("flat image", 2)
    return f"A {other} needs spatial_ndim={other_ndim}."


def index_labels(labels: Array, name: str) -> tuple[Array, Array]:
    """Return the distinct labels in part of a mask, and each pixel's position among them."""
    labels = np.asarray(labels)
    if labels.dtype.kind == "u" and labels.itemsize <= 2:
        is_present = np.bincount(labels.ravel()) > 0
        positions = (np.cumsum(is_present) - 1).astype(labels.dtype)
        return np.flatnonzero(is_present).astype(labels.dtype), positions[labels]
    values = np.unique(labels)
    if values.dtype.kind == "f":
        wrong = values[~np.isfinite(values) | (values != values.round())]
        if len(wrong):
            raise ValueError(f"{name} holds {wrong[0]}, but labels must be whole numbers.")
    return values, np.searchsorted(values, labels)


class Computed(Sequence[Any]):
    """A sequence that computes each item when it is indexed."""

    def __init__(self, compute: Callable[[int], Array], length: int) -> None:
        self._compute, self._length = compute, length

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        if not 0 <= index < self._length:
            raise IndexError(index)
        return self._compute(index)


def spread(items: Sequence[Any], count: int) -> list[Any]:
    """Return up to `count` items at even distances, the first and the last among them."""
    return [items[i] for i in np.unique(np.linspace(0, len(items) - 1, count).astype(int))]
