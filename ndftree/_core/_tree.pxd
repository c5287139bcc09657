from libc.stdint cimport int32_t

from ._kernels cimport TreeNode, TreeView


cdef class Tree:
    cdef readonly int32_t n_features
    cdef readonly int32_t _width  # the numbers that a leaf predicts
    cdef readonly bint _has_values  # and not classes
    cdef public object _columns  # how a table becomes features, once an estimator has the tree
    cdef readonly int32_t node_count
    cdef readonly int32_t n_leaves
    cdef readonly int32_t max_depth
    cdef readonly double smoothing
    cdef dict arrays
    cdef TreeNode[::1] nodes
    cdef list derived  # keeps alive the arrays that `view` points into
    cdef TreeView view

    # Unchecked, and so only for the builder's own arrays.
    cdef int _link(self, n_features, width, arrays, smoothing) except -1
    cdef int _link_nodes(self) except -1
    cdef int _link_rules(self) except -1
    cdef int _link_votes(self) except -1
    cdef const void* _keep(self, array) except? NULL
