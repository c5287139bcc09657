"""Class labels and sample weights."""

from collections.abc import Mapping
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from .._utils._typing import Array
from ._columns import is_missing
from ._frames import as_array, is_frame, split_frame

ClassWeight = Mapping[Any, float] | list[Mapping[Any, float]] | str | None

# Trees keep weights in float32, where a lighter row would become no row.
_LEAST_WEIGHT = 1e-30
_MOST_RARE_CLASSES = 5000


def as_targets(y: ArrayLike | None) -> Array:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if np.ma.is_masked(y):
        raise ValueError("y has masked labels. Leave out those rows.")
    if hasattr(y, "tocsr"):
        raise ValueError("y must be dense, but it is a sparse matrix. Call its toarray first.")
    # Through NumPy first, since scikit-learn turns pandas' nullable labels into floats.
    targets = as_array(y, "y")
    if targets.dtype.kind in "mMV":
        raise ValueError(f"Unknown label type: y holds {targets.dtype}. Convert it first.")
    return targets


def split_outputs(y: Any) -> list[Any]:
    """Return each output's labels. Those of a frame keep their own column's type."""
    targets = as_targets(y)
    if targets.ndim > 2:
        raise ValueError(f"y must have one or two axes, but it has shape {targets.shape}.")
    if targets.ndim != 2 or targets.shape[1] < 2:
        return [y]
    if is_frame(y):
        return split_frame(y)
    return list((np.array(y, object) if isinstance(y, list | tuple) else targets).T)


def read_labels(y: ArrayLike | None, n_rows: int) -> tuple[Array, Array]:
    """Return the sorted classes, and each row's position among them."""
    labels = as_targets(y)
    labels = column_or_1d(labels.astype(object) if labels.dtype.kind == "T" else labels, warn=True)
    if len(labels) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {len(labels)} labels.")
    if labels.dtype == object:
        labels = _plain_labels(labels)
    elif labels.dtype.kind == "U" and isinstance(y, list | tuple):
        _plain_labels(np.array(y, object).ravel())  # NumPy has spelt out any NaN or number
    if labels.dtype.kind == "f" and not np.isfinite(labels).all():
        row = np.argmin(np.isfinite(labels))
        raise ValueError(f"Input y contains NaN or infinity: row {row} has no usable label.")
    classes = np.unique(labels)
    positions = np.searchsorted(classes, labels)  # which is quicker than sorting the rows
    if classes.dtype.kind not in "OUSbiu":
        check_classification_targets(np.repeat(classes, 2))  # twice, or it warns of rare classes
    return classes.astype(classes.dtype.newbyteorder("=")), positions.astype(np.int32)


def check_class_count(n_classes: int, n_rows: int) -> None:
    """Refuse very many rare classes, which make a fit slow and teach it nothing."""
    if n_classes > max(_MOST_RARE_CLASSES, n_rows / 2):
        raise ValueError(
            f"y has {n_classes:,} classes in {n_rows:,} rows. Past {_MOST_RARE_CLASSES:,} classes, "
            "the limit is one for every two rows. Is y an id, or a quantity for a regressor?"
        )


def _plain_labels(labels: Array) -> Array:
    """Check an array of objects, and give it a numeric type if it holds numbers."""
    if all(isinstance(label, str) for label in labels):
        return labels
    for row, label in enumerate(labels):
        if is_missing(label):
            raise ValueError(f"Input y contains NaN or None: row {row} has no label.")
    if all(isinstance(label, Number | np.bool_) for label in labels):
        numbers = np.array(labels.tolist())
        if numbers.dtype != object:
            return numbers
    kinds = ", ".join(sorted({type(label).__name__ for label in labels}))
    raise ValueError(f"Unknown label type: y must be all text or all numbers, but holds {kinds}.")


def as_weights(sample_weight: Any) -> Array:
    """Return the weights as floats, with NaN for a missing one. Durations count in seconds."""
    if np.ma.is_masked(sample_weight):
        raise ValueError("sample_weight has masked cells. Give those rows a weight of 0.")
    given = as_array(sample_weight, "sample_weight")
    if given.dtype.kind == "m":
        return given / np.timedelta64(1, "s")
    if given.dtype.kind in "McV":
        raise ValueError(f"sample_weight must hold real numbers, but it holds {given.dtype}.")
    if given.dtype.kind in "biuf":
        return given.astype(np.float64)
    try:
        weights = [np.nan if is_missing(cell) else float(cell) for cell in given.ravel().tolist()]
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"sample_weight must hold real numbers ({error}).") from None
    return np.reshape(weights, given.shape)


def read_weights(sample_weight: ArrayLike | None, n_rows: int) -> Array:
    """Return a weight for each row, of which the greatest is 1."""
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, Number):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(as_weights(sample_weight), ensure_2d=False, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if weights.min() < 0:
        raise ValueError(f"sample_weight is negative at row {weights.argmin()}.")
    if not weights.any():
        raise ValueError("Every sample weight is zero: at least one must be a non-zero number.")
    return weights / weights.max()


def weigh_classes(
    class_weight: Mapping[Any, float] | str | None, classes: Array, labels: Array, weights: Array
) -> Array:
    """Multiply the rows' weights by those of their classes."""
    if class_weight is None:
        return weights
    if isinstance(class_weight, str):
        return balance(labels, weights)
    known = classes.tolist()
    strangers = [label for label in class_weight if label not in known]
    # A fold may lack a class. A stranger beside a class without a weight is a slip.
    if strangers and any(label not in class_weight for label in known):
        raise ValueError(f"class_weight names {strangers}, but the classes are {known}.")
    factors = np.array([class_weight.get(label, 1.0) for label in known], np.float64)
    if not (np.isfinite(factors).all() and factors.min() >= 0):
        raise ValueError(f"class_weight must be finite and not negative: got {class_weight}.")
    weights = weights * factors[labels]
    if not weights.any():
        raise ValueError("class_weight leaves every sample with a weight of zero.")
    return weights / weights.max()


def balance(labels: Array, weights: Array) -> Array:
    """Give each class that has any weight the same total."""
    totals = np.bincount(labels, weights)
    return weights / np.where(totals > 0, totals, 1)[labels]


def to_unit_mean(weights: Array) -> Array:
    """Rescale positive weights, so that penalties mean the same whatever their scale."""
    weights = weights / weights.max()
    return np.maximum(weights / weights.mean(), _LEAST_WEIGHT)


def hold_out(labels: Array, share: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return the rows to keep and those to hold out: a share of each class, but never all of it.

    Rows of values count as one class.
    """
    labels = labels if labels.ndim == 1 else np.zeros(len(labels), np.intp)
    order = np.lexsort((rng.random(len(labels)), labels))
    counts = np.bincount(labels)
    ranks = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    quotas = np.minimum(np.rint(share * counts), counts - 1)
    is_held = ranks < np.repeat(quotas, counts)
    return np.sort(order[~is_held]), np.sort(order[is_held])


def share_out(wanted: Array, counts: Array, rng: np.random.Generator) -> Array:
    """Divide each class's wanted number evenly among parts, given its count (column) in each."""
    totals = np.maximum(counts.sum(axis=0), 1)
    # In Python's integers, since the products may pass 64 bits.
    steps = counts.cumsum(axis=0).astype(object) * wanted + rng.integers(totals)
    return np.diff((steps // totals).astype(np.int64), axis=0, prepend=0)
