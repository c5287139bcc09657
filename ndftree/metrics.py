"""Scores for labelled images, and the measures of their objects."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._object_metrics import TILE_SIDES, ObjectScores, measure_objects, object_scores
from ._utils._parameters import LABEL, NONE, check_parameters, integer
from ._utils._sequences import as_sequence, check_same_length, index_labels, name_of, read_mask
from ._utils._typing import Array, Images
from ._utils._windows import tiles

__all__ = [
    "ObjectScores",
    "SegmentationScores",
    "measure_objects",
    "object_scores",
    "segmentation_scores",
]

_MOST_CLASSES = 4096


@dataclass(frozen=True, eq=False, repr=False)
class SegmentationScores:
    """Scores from 0 to 1, all from one confusion matrix.

    The means are over the classes that occur in the true masks.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The labels that are true or predicted for any pixel that counts, sorted.
    confusion : ndarray of shape (n_classes, n_classes)
        The number of pixels of each true class (row) with each prediction (column).
    """

    classes: Array
    confusion: Array

    @property
    def global_accuracy(self) -> float:
        """The share of pixels that are labelled right."""
        return float(np.trace(self.confusion) / self.confusion.sum())

    @property
    def accuracy_per_class(self) -> Array:
        """TP / (TP + FN), or NaN for a class that is only predicted."""
        true = self.confusion.sum(axis=1)
        return np.diag(self.confusion) / np.where(true > 0, true, np.nan)

    @property
    def jaccard_per_class(self) -> Array:
        """TP / (TP + FP + FN), or NaN for a class that is only predicted."""
        hits, true = np.diag(self.confusion), self.confusion.sum(axis=1)
        return hits / np.where(true > 0, true + self.confusion.sum(axis=0) - hits, np.nan)

    @property
    def dice_per_class(self) -> Array:
        """2 TP / (2 TP + FP + FN), or NaN for a class that is only predicted."""
        return 2 * self.jaccard_per_class / (1 + self.jaccard_per_class)

    @property
    def dice(self) -> float:
        """The mean of `dice_per_class`."""
        return float(np.nanmean(self.dice_per_class))

    @property
    def class_average(self) -> float:
        """The mean of `accuracy_per_class`."""
        return float(np.nanmean(self.accuracy_per_class))

    @property
    def jaccard(self) -> float:
        """The mean of `jaccard_per_class`, also called the mean intersection over union."""
        return float(np.nanmean(self.jaccard_per_class))

    def __repr__(self) -> str:
        return (
            f"SegmentationScores(global_accuracy={self.global_accuracy:.4f}, "
            f"class_average={self.class_average:.4f}, jaccard={self.jaccard:.4f})"
        )


def segmentation_scores(
    masks: Images, predictions: Images, *, ignore_label: int | None = None, spatial_ndim: int = 2
) -> SegmentationScores:
    """Compare predicted masks with true ones, over all their pixels together.

    Parameters
    ----------
    masks, predictions : array of shape (height, width), or a sequence of them
    ignore_label : int, default=None
        Pixels with this true label do not count.
    spatial_ndim : {2, 3}, default=2
        With 3, each array is a volume of shape (Z, Y, X).

    Examples
    --------
    >>> import numpy as np
    >>> segmentation_scores(np.array([[0, 0, 1, 1]]), np.array([[0, 1, 1, 1]]))
    SegmentationScores(global_accuracy=0.7500, class_average=0.7500, jaccard=0.5833)
    """
    check_parameters({"ignore_label": ignore_label}, {"ignore_label": [NONE, LABEL]})
    check_parameters({"spatial_ndim": spatial_ndim}, {"spatial_ndim": [integer(2, 3)]})
    masks, predictions = as_sequence(masks, "masks"), as_sequence(predictions, "predictions")
    check_same_length(masks, predictions, "masks and predictions")
    counts: Counter[tuple[Any, Any]] = Counter()
    for index in range(len(masks)):
        mask, name = read_mask(masks, index, spatial_ndim), name_of(masks, index, "Mask")
        prediction = read_mask(predictions, index, spatial_ndim, "Prediction")
        if mask.shape != prediction.shape:
            raise ValueError(
                f"{name} has shape {mask.shape}, but its prediction {prediction.shape}."
            )
        for tile in tiles(mask.shape, TILE_SIDES[spatial_ndim]):
            true, rows = index_labels(mask[tile.slices], name)
            said, columns = index_labels(prediction[tile.slices], f"The prediction for {name}")
            _check_class_count(max(len(true), len(said)))
            pairs = np.bincount((rows.astype(np.intp) * len(said) + columns).ravel())
            for pair in np.flatnonzero(pairs).tolist():
                counts[true[pair // len(said)].item(), said[pair % len(said)].item()] += pairs[pair]

    counted = {pair: count for pair, count in counts.items() if pair[0] != ignore_label}
    if not counted:
        raise ValueError("There is nothing to score: every pixel of the masks is ignored.")
    classes = np.unique(list(counted))
    _check_class_count(len(classes))
    confusion = np.zeros((len(classes), len(classes)), np.int64)
    confusion[tuple(np.searchsorted(classes, list(counted)).T)] = list(counted.values())
    return SegmentationScores(classes, confusion)


def _check_class_count(count: int) -> None:
    if count > _MOST_CLASSES:
        raise ValueError(f"There are {count} labels, but at most {_MOST_CLASSES} can be scored.")
