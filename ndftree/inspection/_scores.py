"""How well a model's predictions match the targets of test data."""

from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.metrics import accuracy_score, confusion_matrix, r2_score, root_mean_squared_error
from sklearn.utils.multiclass import unique_labels

from .._input._targets import as_targets, split_outputs
from .._model import Numbers
from .._utils._sequences import as_sequence
from .._utils._typing import Array
from ..metrics import segmentation_scores
from ._model import is_segmenter


def paired_numbers(y: Any, predictions: Array) -> tuple[Array, Array]:
    """Return the true and the predicted numbers, each with a column for each output."""
    predictions = predictions.reshape(len(predictions), -1)
    _, truth = Numbers.read(y, len(predictions), Numbers(predictions.shape[1]))
    return truth, predictions


def paired_labels(y: Any, predictions: Array) -> list[tuple[Any, Array]]:
    """Return the true and the predicted labels of each output."""
    truths, predicted = split_outputs(y), split_outputs(predictions)
    if len(truths) != len(predicted):
        raise ValueError(f"y has {len(truths)} output(s), but the model has {len(predicted)}.")
    if len(truths) == 1:
        return [(as_targets(y), predictions)]
    # Outputs of several types share an array of objects, whose numbers scikit-learn refuses.
    pairs = zip(truths, predicted, strict=True)
    return [(np.array(list(as_targets(truth))), np.array(list(labels))) for truth, labels in pairs]


def main_scores(model: Any, y: Any, predictions: Any) -> dict[str, float]:
    if is_segmenter(model):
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
    if is_segmenter(model):
        scores = model._scores(X, y)
        return [(scores.classes, scores.confusion)]
    pairs = paired_labels(y, model.predict(X))
    confusions = []
    model_classes = model.classes_ if len(pairs) > 1 else [model.classes_]
    for pair, known in zip(pairs, model_classes, strict=True):
        classes = unique_labels(*pair, known)
        confusions.append((classes, confusion_matrix(*pair, labels=classes)))
    return confusions
