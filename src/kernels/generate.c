#include "kernels/generate.h"

#include "kernels/generator.h"

static const char lane_names[][3] = {".x", ".y", ".z", ".w"};

bool generate_can_vectorize(const fused *work, const int *coordinate_of, int coordinates) {
    space s;
    space_simplify(&s, work, coordinate_of, coordinates);
    int last = s.rank - 1;
    return last >= 0 && s.coordinate[last] == coordinates - 1 && s.extent[last] % 4 == 0;
}

static uint32_t lane_stride(const generator *g, int index) {
    return g->lanes == 1 ? 0 : space_step(&g->space, index);
}

static bool holds_vectors(const generator *g, int index) {
    const view *v = &g->space.views[index];
    bool aligned = lane_stride(g, index) == 1 && v->offset % 4 == 0;
    for (int axis = 0; axis < g->space.rank - 1; axis++) {
        aligned &= v->stride[axis] % 4 == 0;
    }
    return aligned;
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
    bool vector = holds_vectors(g, index);
    if (vector) {
        text_add(g->out, "    %s v%d = LOAD4_%s(%s, a%d);\n", v->type == YK_I32 ? "int4" : "float4",
                 number, type, buffer.text, index);
    }
    phrase step = lane_step(g, index);
    for (int lane = 0; lane < g->lanes; lane++) {
        generator_declare(g, number, lane);
        if (vector) {
            text_add(g->out, "v%d%s;\n", number, lane_names[lane]);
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
            text_add(g->out, "value%s;\n", g->lanes > 1 ? lane_names[lane] : "");
        }
    }
}

static void add_store(generator *g, int result) {
    int index = g->expression->operand_count + result;
    int number = g->expression->results[result];
    const view *v = &g->space.views[index];
    const char *type = builder_type_suffix(g->builder, v->type);
    phrase buffer = builder_bind(g->builder, v->storage, true);
    generator_address(g, index);
    if (holds_vectors(g, index)) {
        text_add(g->out, "    STORE4_%s(%s, a%d, t%d_0, t%d_1, t%d_2, t%d_3);\n", type, buffer.text,
                 index, number, number, number, number);
        return;
    }
    phrase step = lane_step(g, index);
    for (int lane = 0; lane < g->lanes; lane++) {
        text_add(g->out, "    STORE_%s(%s, a%d + %du * %s, t%d_%d);\n", type, buffer.text, index,
                 lane, step.text, number, lane);
    }
}

static void add_terms(generator *g, bool vectors) {
    g->lanes = vectors ? 4 : 1;
    generator_indices(g);
    for (int number = 0; number < g->expression->term_count; number++) {
        add_term(g, number);
    }
}

void generate_finish(builder *b, const fused *work, const int *coordinate_of, int coordinates,
                     bool vectors) {
    generator g;
    generator_begin(&g, b, work, coordinate_of, coordinates);
    g.stores = true;
    generator_open(&g, "FUNCTION void", vectors ? "finish4" : "finish", ", value",
                   vectors ? ", float4 value" : ", float value");
    add_terms(&g, vectors);
    for (int result = 0; result < work->expression.result_count; result++) {
        add_store(&g, result);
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
    generator g;
    generator_begin(&g, b, work, coordinate_of, coordinates);
    generator_open(&g, "FUNCTION four_lanes", "evaluate", "", "");
    add_terms(&g, vectors);
    return_results(&g);
}

void generate_stage(builder *b, const char *name, const fused *work, const int *coordinate_of,
                    int coordinates, bool vectors, bool stores) {
    generator g;
    generator_begin(&g, b, work, coordinate_of, coordinates);
    g.stores = stores;
    generator_open(&g, "FUNCTION four_lanes", name, ", value, row",
                   ", float value, row_registers row");
    add_terms(&g, vectors);
    if (stores) {
        text_add(g.out, "    if (row.stores) {\n");
        add_store(&g, 0);
        text_add(g.out, "    }\n");
    }
    return_results(&g);
}
