"""Runs a vision network, and finds by trial how its features lie over an image.

Nothing in a network's description says whether its tokens are a grid, or in what order. So we move
a spot over a trial image, and accept the network only if the change in its features follows.
"""

import inspect
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ..._utils._extras import import_extra
from ..._utils._typing import Array

MAX_STRIDE = 224
# In cells. Unequal sides with no common factor expose a transposed or padded grid.
_TRIAL_SHAPE = (7, 10)
_SPOTS = ((1, 1), (1, 4), (1, 8), (5, 1), (5, 5), (5, 8))
_FINGERPRINT_LENGTH = 32
# The last stage of a Swin has cells of at most this side.
_SWIN_STRIDE = 32

_counting = threading.Lock()
_n_running, _usual_threads = 0, 1


class Grid(NamedTuple):
    """The network gives `width` features for each square of `stride` pixels, called a cell."""

    stride: int
    width: int


def import_library(module: str) -> Any:
    return import_extra(module, "backbone", "A backbone")


def compute_features(network: Any, planes: Array, stride: int) -> Array:
    """Return features of shape (rows, columns, width) for three standardised planes."""
    rows, columns = (n // stride for n in planes.shape[1:])
    planes = _pad(network, planes, stride)
    grid = _as_grid(_run(network, planes), *(n // stride for n in planes.shape[1:]))
    return grid[:rows, :columns]


def measure_grid(network: Any) -> Grid:
    """Find the network's grid. A ValueError says why, if its features do not lie as pixels do."""
    stride, width, n_extra = _measure_cells(network)
    image = _pad(network, _trial_image(stride), stride)
    shape = image.shape[1] // stride, image.shape[2] // stride
    plain = _run(network, image)
    _as_grid(plain, *shape)
    if plain.size // width != shape[0] * shape[1] + n_extra:
        raise ValueError("its number of features does not follow the image's size.")
    _check_spots(network, image, stride, plain)
    if not _as_grid(_relative_change(plain, _run(network, -image))[..., None], *shape).all():
        raise ValueError("some cells' features do not depend on the image.")
    return Grid(stride, width)


def take_fingerprint(network: Any, stride: int) -> tuple[float, ...]:
    """Summarise one cell of the trial image, whose features another computation would change."""
    features = compute_features(network, _trial_image(stride), stride)
    groups = np.array_split(features[_SPOTS[0]], _FINGERPRINT_LENGTH)
    return tuple(float(group.sum()) for group in groups)


def _trial_image(stride: int) -> Array:
    # Stored fingerprints rest on these values, and only RandomState promises to keep its stream.
    noise = np.random.RandomState(0).normal(0, 0.5, (3, *(n * stride for n in _TRIAL_SHAPE)))
    return noise.astype(np.float32)


def _run(network: Any, planes: Array) -> Array:
    """Return (rows, columns, width) from a map of features, and (tokens, width) from tokens."""
    torch, options = import_library("torch"), {}
    if "interpolate_pos_encoding" in inspect.signature(network.forward).parameters:
        options["interpolate_pos_encoding"] = True
    try:
        with on_one_thread(), torch.inference_mode():
            outputs = network(pixel_values=torch.from_numpy(planes)[None], **options)
        (hidden,) = outputs.last_hidden_state.numpy()
    except MemoryError:
        raise
    except Exception as error:  # each architecture fails in a way of its own
        height, width = planes.shape[1:]
        raise ValueError(f"it fails on an image of {height} x {width} pixels: {error}") from error
    if hidden.ndim not in (2, 3):
        raise ValueError(f"its features have the shape {hidden.shape}.")
    return np.moveaxis(hidden, 0, -1) if hidden.ndim == 3 else hidden


def _as_grid(features: Array, rows: int, columns: int) -> Array:
    if features.ndim == 2 and len(features) >= rows * columns:
        # A transformer's tokens for the whole image come before those of the cells.
        return features[-rows * columns :].reshape(rows, columns, -1)
    if features.shape[:-1] != (rows, columns):
        raise ValueError(
            f"for {rows} x {columns} cells its features have the shape {features.shape}."
        )
    return features


def _count_least_cells(network: Any) -> int:
    """Return the shortest safe side. A Swin shrinks its windows for good after a smaller image."""
    if any(hasattr(layer, "set_shift_and_window_size") for layer in network.modules()):
        return network.config.window_size + 1
    return 1


def _pad(network: Any, planes: Array, stride: int) -> Array:
    """Extend an image, below and to the right, to a size that the network takes."""
    sizes = np.array(planes.shape[1:])
    wanted = np.maximum(sizes, _count_least_cells(network) * stride)
    # It groups its cells, and would blank those that are left over.
    if getattr(network.config, "model_type", "") == "mobilevitv2":
        wanted += -wanted % (network.config.patch_size * stride)
    return np.pad(planes, [(0, 0), *((0, n) for n in wanted - sizes)], "edge")


def _measure_cells(network: Any) -> tuple[int, int, int]:
    """Return the stride, the width, and the number of tokens that belong to no cell."""
    patch = getattr(network.config, "patch_size", 1)
    stride = patch if isinstance(patch, int) else 1
    side = max(MAX_STRIDE, _count_least_cells(network) * _SWIN_STRIDE) // stride * stride
    features = _run(network, np.zeros((3, side, side), np.float32))
    n_vectors = features[..., 0].size
    # Each later stage halves the grid.
    while (side // stride) ** 2 > n_vectors:
        stride *= 2
    if n_vectors == 1 or stride > MAX_STRIDE:
        raise ValueError("it describes only the image as a whole.")
    n_extra = n_vectors - (side // stride) ** 2 if features.ndim == 2 else 0
    return stride, features.shape[-1], n_extra


def _check_spots(network: Any, image: Array, stride: int, plain: Array) -> None:
    changes = []
    for row, column in _SPOTS:
        spotted = image.copy()
        cell = np.s_[row * stride : (row + 1) * stride, column * stride : (column + 1) * stride]
        spotted[:, *cell] += np.reshape([2, -2, 2], (3, 1, 1))
        changes.append(_relative_change(plain, _run(network, spotted)).ravel())
    rows, columns = (n // stride for n in image.shape[1:])
    n_extra = len(changes[0]) - rows * columns
    places = np.ravel_multi_index(tuple(np.transpose(_SPOTS)), (rows, columns))
    # For each token that might be the first cell's: how much each spot changes each spot's cell.
    responses = np.array([np.take(changes, first + places, axis=1) for first in range(n_extra + 1)])
    if not np.isfinite(responses).all():
        raise ValueError("its features are not finite.")
    cells_come_last = np.trace(responses, axis1=1, axis2=2).argmax() == n_extra
    # Attention may carry a spot's effect elsewhere, so one cell may miss its spot.
    n_missed = np.sum(responses[-1].argmax(axis=0) != np.arange(len(_SPOTS)))
    if not cells_come_last or n_missed > 1:
        raise ValueError("when a spot moves over an image, its features do not move with it.")


def _relative_change(before: Array, after: Array) -> Array:
    """Return each vector's change beside its size, since a few tokens dwarf the rest."""
    change, sizes = np.linalg.norm(np.array([after - before, before], np.float64), axis=-1)
    return change / np.maximum(sizes + change, np.finfo(float).tiny)


@contextmanager
def on_one_thread() -> Iterator[None]:
    """Hold PyTorch to one thread, since our own threads take a window each.

    Its threads would change the last bits of a sum, and would hang in a forked child.
    """
    global _n_running, _usual_threads
    torch = import_library("torch")
    with _counting:
        if not _n_running:
            _usual_threads = torch.get_num_threads()
        _n_running += 1
        torch.get_num_threads()  # or a new thread would later take the process's number
        torch.set_num_threads(1)
    try:
        yield
    finally:
        with _counting:
            _n_running -= 1
            torch.set_num_threads(_usual_threads)
