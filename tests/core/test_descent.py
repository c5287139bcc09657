"""Each way down a tree reaches the leaves that the others do."""

from functools import partial
from itertools import product

import numpy as np
import pytest
from helpers import on_each_instruction_set
from numpy.testing import assert_allclose, assert_array_equal
from reference import count_weights, find_leaves
from scipy import ndimage

from ndftree._core._layout import DTYPES, LEAF, NETWORK
from ndftree._core._source import DenseSource
from ndftree._core._tree import Tree
from ndftree._core.pixels._boxes import FEATURE_PER_LEVEL, Boxes, PooledSource, integrate
from ndftree._core.pixels._packed import PackedTrees, can_pack
from ndftree._core.pixels._upsample import upsample
from ndftree._core.predict._predict import apply, predict_mean


def random_tree(rng, depth, n_features, draw, n_classes=3, hidden=((), (), (1,), (3,), (8,))):
    """`draw(size)` gives weights and thresholds. Inputs may repeat, as in a file from elsewhere."""
    arrays = {name: [] for name in DTYPES}

    def grow(levels_left):
        is_leaf = not levels_left or (levels_left < depth and rng.random() < 0.15)
        arrays["kinds"].append(kind := LEAF if is_leaf else rng.choice([1, 2, NETWORK, NETWORK]))
        if kind == LEAF:
            arrays["leaf_n_samples"].append(1)
            return
        if kind == NETWORK:
            widths = [rng.integers(1, 40), *hidden[rng.integers(len(hidden))]]
            arrays["network_widths"].append([*widths, 0, 0, 0][:4])
            arrays["network_inputs"].extend(rng.integers(n_features, size=widths[0]))
            arrays["network_influence"].extend([1] * widths[0])
            arrays["network_weights"].extend(draw(count_weights([*widths, 1])))
        else:
            arrays["threshold_inputs"].append(rng.integers(n_features))
            arrays["thresholds"].extend(draw(1))
        grow(levels_left - 1)
        grow(levels_left - 1)

    grow(depth)
    arrays = {name: np.array(values, DTYPES[name]) for name, values in arrays.items()}
    arrays["network_widths"] = arrays["network_widths"].reshape(-1, 4)
    n_leaves = len(arrays["leaf_n_samples"])
    arrays["leaf_sizes"] = np.full(n_leaves, n_classes, np.int32)
    arrays["leaf_classes"] = np.tile(np.arange(n_classes, dtype=np.int32), n_leaves)
    arrays["leaf_weights"] = rng.uniform(0.1, 1, n_leaves * n_classes)
    return Tree(n_features, n_classes, arrays)


def means_of(trees, source):
    out = np.empty((source.n_samples, trees[0].n_classes))
    predict_mean(trees, source, out, 1)
    return out


@pytest.mark.parametrize("n_rows", [2, 9, 70, 300])
@pytest.mark.parametrize("depth", [0, 4, 9])
def test_sweeping_walking_and_partitioning_agree(instruction_set, depth, n_rows, rng):
    """Shallow trees are swept. Rows walk alone only in an array of C order."""
    hidden = (), (), (5,), (3, 2)
    trees = [random_tree(rng, depth, 7, rng.standard_normal, hidden=hidden) for _ in range(3)]
    X = rng.normal(size=(n_rows, 7)).astype(np.float32)
    X[rng.random(X.shape) < 0.1] = np.nan
    expected = np.column_stack([find_leaves(tree, X) for tree in trees])
    votes = np.mean(
        [t.value[leaves, 0] for t, leaves in zip(trees, expected.T, strict=True)], axis=0
    )
    for values in (X, np.asfortranarray(X)):
        leaves = np.empty((n_rows, 3), np.intp)
        apply(trees, DenseSource(values, True), leaves, 1)
        assert_array_equal(leaves, expected)
        assert_allclose(means_of(trees, DenseSource(values, True)), votes, atol=1e-12)


WEIGHTS = {
    "ordinary": lambda rng, size: rng.normal(size=size),
    # With few levels, these put many logits at or next to 0, and many values on thresholds.
    "ties": lambda rng, size: rng.integers(-1, 2, size) * 2.0**-11,
    "near ties": lambda rng, size: rng.integers(-1, 2, size) * rng.normal(1, 1e-6, size),
    "uneven": lambda rng, size: rng.normal(size=size) * 10.0 ** rng.integers(-6, 3, size),
    "extreme": lambda rng, size: rng.normal(size=size) * 10.0 ** rng.choice([-42, 0, 37], size),
}


@pytest.mark.parametrize("greatest_level", [1, 4000, 32768])
@pytest.mark.parametrize("weights", WEIGHTS)
def test_packed_trees_give_the_bits_of_the_stored_ones(weights, greatest_level, rng):
    planes = rng.integers(-greatest_level, greatest_level + 1, (32, 30, 40)).clip(max=32767)
    sums = np.empty((33, 43, 32), np.uint32)
    integrate(planes.astype(np.int16), (1, 1), sums)
    probes = np.array([[0, 0, 1, 1, 0], [0, 0, 1, 1, 16], [-1, 0, 0, 2, 0]] * 2, np.int32)
    places = np.indices((30, 40)).reshape(2, -1)[:, :1111] + 1
    levels = np.empty((len(probes), 1111, 16), np.int16)
    Boxes([sums], [places], probes, [0] * 6).pool(levels, 1)
    assert PooledSource(levels).read([0], [0]) == planes[0, 0, 0] * FEATURE_PER_LEVEL

    for n_probes in (1, 5, 6):
        trees = [
            random_tree(rng, depth, 16 * n_probes, lambda size: WEIGHTS[weights](rng, size))
            for depth in (0, 3, 7)
        ]
        expected = means_of(trees, PooledSource(levels[:n_probes])).astype(np.float32)
        packed, pixels = (
            PackedTrees(trees),
            Boxes([sums], [places], probes[:n_probes], [0] * n_probes),
        )
        for result in on_each_instruction_set(partial(packed.predict, pixels, 2)):
            assert_array_equal(result, expected)


def test_a_pixel_stops_at_the_first_tree_that_gives_it_a_lead_of_three_votes(rng):
    planes = rng.integers(-3000, 3000, (16, 20, 20)).astype(np.int16)
    sums = np.empty((21, 21, 16), np.uint32)
    integrate(planes, (0, 0), sums)
    pixels = Boxes([sums], [np.indices((20, 20)).reshape(2, -1)], [[0, 0, 1, 1, 0]], [0])
    trees = [random_tree(rng, 3, 16, rng.standard_normal) for _ in range(40)]
    factors, counts = np.float32([1, 1.25, 0.8]), np.arange(1, 41)[:, None]

    source = PooledSource(planes.reshape(1, 16, -1).transpose(0, 2, 1).copy())
    means = np.cumsum([means_of([tree], source) for tree in trees], axis=0) / counts[..., None]
    ranked = np.sort(means * factors)
    is_settled = counts * (ranked[..., -1] - ranked[..., -2]) / ranked.sum(axis=-1) >= 3
    is_settled[-1] = True
    stops = is_settled.argmax(axis=0)
    assert len(set(stops)) > 5
    assert_allclose(PackedTrees(trees).predict(pixels, 2, factors), means[stops, range(400)], 1e-6)


@pytest.mark.parametrize("hidden", [(9,), (2, 2)])
def test_larger_networks_are_not_packed(hidden, rng):
    trees = [random_tree(rng, 5, 16, rng.standard_normal, hidden=[hidden])]
    assert not can_pack(trees)
    with pytest.raises(ValueError, match="cannot be packed"):
        PackedTrees(trees)


@pytest.mark.parametrize(
    ("shape", "is_halved"),
    [
        *((shape, (True, True)) for shape in [(1, 1, 1), (1, 4, 2), (5, 3, 4)]),
        *(((3, 4, 2, 3), halved) for halved in product((False, True), repeat=3)),
    ],
)
def test_upsampling_is_linear_and_doubts_small_leads(shape, is_halved, rng):
    coarse = rng.dirichlet(np.full(shape[-1], 0.3), shape[:-1]).astype(np.float32)
    fine, in_doubt = upsample(coarse, is_halved, 0.3)
    old = tuple(slice(None, None, 1 + halved) for halved in is_halved)
    assert_array_equal(fine[old], coarse)
    factors = np.divide(fine.shape, shape)
    assert_allclose(fine, ndimage.zoom(coarse, factors, order=1, mode="nearest"), atol=1e-6)
    ranked = np.sort(np.insert(fine, 0, 0, axis=-1))
    expected = ranked[..., -1] - ranked[..., -2] < np.float32(0.3)
    expected[old] = False
    assert_array_equal(in_doubt, expected)
