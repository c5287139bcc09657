"""Pictures of how columns move a model's predictions."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import rankdata

from ..._input._columns import is_missing
from ..._utils._typing import Array
from .._explain._cells import as_quantities, spell
from .._explain._explanation import Explanation
from .._explain._reasons import leading
from . import _style as style
from ._style import BLUE, ORANGE, Axes, axes_or_new, label

_MOST_COLUMNS = 12
_MOST_CURVES = 6
# None of these is near a colour of the numbers' map.
_CATEGORY_COLOURS = (ORANGE, "#56b4e9", "#cc79a7", "#000000")
_GREY = "0.75"


def _with_rows(names: Sequence[str], width: float = 6, row_height: float = 0.3) -> Axes:
    ax = axes_or_new(None, width, row_height * len(names) + 1.3)
    style.name_rows(ax, names)
    ax.locator_params(axis="x", nbins=6)
    return ax


def draw_held_out(names: Sequence[str], means: Array, errors: Array) -> Axes:
    """Draw each column's importance, with two standard errors to either side."""
    shown = np.argsort(-means, kind="stable")[:_MOST_COLUMNS]
    ax = _with_rows([names[j] for j in shown])
    ax.barh(range(len(shown)), means[shown], color=BLUE, xerr=2 * errors[shown])
    ax.set_xlabel("fall in R² when the column is shuffled")
    ax.set_title(style.partial_title("Importance on these rows", len(shown), len(names)))
    return ax


def draw_contributions(explanation: Explanation, is_category: Array, unit: str) -> Axes:
    """Draw a dot for each row and column, coloured by the row's category or its number's rank."""
    from matplotlib import cm, colormaps

    values, names = explanation.values, explanation.feature_names
    shown = leading(np.abs(values).mean(axis=0), _MOST_COLUMNS)
    ax = _with_rows([names[j] for j in shown], 12 if is_category[shown].any() else 6, 0.36)
    ranks_map = colormaps["viridis"].with_extremes(bad=_GREY)
    offsets = np.random.default_rng(0).uniform(-0.3, 0.3, len(values))
    ax.axvline(0, color="0.6", linewidth=1, zorder=0)
    for height, j in enumerate(shown):
        cells = explanation.data[:, j]
        if is_category[j]:
            colours = _colour_categories(ax, height, list(map(spell, cells)), values[:, j])
        else:
            colours = ranks_map(_ranks(cells)).tolist()
        ax.scatter(values[:, j], height + offsets, 10, colours, linewidths=0)
    if not is_category[shown].all():
        place: dict[str, Any] = {"location": "bottom", "shrink": 0.4, "aspect": 30, "pad": 0.02}
        bar = ax.figure.colorbar(cm.ScalarMappable(cmap=ranks_map), ax=ax, **place)
        bar.set_ticks([0, 1], labels=["low value", "high value"])
    ax.set_xlabel(f"contribution to the {unit}")
    ax.set_title(style.partial_title("Contributions", len(shown), len(names)))
    return ax


def _ranks(cells: Array) -> Array:
    ranks = np.full(len(cells), np.nan)
    if known := [row for row, cell in enumerate(cells) if not is_missing(cell)]:
        ranks[known] = (rankdata(as_quantities(cells[known])) - 0.5) / len(known)
    return ranks


def _colour_categories(ax: Axes, height: int, texts: list[str], values: Array) -> list[str]:
    """Colour the categories that contribute most, and name them beside their row, as they lie."""
    sizes, counts = dict.fromkeys(texts, 0.0), Counter(texts)
    for text, value in zip(texts, values.tolist(), strict=True):
        sizes[text] += value
    main = sorted(filter(None, sizes), key=lambda text: -abs(sizes[text]))[: len(_CATEGORY_COLOURS)]
    main.sort(key=lambda text: sizes[text] / counts[text])
    colours = dict(zip(main, _CATEGORY_COLOURS, strict=False))
    # Each name is placed by the one before it.
    anchor: dict[str, Any] = {"xy": (1, height), "xycoords": ax.get_yaxis_transform()}
    for text, colour in colours.items():
        name = ax.annotate(
            f"● {label(text, 18)}", xytext=(6, 0), textcoords="offset points", **anchor
        )
        name.set(color=colour, fontsize=8.5, va="center")
        anchor = {"xy": (1, 0.5), "xycoords": name}
    return [colours.get(text, _GREY) for text in texts]


def draw_waterfall(explanation: Explanation, row: int, unit: str) -> Axes:
    """Draw the steps from the background's mean output to one row's."""
    values, base = explanation.values[row], explanation.base_values[row]
    shown = leading(values, _MOST_COLUMNS - 1 if len(values) > _MOST_COLUMNS else _MOST_COLUMNS)
    names = [
        f"{explanation.feature_names[j]} = {spell(explanation.data[row, j], 6) or '(missing)'}"
        for j in shown
    ]
    steps = values[shown]
    if rest := len(values) - len(shown):
        names.append(f"{rest:,} other columns")
        steps = np.append(steps, np.delete(values, shown).sum())
    starts, end = base + np.cumsum(steps) - steps, base + steps.sum()
    ax = _with_rows(names)
    bars = ax.barh(range(len(steps)), steps, left=starts, color=np.where(steps > 0, ORANGE, BLUE))
    behind = {"color": "white", "pad": 0}  # hides the vertical lines
    ax.bar_label(bars, [f"{step:+.3g}" for step in steps], padding=3, fontsize=8, bbox=behind)
    ax.axvline(base, color="0.6", linewidth=1, zorder=0)
    ax.axvline(end, color="0.3", linewidth=1, linestyle="--", zorder=0)
    ax.use_sticky_edges = False
    ax.margins(x=0.2)
    ax.set(xlabel=unit, title=f"From the mean of {base:.4g} to this row's {end:.4g}")
    return ax


def draw_dependence(
    name: str, grid: Array, curves: Array, classes: Sequence[str], unit: str
) -> Axes:
    """Draw a curve, or those of the `classes` that vary most. Categories get dots alone."""
    has_legend, has_names = len(curves) > 1, grid.dtype.kind in "Ob"
    names = [label(spell(cell), 24) for cell in grid] if has_names else []
    # Slanted names need room below the axes.
    ax = axes_or_new(None, 5.4 if has_legend else 3.8, 3 + 0.05 * max(map(len, names), default=0))
    shown = np.sort(leading(np.ptp(curves, axis=1), _MOST_CURVES))
    places = np.arange(len(grid)) if has_names else grid
    if grid.dtype.kind == "m":
        name, places = f"{name}, in seconds", grid / np.timedelta64(1, "s")
    colours = style.class_colours(len(shown)) if has_legend else [BLUE]
    lines = [
        ax.plot(places, curve, "o" if has_names else ".-", color=colour)[0]
        for curve, colour in zip(curves[shown], colours, strict=True)
    ]
    if has_legend:
        ax.legend(lines, [classes[k] for k in shown], **style.LEGEND_BESIDE)
    if has_names:
        ax.set_xticks(places, names)
        ax.set_xlim(-0.5, len(grid) - 0.5)
        ax.grid(axis="x", color="0.92")
    elif grid.dtype.kind != "M":
        style.tick_plainly(ax.xaxis, are_whole=not (places % 1).any())
    if grid.dtype.kind in "OM":
        for tick in ax.get_xticklabels():
            tick.set(rotation=45, ha="right", rotation_mode="anchor")
    style.tick_plainly(ax.yaxis)
    ax.set_box_aspect(0.8)
    ax.set(xlabel=label(name), ylabel=unit)
    style.hide_frame(ax)
    return ax
