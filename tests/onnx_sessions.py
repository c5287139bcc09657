"""Runs exported ONNX files in onnxruntime. `exported` writes m.onnx in the current folder."""

import numpy as np
import pandas as pd
import pytest
from helpers import has_soft_trees, outputs_of
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_regressor

import ndftree
from ndftree._base import model_of
from ndftree._model import Calibration, Identity

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def start(source):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(source, options)


def exported(model):
    ndftree.export_onnx(model, "m.onnx")
    onnx.checker.check_model("m.onnx", full_check=True)
    return start("m.onnx")


def as_strings(cells):
    return np.vectorize(lambda cell: "" if pd.isna(cell) else str(cell), [object])(cells)


def run(session, X):
    inputs = session.get_inputs()
    cells = X if isinstance(X, np.ndarray) else X.astype(object).to_numpy()
    parts = np.hsplit(cells, len(inputs))
    feed = {
        wanted.name: as_strings(part) if wanted.type == "tensor(string)" else part.astype(float)
        for wanted, part in zip(inputs, parts, strict=True)
    }
    return session.run(None, feed)


def assert_same(model, X, given=None, session=None):
    *labels, table = run(session or exported(model), X if given is None else given)
    link, expected = model_of(model).link, outputs_of(model, X)
    expected = np.hstack(expected) if isinstance(expected, list) else expected.reshape(len(X), -1)
    is_exact = isinstance(link, Identity | Calibration) and link.calibration.power == 1
    tolerance = {"rtol": 0 if is_exact else 1e-12, "atol": 1e-300}
    if has_soft_trees(model):
        tolerance = {"atol": 1e-5 if isinstance(model_of(model).link, Calibration) else 1e-4}
    assert_allclose(table, expected, **tolerance)
    assert table.shape == expected.shape
    if not is_regressor(model):
        assert_array_equal(np.column_stack(labels), model.predict(X).reshape(len(X), -1))
