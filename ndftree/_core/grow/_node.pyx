"""The linked nodes of a growing tree: their memory, their pruning, and their flattening."""

from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from .._kernels cimport MAX_LAYERS, count_weights
from .._rule cimport LEAF, NETWORK

import numpy as np

from .._layout import DTYPES, freeze


cdef int attach(LinkedNode* node, const Rule* rule, const float* influence,
                const int32_t* best_groups, int32_t n_best_groups) except -1 nogil:
    cdef int64_t n_inputs = rule.shape.widths[0], j
    cdef int64_t n_weights = count_weights(&rule.shape) if rule.kind == NETWORK else 1
    cdef LinkedNode* children = <LinkedNode*>malloc(
        2 * sizeof(LinkedNode) + 4 * (n_weights + n_inputs + n_best_groups) + n_inputs
    )
    if children == NULL:
        raise MemoryError("There is no memory left for the tree's nodes.")
    cdef float* weights = <float*>(children + 2)
    cdef int32_t* inputs = <int32_t*>(weights + n_weights)
    cdef uint8_t* levels = <uint8_t*>(inputs + n_inputs + n_best_groups)
    cdef float greatest = 0
    memset(children, 0, 2 * sizeof(LinkedNode))
    memcpy(weights, rule.weights, 4 * n_weights)
    memcpy(inputs, rule.inputs, 4 * n_inputs)
    memcpy(inputs + n_inputs, best_groups, 4 * n_best_groups)
    if rule.kind == NETWORK:
        for j in range(n_inputs):
            greatest = max(greatest, influence[j])
        for j in range(n_inputs):
            levels[j] = <uint8_t>(influence[j] / greatest * 255 + 0.5) if greatest > 0 else 255
    for j in range(2):
        children[j].parent = node
        children[j].depth = node.depth + 1
    node.children = children
    node.rule = Rule(rule.kind, rule.shape, inputs, weights)
    node.influence = levels
    node.best_groups, node.n_best_groups = inputs + n_inputs, n_best_groups
    return 0


cdef void collapse(LinkedNode* top) noexcept nogil:
    cdef LinkedNode* node = top
    free(top.cache)
    top.cache = NULL
    while top.children != NULL:
        if node.children[0].children != NULL:
            node = &node.children[0]
        elif node.children[1].children != NULL:
            node = &node.children[1]
        else:
            free(node.children[0].cache)
            free(node.children[1].cache)
            free(node.children)
            node.children = NULL
            node.rule.kind = LEAF
            node = node.parent


cdef void prune(LinkedNode* root, double price) noexcept nogil:
    """Visit children before parents, replacing each node's impurity by its subtree's best."""
    cdef LinkedNode* node = root
    cdef double below
    while True:
        while node.children != NULL:
            node = node.children
        while node != root and node != node.parent.children:
            node = node.parent
            below = node.children[0].summary.impurity + node.children[1].summary.impurity + price
            if below < node.summary.impurity:
                node.summary.impurity = below
            else:
                collapse(node)
        if node == root:
            return
        node += 1


cdef struct Counts:
    int64_t nodes, thresholds, networks, inputs, weights, leaves


cdef Counts _count(LinkedNode* root) noexcept nogil:
    cdef Counts n = Counts(0, 0, 0, 0, 0, 0)
    cdef LinkedNode* node = root
    while node != NULL:
        n.nodes += 1
        if node.rule.kind == NETWORK:
            n.networks += 1
            n.inputs += node.rule.shape.widths[0]
            n.weights += count_weights(&node.rule.shape)
        elif node.rule.kind != LEAF:
            n.thresholds += 1
        else:
            n.leaves += 1
        node = next_node(node, root)
    return n


cdef Tree flatten(LinkedNode* root, int32_t n_features, Criterion criterion, double smoothing):
    arrays = node_arrays(root)
    arrays |= criterion.leaf_arrays(root.samples, arrays["leaf_n_samples"])
    return link_tree(arrays, n_features, criterion.leaf_width, smoothing)


cdef dict node_arrays(LinkedNode* root):
    cdef Counts n
    with nogil:
        n = _count(root)
    shapes = {
        "kinds": n.nodes,
        "threshold_inputs": n.thresholds,
        "thresholds": n.thresholds,
        "network_widths": (n.networks, MAX_LAYERS),
        "network_inputs": n.inputs,
        "network_influence": n.inputs,
        "network_weights": n.weights,
        "leaf_n_samples": n.leaves,
    }
    arrays = {name: np.zeros(shape, DTYPES[name]) for name, shape in shapes.items()}
    _copy_nodes(root, arrays)
    return arrays


cdef Tree link_tree(dict arrays, int32_t n_features, int32_t width, double smoothing):
    arrays = {name: freeze(np.asarray(array)) for name, array in arrays.items()}
    # Checking the arrays would hold the GIL for longer than a small tree takes to grow.
    cdef Tree tree = Tree.__new__(Tree)
    tree._link(n_features, width, arrays, smoothing)
    return tree


cdef int _copy_nodes(LinkedNode* root, dict arrays) except -1:
    cdef uint8_t[::1] kinds = arrays["kinds"]
    cdef int32_t[::1] threshold_inputs = arrays["threshold_inputs"]
    cdef float[::1] thresholds = arrays["thresholds"]
    cdef int32_t[:, ::1] widths = arrays["network_widths"]
    cdef int32_t[::1] inputs = arrays["network_inputs"]
    cdef uint8_t[::1] influence = arrays["network_influence"]
    cdef float[::1] weights = arrays["network_weights"]
    cdef int32_t[::1] leaf_n_samples = arrays["leaf_n_samples"]
    cdef Counts at = Counts(0, 0, 0, 0, 0, 0)
    cdef LinkedNode* node = root
    cdef const Rule* rule
    with nogil:
        while node != NULL:
            rule = &node.rule
            kinds[at.nodes] = rule.kind
            at.nodes += 1
            if rule.kind == NETWORK:
                memcpy(&widths[at.networks, 0], rule.shape.widths, 4 * rule.shape.n_layers)
                memcpy(&inputs[at.inputs], rule.inputs, 4 * <size_t>rule.shape.widths[0])
                memcpy(&influence[at.inputs], node.influence, rule.shape.widths[0])
                memcpy(&weights[at.weights], rule.weights, 4 * count_weights(&rule.shape))
                at.networks += 1
                at.inputs += rule.shape.widths[0]
                at.weights += count_weights(&rule.shape)
            elif rule.kind != LEAF:
                threshold_inputs[at.thresholds] = rule.inputs[0]
                thresholds[at.thresholds] = rule.weights[0]
                at.thresholds += 1
            else:
                leaf_n_samples[at.leaves] = node.summary.n_samples
                at.leaves += 1
            node = next_node(node, root)
    return 0
