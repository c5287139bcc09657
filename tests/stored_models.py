"""The models whose files and pickles are kept in fixtures, and the inputs that they are tried on.

Run this file to add the fixtures of a new format version. Those of older versions must stay.
"""

import pickle
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from files import succeed
from helpers import (
    boosting,
    boosting_regressor,
    encoder_of,
    forest,
    forest_regressor,
    soft,
    tree,
    tree_regressor,
)
from pictures import changed, phantoms, scene, scenes, segmenter
from sklearn.base import is_regressor
from sklearn.ensemble import RandomForestClassifier

import ndftree
from ndftree._base import learner_of, model_of, with_model
from ndftree._format._migrations import FORMAT_VERSION

FIXTURES = Path(__file__).parent / "fixtures"
BACKBONE = FIXTURES / "backbone"
NODE_ARRAYS = ("children_right", "n_node_samples", "weighted_n_node_samples", "value", "impurity")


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


def totals_of(numbers):
    return numbers[:, 0] * np.nan_to_num(numbers[:, 1]) + numbers[:, 4] % 3 + numbers[:, 5] / 6


def labels_of(numbers):
    return np.array(["low", "mid", "high"])[np.digitize(totals_of(numbers), [0.9, 1.9])]


def fit_on_the_command_line(frame, y):
    """Such a model also holds notes on its file."""
    with tempfile.TemporaryDirectory() as folder:
        table, model = Path(folder, "rows.parquet"), Path(folder, "model.ndf")
        frame.assign(level=y).to_parquet(table)
        settings = ["--estimator", "forest", "--set", "n_estimators=2", "--set", "max_depth=3"]
        succeed("fit", table, "--target", "level", *settings, "-o", model)
        return ndftree.load(model)


def fit_all():
    numbers = draw_numbers(0)
    frame, y = as_frame(numbers), labels_of(numbers)
    small, images = {"min_samples_split": 30}, scenes(noise=120)
    judged = {"X_val": frame, "y_val": y, "random_state": 0}
    models = {
        "tree": tree(topology="mlpc", weight_price=None, max_features=4, **small).fit(frame, y),
        "forest": forest(3, leaf_smoothing=2.0, class_weight={"low": 2}, **small).fit(frame, y),
        "soft": soft(hidden_layer_sizes=(6, 5), max_iter=5, early_stopping=True).fit(frame, y),
        "compressed": ndftree.compress(forest(4).fit(frame, y), frame, y, max_bytes=2600, **judged),
        "converted": ndftree.from_sklearn(
            RandomForestClassifier(2, random_state=0, **small).fit(numbers, y == "mid")
        ),
        "segmenter": segmenter(n_stages=2, use_position=True, max_depth=2, radius=24).fit(*images),
        "paper": ndftree.NeuralDecisionForestSegmenter.from_paper(
            "p", channels="derived", n_estimators=1, max_depth=2, random_state=0
        ).fit(scene(noise=60)[0] / 255, scene()[1]),
        "command_line": fit_on_the_command_line(frame, y),
    }
    bagged = forest(12, oob_score=True, max_samples=60, warm_start=True, max_depth=2).fit(frame, y)
    return models | {
        "out_of_bag": bagged.set_params(n_estimators=13, l1=1.0).fit(frame, y),
        "member": models["forest"].estimators_[1],
        "refined": ndftree.refine(models["forest"], frame, y, **judged),
        "compressed_soft": ndftree.compress(models["soft"], frame, y, max_bytes=1750, **judged),
        "compressed_segmenter": ndftree.compress(
            segmenter(max_depth=2).fit(*images), *images, max_bytes=1800, random_state=0
        ),
    }


def with_shops(numbers):
    """Add a column of many categories."""
    return as_frame(numbers).assign(shop=(numbers[:, 0] * 1e4 % 36).astype(int).astype(str))


def fit_with_pairs():
    numbers = draw_numbers(0, 500)
    frame = with_shops(numbers)
    shops = frame["shop"].astype(int)
    y = totals_of(numbers) + shops % 5 + 8 * ((shops + numbers[:, 4]) % 2)
    model = boosting_regressor(max_iter=3, max_depth=3).fit(frame, y + shops % 7)
    assert encoder_of(model).pairs
    return model


def fit_with_grid():
    """Only far larger masks would choose a grid by themselves."""
    model = segmenter(n_estimators=9, n_stages=1, max_depth=3).fit(*scenes(noise=120))
    return changed(model, grid_step=4)


def fit_later_kinds():
    """The kinds of model that format 1 cannot hold."""
    numbers = draw_numbers(0)
    frame, y, labels = as_frame(numbers), totals_of(numbers), labels_of(numbers)
    small, rising = {"min_samples_split": 30}, {"monotonic_cst": {"day": 1}}
    bagged = {"oob_score": True, "bootstrap": True, "max_samples": 60, "max_depth": 2}
    short = {"max_iter": 3, "max_depth": 3, "weight_price": 0.05}
    return {
        "boosting": boosting(**short).fit(frame, labels),
        "boosting_binary": boosting(**short, **rising).fit(frame, labels == "low"),
        "boosting_poisson": boosting_regressor(loss="poisson", **short).fit(frame, y**2),
        "boosting_pairs": fit_with_pairs(),
        "tree_regressor": tree_regressor(topology="mlp", weight_price=0, **small).fit(frame, y),
        "forest_regressor": forest_regressor(3, leaf_smoothing=2.0, **small).fit(frame, y),
        "poisson": forest_regressor(2, criterion="poisson", **rising, **small).fit(frame, y**2),
        "several_numbers": forest_regressor(6, **bagged).fit(frame, np.c_[y, 1e6 * numbers[:, 2]]),
        "several_labels": forest(6, **bagged).fit(frame, np.c_[labels, labels == "low"]),
        "volumes": segmenter(
            spatial_ndim=3, spacing=(1.7, 1, 1), normalize=True, radius=16, n_stages=2, max_depth=2
        ).fit(*phantoms(noise=1)),
        "grid_segmenter": fit_with_grid(),
        "sharpened": forest(3, probability_power=2.75, **small).fit(frame, labels),
        "balanced": forest(2, bootstrap="balanced", **rising, **small).fit(frame, labels == "low"),
    }


def with_words_and_times(numbers):
    words = np.array(["red", "green", "bleu pâle", "绿", "😀"])[np.argsort(numbers[:, :5])[:, :3]]
    days = np.abs(numbers[:, 0]) * 500
    start = pd.Timestamp("2020", tz="Europe/Oslo") + pd.to_timedelta(days, "D").round("s")
    notes = [f"{' '.join(some)} {day:.0f}" for some, day in zip(words, days, strict=True)]
    end = start + pd.to_timedelta(numbers[:, 1], "D").round("s")
    return pd.DataFrame({"note": notes, "start": start, "end": end})


def fit_with_words_and_times():
    numbers = draw_numbers(0)
    model = forest_regressor(4, text_features=["note"], min_samples_split=10)
    return {"words_and_times": model.fit(with_words_and_times(numbers), totals_of(numbers))}


def fit_blends():
    numbers = draw_numbers(0)
    frame, y = with_shops(numbers), totals_of(numbers)
    small = {"hidden_layer_sizes": (4,), "n_bags": 2, "max_iter": 3, "random_state": 0}
    ensemble = ndftree.NeuralDecisionEnsembleRegressor(cv=[np.split(np.arange(240), [200])])
    learner = learner_of(ensemble.set_params(random_state=0))
    plan = learner.plan(learner.read(frame, y, None, 1, splits=ensemble.cv), 1)
    trees, network = (plan.jobs[name] for name in ("boosted trees on ratios", "deep soft trees"))
    jobs = {
        "trees": replace(trees, parameters=trees.parameters | {"max_iter": 3}),
        "network": replace(network, recipe=replace(network.recipe, hidden_layer_sizes=(4,))),
    }
    plan = replace(plan, jobs=jobs)
    return {
        "blend_soft": ndftree.SoftDecisionForestClassifier(2, **small).fit(
            frame, labels_of(numbers)
        ),
        "blend_ensemble": with_model(ensemble.set_params(cv=None), plan.assemble(plan.run(1), 1)),
    }


def fit_with_backbone():
    """Its backbone is the fixtures' own, which the file names without this clone's path."""
    model = segmenter(backbone=BACKBONE, n_stages=2, max_depth=3).fit(*scenes(noise=120))
    state = model._export()
    state["head"]["backbone"]["name"] = model.backbone = BACKBONE.name
    model._restore(state)
    return {"backbone_segmenter": model}


def input_for(name, numbers, image):
    if name.startswith("converted"):
        return numbers
    if name == "boosting_pairs" or name.startswith("blend"):
        return with_shops(numbers)
    if name == "words_and_times":
        return with_words_and_times(numbers)
    if name == "volumes":
        return np.stack([image[..., c] for c in (0, 1, 2, 1)])
    if name == "paper":
        return image / 255
    return image if name.endswith("segmenter") else as_frame(numbers)


def results_of(name, model, X):
    """Return all that a model predicts, under the names in `expected.npz`."""
    if name.startswith("backbone"):
        model.set_params(backbone=BACKBONE)
    predicted = model.predict(X)
    if not is_regressor(model):
        shares = model.predict_proba(X)
        return {
            name: np.hstack(shares) if isinstance(shares, list) else shares,
            f"{name}_labels": predicted.astype(str) if predicted.dtype == object else predicted,
        }
    if model_of(model).quantiles is None:
        return {name: predicted}
    return {name: predicted, f"{name}_quantiles": model.predict_quantiles(X, [0, 0.05, 0.5, 0.95])}


def store(folder):
    inputs = {"numbers": draw_numbers(1, 60), "image": scene((14, 17), 5, noise=90)[0]}
    models = fit_all() | fit_later_kinds() | fit_with_backbone() | fit_with_words_and_times()
    models, results = models | fit_blends(), {}
    for name, model in models.items():
        ndftree.save(model, folder / f"{name}.ndf")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
        results |= results_of(name, model, input_for(name, **inputs))
    # These two have no file, only a pickle.
    (folder / "bare_tree.pickle").write_bytes(pickle.dumps(models["member"].tree_))
    (folder / "unfitted.pickle").write_bytes(pickle.dumps(forest(3, l1=2.0)))
    results |= {f"bare_tree_{name}": getattr(models["member"].tree_, name) for name in NODE_ARRAYS}
    np.savez_compressed(folder / "expected.npz", **inputs, **results)


if __name__ == "__main__":
    (FIXTURES / f"format_{FORMAT_VERSION}").mkdir()
    store(FIXTURES / f"format_{FORMAT_VERSION}")
