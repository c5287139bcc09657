"""Finds the leaves that rows reach in deep trees.

While a node has many rows, they pass through it together in whole vectors. Where few are left, each
walks on alone, in step with the others so that their waits for memory overlap.
"""

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from .._kernels cimport Rule, Sides, TreeNode
from .._rule cimport (
    LEAF, NETWORK, network_goes_left, partition_rows, rule_at, threshold_goes_right,
)

cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* address)

cdef enum:
    MOST_WALKERS_FROM_A_NODE = 12
    MOST_INTERLEAVED = 16


cdef void descend(const FlatTree* tree, FeatureSource source, const int32_t* rows, int32_t n,
                  Workspace* work, const Tally* tally) noexcept nogil:
    cdef int32_t n_few = MOST_WALKERS_FROM_A_NODE if source.features_of(rows[0]) != NULL else 0
    cdef NodeRows at = NodeRows(0, 0, n, False)
    cdef int32_t n_waiting = 0, n_walkers = 0, middle, i
    cdef int32_t* other
    cdef const TreeNode* node
    cdef Sides sides
    cdef Rule spare
    memcpy(work.buffers[0], rows, n * sizeof(int32_t))
    while True:
        node, rows, n = &tree.nodes[at.node], work.buffers[at.side] + at.start, at.end - at.start
        if node.kind == LEAF or n <= n_few:
            if node.kind == LEAF:
                _record(tree, at.node, rows, n, tally)
            else:
                for i in range(n):
                    work.walkers[0][n_walkers + i] = Walker(source.features_of(rows[i]), rows[i],
                                                            at.node)
                n_walkers += n
            if n_waiting == 0:
                break
            n_waiting -= 1
            at = work.waiting[n_waiting]
            continue

        at.side = not at.side
        other = work.buffers[at.side]
        sides = Sides(other + at.start, other + at.end)
        partition_rows(rule_at(tree, node, &spare), source, rows, n, work.scratch, &sides)
        middle = sides.left - other
        if middle == at.start:
            at.node = node.right
            continue
        if middle < at.end:
            work.waiting[n_waiting] = NodeRows(node.right, middle, at.end, at.side)
            n_waiting += 1
        at.node, at.end = at.node + 1, middle
    _walk(tree, n_walkers, work, tally)


cdef void _walk(const FlatTree* tree, int32_t n, Workspace* work,
                const Tally* tally) noexcept nogil:
    """Take the walkers to their leaves. Each kind of split has a loop, which spares a branch."""
    cdef Walker* walkers = work.walkers[0]
    cdef Walker* at_networks = work.walkers[1]
    cdef int32_t* rows = work.buffers[0]
    cdef int32_t* leaves = work.buffers[1]
    cdef int32_t n_done = 0, n_thresholds, n_networks, i
    cdef const TreeNode* node
    cdef Walker walker
    while n:
        n_thresholds = n_networks = 0
        for i in range(n):
            walker = walkers[i]
            node = &tree.nodes[walker.node]
            walkers[n_thresholds] = at_networks[n_networks] = walker
            rows[n_done], leaves[n_done] = walker.row, walker.node
            n_thresholds += (node.kind != LEAF) & (node.kind != NETWORK)
            n_networks += node.kind == NETWORK
            n_done += node.kind == LEAF
        for i in range(n_thresholds):
            walkers[i].node = _pass_threshold(tree, walkers[i].node, walkers[i].features)
        for i in range(n_networks):
            walker = at_networks[i]
            walker.node = _pass_network(tree, walker.node, walker.features, work.scratch)
            walkers[n_thresholds + i] = walker
        n = n_thresholds + n_networks
    for i in range(n_done):
        _record(tree, leaves[i], rows + i, 1, tally)


cdef inline int32_t _child(const FlatTree* tree, int32_t node, int32_t goes_right) noexcept nogil:
    return node + 1 + ((tree.nodes[node].right - node - 1) & -goes_right)


cdef inline int32_t _pass_threshold(const FlatTree* tree, int32_t at,
                                    const float* features) noexcept nogil:
    cdef const TreeNode* node = &tree.nodes[at]
    cdef float x = features[tree.threshold_inputs[node.index]]
    return _child(tree, at, threshold_goes_right(node.kind, x, tree.thresholds[node.index]))


cdef inline int32_t _pass_network(const FlatTree* tree, int32_t at, const float* features,
                                  float* scratch) noexcept nogil:
    cdef const Rule* network = &tree.networks[tree.nodes[at].index]
    return _child(tree, at, not network_goes_left(network, features, scratch))


cdef int32_t descend_alone(const FlatTree** trees, int32_t n_trees, FeatureSource source,
                           int32_t row, float* scratch, Tally tally) noexcept nogil:
    cdef const float* features = source.features_of(row)
    cdef int32_t nodes[MOST_INTERLEAVED]
    cdef bint has_moved = True
    cdef int32_t t, kind
    n_trees = min(n_trees, <int32_t>MOST_INTERLEAVED)
    for t in range(n_trees):
        nodes[t] = 0
        prefetch(trees[t].nodes)
        prefetch(trees[t].threshold_inputs)
        prefetch(trees[t].thresholds)
    while has_moved:
        has_moved = False
        for t in range(n_trees):
            kind = trees[t].nodes[nodes[t]].kind
            if kind == NETWORK:
                nodes[t] = _pass_network(trees[t], nodes[t], features, scratch)
            elif kind != LEAF:
                nodes[t] = _pass_threshold(trees[t], nodes[t], features)
            has_moved |= kind != LEAF
    for t in range(n_trees):
        _record(trees[t], nodes[t], &row, 1, &tally)
        if tally.leaves != NULL:
            tally.leaves += 1
    return n_trees


cdef inline void _record(const FlatTree* tree, int32_t node, const int32_t* rows, int32_t n,
                         const Tally* tally) noexcept nogil:
    cdef int32_t i, leaf = tree.nodes[node].index, first = tally.first_row
    cdef int64_t entry, width = tally.width
    cdef double* column
    cdef double vote
    if tally.leaves != NULL:
        for i in range(n):
            tally.leaves[(rows[i] - first) * width] = node
    elif width == 1:
        for i in range(n):
            tally.votes[rows[i] - first] += tree.votes[leaf]
    else:
        for entry in range(tree.vote_starts[leaf], tree.vote_starts[leaf + 1]):
            column, vote = tally.votes + tree.vote_columns[entry], tree.votes[entry]
            for i in range(n):
                column[(rows[i] - first) * width] += vote
