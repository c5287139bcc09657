# OpenMP and atomics, with stand-ins for a build without OpenMP.

from libc.stdint cimport int64_t


cdef extern from * nogil:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #define NDF_HAS_OPENMP 1
    #else
    #define NDF_HAS_OPENMP 0
    #define omp_get_max_threads() 1
    #define omp_get_thread_num() 0
    #endif
    #define ndf_atomic_add(target, amount) __atomic_fetch_add(target, amount, __ATOMIC_RELAXED)
    #define ndf_atomic_read(target) __atomic_load_n(target, __ATOMIC_RELAXED)
    """
    bint HAS_OPENMP "NDF_HAS_OPENMP"
    int max_threads "omp_get_max_threads"()
    int thread_number "omp_get_thread_num"()
    void atomic_add "ndf_atomic_add"(int64_t* target, int64_t amount)
    int64_t atomic_read "ndf_atomic_read"(int64_t* target)
