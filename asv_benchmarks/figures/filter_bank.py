"""Print the documentation's tables of the default segmenter beside a filter bank."""

import argparse
import time
from pathlib import Path

from benchmarks.image_data import CLASSES, IGNORED, Images, read_task
from benchmarks.images import MODELS, make_segmenter

from ndftree.metrics import segmentation_scores


def measure(name: str, train: tuple[Images, Images], test: tuple[Images, Images]) -> list[str]:
    start = time.perf_counter()
    model = make_segmenter(name).fit(*train)
    fitted = time.perf_counter()
    predictions = model.predict(test[0])
    per_image = (time.perf_counter() - fitted) / len(predictions)
    found = segmentation_scores(test[1], predictions, ignore_label=IGNORED)
    scores = found.global_accuracy, found.class_average, found.jaccard
    return [
        *(f"{100 * score:.1f}" for score in scores),
        f"{fitted - start:.1f}",
        f"{per_image:.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=f"holds any of {', '.join(CLASSES)}")
    parser.add_argument("--strokes", action="store_true", help="learn from a few strokes")
    arguments = parser.parse_args()
    names = [name for name in CLASSES if (arguments.folder / name).is_dir()]
    if not names:
        parser.error(f"the folder holds none of {', '.join(CLASSES)}")
    print("| set | global | class average | Jaccard | fit, s | predict, s an image |")
    print("|---|---|---|---|---|---|")
    for name in names:
        train, test = read_task(arguments.folder / name, arguments.strokes)
        columns = zip(*(measure(model, train, test) for model in MODELS), strict=True)
        print(f"| {name} | {' | '.join(map(' / '.join, columns))} |", flush=True)


if __name__ == "__main__":
    main()
