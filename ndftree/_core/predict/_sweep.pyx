"""Runs many small trees on sets of rows, which have a bit for each row of a block.

Trees share most of their thresholds, so each distinct one is tested once. A split then takes two
operations on sets. A network reads only the rows that reach it.
"""

cimport cython
from libc.stdint cimport uint64_t
from libc.string cimport memset

from .._kernels cimport (
    SPLITS_AHEAD, STRIP, STRIPS, SWEPT_ROWS, SWEPT_STRIDE, TREES_AT_ONCE, Strips, TreeNode,
    allocate, count_weights, kernels, place_of_leaf,
)
from .._rule cimport LEAF, NETWORK, network_goes_left, threshold_goes_right
from .._tree cimport Tree

import numpy as np

cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* address)

cdef enum:
    SET_BYTES = SWEPT_ROWS // 8
    SPARE_SETS = 8  # that the kernel needs past a tree's leaves

# Processor cycles, as measured with AVX2. They only choose between this and the descents.
cdef double CYCLES_PER_VALUE = 1, CYCLES_PER_THRESHOLD = 0.13, CYCLES_PER_WEIGHT = 0.04
cdef double CYCLES_PER_LEAF = 1.2
cdef double BLOCK_CYCLES_PER_SPLIT = 8, BLOCK_CYCLES_PER_NETWORK = 100, BLOCK_CYCLES_PER_TREE = 250


cdef Sweep make_sweep(tuple held, const FlatTree** trees):
    """Lay out some trees, which are given both as objects and as views."""
    def joined(name):
        return np.concatenate([(<Tree>tree).arrays[name] for tree in held])

    cdef Sweep sweep = Sweep.__new__(Sweep)
    sweep.owned, sweep.n_trees = [], len(held)
    kinds, threshold_inputs, network_inputs = map(
        joined, ["kinds", "threshold_inputs", "network_inputs"])
    places = sweep._place_features(threshold_inputs, network_inputs, held[0].n_features)
    tests = sweep._list_thresholds(kinds[(kinds != LEAF) & (kinds != NETWORK)],
                                   places[threshold_inputs], joined("thresholds"))
    sweep._list_networks(trees, len(held), places[network_inputs], joined("network_weights"))
    sweep._list_splits(trees, len(held), tests)
    return sweep


cdef const void* _address(list owner, array) except? NULL:
    owner.append(array)
    return <const void*><size_t>array.ctypes.data


@cython.final
cdef class Sweep:
    cdef object _place_features(self, threshold_inputs, network_inputs, int32_t n_features):
        """Return each feature's row in a block."""
        features = np.flatnonzero(np.bincount(np.concatenate([threshold_inputs, network_inputs])))
        self.features = <const int32_t*>_address(self.owned, features.astype(np.int32))
        self.n_features = len(features)
        self.cycles_per_row += CYCLES_PER_VALUE * self.n_features
        places = np.zeros(n_features, np.int32)
        places[features] = np.arange(len(features))
        return places

    cdef object _list_thresholds(self, kinds, inputs, values):
        """Return the test of each threshold."""
        keys = (kinds.astype(np.uint64) - 1) << 63 | inputs.astype(np.uint64) << 32
        keys, tests = np.unique(keys | values.view(np.uint32), return_inverse=True)
        fields = [keys >> 32 & 0x7FFFFFFF, keys & 0xFFFFFFFF, (keys >> 63) + 1]
        self.thresholds = <SweptThreshold*>_address(
            self.owned, np.ascontiguousarray(np.transpose(fields), np.uint32))
        self.n_thresholds = len(keys)
        self.cycles_per_row += CYCLES_PER_THRESHOLD * self.n_thresholds
        return tests.astype(np.int32) + 1

    cdef int _list_networks(self, const FlatTree** trees, int32_t n_trees, inputs,
                            weights) except -1:
        cdef const int32_t* next_inputs = <const int32_t*>_address(self.owned, inputs)
        cdef const float* next_weights = <const float*>_address(self.owned, weights)
        cdef int64_t t, k, n_networks = 0
        for t in range(n_trees):
            n_networks += trees[t].n_networks
        self.networks = <Rule*>allocate(self.owned, n_networks * sizeof(Rule))
        cdef Rule* rule = self.networks
        for t in range(n_trees):
            for k in range(trees[t].n_networks):
                rule[0] = trees[t].networks[k]
                rule.inputs, rule.weights = next_inputs, next_weights
                next_inputs += rule.shape.widths[0]
                next_weights += count_weights(&rule.shape)
                rule += 1
            self.scratch_size = max(self.scratch_size, trees[t].scratch_size)
        self.cycles_per_row += CYCLES_PER_WEIGHT * len(weights)
        self.cycles_per_block += BLOCK_CYCLES_PER_NETWORK * n_networks
        return 0

    cdef int _list_splits(self, const FlatTree** trees, int32_t n_trees,
                          const int32_t[::1] tests) except -1:
        """List each tree's splits breadth first, so that none waits for the one before it."""
        cdef int64_t n_all = 0, first_threshold = 0
        cdef int32_t first_network = 0, t, s, side, n_splits, n_queued, child
        cdef int32_t queue[MOST_SWEPT_SPLITS]
        cdef const TreeNode* nodes
        cdef TreeNode node
        for t in range(n_trees):
            n_all += trees[t].n_nodes // 2
        self.splits = <SweptSplit*>allocate(self.owned,
                                            (n_all + SPLITS_AHEAD) * sizeof(SweptSplit))
        cdef SweptSplit* splits = self.splits
        for t in range(n_trees):
            nodes, n_splits = trees[t].nodes, trees[t].n_nodes // 2
            queue[0], n_queued = 0, 1
            for s in range(n_splits):
                node = nodes[queue[s]]
                if node.kind == NETWORK:
                    splits[s].test = ~(first_network + node.index)
                else:
                    splits[s].test = tests[first_threshold + node.index]
                splits[s].first_leaves[1] = splits[s].first_leaves[0] + (node.right - queue[s]) // 2
                for side in range(2):
                    child = node.right if side else queue[s] + 1
                    if nodes[child].kind != LEAF:
                        queue[n_queued], splits[s].children[side] = child, n_queued
                        splits[n_queued].first_leaves[0] = splits[s].first_leaves[side]
                        n_queued += 1
            splits += n_splits
            first_network += trees[t].n_networks
            first_threshold += n_splits - trees[t].n_networks
            self.most_leaves = max(self.most_leaves, n_splits + 1)
        self.cycles_per_row += CYCLES_PER_LEAF * n_trees
        self.cycles_per_block += BLOCK_CYCLES_PER_SPLIT * n_all + BLOCK_CYCLES_PER_TREE * n_trees
        return 0

    cdef int64_t count_bytes(self) noexcept nogil:
        cdef int64_t n_sets = 1 + <int64_t>self.n_thresholds + self.most_leaves + SPARE_SETS
        return (n_sets * SET_BYTES + TREES_AT_ONCE * SWEPT_ROWS * sizeof(uint16_t)
                + (self.scratch_size + self.n_features * <int64_t>SWEPT_STRIDE) * sizeof(float))

    cdef void add_votes(self, const FlatTree** trees, FeatureSource source, const int32_t* rows,
                        int32_t n, int32_t width, char* memory, double* votes) noexcept nogil:
        cdef uint64_t* tests = <uint64_t*>memory
        cdef uint64_t* reach = tests + (1 + <int64_t>self.n_thresholds) * STRIPS
        cdef uint16_t* leaves = <uint16_t*>(reach + (self.most_leaves + SPARE_SETS) * STRIPS)
        cdef float* scratch = <float*>(leaves + TREES_AT_ONCE * SWEPT_ROWS)
        cdef Strips strips = Strips(scratch + self.scratch_size, (n - 1) // STRIP + 1, tests,
                                    self.networks, scratch)
        cdef int32_t s, t, count, first = 0, n_padded = strips.n_strips * STRIP
        cdef int64_t j
        memset(tests, 0, SET_BYTES)
        for s in range(strips.n_strips):
            tests[s] = ~<uint64_t>0 >> max((s + 1) * STRIP - n, 0)
        source.fill(self.features, self.n_features, rows, n, strips.values, SWEPT_STRIDE)
        for j in range(self.n_features if n < n_padded else 0):  # denormal garbage would be slow
            memset(strips.values + j * SWEPT_STRIDE + n, 0, (n_padded - n) * sizeof(float))
        kernels().sweep.test_thresholds(self.thresholds, self.n_thresholds, &strips)
        if source.has_missing:
            kernels().routing.zero_missing(strips.values, SWEPT_STRIDE, self.n_features, n)

        cdef const SweptSplit* splits = self.splits
        while first < self.n_trees:
            count = min(<int32_t>TREES_AT_ONCE, self.n_trees - first)
            for t in range(count):
                kernels().sweep.find_leaves(splits, trees[first + t].n_nodes // 2, &strips, reach,
                                            leaves + t * SWEPT_ROWS)
                splits += trees[first + t].n_nodes // 2
            _add_leaves(trees + first, count, leaves, n, width, votes)
            first += count

    cdef void add_votes_alone(self, const FlatTree** trees, FeatureSource source, int32_t row,
                              int32_t width, char* memory, double* votes) noexcept nogil:
        cdef float* scratch = <float*>memory
        cdef float* values = scratch + self.scratch_size
        cdef const float* features = source.features_of(row)
        cdef const SweptSplit* roots[TREES_AT_ONCE]
        cdef const SweptSplit* at[TREES_AT_ONCE]
        cdef uint16_t leaves[TREES_AT_ONCE]
        cdef const SweptSplit* splits = self.splits
        cdef int32_t first = 0, count, n_walking, t, side
        for t in range(self.n_features):
            values[t] = features[self.features[t]]
        while first < self.n_trees:
            count = n_walking = min(<int32_t>TREES_AT_ONCE, self.n_trees - first)
            for t in range(count):
                roots[t] = at[t] = splits
                prefetch(splits)
                prefetch(trees[min(first + t + TREES_AT_ONCE, self.n_trees - 1)])
                splits += trees[first + t].n_nodes // 2
                if splits == roots[t]:
                    at[t], leaves[t], n_walking = NULL, 0, n_walking - 1
            while n_walking:
                for t in range(count):
                    if at[t] == NULL:
                        continue
                    side = self._goes_right(at[t].test, values, scratch)
                    if at[t].children[side]:
                        at[t] = roots[t] + at[t].children[side]
                        continue
                    at[t], leaves[t], n_walking = NULL, at[t].first_leaves[side], n_walking - 1
                    prefetch(trees[first + t].votes + leaves[t] * width)
            for t in range(count):
                _add_leaf(trees[first + t], leaves[t], width, votes)
            first += count

    cdef inline bint _goes_right(self, int32_t test, const float* values,
                                 float* scratch) noexcept nogil:
        if test < 0:
            return not network_goes_left(&self.networks[~test], values, scratch)
        cdef const SweptThreshold* threshold = &self.thresholds[test - 1]
        return threshold_goes_right(threshold.kind, values[threshold.input], threshold.value)


cdef void _add_leaves(const FlatTree** trees, int32_t n_trees, const uint16_t* leaves, int32_t n,
                      int64_t width, double* votes) noexcept nogil:
    cdef const double* values[TREES_AT_ONCE]
    cdef bint are_full = True
    cdef int64_t t, i
    for t in range(n_trees):
        values[t] = trees[t].votes
        are_full &= trees[t].has_full_votes
    if are_full:
        kernels().sweep.add_values(values, n_trees, leaves, n, width, votes)
        return
    for t in range(n_trees):
        for i in range(n):
            _add_leaf(trees[t], leaves[t * SWEPT_ROWS + place_of_leaf(i)], width, votes + i * width)


cdef inline void _add_leaf(const FlatTree* tree, int32_t leaf, int64_t width,
                           double* votes) noexcept nogil:
    cdef int64_t entry
    if width == 1:
        votes[0] += tree.votes[leaf]
        return
    for entry in range(tree.vote_starts[leaf], tree.vote_starts[leaf + 1]):
        votes[tree.vote_columns[entry]] += tree.votes[entry]
