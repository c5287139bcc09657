"""Integral images of two or three dimensions, and the feature sources of box means.

A probe is a row of numbers: a box's start and stop on each axis, as offsets from the pixel, and a
channel. A grouped probe reads that channel and the next 15. `places` have a row for each axis.
"""

cimport cython
from libc.stdint cimport int16_t, int32_t, int64_t, uint32_t
from libc.string cimport memset

from .._kernels cimport GROUP, LEVEL, MAX_LANES, kernels
from .._source cimport FeatureSource
from ..threads._parallel cimport STATIC, parallel_for

import math

import numpy as np

GROUP_SIZE = GROUP
FEATURE_PER_LEVEL = LEVEL
MAX_BOX_AREA = 65536

_SIDES = ("deep", "down", "across")
PROBE = np.dtype(
    [(name, np.int64) for name in ("corner", *_SIDES)] + [("per_pixel", np.float32)], align=True
)


def quantize(values, float centre, float factor, out):
    """Write the nearest level to `(values - centre) * factor`, clipped to 16 bits."""
    _quantize(_as_volume(values, 3), centre, factor, _as_volume(out, 3))


cdef object _as_volume(array, ndim):
    return array[None] if array.ndim < ndim else array


cdef int _quantize(const float[:, :, :] values, float centre, float factor,
                   int16_t[:, :, :] out) except -1:
    cdef Py_ssize_t z, row, column, width = out.shape[2]
    cdef const float* line
    cdef int16_t* levels
    cdef float level
    if not (values.shape[0] == out.shape[0] and values.shape[1] == out.shape[1]
            and values.shape[2] == width
            and (width < 2 or (values.strides[2] == 4 and out.strides[2] == 2))):
        raise ValueError("The arrays' shapes do not match.")
    with nogil:
        for z in range(out.shape[0]):
            for row in range(out.shape[1]):
                line, levels = &values[z, row, 0], &out[z, row, 0]
                for column in range(width):
                    level = (line[column] - centre) * factor + <float>32768.5
                    level = level if level > 0 else <float>0
                    level = level if level < 65535 else <float>65535
                    levels[column] = <int16_t>(<int32_t>level - 32768)
    return 0


def integrate(planes, start, out):
    """Fill `out` with each channel's sum over the pixels that come before it on every axis.

    The planes lie at `start` of the summed region, and repeat their edges to fill the rest.
    """
    if len(start) == 2:
        _integrate_slice(planes, start[0], start[1], None, out)
        return
    out[0] = 0
    for z in range(len(out) - 1):
        nearest = planes[:, min(max(z - start[0], 0), planes.shape[1] - 1)]
        _integrate_slice(nearest, start[1], start[2], out[z], out[z + 1])


cdef int _integrate_slice(const int16_t[:, :, :] planes, Py_ssize_t top, Py_ssize_t left,
                          const uint32_t[:, :, ::1] before, uint32_t[:, :, ::1] out) except -1:
    """Integrate one slice. `before` is None, or the sums over the earlier slices."""
    cdef Py_ssize_t n_planes = planes.shape[0], depth = out.shape[2], width = planes.shape[2]
    cdef Py_ssize_t row, source_row, last_row = -1, column, c, i, size = out.shape[1] * depth
    if n_planes > depth or not (planes.size and out.size) or (width > 1 and planes.strides[2] != 2):
        raise ValueError("The arrays' shapes do not match.")
    cdef int16_t[:, ::1] by_pixel = np.zeros((width, depth), np.int16)
    cdef uint32_t[:, ::1] lines = np.zeros((2, size), np.uint32)
    cdef uint32_t* line = &lines[0, 0]
    cdef uint32_t* total = &lines[1, 0]
    cdef uint32_t* sums = &out[0, 0, 0]
    cdef const uint32_t* earlier = NULL if before is None else &before[0, 0, 0]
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
            if earlier == NULL:
                for i in range(size):
                    sums[size + i] = sums[i] + line[i]
            else:
                earlier += size
                for i in range(size):
                    total[i] += line[i]
                    sums[size + i] = earlier[i] + total[i]
            sums += size
    return 0


def empty_integral(shape, depth):
    """Allocate an integral image, so aligned that each group of channels is one cache line."""
    shape = (*[n + 1 for n in shape], depth)
    memory = np.empty(math.prod(shape) + GROUP, np.uint32)
    start = -memory.ctypes.data // 4 % GROUP
    return memory[start:start + math.prod(shape)].reshape(shape)


def _locate(integral, places, probes, int n_channels):
    """Return the pixels' and the probes' offsets, having checked that every read is in range."""
    *shape, depth = integral.shape
    ndim = len(shape)
    places, probes = np.asarray(places, np.int64), np.asarray(probes, np.int64)
    starts, stops, channels = probes[:, :ndim], probes[:, ndim:2 * ndim], probes[:, 2 * ndim]
    areas = (stops - starts).prod(axis=1)
    strides = np.array(integral.strides[:ndim]) // 4
    if not (integral.dtype == np.uint32 and integral.flags.c_contiguous and len(places) == ndim
            and (starts < stops).all() and areas.max() <= MAX_BOX_AREA
            and 0 <= channels.min() and channels.max() + n_channels <= depth
            and (0 <= places.min(axis=1) + starts.min(axis=0)).all()
            and (places.max(axis=1) + stops.max(axis=0) < shape).all()):
        raise ValueError("A box does not lie within its integral image.")
    located = np.zeros(len(areas), PROBE)
    located["corner"], located["per_pixel"] = starts @ strides + channels, 1 / areas
    for name, extents in zip(_SIDES[3 - ndim:], ((stops - starts) * strides).T):
        located[name] = extents
    return sum([indices * stride for indices, stride in zip(places, strides)]), located


@cython.final
cdef class Boxes:
    """Probes at pixels. Probe p reads `integrals[levels[p]]`, at the `places[levels[p]]`."""

    def __init__(self, list integrals, places, probes, levels, int n_channels=GROUP):
        probes, levels = np.asarray(probes), np.ascontiguousarray(levels, np.int32)
        origins = np.empty((len(integrals), len(places[0][0])), np.int64)
        located = np.empty(len(probes), PROBE)
        if not 0 <= levels.min() <= levels.max() < len(integrals):
            raise ValueError("A box has no integral image.")
        for level, integral in enumerate(integrals):
            chosen = levels == level
            origins[level], located[chosen] = _locate(integral, places[level], probes[chosen],
                                                      n_channels)
        self.integrals, self.levels, self.origins = integrals, levels, origins
        self.probes = located
        self.addresses = np.array([sums.ctypes.data for sums in integrals], np.uintp)[levels]
        self.n_probes, self.n_pixels = len(probes), origins.shape[1]

    cdef void read(self, Py_ssize_t probe, Py_ssize_t first, int32_t n, int16_t* out,
                   int64_t stride) noexcept nogil:
        kernels().boxes.pool(self.sums_of(probe), &self.origins[self.levels[probe], first], n,
                             self.probes[probe], out, stride)

    def pool(self, int16_t[:, :, :] out, int n_threads):
        """Write each grouped probe's means at each pixel to `out[probe, pixel]`."""
        if not (out.shape[0] == self.n_probes and out.shape[1] == self.n_pixels
                and out.shape[2] == GROUP and np.asarray(out[0]).flags.c_contiguous):
            raise ValueError("The output has the wrong shape.")
        cdef Pooling pooling = Pooling(<void*>self, &out[0, 0, 0], out.strides[0] // 2)
        with nogil:
            parallel_for(_pool_probe, &pooling, self.n_probes, n_threads, STATIC)


cdef struct Pooling:
    void* boxes
    int16_t* out
    int64_t stride


cdef void _pool_probe(void* context, int64_t probe, int thread) noexcept nogil:
    cdef Pooling* pooling = <Pooling*>context
    (<Boxes>pooling.boxes).read(probe, 0, (<Boxes>pooling.boxes).n_pixels,
                                pooling.out + probe * pooling.stride, GROUP)


cdef class PooledSource(FeatureSource):
    """Box means that `Boxes.pool` has read beforehand. Feature 16 p + c is channel c of probe p."""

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
    """Means over rectangles, read when they are needed. Feature p is probe p."""

    cdef Boxes boxes
    cdef tuple arguments

    def __init__(self, integral, places, probes):
        if integral.ndim != 3:
            raise ValueError("The integral image must have two dimensions.")
        super().__init__(len(places[0]), len(probes))
        self.boxes = Boxes([integral], [places], probes, np.zeros(len(probes)), 1)
        self.arguments, self.cells_per_sample = (integral, places, probes), integral.shape[2]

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
                origins[i] = self.boxes.origins[0, rows[start + i]]
            for j in range(n_inputs):
                kernels().boxes.read_probe(self.boxes.sums_of(0), origins, count,
                                           self.boxes.probes[inputs[j]], block + j * stride + start)
            start += count
