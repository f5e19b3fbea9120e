#include "kernels/lines.h"

#include "base/numbers.h"
#include "kernels/generate.h"
#include "kernels/map.h"

void lines_add_operand(builder *b, const char *name, const view *operand) {
    builder_input(b, name, operand, false);
    for (int axis = 0; axis < 3; axis++) {
        builder_argument(b, phrase_format("STRIDE%d_%s", axis, name).text, operand->stride[axis]);
    }
}

bool lines_end(builder *b, const char *shader, const uint32_t grid[3], const fused *result,
               launch *built) {
    static const int coordinate_of[] = {0, 1, 2, 3};
    uint32_t count = grid[0] * grid[1] * grid[2];
    uint32_t group_size = map_group_size(b->target);
    builder_argument(b, "COUNT", count);
    builder_divisor(b, "MIDDLE", grid[1]);
    builder_divisor(b, "ACROSS", grid[2]);
    builder_include(b, "lines");
    generate_finish(b, result, coordinate_of, 4, false);
    return builder_end(b, shader, group_size, DIVIDE_UP(count, group_size), built);
}
