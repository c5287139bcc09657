"""A fitted model, through each interface that serves it."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import ndftree

from . import frame_data
from .data import sized
from .features import require
from .frames import Model


class Served:
    params = (["forest", "boosting"],)
    param_names = ("model",)
    timeout = 600

    def setup(self, model: str) -> None:
        X, self.rows, y, _ = frame_data.frame("regression/generated")
        self.model = Model(model, False).fit(X, y).estimator
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "model")

    def teardown(self, model: str) -> None:
        self.folder.cleanup()


class Frames(Served):
    def time_many_rows(self, model: str) -> None:
        self.model.predict(self.rows)

    def time_one_row(self, model: str) -> None:
        self.model.predict(self.rows[:1])


class Records(Served):
    def setup(self, model: str) -> None:
        require("ndftree._input._records")
        super().setup(model)
        self.records = self.rows.to_dict("records")

    def time_many_rows(self, model: str) -> None:
        self.model.predict(self.records)

    def time_one_row(self, model: str) -> None:
        self.model.predict(self.records[:1])


class Files(Served):
    def setup(self, model: str) -> None:
        super().setup(model)
        ndftree.save(self.model, self.path)

    def time_save(self, model: str) -> None:
        ndftree.save(self.model, self.path)

    def time_load(self, model: str) -> None:
        ndftree.load(self.path)


class Onnx(Served):
    def setup(self, model: str) -> None:
        export, start = require("ndftree:export_onnx"), require("onnxruntime:InferenceSession")
        super().setup(model)
        export(self.model, self.path)
        self.session = start(self.path)
        self.feed: dict[str, Any] = {}
        for wanted in self.session.get_inputs():
            column = self.rows[[wanted.name]]
            is_text = wanted.type == "tensor(string)"
            self.feed[wanted.name] = column.astype(str if is_text else float).to_numpy()

    def time_many_rows(self, model: str) -> None:
        self.session.run(None, self.feed)


class ManyOutputs:
    timeout = 600

    def setup(self) -> None:
        rng = np.random.default_rng(0)
        self.X = rng.standard_normal((sized(10_000), 20))
        self.y = self.X @ rng.standard_normal((20, 100))
        self.forest = Model("forest", False).estimator.fit(self.X, self.y)

    def time_fit(self) -> None:
        self.forest.fit(self.X, self.y)

    def time_save(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            ndftree.save(self.forest, Path(folder, "model"))
