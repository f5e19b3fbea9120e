/* Matrix multiplication: a [m, k] times b [k, n]. */
#ifndef YOKE_KERNELS_MATMUL_H
#define YOKE_KERNELS_MATMUL_H

#include "kernels/fused.h"

typedef struct matmul_problem {
    uint32_t m;
    uint32_t n;
    uint32_t k;
} matmul_problem;

/* Into how many parts the sum is split, to fill the device or to stay within its loop limit. The
 * caller adds them up. Only that limit makes the parts together exceed max_buffer_bytes. */
uint32_t matmul_parts(const kernel_target *target, const matmul_problem *problem);

/* The views may have any strides. `result` has the axes [part, m, n], with the extent that
 * matmul_parts gave. False for lack of memory. */
bool matmul_launch(const kernel_target *target, const matmul_problem *problem, const view *a,
                   const view *b, const fused *result, launch *built);

#endif
