#include "kernels/attention_matrix.h"

#include "base/numbers.h"
#include "kernels/matrix.h"

/* A subgroup keeps its rows' operands and sums in registers, which have room for no more. */
#define MAX_WIDTH 128

/* The shader folds the scale into its exponents, and hides a score by a huge one. */
#define LEAST_SCALE 0x1p-24F
#define MOST_SCALE 0x1p7F

/* The elements of an operand whose numbers bf16 holds exactly, which comparing layouts needs. */
#define MOST_NUMBERED 256

/* What a kernel would like: the matrices in a subgroup's strip and in a block, the subgroups and
 * the buffers. It gets less where registers or shared memory run out. */
typedef struct wish {
    uint8_t strip, block, subgroups, buffers;
} wish;

typedef struct wishes {
    wish forward, queries, keys;
} wishes;

/* On AMD's cards, one buffer leaves room for more workgroups. Intel's matrices have eight rows. */
static const wishes usual[] = {
    [FAMILY_OTHER] = {{2, 2, 4, 2}, {2, 2, 4, 2}, {1, 2, 4, 2}},
    [FAMILY_AMD] = {{1, 4, 4, 1}, {1, 4, 4, 1}, {1, 4, 4, 1}},
    [FAMILY_INTEL] = {{2, 2, 8, 2}, {2, 2, 8, 2}, {1, 2, 8, 2}},
    [FAMILY_NVIDIA] = {{2, 2, 4, 2}, {2, 2, 4, 2}, {1, 2, 4, 2}},
};

/* How the weights and the other rows reach the second product. */
typedef enum route { ROUTE_OF_FAMILY, ROUTE_STAGED, ROUTE_TURNED } route;

/* A setting without a wish has the usual ones. */
typedef struct setting {
    const char *name;
    wish wish;
    route route;
} setting;

static const setting settings[] = {
    {"default"},
    [MATRIX_OFF] = {"off"},
    {"narrow", {1, 2, 4, 2}},
    {"wide", {1, 4, 4, 2}},
    {"staged", .route = ROUTE_STAGED},
    {"turned", .route = ROUTE_TURNED},
    {"broad", {1, 4, 8, 1}},
    {"tall", {2, 2, 8, 2}},
};

const char *attention_matrix_setting(uint32_t number) {
    return number < COUNT_OF(settings) ? settings[number].name : NULL;
}

static bool suits(const kernel_target *target, const attention_problem *p, const view *operands) {
    yk_dtype type = target->matrix.type;
    return matrix_is_used(target, KNOB_MATRIX_ATTENTION) && p->mode != ATTENTION_MASK_GRADIENT &&
           MAX(p->key_width, p->value_width) <= MAX_WIDTH &&
           (p->masked || (p->scale >= LEAST_SCALE && p->scale <= MOST_SCALE)) &&
           operands[ATTENTION_Q].type == type && operands[ATTENTION_K].type == type &&
           (p->mode == ATTENTION_STATISTICS || operands[ATTENTION_V].type == type) &&
           (!attention_is_backward(p->mode) || operands[ATTENTION_D].type == type);
}

static bool has_slopes(const attention_problem *p) {
    return p->mode == ATTENTION_QUERIES_GRADIENT || p->mode == ATTENTION_KEYS_GRADIENT;
}

static bool has_weights(const attention_problem *p) {
    return p->mode != ATTENTION_STATISTICS && p->mode != ATTENTION_QUERIES_GRADIENT;
}

static uint32_t least_block(const matrix_unit *unit) {
    return MAX(unit->n, unit->k);
}

static uint32_t padded_width(const attention_tiles *t) {
    return t->slabs * t->slab_width;
}

/* The scores that pass through shared memory at once. Where that is only a fallback, they are few.
 */
static uint32_t window_width(const matrix_unit *unit, const attention_tiles *t) {
    return t->tries_registers ? least_block(unit) : t->block;
}

static void cut_slabs(const matrix_unit *unit, const attention_problem *p, uint32_t slabs,
                      attention_tiles *t) {
    uint32_t width = MAX(p->key_width, p->value_width);
    t->slab_width = ROUND_UP(DIVIDE_UP(width, slabs), least_block(unit));
    t->slabs = DIVIDE_UP(width, t->slab_width);
}

/* The registers for what an invocation keeps through a block. The rest is left to addresses and to
 * the operands in use. */
static uint32_t register_room(const kernel_target *target) {
    return target->family == FAMILY_INTEL ? 96 : target->family == FAMILY_AMD ? 184 : 240;
}

/* What an invocation keeps through a block. AMD's cards hold each operand twice. */
static uint32_t count_registers(const kernel_target *target, const attention_problem *p,
                                const attention_tiles *t) {
    const matrix_unit *unit = &target->matrix;
    bool amd = target->family == FAMILY_AMD;
    uint32_t own = t->held * padded_width(t) / (amd ? 1 : 2);
    uint32_t sums = (has_slopes(p) + has_weights(p)) * t->slab_width;
    uint32_t scores = (1 + has_slopes(p)) * t->block;
    uint32_t notes = attention_owns_keys(p->mode) ? 0 : 2 * unit->n;
    uint32_t fetched = t->block * padded_width(t) / t->subgroups;
    return (t->strip * (own + sums + scores + notes) + fetched) / unit->subgroup_size;
}

static bool fits_workgroup(const kernel_target *target, const attention_problem *p,
                           const attention_tiles *t) {
    const matrix_unit *unit = &target->matrix;
    uint32_t rows = t->subgroups * t->strip;
    uint32_t own = matrix_tile_bytes(rows, padded_width(t));
    uint32_t plain = has_slopes(p) || (has_weights(p) && !t->turns) ? 2 : 1;
    uint32_t turned = t->turns ? has_slopes(p) + has_weights(p) : 0;
    uint32_t buffer = plain * matrix_tile_bytes(t->block, padded_width(t)) +
                      turned * matrix_tile_bytes(padded_width(t), t->block);
    uint32_t tiles = (has_slopes(p) && t->held == 1 ? own : 0) + MAX(own, t->buffers * buffer);
    uint32_t lines = (unit->n / 4 + 1) * MATRIX_CHUNK_BYTES;
    uint32_t windows = (window_width(unit, t) + MATRIX_CHUNK) * sizeof(uint16_t);
    uint32_t notes = 3 * (attention_owns_keys(p->mode) ? t->buffers * t->block : rows);
    uint32_t floats = notes + MAX(unit->m, unit->n);
    return t->subgroups * unit->subgroup_size <= target->max_group_size &&
           tiles + t->subgroups * unit->m * (lines + windows) + floats * sizeof(float) <=
               target->shared_bytes;
}

/* Each gives up what costs least next, and is false if nothing is left. */
static bool spare_registers(const matrix_unit *unit, attention_tiles *t) {
    bool short_block = t->block <= 2 * least_block(unit);
    if (short_block && t->strip > unit->m) {
        t->strip /= 2;
    } else if (short_block && t->held > 1 && padded_width(t) > MAX_WIDTH / 2) {
        t->held = 1;
    } else if (t->block > least_block(unit)) {
        t->block /= 2;
    } else {
        return false;
    }
    return true;
}

static bool spare_workgroup(const matrix_unit *unit, attention_tiles *t) {
    if (t->buffers > 1) {
        t->buffers = 1;
    } else if (t->block > least_block(unit)) {
        t->block /= 2;
    } else if (t->strip > unit->m) {
        t->strip /= 2;
    } else if (t->subgroups > 1) {
        t->subgroups /= 2;
    } else {
        return false;
    }
    return true;
}

static attention_tiles wished_tiles(const kernel_target *target, const attention_problem *p) {
    const matrix_unit *unit = &target->matrix;
    const setting *s = &settings[target->settings[KNOB_MATRIX_ATTENTION]];
    const wishes *all = &usual[target->family];
    wish w = attention_owns_keys(p->mode) ? all->keys : has_slopes(p) ? all->queries : all->forward;
    w = s->wish.strip ? s->wish : w;
    bool turns = s->route == ROUTE_TURNED || target->family == FAMILY_AMD;
    bool may_be_alike = unit->n == unit->k && unit->m * unit->k <= MOST_NUMBERED &&
                        target->family != FAMILY_AMD && target->family != FAMILY_INTEL;
    attention_tiles t = {w.subgroups,
                         w.strip * unit->m,
                         w.block * least_block(unit),
                         w.buffers,
                         .held = 1 + has_slopes(p),
                         .turns = turns,
                         .tries_registers = may_be_alike && s->route == ROUTE_OF_FAMILY};
    cut_slabs(unit, p, 1, &t);
    return t;
}

bool attention_matrix_choose(const kernel_target *target, const attention_problem *problem,
                             const view *operands, bool whole_runs, attention_tiles *tiles) {
    if (!suits(target, problem, operands)) {
        return false;
    }
    *tiles = wished_tiles(target, problem);
    uint32_t room = register_room(target);
    bool crowded = problem->masked || problem->dropout > 0 || !whole_runs;
    uint32_t wanted = crowded ? room - room / 5 : room;
    for (bool spared = true; spared && count_registers(target, problem, tiles) > wanted;) {
        spared = spare_registers(&target->matrix, tiles);
    }
    /* Each slab computes all the scores, so this comes last. */
    if (count_registers(target, problem, tiles) > room) {
        cut_slabs(&target->matrix, problem, 2, tiles);
    }
    while (!fits_workgroup(target, problem, tiles)) {
        if (!spare_workgroup(&target->matrix, tiles)) {
            return false;
        }
    }
    return true;
}

void attention_matrix_add(builder *b, const attention_tiles *tiles) {
    const matrix_unit *unit = &b->target->matrix;
    builder_constant(b, "STRIP_MATRICES", tiles->strip / unit->m);
    builder_constant(b, "BLOCK", tiles->block);
    builder_constant(b, "BUFFERS", tiles->buffers);
    builder_constant(b, "WINDOW", window_width(unit, tiles));
    builder_constant(b, "WIDTH", padded_width(tiles));
    builder_constant(b, "SLAB_WIDTH", tiles->slab_width);
    builder_switch(b, "HELD", (int)tiles->held);
    builder_switch(b, "TURNS", tiles->turns);
    builder_switch(b, "TRIES_REGISTERS", tiles->tries_registers);
    builder_switch(b, "IN_LOCKSTEP", b->target->max_loop_trips != UINT32_MAX); /* only lavapipe */
    matrix_add(b);
    builder_include(b, "attention_tiles");
}
