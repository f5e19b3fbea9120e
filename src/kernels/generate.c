#include "kernels/generate.h"

#include "base/shape.h"

#include <string.h>

#define MAX_VIEWS (EXPRESSION_MAX_OPERANDS + EXPRESSION_MAX_RESULTS)

/* The work's axes, less those of extent 1, and with neighbours joined where every view allows. */
typedef struct space {
    int rank;
    int coordinates;
    int coordinate[KERNEL_MAX_AXES];
    uint32_t extent[KERNEL_MAX_AXES];
    int view_count;
    view views[MAX_VIEWS]; /* the operands, then the outputs */
} space;

typedef struct generator {
    builder *builder;
    text *out;
    const expression *expression;
    space space;
    int lanes; /* 1 or 4 */
    bool stores;
} generator;

static const char *const lane_names[] = {".x", ".y", ".z", ".w"};

static void simplify(space *s, const fused *work, const int *coordinate_of, int coordinates) {
    const expression *e = &work->expression;
    *s = (space){.coordinates = coordinates, .view_count = e->operand_count + e->result_count};
    memcpy(s->views, work->operands, (size_t)e->operand_count * sizeof(view));
    memcpy(s->views + e->operand_count, work->outputs, (size_t)e->result_count * sizeof(view));
    view given[MAX_VIEWS];
    memcpy(given, s->views, sizeof given);

    for (int coordinate = 0; coordinate < coordinates; coordinate++) {
        int first = s->rank;
        int members = 0;
        for (int axis = 0; axis < work->rank; axis++) {
            members += coordinate_of[axis] == coordinate;
        }
        for (int axis = 0; axis < work->rank; axis++) {
            /* A coordinate's only axis stays at extent 1, so that the source is the same. */
            if (coordinate_of[axis] != coordinate || (work->extent[axis] == 1 && members > 1)) {
                continue;
            }
            bool joins = s->rank > first;
            for (int v = 0; joins && v < s->view_count; v++) {
                joins =
                    s->views[v].stride[s->rank - 1] == given[v].stride[axis] * work->extent[axis];
            }
            if (!joins) {
                s->coordinate[s->rank] = coordinate;
                s->extent[s->rank++] = 1;
            }
            s->extent[s->rank - 1] *= work->extent[axis];
            for (int v = 0; v < s->view_count; v++) {
                s->views[v].stride[s->rank - 1] = given[v].stride[axis];
            }
        }
    }
}

bool generate_can_vectorize(const fused *work, const int *coordinate_of, int coordinates) {
    space s;
    simplify(&s, work, coordinate_of, coordinates);
    int last = s.rank - 1;
    return last >= 0 && s.coordinate[last] == coordinates - 1 && s.extent[last] % 4 == 0;
}

static bool starts_coordinate(const space *s, int axis) {
    return axis == 0 || s->coordinate[axis - 1] != s->coordinate[axis];
}

/* Declares i0, i1, ...: the index along each axis. */
static void add_indices(generator *g) {
    const space *s = &g->space;
    for (int axis = s->rank - 1; axis >= 0; axis--) {
        bool innermost = axis == s->rank - 1 || starts_coordinate(s, axis + 1);
        phrase rest =
            innermost ? phrase_format("c%d", s->coordinate[axis]) : phrase_format("q%d", axis + 1);
        if (starts_coordinate(s, axis)) {
            text_add(g->out, "    uint i%d = %s;\n", axis, rest.text);
            continue;
        }
        text_add(g->out, "    uint q%d = %s;\n", axis,
                 builder_quotient(g->builder, rest.text, s->extent[axis]).text);
        text_add(g->out, "    uint i%d = %s - q%d * %s;\n", axis, rest.text, axis,
                 builder_pass(g->builder, s->extent[axis]).text);
    }
}

static void add_product(generator *g, char letter, int number, uint32_t stride) {
    if (stride == 1) {
        text_add(g->out, " + %c%d", letter, number);
    } else if (stride > 1) {
        text_add(g->out, " + %c%d * %s", letter, number, builder_pass(g->builder, stride).text);
    }
}

/* Declares a<index>, the address in that view. Axes that the view holds evenly need no indices. */
static void add_address(generator *g, int index) {
    const space *s = &g->space;
    const view *v = &s->views[index];
    text_add(g->out, "    uint a%d = %s", index, builder_pass(g->builder, v->offset).text);
    for (int first = 0, end = 0; first < s->rank; first = end) {
        bool even = true;
        for (end = first + 1; end < s->rank && !starts_coordinate(s, end); end++) {
            even &= v->stride[end - 1] == v->stride[end] * s->extent[end];
        }
        if (even) {
            add_product(g, 'c', s->coordinate[first], v->stride[end - 1]);
        }
        for (int axis = first; !even && axis < end; axis++) {
            add_product(g, 'i', axis, v->stride[axis]);
        }
    }
    text_add(g->out, ";\n");
}

static uint32_t lane_stride(const generator *g, int index) {
    return g->lanes == 1 ? 0 : g->space.views[index].stride[g->space.rank - 1];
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

static void declare_lane(generator *g, int number, int lane) {
    bool integer = g->expression->terms[number].type == YK_I32;
    text_add(g->out, "    %s t%d_%d = ", integer ? "int" : "float", number, lane);
}

static void add_load(generator *g, int number) {
    int index = g->expression->terms[number].operand;
    const view *v = &g->space.views[index];
    const char *type = builder_type_suffix(v->type);
    phrase buffer = builder_bind(g->builder, v->storage, false);
    add_address(g, index);
    bool vector = holds_vectors(g, index);
    if (vector) {
        text_add(g->out, "    %s v%d = LOAD4_%s(%s, a%d);\n", v->type == YK_I32 ? "int4" : "float4",
                 number, type, buffer.text, index);
    }
    phrase step = lane_step(g, index);
    for (int lane = 0; lane < g->lanes; lane++) {
        declare_lane(g, number, lane);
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
    add_address(g, index);
    phrase step = lane_step(g, index);
    for (int lane = 0; lane < g->lanes; lane++) {
        declare_lane(g, number, lane);
        text_add(g->out, "TO_INT(a%d + %du * %s);\n", index, lane, step.text);
    }
}

/* Whether a term's only use is a store that rounds it. */
static bool is_rounded_by_store(const generator *g, int number) {
    const expression *e = g->expression;
    return g->stores && number == e->term_count - 1 && e->result_count == 1 &&
           g->space.views[e->operand_count].type == e->terms[number].type;
}

/* A 16-bit term is rounded although it is not stored, so that fusing changes no result. */
static void add_formula(generator *g, int number, int lane) {
    const term *t = &g->expression->terms[number];
    declare_lane(g, number, lane);
    if (dtype_is_half(t->type) && !is_rounded_by_store(g, number)) {
        text_add(g->out, "round_%s", dtype_name(t->type));
    }
    text_add(g->out, "(");
    for (const char *rest = t->formula; *rest;) {
        size_t plain = strcspn(rest, "$");
        text_add(g->out, "%.*s", (int)plain, rest);
        rest += plain;
        if (*rest) {
            text_add(g->out, "t%d_%d", t->inputs[rest[1] - '0'], lane);
            rest += 2;
        }
    }
    text_add(g->out, ");\n");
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
            add_formula(g, number, lane);
        } else if (kind == TERM_VALUE) {
            declare_lane(g, number, lane);
            text_add(g->out, "value%s;\n", g->lanes > 1 ? lane_names[lane] : "");
        }
    }
}

static void add_store(generator *g, int result) {
    int index = g->expression->operand_count + result;
    int number = g->expression->results[result];
    const view *v = &g->space.views[index];
    const char *type = builder_type_suffix(v->type);
    phrase buffer = builder_bind(g->builder, v->storage, true);
    add_address(g, index);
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

/* Opens a function, behind a macro that passes the buffers, and computes the terms. */
static void begin_function(generator *g, const char *returned, const char *name,
                           const char *value_type) {
    phrase names = {""};
    phrase parameters = {""};
    for (int c = 0; c < g->space.coordinates; c++) {
        names = phrase_format("%s%sc%d", names.text, c ? ", " : "", c);
        parameters = phrase_format("%s%suint c%d", parameters.text, c ? ", " : "", c);
    }
    if (value_type) {
        names = phrase_format("%s, value", names.text);
        parameters = phrase_format("%s, %s value", parameters.text, value_type);
    }
    text_add(g->out, "#define %s(%s) %s_in(PASS_CONTEXT %s)\n", name, names.text, name, names.text);
    text_add(g->out, "FUNCTION %s %s_in(CONTEXT %s) {\n", returned, name, parameters.text);
    add_indices(g);
    for (int number = 0; number < g->expression->term_count; number++) {
        add_term(g, number);
    }
}

static void begin(generator *g, builder *b, const fused *work, const int *coordinate_of,
                  int coordinates, bool vectors) {
    *g = (generator){b, &b->functions, &work->expression, .lanes = vectors ? 4 : 1};
    simplify(&g->space, work, coordinate_of, coordinates);
}

void generate_finish(builder *b, const fused *work, const int *coordinate_of, int coordinates,
                     bool vectors) {
    generator g;
    begin(&g, b, work, coordinate_of, coordinates, vectors);
    g.stores = true;
    begin_function(&g, "void", vectors ? "finish4" : "finish", vectors ? "float4" : "float");
    for (int result = 0; result < work->expression.result_count; result++) {
        add_store(&g, result);
    }
    text_add(g.out, "}\n");
}

void generate_evaluate(builder *b, const fused *work, const int *coordinate_of, int coordinates,
                       bool vectors) {
    const expression *e = &work->expression;
    generator g;
    begin(&g, b, work, coordinate_of, coordinates, vectors);
    begin_function(&g, "four_lanes", "evaluate", NULL);
    text_add(g.out, "    four_lanes results;\n");
    for (int lane = 0; lane < g.lanes; lane++) {
        text_add(g.out, "    results.lane%d = FLOAT4(", lane);
        for (int r = 0; r < EXPRESSION_MAX_RESULTS; r++) {
            phrase component = r < e->result_count
                                   ? phrase_format("TO_FLOAT(t%d_%d)", e->results[r], lane)
                                   : phrase_format("0.0f");
            text_add(g.out, "%s%s", r ? ", " : "", component.text);
        }
        text_add(g.out, ");\n");
    }
    text_add(g.out, "    return results;\n}\n");
}
