"""A first look at ndftree, on data that comes with its dependencies."""

import time

import numpy as np
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

from ._forest import NeuralDecisionForestClassifier


def classify_digits() -> None:
    """Print how ndftree and a random forest do on the same split."""
    X, y = load_digits(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
    models = {
        "ndftree": NeuralDecisionForestClassifier(random_state=0),
        "random forest": RandomForestClassifier(n_jobs=-1, random_state=0),
    }
    print(f"Handwritten digits: {len(y_train)} to fit, {len(y_test)} to test\n")
    print(f"{'':14}{'accuracy':>9}{'fit':>10}{'predict':>10}{'trees':>7}{'nodes a tree':>14}")
    for name, model in models.items():
        start = time.perf_counter()
        model.fit(X_train, y_train)
        fitted = time.perf_counter()
        accuracy = model.score(X_test, y_test)
        fit_ms, predict_ms = 1000 * (fitted - start), 1000 * (time.perf_counter() - fitted)
        nodes = [estimator.tree_.node_count for estimator in model.estimators_]
        print(
            f"{name:14}{accuracy:9.1%}{fit_ms:7.0f} ms{predict_ms:7.1f} ms"
            f"{len(nodes):7}{np.mean(nodes):14.0f}"
        )


if __name__ == "__main__":
    classify_digits()
