"""F1 over objects and the error of the count, from strokes and from numbered masks."""

import timeit
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from benchmarks.image_data import IGNORED, as_strokes
from benchmarks.images import make_segmenter
from PIL import Image

from ndftree.metrics import object_scores

from ._markdown import print_header, print_row

N_PAINTED = 3


def read(folder: Path) -> tuple[list[Any], list[Any]]:
    paths = sorted((folder / "images").iterdir())
    images = [np.asarray(Image.open(path)) for path in paths]
    return images, [np.asarray(Image.open(folder / "labels" / path.name)) for path in paths]


def paint(mask: Any, rng: np.random.Generator) -> Any:
    """Return twelve strokes on the background, and twelve on objects."""
    first, second = (as_strokes((mask > 0).astype(np.uint8), rng) for _ in range(2))
    return np.where(first == IGNORED, second, first)


def measure(model: Any, images: list[Any], masks: list[Any]) -> list[str]:
    scores = object_scores(masks, model.predict_objects(images))
    pixels, both = (
        min(timeit.repeat(partial(predict, images), number=1, repeat=3))
        for predict in (model.predict, model.predict_objects)
    )
    return [f"{scores.f1:.2f}", f"{scores.count_error:.0%}", f"{both / pixels - 1:.2f}"]


def run(folder: Path) -> None:
    print_header("set", "learned from", "F1", "count error", "finding / labelling time")
    for path in sorted(folder.iterdir()):
        (images, masks), test = read(path / "train"), read(path / "test")
        rng = np.random.default_rng(0)
        strokes = [paint(mask, rng) for mask in masks[:N_PAINTED]]
        painted = make_segmenter("ndftree").fit(images[:N_PAINTED], strokes)
        print_row(path.name, "strokes", *measure(painted, *test))
        taught = make_segmenter("ndftree").set_params(instances=True, ignore_label=None)
        print_row("", "numbered masks", *measure(taught.fit(images, masks), *test))
