#include "kernels/generator.h"

#include "base/shape.h"

#include <string.h>

void space_simplify(space *s, const fused *work, const int *coordinate_of, int coordinates) {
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

bool space_starts_coordinate(const space *s, int axis) {
    return axis == 0 || s->coordinate[axis - 1] != s->coordinate[axis];
}

uint32_t space_step(const space *s, int index) {
    bool runs = s->rank > 0 && s->coordinate[s->rank - 1] == s->coordinates - 1;
    return runs ? s->views[index].stride[s->rank - 1] : 0;
}

void generator_begin(generator *g, builder *b, const fused *work, const int *coordinate_of,
                     int coordinates) {
    *g = (generator){b, &b->functions, &work->expression, .lanes = 1};
    space_simplify(&g->space, work, coordinate_of, coordinates);
}

void generator_open(generator *g, const char *declaration, const char *name, const char *names,
                    const char *parameters) {
    phrase bare = {""};
    phrase typed = {""};
    for (int c = 0; c < g->space.coordinates; c++) {
        bare = phrase_format("%s%sc%d", bare.text, c ? ", " : "", c);
        typed = phrase_format("%s%suint c%d", typed.text, c ? ", " : "", c);
    }
    text_add(g->out, "#define %s(%s%s) %s_in(PASS_CONTEXT %s%s)\n", name, bare.text, names, name,
             bare.text, names);
    text_add(g->out, "%s %s_in(CONTEXT %s%s) {\n", declaration, name, typed.text, parameters);
}

void generator_indices(generator *g) {
    const space *s = &g->space;
    for (int axis = s->rank - 1; axis >= 0; axis--) {
        bool innermost = axis == s->rank - 1 || space_starts_coordinate(s, axis + 1);
        phrase rest =
            innermost ? phrase_format("c%d", s->coordinate[axis]) : phrase_format("q%d", axis + 1);
        if (space_starts_coordinate(s, axis)) {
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

/* Axes that the view holds evenly need no indices. */
void generator_address(generator *g, int index) {
    const space *s = &g->space;
    const view *v = &s->views[index];
    bool constant = g->builder->frugal && v->offset == 0;
    text_add(g->out, "    uint a%d = %s", index,
             constant ? "0u" : builder_pass(g->builder, v->offset).text);
    for (int first = 0, end = 0; first < s->rank; first = end) {
        bool even = true;
        for (end = first + 1; end < s->rank && !space_starts_coordinate(s, end); end++) {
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

void generator_declare(generator *g, int number, int lane) {
    bool integer = g->expression->terms[number].type == YK_I32;
    text_add(g->out, "    %s t%d_%d = ", integer ? "int" : "float", number, lane);
}

/* Whether a term's only use is a store that rounds it. */
static bool is_rounded_by_store(const generator *g, int number) {
    const expression *e = g->expression;
    return g->stores && number == e->term_count - 1 && e->result_count == 1 &&
           g->space.views[e->operand_count].type == e->terms[number].type;
}

/* A 16-bit term is rounded although it is not stored, so that fusing changes no result. */
void generator_formula(generator *g, int number, int lane) {
    const term *t = &g->expression->terms[number];
    builder_provide_for(g->builder, t->formula);
    generator_declare(g, number, lane);
    if (dtype_is_half(t->type) && !is_rounded_by_store(g, number)) {
        text_add(g->out, "round_%s", dtype_name(t->type));
    }
    text_add(g->out, "(");
    for (const char *rest = t->formula; *rest;) {
        size_t plain = strcspn(rest, "$#");
        text_add(g->out, "%.*s", (int)plain, rest);
        rest += plain;
        if (*rest == '#') {
            text_add(g->out, "%d", lane);
            rest++;
        } else if (*rest) {
            text_add(g->out, "t%d_%d", t->inputs[rest[1] - '0'], lane);
            rest += 2;
        }
    }
    text_add(g->out, ");\n");
}
