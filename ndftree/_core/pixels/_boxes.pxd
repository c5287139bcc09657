cimport cython
from libc.stdint cimport int16_t, int32_t, int64_t, uint32_t

from .._kernels cimport Probe


# Some probes at some pixels, of which every read is known to lie within its integral image.
@cython.final
cdef class Boxes:
    cdef readonly Py_ssize_t n_probes, n_pixels
    cdef list integrals  # keeps alive the images behind `addresses`
    cdef const Probe[::1] probes  # as offsets within their integrals
    # For each probe: the address of its integral, and its row of `origins`.
    cdef const size_t[::1] addresses
    cdef const int32_t[::1] levels
    cdef const int64_t[:, ::1] origins  # for each integral: the offset of each pixel

    cdef inline const uint32_t* sums_of(self, Py_ssize_t probe) noexcept nogil:
        return <const uint32_t*>self.addresses[probe]

    # Write a grouped probe's means at `n` pixels from `first` on, `stride` apart.
    cdef void read(self, Py_ssize_t probe, Py_ssize_t first, int32_t n, int16_t* out,
                   int64_t stride) noexcept nogil
