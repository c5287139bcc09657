"""Small images for the tests."""

from dataclasses import replace

import numpy as np

from ndftree import NeuralDecisionForestSegmenter
from ndftree._image import pixel_model_of, with_pixel_model

COLOURS = np.array([[200, 60, 60], [60, 200, 60], [90, 90, 200]])


def regions(shape=(32, 32), seed=0):
    """A mask of three regions, whose borders depend on the seed."""
    rows, columns = np.indices(shape) / np.reshape(shape, (2, 1, 1))
    down, across = np.random.default_rng(seed).uniform(0.3, 0.7, 2)
    return np.where(rows < down, 0, np.where(columns < across, 1, 2)).astype(np.uint8)


def scene(shape=(32, 32), seed=0, noise=25):
    """An RGB image of those regions, and its mask."""
    mask = regions(shape, seed)
    image = COLOURS[mask] + np.random.default_rng(seed).normal(0, noise, (*shape, 3))
    return image.clip(0, 255).astype(np.uint8), mask


def scenes(count=4, shape=(32, 32), first=0, noise=25):
    images, masks = zip(*(scene(shape, first + i, noise) for i in range(count)), strict=True)
    return list(images), list(masks)


def phantom(shape=(12, 20, 24), seed=0, noise=0.3, spacing=(1, 1, 1)):
    """A volume with a bright ball and a dark one, and its mask."""
    rng, mask = np.random.default_rng(seed), np.zeros(shape, np.uint8)
    lengths = np.multiply(shape, spacing)
    for label, across in (1, 0.28), (2, 0.72):
        centre = lengths * rng.uniform(-0.1, 0.1, 3) + lengths * (0.5, 0.5, across)
        offsets = np.moveaxis(np.indices(shape), 0, -1) * spacing - centre
        mask[np.linalg.norm(offsets, axis=-1) < lengths[2] / 5] = label
    return rng.normal(np.array([2, 3, 1])[mask], noise).astype(np.float32), mask


def phantoms(count=3, first=0, **options):
    volumes, masks = zip(*(phantom(seed=first + i, **options) for i in range(count)), strict=True)
    return list(volumes), list(masks)


def segmenter(n_estimators=3, **parameters):
    settings = {"radius": 4, "use_position": False, "n_boxes": 12, "random_state": 0}
    settings |= {"n_stages": 1, "max_features": 80, "min_samples_split": 64, "weight_price": 0.1}
    return NeuralDecisionForestSegmenter(n_estimators, **settings | parameters)


def changed(fitted, **fields):
    """A segmenter like a fitted one, but for some fields of its model."""
    return with_pixel_model(fitted, replace(pixel_model_of(fitted), **fields))


class Lazy:
    """A sequence that makes each item when it is indexed, and counts how often."""

    def __init__(self, make, length):
        self.make, self.length, self.n_loads = make, length, 0

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        self.n_loads += 1
        return self.make(index)
