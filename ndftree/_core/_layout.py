"""The arrays that define a tree, and the check that makes them safe for the kernels.

Nodes are listed depth first, and each other array follows that order. No child index or offset is
stored, so none can be wrong: they all follow from the kinds and the sizes.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

LEAF, THRESHOLD, THRESHOLD_MISSING_LEFT, NETWORK = range(4)
MAX_LAYERS = 4

DTYPES: dict[str, type[np.generic]] = {
    "kinds": np.uint8,
    "threshold_inputs": np.int32,
    "thresholds": np.float32,
    # A row for each network: its number of inputs, its hidden layers' widths, then zeros.
    "network_widths": np.int32,
    "network_inputs": np.int32,
    # How strongly each input moved its network, from 0 to 255. Only importances read it.
    "network_influence": np.uint8,
    # Layer by layer: a row of weights for each unit, then the units' biases.
    "network_weights": np.float32,
    "leaf_n_samples": np.int32,
}
# A tree also has one of these two sets. A leaf lists only the classes that reached it, with their
# total sample weights.
CLASS_LEAVES: dict[str, type[np.generic]] = {
    "leaf_sizes": np.int32,
    "leaf_classes": np.int32,
    "leaf_weights": np.float64,
}
# Or it has its total weight, a row of predicted values, and its samples' variance.
VALUE_LEAVES: dict[str, type[np.generic]] = {
    "leaf_weights": np.float64,
    "leaf_values": np.float64,
    "leaf_impurities": np.float64,
}
# Squares of larger values could overflow.
GREATEST_VALUE = 1e150

Arrays = dict[str, NDArray[Any]]


def dtypes_of(arrays: Mapping[str, Any]) -> dict[str, type[np.generic]]:
    """Return all the arrays that a tree with these leaves has, and their types."""
    return DTYPES | (VALUE_LEAVES if "leaf_values" in arrays else CLASS_LEAVES)


def check_arrays(arrays: Mapping[str, NDArray[Any]], n_features: int, width: int) -> Arrays:
    """Return read-only copies of a tree's arrays, or raise ValueError if they do not make one."""
    dtypes = dtypes_of(arrays)
    row_shapes = {"network_widths": (MAX_LAYERS,), "leaf_values": (width,)}
    _require(set(arrays) == set(dtypes), "it has the wrong set of arrays")
    copies = {
        name: _frozen_copy(name, arrays[name], dtype, row_shapes.get(name, ()))
        for name, dtype in dtypes.items()
    }
    counts = _check_structure(copies["kinds"])
    _check_thresholds(copies, counts[THRESHOLD] + counts[THRESHOLD_MISSING_LEFT], n_features)
    _check_networks(copies, counts[NETWORK], n_features)
    _require(len(copies["leaf_n_samples"]) == counts[LEAF], "it has the wrong leaf count")
    _require(copies["leaf_n_samples"].min() >= 0, "a leaf's sample count is negative")
    _require(_within(copies["leaf_weights"], 1e-200, 1e200), "a leaf's weight is out of range")
    check_leaves = _check_values if "leaf_values" in copies else _check_classes
    check_leaves(copies, counts[LEAF], width)
    return copies


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(f"The tree is damaged: {problem}.")


def _within(values: NDArray[Any], low: float, high: float) -> bool:
    return values.size == 0 or bool(low <= values.min() and values.max() <= high)


def _frozen_copy(
    name: str, array: NDArray[Any], dtype: type, row_shape: tuple[int, ...]
) -> NDArray[Any]:
    _require(
        isinstance(array, np.ndarray)
        and array.dtype.type is dtype
        and array.ndim > 0
        and array.shape[1:] == row_shape,
        f"{name} has the wrong type or shape",
    )
    return freeze(array.astype(dtype, copy=False))


def freeze(array: NDArray[Any]) -> NDArray[Any]:
    """Copy an array into bytes, which cannot be made writeable, so what was checked stays true."""
    return np.ndarray(array.shape, array.dtype, array.tobytes())


def _check_structure(kinds: NDArray[np.uint8]) -> list[int]:
    """Return the number of nodes of each kind."""
    _require(0 < len(kinds) < 2**31 and kinds.max() <= NETWORK, "its node kinds are invalid")
    open_branches = 1 + np.cumsum(np.where(kinds == LEAF, -1, 1))
    _require(open_branches[-1] == 0 and open_branches[:-1].all(), "its nodes do not form a tree")
    return [int(count) for count in np.bincount(kinds, minlength=NETWORK + 1)]


def _check_thresholds(arrays: Arrays, count: int, n_features: int) -> None:
    inputs, thresholds = arrays["threshold_inputs"], arrays["thresholds"]
    _require(len(inputs) == len(thresholds) == count, "it has the wrong number of thresholds")
    _require(_within(inputs, 0, n_features - 1), "a threshold's input is out of range")
    _require(not np.isnan(thresholds).any(), "a threshold is NaN")


def _check_networks(arrays: Arrays, count: int, n_features: int) -> None:
    inputs, weights = arrays["network_inputs"], arrays["network_weights"]
    # As floats, so that absurd widths cannot wrap around to a plausible total.
    widths = arrays["network_widths"].astype(np.float64)
    used = widths > 0
    _require(len(widths) == count, "it has the wrong number of networks")
    _require(
        (widths >= 0).all() and used[:, 0].all() and (used[:, 1:] <= used[:, :-1]).all(),
        "a network's widths are invalid",
    )
    units = np.ones_like(widths)
    units[:, :-1] = np.maximum(widths[:, 1:], 1)
    _require(
        widths[:, 0].sum() == len(inputs) == len(arrays["network_influence"])
        and (used * (widths + 1) * units).sum() == len(weights),
        "its networks' sizes do not add up",
    )
    _require(_within(inputs, 0, n_features - 1), "a network's input is out of range")
    _require(np.isfinite(weights).all(), "a network's weight is not finite")


def _check_classes(arrays: Arrays, count: int, n_classes: int) -> None:
    sizes, classes, weights = (arrays[f"leaf_{part}"] for part in ("sizes", "classes", "weights"))
    _require(len(sizes) == count, "it has the wrong leaf count")
    _require(
        _within(sizes, 1, n_classes) and sizes.sum(dtype=np.int64) == len(classes) == len(weights),
        "its leaves' sizes do not add up",
    )
    _require(_within(classes, 0, n_classes - 1), "a leaf's class is out of range")
    rises = np.diff(classes) > 0
    rises[np.cumsum(sizes[:-1]) - 1] = True
    _require(rises.all(), "a leaf's classes are not in order")


def _check_values(arrays: Arrays, count: int, n_outputs: int) -> None:
    lengths = {len(arrays[name]) for name in VALUE_LEAVES}
    _require(lengths == {count} and n_outputs > 0, "it has the wrong leaf count")
    most = 4 * GREATEST_VALUE  # training may overshoot the targets
    _require(_within(arrays["leaf_values"], -most, most), "a leaf's value is out of range")
    _require(_within(arrays["leaf_impurities"], 0, most**2), "a leaf's impurity is out of range")
