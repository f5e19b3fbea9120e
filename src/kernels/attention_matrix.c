#include "kernels/attention_matrix.h"

#include "base/numbers.h"
#include "kernels/matrix.h"

/* A subgroup keeps its rows' operands and sums in registers, which have room for no more. */
#define MAX_WIDTH 128
#define OWN_ROWS 64
#define SLAB_MATRICES 4 /* of each of the two sums of the keys' gradient */

/* The other rows at a time, in matrices. Backward holds two scores for each. */
static const struct {
    const char *name;
    uint32_t forward;
    uint32_t backward;
} settings[] = {{"default", 4, 2}, [MATRIX_OFF] = {"off"}, {"narrow", 2, 2}, {"wide", 4, 4}};

const char *attention_matrix_setting(uint32_t row) {
    return row < COUNT_OF(settings) ? settings[row].name : NULL;
}

static bool suits(const kernel_target *target, const attention_problem *p, const view *operands) {
    yk_dtype type = target->matrix.type;
    return matrix_is_used(target, KNOB_MATRIX_ATTENTION) && p->mode != ATTENTION_MASK_GRADIENT &&
           MAX(p->key_width, p->value_width) <= MAX_WIDTH && operands[ATTENTION_Q].type == type &&
           operands[ATTENTION_K].type == type &&
           (p->mode == ATTENTION_PEAKS || operands[ATTENTION_V].type == type) &&
           (!attention_is_backward(p->mode) || operands[ATTENTION_D].type == type);
}

static bool fits(const kernel_target *target, attention_mode mode, const attention_tiles *t) {
    uint32_t others = 2 * matrix_tile_bytes(t->block, t->slabs * t->slab_width);
    uint32_t dots = matrix_tile_bytes(t->subgroups * target->matrix.m, 2 * t->block);
    uint32_t statistics = t->block * MATRIX_CHUNK_BYTES;
    return t->subgroups * target->matrix.subgroup_size <= target->max_group_size &&
           others + dots * (attention_is_backward(mode) ? 2 : 1) + statistics <=
               target->shared_bytes;
}

bool attention_matrix_choose(const kernel_target *target, const attention_problem *problem,
                             const view *operands, attention_tiles *tiles) {
    if (!suits(target, problem, operands)) {
        return false;
    }
    const matrix_unit *unit = &target->matrix;
    uint32_t width = MAX(problem->key_width, problem->value_width);
    uint32_t setting = target->settings[KNOB_MATRIX_ATTENTION];
    uint32_t wanted = attention_is_backward(problem->mode) ? settings[setting].backward
                                                           : settings[setting].forward;
    tiles->lanes = MAX(unit->subgroup_size / unit->m, 2);
    uint32_t side = MAX(unit->n, unit->k);
    tiles->slabs =
        problem->mode == ATTENTION_KEYS_GRADIENT ? DIVIDE_UP(width, SLAB_MATRICES * side) : 1;
    tiles->slab_width = ROUND_UP(DIVIDE_UP(width, tiles->slabs), side);

    /* A line of scores must have room for its weights and a matrix of factors. */
    uint32_t least = MAX(MAX(2 * unit->n, unit->k), MAX(unit->m, tiles->lanes * MATRIX_CHUNK));
    tiles->subgroups = MIN(DIVIDE_UP(OWN_ROWS, unit->m), MATRIX_MAX_SUBGROUPS);
    for (; tiles->subgroups > 0; tiles->subgroups /= 2) {
        for (tiles->block = MAX(wanted * unit->n, least); tiles->block >= least;
             tiles->block /= 2) {
            if (fits(target, problem->mode, tiles)) {
                return true;
            }
        }
    }
    return false;
}

void attention_matrix_add(builder *b, const attention_tiles *tiles) {
    builder_constant(b, "LANES", tiles->lanes);
    builder_constant(b, "BLOCK", tiles->block);
    builder_constant(b, "WIDTH", tiles->slabs * tiles->slab_width);
    builder_constant(b, "SLAB_WIDTH", tiles->slab_width);
    matrix_add(b);
}
