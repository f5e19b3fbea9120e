#include "kernels/pool.h"

#include "base/numbers.h"
#include "kernels/picture_elements.h"
#include "kernels/wide.h"

#define PATCH_SIZE 2048

enum { SAMPLE = 1, CHANNEL, ROW, COLUMN }; /* the result's axes */

static const uint32_t *operand_plane(pool_mode mode, const window *w) {
    return mode == POOL_GRADIENT ? w->output : w->input;
}

static void add_problem(builder *b, pool_mode mode, const window *w) {
    builder_switch(b, "MAXIMA", POOL_MAXIMA);
    builder_switch(b, "GRADIENT", POOL_GRADIENT);
    builder_switch(b, "MODE", (int)mode);
    window_define(b, w);
    builder_argument(b, "HEIGHT", operand_plane(mode, w)[0]);
    builder_argument(b, "PLANE_WIDTH", operand_plane(mode, w)[1]);
}

static void add_wide_operands(builder *b, pool_mode mode, const view *operands) {
    builder_input(b, "x", &operands[0], false);
    builder_argument(b, "X_SAMPLE", operands[0].stride[0]);
    builder_argument(b, "X_CHANNEL", operands[0].stride[1]);
    if (mode == POOL_GRADIENT) {
        builder_input(b, "winners", &operands[1], false);
        builder_argument(b, "WINNER_SAMPLE", operands[1].stride[0]);
        builder_argument(b, "WINNER_CHANNEL", operands[1].stride[1]);
    }
}

static bool end_wide(builder *b, const view *x, const uint32_t *plane, const fused *result,
                     launch *built) {
    static const int coordinate_of[] = {0, 1, 2, 3, 3};
    const uint32_t *extent = result->extent;
    uint32_t planes = extent[SAMPLE] * extent[CHANNEL];
    uint32_t columns = MIN(extent[COLUMN], PATCH_SIZE);
    uint32_t rows = MIN(extent[ROW], PATCH_SIZE / columns);
    uint32_t depth = DIVIDE_UP(4 * PATCH_SIZE, rows * columns);
    wide_input(b, "x", x);
    builder_argument(b, "X_EXTENT",
                     (extent[SAMPLE] - 1) * x->stride[0] + (extent[CHANNEL] - 1) * x->stride[1] +
                         plane[0] * plane[1]);
    builder_divisor(b, "CHANNELS", extent[CHANNEL]);
    builder_argument(b, "PLANES", planes);
    builder_argument(b, "ROWS", extent[ROW]);
    builder_argument(b, "COLUMNS", extent[COLUMN]);
    builder_constant(b, "PATCH_SIZE", PATCH_SIZE);
    builder_argument(b, "PATCH_PLANES", depth);
    builder_argument(b, "PATCH_ROWS", rows);
    builder_argument(b, "PATCH_COLUMNS", columns);
    wide_finish(b, "finish_run", result, coordinate_of, 4);
    uint32_t patches = DIVIDE_UP(extent[ROW], rows) * DIVIDE_UP(extent[COLUMN], columns);
    return builder_end(b, "pool_wide", 1, DIVIDE_UP(planes, depth) * patches, built);
}

bool pool_can_store_winners(const kernel_target *target) {
    return !wide_suits(target);
}

bool pool_launch(const kernel_target *target, pool_mode mode, const window *w, const view *operands,
                 const fused *result, const view *winners, launch *built) {
    bool wide = wide_suits(target);
    builder b;
    (wide ? wide_begin : builder_begin)(&b, target);
    add_problem(&b, mode, w);
    if (!wide) {
        return picture_elements_end(&b, "pool", operands, mode == POOL_GRADIENT ? 2 : 1, result,
                                    winners, built);
    }
    add_wide_operands(&b, mode, operands);
    return end_wide(&b, &operands[0], operand_plane(mode, w), result, built);
}
