#include "kernels/attention.h"

#include "base/numbers.h"
#include "kernels/attention_matrix.h"
#include "kernels/generate.h"
#include "kernels/matrix.h"
#include "kernels/wide.h"

#include <string.h>

/* Heads whose workgroups start together on a GPU. */
#define BAND_HEADS 32

/* These repeat the shaders' own numbers. */
#define SHARED_ROWS 64
#define SHARED_TEAMS 16
#define LEAST_LANES 8
#define MOST_LANES 16
#define MOST_LANES_BYTES (26 * KIB)
#define WIDE_ROWS 16
#define WIDE_BYTES_PER_COLUMN 322

typedef enum variant_kind { VARIANT_SHARED, VARIANT_WIDE, VARIANT_MATRIX } variant_kind;
static const char *const shaders[] = {"attention_shared", "attention_wide", "attention_matrix"};

typedef struct variant {
    variant_kind kind;
    uint32_t group_size;
    uint32_t rows;         /* that a workgroup owns */
    uint32_t slabs;        /* workgroups that share them, by the result's columns */
    uint32_t lanes;        /* shared */
    uint32_t runs;         /* shared */
    uint32_t width;        /* wide: what its local memory has room for */
    attention_tiles tiles; /* matrix */
} variant;

/* The later ones take attention_shared on any device, with blocks of this many others. */
enum { SETTING_DEFAULT, SETTING_LEAST_LANES, SETTING_MOST_LANES };
static const char *const settings[] = {"default", "shared-32", "shared-64"};

const char *attention_setting(uint32_t number) {
    return number < COUNT_OF(settings) ? settings[number] : NULL;
}

static const int coordinate_of[] = {0, 1, 2, 3, 4};

bool attention_is_backward(attention_mode mode) {
    return mode >= ATTENTION_QUERIES_GRADIENT;
}

bool attention_owns_keys(attention_mode mode) {
    return mode == ATTENTION_KEYS_GRADIENT || mode == ATTENTION_VALUES_GRADIENT;
}

static uint32_t own_rows(const attention_problem *p) {
    return p->extent[attention_owns_keys(p->mode) ? ATTENTION_KEYS : ATTENTION_QUERIES];
}

static uint32_t other_rows(const attention_problem *p) {
    return p->extent[attention_owns_keys(p->mode) ? ATTENTION_QUERIES : ATTENTION_KEYS];
}

/* Of the sums that an own row gathers. */
static uint32_t summed_width(const attention_problem *p) {
    switch (p->mode) {
    case ATTENTION_ONLINE:
    case ATTENTION_SUMS:
    case ATTENTION_VALUES_GRADIENT:
        return p->value_width;
    case ATTENTION_QUERIES_GRADIENT:
        return p->key_width;
    case ATTENTION_KEYS_GRADIENT:
        return MAX(p->key_width, p->value_width);
    default:
        return 1;
    }
}

static bool holds_runs(const view *v, uint32_t run) {
    return v->stride[3] == 1 && (v->offset | v->stride[0] | v->stride[1] | v->stride[2]) % run == 0;
}

static bool has_whole_runs(const attention_problem *p, const view *operands, uint32_t run) {
    return (p->key_width | p->value_width) % run == 0 && holds_runs(&operands[ATTENTION_Q], run) &&
           holds_runs(&operands[ATTENTION_K], run) && holds_runs(&operands[ATTENTION_V], run) &&
           (!attention_is_backward(p->mode) || holds_runs(&operands[ATTENTION_D], run));
}

static variant choose_shared(const kernel_target *target, const attention_problem *p) {
    bool roomy = target->max_group_size >= SHARED_TEAMS * MOST_LANES &&
                 target->shared_bytes >= MOST_LANES_BYTES;
    uint8_t setting = target->settings[KNOB_ATTENTION];
    bool wants_most =
        setting == SETTING_DEFAULT ? target->style == KERNEL_SHARED : setting == SETTING_MOST_LANES;
    uint32_t lanes = roomy && wants_most ? MOST_LANES : LEAST_LANES;
    uint32_t block = 4 * lanes;
    uint32_t runs = summed_width(p) > block && target->family != FAMILY_INTEL ? 2 : 1;
    uint32_t columns = p->mode == ATTENTION_MASK_GRADIENT ? other_rows(p) : summed_width(p);
    return (variant){VARIANT_SHARED, SHARED_TEAMS * lanes,
                     SHARED_ROWS,    DIVIDE_UP(columns, runs * block),
                     lanes,          runs};
}

static variant choose(const kernel_target *target, const attention_problem *p,
                      const view *operands) {
    attention_tiles tiles;
    bool chunks = has_whole_runs(p, operands, MATRIX_CHUNK);
    if (attention_matrix_choose(target, p, operands, chunks, &tiles)) {
        return (variant){VARIANT_MATRIX, tiles.subgroups * target->matrix.subgroup_size,
                         tiles.subgroups * tiles.strip, tiles.slabs, .tiles = tiles};
    }
    uint32_t width = ROUND_UP(MAX(p->key_width, p->value_width), 64);
    bool is_common =
        p->mode != ATTENTION_SUMS && p->mode != ATTENTION_MASK_GRADIENT && p->statistics_parts <= 1;
    if (is_common && wide_suits(target) && target->settings[KNOB_ATTENTION] == SETTING_DEFAULT &&
        width * WIDE_BYTES_PER_COLUMN <= target->shared_bytes) {
        return (variant){VARIANT_WIDE, 1, WIDE_ROWS, 1, .width = width};
    }
    return choose_shared(target, p);
}

/* Of the shared variant, for one block of others: a trip for each column of its dot products, two
 * for each row and one for each lane, with an eighth more for the loops around those. */
static uint64_t block_trips(uint64_t dot_width, uint32_t lanes) {
    return (dot_width + 32 + 9 * (uint64_t)lanes) * 9 / 8;
}

/* A sixth of the limit is left for what comes before and after the blocks. */
static uint64_t count_parts(uint32_t max_loop_trips, uint64_t rows, uint64_t dot_width,
                            uint32_t lanes) {
    uint64_t blocks = max_loop_trips / 6 * UINT64_C(5) / block_trips(dot_width, lanes);
    return max_loop_trips == UINT32_MAX ? 1 : DIVIDE_UP(rows, MAX(blocks, 1) * 4 * lanes);
}

int64_t attention_forward_parts(uint32_t max_loop_trips, int64_t keys, int64_t key_width) {
    return (int64_t)count_parts(max_loop_trips, (uint64_t)keys, (uint64_t)key_width, LEAST_LANES);
}

static uint32_t dot_width(const attention_problem *p) {
    return p->key_width + (attention_is_backward(p->mode) ? p->value_width : 0);
}

double attention_work(const attention_problem *problem) {
    double pairs = 1;
    for (int axis = 0; axis < ATTENTION_AXES; axis++) {
        pairs *= problem->extent[axis];
    }
    uint32_t sums = summed_width(problem) * (problem->mode == ATTENTION_KEYS_GRADIENT ? 2 : 1);
    return pairs * (dot_width(problem) + sums);
}

uint32_t attention_parts(const kernel_target *target, const attention_problem *problem) {
    if (problem->mode < ATTENTION_SUMS || problem->mode == ATTENTION_MASK_GRADIENT) {
        return 1;
    }
    return (uint32_t)count_parts(target->max_loop_trips, other_rows(problem), dot_width(problem),
                                 choose_shared(target, problem).lanes);
}

typedef struct named_view {
    const char *name;
    const view *view;
} named_view;

/* Gives how many of the four-axis operands the mode reads. */
static int list_operands(const attention_problem *p, const view *operands, named_view *list) {
    int count = 0;
    list[count++] = (named_view){"q", &operands[ATTENTION_Q]};
    list[count++] = (named_view){"k", &operands[ATTENTION_K]};
    if (p->mode != ATTENTION_STATISTICS) {
        list[count++] = (named_view){"v", &operands[ATTENTION_V]};
    }
    if (attention_is_backward(p->mode)) {
        list[count++] = (named_view){"d", &operands[ATTENTION_D]};
        list[count++] = (named_view){"deltas", &operands[ATTENTION_DELTAS]};
    }
    if (p->mode >= ATTENTION_SUMS) {
        list[count++] = (named_view){"statistics", &operands[ATTENTION_SAVED]};
    }
    if (p->masked) {
        list[count++] = (named_view){"mask", &operands[ATTENTION_MASK]};
    }
    return count;
}

/* The offsets, and the strides between heads. */
static void add_heads(builder *b, const named_view *list, int count, bool aligned) {
    for (int i = 0; i < count; i++) {
        builder_input(b, list[i].name, list[i].view, aligned);
    }
    for (int i = 0; i < count; i++) {
        builder_stride(b, phrase_format("SAMPLE_%s", list[i].name).text, list[i].view->stride[0]);
        builder_stride(b, phrase_format("HEAD_%s", list[i].name).text, list[i].view->stride[1]);
    }
}

/* The strides within a head. The mask is last in the list, and its rows vary the most. */
static void add_rows(builder *b, const named_view *list, int count) {
    for (int i = count - 1; i >= 0; i--) {
        builder_stride(b, phrase_format("ROW_%s", list[i].name).text, list[i].view->stride[2]);
        builder_stride(b, phrase_format("COLUMN_%s", list[i].name).text, list[i].view->stride[3]);
    }
}

/* Defines how the shaders store the by-product, by ones and by fours. */
static void add_by_product(builder *b, const view *v) {
    phrase buffer = builder_bind(b, v->storage, true);
    const char *type = builder_type_suffix(b, v->type);
    text_add(&b->defines, "#define STORE_BESIDE(i, x) STORE_%s(%s, i, x)\n", type, buffer.text);
    text_add(&b->defines, "#define STORE4_BESIDE(i, v) STORE4_%s(%s, i, v.x, v.y, v.z, v.w)\n",
             type, buffer.text);
    builder_argument(b, "OFFSET_beside", v->offset);
    builder_stride(b, "SAMPLE_beside", v->stride[0]);
    builder_stride(b, "HEAD_beside", v->stride[1]);
}

static void add_float(builder *b, const char *name, float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    builder_argument(b, name, bits);
}

static void add_dropout(builder *b, const attention_problem *p, const view *operands) {
    const uint32_t *start = p->start;
    uint32_t row = start[ATTENTION_HEADS] * p->all_queries + start[ATTENTION_QUERIES];
    builder_argument(b, "FIRST_PLACE", row * p->all_keys + start[ATTENTION_KEYS]);
    builder_argument(b, "FIRST_SAMPLE", start[ATTENTION_SAMPLES]);
    builder_input(b, "key_low", &operands[ATTENTION_KEY_LOW], false);
    builder_input(b, "key_high", &operands[ATTENTION_KEY_HIGH], false);
}

static void add_work(builder *b, const attention_problem *p, const variant *v, uint32_t parts) {
    builder_switch(b, "MODE", (int)p->mode);
    builder_switch(b, "CAUSAL", p->causal);
    builder_switch(b, "MASKED", p->masked);
    builder_switch(b, "DROPS", p->dropout > 0);
    builder_argument(b, "SAMPLES", p->extent[ATTENTION_SAMPLES]);
    builder_argument(b, "HEADS", p->extent[ATTENTION_HEADS]);
    builder_argument(b, "QUERIES", p->extent[ATTENTION_QUERIES]);
    builder_argument(b, "KEYS", p->extent[ATTENTION_KEYS]);
    builder_argument(b, "DIAGONAL", p->start[ATTENTION_QUERIES] - p->start[ATTENTION_KEYS]);
    builder_stride(b, "PART_ROWS", parts > 1 ? DIVIDE_UP(other_rows(p), parts) : 0);
    builder_stride(b, "PARTS", parts);
    builder_stride(b, "SLABS", v->slabs);
    builder_constant(b, "BAND", p->causal && b->target->style == KERNEL_SHARED ? BAND_HEADS : 1);
    builder_constant(b, "HEAD_GROUP", MAX(p->head_group, 1));
    (p->head_group > 1 ? builder_argument : builder_constant)(
        b, "FIRST_HEAD", p->head_group > 1 ? p->start[ATTENTION_HEADS] : 0);
}

/* The matrix shader is compiled for each width of a head. */
static void add_widths(builder *b, const attention_problem *p, const variant *v) {
    bool fixed = v->kind == VARIANT_MATRIX;
    (fixed ? builder_constant : builder_argument)(b, "KEY_WIDTH", p->key_width);
    (fixed ? builder_constant : builder_argument)(b, "VALUE_WIDTH", p->value_width);
}

static void add_variant(builder *b, const variant *v, bool whole_runs) {
    builder_switch(b, "WHOLE_RUNS", whole_runs);
    builder_include(b, "attention");
    if (v->kind == VARIANT_MATRIX) {
        attention_matrix_add(b, &v->tiles);
        return;
    }
    builder_constant(b, "LANES", v->lanes);
    builder_constant(b, "RUNS", v->runs);
    builder_switch(b, "RUNS_COUNT", (int)v->runs);
    builder_constant(b, "MAX_WIDTH", v->width);
}

bool attention_launch(const kernel_target *target, const attention_problem *problem,
                      const view *operands, const fused *result, const view *by_product,
                      launch *built) {
    variant v = choose(target, problem, operands);
    bool only_statistics = problem->mode == ATTENTION_STATISTICS;
    uint32_t parts = only_statistics ? MAX(problem->statistics_parts, 1) : result->extent[0];
    bool vectors = v.kind == VARIANT_MATRIX && !only_statistics &&
                   generate_can_vectorize(result, coordinate_of, 5);
    uint32_t run = v.kind == VARIANT_MATRIX ? MATRIX_CHUNK : 4;
    bool whole_runs = v.kind != VARIANT_WIDE && has_whole_runs(problem, operands, run);
    named_view list[ATTENTION_OPERANDS];
    int count = list_operands(problem, operands, list);

    /* Arguments may run out, and what comes later costs a compilation for each value. So first
     * comes what differs between tiles, then between sequences, then between models. */
    builder b;
    builder_begin(&b, target);
    add_work(&b, problem, &v, parts);
    if (problem->dropout > 0) {
        add_dropout(&b, problem, operands);
    }
    builder_switch(&b, "FINISH_VECTORS", vectors);
    generate_finish(&b, result, coordinate_of, 5, vectors);
    builder_switch(&b, "BY_PRODUCT", by_product != NULL);
    builder_switch(&b, "BESIDE_VECTORS",
                   by_product && problem->value_width % 4 == 0 && holds_runs(by_product, 4));
    if (by_product) {
        add_by_product(&b, by_product);
    }
    add_heads(&b, list, count, whole_runs);
    if (problem->dropout > 0) {
        builder_argument(&b, "ALL_QUERIES", problem->all_queries);
        builder_argument(&b, "ALL_KEYS", problem->all_keys);
    }
    add_rows(&b, list, count);
    if (by_product) {
        builder_stride(&b, "ROW_beside", by_product->stride[2]);
        builder_stride(&b, "COLUMN_beside", by_product->stride[3]);
    }
    add_widths(&b, problem, &v);
    add_float(&b, "SCALE_BITS", problem->scale);
    add_float(&b, "DROPOUT_BITS", problem->dropout);
    add_variant(&b, &v, whole_runs);
    uint32_t groups = parts * problem->extent[ATTENTION_SAMPLES] *
                      problem->extent[ATTENTION_HEADS] * DIVIDE_UP(own_rows(problem), v.rows) *
                      v.slabs;
    bool done = builder_end(&b, shaders[v.kind], v.group_size, groups, built);
    built->name = "attention";
    return done;
}
