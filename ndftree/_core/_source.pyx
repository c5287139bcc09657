"""The feature-source interface, and the sources that read a table's columns."""

cimport cython
from libc.stdint cimport int16_t
from libc.string cimport memcpy, memset

from ._kernels cimport MAX_LANES, TILE, kernels, stride_for

import numpy as np

cdef enum:
    # A sparse source looks up so many features by searching each row, and more by hashing them.
    MOST_SEARCHED = 4
    MOST_HASHED = 2048
    SUSPECTS_AT_ONCE = 256
    BUCKETS_PER_FEATURE = 8

# Samples and features are numbered in 32 bits, with room to round up to whole tiles.
MAX_INDEX = 2**31 - 2**16


cdef object _indices(values, bound):
    if len(values) and not 0 <= np.min(values) <= np.max(values) < bound:
        raise IndexError("A sample or a feature is out of range.")
    return np.ascontiguousarray(values, np.int32)


cdef class FeatureSource:
    """The inputs of a set of samples."""

    def __init__(self, n_samples, n_features, *, group_size=1, has_missing=False):
        if max(n_samples, n_features) > MAX_INDEX:
            raise ValueError(
                f"At most {MAX_INDEX:,} samples and features are supported, "
                f"but got {n_samples:,} and {n_features:,}."
            )
        self.n_samples = n_samples
        self.n_features = n_features
        self.group_size = group_size
        self.has_missing = has_missing
        self.cells_per_sample = max(n_features, 1)

    def read(self, features, rows):
        """Return some features of some samples, with a row for each sample."""
        cdef const int32_t[::1] inputs = _indices(features, self.n_features)
        cdef const int32_t[::1] samples = _indices(rows, self.n_samples)
        cdef float[:, ::1] block = np.empty((len(features), stride_for(len(rows))), np.float32)
        if len(features) and len(rows):
            self.fill(&inputs[0], len(features), &samples[0], len(rows), &block[0, 0],
                      block.shape[1])
        return np.asarray(block)[:, :len(rows)].T

    cdef void fill(self, const int32_t* inputs, int32_t n_inputs, const int32_t* rows, int32_t n,
                   float* block, int64_t stride) noexcept nogil:
        pass

    cdef const float* features_of(self, int32_t row) noexcept nogil:
        return NULL

    cdef bint mark_varying(self, const int32_t* rows, int32_t n, uint8_t* marks) noexcept nogil:
        return False


cdef class DenseSource(FeatureSource):
    """The columns of a float32 array."""

    cdef readonly object values
    cdef const float[:, :] table
    cdef uint8_t[::1] varies
    cdef bint has_constants

    def __init__(self, values, has_missing):
        super().__init__(*values.shape, has_missing=has_missing)
        self.values = self.table = values
        self.varies = None

    def __reduce__(self):
        return DenseSource, (self.values, self.has_missing)

    def varying_features(self):
        """Return the columns that vary. From then on nodes skip the others, to the same effect."""
        if self.varies is None:
            self._find_constants()
        return np.flatnonzero(self.varies)

    cdef int _find_constants(self) except -1:
        cdef uint8_t[::1] varies = np.zeros(self.n_features, np.uint8)
        cdef Py_ssize_t row, j, n_open = self.n_features
        cdef int32_t[::1] open_columns = np.arange(n_open, dtype=np.int32)
        with nogil:
            for row in range(1, self.n_samples):
                for j in reversed(range(n_open)):
                    if differ(self.table[row, open_columns[j]], self.table[0, open_columns[j]]):
                        varies[open_columns[j]] = True
                        n_open -= 1
                        open_columns[j] = open_columns[n_open]
        # Tasks on one worker share a source, and another may by now be reading its own result.
        if self.varies is None:
            self.varies, self.has_constants = varies, n_open > 0
        return 0

    cdef bint mark_varying(self, const int32_t* rows, int32_t n, uint8_t* marks) noexcept nogil:
        if not self.has_constants:
            return False
        memcpy(marks, &self.varies[0], self.n_features)
        return True

    cdef void fill(self, const int32_t* inputs, int32_t n_inputs, const int32_t* rows, int32_t n,
                   float* block, int64_t stride) noexcept nogil:
        kernels().routing.gather(
            &self.table[0, 0], self.table.strides[0] // 4, self.table.strides[1] // 4,
            rows, n, inputs, n_inputs, block, stride,
        )

    cdef const float* features_of(self, int32_t row) noexcept nogil:
        return &self.table[row, 0] if self.table.strides[1] == sizeof(float) else NULL


@cython.final
cdef class SparseSource(FeatureSource):
    """The columns of a CSR matrix with sorted indices, each with its own value where absent."""

    cdef const int64_t[::1] row_starts
    cdef const int32_t[::1] columns
    cdef const float[::1] entries
    cdef const float[::1] defaults
    # For each hash of a column, a bit for each row: whether it has an entry with that hash. Most
    # searches would find nothing, and this spares them.
    cdef uint8_t[:, ::1] may_have

    def __init__(self, row_starts, columns, entries, defaults, has_missing):
        super().__init__(len(row_starts) - 1, len(defaults), has_missing=has_missing)
        self.row_starts = np.ascontiguousarray(row_starts, np.int64)
        self.columns = np.ascontiguousarray(columns, np.int32)
        self.entries = entries
        self.defaults = defaults
        self.cells_per_sample = 2 * len(entries) // max(self.n_samples, 1) + 1
        cdef int32_t last_hash = (8 << int(self.cells_per_sample).bit_length()) - 1, row
        cdef int64_t at
        self.may_have = np.zeros((last_hash + 1, self.n_samples // 8 + 1), np.uint8)
        with nogil:
            for row in range(self.n_samples):
                for at in range(self.row_starts[row], self.row_starts[row + 1]):
                    self.may_have[self.columns[at] & last_hash, row >> 3] |= 1 << (row & 7)

    @property
    def arrays(self):
        """The rows' starts, the entries' columns and values, and the columns' defaults."""
        return tuple(map(np.asarray, [self.row_starts, self.columns, self.entries, self.defaults]))

    def __reduce__(self):
        return SparseSource, (*self.arrays, self.has_missing)

    def varying_features(self):
        """Return the columns that vary."""
        is_full = np.bincount(self.columns, minlength=self.n_features) == self.n_samples
        cdef float[::1] usual = np.array(self.defaults)
        cdef uint8_t[::1] varies = np.zeros(self.n_features, np.uint8)
        cdef int64_t at
        for at in range(self.row_starts[1]):
            if is_full[self.columns[at]]:
                usual[self.columns[at]] = self.entries[at]
        for at in range(self.columns.shape[0]):
            varies[self.columns[at]] |= differ(self.entries[at], usual[self.columns[at]])
        return np.flatnonzero(varies)

    cdef void fill(self, const int32_t* inputs, int32_t n_inputs, const int32_t* rows, int32_t n,
                   float* block, int64_t stride) noexcept nogil:
        cdef int32_t i, j
        if n_inputs <= MOST_SEARCHED:
            for j in range(n_inputs):
                self._look_up(inputs[j], rows, n, block + j * stride)
        else:
            for i in range((n_inputs - 1) // MOST_HASHED + 1):
                j = i * MOST_HASHED
                self._scatter(inputs + j, min(<int32_t>MOST_HASHED, n_inputs - j), rows, n,
                              block + j * stride, stride)
        for j in range(n_inputs):
            for i in range(n, n + (MAX_LANES - n % MAX_LANES) % MAX_LANES):
                block[j * stride + i] = block[j * stride + n - 1]

    cdef void _look_up(self, int32_t column, const int32_t* rows, int32_t n,
                       float* out) noexcept nogil:
        cdef const uint8_t* bits = &self.may_have[column & (self.may_have.shape[0] - 1), 0]
        cdef int32_t suspects[SUSPECTS_AT_ONCE]
        cdef int32_t start = 0, count, i
        cdef float default = self.defaults[column]
        while start < n:
            count = 0
            for i in range(start, min(start + SUSPECTS_AT_ONCE, n)):
                out[i], suspects[count] = default, i
                count += bits[rows[i] >> 3] >> (rows[i] & 7) & 1
            for i in range(count):
                out[suspects[i]] = self._search(rows[suspects[i]], column)
            start += SUSPECTS_AT_ONCE

    cdef inline float _search(self, int32_t row, int32_t column) noexcept nogil:
        cdef int64_t at = self.row_starts[row], count = self.row_starts[row + 1] - at, half
        while count > 1:
            half = count // 2
            at += half * (self.columns[at + half] <= column)
            count -= half
        if count == 1 and self.columns[at] == column:
            return self.entries[at]
        return self.defaults[column]

    cdef void _scatter(self, const int32_t* inputs, int32_t n_inputs, const int32_t* rows,
                       int32_t n, float* block, int64_t stride) noexcept nogil:
        """Write the defaults, and then each entry whose column is among the inputs."""
        cdef int16_t firsts[MOST_HASHED * BUCKETS_PER_FEATURE]
        cdef int16_t nexts[MOST_HASHED]
        cdef int32_t last_bucket = 255, i, j, column
        cdef int64_t at
        cdef float default
        while last_bucket + 1 < BUCKETS_PER_FEATURE * n_inputs:
            last_bucket = 2 * last_bucket + 1
        memset(firsts, -1, (last_bucket + 1) * sizeof(int16_t))
        for j in range(n_inputs):
            nexts[j] = firsts[inputs[j] & last_bucket]
            firsts[inputs[j] & last_bucket] = j
            default = self.defaults[inputs[j]]
            for i in range(n):
                block[j * stride + i] = default
        for i in range(n):
            for at in range(self.row_starts[rows[i]], self.row_starts[rows[i] + 1]):
                column = self.columns[at]
                j = firsts[column & last_bucket]
                while j >= 0:
                    if inputs[j] == column:
                        block[j * stride + i] = self.entries[at]
                    j = nexts[j]

    cdef bint mark_varying(self, const int32_t* rows, int32_t n, uint8_t* marks) noexcept nogil:
        cdef int32_t i
        cdef int64_t at
        for i in range(n):
            for at in range(self.row_starts[rows[i]], self.row_starts[rows[i] + 1]):
                marks[self.columns[at]] = True
        return True


cdef class RowSubset(FeatureSource):
    """Some samples of another source."""

    cdef FeatureSource whole
    cdef const int32_t[::1] rows

    def __init__(self, FeatureSource whole not None, rows):
        super().__init__(len(rows), whole.n_features, group_size=whole.group_size,
                         has_missing=whole.has_missing)
        self.whole, self.rows = whole, _indices(rows, whole.n_samples)

    cdef void fill(self, const int32_t* inputs, int32_t n_inputs, const int32_t* rows, int32_t n,
                   float* block, int64_t stride) noexcept nogil:
        cdef int32_t mapped[TILE]
        cdef int32_t start = 0, count, i
        while start < n:
            count = min(<int32_t>TILE, n - start)
            for i in range(count):
                mapped[i] = self.rows[rows[start + i]]
            self.whole.fill(inputs, n_inputs, mapped, count, block + start, stride)
            start += count

    cdef const float* features_of(self, int32_t row) noexcept nogil:
        return self.whole.features_of(self.rows[row])

    cdef bint mark_varying(self, const int32_t* rows, int32_t n, uint8_t* marks) noexcept nogil:
        cdef int32_t mapped[TILE]
        cdef int32_t count, i
        while n > 0:
            count = min(<int32_t>TILE, n)
            for i in range(count):
                mapped[i] = self.rows[rows[i]]
            if not self.whole.mark_varying(mapped, count, marks):
                return False
            rows, n = rows + count, n - count
        return True


cdef class FeatureSubset(FeatureSource):
    """Another source, in which only some features seem to vary. So a tree grows on those alone."""

    cdef FeatureSource whole
    cdef uint8_t[::1] varies

    def __init__(self, FeatureSource whole not None, features):
        super().__init__(whole.n_samples, whole.n_features, has_missing=whole.has_missing)
        varies = np.zeros(whole.n_features, np.uint8)
        varies[np.intersect1d(_indices(features, whole.n_features), whole.varying_features())] = 1
        self.whole, self.varies = whole, varies

    def __reduce__(self):
        return FeatureSubset, (self.whole, self.varying_features())

    def varying_features(self):
        return np.flatnonzero(self.varies)

    cdef void fill(self, const int32_t* inputs, int32_t n_inputs, const int32_t* rows, int32_t n,
                   float* block, int64_t stride) noexcept nogil:
        self.whole.fill(inputs, n_inputs, rows, n, block, stride)

    cdef const float* features_of(self, int32_t row) noexcept nogil:
        return self.whole.features_of(row)

    cdef bint mark_varying(self, const int32_t* rows, int32_t n, uint8_t* marks) noexcept nogil:
        cdef int32_t j
        cdef bint is_marked = self.whole.mark_varying(rows, n, marks)
        for j in range(self.n_features):
            marks[j] = self.varies[j] and (marks[j] or not is_marked)
        return True


cdef class Overlay(FeatureSource):
    """Another source, with some features replaced by the rows of `values`."""

    cdef FeatureSource whole
    cdef const int32_t[::1] places  # of each feature among the rows of `values`, or -1
    cdef const int32_t[::1] replaced
    cdef const float[:, ::1] values

    def __init__(self, FeatureSource whole not None, features, values):
        super().__init__(whole.n_samples, whole.n_features, has_missing=whole.has_missing)
        if values.shape != (len(features), whole.n_samples):
            raise ValueError("Each replaced feature needs a value for each sample.")
        places = np.full(whole.n_features, -1, np.int32)
        self.replaced = replaced = _indices(features, whole.n_features)
        places[replaced] = np.arange(len(features))
        self.whole, self.places, self.values = whole, places, values

    def varying_features(self):
        """Return the features that vary in the other source."""
        return self.whole.varying_features()

    cdef void fill(self, const int32_t* inputs, int32_t n_inputs, const int32_t* rows, int32_t n,
                   float* block, int64_t stride) noexcept nogil:
        cdef int32_t j = 0, end
        while j < n_inputs:
            end = j + 1
            if self.places[inputs[j]] < 0:
                while end < n_inputs and self.places[inputs[end]] < 0:
                    end += 1
                self.whole.fill(inputs + j, end - j, rows, n, block + j * stride, stride)
            else:
                kernels().routing.gather(&self.values[0, 0], 1, self.n_samples, rows, n,
                                         &self.places[inputs[j]], 1, block + j * stride, stride)
            j = end

    cdef bint mark_varying(self, const int32_t* rows, int32_t n, uint8_t* marks) noexcept nogil:
        cdef int32_t j
        if not self.whole.mark_varying(rows, n, marks):
            return False
        for j in range(self.replaced.shape[0]):
            marks[self.replaced[j]] = True
        return True
