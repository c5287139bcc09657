from libc.stdint cimport int8_t


# What `make_monotonic` does. `bounds` is memory for two numbers a node.
cdef void bound_values(const Py_ssize_t* right, const int8_t* directions, Py_ssize_t n_nodes,
                       double* bounds, double* values) noexcept nogil
