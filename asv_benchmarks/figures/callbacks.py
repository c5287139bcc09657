"""The time of a boosted fit that reports to Optuna, over that of a plain one."""

import timeit
from typing import Any

import numpy as np
import optuna
from sklearn.datasets import make_friedman1

from ndftree import NeuralDecisionBoostingRegressor

from ._markdown import print_header, print_row


class Reporting:
    """The manual's callback, but it lets every trial finish."""

    def __init__(self, trial: optuna.Trial) -> None:
        self.trial = trial

    def on_fit_task_end(
        self, estimator: Any, context: Any, *, fitted_estimator: Any = None
    ) -> None:
        if context.task_name == "rounds":
            score = np.mean([curve.max() for curve in fitted_estimator.validation_score_])
            self.trial.report(score, context.task_id)
            self.trial.should_prune()

    def setup(self, estimator: Any, context: Any) -> None: ...
    def on_fit_task_begin(self, estimator: Any, context: Any) -> None: ...
    def teardown(self, estimator: Any, context: Any) -> None: ...


def measure(n_rows: int) -> Any:
    """Return the least seconds without and with the callback, taken in turns."""
    (X, y), study = make_friedman1(n_rows, noise=1, random_state=0), optuna.create_study()

    def seconds(*callbacks: Reporting) -> float:
        model = NeuralDecisionBoostingRegressor(random_state=0).set_callbacks(*callbacks)
        return timeit.timeit(lambda: model.fit(X, y), number=1)

    times = []
    for _ in range(8):
        trial = study.ask()
        times.append([seconds(), seconds(Reporting(trial))])
        study.tell(trial, 0)
    # The pruner begins to compare after five trials.
    return np.min(times, axis=0)[0], np.min(times[5:], axis=0)[1]


def run() -> None:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    print_header("rows", "plain fit, s", "with pruning / plain")
    for n_rows in 1000, 10_000, 100_000:
        plain, watched = measure(n_rows)
        print_row(f"{n_rows:,}", f"{plain:.2f}", f"{watched / plain:.2f}")
