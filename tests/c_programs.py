"""Compiles and runs exported C files."""

import ctypes
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import has_soft_trees
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_regressor

import ndftree
from ndftree._base import model_of
from ndftree._model import Calibration, Identity

COMPILERS = sorted(
    {path for name in (os.environ.get("CC", "cc"), "clang") if (path := shutil.which(name))}
)
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Werror"]


def as_number(cell):
    if pd.isna(cell):
        return np.nan
    return cell.timestamp() if isinstance(cell, pd.Timestamp) else float(cell)


class Compiled:
    def __init__(self, model, folder, compiler=None, flags=("-O2",)):
        if not COMPILERS or sys.platform != "linux":
            pytest.skip("it builds a library with no C runtime, as compilers for Linux can")
        compiler = compiler or COMPILERS[0]
        source, self.n_classes = folder / "model.c", np.sum(getattr(model, "n_classes_", 0))
        binary = folder / f"model{len(list(folder.iterdir()))}.so"
        ndftree.export_c(model, source, prefix="m")
        command = [compiler, *STRICT, *flags, "-shared", "-fPIC", "-nostdlib", source, "-o", binary]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        self.library = ctypes.CDLL(str(binary))
        self.library.m_category.restype = ctypes.c_double

    def category(self, column, text):
        return self.library.m_category(column, text.encode() if isinstance(text, str) else None)

    def names(self, array, count):
        return [text.decode() for text in (ctypes.c_char_p * count).in_dll(self.library, array)]

    def outputs_with_texts(self, frame, width):
        """Call a model that reads text on a frame as it is."""
        out = np.zeros((len(frame), width))
        for cells, written in zip(frame.itertuples(index=False), out, strict=True):
            texts = [cell.encode() if isinstance(cell, str) else None for cell in cells]
            row = [
                self.category(j, cell) if isinstance(cell, str) else as_number(cell)
                for j, cell in enumerate(cells)
            ]
            pointers = (ctypes.c_char_p * len(texts))(*texts)
            self.library.m_predict(np.array(row).ctypes, pointers, written.ctypes)
        return out

    def predict(self, X):
        X, out = np.ascontiguousarray(X, np.float64), np.zeros((len(X), self.n_classes))
        best = [
            self.library.m_predict(row.ctypes, written.ctypes)
            for row, written in zip(X, out, strict=True)
        ]
        return np.array(best), out

    def predict_numbers(self, X, n_outputs):
        self.library.m_predict.restype = ctypes.c_double
        X, out = np.ascontiguousarray(X, np.float64), np.zeros((len(X), n_outputs))
        for row, written in zip(X, out, strict=True):
            self.library.m_predict(row.ctypes, written.ctypes)
        return np.array([self.library.m_predict(row.ctypes, None) for row in X]), out

    def predict_outputs(self, X, n_outputs):
        X, best = np.ascontiguousarray(X, np.float64), np.zeros((len(X), n_outputs), np.intc)
        out = np.zeros((len(X), self.n_classes))
        for row, probabilities, positions in zip(X, out, best, strict=True):
            assert self.library.m_predict(row.ctypes, probabilities.ctypes, None) == 0
            assert self.library.m_predict(row.ctypes, None, positions.ctypes) == 0
        return np.array(self.names("m_classes", self.n_classes))[best], out


def assert_same(model, compiled, X, rows=None):
    rtol = 0 if isinstance(model_of(model).link, Identity | Calibration) else 1e-14
    atol = 1e-4 if has_soft_trees(model) else 0
    if is_regressor(model):
        first, values = compiled.predict_numbers(X if rows is None else rows, model.n_outputs_)
        assert_allclose(values, model.predict(X).reshape(len(X), -1), rtol=rtol, atol=atol)
        assert_array_equal(first, values[:, 0])
        return
    if (n_outputs := model.n_outputs_) > 1:
        labels, probabilities = compiled.predict_outputs(X if rows is None else rows, n_outputs)
        assert_array_equal(labels, model.predict(X))
        assert_array_equal(probabilities, np.hstack(model.predict_proba(X)))
        return
    best, probabilities = compiled.predict(X if rows is None else rows)
    assert_array_equal(model.classes_[best], model.predict(X))
    assert_allclose(probabilities, model.predict_proba(X), rtol=rtol, atol=atol)
