"""Segmenters with a pretrained backbone."""

import time
from pathlib import Path

from benchmarks.image_data import IGNORED, Split
from benchmarks.images import make_segmenter

from ndftree._image import cascade_of
from ndftree._image._input._pictures import Picture
from ndftree._utils._windows import Window
from ndftree.metrics import segmentation_scores

from ._image_sets import read_tasks
from ._markdown import print_header, print_row


def measure(backbone: str, train: Split, test: Split) -> list[float]:
    start = time.process_time()
    model = make_segmenter("ndftree").set_params(backbone=backbone).fit(*train)
    fitted = time.process_time()
    by_model, by_head = [], []
    # Image by image, so that the head alone finds the features in the cache.
    for image in test[0]:
        by_model.append(model.predict(image))
        picture = Picture(image, "The image", 2)
        levels = cascade_of(model).head.levels(picture, Window.whole(picture.shape), 1)
        by_head.append(model.classes_[levels.argmax(axis=0)])
    per_image = (time.process_time() - fitted) / len(by_model)
    jaccards = [
        100 * segmentation_scores(test[1], labels, ignore_label=IGNORED).jaccard
        for labels in (by_model, by_head)
    ]
    return [*jaccards, fitted - start, per_image]


def run(folder: Path, strokes: bool, backbone: str) -> None:
    tasks = read_tasks(folder, strokes)
    times = "fit, core-seconds", "predict, core-seconds an image"
    print_header("set", "Jaccard", "of the head alone", *times)
    for name, train, test in tasks:
        print_row(name, *(f"{figure:.1f}" for figure in measure(backbone, train, test)))
