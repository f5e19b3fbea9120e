#include "kernels/gather.h"

#include "base/numbers.h"
#include "kernels/generate.h"
#include "kernels/map.h"

/* The picks of one part, which one invocation may have to walk. */
static uint32_t chunk_of(const kernel_target *target) {
    return MIN(target->max_loop_trips / 4, UINT32_C(1) << 20);
}

uint32_t gather_parts(const kernel_target *target, const gather_problem *problem) {
    return problem->scatters ? DIVIDE_UP(problem->picks, chunk_of(target)) : 1;
}

static void add_operand(builder *b, const char *name, const view *v, int first_axis, int rank) {
    builder_input(b, name, v, false);
    for (int axis = 0; axis < 3; axis++) {
        bool present = axis >= first_axis && axis < first_axis + rank;
        builder_argument(b, phrase_format("STRIDE%d_%s", axis, name).text,
                         present ? v->stride[axis - first_axis] : 0);
    }
}

bool gather_launch(const kernel_target *target, const gather_problem *problem, const view *values,
                   const view *indices, const fused *result, launch *built) {
    static const int coordinate_of[2][4] = {{0, 1, 2, 3}, {0, 2, 3}};
    bool rows = problem->whole_rows;
    builder b;
    builder_begin(&b, target);
    add_operand(&b, "values", values, rows, rows ? 2 : 3);
    add_operand(&b, "indices", indices, rows, rows ? 1 : 3);
    builder_argument(&b, "FIRST_ROW", problem->first_row);
    builder_argument(&b, "ROWS", problem->rows);
    builder_argument(&b, "PICKS", problem->picks);
    builder_constant(&b, "CHUNK", chunk_of(target));
    builder_divisor(&b, "INNER", problem->inner);
    uint32_t parts = gather_parts(target, problem);

    if (problem->scatters && rows) {
        uint32_t across = DIVIDE_UP(problem->inner, GATHER_BLOCK_COLUMNS);
        uint32_t down = DIVIDE_UP(problem->rows, GATHER_BLOCK_ROWS);
        builder_constant(&b, "BLOCK_ROWS", GATHER_BLOCK_ROWS);
        builder_divisor(&b, "ACROSS", across);
        builder_divisor(&b, "DOWN", down);
        generate_finish(&b, result, coordinate_of[rows], 4, false);
        return builder_end(&b, "scatter_rows", GATHER_BLOCK_COLUMNS, parts * down * across, built);
    }
    uint32_t middle = problem->scatters ? problem->rows : problem->picks;
    uint32_t count = parts * problem->outer * middle * problem->inner;
    uint32_t group_size = map_group_size(target);
    builder_switch(&b, "SCATTER", problem->scatters);
    builder_argument(&b, "COUNT", count);
    builder_divisor(&b, "MIDDLE", middle);
    builder_divisor(&b, "OUTER", problem->outer);
    generate_finish(&b, result, coordinate_of[rows], 4, false);
    return builder_end(&b, "gather", group_size, DIVIDE_UP(count, group_size), built);
}
