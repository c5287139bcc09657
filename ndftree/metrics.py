"""Scores for labelled images, and the measures of their objects."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._object_metrics import ObjectScores, count_overlaps, measure_objects, object_scores
from ._utils._typing import Array, Images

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
    counts: Counter[tuple[Any, Any]] = Counter()
    for overlaps in count_overlaps(masks, predictions, ignore_label, spatial_ndim):
        counts.update(overlaps)
    counted = {pair: count for pair, count in counts.items() if pair[0] != ignore_label}
    if not counted:
        raise ValueError("There is nothing to score: every pixel of the masks is ignored.")
    classes = np.unique(list(counted))
    if len(classes) > _MOST_CLASSES:
        raise ValueError(
            f"There are {len(classes)} labels, but at most {_MOST_CLASSES} can be scored."
        )
    confusion = np.zeros((len(classes), len(classes)), np.int64)
    confusion[tuple(np.searchsorted(classes, list(counted)).T)] = list(counted.values())
    return SegmentationScores(classes, confusion)
