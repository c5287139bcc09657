"""Chooses the instruction set, and allocates the kernels' buffers."""

import os

import numpy as np


cdef extern from "kernels.h":
    const Kernels* ndf_supported_kernels(int index)


cdef const Kernels* active = NULL


cdef const Kernels* kernels() noexcept nogil:
    return active


def supported_instruction_sets():
    """Return the names of the kernel builds that this processor runs, slowest first."""
    names = []
    while ndf_supported_kernels(len(names)) != NULL:
        names.append(ndf_supported_kernels(len(names)).name.decode())
    return names


def instruction_set():
    """Return the name of the kernel build in use."""
    return active.name.decode()


def use_instruction_set(name):
    """Switch to another kernel build. Nothing may be fitting or predicting meanwhile."""
    global active
    names = supported_instruction_sets()
    if name not in names:
        raise ValueError(f"NDFTREE_SIMD must be one of {names} on this processor, not {name!r}.")
    active = ndf_supported_kernels(names.index(name))


def aligned_floats(size):
    """Return at least `size` zeros that start on a cache line, with room for a vector's spill."""
    floats = np.zeros(size + 2 * MAX_LANES, np.float32)
    return floats[-floats.ctypes.data // 4 % MAX_LANES:]


cdef void* allocate(list owner, int64_t n_bytes) except NULL:
    cdef float[::1] memory = aligned_floats(n_bytes // 4 + 1)
    owner.append(memory)
    return &memory[0]


use_instruction_set(os.environ.get("NDFTREE_SIMD") or supported_instruction_sets().pop())
