"""By default a segmenter holds up under another exposure, and keeps values that have a meaning."""

import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pictures import segmenter
from scipy import ndimage

import ndftree.dask
from ndftree._image._input import _levels


def blobs(seed, share=0.2, shape=(72, 72)):
    """Mark rounded objects that fill a share of an image."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 3)
    return field > np.quantile(field, 1 - share) if share else np.zeros(shape, bool)


def fluorescence(seed, share=0.2, exposure=1.0, offset=100, noise=8):
    """The camera's offset and its noise do not follow the exposure."""
    mask = blobs(seed, share)
    light = exposure * (20 + 400 * ndimage.gaussian_filter(1.0 * mask, 0.7))
    return np.random.default_rng(seed).normal(offset + light, noise), mask.astype(np.uint8)


def scan(seed, levels=(300, 700, 1000), noise=30):
    """Three tissues that differ only in their values."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(14, 30, 30)), 2.5)
    mask = np.digitize(field, np.quantile(field, [0.3, 0.7]))
    return np.random.default_rng(seed).normal(np.take(levels, mask), noise), mask


def stained(seed, densities=(1, 1, 1), share=0.2):
    mask = blobs(seed, share)
    absorbed = np.where(mask[..., None], [0.7, 1.3, 0.5], [0.05, 0.15, 0.07]) * densities
    colours = np.random.default_rng(seed).normal(235 * np.exp(-absorbed), 4)
    return colours.clip(0, 255).astype(np.uint8), mask.astype(np.uint8)


def fit(pairs, **parameters):
    images, masks = map(list, zip(*pairs, strict=True))
    return segmenter(spatial_ndim=masks[0].ndim, radius=3, **parameters).fit(images, masks)


@pytest.fixture(scope="module", params=[1, 4], ids=["one image", "four images"])
def of_nuclei(request):
    return fit(map(fluorescence, range(request.param)))


@pytest.fixture(scope="module")
def of_scans():
    return fit(map(scan, range(3)))


@pytest.mark.parametrize("gain", [0.5, 0.7, 0.9, 1.4, 2, 1000])
def test_a_scan_under_another_gain_gets_the_same_labels(of_scans, gain):
    volume, _ = scan(9)
    assert np.mean(of_scans.predict(gain * volume) == of_scans.predict(volume)) > 0.99


@pytest.mark.parametrize("share", [0.02, 0.2, 0.4])
@pytest.mark.parametrize("gain", [0.5, 0.7, 1.4, 2])
def test_nuclei_keep_their_size_under_another_exposure(of_nuclei, gain, share):
    usual, _ = fluorescence(9, share)
    area = np.count_nonzero(of_nuclei.predict(usual))
    assert area == pytest.approx(share * usual.size, rel=0.15)
    for image in gain * usual, fluorescence(9, share, exposure=gain)[0]:
        assert np.count_nonzero(of_nuclei.predict(image)) == pytest.approx(area, rel=0.1, abs=20)


@pytest.mark.parametrize("normalize", ["auto", True])
@pytest.mark.parametrize("offset", [0, 100])
def test_an_empty_field_stays_empty(normalize, offset):
    model = fit((fluorescence(seed, offset=offset) for seed in range(3)), normalize=normalize)
    empty = fluorescence(9, 0, offset=offset)[0]
    uneven = empty + np.linspace(-25, 25, len(empty))
    for image in empty, uneven, empty / 2, np.full_like(empty, offset):
        assert not model.predict(image).any()
    sparse, mask = fluorescence(9, 0.005, offset=offset)
    assert np.count_nonzero(model.predict(sparse)) == pytest.approx(int(mask.sum()), rel=0.5)


def test_a_noisier_empty_field_stays_empty(of_nuclei):
    assert not of_nuclei.predict(fluorescence(9, 0, noise=70)[0]).any()


@pytest.mark.parametrize(("exposure", "offset"), [(1, 400), (0.5, 300), (0.28, 100)])
def test_stray_light_and_a_short_exposure_keep_the_nuclei(of_nuclei, exposure, offset):
    image, mask = fluorescence(9, exposure=exposure, offset=offset, noise=5)
    assert of_nuclei.score(image, mask) > 0.9


def test_an_empty_training_field_does_not_hide_a_dim_image():
    model = fit([*map(fluorescence, range(3)), fluorescence(3, share=0)])
    image, mask = fluorescence(9, exposure=0.45)
    assert model.score(image, mask) > 0.93


def test_a_field_of_only_the_dimmer_class_is_not_brightened():
    def two_kinds(seed, bright_share):
        cells = ndimage.label(blobs(seed))[0]
        mask = (cells > 0) * (1 + (cells % 4 < 4 * bright_share))
        return np.random.default_rng(seed).normal(200.0 * mask + 20, 6), mask

    model = fit(two_kinds(seed, 0.5) for seed in range(3))
    for share in 0, 1:
        image, mask = two_kinds(9, share)
        assert np.mean(model.predict(image) == mask) > 0.98
    image, mask = two_kinds(9, 0.5)
    assert np.mean(model.predict(image / 2) == mask) > 0.98


@pytest.mark.parametrize("densities", [(0.5, 0.5, 0.5), (0.6, 0.8, 0.5), (1.6, 1.3, 2)])
def test_another_stain(densities):
    model = fit(map(stained, range(3)))
    assert model.score(*stained(9, densities)) > 0.95
    assert not model.predict(stained(9, densities, share=0)[0]).any()


@pytest.mark.parametrize("factors", [(0.06, 3, 180), (1, 1, 100), (0.5, 1, 2)])
def test_training_scans_on_many_scales(factors):
    pairs = map(scan, range(3))
    model = fit(
        (factor * volume, mask) for factor, (volume, mask) in zip(factors, pairs, strict=True)
    )
    volume, mask = scan(9)
    assert min(model.score(factor * volume, mask) for factor in (0.01, 0.7, 50)) > 0.95


@pytest.mark.parametrize("offset", [0, 1024])
def test_the_values_of_ct_are_kept(offset):
    model = fit(scan(seed, np.add((-900, 40, 300), offset)) for seed in range(3))
    # Without air, without bone, and with an implant.
    for levels, labels in (
        ((40, 40, 300), (1, 1, 2)),
        ((-900, 40, 40), (0, 1, 1)),
        ((-900, 40, 2500), (0, 1, 2)),
    ):
        volume, mask = scan(9, np.add(levels, offset))
        assert np.mean(model.predict(volume) == np.take(labels, mask)) > 0.9


def test_ct_on_another_scale_is_refused():
    model = fit(scan(seed, (-900, 40, 300)) for seed in range(3))
    volume, mask = scan(9, (-900, 40, 300))
    for other in volume + 1024, volume / 2, 2 * volume:
        with pytest.raises(ValueError, match="training images run from"):
            model.predict(other)
    assert model.set_params(check_scale=False).predict(volume + 1024).shape == mask.shape
    with pytest.raises(ValueError, match="training images run from"):
        fit(scan(seed, (124, 1064, 1324)) for seed in range(3)).predict(volume)


def test_a_crop_of_ct_without_air_or_bone_is_taken():
    model = fit(scan(seed, (-900, 40, 700)) for seed in range(3))
    assert (model.predict(scan(9, (40, 40, 60))[0]) == 1).all()


def test_tiles_whose_brightness_is_their_class_are_not_normalised(rng):
    def tile(label):
        return rng.normal(100 + 100 * label, 10, (32, 32)), np.full((32, 32), label)

    model = fit(map(tile, [0, 1] * 3))
    assert [model.score(*tile(label)) for label in (0, 1)] == [1, 1]


def test_an_image_like_the_training_ones_is_left_as_it_is():
    pairs = list(map(fluorescence, range(4)))
    default, plain = fit(pairs), fit(pairs, normalize=False)
    assert_array_equal(default.predict_proba(pairs[1][0]), plain.predict_proba(pairs[1][0]))


@pytest.mark.parametrize("is_huge", [False, True])
def test_tiles_regions_files_and_dask_share_one_correction(of_nuclei, is_huge, monkeypatch):
    if is_huge:
        monkeypatch.setattr(_levels, "_MOST_PIXELS_FOR_ONE_GRID", 100)
        monkeypatch.setitem(_levels._BLOCKS_PER_SIDE, 2, 5)
    image, mask = fluorescence(9, exposure=0.5)
    whole = of_nuclei.predict_proba(image)
    assert np.mean(whole.argmax(axis=-1) == mask) > 0.98
    assert_array_equal(
        pickle.loads(pickle.dumps(of_nuclei)).predict_proba(image, tile_size=20), whole
    )
    assert_array_equal(of_nuclei.predict_proba(image, region=np.s_[:9, 60:]), whole[:9, 60:])
    lazy = ndftree.dask.predict_proba(of_nuclei, da.from_array(image, 30))
    assert_array_equal(lazy.compute(scheduler="sync"), whole)
