"""Each way down a tree reaches the leaves that the others do."""

from functools import partial
from itertools import product

import numpy as np
import pytest
from helpers import on_each_instruction_set
from numpy.testing import assert_allclose, assert_array_equal
from reference import count_weights, find_leaves
from scipy import ndimage, sparse

from ndftree._core._layout import DTYPES, LEAF, NETWORK
from ndftree._core._source import DenseSource, SparseSource
from ndftree._core._tree import Tree
from ndftree._core.pixels._boxes import FEATURE_PER_LEVEL, Boxes, PooledSource, integrate
from ndftree._core.pixels._packed import PackedTrees, can_pack
from ndftree._core.pixels._upsample import upsample
from ndftree._core.predict._predict import Predictor, apply, predict_mean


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
    """Rows walk alone only in an array of C order."""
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


def with_values(tree, rng):
    arrays = {name: tree._arrays[name] for name in DTYPES}
    shape = tree.n_leaves, tree.n_classes
    arrays |= {"leaf_weights": np.ones(shape[0]), "leaf_impurities": np.zeros(shape[0])}
    return Tree(tree.n_features, shape[1], arrays | {"leaf_values": rng.normal(size=shape)})


@pytest.mark.parametrize("n_rows", [1, 5, 7, 64, 513, 1100])
@pytest.mark.parametrize("width", [1, 5, "classes"])
def test_sets_of_rows_give_the_bits_of_a_descent(instruction_set, n_rows, width, rng):
    """Small whole numbers put many values on thresholds, and many logits at 0."""

    def draw(size):
        return rng.integers(-2, 3, size)

    hidden, n_classes = [(), (), (), (5,), (3, 2)], 3 if width == "classes" else width
    trees = [random_tree(rng, depth, 9, draw, n_classes, hidden) for depth in [*range(11), 0, 3]]
    if width == "classes":
        trees[4] = Tree(9, 3, trees[4]._arrays | only_first_class(trees[4].n_leaves))
    else:
        trees = [with_values(tree, rng) for tree in trees]
    X = np.float32(draw((n_rows, 9)))
    X[rng.random(X.shape) < 0.1] = np.nan
    csr = sparse.csr_array(X)
    in_csr = SparseSource(csr.indptr, csr.indices, csr.data, np.zeros(9, np.float32), True)
    for source in DenseSource(X, True), DenseSource(np.asfortranarray(X), True), in_csr:
        swept, descended = np.empty((2, n_rows, n_classes))
        Predictor(trees, sweeps=True).write_sums(source, swept, 2)
        Predictor(trees, sweeps=False).write_sums(source, descended, 1)
        assert_array_equal(swept, descended)


def only_first_class(n_leaves):
    ones = np.ones(n_leaves, np.int32)
    return {"leaf_sizes": ones, "leaf_classes": 0 * ones, "leaf_weights": 1.0 * ones}


def test_a_sparse_source_gives_any_number_of_features(rng):
    dense = np.float32(rng.normal(size=(40, 5000)) * (rng.random((40, 5000)) < 0.02))
    csr, defaults = sparse.csr_array(dense), np.float32(rng.normal(size=5000))
    source = SparseSource(csr.indptr, csr.indices, csr.data, defaults, False)
    for n_features in 1, 4, 5, 300, 4500:
        features, rows = rng.integers(5000, size=n_features), rng.integers(40, size=21)
        expected = np.where(dense, dense, defaults)[np.ix_(rows, features)]
        assert_array_equal(source.read(features, rows), expected)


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
