#include "kernels/pool.h"

#include "base/numbers.h"
#include "kernels/generate.h"
#include "kernels/map.h"

bool pool_launch(const kernel_target *target, pool_mode mode, const window *w, const view *operands,
                 const fused *result, launch *built) {
    static const int coordinate_of[] = {0, 1, 2, 3, 4};
    const uint32_t *operand_plane = mode == POOL_GRADIENT ? w->output : w->input;
    uint32_t count = (uint32_t)fused_elements(result);
    uint32_t group_size = map_group_size(target);

    builder b;
    builder_begin(&b, target);
    builder_switch(&b, "MAXIMA", POOL_MAXIMA);
    builder_switch(&b, "GRADIENT", POOL_GRADIENT);
    builder_switch(&b, "MODE", (int)mode);
    builder_constant(&b, "SIZE", w->size[0]);
    builder_constant(&b, "STRIDE", w->stride[0]);
    builder_constant(&b, "PADDING", w->padding[0]);
    builder_constant(&b, "DILATION", w->dilation[0]);
    builder_argument(&b, "COUNT", count);
    builder_argument(&b, "HEIGHT", operand_plane[0]);
    builder_argument(&b, "WIDTH", operand_plane[1]);
    builder_divisor(&b, "CHANNELS", result->extent[2]);
    builder_divisor(&b, "ROWS", result->extent[3]);
    builder_divisor(&b, "COLUMNS", result->extent[4]);
    builder_input(&b, "x", &operands[0], false);
    builder_argument(&b, "X_SAMPLE", operands[0].stride[0]);
    builder_argument(&b, "X_CHANNEL", operands[0].stride[1]);
    if (mode == POOL_GRADIENT) {
        builder_input(&b, "winners", &operands[1], false);
        builder_argument(&b, "WINNER_SAMPLE", operands[1].stride[0]);
        builder_argument(&b, "WINNER_CHANNEL", operands[1].stride[1]);
    }
    generate_finish(&b, result, coordinate_of, 5, false);
    return builder_end(&b, "pool", group_size, DIVIDE_UP(count, group_size), built);
}
