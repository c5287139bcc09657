"""Scores and sizes of several segmenters on one image set."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
from benchmarks.image_data import CLASSES, IGNORED, Images, read_task
from benchmarks.images import VARIANTS
from benchmarks.peers import THREADS

from ndftree import NeuralDecisionForestSegmenter
from ndftree._image import labeller_of
from ndftree._image._input._pictures import Picture
from ndftree._image._predict._refinement import on_grid
from ndftree._utils._windows import Window
from ndftree.inspection import describe
from ndftree.metrics import SegmentationScores, segmentation_scores

from ._image_sets import percentages
from ._markdown import print_header, print_row

COMMON: dict[str, Any] = {"ignore_label": IGNORED, "n_jobs": THREADS, "random_state": 0}
TABLES = {
    "topologies": {name: {"topology": name} for name in ("auto", "perceptron", "threshold")},
    "best": {"larger": {"n_stages": 3, "max_pixels": 1_000_000, "mirror": True}},
}


def models_of(table: str) -> dict[str, NeuralDecisionForestSegmenter]:
    if table in TABLES:
        return {
            name: NeuralDecisionForestSegmenter(**settings, **COMMON)
            for name, settings in TABLES[table].items()
        }
    rows = [(variant, "raw") for variant in VARIANTS] + [("rf", "derived"), ("mlpc-l1", "derived")]
    return {
        f"{variant}, {channels}": NeuralDecisionForestSegmenter.from_paper(
            variant, channels=channels, **COMMON
        )
        for variant, channels in rows
    }


def score(model: Any, images: Images, masks: Images, step: int) -> SegmentationScores:
    """Score the pixels of every `step`-th row and column, and predict no others."""
    if step == 1:
        return segmentation_scores(masks, model.predict(images), ignore_label=IGNORED)
    predictions = []
    for image in images:
        lines = [np.arange(0, length, step) for length in image.shape[:2]]
        labeller, picture = labeller_of(model), Picture(image, "The image", 2)
        evaluate = labeller.prepare(picture, Window.whole(picture.shape), labeller.n_threads)
        votes = on_grid(evaluate, lines)
        predictions.append(model.classes_[votes.argmax(axis=2)])
    return segmentation_scores(
        [m[::step, ::step] for m in masks], predictions, ignore_label=IGNORED
    )


def run(table: str, folder: Path, step: int, rows: Sequence[str]) -> None:
    if folder.name not in CLASSES:
        raise click.UsageError(f"The folder must be named one of {', '.join(CLASSES)}.")
    train, test = read_task(folder, is_painted=False)
    costs = "nodes a tree", "file, MB", "fit, core-seconds"
    print_header("model", "global", "class average", "Jaccard", *costs)
    for name, model in models_of(table).items():
        if rows and name not in rows:
            continue
        start = time.process_time()
        model.fit(*train)
        seconds = time.process_time() - start
        found = describe(model)
        sizes = f"{found.n_nodes / found.n_trees:,.0f}", f"{found.n_bytes / 1e6:.2f}"
        print_row(name, *percentages(score(model, *test, step)), *sizes, f"{seconds:.0f}")
