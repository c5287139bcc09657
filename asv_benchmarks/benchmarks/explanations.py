"""Shapley values and held-out importances."""

from . import frame_data
from .features import require
from .frames import Model

N_ROWS = 50


class Explain:
    params = (["forest", "one bag"],)
    param_names = ("model",)
    timeout = 600

    def setup(self, model: str) -> None:
        self.explain = require("ndftree.inspection:explain")
        self.importances = require("ndftree.inspection:HeldOutImportances")
        self.split = split = frame_data.frame("regression/generated")
        self.model = Model(model, False).fit(split.X_train, split.y_train).estimator

    def time_explain(self, model: str) -> None:
        self.explain(self.model, self.split.X_test[:N_ROWS], background=self.split.X_train[:N_ROWS])

    def time_held_out_importances(self, model: str) -> None:
        self.importances(self.model, cv="prefit").fit(self.split.X_test, self.split.y_test)
