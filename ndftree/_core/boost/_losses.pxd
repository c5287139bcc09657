from libc.stdint cimport int32_t, int64_t


# A target is a number, or a class's position. A row has `width` scores.
cdef class Loss:
    cdef readonly int32_t width
    cdef double quantile  # of the residuals, which a leaf then takes for a Newton step; or 0
    cdef double greatest_step  # the size to which a Newton step is clipped
    cdef object error  # that a loss in Python raised, and that waits for `check`; or None

    # Write minus each score's gradient, and its hessian, both times the row's weight.
    cdef void differentiate(self, const double* y, const float* weights, const double* scores,
                            int32_t n, float* gradients, float* hessians) noexcept nogil
    # The loss of one row.
    cdef double at(self, double y, const double* scores) noexcept nogil
    # The weighted sum of the losses of every `step`-th row.
    cdef double total(self, const double* y, const float* weights, const double* scores, int64_t n,
                      int64_t step) noexcept nogil
    cdef int check(self) except -1
