"""Print the documentation's tables of segmenters."""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
from benchmarks.image_data import CLASSES, IGNORED, Images, read_split
from benchmarks.images import VARIANTS
from benchmarks.peers import THREADS

from ndftree import NeuralDecisionForestSegmenter
from ndftree._image._input._pictures import Picture
from ndftree._image._predict._refinement import on_grid
from ndftree._utils._windows import Window
from ndftree.inspection import describe
from ndftree.metrics import SegmentationScores, segmentation_scores

COMMON: dict[str, Any] = {"ignore_label": IGNORED, "n_jobs": THREADS, "random_state": 0}
TABLES = {
    "topologies": {name: {"topology": name} for name in ("auto", "perceptron", "threshold")},
    "best": {"larger": {"n_stages": 3, "max_pixels": 1_000_000, "mirror": True}},
}


def models_of(table: str) -> dict[str, NeuralDecisionForestSegmenter]:
    if table in TABLES:
        return {
            name: NeuralDecisionForestSegmenter(**own, **COMMON)
            for name, own in TABLES[table].items()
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
        labeller, picture = model._labeller(None), Picture(image, "The image", 2)
        evaluate = labeller.prepare(picture, Window.whole(picture.shape), labeller.n_threads)
        votes = on_grid(evaluate, lines)
        predictions.append(model.classes_[votes.argmax(axis=2)])
    return segmentation_scores(
        [m[::step, ::step] for m in masks], predictions, ignore_label=IGNORED
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["paper", *TABLES])
    parser.add_argument("folder", type=Path, help=f"named one of {', '.join(CLASSES)}")
    parser.add_argument("--step", type=int, default=4, help="score every so many rows and columns")
    parser.add_argument("--rows", nargs="+", help="only the rows of these names")
    arguments = parser.parse_args()
    if arguments.folder.name not in CLASSES:
        parser.error(f"the folder must be named one of {', '.join(CLASSES)}")
    train, test = (
        read_split(arguments.folder, split, CLASSES[arguments.folder.name])
        for split in ("train", "test")
    )
    print(
        "| model | global | class average | Jaccard | nodes a tree | file, MB | fit, core-seconds |"
    )
    print("|---|---|---|---|---|---|---|")
    for name, model in models_of(arguments.table).items():
        if arguments.rows and name not in arguments.rows:
            continue
        start = time.process_time()
        model.fit(*train)
        seconds = time.process_time() - start
        found, size = score(model, *test, arguments.step), describe(model)
        print(
            f"| {name} | {100 * found.global_accuracy:.1f} | {100 * found.class_average:.1f} | "
            f"{100 * found.jaccard:.1f} | {size.n_nodes / size.n_trees:,.0f} | "
            f"{size.n_bytes / 1e6:.2f} | {seconds:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
