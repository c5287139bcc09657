"""What the plots share."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from html import escape
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ..._utils._typing import Array
from .._text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
else:
    Axes = Any

ClassNames: TypeAlias = Mapping[Any, str] | None

BLUE, ORANGE = "#0072b2", "#d55e00"
# Okabe and Ito's colours, then some of Paul Tol's. Both sets are made for colour-blind readers.
_PALETTE = (
    "#56b4e9", "#d55e00", "#f0e442", "#332288", "#cc79a7", "#009e73", "#e69f00", "#882255",
    "#0072b2", "#ffffff", "#000000", "#999933",
)  # fmt: skip

LEGEND_BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
_DOTS_PER_INCH = 144
_without_pyplot = ContextVar("without_pyplot", default=False)


@contextmanager
def own_figures() -> Iterator[None]:
    """Keep new figures out of pyplot, where they would open windows and pile up."""
    token = _without_pyplot.set(True)
    try:
        yield
    finally:
        _without_pyplot.reset(token)


def html_figure(ax: Axes, caption: str) -> str:
    figure: Any = ax.figure
    picture = io.BytesIO()
    figure.savefig(
        picture, format="png", dpi=_DOTS_PER_INCH, bbox_inches="tight", metadata={"Software": None}
    )
    n_dots = int.from_bytes(picture.getvalue()[16:20])  # from the PNG's header
    source = f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
    return (
        f'<figure><img src="{source}" width="{n_dots * 90 // _DOTS_PER_INCH}" '
        f'alt="{escape(caption)}"><figcaption>{escape(caption)}</figcaption></figure>'
    )


def axes_or_new(ax: Axes | None, width: float, height: float) -> Axes:
    if ax is not None:
        return ax
    if _without_pyplot.get():
        from matplotlib.figure import Figure

        return Figure((width, height), layout="compressed").subplots()
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(width, height), layout="compressed")[1]


def label(text: object, limit: int | None = 40) -> str:
    """Shorten a user's text, and keep matplotlib from reading it as mathematics."""
    return printable(text, limit).replace("$", r"\$")


def class_labels(classes: Array, names: ClassNames) -> list[str]:
    return [label((names or {}).get(value, value), 24) for value in classes.tolist()]


def class_colours(count: int) -> Array:
    """Return a row of red, green and blue for each class."""
    from matplotlib import colormaps, colors

    if count <= len(_PALETTE):
        return colors.to_rgba_array(_PALETTE[:count])[:, :3]
    # Golden steps along a map of even lightness, so that neighbouring labels differ most.
    return colormaps["viridis"](np.arange(count) * 0.381966 % 1)[:, :3]


def hide_frame(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)


def tick_plainly(axis: Any, are_whole: bool = False) -> None:
    """Give an axis a few ticks that are numbers in full, and between whole numbers no fractions."""
    from matplotlib.ticker import MaxNLocator

    axis.set_major_locator(MaxNLocator("auto", integer=are_whole, steps=[1, 2, 5, 10]))
    axis.get_major_formatter().set_useOffset(False)


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    """Give each name a row, from the top down."""
    ax.set_yticks(range(len(names)), [label(name) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    hide_frame(ax)


def partial_title(title: str, n_shown: int, n_all: int) -> str:
    return f"{title} ({n_shown} of {n_all:,})" if n_shown < n_all else title
