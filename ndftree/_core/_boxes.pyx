"""Integral images, and the feature sources of box means.

A probe is a row of five numbers: a box's top, left, bottom and right as offsets from the pixel
(the last two exclusive), and a channel. A grouped probe reads that channel and the next 15.
"""

from cython.parallel cimport prange
from libc.stdint cimport int16_t, int32_t, int64_t, uint32_t
from libc.string cimport memset

from ._kernels cimport GROUP, LEVEL, MAX_LANES, Probe, kernels
from ._source cimport FeatureSource

import numpy as np

GROUP_SIZE = GROUP
FEATURE_PER_LEVEL = LEVEL
MAX_BOX_AREA = 65536

PROBE = np.dtype(
    [("corner", np.int64), ("down", np.int64), ("across", np.int64), ("per_pixel", np.float32)],
    align=True,
)


def quantize(const float[:, :] values, float centre, float factor, int16_t[:, ::1] out):
    """Write the nearest level to `(values - centre) * factor`, clipped to 16 bits."""
    cdef Py_ssize_t row, column, width = out.shape[1]
    cdef const float* line
    cdef int16_t* levels
    cdef float level
    if not (values.shape[0] == out.shape[0] and values.shape[1] == width
            and (width < 2 or values.strides[1] == sizeof(float))):
        raise ValueError("The arrays' shapes do not match.")
    with nogil:
        for row in range(out.shape[0]):
            line, levels = &values[row, 0], &out[row, 0]
            for column in range(width):
                level = (line[column] - centre) * factor + <float>32768.5
                level = level if level > 0 else <float>0
                level = level if level < 65535 else <float>65535
                levels[column] = <int16_t>(<int32_t>level - 32768)


def integrate(const int16_t[:, :, :] planes, Py_ssize_t top, Py_ssize_t left,
              uint32_t[:, :, ::1] out):
    """Fill `out[r, c]` with each channel's sum over the rows before r and the columns before c.

    The planes lie at (top, left) of the summed area, and repeat their edges to fill the rest.
    """
    cdef Py_ssize_t n_planes = planes.shape[0], depth = out.shape[2], width = planes.shape[2]
    cdef Py_ssize_t row, source_row, last_row = -1, column, c, i, size = out.shape[1] * depth
    if n_planes > depth or not (planes.size and out.size) or (width > 1 and planes.strides[2] != 2):
        raise ValueError("The arrays' shapes do not match.")
    cdef int16_t[:, ::1] by_pixel = np.zeros((width, depth), np.int16)
    cdef uint32_t[:, ::1] along_row = np.zeros((out.shape[1], depth), np.uint32)
    cdef uint32_t* line = &along_row[0, 0]
    cdef uint32_t* sums = &out[0, 0, 0]
    cdef int16_t* pixels = &by_pixel[0, 0]
    cdef const int16_t* levels
    with nogil:
        memset(sums, 0, size * sizeof(uint32_t))
        for row in range(out.shape[0] - 1):
            source_row = min(max(row - top, 0), planes.shape[1] - 1)
            if source_row != last_row:
                last_row = source_row
                for c in range(n_planes):
                    levels = &planes[c, source_row, 0]
                    for column in range(width):
                        pixels[column * depth + c] = levels[column]
                for column in range(out.shape[1] - 1):
                    levels = pixels + min(max(column - left, 0), width - 1) * depth
                    for c in range(depth):
                        line[(column + 1) * depth + c] = line[column * depth + c] + levels[c]
            for i in range(size):
                sums[size + i] = sums[i] + line[i]
            sums += size


def empty_integral(height, width, depth):
    """Each group of channels lies in one cache line, where NumPy's own alignment would give two."""
    size = (height + 1) * (width + 1) * depth
    memory = np.empty(size + GROUP, np.uint32)
    start = -memory.ctypes.data // 4 % GROUP
    return memory[start:start + size].reshape(height + 1, width + 1, depth)


def locate_probes(integral, rows, columns, probes, int n_channels):
    """Return the pixels' and the probes' offsets, having checked that every read is in range."""
    height, width, depth = integral.shape
    rows, columns = np.asarray(rows, np.int64), np.asarray(columns, np.int64)
    top, left, bottom, right, channel = np.asarray(probes, np.int64).T
    area = (bottom - top) * (right - left)
    if not (rows.shape == columns.shape and (top < bottom).all() and (left < right).all()
            and area.max() <= MAX_BOX_AREA
            and 0 <= channel.min() and channel.max() + n_channels <= depth
            and 0 <= rows.min() + top.min() and rows.max() + bottom.max() < height
            and 0 <= columns.min() + left.min() and columns.max() + right.max() < width):
        raise ValueError("A box does not lie within its integral image.")
    located = np.empty(len(area), PROBE)
    located["corner"] = (top * width + left) * depth + channel
    located["down"], located["across"] = (bottom - top) * width * depth, (right - left) * depth
    located["per_pixel"] = 1 / area
    return (rows * width + columns) * depth, located


def pool(const uint32_t[:, :, ::1] integral, rows, columns, probes, int16_t[:, :, :] out,
         int n_threads):
    """Write each grouped probe's means at each pixel to `out[probe, pixel]`."""
    cdef const int64_t[::1] origins
    cdef const Probe[::1] located
    origins, located = locate_probes(np.asarray(integral), rows, columns, probes, GROUP)
    cdef Py_ssize_t probe
    if not (out.shape[0] == located.shape[0] and out.shape[1] == origins.shape[0]
            and out.shape[2] == GROUP and np.asarray(out[0]).flags.c_contiguous):
        raise ValueError("The output has the wrong shape.")
    for probe in prange(out.shape[0], nogil=True, num_threads=n_threads, schedule="static"):
        kernels().boxes.pool(&integral[0, 0, 0], &origins[0], origins.shape[0], located[probe],
                             &out[probe, 0, 0], GROUP)


cdef class PooledSource(FeatureSource):
    """Box means that `pool` has read beforehand. Feature 16 p + c is channel c of probe p."""

    cdef readonly object levels
    cdef const int16_t[:, :, :] table

    def __init__(self, levels):
        if levels.shape[2] != GROUP or not levels[0].flags.c_contiguous:
            raise ValueError("The table has the wrong shape.")
        super().__init__(levels.shape[1], len(levels) * GROUP, group_size=GROUP)
        self.levels = self.table = levels
        self.cells_per_sample = self.n_features // 2

    def __reduce__(self):
        return PooledSource, (self.levels,)

    cdef void fill(self, const int32_t* inputs, int32_t n_inputs, const int32_t* rows, int32_t n,
                   float* block, int64_t stride) noexcept nogil:
        cdef float* channels[GROUP]
        cdef int32_t j = 0, probe
        while j < n_inputs:
            probe = inputs[j] // GROUP
            memset(channels, 0, sizeof(channels))
            while j < n_inputs and inputs[j] // GROUP == probe and not channels[inputs[j] % GROUP]:
                channels[inputs[j] % GROUP] = block + j * stride
                j += 1
            kernels().boxes.unpack(&self.table[probe, 0, 0], rows, n, channels)


cdef class BoxSource(FeatureSource):
    """Box means read from an integral image when they are needed. Feature p is probe p."""

    cdef const uint32_t[:, :, ::1] integral
    cdef const int64_t[::1] origins
    cdef const Probe[::1] probes
    cdef tuple arguments

    def __init__(self, integral, rows, columns, probes):
        super().__init__(len(rows), len(probes))
        self.integral, self.arguments = integral, (integral, rows, columns, probes)
        self.origins, self.probes = locate_probes(integral, rows, columns, probes, 1)
        self.cells_per_sample = integral.shape[2]

    def __reduce__(self):
        return BoxSource, self.arguments

    cdef void fill(self, const int32_t* inputs, int32_t n_inputs, const int32_t* rows, int32_t n,
                   float* block, int64_t stride) noexcept nogil:
        cdef int64_t origins[MAX_LANES]
        cdef int32_t start = 0, count, i, j
        while start < n:
            # Few pixels at a time, so that their surroundings stay in the cache for every probe.
            count = min(<int32_t>MAX_LANES, n - start)
            for i in range(count):
                origins[i] = self.origins[rows[start + i]]
            for j in range(n_inputs):
                kernels().boxes.read_probe(&self.integral[0, 0, 0], origins, count,
                                           self.probes[inputs[j]], block + j * stride + start)
            start += count
