"""Joins the inputs, the encoder, the trees and the outputs."""

import json
from typing import Any

from ..._base import model_of
from ..._utils._atomic import open_atomically
from ..._utils._typing import PathLike
from ..._utils._versions import __version__
from ._encoding import encode
from ._graph import Graph
from ._inputs import GraphInputs, input_names
from ._names import distinct_names
from ._outputs import add_outputs, as_labels, output_names


def export_onnx(model: Any, path: PathLike) -> None:
    """Write a fitted classifier or regressor as an ONNX file, which takes the raw columns.

    A model fitted on a DataFrame has an input of shape (rows, 1) for each column, under the
    column's name. It is a string for a category or a text, with "" for a missing value, and
    otherwise a double, with NaN. A model fitted on an array of numbers has the single input ``X``.
    If the array also held text, its columns are the inputs ``x0``, ``x1`` and so on.

    The last output holds the probabilities or the predicted numbers, and a classifier's labels
    come before it. Quantiles are not exported. This needs the ``onnx`` extra.

    Parameters
    ----------
    model : a fitted ndftree classifier or regressor
    path : str or path
    """
    refusal = "export_onnx takes ndftree's regressors and classifiers of tables, not a {}."
    fitted = model_of(model, refusal)
    columns, task = fitted.columns, fitted.task
    inputs = input_names(columns)
    outputs = distinct_names(output_names(task), inputs)
    graph = Graph(inputs + outputs)
    declared = GraphInputs.declare(graph, columns)
    offsets = [declared.numbers(fitted.offset_columns)] if fitted.offset_columns else []
    add_outputs(encode(declared, columns), offsets, fitted, outputs)
    metadata = {"estimator": type(model).__name__}
    if labels := [as_labels(classes).tolist() for classes in task.classes]:
        metadata["classes"] = json.dumps(labels if task.n_outputs > 1 else labels[0])
    content = graph.serialize(metadata, producer_name="ndftree", producer_version=__version__)
    with open_atomically(path) as file:
        file.write(content)
