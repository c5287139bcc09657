"""Rounds a tree's numbers to the few values that a file stores in the fewest bits.

Every weight becomes a 16-bit float, and most fit its first byte. Each split's grid follows the
spread of its own inputs, so that rounding adds about the same noise to every logit.
"""

import numpy as np

from ..._core._tree import Tree
from ..._format._leaves import tree_with_leaves, value_leaf_arrays
from ..._utils._typing import Array
from ..._view import TreeView
from ._splits import HIDDEN_UNIT_VARIANCE, Moments, SplitAlgebra, with_arrays

# An output's scale is free, so all share one grid, and with it their commonest values.
_OUTPUT_STEP = 2.0**-3
# What a typical split may take, as a share of its logit's deviation. Busier splits get less.
_NOISE = 0.055
_MOST_STEP_PER_WEIGHT = 0.5
_LEAF_LEVELS, _BITS_IN_LEVEL = 8, 4
# The grid of an output's values has this many steps between typical siblings, and in its range.
_STEPS_BETWEEN_SIBLINGS, _LEAST_STEPS_IN_RANGE = 4, 128
_LEAST_STEPS_FROM_ZERO = 4
_MEAN_HIDDEN_UNIT = 0.5
_HIDDEN_NOISE = 2.0
BITS_IN_FIRST_BYTE, BITS_IN_HALF, _BITS_IN_SINGLE, _BITS_IN_DOUBLE = 3, 11, 24, 53
_LEAST_HALF_STEP = 2.0**-24


def power_of_two(values: Array | float) -> Array:
    return np.exp2(np.rint(np.log2(values)))


def round_to(values: Array, steps: Array | float, n_bits: Array | int) -> Array:
    """Round to a grid, or to so many significant bits where that is coarser."""
    steps = np.maximum(steps, np.exp2(np.frexp(values)[1] - n_bits))
    return np.rint(values / steps) * steps + 0.0


def round_splits(splits: SplitAlgebra, moments: Moments) -> Tree:
    tree = splits.tree
    if not len(splits.nodes):
        return tree
    counts, split = moments.n_node_samples[splits.nodes] + 1, splits.split_of_unit
    noises = _NOISE * np.clip((np.median(counts) / counts) ** 0.3, 1 / 8, 1.5)[split]
    is_threshold = ~splits.is_network[split]
    allowed = noises * np.where(splits.is_output, moments.logits[split], _HIDDEN_NOISE)

    variances = splits.by_weight(moments.deviations**2, HIDDEN_UNIT_VARIANCE)
    variances[splits.is_bias] = 0
    steps = allowed * np.sqrt(12 / splits.sum_by_unit(variances))
    # Many small weights on related inputs add up, so rounding them all to 0 would be no mere noise.
    squares = variances * np.where(variances > 0, splits.weights, 0) ** 2
    typical = np.sqrt(splits.sum_by_unit(squares) / splits.sum_by_unit(variances))
    steps = np.minimum(steps, np.where(typical > 0, _MOST_STEP_PER_WEIGHT * typical, np.inf))
    scales = np.where(splits.is_output & ~is_threshold, _OUTPUT_STEP / steps, 1)
    steps = np.maximum(power_of_two(steps * scales), _LEAST_HALF_STEP)
    n_bits = np.clip(np.rint(np.log2(0.4 / noises)), BITS_IN_FIRST_BYTE, BITS_IN_HALF)

    unit, biases = splits.unit_of_weight, splits.is_bias
    exact = splits.weights * scales[unit]
    weights = np.where(is_threshold[unit], exact, round_to(exact, steps[unit], n_bits[unit]))
    # Each bias makes up for what the rounding changed at its inputs' means.
    weights[biases] = exact[biases] = np.nan_to_num(exact[biases], posinf=1e300, neginf=-1e300)
    means = splits.by_weight(moments.means, _MEAN_HIDDEN_UNIT)
    lost = splits.sum_by_unit((exact - weights) * means)
    bias_steps = power_of_two(allowed * scales)
    weights[biases] = round_to(
        exact[biases] + lost,
        np.where(is_threshold, bias_steps, np.maximum(bias_steps, _LEAST_HALF_STEP)),
        np.where(is_threshold, _BITS_IN_SINGLE, BITS_IN_HALF),
    )
    return _without_idle_inputs(with_arrays(tree, **splits.arrays_with(weights)))


def _without_idle_inputs(tree: Tree) -> Tree:
    """Also sort each network's inputs, and drop their influence, which costs as a weight does."""
    splits = SplitAlgebra(tree)
    slots, weights = splits.input_of_weight, splits.weights.copy()
    first = np.flatnonzero(slots >= 0)
    is_used = np.bincount(slots[first], weights[first] != 0) > 0
    is_empty = np.bincount(splits.split_of_input, is_used) == 0
    is_used[splits.input_starts[1:][is_empty] - 1] = True

    order = np.arange(len(weights))
    order[first] = first[np.lexsort((splits.inputs[slots[first]], splits.unit_of_weight[first]))]
    is_kept = splits.by_weight(is_used, 1).astype(bool) & splits.in_network
    inputs = np.lexsort((splits.inputs, splits.split_of_input))
    inputs = splits.inputs[inputs[(is_used & splits.is_network[splits.split_of_input])[inputs]]]
    widths = splits.widths.copy()
    widths[:, 0] = np.bincount(splits.split_of_input, is_used)
    arrays = {
        "network_widths": widths[splits.is_network].astype(np.int32),
        "network_inputs": inputs,
        "network_influence": np.zeros(len(inputs), np.uint8),
        "network_weights": weights[order[is_kept[order]]].astype(np.float32),
    }
    return with_arrays(tree, **arrays)


def _round_values(view: TreeView, output: int) -> Array:
    """Round one output of the leaves. Their order stays, and positive values stay positive."""
    values, nodes = view.values[:, output], np.flatnonzero(~view.is_leaf)
    gaps, leaves = np.abs(values[nodes + 1] - values[view.right[nodes]]), values[view.is_leaf]
    if not gaps.any():
        return leaves
    step = np.median(gaps[gaps > 0]) / _STEPS_BETWEEN_SIBLINGS
    steps = np.full(len(leaves), min(step, np.ptp(leaves) / _LEAST_STEPS_IN_RANGE))
    if leaves.min() > 0:
        steps = np.minimum(steps, np.exp2(np.frexp(leaves)[1] - 1) / _LEAST_STEPS_FROM_ZERO)
    return round_to(leaves, power_of_two(np.maximum(steps, 1e-320)), _BITS_IN_DOUBLE)


def round_leaves(tree: Tree, fineness: Array | float = 1.0) -> Tree:
    """Keep each count to a power of two, and each share to a few levels of the leaf's largest.

    A class with a `fineness` below 1 gets levels that much closer. Values are kept to a grid,
    and the variance within their leaves is dropped.
    """
    view = TreeView(tree)
    counts = view.arrays["leaf_n_samples"]
    sizes = np.minimum(power_of_two(np.maximum(counts, 1)), 2**30)
    counts = np.where(counts > 0, sizes, 0)
    if view.has_values:
        values = np.column_stack([_round_values(view, output) for output in range(view.width)])
        return with_arrays(tree, **value_leaf_arrays(values, sizes, np.zeros(len(sizes)), counts))
    table = view.leaf_table().astype(np.float64)
    levels = _LEAF_LEVELS * table / table.max(axis=1, keepdims=True)
    levels = round_to(levels, fineness, _BITS_IN_LEVEL)
    levels[np.count_nonzero(levels, axis=1) == 1] /= _LEAF_LEVELS
    weights = levels * power_of_two(sizes / levels.sum(axis=1))[:, None]
    return tree_with_leaves(tree.n_features, view.arrays, weights, counts)
