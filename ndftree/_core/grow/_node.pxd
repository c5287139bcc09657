from libc.stdint cimport int32_t, uint8_t, uint64_t

from .._kernels cimport Rule
from .._tree cimport Tree
from ._criterion cimport Criterion, Sample, Summary

cdef enum:
    MAX_INHERITED = 32


# For each kind of network: the trials that it lost above a node, since it last won one.
cdef struct Losses:
    int32_t perceptron, hidden


# A node of a growing tree. Nodes are linked, not numbered, so that threads can grow different
# subtrees in any order.
cdef struct LinkedNode:
    LinkedNode* parent  # or NULL
    LinkedNode* children  # the left and the right one, or NULL
    Sample* samples  # its run of the tree's
    int32_t first_slot  # of its run of the drawn rows, which boosting has in place of samples
    Summary summary
    double gain  # of its split, in nats; only boosting sets it
    int32_t depth
    int32_t number  # depth first, once boosting has numbered a finished tree
    void* cache  # from malloc: a histogram, or a boosted tree's values
    uint64_t seed  # of all that is random in its split
    Losses losses
    Rule rule  # of the kind LEAF until it is split
    const uint8_t* influence  # of each of a network's inputs, from 0 to 255
    int32_t n_best_groups
    int32_t* best_groups  # the groups of inputs that cut best, for the children to draw first


# Give a leaf two children and a copy of the rule, in one allocation.
cdef int attach(LinkedNode* node, const Rule* rule, const float* influence,
                const int32_t* best_groups, int32_t n_best_groups) except -1 nogil

# Free a node's cache and everything below it, leaving a leaf.
cdef void collapse(LinkedNode* node) noexcept nogil

# Keep the subtree that minimises its leaves' impurity plus `price` for each leaf.
cdef void prune(LinkedNode* root, double price) noexcept nogil

cdef Tree flatten(LinkedNode* root, int32_t n_features, Criterion criterion, double smoothing)

# Its two halves: all arrays but the leaves' own, and a tree from the whole set, unchecked.
cdef dict node_arrays(LinkedNode* root)
cdef Tree link_tree(dict arrays, int32_t n_features, int32_t width, double smoothing)


cdef inline LinkedNode* next_node(LinkedNode* node, const LinkedNode* root) noexcept nogil:
    """Return the node after this one in a depth-first walk below `root`, or NULL."""
    if node.children != NULL:
        return node.children
    while node != root and node != node.parent.children:
        node = node.parent
    return NULL if node == root else node + 1
