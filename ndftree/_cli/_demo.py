"""A first look at ndftree, on data that comes with its dependencies."""

import time
from pathlib import Path

import numpy as np
from sklearn.datasets import load_diabetes, load_digits, load_sample_image
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import r2_score, root_mean_squared_error
from sklearn.model_selection import train_test_split

from .._base import grows_trees, model_of
from .._boosting import NeuralDecisionBoostingClassifier, NeuralDecisionBoostingRegressor
from .._forest import NeuralDecisionForestClassifier, NeuralDecisionForestRegressor
from .._image import NeuralDecisionForestSegmenter
from .._model import TreeMember
from .._utils._atomic import open_atomically
from ..inspection import plot_overlay
from ..inspection._plots._style import own_figures

_UNLABELLED = 255
# Each stroke runs from one row and column to another.
_STROKES = {
    "sky": [(15, 30, 10, 600), (170, 400, 130, 610), (130, 30, 45, 190), (50, 270, 190, 380)],
    "temple": [
        (75, 205, 340, 230),
        (125, 125, 125, 320),
        (215, 105, 220, 335),
        (300, 85, 300, 350),
    ],
    "lake": [(220, 350, 225, 540), (250, 380, 255, 530), (300, 370, 280, 500)],
    "trees": [(380, 20, 415, 330), (310, 440, 410, 620), (160, 615, 270, 580), (200, 10, 240, 35)],
}


def classify_digits() -> None:
    """Print how ndftree and a random forest do on the same split."""
    X, y = load_digits(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
    models = {
        "ndftree forest": NeuralDecisionForestClassifier(random_state=0),
        "ndftree boosting": NeuralDecisionBoostingClassifier(n_bags=1, random_state=0),
        "random forest": RandomForestClassifier(n_jobs=-1, random_state=0),
    }
    print(f"Handwritten digits: {len(y_train)} to fit, {len(y_test)} to test\n")
    print(f"{'':17}{'accuracy':>9}{'fit':>10}{'predict':>10}{'trees':>7}{'nodes a tree':>14}")
    for name, model in models.items():
        start = time.perf_counter()
        model.fit(X_train, y_train)
        fitted = time.perf_counter()
        accuracy = model.score(X_test, y_test)
        fit_ms, predict_ms = 1000 * (fitted - start), 1000 * (time.perf_counter() - fitted)
        trees = (
            model_of(model).only(TreeMember).trees
            if grows_trees(model)
            else [tree.tree_ for tree in model]
        )
        nodes = [tree.node_count for tree in trees]
        print(
            f"{name:17}{accuracy:9.1%}{fit_ms:7.0f} ms{predict_ms:7.1f} ms"
            f"{len(nodes):7}{np.mean(nodes):14.0f}"
        )


def predict_numbers() -> None:
    """Print the errors of ndftree and a random forest, and how often the intervals hold."""
    X, y = load_diabetes(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
    forest = NeuralDecisionForestRegressor(random_state=0)
    models = {
        "ndftree forest": forest,
        "ndftree boosting": NeuralDecisionBoostingRegressor(random_state=0),
        "random forest": RandomForestRegressor(n_jobs=-1, random_state=0),
    }
    print(f"\nProgression of diabetes: {len(y_train)} patients to fit, {len(y_test)} to test\n")
    print(f"{'':17}{'RMSE':>9}{'R2':>10}")
    for name, model in models.items():
        predicted = model.fit(X_train, y_train).predict(X_test)
        rmse, r2 = root_mean_squared_error(y_test, predicted), r2_score(y_test, predicted)
        print(f"{name:17}{rmse:9.1f}{r2:10.2f}")
    low, high = forest.predict_quantiles(X_test, [0.05, 0.95]).T
    coverage = np.mean((low <= y_test) & (y_test <= high))
    print(f"\nThe ndftree forest's 90% intervals hold {coverage:.0%} of the test values.")


def label_photograph(path: Path) -> None:
    """Label one of scikit-learn's photographs from a few strokes, and write an overlay."""
    image = load_sample_image("china.jpg")
    strokes = np.full(image.shape[:2], _UNLABELLED, np.uint8)
    for label, lines in enumerate(_STROKES.values()):
        for line in lines:
            for row, column in np.linspace(line[:2], line[2:], 500).astype(int):
                strokes[row - 1 : row + 2, column - 1 : column + 2] = label

    start = time.perf_counter()
    model = NeuralDecisionForestSegmenter(ignore_label=_UNLABELLED, random_state=0)
    labels = model.fit(image, strokes).predict(image)
    seconds = time.perf_counter() - start

    with own_figures():
        ax = plot_overlay(image, labels, class_names=dict(enumerate(_STROKES)), alpha=0.5)
    ax.contour(strokes != _UNLABELLED, [0.5], colors="black", linewidths=0.6)
    with open_atomically(path) as file:
        ax.figure.savefig(file, format="png", dpi=110, bbox_inches="tight")  # type: ignore[union-attr]
    n_strokes = sum(map(len, _STROKES.values()))
    print(f"\nA photograph, labelled from {n_strokes} strokes in {seconds:.1f} s: {path}")
