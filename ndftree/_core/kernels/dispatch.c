/* Finds the kernels that this processor can run. Compiled for the baseline only. */
#include <stddef.h>

#include "kernels.h"

#define DECLARE(isa)                                                               \
    extern const ndf_routing ndf_routing_##isa;                                    \
    extern const ndf_training ndf_training_##isa;                                  \
    extern const ndf_cutting ndf_cutting_##isa;                                    \
    extern const ndf_histograms ndf_histograms_##isa;                              \
    extern const ndf_boxes ndf_boxes_##isa;                                        \
    extern const ndf_descent ndf_descent_##isa;                                    \
    extern const ndf_sweep ndf_sweep_##isa;                                        \
    extern const ndf_soft ndf_soft_##isa;                                          \
    extern const ndf_games ndf_games_##isa;                                        \
    static const ndf_kernels isa = {#isa, &ndf_routing_##isa, &ndf_training_##isa, \
                                    &ndf_cutting_##isa, &ndf_histograms_##isa,     \
                                    &ndf_boxes_##isa, &ndf_descent_##isa,          \
                                    &ndf_sweep_##isa, &ndf_soft_##isa,             \
                                    &ndf_games_##isa}

DECLARE(baseline);
#ifdef NDF_X86
DECLARE(avx2);
DECLARE(avx512);
#endif

const ndf_kernels *ndf_supported_kernels(int index)
{
    if (index == 0)
        return &baseline;
#ifdef NDF_X86
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
        !__builtin_cpu_supports("bmi"))
        return NULL;
    if (index == 1)
        return &avx2;
#ifdef NDF_EMULATE_AVX512
    if (index == 2)
        return &avx512;
#endif
    if (index == 2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq"))
        return &avx512;
#endif
    return NULL;
}
