"""An exponential function that gives the same bits everywhere, which libm's and NumPy's do not."""

import numpy as np

from libc.math cimport floor, isnan, ldexp
from libc.stdint cimport int64_t

# ln 2 in two parts. The first ends in so many zero bits that its multiples are exact.
cdef double LN2_HIGH = 0.693147180369123816490, LN2_LOW = 1.90821492927058770002e-10
# Beyond it, the result is 0 or infinite.
cdef double LIMIT = 800

cdef enum:
    N_TERMS = 14

cdef double[N_TERMS] TAYLOR = 1 / np.cumprod([1.0, *range(1, N_TERMS)])


def exp(values):
    out = np.array(values, np.float64, order="C")
    cdef double[::1] flat = out.reshape(-1)
    cdef int64_t i
    with nogil:
        for i in range(flat.shape[0]):
            if not isnan(flat[i]):
                flat[i] = _exp(min(max(flat[i], -LIMIT), LIMIT))
    return out


cdef inline double _exp(double value) noexcept nogil:
    cdef double n_doublings = floor(value * (1 / LN2_HIGH) + 0.5), total = 0
    cdef double rest = value - n_doublings * LN2_HIGH - n_doublings * LN2_LOW
    cdef int term
    for term in range(N_TERMS - 1, -1, -1):
        total = total * rest + TAYLOR[term]
    return ldexp(total, <int>n_doublings)
