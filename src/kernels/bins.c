#include "kernels/bins.h"

#include "base/numbers.h"
#include "kernels/lines.h"

/* Where whole rows share their indices, one search serves this many results. */
#define SHARING_COLUMNS 4

static void add_choices(builder *b, const bins_problem *problem) {
    builder_switch(b, "FLOAT_SUM", BIN_FLOAT_SUM);
    builder_switch(b, "INTEGER_SUM", BIN_INTEGER_SUM);
    builder_switch(b, "KIND", (int)problem->kind);
    builder_switch(b, "BLOCKS", BIN_BLOCKS);
    builder_switch(b, "INTERIOR", BIN_INTERIOR);
    builder_switch(b, "EDGES", BIN_EDGES);
    builder_switch(b, "STAGE", (int)problem->stage);
}

bool bins_launch(const kernel_target *target, const bins_problem *problem,
                 const view operands[BINS_OPERANDS], const fused *result, launch *built) {
    bool shares = operands[BINS_INDICES].stride[2] == 0 && problem->inner >= SHARING_COLUMNS;
    uint32_t columns = shares ? SHARING_COLUMNS : 1;
    builder b;
    builder_begin(&b, target);
    add_choices(&b, problem);
    lines_add_operand(&b, "values", &operands[BINS_VALUES]);
    lines_add_operand(&b, "indices", &operands[BINS_INDICES]);
    lines_add_operand(&b, "order", &operands[BINS_ORDER]);
    builder_constant(&b, "COLUMNS", columns);
    builder_argument(&b, "LENGTH", problem->length);
    builder_argument(&b, "INNER", problem->inner);
    builder_argument(&b, "BLOCK", problem->block);
    builder_argument(&b, "FIRST_PICK", problem->first_pick);
    builder_argument(&b, "END_PICK", problem->first_pick + problem->picks);
    builder_argument(&b, "FIRST_ROW", problem->first_row);
    const uint32_t grid[] = {problem->outer, problem->rows, DIVIDE_UP(problem->inner, columns)};
    return lines_end(&b, "bins", grid, result, built);
}
