"""Box means and channels, against direct computation."""

import numpy as np
import pytest
from helpers import on_each_instruction_set
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import color

from ndftree._core._boxes import (
    FEATURE_PER_LEVEL,
    BoxSource,
    PooledSource,
    integrate,
    pool,
    quantize,
)
from ndftree._image._channels import name_channels, parse_channel
from ndftree._image._filters import FILTERS, Planes
from ndftree._image._probes import draw_pool, draw_singles, reach_of


def integral_of(planes, margin, depth):
    sums = np.empty((*(np.add(planes.shape[1:], 2 * margin + 1)), depth), np.uint32)
    integrate(planes, margin, margin, sums)
    return sums


def direct_means(planes, probes, n_channels):
    """Pixels by probes by channels. Beyond the border, the edge repeats."""
    _, height, width = planes.shape
    means = np.empty((height, width, len(probes), n_channels))
    for row, column, p in np.ndindex(means.shape[:3]):
        top, left, bottom, right, channel = probes[p]
        rows = np.clip(np.arange(row + top, row + bottom), 0, height - 1)
        columns = np.clip(np.arange(column + left, column + right), 0, width - 1)
        means[row, column, p] = planes[channel : channel + n_channels, rows][..., columns].mean(
            (1, 2)
        )
    return means.reshape(height * width, -1)


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (17, 9)])
@pytest.mark.parametrize("grouped", [True, False])
def test_box_means_are_direct_means_on_every_instruction_set(shape, grouped, rng):
    planes = rng.integers(-(2**15), 2**15, (32, *shape)).astype(np.int16)
    probes = draw_pool(10, 12, 32, rng) if grouped else draw_singles(12, 32, rng)[:20]
    margin = reach_of(probes)
    sums, (rows, columns) = (
        integral_of(planes, margin, 32),
        np.indices(shape).reshape(2, -1) + margin,
    )

    def read():
        source = BoxSource(sums, rows, columns, probes)
        if grouped:
            levels = np.empty((len(probes), len(rows), 16), np.int16)
            pool(sums, rows, columns, probes, levels, 2)
            source = PooledSource(levels)
        return source.read(np.arange(source.n_features), np.arange(len(rows))) / FEATURE_PER_LEVEL

    first, *others = on_each_instruction_set(read)
    assert_allclose(first, direct_means(planes, probes, 16 if grouped else 1), atol=0.51)
    for other in others:
        assert_array_equal(other, first)


@given(st.integers(0, 2**31), st.integers(1, 100), st.integers(1, 60))
def test_a_pooled_source_reads_any_features_of_any_pixels(
    instruction_set, seed, n_rows, n_features
):
    rng = np.random.default_rng(seed)
    levels = rng.integers(-(2**15), 2**15, (3, 50, 16)).astype(np.int16)
    rows, features = rng.integers(50, size=n_rows), rng.integers(48, size=n_features)
    expected = np.hstack(levels)[rows][:, features] * FEATURE_PER_LEVEL
    assert_array_equal(PooledSource(levels).read(features, rows), expected)


def test_sums_stay_exact_in_the_far_corner_of_a_large_image(rng):
    planes = rng.integers(30_000, 2**15, (1, 2048, 2048)).astype(np.int16)
    probes = [[0, 0, 1, 1, 0], [-255, -255, 1, 1, 0]]
    source = BoxSource(integral_of(planes, 0, 1), [2047], [2047], probes)
    pixel, mean = source.read([0, 1], [0])[0] / FEATURE_PER_LEVEL
    assert pixel == planes[0, -1, -1]
    assert abs(mean - planes[0, -256:, -256:].mean()) < 0.51


@pytest.mark.parametrize(
    "probe", [[-3, 0, 1, 1, 0], [0, 0, 1, 4, 0], [0, 0, 0, 1, 0], [0, 0, 1, 1, 1], [0, 0, 1, 1, -1]]
)
def test_a_box_outside_its_integral_is_refused(probe):
    with pytest.raises(ValueError, match="does not lie within"):
        BoxSource(np.zeros((6, 6, 1), np.uint32), [2], [2], [probe])


def test_quantize_rounds_and_clips():
    out = np.empty((1, 5), np.int16)
    quantize(np.array([[1, 1.26, 0.74, 1e30, -1e30]], np.float32), 1, 10, out)
    assert out.tolist() == [[0, 3, -3, 32767, -32768]]


def compute(name, image):
    channel = parse_channel(name, len(image))
    planes = Planes(np.pad(image, [(0, 0), (40, 40), (40, 40)], "edge").astype(np.float32), 40)
    return FILTERS[channel.filter](planes.level(channel.plane, channel.scale))


def test_lab_matches_scikit_image(rng):
    image = rng.random((3, 20, 20))
    ours = [compute(f"intensity@lab_{part}", image) for part in "lab"]
    assert_allclose(ours, color.rgb2lab(image, channel_axis=0), atol=0.15)


@pytest.mark.parametrize("scale", [1, 2, 4, 8, 16])
def test_smoothing_has_about_the_sigma_of_its_scale(scale):
    spot = np.zeros((1, 81, 81))
    spot[0, 40, 40] = 1
    kernel = compute(f"intensity:{scale}", spot)
    assert_allclose([kernel.sum(), *ndimage.center_of_mass(kernel)], [1, 40, 40], atol=1e-4)
    assert 0.8 * scale < np.sqrt(kernel.sum(axis=0) @ (np.arange(81) - 40) ** 2) <= scale


def test_derivatives_of_a_quadratic():
    y, x = np.mgrid[-10:11, -10:11]
    image = (3 * x + 4 * y + x * x - 2 * y * y + 2 * x * y)[None]
    low, high = np.linalg.eigvalsh([[2, 2], [2, -4]])
    expected = {
        "dx": 6, "dy": 8, "abs_dx": 6, "abs_dy": 8, "abs_dxx": 2, "abs_dyy": 4, "laplacian": -2,
        "gradient": 10**0.5, "edge_0": 6**0.5, "edge_90": 8**0.5, "edge_45": 14**0.5,
        "edge_135": 2**0.5, "hessian_high": (2 * high) ** 0.5, "hessian_low": -((-2 * low) ** 0.5),
    }  # fmt: skip
    for name, value in expected.items():
        assert_allclose(compute(f"{name}:1", image)[10, 10], value, rtol=1e-5, err_msg=name)


def test_orientation_bins_share_out_the_gradient(rng):
    image = rng.random((1, 30, 30))
    dx, dy = compute("dx", image), compute("dy", image)
    bins = np.array([compute(f"hog_{number}", image) for number in range(9)])
    assert_allclose(bins.sum(axis=0), np.hypot(dx, dy), rtol=1e-5)
    assert np.mean(bins.argmax(axis=0) == np.arctan2(dy, dx) % np.pi // (np.pi / 9)) > 0.995


@pytest.mark.parametrize("preset", ["auto", "raw", "derived"])
@pytest.mark.parametrize("n_channels", [1, 2, 3, 4, 200])
@pytest.mark.parametrize("position", [False, True])
def test_presets_name_valid_channels(preset, n_channels, position):
    names = name_channels(preset, n_channels, position)
    channels = [parse_channel(name, n_channels) for name in names]
    assert ("row" in names) == position
    assert len({c.plane for c in channels if c.filter == "intensity"}) >= n_channels
