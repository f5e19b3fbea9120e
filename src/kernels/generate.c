#include "kernels/generate.h"

#include "base/shape.h"
#include "kernels/generator.h"

static const char lane_names[][3] = {".x", ".y", ".z", ".w"};

static bool has_runs(const space *s, uint32_t length) {
    int last = s->rank - 1;
    return last >= 0 && s->coordinate[last] == s->coordinates - 1 && s->extent[last] % length == 0;
}

bool generate_can_vectorize(const fused *work, const int *coordinate_of, int coordinates) {
    space s;
    space_simplify(&s, work, coordinate_of, coordinates);
    return has_runs(&s, 4);
}

/* Whether a view has aligned runs of this length along the last coordinate. */
static bool holds_runs(const space *s, int index, uint32_t length) {
    const view *v = &s->views[index];
    bool aligned = space_step(s, index) == 1 && v->offset % length == 0;
    for (int axis = 0; axis < s->rank - 1; axis++) {
        aligned &= v->stride[axis] % length == 0;
    }
    return aligned;
}

static bool moves_eights(const space *s, int index) {
    yk_dtype type = s->views[index].type;
    return (dtype_is_half(type) || type == VIEW_SIGNS) && holds_runs(s, index, 8);
}

bool generate_suits_eights(const fused *work, const int *coordinate_of, int coordinates) {
    space s;
    space_simplify(&s, work, coordinate_of, coordinates);
    bool gains = false;
    for (int i = 0; i < s.view_count; i++) {
        gains |= moves_eights(&s, i);
    }
    return gains && has_runs(&s, 8);
}

bool generate_has_eights(const fused *work, const int *coordinate_of, int coordinates, int index) {
    space s;
    space_simplify(&s, work, coordinate_of, coordinates);
    return has_runs(&s, 8) && holds_runs(&s, index, 8);
}

static uint32_t lane_stride(const generator *g, int index) {
    return g->lanes == 1 ? 0 : space_step(&g->space, index);
}

/* The elements that one load or store of a view moves. */
static int access_width(const generator *g, int index) {
    if (g->lanes == 8 && moves_eights(&g->space, index)) {
        return 8;
    }
    return g->lanes > 1 && holds_runs(&g->space, index, 4) ? 4 : 1;
}

/* What follows the name of a float, a float4 or an eight_lanes to pick a lane. */
static phrase pick_lane(int width, int lane) {
    const char *half = lane < 4 ? ".low" : ".high";
    return phrase_format("%s%s", width == 8 ? half : "", width > 1 ? lane_names[lane % 4] : "");
}

/* The distance between lanes, as text. */
static phrase lane_step(generator *g, int index) {
    uint32_t stride = lane_stride(g, index);
    return stride <= 1 ? phrase_format("%uu", stride) : builder_pass(g->builder, stride);
}

static void add_load(generator *g, int number) {
    int index = g->expression->terms[number].operand;
    const view *v = &g->space.views[index];
    const char *type = builder_type_suffix(g->builder, v->type);
    phrase buffer = builder_bind(g->builder, v->storage, false);
    generator_address(g, index);
    int width = access_width(g, index);
    const char *vector = width == 8 ? "eight_lanes" : v->type == YK_I32 ? "int4" : "float4";
    for (int first = 0; width > 1 && first < g->lanes; first += width) {
        text_add(g->out, "    %s v%d_%d = LOAD%d_%s(%s, a%d + %du);\n", vector, number,
                 first / width, width, type, buffer.text, index, first);
    }
    phrase step = lane_step(g, index);
    for (int lane = 0; lane < g->lanes; lane++) {
        generator_declare(g, number, lane);
        if (width > 1) {
            text_add(g->out, "v%d_%d%s;\n", number, lane / width, pick_lane(width, lane).text);
        } else if (lane > 0 && lane_stride(g, index) == 0) {
            text_add(g->out, "t%d_0;\n", number);
        } else {
            text_add(g->out, "LOAD_%s(%s, a%d + %du * %s);\n", type, buffer.text, index, lane,
                     step.text);
        }
    }
}

static void add_index(generator *g, int number) {
    int index = g->expression->terms[number].operand;
    generator_address(g, index);
    phrase step = lane_step(g, index);
    for (int lane = 0; lane < g->lanes; lane++) {
        generator_declare(g, number, lane);
        text_add(g->out, "TO_INT(a%d + %du * %s);\n", index, lane, step.text);
    }
}

static void add_term(generator *g, int number) {
    term_kind kind = g->expression->terms[number].kind;
    if (kind == TERM_LOAD) {
        add_load(g, number);
    } else if (kind == TERM_INDEX) {
        add_index(g, number);
    }
    for (int lane = 0; lane < g->lanes; lane++) {
        if (kind == TERM_FORMULA) {
            generator_formula(g, number, lane);
        } else if (kind == TERM_VALUE) {
            generator_declare(g, number, lane);
            text_add(g->out, "value%s;\n", pick_lane(g->lanes, lane).text);
        }
    }
}

/* Some lanes of a term, with commas between them. */
static phrase list_lanes(int number, int first, int count) {
    phrase list = {""};
    for (int lane = first; lane < first + count; lane++) {
        list = phrase_format("%s%st%d_%d", list.text, lane > first ? ", " : "", number, lane);
    }
    return list;
}

static void add_store(generator *g, int result) {
    int index = g->expression->operand_count + result;
    int number = g->expression->results[result];
    const view *v = &g->space.views[index];
    const char *type = builder_type_suffix(g->builder, v->type);
    phrase buffer = builder_bind(g->builder, v->storage, true);
    generator_address(g, index);
    int width = access_width(g, index);
    if (width > 1) {
        for (int first = 0; first < g->lanes; first += width) {
            text_add(g->out, "    STORE%d_%s(%s, a%d + %du, %s);\n", width, type, buffer.text,
                     index, first, list_lanes(number, first, width).text);
        }
        return;
    }
    phrase step = lane_step(g, index);
    for (int lane = 0; lane < g->lanes; lane++) {
        text_add(g->out, "    STORE_%s(%s, a%d + %du * %s, t%d_%d);\n", type, buffer.text, index,
                 lane, step.text, number, lane);
    }
}

static void add_terms(generator *g, int lanes) {
    g->lanes = lanes;
    generator_indices(g);
    for (int number = 0; number < g->expression->term_count; number++) {
        add_term(g, number);
    }
}

void generate_finish(builder *b, const fused *work, const int *coordinate_of, int coordinates,
                     bool vectors) {
    generate_named_finish(b, vectors ? "finish4" : "finish", work, coordinate_of, coordinates,
                          vectors);
}

static bool takes_integer(const expression *e) {
    for (const term *t = e->terms; t < e->terms + e->term_count; t++) {
        if (t->kind == TERM_VALUE) {
            return t->type == YK_I32;
        }
    }
    return false;
}

void generate_named_finish(builder *b, const char *name, const fused *work,
                           const int *coordinate_of, int coordinates, bool vectors) {
    generator g;
    generator_begin(&g, b, work, coordinate_of, coordinates);
    g.stores = true;
    const char *scalar = takes_integer(&work->expression) ? ", int value" : ", float value";
    generator_open(&g, "FUNCTION void", name, ", value", vectors ? ", float4 value" : scalar);
    add_terms(&g, vectors ? 4 : 1);
    for (int result = 0; result < work->expression.result_count; result++) {
        add_store(&g, result);
    }
    text_add(g.out, "}\n");
}

static void return_column_terms(generator *g) {
    const expression *e = g->expression;
    text_add(g->out, "    column_terms terms;\n");
    for (int i = 1; i <= 2; i++) {
        int number = e->results[i < e->result_count ? i : 1];
        text_add(g->out, "    terms.%s = join_lanes(FLOAT4(%s), FLOAT4(%s));\n",
                 i == 1 ? "first" : "second", list_lanes(number, 0, 4).text,
                 list_lanes(number, 4, 4).text);
    }
    text_add(g->out, "    return terms;\n");
}

void generate_finish_eight(builder *b, const fused *work, const int *coordinate_of,
                           int coordinates) {
    generator g;
    generator_begin(&g, b, work, coordinate_of, coordinates);
    g.stores = true;
    generator_open(&g, work->columns ? "FUNCTION column_terms" : "FUNCTION void", "finish8",
                   ", value", ", eight_lanes value");
    add_terms(&g, 8);
    for (int result = 0; result < (work->columns ? 1 : work->expression.result_count); result++) {
        add_store(&g, result);
    }
    if (work->columns) {
        return_column_terms(&g);
    }
    text_add(g.out, "}\n");
}

static void return_results(generator *g) {
    const expression *e = g->expression;
    text_add(g->out, "    four_lanes results;\n");
    for (int lane = 0; lane < g->lanes; lane++) {
        text_add(g->out, "    results.lane%d = FLOAT4(", lane);
        for (int r = 0; r < EXPRESSION_MAX_RESULTS; r++) {
            phrase component = r < e->result_count
                                   ? phrase_format("TO_FLOAT(t%d_%d)", e->results[r], lane)
                                   : phrase_format("0.0f");
            text_add(g->out, "%s%s", r ? ", " : "", component.text);
        }
        text_add(g->out, ");\n");
    }
    text_add(g->out, "    return results;\n}\n");
}

void generate_evaluate(builder *b, const fused *work, const int *coordinate_of, int coordinates,
                       bool vectors) {
    generate_named_evaluate(b, "evaluate", work, coordinate_of, coordinates, vectors);
}

void generate_named_evaluate(builder *b, const char *name, const fused *work,
                             const int *coordinate_of, int coordinates, bool vectors) {
    generator g;
    generator_begin(&g, b, work, coordinate_of, coordinates);
    generator_open(&g, "FUNCTION four_lanes", name, "", "");
    add_terms(&g, vectors ? 4 : 1);
    return_results(&g);
}

void generate_stage(builder *b, const char *name, const fused *work, const int *coordinate_of,
                    int coordinates, bool vectors, bool stores) {
    generator g;
    generator_begin(&g, b, work, coordinate_of, coordinates);
    g.stores = stores;
    generator_open(&g, "FUNCTION four_lanes", name, ", value, row",
                   ", float value, row_registers row");
    add_terms(&g, vectors ? 4 : 1);
    if (stores) {
        text_add(g.out, "    if (row.stores) {\n");
        add_store(&g, 0);
        text_add(g.out, "    }\n");
    }
    return_results(&g);
}
