cimport cython
from libc.stdint cimport int8_t, int32_t, int64_t

from .._tree cimport Tree
from ..grow._node cimport LinkedNode
from ._drawn cimport DrawnRows
from ._losses cimport Loss
from ._rows cimport Rows


cdef struct Residual:
    double value  # the target less the score
    float weight


# Gives a boosted tree's leaves their values.
@cython.final
cdef class LeafFitter:
    cdef Loss loss
    cdef double l2  # the penalty on a leaf's values
    cdef const int8_t[::1] directions  # of each feature, or None
    cdef Residual[::1] residuals  # sorted by leaf, for a quantile loss

    # These have an entry for each node of the newest tree.
    cdef int32_t n_nodes, n_parts
    cdef Py_ssize_t[::1] right  # child, or -1
    cdef int8_t[::1] node_directions  # of the feature that it cuts
    cdef double[::1] values  # for each score
    cdef double[::1] bounds  # working memory, of two numbers a node
    # For each part and node: the rows' count, their weight, their gradients and their hessians.
    cdef double[:, :, ::1] sums

    # Number the nodes depth first, and set the drawn rows' leaves. Returns the floats that routing
    # through the tree needs.
    cdef int64_t number_nodes(self, LinkedNode* root, DrawnRows drawn) except -1 nogil

    # Add up one part of the rows, whose leaves are known.
    cdef void sum_part(self, Rows rows, int32_t part, const float* gradients,
                       const float* hessians) noexcept nogil

    # Set `values` from all the parts, and keep those of the leaves in the root's cache.
    cdef int fit(self, LinkedNode* root, Rows rows, double learning_rate) except -1 nogil

    # Return a fitted tree, with its values times `factor`.
    cdef Tree flatten(self, LinkedNode* root, int32_t n_features, double factor)

    cdef int _reserve(self, Py_ssize_t n_nodes) except -1
    cdef void _take_quantiles(self, Rows rows) noexcept nogil
    cdef void _pool_upwards(self) noexcept nogil
    cdef int _store(self, LinkedNode* root) except -1 nogil
