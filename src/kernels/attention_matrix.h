/* Attention with cooperative matrices, for 16-bit operands:
 * shaders/attention/attention_matrix.kernel. */
#ifndef YOKE_KERNELS_ATTENTION_MATRIX_H
#define YOKE_KERNELS_ATTENTION_MATRIX_H

#include "kernels/attention.h"
#include "kernels/builder.h"

typedef struct attention_tiles {
    uint32_t subgroups; /* of a workgroup */
    uint32_t strip;     /* the rows that a subgroup owns */
    uint32_t block;     /* other rows at a time */
    uint32_t buffers;   /* for blocks in shared memory: 1 or 2 */
    uint32_t held;      /* how many operands of the own rows stay in registers: 1 or 2 */
    uint32_t slabs;     /* workgroups that share the own rows, by the result's columns */
    uint32_t slab_width;
    bool turns;           /* the second product's operands are transposed on their way in */
    bool tries_registers; /* to make operands of the weights without shared memory */
} attention_tiles;

/* False if this work is not for the target's matrices. `whole_runs` says that the operands come in
 * aligned chunks. */
bool attention_matrix_choose(const kernel_target *target, const attention_problem *problem,
                             const view *operands, bool whole_runs, attention_tiles *tiles);

/* Defines the tiles and the matrices. The source must already include attention.kernel. */
void attention_matrix_add(builder *b, const attention_tiles *tiles);

/* As knob_setting, for KNOB_MATRIX_ATTENTION. */
const char *attention_matrix_setting(uint32_t number);

#endif
