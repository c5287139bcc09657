"""The column transform: centre and scale in float64, compress the tails, and clip."""

from libc.stdint cimport int64_t

from .._kernels cimport SAW_INFINITY, SAW_NAN, Scaling, kernels
from ..threads._atomics cimport atomic_add
from ..threads._parallel cimport STATIC, parallel_for

ctypedef fused real:
    float
    double

cdef enum:
    CELLS_PER_THREAD = 1 << 15

cdef struct SquashJob:
    const char* values
    char* out
    Scaling scaling
    const float* limits  # the lows and then the highs, or NULL
    bint is_double
    int64_t n_rows, n_columns, stride, out_stride, n_parts  # the strides in bytes
    int64_t n_with_nan, n_with_infinity  # of the parts


def squash(const real[:, ::1] values, const double[::1] centres, const double[::1] factors,
           const float[::1] offsets, const float[:, ::1] limits, float[:, :] out,
           int n_threads=1):
    """Transform each column into `out`. Return whether NaN, and whether infinity, was seen."""
    cdef int64_t n_rows = values.shape[0], n_columns = values.shape[1]
    if not (out.shape[0] == n_rows and out.shape[1] == centres.shape[0] == factors.shape[0]
            == offsets.shape[0] == n_columns
            and (limits is None or (limits.shape[0] == 2 and limits.shape[1] == n_columns))
            and (n_columns < 2 or out.strides[1] == sizeof(float))):
        raise ValueError("The arrays' shapes do not match.")
    if n_rows == 0 or n_columns == 0:
        return False, False
    cdef Scaling scaling = Scaling(&centres[0], &factors[0], &offsets[0])
    n_threads = min(n_threads, 1 + n_rows * n_columns // CELLS_PER_THREAD)
    cdef SquashJob job = SquashJob(<const char*>&values[0, 0], <char*>&out[0, 0], scaling, NULL,
                                   sizeof(real) == 8, n_rows, n_columns, values.strides[0],
                                   out.strides[0], n_threads, 0, 0)
    if limits is not None:
        job.limits = &limits[0, 0]
    with nogil:
        parallel_for(_squash_part, &job, n_threads, n_threads, STATIC)
    return job.n_with_nan > 0, job.n_with_infinity > 0


cdef void _squash_part(void* context, int64_t part, int thread) noexcept nogil:
    cdef SquashJob* job = <SquashJob*>context
    cdef const char* values
    cdef float* out
    cdef int64_t row
    cdef int seen = 0
    for row in range(job.n_rows * part // job.n_parts, job.n_rows * (part + 1) // job.n_parts):
        values, out = job.values + row * job.stride, <float*>(job.out + row * job.out_stride)
        if job.is_double:
            seen |= kernels().routing.squash64(<double*>values, &job.scaling, job.n_columns, out)
        else:
            seen |= kernels().routing.squash32(<float*>values, &job.scaling, job.n_columns, out)
        if job.limits != NULL:
            _clip(out, job.limits, job.limits + job.n_columns, job.n_columns)
    atomic_add(&job.n_with_nan, seen & SAW_NAN != 0)
    atomic_add(&job.n_with_infinity, seen & SAW_INFINITY != 0)


cdef inline void _clip(float* values, const float* lows, const float* highs,
                       int64_t n) noexcept nogil:
    """Clip each value to its limits. NaN fails both comparisons, and so stays."""
    cdef float value, low, high
    cdef int64_t j
    for j in range(n):
        value, low, high = values[j], lows[j], highs[j]
        value = low if value < low else value
        values[j] = high if value > high else value
