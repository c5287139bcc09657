"""The measures and scores of numbered objects, against scikit-image and a naive matcher."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import measure

from ndftree import _object_metrics
from ndftree.metrics import measure_objects, object_scores

SHAPES = [(40, 50), (9, 20, 24)]


@pytest.fixture(params=["whole", "tiles"], autouse=True)
def _tiling(request, monkeypatch):
    if request.param == "tiles":
        monkeypatch.setitem(_object_metrics.TILE_SIDES, 2, (7, 11))
        monkeypatch.setitem(_object_metrics.TILE_SIDES, 3, (4, 7, 11))


def blobs(shape, rng):
    """Objects of many shapes, some touching and some in pieces, with gaps in their numbers."""
    field = ndimage.gaussian_filter(rng.normal(size=shape), 1.5)
    numbers = measure.label(field > 0.5 * field.std())
    return 3 * (numbers + 20 * ((numbers > 0) & (np.indices(shape)[-1] > shape[-1] // 2)))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("spacing", [(0.5, 0.5, 0.5), (3, 0.5, 2)])
def test_measures_are_those_of_scikit_image(shape, spacing, rng):
    ndim, objects, image = len(shape), blobs(shape, rng), rng.random((*shape, 2))
    spacing = spacing[-ndim:]
    found = measure_objects(objects, image, spacing=spacing)
    regions = measure.regionprops(objects, image, spacing=spacing)
    assert len(regions) > 5
    expected = {
        "object": [region.label for region in regions],
        "pixels" if ndim == 2 else "voxels": [region.num_pixels for region in regions],
        "area" if ndim == 2 else "volume": [region.area for region in regions],
        "major_axis": [region.axis_major_length for region in regions],
    }
    for at, axis in enumerate("zyx"[-ndim:]):
        expected[f"centroid_{axis}"] = [region.centroid[at] for region in regions]
    for name in "mean", "std", "max":
        for channel in 0, 1:
            expected[f"{name}_intensity_{channel}"] = [
                getattr(np, name)(image[objects == region.label, channel]) for region in regions
            ]
    for name, column in expected.items():
        assert_allclose(found[name], column, atol=1e-6, err_msg=name)
    # scikit-image takes the root of a rounding error for a flat object in a volume.
    for minor, region in zip(found["minor_axis"], regions, strict=True):
        assert minor < 1e-6 or minor == pytest.approx(region.axis_minor_length)
    rim = np.ones(shape, bool)
    rim[(slice(1, -1),) * ndim] = False
    assert_array_equal(found["touches_edge"], np.isin(found["object"], objects[rim]))


def test_outlines_are_those_of_scikit_image(rng):
    objects = blobs(SHAPES[0], rng)
    found, regions = measure_objects(objects, spacing=(2, 2)), measure.regionprops(objects)
    assert_allclose(found["perimeter"], [2 * region.perimeter_crofton for region in regions])
    assert_allclose(found["solidity"], [region.solidity for region in regions])
    assert np.isnan(measure_objects(objects, spacing=(1, 2))["perimeter"]).all()


@pytest.mark.parametrize("shape", SHAPES)
def test_an_empty_image_has_all_the_columns(shape, rng):
    image = rng.random(shape)
    found = measure_objects(np.zeros(shape, np.uint8), image)
    assert found.keys() == measure_objects(blobs(shape, rng), image).keys()
    assert set(map(len, found.values())) == {0}


@pytest.mark.parametrize(
    ("dtype", "number"), [("f4", 7), (">u2", 300), ("u8", 2**40), ("i4", 0xFFFFFF)]
)
def test_any_type_may_number_objects(dtype, number):
    objects = (number * np.array([[0, 1, 1], [0, 0, 1]])).astype(dtype)
    found = measure_objects(objects)
    assert (found["object"].tolist(), found["pixels"].tolist()) == ([number], [3])
    assert object_scores(objects, objects).n_matched == 1


def test_a_gap_in_the_image_spoils_only_its_object():
    found = measure_objects(np.array([[1, 1, 0, 2]]), np.array([[np.nan, 1, np.nan, 5]]))
    for name, value in {"mean": 5, "std": 0, "max": 5}.items():
        assert_array_equal(found[f"{name}_intensity"], [np.nan, value])


def test_faint_texture_on_a_high_level_keeps_its_spread(rng):
    image = 1e9 + rng.normal(size=SHAPES[0])
    found = measure_objects(np.ones(SHAPES[0], int), image)
    assert_allclose(found["std_intensity"], image.std(), rtol=1e-6)


def test_mistakes_are_named():
    ones = np.ones((4, 4), int)
    for objects, cause in (ones / 2, "whole numbers"), (-ones, "negative"), (ones[0], "two or"):
        with pytest.raises(ValueError, match=cause):
            measure_objects(objects)
    with pytest.raises(ValueError, match="shapes are"):
        measure_objects(ones, ones[1:])
    for spacing in (1,), (1, 0), (1, np.inf):
        with pytest.raises(ValueError, match="spacing needs"):
            measure_objects(ones, spacing=spacing)
    with pytest.raises(ValueError, match="but its prediction"):
        object_scores(ones, ones[1:])
    with pytest.raises(ValueError, match="spatial_ndim"):
        object_scores(ones, ones, spatial_ndim=4)
    with pytest.raises(ValueError, match="ignore_label"):
        object_scores(ones, ones, ignore_label="blank")


def match_naively(mask, prediction, ignored):
    counts = mask != ignored
    trues = [mask == n for n in np.unique(mask) if n not in (0, ignored)]
    saids = [prediction == n for n in np.unique(prediction) if n]
    saids = [said & counts for said in saids if counts[said].mean() >= 0.5]
    n_matched = sum((a & b).sum() / (a | b).sum() > 0.5 for a in trues for b in saids)
    return len(trues), len(saids), n_matched


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("ignored", [None, -1, 255])
def test_scores_are_those_of_a_naive_matcher(shape, ignored, rng):
    masks = [blobs(shape, rng) for _ in range(3)]
    predictions = [measure.label(np.roll(mask, 1, axis=-1) // 9) for mask in masks]
    if ignored:
        for mask in masks:
            mask[..., :9] = ignored
    found = object_scores(masks, predictions, ignore_label=ignored, spatial_ndim=len(shape))
    trues, saids, matched = np.transpose(
        [match_naively(*pair, ignored) for pair in zip(masks, predictions, strict=True)]
    )
    assert (found.n_true, found.n_predicted, found.n_matched) == tuple(
        map(sum, (trues, saids, matched))
    )
    assert 0 < found.f1 == 2 * sum(matched) / sum(trues + saids) < 1
    assert found.count_error == pytest.approx(np.mean(abs(saids - trues) / trues))


def test_half_an_overlap_is_no_match_and_no_objects_are_no_error():
    assert object_scores(np.array([[1, 1]]), np.array([[1, 2]])).n_matched == 0
    found = object_scores(np.zeros((3, 3), int), np.zeros((3, 3), int))
    assert (found.f1, found.count_error) == (1, 0)
