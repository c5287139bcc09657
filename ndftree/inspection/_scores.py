"""How well a model's predictions match the targets of test data."""

from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.metrics import accuracy_score, confusion_matrix, r2_score, root_mean_squared_error
from sklearn.utils.multiclass import unique_labels

from .._image import NeuralDecisionForestSegmenter as Segmenter
from .._input._numbers import read_numbers
from .._input._targets import as_targets, split_outputs
from .._utils._sequences import as_sequence
from .._utils._typing import Array
from ..metrics import segmentation_scores


def _check_outputs(given: int, predicted: int) -> None:
    if given != predicted:
        raise ValueError(f"y has {given} output(s), but the model has {predicted}.")


def paired_numbers(y: Any, predictions: Array) -> tuple[Array, Array]:
    """Return the true and the predicted numbers, each with a column for each output."""
    truth, predictions = (
        read_numbers(y, len(predictions)),
        predictions.reshape(len(predictions), -1),
    )
    _check_outputs(truth.shape[1], predictions.shape[1])
    return truth, predictions


def paired_labels(y: Any, predictions: Array) -> list[tuple[Any, Array]]:
    """Return the true and the predicted labels of each output."""
    truths, predicted = split_outputs(y), split_outputs(predictions)
    _check_outputs(len(truths), len(predicted))
    if len(truths) == 1:
        return [(as_targets(y), predictions)]
    # Outputs of several types share an array of objects, whose numbers scikit-learn refuses.
    pairs = zip(truths, predicted, strict=True)
    return [(np.array(list(as_targets(truth))), np.array(list(own))) for truth, own in pairs]


def main_scores(model: Any, y: Any, predictions: Any) -> dict[str, float]:
    if isinstance(model, Segmenter):
        masks, predictions = as_sequence(y, "y"), as_sequence(predictions, "predictions")
        found = segmentation_scores(
            masks, predictions, ignore_label=model.ignore_label, spatial_ndim=len(model.spacing_)
        )
        return {"accuracy": found.global_accuracy, "jaccard": found.jaccard}
    if is_regressor(model):
        pair = paired_numbers(y, predictions)
        return {"rmse": float(root_mean_squared_error(*pair)), "r2": float(r2_score(*pair))}
    accuracies = [accuracy_score(*pair) for pair in paired_labels(y, predictions)]
    return {"accuracy": float(np.mean(accuracies))}


def count_confusions(model: Any, X: Any, y: Any) -> list[tuple[Array, Array]]:
    """Return each output's classes and confusion matrix."""
    if isinstance(model, Segmenter):
        scores = model._scores(X, y)
        return [(scores.classes, scores.confusion)]
    pairs, confusions = paired_labels(y, model.predict(X)), []
    each = model.classes_ if len(pairs) > 1 else [model.classes_]
    for pair, known in zip(pairs, each, strict=True):
        classes = unique_labels(*pair, known)
        confusions.append((classes, confusion_matrix(*pair, labels=classes)))
    return confusions
