/* Matrix multiplication: a [batch..., m, k] times b [batch..., k, n]. */
#ifndef YOKE_KERNELS_MATMUL_H
#define YOKE_KERNELS_MATMUL_H

#include "kernels/fused.h"

#define MATMUL_MAX_BATCH_RANK 3

typedef struct matmul_problem {
    uint32_t m;
    uint32_t n;
    uint32_t k;
    int batch_rank;
    uint32_t batch[MATMUL_MAX_BATCH_RANK];
    uint32_t roundable; /* a bit for a and one for b; see product_operand */
} matmul_problem;

uint32_t matmul_batches(const matmul_problem *problem);

/* Into how many parts the sum is split, to fill the device or to stay within its loop limit. The
 * caller adds them up. Only that limit makes the parts together exceed max_buffer_bytes. */
uint32_t matmul_parts(const kernel_target *target, const matmul_problem *problem);

/* The views may have any strides. `result` has the axes [part, batch..., m, n], with the extent
 * that matmul_parts gave. False for lack of memory. */
bool matmul_launch(const kernel_target *target, const matmul_problem *problem, const view *a,
                   const view *b, const fused *result, launch *built);

#endif
