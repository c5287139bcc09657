from libc.stdint cimport int32_t, int64_t, uint8_t


# Where a tree's inputs come from. Features are numbered, and drawn in groups of consecutive
# numbers that are cheap to read together. A source never changes, so threads share it.
cdef class FeatureSource:
    cdef readonly int32_t n_samples
    cdef readonly int32_t n_features
    cdef readonly int32_t group_size  # the features in a group
    cdef readonly bint has_missing  # whether any value may be NaN
    cdef int64_t cells_per_sample  # about how many floats of memory a sample's features take

    # Write feature inputs[j] of sample rows[i] to block[j * stride + i], padded for the kernels.
    cdef void fill(self, const int32_t* inputs, int32_t n_inputs, const int32_t* rows, int32_t n,
                   float* block, int64_t stride) noexcept nogil

    # A sample's features if they lie side by side in memory, and otherwise NULL for every sample.
    cdef const float* features_of(self, int32_t row) noexcept nogil

    # Set the mark of each group that may vary over these rows. A source that cannot tell cheaply
    # does nothing and returns False.
    cdef bint mark_varying(self, const int32_t* rows, int32_t n, uint8_t* marks) noexcept nogil


cdef inline bint differ(float a, float b) noexcept nogil:
    """Compare two values of a feature, where NaN equals NaN."""
    return a != b and (a == a or b == b)
