"""The likelihood quality of a split, and the update of its child posteriors."""

from libc.math cimport log

import numpy as np

SAMPLE = np.dtype([("row", np.int32), ("label", np.int32), ("weight", np.float32)])

# Eq. 8 is multiplicative, so a posterior that reached zero could never recover.
cdef double LEAST_POSTERIOR = 1e-6


cdef inline double x_log_x(double x) noexcept nogil:
    return x * log(x) if x > 0 else 0


cdef class Criterion:
    def __init__(self, n_classes):
        self.class_ends = np.empty(n_classes, np.int32)
        self.class_weights = np.empty(n_classes)
        self.left_posterior = np.empty(n_classes)
        self.right_posterior = np.empty(n_classes)

    cdef void reset(self, const Sample* samples, int32_t n) noexcept nogil:
        cdef int32_t i = 0, c = 0, start
        cdef double weight
        self.samples = samples
        self.total = Summary(n, 0, 0)
        self.is_even = True
        while i < n:
            start = i
            while i < n and (samples[i].label == samples[start].label
                             and samples[i].weight == samples[start].weight):
                i += 1
            weight = <double>(i - start) * samples[start].weight
            while i < n and samples[i].label == samples[start].label:
                weight += samples[i].weight
                self.is_even = False
                i += 1
            self.class_ends[c] = i
            self.class_weights[c] = weight
            self.total.weight += weight
            self.total.cost -= x_log_x(weight)
            c += 1
        self.n_classes = c
        self.total.cost += x_log_x(self.total.weight)

    cdef Split evaluate(self, const uint8_t* goes_left) noexcept nogil:
        cdef Summary left = Summary(0, 0, 0), right = Summary(0, 0, 0)
        cdef const Sample* samples = self.samples
        cdef int32_t c, i, start = 0, end, n_left
        cdef double to_left, to_right, part
        for c in range(self.n_classes):
            end, n_left = self.class_ends[c], 0
            for i in range(start, end):
                n_left += goes_left[i]
            if self.is_even:
                to_left = <double>n_left * samples[start].weight
                to_right = <double>(end - start - n_left) * samples[start].weight
            else:
                to_left = to_right = 0
                for i in range(start, end):
                    part = samples[i].weight * goes_left[i]
                    to_left += part
                    to_right += samples[i].weight - part
            start = end
            left.n_samples += n_left
            left.weight += to_left
            right.weight += to_right
            left.cost -= x_log_x(to_left)
            right.cost -= x_log_x(to_right)
        right.n_samples = self.total.n_samples - left.n_samples
        left.cost += x_log_x(left.weight)
        right.cost += x_log_x(right.weight)
        return Split(left, right)

    cdef void start_posteriors(self) noexcept nogil:
        cdef int32_t c
        for c in range(self.n_classes):
            self.left_posterior[c] = max(self.class_weights[c] / self.total.weight, LEAST_POSTERIOR)
            self.right_posterior[c] = self.left_posterior[c]

    cdef void update_posteriors(self, const float* left_mass) noexcept nogil:
        cdef int32_t c
        cdef double left_total = 0, right_total = 0, least = LEAST_POSTERIOR * self.total.weight
        for c in range(self.n_classes):
            self.left_posterior[c] = max(<double>left_mass[c], least)
            self.right_posterior[c] = max(self.class_weights[c] - left_mass[c], least)
            left_total += self.left_posterior[c]
            right_total += self.right_posterior[c]
        left_total, right_total = 1 / left_total, 1 / right_total
        for c in range(self.n_classes):
            self.left_posterior[c] *= left_total
            self.right_posterior[c] *= right_total
