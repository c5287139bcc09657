"""The report's plots of how columns move the predictions."""

import datetime
import re

import numpy as np
import pandas as pd
import pytest
from boosted_models import boosted, boosted_regressor
from helpers import forest, forest_regressor, noisy_numbers, outputs_of
from matplotlib.colors import to_rgba
from numpy.testing import assert_allclose
from scipy import sparse

from ndftree._base import read_rows
from ndftree.inspection import explain, write_report
from ndftree.inspection._explain._cells import cells_of
from ndftree.inspection._explain._dependence import dependence_on
from ndftree.inspection._model import TableView
from ndftree.inspection._plots._columns import draw_contributions, draw_dependence, draw_waterfall
from ndftree.inspection._plots._style import own_figures
from ndftree.inspection._report import _columns as _report_columns


def mixed(n=150):
    rng = np.random.default_rng(0)
    steps = rng.integers(100, size=(8, n))
    X = pd.DataFrame(
        {
            "number": np.where(steps[0] < 9, np.nan, steps[0] / 7),
            "count": pd.array(steps[1], "Int64"),
            "flag": steps[2] > 50,
            r"$\frac{$": np.array(["$x^{$", "b", None])[steps[3] % 3],
            "code": pd.Categorical(steps[4] // 25),
            "day": pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(steps[5], "D"),
            "wait": pd.to_timedelta(steps[6], "min"),
            "date": [datetime.date(2000 + step // 5, 1, 1) for step in steps[7]],
        }
    )
    X.loc[3, ["count", "day", "wait"]] = None
    return X, steps.sum(axis=0) + 60 * (steps[3] % 3)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_partial_dependence_is_the_mean_prediction_with_a_column_set(n_classes):
    X, y = mixed()
    model = forest(4).fit(X, y.argsort().argsort() * n_classes // len(y)) if n_classes else None
    model = model or boosted_regressor().fit(X, y)
    for j, name in enumerate(X):
        grid, curves = dependence_on(TableView(model), cells_of(read_rows(model, X)), j)
        values = pd.to_datetime(grid, utc=True) if name == "day" else grid
        means = [outputs_of(model, X.assign(**{name: value})).mean(axis=0) for value in values]
        assert len(grid) > 1
        assert_allclose(curves, np.reshape(means, (len(grid), -1)).T)


def test_partial_dependence_on_two_values_of_two_classes():
    X = np.tile([[0.0], [1.0]], (20, 1))
    model = forest(2).fit(X, X[:, 0])
    _, curves = dependence_on(TableView(model), X, 0, only=1)
    assert_allclose(curves, [model.predict_proba(X[:2])[:, 1]])


def test_the_waterfall_runs_from_the_base_to_the_prediction(rng):
    X = rng.normal(size=(200, 20))
    model = forest_regressor().fit(X, X.sum(axis=1))
    found = explain(model, X[:2], background=X[-9:])
    with own_figures():
        ax = draw_waterfall(found, 1, "prediction")
    starts, widths = np.transpose([(bar.get_x(), bar.get_width()) for bar in ax.patches])
    assert_allclose(starts, [model.predict(X[-9:]).mean(), *(starts + widths)[:-1]], atol=1e-6)
    assert starts[-1] + widths[-1] == pytest.approx(model.predict(X[1:2])[0], abs=1e-6)
    first, *_, last = (tick.get_text() for tick in ax.get_yticklabels())
    column = np.abs(found.values[1]).argmax()
    assert (first, last) == (f"x{column} = {X[1, column]:.6g}", "9 other columns")


def test_the_summary_has_a_dot_for_each_row_with_high_values_brighter():
    X = noisy_numbers()[0]
    found = explain(forest_regressor().fit(X, 3 * X[:, 2]), X[:50], background=X[-9:])
    with own_figures():
        ax = draw_contributions(found, np.zeros(4, bool), "prediction")
    dots = ax.collections[0]
    assert ax.get_yticklabels()[0].get_text() == "x2"
    assert_allclose(dots.get_offsets()[:, 0], found.values[:, 2])
    assert np.all(np.diff(dots.get_facecolors()[X[:50, 2].argsort(), 1]) > 0)


def captions(model, X, y):
    with own_figures():
        view = TableView(model)
        table, parts = view.read(X), []
        if y is not None:
            parts += _report_columns.shuffled_importances(view, table, y, np.ones(len(y)))
        parts += _report_columns.column_sections(view, table, None, None)
    return [part.split("<figcaption>")[1] for part in parts if "<figure>" in part]


def test_every_kind_of_column_is_drawn(monkeypatch):
    monkeypatch.setattr(_report_columns, "_N_DEPENDENCES", 8)
    X, y = mixed()
    assert len(captions(boosted().fit(X, y % 3), X, y % 3)) == 3 + 8


def test_what_is_drawn_follows_the_data():
    X, y = noisy_numbers()
    X[:, 1], X[:, 3] = np.nan, 1
    model = forest_regressor().fit(X, y)
    assert len(captions(model, sparse.csr_array(X), None)) == 2 + 2
    assert not captions(model, X[:9], y[:9])
    several = captions(forest(2).fit(X, X[:, [0, 2]] > 0), X, X[:, [0, 2]] > 0)
    assert [caption.startswith("Output 0.") for caption in several] == [False, True, True]


def test_categories_have_their_own_colours_and_names():
    X = pd.DataFrame({"town": ["Oslo", "Lima", "Rome"] * 20})
    found = explain(forest_regressor().fit(X, [5, 1, 3] * 20), X[:6], background=X)
    with own_figures():
        ax = draw_contributions(found, np.ones(1, bool), "prediction")
    colours = {text.get_text()[2:]: to_rgba(text.get_color()) for text in ax.texts}
    assert list(colours) == ["Lima", "Rome", "Oslo"]
    assert len(set(colours.values())) == 3
    assert_allclose(ax.collections[0].get_facecolors(), [colours[town] for town in X["town"][:6]])


@pytest.mark.parametrize(
    "levels",
    [
        ["Jan", "Feb", "Apr", "Sept", "December"],
        ["Monday", "Tuesday", "Friday", "Sunday"],
        ["none", "less than 9", "9 to 10", "11 to 100", "100", "more than 100"],
    ],
)
def test_categories_lie_in_their_natural_order(levels, rng):
    X = pd.DataFrame({"level": rng.choice(levels, 200)})
    model = forest_regressor().fit(X, X["level"].str.len())
    assert list(dependence_on(TableView(model), cells_of(read_rows(model, X)), 0)[0]) == levels


def test_years_have_whole_ticks():
    with own_figures():
        ax = draw_dependence("year", np.arange(2006.0, 2009), np.ones((1, 3)), [], "price")
    ax.figure.draw_without_rendering()
    assert all(re.fullmatch(r"20\d\d", tick.get_text()) for tick in ax.get_xticklabels())


@pytest.mark.parametrize("make", [boosted, forest])
@pytest.mark.parametrize("has_targets", [False, True])
def test_every_plot_of_two_classes_shows_the_rarer(make, has_targets, tmp_path, monkeypatch):
    X = noisy_numbers()[0]
    y, drawn = np.where(X[:, 0] > 1, "fraud", "honest"), []
    monkeypatch.setattr(_report_columns, "html_figure", lambda ax, _: drawn.append(ax) or "")
    write_report(make().fit(X, y), tmp_path / "r.html", X, y if has_targets else None)
    dots, steps, curve = drawn[has_targets:][:3]
    for text in dots.get_xlabel(), steps.get_xlabel(), curve.get_ylabel():
        assert text.endswith("of fraud")
    contributions = dots.collections[0].get_offsets()[:, 0]
    assert contributions.max() > -2 * contributions.min()
    assert any(bar.get_width() == pytest.approx(contributions[0]) for bar in steps.patches)
    heights = curve.lines[0].get_ydata()
    assert heights[0] < heights[-1]


def test_the_report_asks_in_order_and_finds_where_the_model_fails(tmp_path, rng):
    X = pd.DataFrame({"x": rng.normal(size=800), "shop": rng.choice(["<b>", "c", "d"], 800)})
    y = X["x"] + rng.normal(size=800) * np.where(X["shop"] == "<b>", 2, 0.1)
    write_report(forest_regressor().fit(X[:400], y[:400]), tmp_path / "r.html", X[400:], y[400:])
    parts = re.split("<h2[^>]*>(.*)</h2>", (tmp_path / "r.html").read_text("utf-8"))
    assert [question.split()[-1] for question in parts[1::2]] == ["it?", "it?", "fail?", "built?"]
    assert "the scores flatter it" in parts[2]
    hardest = re.findall("<td[^>]*>(.*?)</td>", parts[6])
    assert hardest[:2] == ["shop: &lt;b&gt;", str(np.sum(X["shop"][400:] == "<b>"))]
    assert "The first tree" in parts[8]
