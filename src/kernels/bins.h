/* Combining the values that have equal indices, once those indices are sorted.
 * shaders/indexing/bins.kernel describes the method. */
#ifndef YOKE_KERNELS_BINS_H
#define YOKE_KERNELS_BINS_H

#include "kernels/fused.h"

/* A row without values gets 0 from a sum, and the lowest i32 from a maximum. */
typedef enum bin_kind {
    BIN_FLOAT_SUM,
    BIN_INTEGER_SUM, /* wraps round */
    BIN_INTEGER_MAX,
} bin_kind;

typedef enum bin_stage { BIN_BLOCKS, BIN_INTERIOR, BIN_EDGES } bin_stage;

/* The indices and their order are [outer, length, inner], the values are [outer, picks, inner], and
 * the result is [outer, rows, inner]. The last two may be tiles along their middle axes. */
typedef struct bins_problem {
    bin_kind kind;
    bin_stage stage;
    uint32_t outer;
    uint32_t length;
    uint32_t inner;
    uint32_t block; /* a power of two */
    uint32_t first_pick;
    uint32_t picks;
    uint32_t first_row;
    uint32_t rows;
} bins_problem;

enum { BINS_VALUES, BINS_INDICES, BINS_ORDER, BINS_OPERANDS };

/* `result` has a part axis, then its tensor's. False for lack of memory. */
bool bins_launch(const kernel_target *target, const bins_problem *problem,
                 const view operands[BINS_OPERANDS], const fused *result, launch *built);

#endif
