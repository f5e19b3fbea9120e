#include "kernels/rows.h"

#include "base/numbers.h"
#include "kernels/generate.h"
#include "kernels/row_flow.h"
#include "kernels/wide.h"

#include <string.h>

/* What an invocation of a GPU holds in registers: of so many operands, so many terms each. */
#define MAX_HELD 2
#define USUAL_TERMS 16
#define MAX_TERMS 32

/* Rows that lie across memory are stored one at a time, so they must be few, as channels are. */
#define MAX_ROWS_ACROSS 16384

#define WIDE_BLOCK 2048 /* terms that pass through the stages together, in the first cache */

bool rows_can_begin(const kernel_target *target, const reduce_problem *problem) {
    uint32_t length = reduce_terms(problem);
    if (target->style == KERNEL_SHARED && !reduce_is_inner(problem)) {
        return reduce_outputs(problem) <= MAX_ROWS_ACROSS;
    }
    if (problem->merging || !reduce_is_inner(problem) || length < 2) {
        return false;
    }
    return wide_suits(target) ||
           (target->style == KERNEL_SHARED && length <= MAX_TERMS * reduce_group_size(target));
}

static bool end(builder *b, const char *shader, uint32_t group_size, uint32_t group_count,
                launch *built) {
    /* Arguments that became constants would cost a compilation for each layer. */
    b->refused |= b->argument_count == KERNEL_MAX_ARGUMENTS;
    return builder_end(b, shader, group_size, group_count, built);
}

/* Defines STAGES, as a call of one of the shader's macros for each. Gives a bit for each kind of
 * reduction among them. */
static uint32_t list_stages(builder *b, const row_flow *flow) {
    static const char *const macros[] = {"REDUCE_ROW", "MAP_ROW", "MAP_ELEMENTS"};
    b->frugal = true;
    uint32_t kinds = 0;
    text_add(&b->defines, "#define STAGES");
    for (int i = 0; i < flow->count; i++) {
        const flow_stage *s = &flow->stages[i];
        text_add(&b->defines, " %s(%d, result%d", macros[s->kind], i, i);
        if (s->problem) {
            kinds |= 1U << s->problem->kind;
            text_add(&b->defines, ", source%d, %du, %uu", i, (int)s->problem->kind,
                     s->problem->components);
        }
        text_add(&b->defines, ")");
    }
    text_add(&b->defines, "\n");
    return kinds;
}

static void add_stages(builder *b, const row_flow *flow) {
    builder_argument(b, "ROWS", flow->rows);
    builder_argument(b, "LENGTH", flow->length);
    reduce_include_kinds(b, list_stages(b, flow));
}

static void add_registers(builder *b, const row_flow *flow) {
    text_add(&b->defines, "#define STAGE_COUNT %d\n", flow->count);
    builder_include(b, "row_registers");
}

/* The stages pass their values through memory, which is in the cache. */
static bool launch_wide(const kernel_target *target, const row_flow *flow, launch *built) {
    uint32_t slots = MIN(DIVIDE_UP(WIDE_BLOCK, flow->length), WIDE_RUN);
    uint32_t blocks = DIVIDE_UP(WIDE_MIN_WORK, slots * flow->length);
    builder b;
    wide_begin(&b, target);
    add_stages(&b, flow);
    builder_argument(&b, "SLOTS", slots);
    builder_argument(&b, "GROUP_ROWS", slots * blocks);
    builder_include(&b, "reduce_runs");
    for (int i = 0; i < flow->count; i++) {
        const row_work *source = &flow->stages[i].source;
        const row_work *result = &flow->stages[i].result;
        if (source->work) {
            wide_evaluate(&b, phrase_format("source%d", i).text, source->work,
                          source->coordinate_of, source->coordinates);
        }
        wide_finish(&b, phrase_format("result%d", i).text, result->work, result->coordinate_of,
                    result->coordinates);
    }
    return end(&b, "rows_wide", 1, DIVIDE_UP(flow->rows, slots * blocks), built);
}

/* The work of a stage that runs over the terms, or NULL. */
static const row_work *term_work(const flow_stage *s) {
    return s->kind == STAGE_REDUCE ? &s->source : s->kind == STAGE_ELEMENTS ? &s->result : NULL;
}

static int find_view(const fused *work, const view *v) {
    for (int i = 0; i < work->expression.operand_count; i++) {
        if (memcmp(&work->operands[i], v, sizeof *v) == 0) {
            return i;
        }
    }
    return -1;
}

/* Not so a weight, which all rows share through the cache. */
static bool differs_at_each_term(const fused *work, const view *v) {
    bool differs = v->storage >= 0 && v->type != YK_I32;
    for (int axis = 0; axis < work->rank; axis++) {
        differs &= work->extent[axis] == 1 || v->stride[axis] != 0;
    }
    return differs;
}

/* The first reduction's operands that are worth holding, as the results of `held`. */
static void choose_held(fused *held, const row_flow *flow) {
    const fused *first = flow->stages[0].source.work;
    fused_begin(held, first->rank, first->extent);
    for (int i = 0; i < first->expression.operand_count; i++) {
        const view *v = &first->operands[i];
        if (held->expression.result_count < MAX_HELD && differs_at_each_term(first, v) &&
            find_view(held, v) < 0) {
            fused_result(held, fused_load(held, v), NULL);
        }
    }
}

/* Defines a stage's function, in which what is in registers is not loaded. */
static void add_function(builder *b, const char *name, const row_work *w, const fused *held,
                         bool vectors, bool stores) {
    phrase registers[EXPRESSION_MAX_OPERANDS];
    fused work = *w->work;
    for (int i = 0; i < work.expression.term_count; i++) {
        term *t = &work.expression.terms[i];
        if (t->kind != TERM_LOAD) {
            continue;
        }
        int operand = t->operand;
        int place = held ? find_view(held, &work.operands[operand]) : -1;
        if (w->origin[operand] >= 0) {
            registers[operand] = phrase_format("row.known[%d].%c", w->origin[operand],
                                               "xyzw"[w->component[operand]]);
        } else if (place >= 0) {
            registers[operand] = phrase_format("row.held.lane#.%c", "xyzw"[place]);
        } else {
            continue;
        }
        *t = (term){TERM_FORMULA, YK_F32, registers[operand].text};
    }
    generate_stage(b, name, &work, w->coordinate_of, w->coordinates, vectors, stores);
}

static bool can_vectorize(const row_flow *flow) {
    bool vectors = true;
    for (int i = 0; i < flow->count; i++) {
        const row_work *w = term_work(&flow->stages[i]);
        vectors &= !w || generate_can_vectorize(w->work, w->coordinate_of, w->coordinates);
    }
    return vectors;
}

static void add_trips(builder *b, uint32_t trips) {
    builder_constant(b, "TRIPS", trips);
    text_add(&b->defines, "#define EACH_TRIP(work)");
    for (uint32_t trip = 0; trip < trips; trip++) {
        text_add(&b->defines, " ONE_TRIP(%uu, work)", trip);
    }
    text_add(&b->defines, "\n");
}

static bool launch_groups(const kernel_target *target, const row_flow *flow, launch *built) {
    bool vectors = can_vectorize(flow);
    uint32_t group_size = reduce_group_size(target);
    uint32_t lanes = 4;
    while (lanes < group_size && lanes * USUAL_TERMS < flow->length) {
        lanes *= 4;
    }
    lanes = MIN(lanes, group_size);
    uint32_t terms = lanes * USUAL_TERMS < flow->length ? MAX_TERMS : USUAL_TERMS;
    if (terms > USUAL_TERMS && !vectors) {
        return false; /* an address for each term would crowd the registers */
    }
    fused held;
    choose_held(&held, flow);

    builder b;
    builder_begin(&b, target);
    add_stages(&b, flow);
    builder_constant(&b, "LANES", lanes);
    add_trips(&b, vectors ? terms / 4 : terms);
    builder_switch(&b, "VECTOR", vectors);
    add_registers(&b, flow);
    generate_evaluate(&b, &held, flow->stages[0].source.coordinate_of, 2, vectors);
    for (int i = 0; i < flow->count; i++) {
        const flow_stage *s = &flow->stages[i];
        bool over_terms = s->kind == STAGE_ELEMENTS;
        if (s->problem) {
            add_function(&b, phrase_format("source%d", i).text, &s->source, &held, vectors, false);
        }
        add_function(&b, phrase_format("result%d", i).text, &s->result, over_terms ? &held : NULL,
                     vectors && over_terms, true);
    }
    return end(&b, "rows", group_size, DIVIDE_UP(flow->rows, group_size / lanes), built);
}

/* No invocation has a whole row here, so only work on the rows' own values can follow. */
static bool launch_across(const kernel_target *target, const row_flow *flow, launch *built) {
    for (int i = 1; i < flow->count; i++) {
        if (flow->stages[i].kind != STAGE_ROW) {
            return false;
        }
    }
    builder b;
    builder_begin(&b, target);
    list_stages(&b, flow);
    uint32_t groups = reduce_add_across(&b, flow->stages[0].problem, flow->stages[0].source.work);
    add_registers(&b, flow);
    for (int i = 0; i < flow->count; i++) {
        add_function(&b, phrase_format("result%d", i).text, &flow->stages[i].result, NULL, false,
                     true);
    }
    return end(&b, "reduce_across", reduce_group_size(target), groups, built);
}

bool rows_launch(const kernel_target *target, const row_stage *stages, int count, launch *built) {
    row_flow flow;
    if (!row_flow_trace(&flow, stages, count)) {
        return false;
    }
    if (!reduce_is_inner(stages->problem)) {
        return launch_across(target, &flow, built);
    }
    return (wide_suits(target) ? launch_wide : launch_groups)(target, &flow, built);
}
