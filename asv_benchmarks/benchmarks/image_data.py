"""Generated images, and real sets laid out as FOLDER/SPLIT/images and FOLDER/SPLIT/labels."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage

from .data import sized

IGNORED = 255
N_PAINTED, N_SCORED = 3, 10
Images = list[NDArray[Any]]
Split = tuple[Images, Images]

# Each set's stored value or colour of each class. Anything else is ignored.
CLASSES: dict[str, list[Any]] = {
    "camvid": list(range(11)),
    "isbi2012": [0, 255],
    "lfw_parts": [(0, 0, 255), (0, 255, 0), (255, 0, 0)],
    "facades": [
        (128, 0, 0), (128, 0, 128), (128, 128, 0), (128, 128, 128),
        (128, 64, 0), (0, 128, 128), (0, 128, 0), (0, 0, 128),
    ],
}  # fmt: skip


def read_split(folder: Path, split: str, classes: list[Any]) -> tuple[Images, Images]:
    images, masks = [], []
    for path in sorted((folder / split / "images").iterdir()):
        stored = np.atleast_3d(
            np.asarray(Image.open(folder / split / "labels" / f"{path.stem}.png"))
        )
        matches = [(stored[..., : np.size(value)] == value).all(axis=2) for value in classes]
        images.append(np.asarray(Image.open(path)))
        masks.append(np.select(matches, list(range(len(classes))), IGNORED).astype(np.uint8))
    return images, masks


def as_strokes(mask: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
    """Keep six lines of 40 by 2 pixels in each class, cut off where they would leave it."""
    kept = np.zeros(mask.shape, bool)
    for label in np.setdiff1d(mask, [IGNORED]):
        canvas = Image.new("1", mask.shape[::-1])
        for middle in rng.choice(np.argwhere(label == mask.T), 6):
            heading = rng.normal(size=2)
            half = 20 * heading / np.linalg.norm(heading)
            ImageDraw.Draw(canvas).line([*(middle - half), *(middle + half)], 1, width=2)
        kept |= np.asarray(canvas) & (mask == label)
    return np.where(kept, mask, IGNORED)


def _spread(split: Split, count: int) -> Split:
    images, masks = split
    chosen = np.linspace(0, len(images) - 1, count).astype(int)
    return [images[i] for i in chosen], [masks[i] for i in chosen]


def read_task(folder: Path, is_painted: bool) -> tuple[Split, Split]:
    """Return the training and test splits, or a few painted images and a few to score."""
    train, test = (read_split(folder, split, CLASSES[folder.name]) for split in ("train", "test"))
    if not is_painted:
        return train, test
    (images, masks), rng = _spread(train, N_PAINTED), np.random.default_rng(0)
    return (images, [as_strokes(mask, rng) for mask in masks]), _spread(test, N_SCORED)


def generated(seeds: range) -> tuple[Images, Images]:
    """Smooth regions of four classes that differ a little in colour and in grain."""
    images, masks = [], []
    side = math.isqrt(sized(256**2))
    for rng in map(np.random.default_rng, seeds):
        mask = ndimage.gaussian_filter(rng.normal(size=(side, side, 4)), (12, 12, 0)).argmax(axis=2)
        tint = np.array([[0, 0, 0], [12, 0, -12], [0, 0, 0], [12, 0, -12]])[mask]
        grain = np.array([30, 30, 40, 40])[mask, None] * rng.normal(size=(side, side, 3))
        images.append((128 + tint + grain).clip(0, 255).astype(np.uint8))
        masks.append(mask.astype(np.uint8))
    return images, masks
