/* How values pass between the stages of a kernel of rows.h. */
#ifndef YOKE_KERNELS_ROW_FLOW_H
#define YOKE_KERNELS_ROW_FLOW_H

#include "kernels/rows.h"

typedef enum stage_kind {
    STAGE_REDUCE,
    STAGE_ROW,      /* one element for each row */
    STAGE_ELEMENTS, /* one for each term */
} stage_kind;

/* Fused work of a stage, as generate.h sees it. The coordinates are the row and the term; for a
 * reduction's result the part, the component and the row; and for a STAGE_ROW the row alone. */
typedef struct row_work {
    const fused *work; /* NULL if the stage has none */
    int coordinate_of[KERNEL_MAX_AXES];
    int coordinates;
    int row_coordinate;
    /* For each operand, the earlier stage that computes it, or -1; and which component it is. */
    int origin[EXPRESSION_MAX_OPERANDS];
    int component[EXPRESSION_MAX_OPERANDS];
} row_work;

typedef struct flow_stage {
    stage_kind kind;
    const reduce_problem *problem;
    row_work source;
    row_work result;
} flow_stage;

typedef struct row_flow {
    uint32_t rows;
    uint32_t length;
    int count;
    flow_stage stages[ROWS_MAX_STAGES];
} row_flow;

/* False if a stage has another shape, or needs more of an earlier one than its own row's value. */
bool row_flow_trace(row_flow *flow, const row_stage *stages, int count);

#endif
