"""Forests and boosting on mixed tables, for classes and for numbers."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, mean_pinball_loss, root_mean_squared_error

from . import frame_data
from .features import require
from .peers import THREADS

SETS = [*frame_data.GENERATED, *frame_data.real_frames()]
LEVELS = [0.05, 0.5, 0.95]
# One sure mistake would otherwise decide a random forest's log loss.
_LEAST_PROBABILITY = 1e-4

# Each model's module, the start of its class's name, and its settings.
_OURS = {"n_jobs": THREADS, "random_state": 0}
MODELS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "forest": ("ndftree", "NeuralDecisionForest", _OURS),
    "boosting": ("ndftree", "NeuralDecisionBoosting", _OURS),
    "one bag": ("ndftree", "NeuralDecisionBoosting", _OURS | {"n_bags": 1}),
    "thresholds": ("ndftree", "NeuralDecisionBoosting", _OURS | {"topology": "threshold"}),
    "soft": ("ndftree", "SoftDecisionForest", _OURS),
    "ensemble": ("ndftree", "NeuralDecisionEnsemble", _OURS),
    "random forest": ("sklearn.ensemble", "RandomForest", _OURS),
    "lightgbm": ("lightgbm", "LGBM", _OURS | {"verbose": -1}),
    "xgboost": ("xgboost", "XGB", _OURS),
    "catboost": (
        "catboost",
        "CatBoost",
        {"thread_count": THREADS, "verbose": 0, "allow_writing_files": False},
    ),
}


class Model:
    """Other libraries get categories as codes, and are told of them if they can use them."""

    def __init__(self, model: str, has_classes: bool, **settings: Any) -> None:
        self.module, stem, usual = MODELS[model]
        task = "Classifier" if has_classes else "Regressor"
        self.estimator = require(f"{self.module}:{stem}{task}")(**usual, **settings)
        self.method = "predict_proba" if has_classes else "predict"

    def read(self, X: Any) -> Any:
        if self.module == "ndftree":
            return X
        columns = [X[c].cat.codes if X[c].dtype == "category" else X[c].astype(float) for c in X]
        return pd.DataFrame({f"f{j}": column for j, column in enumerate(columns)})

    def fit(self, X: Any, y: Any) -> Self:
        columns = [j for j, c in enumerate(X) if X[c].dtype == "category"]
        options: dict[str, dict[str, Any]] = {
            "lightgbm": {"categorical_feature": columns or "auto"},
            "catboost": {"cat_features": columns},
        }
        self.estimator.fit(self.read(X), y, **options.get(self.module, {}))
        return self

    def predict(self, X: Any) -> Any:
        return getattr(self.estimator, self.method)(self.read(X))


def loss(y: Any, predicted: Any) -> float:
    """The log loss of probabilities, or the root mean squared error of numbers."""
    if predicted.ndim == 1:
        return float(root_mean_squared_error(y, predicted))
    shares = np.maximum(predicted, _LEAST_PROBABILITY)
    return float(log_loss(y, shares / shares.sum(axis=1)[:, None], labels=range(shares.shape[1])))


def pinball_loss(y: Any, quantiles: Any) -> float:
    pairs = zip(LEVELS, quantiles.T, strict=True)
    return float(np.mean([mean_pinball_loss(y, ends, alpha=level) for level, ends in pairs]))


class Fit:
    params = (SETS, ["forest", "boosting", "one bag", "lightgbm"])
    param_names = ("data", "model")
    timeout = 600

    def setup(self, name: str, model: str) -> None:
        self.split, self.model = frame_data.frame(name), Model(model, frame_data.has_classes(name))

    def time_fit(self, name: str, model: str) -> None:
        self.model.fit(self.split.X_train, self.split.y_train)

    def peakmem_fit(self, name: str, model: str) -> None:
        self.time_fit(name, model)


class Fitted:
    params, param_names, timeout = Fit.params, Fit.param_names, Fit.timeout

    def setup(self, name: str, model: str) -> None:
        self.split = split = frame_data.frame(name)
        self.model = Model(model, frame_data.has_classes(name)).fit(split.X_train, split.y_train)

    def time_predict(self, name: str, model: str) -> None:
        self.model.predict(self.split.X_test)

    def track_loss(self, name: str, model: str) -> float:
        return loss(self.split.y_test, self.model.predict(self.split.X_test))


class Quantiles:
    params = ([name for name in SETS if not frame_data.has_classes(name)],)
    param_names = ("data",)
    timeout = 600

    def setup(self, name: str) -> None:
        self.split = split = frame_data.frame(name)
        self.forest = Model("forest", False).fit(split.X_train, split.y_train).estimator
        self.quantiles = self.forest.predict_quantiles(split.X_test, LEVELS)

    def time_predict_quantiles(self, name: str) -> None:
        self.forest.predict_quantiles(self.split.X_test, LEVELS)

    def track_pinball_loss(self, name: str) -> float:
        return pinball_loss(self.split.y_test, self.quantiles)
