from libc.stdint cimport int32_t, int64_t

from ._batch cimport NodeBatch
from ._settings cimport Whitening


# The input layer h of section 4: z = matrix @ ((x - means) * factors).
cdef class Whitener:
    cdef Whitening method
    cdef int32_t n_inputs
    cdef bint decorrelates  # otherwise the matrix is the identity
    cdef float[::1] means  # of each input
    cdef float[::1] variances  # of each input
    cdef float[::1] factors  # that standardize each input, or 0 for a constant one
    cdef float[::1] matrix  # that decorrelates them
    cdef int64_t matrix_stride
    cdef float[::1] correlations  # shrunk; only the lower triangle is set
    cdef float[:, ::1] work  # three matrices of working memory
    cdef float[::1] row  # working memory for `fold`

    cdef float[::1] standardized  # the batch's block after the factors
    cdef float[::1] decorrelated  # and after the matrix
    cdef int32_t capacity  # the samples that those two have room for
    cdef const float* block  # the result, with the batch's stride

    cdef int whiten(self, NodeBatch batch) except -1 nogil

    # Rewrite one unit's weights and bias so that they act on the raw inputs.
    cdef void fold(self, float* weights, float* bias) noexcept nogil

    cdef void _inverse_cholesky(self) noexcept nogil
    cdef void _inverse_root(self) noexcept nogil
    cdef void _multiply(self, const float* a, const float* b, float* out) noexcept nogil
