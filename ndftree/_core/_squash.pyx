"""The column transform: centre and scale in float64, then compress the tails."""

from cython.parallel cimport prange
from libc.stdint cimport int64_t

from ._kernels cimport SAW_INFINITY, SAW_NAN, Scaling, kernels

ctypedef fused real:
    float
    double

cdef enum:
    CELLS_PER_THREAD = 1 << 15


def squash(const real[:, ::1] values, const double[::1] centres, const double[::1] factors,
           const float[::1] offsets, float[:, :] out, int n_threads=1):
    """Transform each column into `out`. Return whether NaN, and whether infinity, was seen."""
    cdef int64_t n_rows = values.shape[0], n_columns = values.shape[1], row
    cdef int seen = 0
    if not (out.shape[0] == n_rows and out.shape[1] == centres.shape[0] == factors.shape[0]
            == offsets.shape[0] == n_columns
            and (n_columns < 2 or out.strides[1] == sizeof(float))):
        raise ValueError("The arrays' shapes do not match.")
    if n_columns == 0:
        return False, False
    cdef Scaling scaling = Scaling(&centres[0], &factors[0], &offsets[0])
    n_threads = min(n_threads, 1 + n_rows * n_columns // CELLS_PER_THREAD)
    for row in prange(n_rows, nogil=True, num_threads=n_threads, schedule="static"):
        if real is float:
            seen |= kernels().routing.squash32(&values[row, 0], &scaling, n_columns, &out[row, 0])
        else:
            seen |= kernels().routing.squash64(&values[row, 0], &scaling, n_columns, &out[row, 0])
    return bool(seen & SAW_NAN), bool(seen & SAW_INFINITY)
