"""Test error against bytes, for compressed forests and for peers sized to each budget."""

import tempfile
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from benchmarks import data
from benchmarks.compression import COMMON, saved_bytes
from benchmarks.peers import ObliqueForest
from benchmarks.tables import make_model
from matplotlib.figure import Figure
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

import ndftree

from ._markdown import print_row

BUDGETS = (16_000, 64_000, 256_000)
SETS = ("letter", "covertype_15k", "satimage")
COLOURS = ("#000000", "#0072b2", "#009e73", "#e69f00", "#cc79a7")


class Fitted(NamedTuple):
    predict: Callable[[Any], Any]
    n_bytes: int


# Fits rows and labels at a size, which is a number of trees or of units.
Shape = Callable[[Any, Any, int], Fitted]


def deflated(arrays: list[Any], dtype: type) -> int:
    return len(zlib.compress(np.concatenate([np.ravel(a) for a in arrays]).astype(dtype).tobytes()))


def random_forest(n_leaves: int, X: Any, y: Any, size: int) -> Fitted:
    """Fit a random forest, and store it in ndftree's format, which is far smaller than a pickle."""
    model = RandomForestClassifier(size, max_leaf_nodes=n_leaves, criterion="entropy", **COMMON)
    return Fitted(model.fit(X, y).predict, saved_bytes(ndftree.from_sklearn(model)))


def lightgbm(n_leaves: int, X: Any, y: Any, size: int) -> Fitted:
    """Fit LightGBM, and count only what prediction needs, in binary, with 16-bit leaves."""
    from lightgbm import LGBMClassifier

    rate = float(np.clip(8 / size, 0.05, 0.4))
    model = LGBMClassifier(
        n_estimators=size,
        num_leaves=n_leaves,
        learning_rate=rate,
        reg_lambda=1,
        verbose=-1,
        **COMMON,
    )
    lines = [
        line.partition("=") for line in model.fit(X, y).booster_.model_to_string().splitlines()
    ]
    types = {
        "split_feature": np.uint8,
        "threshold": np.float32,
        "left_child": np.int8,
        "leaf_value": np.float16,
    }
    n_bytes = 0
    for name, dtype in types.items():
        arrays = [np.array(text.split(), float) for key, _, text in lines if key == name]
        n_bytes += deflated(arrays, dtype)
    return Fitted(model.predict, n_bytes)


def oblique_forest(depth: int, X: Any, y: Any, size: int) -> Fitted:
    forest = ObliqueForest([], num_trees=size, max_depth=depth).fit(X, y)
    with tempfile.TemporaryDirectory() as folder:
        forest.model.save(folder)
        stored = b"".join(path.read_bytes() for path in Path(folder).iterdir())
    return Fitted(forest.predict, len(zlib.compress(stored)))


def perceptron(n_layers: int, X: Any, y: Any, size: int) -> Fitted:
    """Fit an MLP, and round its weights to 16 bits."""
    scaler, width = StandardScaler().fit(X), max(round(size ** (1 / n_layers)), 2)
    model = MLPClassifier(
        [width] * n_layers, alpha=1e-3, learning_rate_init=2e-3, max_iter=100, random_state=0
    )
    model.fit(scaler.transform(X), y)
    weights = [*model.coefs_, *model.intercepts_]
    for array in weights:
        array[:] = array.astype(np.float16)
    return Fitted(
        lambda rows: model.predict(scaler.transform(rows)),
        deflated(weights, np.float16) + 8 * X.shape[1],
    )


# Each peer's shapes, and the size that is tried first.
PEERS: dict[str, tuple[list[Shape], int]] = {
    "MLP": ([partial(perceptron, 2)], 2500),
    "LightGBM": ([partial(lightgbm, n) for n in (6, 16, 40)], 8),
    "pruned random forest": ([partial(random_forest, n) for n in (100, 500, 2500)], 4),
    "YDF oblique forest": ([partial(oblique_forest, n) for n in (7, 10, 14, -1)], 2),
}


def within(shape: Shape, X: Any, y: Any, size: int, budget: int) -> tuple[int, Fitted] | None:
    """Return about the largest size that fits, and its model."""
    for attempt in range(5):
        fitted = shape(X, y, size)
        better = int(0.98 * size * budget / fitted.n_bytes)
        if fitted.n_bytes <= budget and (attempt > 1 or better < 1.15 * size + 1):
            return size, fitted
        if size == 1 and fitted.n_bytes > budget:
            break
        size = max(min(better, 500 * size), 1)
    return None


def peer_points(name: str, split: data.Split) -> Iterator[tuple[int, float]]:
    shapes, first = PEERS[name]
    X, X_held, y, y_held = train_test_split(
        split.X_train, split.y_train, test_size=0.2, random_state=0
    )
    for budget in BUDGETS:
        ranked = [(0.0, first * budget // BUDGETS[0], shapes[0])]
        if len(shapes) > 1:
            ranked = []
            for shape in shapes:
                if found := within(shape, X, y, first, budget):
                    size, fitted = found
                    ranked.append((np.mean(fitted.predict(X_held) != y_held), size, shape))
        for _, size, shape in sorted(ranked, key=lambda trial: trial[0]):
            if found := within(shape, split.X_train, split.y_train, size, budget):
                _, fitted = found
                yield fitted.n_bytes, 100 * np.mean(fitted.predict(split.X_test) != split.y_test)
                break


def compressed_points(name: str, split: data.Split) -> Iterator[tuple[int, float]]:
    model = make_model("ndftree", name).fit(split.X_train, split.y_train)
    for budget in BUDGETS:
        small = ndftree.compress(model, split.X_train, split.y_train, max_bytes=budget, **COMMON)
        yield saved_bytes(small), 100 * (1 - small.score(split.X_test, split.y_test))


def run(picture: str, sets: Sequence[str]) -> None:
    warnings.simplefilter("ignore")
    sets = sets or SETS
    figure = Figure((10, 3.8), layout="constrained")
    for ax, name in zip(figure.subplots(1, len(sets), squeeze=False)[0], sets, strict=True):
        split = data.table(name)
        by_model = {"ndftree": compressed_points(name, split)}
        by_model |= {peer: peer_points(peer, split) for peer in PEERS}
        for model, colour, marker in zip(by_model, COLOURS, "osD^v", strict=True):
            points = list(by_model[model])
            print_row(name, model, *(f"{n:,} B: {error:.2f}%" for n, error in points))
            n_bytes, errors = np.reshape(points, (-1, 2)).T
            ax.loglog(n_bytes / 1000, errors, marker=marker, color=colour, label=model)
        ax.set(title=name, xlabel="file, kB")
        ax.set_xticks([n // 1000 for n in BUDGETS], [str(n // 1000) for n in BUDGETS])
        ax.tick_params("x", which="minor", bottom=False, labelbottom=False)
        ax.yaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_minor_formatter("{x:g}")
    figure.supylabel("test error, %", size="medium")
    figure.legend(
        *ax.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False
    )
    figure.savefig(picture, dpi=100)
