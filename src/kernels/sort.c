#include "kernels/sort.h"

#include "base/numbers.h"
#include "kernels/lines.h"

bool sort_launch(const kernel_target *target, const sort_problem *problem, const view *keys,
                 const view *order, const fused *result, launch *built) {
    builder b;
    builder_begin(&b, target);
    lines_add_operand(&b, "keys", keys);
    builder_switch(&b, "MERGES", problem->width > 0);
    builder_constant(&b, "FIRST_WIDTH", SORT_FIRST_WIDTH);
    builder_argument(&b, "LENGTH", problem->length);
    if (problem->width > 0) {
        lines_add_operand(&b, "order", order);
        builder_argument(&b, "WIDTH", problem->width);
    }
    const uint32_t grid[] = {problem->outer, DIVIDE_UP(problem->length, SORT_FIRST_WIDTH),
                             problem->inner};
    return lines_end(&b, "sort", grid, result, built);
}
