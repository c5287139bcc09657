from libc.stdint cimport int64_t
from scipy.linalg.cython_blas cimport sgemm


cdef struct Matrix:
    const float* values  # in C order
    int stride  # floats from one row to the next, before any transposing
    bint is_transposed


cdef inline void product(Matrix a, Matrix b, int n_rows, int n_inner, int n_columns,
                         float* out) noexcept nogil:
    """Write a @ b. BLAS reads C order as the transpose, so the factors change places."""
    cdef float one = 1, zero = 0
    cdef char a_flag = b"T" if a.is_transposed else b"N", b_flag = b"T" if b.is_transposed else b"N"
    sgemm(&b_flag, &a_flag, &n_columns, &n_rows, &n_inner, &one, <float*>b.values, &b.stride,
          <float*>a.values, &a.stride, &zero, out, &n_columns)


cdef inline int64_t count_parts(int64_t size, int64_t part_size) noexcept nogil:
    return (size + part_size - 1) // part_size
