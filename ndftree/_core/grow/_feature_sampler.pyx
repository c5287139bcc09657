"""Draws a node's inputs without replacement."""

from libc.string cimport memset

from .._random cimport random_below

import numpy as np


cdef class FeatureSampler:
    def __init__(self, FeatureSource source):
        n_groups = source.n_features // source.group_size
        self.source = source
        self.order = np.arange(n_groups, dtype=np.int32)
        self.swaps = np.empty(n_groups, np.int32)
        self.may_vary = np.zeros(n_groups + 1, np.uint8)

    cdef void reset(self, const int32_t* rows, int32_t n, const int32_t* first_groups,
                    int32_t n_first) noexcept nogil:
        cdef int32_t i
        for i in range(self.n_drawn):
            self.order[i] = i
            self.order[self.swaps[i]] = self.swaps[i]
        self.n_drawn = self.n_first_drawn = 0
        self.first_groups, self.n_first = first_groups, n_first
        if self.knows_constants:
            memset(&self.may_vary[0], 0, self.may_vary.shape[0])
        self.knows_constants = self.source.mark_varying(rows, n, &self.may_vary[0])

    cdef int32_t draw(self, int32_t* features, int32_t room, uint64_t* random) noexcept nogil:
        cdef int32_t size = self.source.group_size, count = 0, group, i
        while count + size <= room:
            group = self._next_group(random)
            if group < 0:
                break
            if self.knows_constants and not self.may_vary[group]:
                continue
            for i in range(size):
                features[count + i] = group * size + i
            count += size
        return count

    cdef int32_t _next_group(self, uint64_t* random) noexcept nogil:
        cdef int32_t n_groups = self.order.shape[0], pick, group, i
        if self.n_first_drawn < self.n_first:
            self.n_first_drawn += 1
            return self.first_groups[self.n_first_drawn - 1]
        while self.n_drawn < n_groups:
            pick = self.n_drawn + random_below(random, n_groups - self.n_drawn)
            group = self.order[pick]
            self.order[pick] = self.order[self.n_drawn]
            self.swaps[self.n_drawn] = pick
            self.n_drawn += 1
            for i in range(self.n_first):
                if self.first_groups[i] == group:
                    break
            else:
                return group
        return -1
