"""The training and routing kernels, on each instruction set."""

import timeit

import numpy as np
from threadpoolctl import threadpool_limits

from . import data
from .features import require
from .tables import make_model

INSTRUCTION_SETS = ["baseline", "avx2", "avx512"]
_WIDTHS = (80, 8, 1)
_MATRIX_SIDE = 1000


def _use(name: str) -> None:
    if name not in require("ndftree._core._kernels:supported_instruction_sets")():
        raise NotImplementedError
    require("ndftree._core._kernels:use_instruction_set")(name)


class OneNode:
    """A node of 30,000 samples, 80 inputs and 8 hidden units."""

    params = (INSTRUCTION_SETS,)
    param_names = ("instructions",)

    def setup(self, name: str) -> None:
        _use(name)
        rng, self.n = np.random.default_rng(0), data.sized(30_000)
        features = rng.standard_normal((self.n, _WIDTHS[0]), np.float32)
        sort_samples = require("ndftree._fit._grown._sampling:sort_samples")
        self.block = require("ndftree._core._testing:Block")(
            require("ndftree._core._source:DenseSource")(features, False),
            sort_samples(rng.integers(2, size=self.n), np.ones(self.n)),
        )
        self.weights = 0.1 * rng.standard_normal(81 * 8 + 9, np.float32)

    def time_gradient(self, name: str) -> None:
        self.block.gradient(_WIDTHS, self.weights, np.array([0.7, 0.3]), np.array([0.3, 0.7]))

    def time_routing(self, name: str) -> None:
        self.block.logits(_WIDTHS, self.weights)

    def track_share_of_sgemm(self, name: str) -> float:
        """Only the layers' multiply-adds count. BLAS uses the processor's best instructions."""
        matrix = np.ones((_MATRIX_SIDE, _MATRIX_SIDE), np.float32)
        with threadpool_limits(1):
            theirs = min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=10))
        ours = min(timeit.repeat(lambda: self.time_gradient(name), number=1, repeat=100))
        return self.n * (2 * 80 * 8 + 3 * 8) / ours / (_MATRIX_SIDE**3 / theirs)


class WholeForest:
    params = (INSTRUCTION_SETS,)
    param_names = ("instructions",)
    timeout = 600

    def setup(self, name: str) -> None:
        _use(name)
        self.split = data.table("generated")
        self.model = make_model("ndftree", "generated").fit(self.split.X_train, self.split.y_train)

    def time_fit(self, name: str) -> None:
        self.model.fit(self.split.X_train, self.split.y_train)

    def time_predict(self, name: str) -> None:
        self.model.predict(self.split.X_test)
