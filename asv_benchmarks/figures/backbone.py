"""Print the documentation's tables of segmenters with a pretrained backbone."""

import argparse
import time
from pathlib import Path

from benchmarks.image_data import CLASSES, IGNORED, Split, read_task
from benchmarks.images import make_segmenter

from ndftree._image._input._pictures import Picture
from ndftree._utils._windows import Window
from ndftree.metrics import segmentation_scores


def measure(backbone: str, train: Split, test: Split) -> list[float]:
    start = time.process_time()
    model = make_segmenter("ndftree").set_params(backbone=backbone).fit(*train)
    fitted, by_model, by_head = time.process_time(), [], []
    # Image by image, so that the head alone finds the features in the cache.
    for image in test[0]:
        by_model.append(model.predict(image))
        picture = Picture(image, "The image", 2)
        levels = model._cascade.head.levels(picture, Window.whole(picture.shape), 1)
        by_head.append(model.classes_[levels.argmax(axis=0)])
    per_image = (time.process_time() - fitted) / len(by_model)
    scores = (
        segmentation_scores(test[1], own, ignore_label=IGNORED) for own in (by_model, by_head)
    )
    return [*(100 * own.jaccard for own in scores), fitted - start, per_image]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=f"holds any of {', '.join(CLASSES)}")
    parser.add_argument("--strokes", action="store_true", help="learn from a few strokes")
    parser.add_argument("--backbone", default="facebook/dinov2-small")
    arguments = parser.parse_args()
    names = [name for name in CLASSES if (arguments.folder / name).is_dir()]
    if not names:
        parser.error(f"the folder holds none of {', '.join(CLASSES)}")
    print(
        "| set | Jaccard | of the head alone | fit, core-seconds | predict, core-seconds an image |"
    )
    print("|---|---|---|---|---|")
    for name in names:
        figures = measure(
            arguments.backbone, *read_task(arguments.folder / name, arguments.strokes)
        )
        print(f"| {name} | {' | '.join(f'{own:.1f}' for own in figures)} |", flush=True)


if __name__ == "__main__":
    main()
