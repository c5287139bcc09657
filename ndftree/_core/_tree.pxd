from libc.stdint cimport int32_t

from ._kernels cimport FlatTree, TreeNode


cdef class Tree:
    cdef readonly int32_t n_features
    cdef readonly int32_t _width  # the numbers that a leaf predicts
    cdef readonly bint _has_values  # and not classes
    cdef public object _columns  # how a table becomes features, once an estimator has the tree
    cdef readonly int32_t node_count
    cdef readonly int32_t n_leaves
    cdef readonly int32_t max_depth  # where the root's is 0
    cdef readonly double smoothing  # the samples that each node borrows from its parent
    cdef dict arrays  # that define the tree, as `_layout` lists them
    cdef TreeNode[::1] nodes  # depth first
    cdef list derived  # keeps alive the arrays that `view` points into
    cdef FlatTree view  # all that prediction reads

    # Unchecked, and so only for the builder's own arrays.
    cdef int _link(self, n_features, width, arrays, smoothing) except -1
    cdef int _link_nodes(self) except -1
    cdef int _link_rules(self) except -1
    cdef int _link_votes(self) except -1
    cdef const void* _keep(self, array) except? NULL
