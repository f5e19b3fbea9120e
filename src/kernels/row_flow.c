#include "kernels/row_flow.h"

#include <string.h>

/* The axes of one coordinate, less those of extent 1, with a view's strides along them. */
typedef struct outline {
    uint32_t rank;
    uint32_t extent[KERNEL_MAX_AXES];
    uint32_t stride[KERNEL_MAX_AXES];
} outline;

static outline outline_of(const row_work *w, int coordinate, const view *v) {
    outline o = {0};
    for (int axis = 0; axis < w->work->rank; axis++) {
        if (w->coordinate_of[axis] == coordinate && w->work->extent[axis] > 1) {
            o.stride[o.rank] = v ? v->stride[axis] : 0;
            o.extent[o.rank++] = w->work->extent[axis];
        }
    }
    return o;
}

static bool same_outline(outline a, outline b) {
    return memcmp(&a, &b, sizeof a) == 0;
}

static bool has_extents(const fused *work, const reduce_problem *problem) {
    return work->rank == problem->rank &&
           memcmp(work->extent, problem->extent, (size_t)work->rank * sizeof *work->extent) == 0;
}

static row_work over_terms(const fused *work, const reduce_problem *problem) {
    row_work w = {work, .coordinates = 2};
    reduce_source_coordinates(problem, w.coordinate_of);
    return w;
}

static flow_stage reducing_stage(const row_stage *given) {
    flow_stage s = {STAGE_REDUCE,
                    given->problem,
                    over_terms(given->source, given->problem),
                    {given->work, .coordinates = 3, .row_coordinate = 2}};
    reduce_result_coordinates(given->problem, given->work->rank, s.result.coordinate_of);
    return s;
}

/* False if a later stage does not work on the rows of the first. */
static bool classify(flow_stage *s, const row_stage *given, const flow_stage *first) {
    const reduce_problem *shape = first->problem;
    if (given->problem) {
        *s = reducing_stage(given);
        return has_extents(given->source, shape) && given->problem->reduced == shape->reduced &&
               given->problem->merging == shape->merging;
    }
    if (has_extents(given->work, shape)) {
        *s = (flow_stage){STAGE_ELEMENTS, .result = over_terms(given->work, shape)};
        return true;
    }
    *s = (flow_stage){STAGE_ROW, .result = {given->work, .coordinates = 1}};
    return same_outline(outline_of(&s->result, 0, NULL), outline_of(&first->source, 0, NULL));
}

/* Which component of the writer's value for the same row an operand is, or -1. */
static int find_component(const row_work *reader, const view *operand, const flow_stage *writer) {
    const row_work *written = &writer->result;
    const view *output = &written->work->outputs[0];
    bool own = writer->kind != STAGE_ELEMENTS && output->type == YK_F32 &&
               same_outline(outline_of(reader, reader->row_coordinate, operand),
                            outline_of(written, written->row_coordinate, output));
    for (int axis = 0; axis < reader->work->rank; axis++) {
        own &= reader->coordinate_of[axis] == reader->row_coordinate ||
               reader->work->extent[axis] == 1 || operand->stride[axis] == 0;
    }
    bool reduces = writer->kind == STAGE_REDUCE;
    uint32_t stride = reduces ? outline_of(written, 1, output).stride[0] : 0;
    for (uint32_t c = 0; own && c < (reduces ? writer->problem->components : 1); c++) {
        if (operand->offset == output->offset + c * stride) {
            return (int)c;
        }
    }
    return -1;
}

static bool trace_operands(const row_flow *flow, row_work *reader) {
    for (int i = 0; reader->work && i < reader->work->expression.operand_count; i++) {
        const view *operand = &reader->work->operands[i];
        reader->origin[i] = -1;
        for (int s = 0; s < flow->count; s++) {
            if (flow->stages[s].result.work->outputs[0].storage == operand->storage) {
                reader->origin[i] = s;
                reader->component[i] = find_component(reader, operand, &flow->stages[s]);
            }
        }
        if (reader->origin[i] >= 0 && reader->component[i] < 0) {
            return false;
        }
    }
    return true;
}

bool row_flow_trace(row_flow *flow, const row_stage *stages, int count) {
    flow->rows = reduce_outputs(stages->problem);
    flow->length = reduce_terms(stages->problem);
    flow->stages[0] = reducing_stage(stages);
    for (flow->count = 0; flow->count < count; flow->count++) {
        const row_stage *given = &stages[flow->count];
        flow_stage *s = &flow->stages[flow->count];
        bool fits = flow->count == 0 ? has_extents(given->source, given->problem)
                                     : classify(s, given, &flow->stages[0]);
        if (!fits || given->work->expression.result_count != 1 ||
            !trace_operands(flow, &s->source) || !trace_operands(flow, &s->result)) {
            return false;
        }
    }
    return true;
}
