"""Elo and fit time on TabArena's tables, beside the results that it publishes."""

import json
import timeit
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from benchmarks.data import FOLDER
from benchmarks.frames import Model, loss
from matplotlib.figure import Figure
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import gmean
from sklearn.metrics import log_loss, roc_auc_score

from ._markdown import print_header, print_row

ANCHOR, CATBOOST = "RF (default)", "CAT (default)"
SHOWN = {
    "TA-TABPFN-3 (default)": "TabPFN-3, on a GPU",
    "AutoGluon 1.4 (best, 4h)": "AutoGluon, best",
    "CAT (tuned + ensemble)": "CatBoost, tuned and ensembled",
    CATBOOST: "CatBoost, 8 bags",
    "REALMLP_GPU (default)": "RealMLP, on a GPU",
    ANCHOR: "random forest",
}


def error(y: Any, predicted: Any) -> float:
    if predicted.ndim == 1:
        return loss(y, predicted)
    if predicted.shape[1] == 2:
        return float(1 - roc_auc_score(y, predicted[:, 1]))
    return float(log_loss(y, predicted, labels=range(predicted.shape[1])))


def measure(model_name: str, name: str) -> tuple[float, float]:
    X = pd.read_parquet(f"{FOLDER}/arena/{name}.parquet")
    is_test, y = X.pop("test").to_numpy(), X.pop("target")
    has_classes = y.dtype == "category"
    y = y.cat.codes.to_numpy(int) if has_classes else y.to_numpy(float)
    model, rows = Model(model_name, has_classes), (X[~is_test], y[~is_test])
    seconds = timeit.timeit(lambda: model.fit(*rows), number=1)
    return error(y[is_test], model.predict(X[is_test])), seconds


def rate(errors: pd.DataFrame) -> pd.Series:
    """Return the Elo ratings under which each method's wins, table by table, are likeliest."""
    table = errors.to_numpy()
    shares = np.mean(np.sign(table[:, None] - table[..., None]) + 1, axis=0) / 2

    def cost(strengths: Any) -> tuple[float, Any]:
        chances = expit(strengths[:, None] - strengths)
        return -np.sum(shares * np.log(chances)), np.sum(chances - shares, axis=1)

    strengths = minimize(cost, np.zeros(len(shares)), jac=True).x
    ratings = pd.Series(strengths * 400 / np.log(10), errors.columns)
    return 1000 + ratings - ratings[ANCHOR]


def draw(others: pd.DataFrame, ours: pd.DataFrame, picture: str) -> None:
    figure = Figure((8, 4.6), layout="constrained")
    ax = figure.subplots()
    ax.scatter(others["seconds"], others["elo"], 14, "0.7", label="published, on other machines")
    named = others.loc[list(SHOWN)].rename(SHOWN)
    ax.scatter(named["seconds"], named["elo"], 24, "0.2")
    ax.scatter(ours["seconds"], ours["elo"], 44, "#D55E00", label="ndftree, on two cores")
    for name, point in pd.concat([named, ours]).iterrows():
        place = point["seconds"], point["elo"]
        ax.annotate(name, place, (0, 6), textcoords="offset points", ha="center", size="small")
    ax.set(xscale="log", xlabel="seconds to fit, geometric mean", ylabel="Elo")
    ax.margins(x=0.1)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False, loc="lower right")
    figure.savefig(picture, dpi=100)


def run(picture: str, models: Sequence[str]) -> None:
    assert FOLDER, "NDFTREE_DATA must name the folder that holds arena."
    published = json.loads((FOLDER / "arena" / "published.json").read_text("utf-8"))
    errors, seconds = (
        pd.DataFrame({name: table[key] for name, table in published.items()}).T.dropna(axis=1)
        for key in ("errors", "fit_seconds")
    )
    others = pd.DataFrame({"elo": rate(errors), "seconds": seconds.clip(0.01).apply(gmean)})
    lightgbm = gmean([measure("lightgbm", name)[1] for name in published])
    ours = {}
    print_header("method", "Elo", "rank", "error / CatBoost's", "fit, s", "fit / LightGBM's")
    for model in models or ["boosting", "soft", "ensemble"]:
        found, times = np.transpose([measure(model, name) for name in published])
        # Each is rated as the one newcomer, so that our models do not play each other.
        ratings = rate(errors.assign(ours=found))
        ours[model] = {"elo": ratings["ours"], "seconds": gmean(times)}
        rank, ratio = ratings.rank(ascending=False)["ours"], gmean(found / errors[CATBOOST])
        figures = f"{ratio:.3f}", f"{gmean(times):.2g}", f"{gmean(times) / lightgbm:.2g}"
        print_row(model, f"{ratings['ours']:.0f}", f"{rank:.0f} of {len(ratings)}", *figures)
    for method, title in SHOWN.items():
        ratio, (rating, time) = gmean(errors[method] / errors[CATBOOST]), others.loc[method]
        print_row(title, f"{rating:.0f}", "", f"{ratio:.3f}", f"{time:,.0f}", "")
    draw(others, pd.DataFrame(ours).T, picture)
