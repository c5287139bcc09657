"""The commands and their options."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import click
from sklearn.base import is_regressor

from .. import _compression, inspection
from .._format._files import load
from .._image import NeuralDecisionForestSegmenter as Segmenter
from .._image._paper import VARIANTS
from .._interop._c import export_c
from .._interop._onnx import export_onnx
from .._utils._versions import __version__
from ..inspection._report._page import ReportData, write_page
from ..io._images._class_names import class_names
from ..io._tables._writing import write_table
from . import _demo
from . import _options as options
from ._fitting import Fit, name_model
from ._images import _labelled as _images
from ._images._batch import Batch
from ._messages import about, say, show_image_scores
from ._models import load_model, save_model
from ._options import DATA, INPUT, OUTPUT, Data, refuse_options
from ._overwriting import (
    C_SOURCE,
    DEMO_PICTURE,
    MODEL,
    ONNX,
    PREDICTIONS,
    REPORT,
    check_output,
    protect_inputs,
)
from ._tables._model_reader import labelled_blocks, read_rows
from ._tables._predictions import PredictionColumns, predictions
from ._tables._reasons import Reasons
from ._tables._scores import report_data, score_blocks
from ._tables._targets import TASKS
from ._tables._training import ColumnRoles


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__)
def ndftree() -> None:
    """Neural decision forests for tables, and for labelling images pixel by pixel."""


@ndftree.command()
@click.argument("data_path", metavar="DATA", type=DATA)
@options.labelled
@click.option(
    "-o",
    "--output",
    type=OUTPUT,
    help="The model file to write. By default DATA's name with .ndf, in the current folder.",
)
@options.training
@click.option(
    "--task",
    type=click.Choice(TASKS),
    help="Whether to predict classes or a number. By default the target's values decide, and "
    "the summary says which.",
)
@click.option(
    "--id",
    "--drop",
    "left_out",
    metavar="COLUMN",
    multiple=True,
    help="A column not to learn from.",
)
@click.option(
    "--keep",
    "kept",
    metavar="COLUMN",
    multiple=True,
    help="A column to learn from, though it numbers the rows or gives their weights or groups.",
)
@click.option(
    "--categorical",
    metavar="COLUMN",
    multiple=True,
    help="A column of categories, even if they look like numbers.",
)
@click.option(
    "--holdout",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="SHARE",
    help="Leave out this share of the rows or images, and score on them.",
)
@click.option(
    "--groups",
    metavar="COLUMN",
    help="Rows that share its value, such as a patient, are held out together.",
)
@click.option(
    "--time",
    metavar="COLUMN",
    help="The rows' dates or order. --holdout then takes the latest, and the fit stops early on "
    "blocks of time.",
)
@click.option(
    "--estimator",
    type=click.Choice(["tree", "forest", "boosting", "ensemble", "segmenter", "soft", *VARIANTS]),
    help="By default boosting or segmenter. The last five are the paper's segmenters.",
)
@click.option(
    "--set",
    "settings",
    metavar="NAME=VALUE",
    multiple=True,
    callback=options.parse_settings,
    help="A parameter of the estimator, such as n_bags=1, or n_estimators=16 for a forest.",
)
@click.option(
    "--max-classes",
    type=click.IntRange(1),
    metavar="N",
    help="The limit on classes: by default 1000 in a table, and 100 in masks.",
)
@options.as_json
@options.reading
@options.running
def fit(data_path: Path, output: Path | None, **others: Any) -> None:
    """Fit a model to a table with --target, or to images or volumes with --masks."""
    data = Data.take(data_path, others)
    roles = ColumnRoles(**{role.name: others.pop(role.name) for role in fields(ColumnRoles)})
    Fit(data, roles, output or name_model(data_path), **others).run()


@ndftree.command()
@click.argument("model_path", metavar="MODEL", type=INPUT)
@click.argument("data_path", metavar="DATA", type=DATA)
@click.option(
    "-o",
    "--output",
    type=OUTPUT,
    help="A .csv, .tsv, .csv.gz, .parquet or .feather file, by default standard output. For "
    "images, a folder.",
)
@options.force
@click.option("--proba", is_flag=True, help="Also write each class's probability.")
@click.option(
    "--quantiles",
    metavar="LIST",
    multiple=True,
    callback=options.parse_quantiles,
    help="Also write these quantiles of a regression's target, such as 0.05,0.95.",
)
@click.option(
    "--explain",
    is_flag=True,
    help="Also write each row's three leading reasons. Needs --background.",
)
@click.option(
    "--background",
    type=DATA,
    metavar="TABLE",
    help="The rows that --explain compares with, such as the training table.",
)
@click.option(
    "--id",
    "identifiers",
    metavar="COLUMN",
    multiple=True,
    help="A table's column to carry through.",
)
@click.option("--overlay", is_flag=True, help="Also draw the labels over each image.")
@click.option(
    "--objects",
    is_flag=True,
    help="Also number each image's objects, measure them, and count them in summary.csv.",
)
@options.object_class
@click.option("--skip-existing", is_flag=True, help="Skip the images whose outputs all exist.")
@options.changes
@options.reading
@options.running
def predict(
    model_path: Path,
    data_path: Path,
    *,
    output: Path | None,
    force: bool,
    proba: bool,
    quantiles: Sequence[float],
    explain: bool,
    background: Path | None,
    identifiers: Sequence[str],
    overlay: bool,
    objects: bool,
    class_name: str | None,
    skip_existing: bool,
    settings: dict[str, Any],
    jobs: int | None,
    quiet: bool,
    **others: Any,
) -> int:
    """Predict a table's rows, or the masks of images or volumes."""
    model, data = load_model(model_path, jobs, settings), Data.take(data_path, others)
    if not is_regressor(model):
        refuse_options("to a model that predicts classes: try --proba", quantiles=quantiles)
    elif not hasattr(model, "predict_quantiles"):
        refuse_options("to a model that predicts numbers", proba=proba)
        refuse_options(
            "to this kind of model: fit with --estimator forest, or one model for each quantile "
            "with --set loss=quantile --set quantile=0.9",
            quantiles=quantiles,
        )
    else:
        refuse_options("to a model that predicts numbers: try --quantiles", proba=proba)
    if not explain:
        refuse_options("without --explain", background=background)
    if not objects:
        refuse_options("without --objects", **{"class": class_name})
    if isinstance(model, Segmenter):
        refuse_options("to images", id=identifiers, explain=explain)
        if output is None:
            raise click.UsageError("Images need -o to name a folder for their masks.")
        label = _images.read_class(model, class_name)
        batch = Batch(model, data, output, overlay, proba, objects, label, force)
        return int(batch.run(model_path, skip_existing, quiet) > 0)
    refuse_options("to a table", overlay=overlay, objects=objects, skip_existing=skip_existing)
    reference = None if background is None else replace(data, path=background)
    if output is not None:
        inputs = [model_path, *data.paths, *(reference.paths if reference else [])]
        check_output(output, PREDICTIONS, force, inputs)
    reasons = Reasons(model, data, reference, identifiers, quiet) if explain else None
    outputs = PredictionColumns(model, model_path, proba, quantiles, reasons)
    with about(data.path):
        write_table(predictions(outputs, data, identifiers), output)
    if output is not None:
        PREDICTIONS.stamp(output)
        if not quiet:
            say(f"Wrote {output}.")
    return 0


@ndftree.command()
@click.argument("model_path", metavar="MODEL", type=INPUT)
@click.argument("data_path", metavar="DATA", type=DATA)
@options.labelled
@click.option(
    "--objects",
    is_flag=True,
    help="Score objects against masks that number them. A model with instances always does.",
)
@options.object_class
@options.as_json
@options.changes
@options.reading
@options.running
def score(
    model_path: Path,
    data_path: Path,
    *,
    objects: bool,
    class_name: str | None,
    as_json: bool,
    settings: dict[str, Any],
    jobs: int | None,
    quiet: bool,
    **others: Any,
) -> None:
    """Score a model on labelled data. --target, --weights and --ignore default to the fit's."""
    model, data = load_model(model_path, jobs, settings), Data.take(data_path, others)
    if not objects:
        refuse_options("without --objects", **{"class": class_name})
    if isinstance(model, Segmenter):
        label = _images.read_class(model, class_name)
        with about(data.path):
            pairs = _images.read_pairs(data, model, are_numbered=objects)
            show_image_scores(_images.score(model, pairs, quiet, objects, label), as_json)
        return
    refuse_options("to a table", objects=objects)
    with about(data.path):
        score_blocks(model, labelled_blocks(model, data), data.path).show(as_json)


def _read_for(model: Any, data: Data, output: Path, to_train: bool) -> Any:
    """Read labelled data for a fitted model. The output must be none of its images."""
    if not isinstance(model, Segmenter):
        return read_rows(model, data, to_train)
    pairs = _images.read_pairs(data, model)
    protect_inputs([output], pairs.paths)
    model.ignore_label = pairs.ignore_label
    return pairs


@ndftree.command()
@click.argument("model_path", metavar="MODEL", type=INPUT)
@click.argument("data_path", metavar="[DATA]", type=DATA, required=False)
@click.option("--html", type=OUTPUT, help="Also write a report. With DATA, it scores the model.")
@options.force
@options.labelled
@options.reading
def inspect(
    model_path: Path, data_path: Path | None, *, html: Path | None, force: bool, **others: Any
) -> None:
    """Describe a model."""
    model = load(model_path)
    if html is None and data_path is not None:
        raise click.UsageError("DATA is only for the report: add --html.")
    if html is not None:
        data = data_path and Data.take(data_path, others)
        check_output(html, REPORT, force, [model_path, *(data.paths if data else [])])
        samples: Any = data and _read_for(model, data, html, to_train=False)
        with about(data_path or model_path):
            if isinstance(model, Segmenter):
                shown = ReportData(samples.X, samples.y) if samples else ReportData()
                write_page(model, html, shown, class_names(model), model_path.name)
            else:
                shown = report_data(model, samples, data.path) if data else ReportData()
                write_page(model, html, shown, None, model_path.name)
    description = inspection.describe(model)
    if isinstance(model, Segmenter):
        description = replace(description, classes=tuple(class_names(model).values()))
    click.echo(description)


def _improve(
    function: Callable[..., Any],
    model_path: Path,
    data_path: Path,
    *,
    output: Path,
    force: bool,
    seed: int,
    jobs: int | None,
    quiet: bool,
    **others: Any,
) -> None:
    model, data = load(model_path), Data.take(data_path, others)
    check_output(output, MODEL, force, [model_path, *data.paths])
    samples = _read_for(model, data, output, to_train=True)
    with about(model_path):
        result = function(
            model,
            samples.X,
            samples.y,
            sample_weight=samples.weights,
            n_jobs=jobs,
            random_state=seed,
            verbose=int(not quiet),
        )
    save_model(result, output, quiet)


@ndftree.command()
@click.argument("model_path", metavar="MODEL", type=INPUT)
@click.argument("data_path", metavar="DATA", type=DATA)
@click.option(
    "--max-bytes",
    required=True,
    metavar="SIZE",
    callback=options.parse_size,
    help="The budget, such as 64kB or 1MiB.",
)
@options.labelled
@options.model_output
@options.training
@options.reading
@options.running
def compress(max_bytes: int, **arguments: Any) -> None:
    """Make the most accurate model that fits a budget, given the training data."""
    _improve(partial(_compression.compress, max_bytes=max_bytes), **arguments)


@ndftree.command()
@click.argument("model_path", metavar="MODEL", type=INPUT)
@click.argument("data_path", metavar="DATA", type=DATA)
@options.labelled
@options.model_output
@options.training
@options.reading
@options.running
def refine(**arguments: Any) -> None:
    """Train a model's splits and leaves together, given the training data."""
    _improve(_compression.refine, **arguments)


@ndftree.command()
@click.argument("model_path", metavar="MODEL", type=INPUT)
@click.option("-o", "--output", type=OUTPUT, required=True, help="The .c or .onnx file to write.")
@click.option("--prefix", help="What starts each name in a C file.  [default: model]")
@options.force
def export(model_path: Path, *, output: Path, prefix: str | None, force: bool) -> None:
    """Write a model of tables as ONNX if the output's name ends in .onnx, or else as C99."""
    is_onnx = output.name.lower().endswith(".onnx")
    if is_onnx:
        refuse_options("to ONNX", prefix=prefix)
    check_output(output, ONNX if is_onnx else C_SOURCE, force, [model_path])
    with about(model_path):
        if is_onnx:
            export_onnx(load(model_path), output)
        else:
            export_c(load(model_path), output, prefix="model" if prefix is None else prefix)


@ndftree.command()
@click.option(
    "-o",
    "--output",
    type=OUTPUT,
    default="demo-output",
    show_default=True,
    help="The folder for its picture.",
)
@options.force
def demo(output: Path, force: bool) -> None:
    """Classify digits, predict a number, and label a photograph from a few strokes."""
    picture = output / "overlay.png"
    output.mkdir(parents=True, exist_ok=True)
    check_output(picture, DEMO_PICTURE, force, [])
    _demo.classify_digits()
    _demo.predict_numbers()
    _demo.label_photograph(picture)
    DEMO_PICTURE.stamp(picture)
