"""Pinball losses and coverage of 90% intervals, on all rows and on the quiet and noisy ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from benchmarks import frame_data
from benchmarks.frames import LEVELS, Model, pinball_loss
from scipy.stats import gmean

from ._markdown import print_header, print_row


def coverage(y: Any, quantiles: Any) -> float:
    """Return it in percent. Targets on an interval's end count as far as that brings it to 90."""
    margins = np.minimum(y - quantiles[:, 0], quantiles[:, -1] - y)
    return float(100 * np.clip(0.9, np.mean(margins > 0), np.mean(margins >= 0)))


def measure(name: str, models: Sequence[str]) -> list[list[float]]:
    X, X_test, y, y_test = frame_data.frame(name)
    peers = (Model("lightgbm", False, objective="quantile", alpha=level) for level in LEVELS)
    theirs = np.transpose([peer.fit(X, y).predict(X_test) for peer in peers])
    # By the peer's widths, so that no model picks its own rows.
    quiet, _, noisy = np.array_split(np.argsort(theirs[:, -1] - theirs[:, 0]), 3)
    figures = []
    for model in models:
        ours = Model(model, False).fit(X, y).estimator.predict_quantiles(X_test, LEVELS)
        covered = [coverage(y_test[rows], ours[rows]) for rows in (slice(None), quiet, noisy)]
        figures.append([pinball_loss(y_test, ours) / pinball_loss(y_test, theirs), *covered])
    return figures


def run(models: Sequence[str]) -> None:
    models = models or ["forest", "boosting", "ensemble"]
    figures = []
    print_header("set", *models)
    for name in frame_data.real_frames("regression") or ["regression/generated"]:
        figures.append(measure(name, models))
        cells = ("{:.2f}; {:.1f} ({:.0f}, {:.0f})".format(*cell) for cell in figures[-1])
        print_row(name.partition("/")[2], *cells)
    ratios, misses = gmean(np.array(figures)[..., 0]), np.abs(np.array(figures)[..., 1:] - 90)
    means = np.column_stack([ratios, misses.mean(axis=0)])
    print_row(
        "mean ratio; mean miss", *("{:.2f}; {:.1f} ({:.1f}, {:.1f})".format(*m) for m in means)
    )
