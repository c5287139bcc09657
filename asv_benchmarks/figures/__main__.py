"""The subcommands and their arguments."""

from importlib import import_module
from pathlib import Path
from typing import Any

import click

_folder = click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
_strokes = click.option("--strokes", is_flag=True, help="Learn from a few strokes.")


def _command(name: str, text: str, *parameters: Any) -> None:
    """Add a subcommand that passes its parameters to `run` in the module of its name."""

    def run(**arguments: Any) -> None:
        import_module(f"figures.{name.replace('-', '_')}").run(**arguments)

    for parameter in reversed(parameters):
        parameter(run)
    main.command(name, help=text)(run)


@click.group(context_settings={"show_default": True})
def main() -> None:
    """Print the documentation's tables. NDFTREE_DATA names the folder of the real data sets."""


_command(
    "frames",
    """Losses and fit times on mixed tables.

    KIND is a folder in `frames`, such as "classification" or "regression". Ratios are to the last
    model. The models are "forest", "boosting", "one bag", "thresholds", "random forest", "catboost"
    and "lightgbm".
    """,
    click.argument("kind"),
    click.argument("models", nargs=-1),
)
_command(
    "intervals",
    """Pinball losses and coverage on `frames/regression`, beside LightGBM's quantile models.

    The models are those of `arena`.
    """,
    click.argument("models", nargs=-1),
)
_command("callbacks", "The time that Optuna's pruning adds to a fit. It needs optuna.")
_command(
    "arena",
    """Plot Elo against fit time on TabArena's tables, beside its published methods.

    The models are those of `frames`, "soft" and "ensemble". It needs lightgbm.
    """,
    click.argument("picture", type=click.Path(dir_okay=False)),
    click.argument("models", nargs=-1),
)
_command(
    "raw-columns",
    """Losses, and seconds to fit and predict, on text or timestamps as they come.

    KIND is a folder in `raw`. It needs skrub and lightgbm.
    """,
    click.argument("kind", type=click.Choice(["text", "times"])),
)
_command(
    "tables",
    """Errors and times of forests on tables of numbers.

    Ratios are to the last model. The models are "ndftree", "threshold", "perceptron", "lightgbm",
    "ydf", "extra trees" and "random forest".
    """,
    click.argument("models", nargs=-1),
)
_command(
    "serving",
    """Default boosting's time to predict, beside CatBoost's.

    A set is a table, such as "regression/diamonds". It needs catboost.
    """,
    click.argument("sets", nargs=-1),
)
_command("shapes", "One bag beside XGBoost, on generated tables. It needs xgboost.")
_command(
    "students",
    """Losses of ensembles that are compressed to 64 and 16 kB.

    A set is a table, such as "regression/diamonds".
    """,
    click.argument("sets", nargs=-1),
)
_command(
    "explanations",
    """Shapley values, beside shap's permutation explainer.

    Each set is in `frames/regression`, and has up to 16 columns, all of numbers. It needs shap.
    """,
    click.argument("sets", nargs=-1, required=True),
)
_command(
    "onnx",
    """Agreement, file size and time of exported models.

    Without sets, it takes every one in `frames/classification` and `frames/regression`. Times are
    process times on one thread, for all the test rows in one batch.
    """,
    click.argument("sets", nargs=-1),
)
_command(
    "sizes",
    """Plot test error against bytes, beside other libraries.

    It needs lightgbm and ydf. Each peer tries several shapes for a budget, and the best on a fifth
    of the training rows is refitted on all. Every peer's file is deflated, as ndftree's is.
    """,
    click.argument("picture", type=click.Path(dir_okay=False)),
    click.argument("sets", nargs=-1),
)
_command(
    "filter-bank",
    """The default segmenter, beside a filter bank.

    FOLDER holds image sets, such as camvid.
    """,
    _folder,
    _strokes,
)
_command(
    "segmenters",
    """Scores and sizes of several segmenters.

    FOLDER is one image set, such as camvid.
    """,
    click.argument("table", type=click.Choice(["paper", "topologies", "best"])),
    _folder,
    click.option("--step", default=4, help="Score every so many rows and columns."),
    click.option("--rows", multiple=True, help="Only the row of this name. It may be repeated."),
)
_command(
    "backbone",
    """Segmenters with a pretrained backbone.

    FOLDER holds image sets, such as camvid.
    """,
    _folder,
    _strokes,
    click.option("--backbone", default="facebook/dinov2-small"),
)
_command(
    "objects",
    """Scores of counted objects.

    FOLDER holds sets, each with `train` and `test`, and those with `images` and numbered `labels`.
    """,
    _folder,
)
_command("volumes", "Volumes, labelled in 3-D and slice by slice.")
_command(
    "shifts",
    "Scores on volumes with another gain or voxel size.",
    click.argument("name", default="hippocampus"),
)
_command(
    "large-volume",
    """Label a large Zarr volume under a cap on memory.

    It runs `ndftree predict`, and needs Linux.
    """,
    click.option("--blocks", default=8, help="The side, in units of 128 voxels."),
    click.option("--cap", default=2.0, help="In GB."),
    click.option("--dense", is_flag=True, help="Learn from a mask, not from strokes."),
    click.option("--grid-step", default="auto"),
)
_command(
    "threads",
    """Simulated speed-ups, beside the real one on two threads.

    A set is a table, such as "large_regression/nyc_flights", or an image set, such as "camvid".
    "tall" is a million generated rows.
    """,
    click.argument("sets", nargs=-1),
    click.option("--model", default="forest", help="For a table, as for `frames`."),
)
_command(
    "painting",
    """Time a stroke in real napari, up to the drawn view.

    Without a screen, run it with xvfb-run.
    """,
    click.option("--sets", multiple=True, help="Only this image set. It may be repeated."),
    click.option("--backbone", default=""),
    click.option("--strokes", default=7),
)

if __name__ == "__main__":
    main()
