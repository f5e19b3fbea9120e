/* Picking elements by index, and adding gradients back where they were picked. */
#ifndef YOKE_KERNELS_GATHER_H
#define YOKE_KERNELS_GATHER_H

#include "kernels/fused.h"

/* A source [outer, rows, inner] and picked elements [outer, picks, inner]. With `whole_rows`, both
 * lack the outer axis, and the indices are [picks]; else they have the picked elements' shape,
 * and may be broadcast by strides of 0. */
typedef struct gather_problem {
    bool scatters; /* from the picked elements to the source */
    bool whole_rows;
    uint32_t outer;
    uint32_t rows;
    uint32_t picks;
    uint32_t inner;
    uint32_t
        first_row; /* the index of row 0. Others than these rows' pick zero, and add nothing. */
} gather_problem;

/* For whole rows, a workgroup of the scatter owns a block of the source that has this size. */
#define GATHER_BLOCK_ROWS 16
#define GATHER_BLOCK_COLUMNS 64

/* As matmul_parts. */
uint32_t gather_parts(const kernel_target *target, const gather_problem *problem);

/* `result` has a part axis, then its tensor's. False for lack of memory. */
bool gather_launch(const kernel_target *target, const gather_problem *problem, const view *values,
                   const view *indices, const fused *result, launch *built);

#endif
