#include "kernels/wide.h"

#include "base/shape.h"
#include "kernels/generator.h"

bool wide_suits(const kernel_target *target) {
    return target->style == KERNEL_REGISTER && target->language == KERNEL_OPENCL &&
           target->max_loop_trips == UINT32_MAX;
}

void wide_begin(builder *b, const kernel_target *target) {
    builder_begin(b, target);
    builder_constant(b, "RUN", WIDE_RUN);
    builder_include(b, "wide");
}

void wide_input(builder *b, const char *name, const view *input) {
    text_add(&b->defines, "#define load16_%s(i) LOAD16_%s(BUFFER_%s, OFFSET_%s + (i))\n", name,
             builder_type_suffix(b, input->type), name, name);
}

/* Whether all neighbours along the last coordinate are evenly spaced in every view. */
static bool is_even(const space *s) {
    return s->rank == 0 || s->coordinate[s->rank - 1] != s->coordinates - 1 ||
           space_starts_coordinate(s, s->rank - 1);
}

/* Declares s<index>. The compiler makes whole vectors only of steps that it knows. */
static void add_step(generator *g, int index) {
    uint32_t step = space_step(&g->space, index);
    phrase value = step <= 1 ? phrase_format("%uu", step) : builder_pass(g->builder, step);
    text_add(g->out, "    const size_t s%d = %s;\n", index, value.text);
}

static bool is_constant(const generator *g, const term *t) {
    return t->kind == TERM_LOAD && space_step(&g->space, t->operand) == 0;
}

static void add_load(generator *g, int number, const char *place) {
    int index = g->expression->terms[number].operand;
    const view *v = &g->space.views[index];
    generator_declare(g, number, 0);
    text_add(g->out, "LOAD_%s(%s, a%d + %s * s%d);\n", builder_type_suffix(g->builder, v->type),
             builder_bind(g->builder, v->storage, false).text, index, place, index);
}

static void add_term(generator *g, int number) {
    const term *t = &g->expression->terms[number];
    if (t->kind == TERM_FORMULA) {
        generator_formula(g, number, 0);
    } else if (t->kind == TERM_LOAD) {
        add_load(g, number, "j");
    } else if (t->kind == TERM_INDEX) {
        generator_declare(g, number, 0);
        text_add(g->out, "TO_INT(a%d + TO_UINT(j) * TO_UINT(s%d));\n", t->operand, t->operand);
    } else {
        generator_declare(g, number, 0);
        text_add(g->out, "values[j];\n");
    }
}

/* Not so a weight, which all rows share in the cache. */
static bool streams(const space *s, int index) {
    bool all = s->views[index].storage >= 0 && space_step(s, index) == 1;
    for (int axis = 0; axis < s->rank; axis++) {
        all &= s->views[index].stride[axis] != 0 || s->extent[axis] == 1;
    }
    return all;
}

/* Arithmetic overlaps memory only if the next elements are fetched meanwhile. Where stretches lie
 * apart, as a channel's planes do, those are the next stretch. */
static void add_prefetches(generator *g, int views) {
    const space *s = &g->space;
    bool first = true;
    for (int index = 0; index < views; index++) {
        const view *v = &s->views[index];
        if (!streams(s, index)) {
            continue;
        }
        if (first) {
            bool apart = !is_even(s) && v->stride[s->rank - 2] > s->extent[s->rank - 1];
            text_add(g->out, "    const size_t ahead = %s;\n",
                     apart ? builder_pass(g->builder, v->stride[s->rank - 2]).text : "AHEAD");
            first = false;
        }
        text_add(g->out, "    PREFETCH(%s, a%d + piece, %uu)\n",
                 builder_bind(g->builder, v->storage, false).text, index,
                 (unsigned)dtype_size(v->type));
    }
}

/* Opens a loop over stretches that are even in every view, and one over a stretch's elements, and
 * computes the terms there. */
static void open_loops(generator *g) {
    const space *s = &g->space;
    const expression *e = g->expression;
    text_add(g->out, "    NO_UNROLL while (count > 0u) {\n");
    generator_indices(g);
    if (is_even(s)) {
        text_add(g->out, "    uint stretch = count;\n");
    } else {
        text_add(g->out, "    uint stretch = min(count, %s - i%d);\n",
                 builder_pass(g->builder, s->extent[s->rank - 1]).text, s->rank - 1);
    }
    int views = g->stores ? s->view_count : e->operand_count;
    for (int index = 0; index < views; index++) {
        generator_address(g, index);
        add_step(g, index);
    }
    for (int number = 0; number < e->term_count; number++) {
        if (is_constant(g, &e->terms[number])) {
            add_load(g, number, "0u");
        }
    }
    text_add(g->out, "    EACH_PIECE(stretch) {\n");
    add_prefetches(g, views);
    text_add(g->out, "    VECTORIZE for (size_t j = piece; j < piece_end; j++) {\n");
    for (int number = 0; number < e->term_count; number++) {
        if (!is_constant(g, &e->terms[number])) {
            add_term(g, number);
        }
    }
}

static void close_loops(generator *g) {
    text_add(g->out,
             "    }\n    }\n    c%d += stretch;\n    values += stretch;\n    count -= stretch;\n",
             g->space.coordinates - 1);
    text_add(g->out, "    }\n}\n");
}

void wide_finish(builder *b, const char *name, const fused *work, const int *coordinate_of,
                 int coordinates) {
    const expression *e = &work->expression;
    generator g;
    generator_begin(&g, b, work, coordinate_of, coordinates);
    g.stores = true;
    generator_open(&g, "OUTLINED void", name, ", count, values",
                   ", uint count, __local const float *values");
    open_loops(&g);
    for (int result = 0; result < e->result_count; result++) {
        int index = e->operand_count + result;
        const view *v = &g.space.views[index];
        text_add(g.out, "    STORE_%s(%s, a%d + j * s%d, t%d_0);\n",
                 builder_type_suffix(b, v->type), builder_bind(b, v->storage, true).text, index,
                 index, e->results[result]);
    }
    close_loops(&g);
}

void wide_evaluate(builder *b, const char *name, const fused *work, const int *coordinate_of,
                   int coordinates) {
    const expression *e = &work->expression;
    generator g;
    generator_begin(&g, b, work, coordinate_of, coordinates);
    generator_open(&g, "OUTLINED void", name, ", count, values",
                   ", uint count, __local float *values");
    open_loops(&g);
    for (int result = 0; result < e->result_count; result++) {
        text_add(g.out, "    values[%du * RUN + j] = TO_FLOAT(t%d_0);\n", result,
                 e->results[result]);
    }
    close_loops(&g);
}
