"""A segmenter knows its pixel size, and resamples an image of another."""

import pickle

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from pictures import segmenter
from scipy import ndimage
from skimage.transform import resize_local_mean

import ndftree
import ndftree.dask
from ndftree._image import cascade_of
from ndftree._image._input._resampling import Resampling
from ndftree._utils._windows import Window
from ndftree.io import read_volume


class Measured:
    """An array that states its pixel size, as one from a file does."""

    def __init__(self, array, spacing, unit="µm"):
        self.array, self.spacing, self.unit = array, spacing, unit
        self.shape, self.ndim, self.dtype = array.shape, array.ndim, array.dtype

    def __getitem__(self, key):
        return self.array[key]


def discs(spacing, seed=0, unit="µm", factor=1):
    """Discs or balls of two sizes, which are the classes. So another pixel size confuses them."""
    rng, ndim = np.random.default_rng(seed), len(spacing)
    sides = (96, 96) if ndim == 2 else (24, 48, 48)
    lines = [
        (np.arange(round(n / size)) + 0.5) * size for n, size in zip(sides, spacing, strict=True)
    ]
    places = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1)
    mask = np.zeros(places.shape[:-1], np.uint8)
    for number, cell in enumerate(np.ndindex(*(n // 24 for n in sides))):
        label = 1 + (number + seed) % 2
        centre = 24 * np.array(cell) + rng.uniform(10, 14, ndim)
        mask[np.linalg.norm(places - centre, axis=-1) < 4.5 * label] = label
    image = rng.normal(50 + 100.0 * (mask > 0), 5).astype(np.float32)
    return Measured(image, tuple(factor * size for size in spacing), unit), mask


def fit(pairs, **parameters):
    images, masks = map(list, zip(*pairs, strict=True))
    return segmenter(8, spatial_ndim=masks[0].ndim, radius=10, **parameters).fit(images, masks)


@pytest.fixture(scope="module")
def model():
    return fit(discs((1, 1), seed) for seed in range(3))


@pytest.mark.parametrize("new_shape", [(7, 30), (20, 9), (45, 61), (20, 30), (1, 2)])
def test_resampling_averages_a_finer_axis_and_interpolates_a_coarser_one(new_shape, rng):
    values = rng.normal(size=(20, 30))
    resampling = Resampling(values.shape, new_shape, Window.whole(new_shape).slices)
    expected = resize_local_mean(values, np.minimum(new_shape, values.shape))
    zooms = np.divide(new_shape, expected.shape)
    expected = ndimage.zoom(expected, zooms, order=1, mode="nearest", grid_mode=True)
    assert_allclose(resampling.apply(values[resampling.source.slices]), expected, atol=1e-9)


@pytest.mark.parametrize("spacing", [(0.25, 0.25), (0.6, 0.6), (2, 2), (0.5, 1.5)])
def test_an_image_of_another_pixel_size_is_labelled_on_its_own_grid(model, spacing):
    image, mask = discs(spacing, 9)
    assert model.score(image, mask) > 0.8 > model.score(image.array, mask)
    assert_allclose(model.predict_proba(image).sum(axis=-1), np.ones(mask.shape), atol=1e-5)


@pytest.mark.parametrize("spacing", [(0.5, 0.5, 0.5), (2, 1, 1)])
def test_a_volume_of_another_voxel_size(spacing):
    model = fit(discs((1, 1, 1), seed, "mm") for seed in range(3))
    assert model.score(*discs(spacing, 9, "mm")) > 0.75


def test_units_are_converted(model):
    in_microns, in_nanometres = discs((2, 2), 9)[0], discs((2, 2), 9, "nm", 1000)[0]
    assert_array_equal(model.predict(in_nanometres), model.predict(in_microns))


def test_a_slight_difference_is_not_resampled(model):
    image = discs((1, 1), 9, factor=1.05)[0]
    assert_array_equal(model.predict_proba(image), model.predict_proba(image.array))


def test_a_size_that_cannot_be_meant_is_refused(model):
    with pytest.raises(ValueError, match="1 x 1 mm, but the model's is 1 x 1 µm"):
        model.predict(discs((1, 1), 9, "mm")[0])


@pytest.mark.parametrize(
    ("given", "stated", "unit", "shape"),
    [
        (None, (2, 2), "mm", None),
        ((1, 1), (2, 2), "mm", (20, 20)),
        ((1, 1), (0.5, 0.5), "", (5, 5)),
        ((0.5, 0.5), (1, 1), "µm", (20, 20)),
        ((500, 500), (1, 1), "µm", (20, 20)),
        ((3, 1), (1.5, 0.5), "µm", None),
        ((3, 1), (0.5, 0.5), "µm", (3, 10)),
    ],
)
def test_what_a_spacing_without_a_unit_means(given, stated, unit, shape):
    model = segmenter(1, spacing=given).fit(np.eye(8), np.eye(8, dtype=int))
    image = Measured(np.eye(10), stated, unit)
    assert cascade_of(model).filter_bank.accept([image], 0, False).model_shape == shape


@pytest.mark.parametrize(("side", "shape"), [(8, None), (16, (8, 8))])
def test_the_size_of_an_image_tells_proportions_from_millimetres(side, shape):
    model = segmenter(1, spacing=(3, 1)).fit(np.eye(8), np.eye(8, dtype=int))
    image = Measured(np.eye(side), (1.5, 0.5), "mm")
    assert cascade_of(model).filter_bank.accept([image], 0, False).model_shape == shape


@pytest.mark.parametrize("fitted_depth", [None, 1])
def test_a_stack_without_a_depth_is_resampled_within_its_slices(fitted_depth, tmp_path):
    def stack(size, seed, depth=None):
        image, mask = discs((1, size, size), seed)
        sizes = {"PhysicalSizeY": size, "PhysicalSizeX": size, "axes": "ZYX"}
        if depth:
            sizes["PhysicalSizeZ"] = depth
        tifffile.imwrite(tmp_path / f"{seed}.ome.tif", image.array, metadata=sizes)
        return read_volume(tmp_path / f"{seed}.ome.tif"), mask

    model = fit(stack(1, seed, fitted_depth) for seed in range(3))
    assert pickle.loads(pickle.dumps(model)).score(*stack(0.5, 9)) > 0.75


def test_files_that_the_user_overruled_are_not_resampled():
    image, mask = discs((1, 1))
    image.spacing = 4, 1
    model = fit([(image, mask)], spacing=(1, 1))
    assert_array_equal(model.predict(image), model.predict(image.array))


def test_training_images_are_brought_to_the_first_one_s_size():
    pairs = [discs((size, size), seed) for seed, size in enumerate([1, 0.5, 0.5, 2])]
    model = fit(pairs)
    assert model.spacing_ == (1, 1)
    assert model.score(*discs((1, 1), 9)) > 0.85
    refined = ndftree.refine(model, *map(list, zip(*pairs, strict=True)), random_state=0)
    assert refined.score(*discs((0.5, 0.5), 9)) > 0.8


@pytest.mark.parametrize("spacing", [(0.4, 0.7), (2.2, 1)])
def test_tiles_regions_files_and_dask_change_nothing(model, spacing, monkeypatch):
    monkeypatch.setitem(ndftree.dask._predicting._USUAL_CHUNK_SIDES, 2, 20)
    image = discs(spacing, 9)[0]
    whole = model.predict_proba(image)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(image, tile_size=25), whole)
    assert_array_equal(model.predict(image, tile_size=31), whole.argmax(axis=-1))
    assert_array_equal(model.predict_proba(image, region=np.s_[5:6, 50:]), whole[5:6, 50:])
    assert_array_equal(ndftree.dask.predict_proba(model, image).compute(scheduler="sync"), whole)


def test_a_bad_pixel_is_named_by_its_place_in_the_image(model):
    image = discs((0.5, 0.5), 9)[0]
    image.array[150, 7] = np.nan
    with pytest.raises(ValueError, match="row 150, column 7"):
        model.predict(image)
