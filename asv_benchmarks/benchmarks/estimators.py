"""Every estimator at its defaults: the suite whose history is kept.

It counts the processor time of one thread, which varies far less than the time on the clock.
"""

import time
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.datasets import make_friedman1
from sklearn.model_selection import train_test_split

from . import data, image_data
from .compression import saved_bytes
from .features import require

ESTIMATORS = {
    "tree classifier": "ndftree:NeuralDecisionTreeClassifier",
    "tree regressor": "ndftree:NeuralDecisionTreeRegressor",
    "forest classifier": "ndftree:NeuralDecisionForestClassifier",
    "forest regressor": "ndftree:NeuralDecisionForestRegressor",
    "boosting classifier": "ndftree:NeuralDecisionBoostingClassifier",
    "boosting regressor": "ndftree:NeuralDecisionBoostingRegressor",
    "soft classifier": "ndftree:SoftDecisionForestClassifier",
    "soft regressor": "ndftree:SoftDecisionForestRegressor",
    "ensemble classifier": "ndftree:NeuralDecisionEnsembleClassifier",
    "ensemble regressor": "ndftree:NeuralDecisionEnsembleRegressor",
    "segmenter": "ndftree:NeuralDecisionForestSegmenter",
}


def _split(name: str) -> Any:
    if name == "segmenter":
        images, masks = image_data.generated(range(2))
        lines = image_data.as_strokes(masks[0], np.random.default_rng(0))
        return images[:1], images[1:], [lines], masks[1:]
    X, y = make_friedman1(2 * max(data.sized(2000), 50), noise=1, random_state=0)
    y = np.digitize(y, [12, 17]) if name.endswith("classifier") else y
    return train_test_split(X, y, test_size=0.5, random_state=0)


class _Estimator:
    params, param_names = (list(ESTIMATORS),), ("estimator",)
    timer, timeout = time.process_time, 300
    rounds, repeat, sample_time, warmup_time = 6, 3, 0.1, 0

    def setup(self, name: str) -> None:
        own = {"ignore_label": image_data.IGNORED} if name == "segmenter" else {}
        self.model = require(ESTIMATORS[name])(n_jobs=1, random_state=0, **own)
        self.X, self.X_test, self.y, self.y_test = _split(name)


class Fit(_Estimator):
    def time_fit(self, name: str) -> None:
        self.model.fit(self.X, self.y)

    def peakmem_fit(self, name: str) -> None:
        self.model.fit(self.X, self.y)


class Fitted(_Estimator):
    warmup_time = 0.1  # a first prediction builds tables that later ones reuse

    def setup_cache(self) -> dict[str, Any]:
        models = {}
        for name in ESTIMATORS:
            with suppress(NotImplementedError):
                super().setup(name)
                models[name] = self.model.fit(self.X, self.y)
        return models

    def setup(self, models: dict[str, Any], name: str) -> None:
        super().setup(name)
        self.model = models[name]

    def time_predict(self, *_: object) -> None:
        self.model.predict(self.X_test)

    def peakmem_predict(self, *_: object) -> None:
        self.model.predict(self.X_test)

    def track_error(self, *_: object) -> float:
        """One less the accuracy, R² or Jaccard score, since asv takes a rise for a regression."""
        return 1 - float(self.model.score(self.X_test, self.y_test))

    def track_bytes(self, *_: object) -> int:
        return saved_bytes(self.model)

    track_error.unit, track_bytes.unit = "error", "bytes"
