"""The models whose files and pickles are kept in fixtures, and the inputs that they are tried on.

Run this file to add the fixtures of a new format version. Those of older versions must stay.
"""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from helpers import forest, soft, tree
from pictures import scene, scenes, segmenter
from sklearn.ensemble import RandomForestClassifier

import ndftree
from ndftree._state import FORMAT_VERSION

FIXTURES = Path(__file__).parent / "fixtures"


def draw_numbers(seed, n=240):
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(n, 7))
    numbers[rng.random(n) < 0.1, 1] = np.nan
    numbers[:, 2] = np.exp(numbers[:, 2])
    numbers[:, 3] += 1e7 * rng.integers(2, size=n)
    numbers[:, 4:] = rng.integers(6, size=(n, 3))
    return numbers


def as_frame(numbers):
    """Columns that use every part of the encoding."""
    frame = pd.DataFrame(numbers, columns=["plain", "gappy", "skewed", "far", "town", "id", "day"])
    frame["town"] = np.array(["Oslo", "Lima", "Köln", "Kyiv", "Pune", None])[
        numbers[:, 4].astype(int)
    ]
    frame["id"] = 2**60 + numbers[:, 5].astype(np.int64)
    frame["day"] = np.datetime64("2024-01-01") + numbers[:, 6].astype("m8[D]")
    return frame


def labels_of(numbers):
    total = numbers[:, 0] * np.nan_to_num(numbers[:, 1]) + numbers[:, 4] % 3 + numbers[:, 5] / 6
    return np.array(["low", "mid", "high"])[np.digitize(total, [0.9, 1.9])]


def fit_all():
    numbers = draw_numbers(0)
    frame, y = as_frame(numbers), labels_of(numbers)
    small = {"min_samples_split": 30}
    return {
        "tree": tree(topology="mlpc", weight_price=None, max_features=4, **small).fit(frame, y),
        "forest": forest(3, leaf_smoothing=2.0, class_weight={"low": 2}, **small).fit(frame, y),
        "soft": soft(hidden_layer_sizes=(6, 5), max_iter=5, early_stopping=True).fit(frame, y),
        "compressed": ndftree.compress(
            forest(4).fit(frame, y), frame, y, X_val=frame, y_val=y, max_bytes=2600, random_state=0
        ),
        "converted": ndftree.from_sklearn(
            RandomForestClassifier(2, random_state=0, **small).fit(numbers, y == "mid")
        ),
        "segmenter": segmenter(n_stages=2, use_position=True, max_depth=2, radius=24).fit(
            *scenes(noise=120)
        ),
        "paper": ndftree.NeuralDecisionForestSegmenter.from_paper(
            "p", channels="derived", n_estimators=1, max_depth=2, random_state=0
        ).fit(scene(noise=60)[0] / 255, scene()[1]),
    }


def input_for(name, numbers, image):
    inputs = {"converted": numbers, "segmenter": image, "paper": image / 255}
    return inputs[name] if name in inputs else as_frame(numbers)


if __name__ == "__main__":
    folder = FIXTURES / f"format_{FORMAT_VERSION}"
    folder.mkdir(parents=True)
    inputs = {"numbers": draw_numbers(1, 60), "image": scene((14, 17), 5, noise=90)[0]}
    results = {}
    for name, model in fit_all().items():
        ndftree.save(model, folder / f"{name}.ndf")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
        results[name] = model.predict_proba(input_for(name, **inputs))
        results[f"{name}_labels"] = model.predict(input_for(name, **inputs))
    np.savez_compressed(folder / "expected.npz", **inputs, **results)
