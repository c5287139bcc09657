"""The default segmenter beside a filter bank."""

import time
from pathlib import Path

from benchmarks.image_data import IGNORED, Split
from benchmarks.images import MODELS, make_segmenter

from ndftree.metrics import segmentation_scores

from ._image_sets import percentages, read_tasks
from ._markdown import print_header, print_side_by_side


def measure(name: str, train: Split, test: Split) -> list[str]:
    start = time.perf_counter()
    model = make_segmenter(name).fit(*train)
    fitted = time.perf_counter()
    predictions = model.predict(test[0])
    per_image = (time.perf_counter() - fitted) / len(predictions)
    found = segmentation_scores(test[1], predictions, ignore_label=IGNORED)
    return [*percentages(found), f"{fitted - start:.1f}", f"{per_image:.2f}"]


def run(folder: Path, strokes: bool) -> None:
    tasks = read_tasks(folder, strokes)
    print_header("set", "global", "class average", "Jaccard", "fit, s", "predict, s an image")
    for name, train, test in tasks:
        print_side_by_side(name, (measure(model, train, test) for model in MODELS))
