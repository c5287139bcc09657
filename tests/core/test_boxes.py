"""Box means and channels, against direct computation."""

from itertools import product

import numpy as np
import pytest
from helpers import on_each_instruction_set
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import color

from ndftree._core.pixels._boxes import (
    FEATURE_PER_LEVEL,
    BoxSource,
    PooledSource,
    integrate,
    quantize,
)
from ndftree._image._features._channels import name_channels, parse_channel
from ndftree._image._features._filters import VOLUME_FILTERS, Planes
from ndftree._image._features._probes import Probes, draw_pool, draw_singles
from ndftree._image._features._pyramid import Channels, Pyramid
from ndftree._image._input._spacing import Spacing
from ndftree._utils._windows import Window


def integral_of(planes, margin, depth):
    sums = np.empty((*(np.add(planes.shape[1:], 2 * margin + 1)), depth), np.uint32)
    integrate(planes, (margin, margin), sums)
    return sums


def direct_means(planes, probes, n_channels):
    """Pixels by probes by channels. Beyond the border, the edge repeats."""
    means, shape = [], np.array(planes.shape[1:])
    parts = probes.starts, probes.stops, probes.channels, probes.cells
    for start, stop, channel, cell in zip(*parts, strict=True):
        coarse = planes[channel : channel + n_channels].astype(float)
        for axis, side in enumerate(cell, 1):
            for _ in range(int(np.log2(side))):
                pairs = np.arange(coarse.shape[axis] + coarse.shape[axis] % 2).reshape(-1, 2)
                coarse = coarse.take(pairs, axis, mode="clip").mean(axis + 1)
        for pixel in np.ndindex(*shape):
            box = coarse
            for axis, span in enumerate(
                zip(pixel // cell + start, pixel // cell + stop, strict=True)
            ):
                box = box.take(np.arange(*span), axis + 1, mode="clip")
            means.append(box.reshape(n_channels, -1).mean(axis=1))
    return np.reshape(means, (len(probes.table), -1, n_channels)).swapaxes(0, 1)


@pytest.mark.parametrize(
    ("shape", "sizes", "grouped"),
    [
        *product([(1, 1), (1, 40), (17, 9)], [(1, 1)], [True, False]),
        *(
            ((1, 1, 1), (1, 1, 1), True),
            ((5, 9, 6), (1, 1, 1), True),
            ((3, 7, 11), (5, 1, 1), True),
        ),
    ],
)
def test_box_means_are_direct_means_on_every_instruction_set(shape, sizes, grouped, rng):
    planes, spacing = rng.integers(-(2**15), 2**15, (32, *shape)).astype(np.int16), Spacing(sizes)
    table = draw_pool(10, 20, 32, spacing, rng) if grouped else draw_singles(12, 32, spacing, rng)
    probes, size, whole = Probes(table[:20]), 16 if grouped else 1, Window.whole(shape)
    pyramid = Pyramid.build(probes, size, [Channels(planes, whole)], whole, shape)
    assert (len(pyramid.integrals) > 1) == (len(shape) == 3)

    def read():
        source = pyramid.source(np.indices(shape).reshape(len(shape), -1), 2)
        return source.read(np.arange(source.n_features), np.arange(source.n_samples))

    first, *others = on_each_instruction_set(read)
    # Each halving of a volume's cells rounds down by up to a level.
    tolerance = 0.51 + np.log2(probes.cells).sum(axis=1).max()
    expected = direct_means(planes, probes, size).reshape(first.shape)
    assert_allclose(first / FEATURE_PER_LEVEL, expected, atol=tolerance)
    for other in others:
        assert_array_equal(other, first)


def test_the_widest_cuboids_of_the_brightest_volume_do_not_overflow(rng):
    planes, whole = np.full((16, 9, 9, 9), 32767, np.int16), Window.whole((9, 9, 9))
    probes = Probes(draw_pool(64, 1024, 16, Spacing((1, 1, 1)), rng))
    pyramid = Pyramid.build(probes, 16, [Channels(planes, whole)], whole, whole.shape)
    assert (pyramid.source(np.full((3, 1), 8), 1).levels >= 32766).all()
    assert sum(integral.nbytes for integral in pyramid.integrals) < 10**7


def test_cuboids_reach_equally_far_in_space(rng):
    probes = Probes(draw_pool(2000, 100, 16, Spacing((50, 4, 4)), rng))
    middles = probes.corners.reshape(-1, 2, 3).mean(axis=1) * (50, 4, 4)
    assert_allclose(middles.std(axis=0), middles.std(), rtol=0.1)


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
    source = BoxSource(integral_of(planes, 0, 1), [[2047], [2047]], probes)
    pixel, mean = source.read([0, 1], [0])[0] / FEATURE_PER_LEVEL
    assert pixel == planes[0, -1, -1]
    assert abs(mean - planes[0, -256:, -256:].mean()) < 0.51


@pytest.mark.parametrize(
    "probe", [[-3, 0, 1, 1, 0], [0, 0, 1, 4, 0], [0, 0, 0, 1, 0], [0, 0, 1, 1, 1], [0, 0, 1, 1, -1]]
)
def test_a_box_outside_its_integral_is_refused(probe):
    with pytest.raises(ValueError, match="does not lie within"):
        BoxSource(np.zeros((6, 6, 1), np.uint32), [[2], [2]], [probe])


def test_quantize_rounds_and_clips():
    out = np.empty((1, 5), np.int16)
    quantize(np.array([[1, 1.26, 0.74, 1e30, -1e30]], np.float32), 1, 10, out)
    assert out.tolist() == [[0, 3, -3, 32767, -32768]]


def compute(name, image, ratios=(1, 1), margin=40):
    channel, margins = parse_channel(name, len(image), len(ratios)), (margin,) * len(ratios)
    padded = np.pad(image, [(0, 0), *zip(margins, margins, strict=True)], "edge")
    planes = Planes(padded.astype(np.float32), margins, ratios)
    return VOLUME_FILTERS[channel.filter](planes.level(channel.plane, channel.scale))


@pytest.mark.parametrize("ratios", [(1, 1, 1), (1.5, 1, 1), (1, 1.2, 1.9)])
def test_derivatives_of_a_quadratic_in_space(ratios, rng):
    places = (np.indices((13, 13, 13)).T - 6) * ratios
    for hessian in [*rng.normal(size=(5, 3, 3)), np.eye(3), np.diag([0, 0, 1]), np.zeros((3, 3))]:
        hessian, slope = hessian + hessian.T, rng.normal(size=3)
        volume = (places @ slope + np.sum(places @ hessian * places, axis=-1) / 2).T[None]
        low, _, high = np.linalg.eigvalsh(hessian)
        expected = {"gradient": 2 * np.linalg.norm(slope), "hessian_high": 2 * high}
        expected |= {"hessian_low": 2 * low, "edge_z": 2 * abs(slope[np.argmax(ratios)])}
        for name, value in expected.items():
            root = compute(f"{name}:1", volume, ratios, 4)[6, 6, 6]
            assert_allclose(root * abs(root), value, atol=3e-3, err_msg=name)


@pytest.mark.parametrize("ratio", [1, 1.7, 3, 5])
def test_smoothing_is_round_in_space(ratio):
    spot = np.zeros((1, 21, 21, 21))
    spot[0, 10, 10, 10] = 1
    kernel = compute("intensity:4", spot, (ratio, 1, 1), 10)
    squares = (np.arange(21) - 10) ** 2
    deep, across = (kernel.sum(axis=others) @ squares for others in ((1, 2), (0, 1)))
    assert_allclose([kernel.sum(), deep * ratio**2], [1, across], rtol=0.1)


def test_thick_sections_are_filtered_one_by_one(rng):
    volume = rng.random((1, 3, 12, 12))
    for name in ("gradient:2", "hessian_low:2", "edge_45"):
        each = [compute(name, volume[:, z]) for z in range(3)]
        assert_array_equal(compute(name, volume, (12.5, 1, 1), 6), each)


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
@pytest.mark.parametrize("ndim", [2, 3])
def test_presets_name_valid_channels(preset, n_channels, position, ndim):
    names = name_channels(preset, n_channels, position, ndim)
    channels = [parse_channel(name, n_channels, ndim) for name in names]
    assert ("row" in names) == position
    assert len({c.plane for c in channels if c.filter == "intensity"}) >= n_channels
